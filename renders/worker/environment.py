"""The pinned Python 3.13 environments of the workers, which uv creates on first use.

An environment is built in a temporary directory and then renamed, so one that exists is complete.
That needs no file lock, which the shared file systems of clusters often lack.
"""

import contextlib
import hashlib
import importlib
import os
import shutil
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from renders.worker import installer
from renders.worker.installer import PYTHON_VERSION, get_interpreter_path
from renders.worker.process import Worker, WorkerError

INTERPRETER_VARIABLE = "IRNET_WORKER_PYTHON"
REQUIREMENTS_DIRECTORY = Path(__file__).with_name("requirements")
EXTRAS = {"blender": "bpy", "illusions": "stimupy"}
"""The extras that run in a worker, and the package that each provides."""

_shared_workers: dict[str, Worker] = {}
_shared_workers_lock = threading.Lock()


def get_cache_directory() -> Path:
    """Returns the user's cache directory for this project."""
    # Imported here because accelerator hosts lack it, and their Python has no lazy imports.
    platformdirs = importlib.import_module("platformdirs")
    return platformdirs.user_cache_path("irnet", appauthor=False)


def read_pins(*extras: str) -> dict[str, str]:
    """Returns the version of every package that the extras need."""
    pins = {}
    for extra in extras:
        for line in (REQUIREMENTS_DIRECTORY / f"{extra}.txt").read_text().splitlines():
            if line and not line.startswith("#"):
                package, version = line.split("==")
                pins[package] = version
    return pins


def get_shared_worker(extra: str) -> Worker:
    """Returns this process's worker for an extra, starting one if none is running."""
    with _shared_workers_lock:
        if extra not in _shared_workers or not _shared_workers[extra].is_running:
            _shared_workers[extra] = start_worker(extra)
        return _shared_workers[extra]


def start_worker(extra: str) -> Worker:
    """Starts a new worker for one of `EXTRAS`, creating its environment on first use.

    Raises:
        WorkerError: The extra is not installed, the environment could not be created, or the
            interpreter in IRNET_WORKER_PYTHON is unsuitable.
    """
    interpreter = os.environ.get(INTERPRETER_VARIABLE)
    if not interpreter:
        return Worker(ensure_environment([extra]), name=extra)

    package = EXTRAS[extra]
    expected_version = read_pins(extra)[package]
    advice = (
        f"{INTERPRETER_VARIABLE}={interpreter} must be a Python {PYTHON_VERSION} executable with "
        f"the packages in {REQUIREMENTS_DIRECTORY / extra}.txt."
    )
    try:
        worker = Worker(os.path.expanduser(interpreter), name=extra)
        version = worker.call("importlib.metadata", "version", distribution_name=package)
    except WorkerError as error:
        raise WorkerError(f"{advice} {error}") from error
    if version != expected_version:
        worker.close()
        raise WorkerError(f"{advice} It has {package} {version}, not {expected_version}.")
    return worker


def ensure_environment(extras: Sequence[str]) -> Path:
    """Returns the interpreter of a cached environment for `extras`, creating it if necessary."""
    for candidate_extras in (extras, list(EXTRAS)):
        interpreter = get_interpreter_path(_get_environment_directory(candidate_extras))
        if interpreter.exists():
            return interpreter

    uv_path = _find_uv(extras)
    directory = _get_environment_directory(extras)
    interpreter = get_interpreter_path(directory)
    packages = " and ".join(EXTRAS[extra] for extra in extras)
    print(
        f"Installing {packages} with Python {PYTHON_VERSION} in {directory}. "
        "This happens once, and the download may take a few minutes.",
        file=sys.stderr,
        flush=True,
    )
    try:
        if directory.exists() and not interpreter.exists():
            # The Python installation that the environment linked to was removed.
            shutil.rmtree(directory, ignore_errors=True)
        _create_environment(uv_path, extras, directory)
    except (OSError, WorkerError) as error:
        # A concurrent first use may have finished first.
        if not interpreter.exists():
            raise WorkerError(
                f"Cannot install {packages}. {error}\nWithout a network, set "
                f"{INTERPRETER_VARIABLE} to an existing interpreter; see docs/worker.md."
            ) from error
    return interpreter


def _find_uv(extras: Sequence[str]) -> str:
    """Returns uv's executable. The extras install only uv, so this is the check for them."""
    try:
        return importlib.import_module("uv").find_uv_bin()
    except (ImportError, FileNotFoundError) as error:
        names = ",".join(extras)
        raise WorkerError(
            f'This needs the {names} extra: run pip install ".[{names}]" in a clone of irnet-jax.'
        ) from error


def _get_environment_directory(extras: Sequence[str]) -> Path:
    identity = (PYTHON_VERSION, sysconfig.get_platform(), sorted(read_pins(*extras).items()))
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()
    return get_cache_directory() / "worker" / "-".join([*sorted(set(extras)), digest[:12]])


def _create_environment(uv_path: str, extras: Sequence[str], directory: Path) -> None:
    directory.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".partial-{directory.name}-"
    with tempfile.TemporaryDirectory(
        prefix=prefix, dir=directory.parent, ignore_cleanup_errors=True
    ) as build_directory:
        partial_directory = Path(build_directory, "environment")
        _install_packages(uv_path, extras, partial_directory)
        partial_directory.rename(directory)
    # What remains is from killed builds, or from concurrent ones that will use this environment.
    for stale_directory in directory.parent.glob(f"{prefix}*"):
        with contextlib.suppress(OSError):
            shutil.rmtree(stale_directory)


def _install_packages(uv_path: str, extras: Sequence[str], directory: Path) -> None:
    requirements = [f"{package}=={version}" for package, version in read_pins(*extras).items()]
    interpreter = get_interpreter_path(directory)
    venv_options = ["--no-project", "--relocatable", f"--python={PYTHON_VERSION}"]
    install_options = ["--no-deps", "--only-binary=:all:", f"--python={interpreter}"]
    steps = {
        f"uv could not find or download Python {PYTHON_VERSION}; install it and put it on PATH": [
            "venv",
            *venv_options,
            str(directory),
        ],
        "uv could not install the packages": ["pip", "install", *install_options, *requirements],
    }
    with Worker(sys.executable, name="installer") as worker:
        for failure, arguments in steps.items():
            error_output = worker.call(
                installer.__name__,
                "run_uv",
                uv_path=uv_path,
                arguments=arguments,
                directory=str(directory.parent),
            )
            if error_output:
                raise WorkerError(f"{failure}:\n{error_output}")
