"""The parent's side of a worker process: starting it, calling jobs, and ending it."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any, Self

from renders.errors import RenderError
from renders.worker.protocol import encode_message, read_message

SERVER_PATH = Path(__file__).with_name("server.py")
_EXIT_TIMEOUT_S = 2.0
_NUM_LOG_LINES = 3


class WorkerError(RenderError):
    """The worker process could not be installed or started, died, or failed in a job.

    After a worker dies, the next call starts a new one.

    Example:
        >>> try:
        ...     images = renders.render(renders.probe(), engine="blender")
        ... except renders.WorkerError as error:
        ...     print(error)
    """


class Worker:
    """A child process that runs jobs one at a time. It may be called from any thread.

    A job is a module-level function whose arguments and result are plain data and NumPy arrays.
    The process ends on `close`, when a call is interrupted, and when its parent ends.

    Args:
        interpreter: The Python executable. It must have NumPy.
        name: What error messages call the worker, such as "blender".

    Raises:
        WorkerError: `interpreter` could not be started.
    """

    def __init__(self, interpreter: str | os.PathLike[str], *, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._parent_pid = os.getpid()
        with contextlib.ExitStack() as resources:
            directory = tempfile.mkdtemp(prefix="irnet-worker-")
            resources.callback(shutil.rmtree, directory, ignore_errors=True)
            self._log_file = resources.enter_context(tempfile.TemporaryFile())
            try:
                self._process = subprocess.Popen(
                    # -I ignores PYTHONPATH, which holds packages for the parent's Python version.
                    [interpreter, "-I", SERVER_PATH, directory],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log_file,
                    env=os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), directory),
                    # Ctrl-C then reaches only the parent, which ends the worker.
                    start_new_session=True,
                )
            except OSError as error:
                message = f"Cannot start the {name} worker with {interpreter}: {error.strerror}."
                raise WorkerError(message) from error
            resources.callback(_kill_process, self._process)
            self._finalizer = weakref.finalize(
                self, _release_resources, resources.pop_all(), self._parent_pid
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        """Whether the process is alive and is a child of this one, which a fork changes."""
        return os.getpid() == self._parent_pid and self._process.poll() is None

    def call(self, module: str | Path, function: str, /, **arguments: Any) -> Any:
        """Returns `function(**arguments)`, evaluated in the worker.

        Args:
            module: The dotted name of an installed module or of a JAX-free module of `renders`,
                or the path of a .py file. It is imported once, so it may keep state.
            function: The name of a function in `module`.
            **arguments: Plain data and NumPy arrays.

        Raises:
            WorkerError: The job raised an exception, or the process died.
        """
        request = encode_message(
            {"module": os.fspath(module), "function": function, "arguments": arguments}
        )
        with self._lock:
            response = self._exchange_messages(request)
        if "error" in response:
            error = WorkerError(f"The {self.name} worker failed with {response['error']}")
            error.add_note(response["traceback"])
            raise error
        return response["result"]

    def close(self) -> None:
        """Ends the process and removes its temporary files."""
        self._finalizer()

    def _exchange_messages(self, request: bytes) -> dict[str, Any]:
        if not self._finalizer.alive:
            raise WorkerError(f"The {self.name} worker has ended.")
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            return read_message(self._process.stdout)
        except (EOFError, OSError, ValueError):
            message = self._describe_failure()
            self.close()
            raise WorkerError(message) from None
        except BaseException:
            # After an interruption, the next call would read this call's response.
            self.close()
            raise

    def _describe_failure(self) -> str:
        try:
            exit_status = self._process.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return f"The {self.name} worker's interpreter wrote unexpected text to standard output."
        if exit_status >= 0:
            cause = f"exited with status {exit_status}"
        elif exit_status == -signal.SIGKILL:
            cause = "was killed by SIGKILL, which often means that memory ran out"
        else:
            cause = f"was killed by signal {-exit_status} ({signal.strsignal(-exit_status)})"
        self._log_file.seek(0)
        log_lines = self._log_file.read().decode(errors="replace").strip().splitlines()
        last_output = " | ".join(line.strip() for line in log_lines[-_NUM_LOG_LINES:])
        message = f"The {self.name} worker {cause}."
        return f"{message} Its last output: {last_output}" if last_output else message


def _release_resources(resources: contextlib.ExitStack, parent_pid: int) -> None:
    # A forked copy of the parent must leave the parent's worker running.
    if os.getpid() == parent_pid:
        resources.close()


def _kill_process(process: subprocess.Popen[bytes]) -> None:
    # Leaving the context closes the pipes and reaps the process.
    with contextlib.suppress(OSError), process:
        if process.poll() is not None:
            return
        if os.name == "posix":
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
