"""The worker's main script: runs the jobs that arrive on standard input, until it closes.

Usage: python -I server.py TEMPORARY_DIRECTORY
"""

import functools
import importlib
import importlib.util
import os
import queue
import shutil
import signal
import sys
import threading
import traceback
import types
from pathlib import Path
from typing import IO, Any

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


def register_package() -> None:
    """Makes the modules of `renders` importable without its `__init__.py`, which imports JAX.

    The package's parent directory stays off `sys.path`, because it may be the site-packages
    directory of another Python version.
    """
    package = types.ModuleType("renders")
    package.__path__ = [str(PACKAGE_DIRECTORY)]
    sys.modules["renders"] = package


@functools.cache
def import_job_module(name: str) -> types.ModuleType:
    """Imports a module by its dotted name, or by the path of its .py file."""
    if not name.endswith(".py"):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"job_{Path(name).stem}", name)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


def receive_requests(stream: IO[bytes], requests: queue.SimpleQueue[Any]) -> None:
    """Queues requests, and ends the process when `stream` closes, even during a job.

    The operating system closes the stream however the parent ends, including by SIGKILL.
    """
    try:
        read_message = import_job_module("renders.worker.protocol").read_message
        while True:
            requests.put(read_message(stream))
    finally:
        shutil.rmtree(sys.argv[1], ignore_errors=True)
        if os.name == "posix":
            # The worker leads its own process group, so this also ends its children.
            os.killpg(0, signal.SIGKILL)
        os._exit(0)


def run_job(request: dict[str, Any]) -> bytes:
    """Calls the requested function, and returns the encoded result or exception."""
    encode_message = import_job_module("renders.worker.protocol").encode_message
    try:
        function = getattr(import_job_module(request["module"]), request["function"])
        return encode_message({"result": function(**request["arguments"])})
    except Exception as error:
        description = f"{type(error).__name__}: {error}"
        return encode_message({"error": description, "traceback": traceback.format_exc()})


def main() -> None:
    """Serves requests on the main thread, which bpy requires."""
    request_stream = os.fdopen(os.dup(0), "rb")
    response_stream = os.fdopen(os.dup(1), "wb")
    # Jobs and their C libraries must not read or write the message streams.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    register_package()
    import_job_module("renders.worker.protocol")
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=receive_requests, args=(request_stream, requests), daemon=True).start()
    while True:
        response_stream.write(run_job(requests.get()))
        response_stream.flush()


if __name__ == "__main__":
    main()
