"""A job that runs uv. As a worker's child, uv ends when the user's process does."""

import os
import subprocess
from pathlib import Path

PYTHON_VERSION = "3.13"


def run_uv(uv_path: str, arguments: list[str], directory: str) -> str | None:
    """Runs uv in `directory`, and returns its error output if it fails.

    Running outside the user's working directory keeps their project's uv settings out of the
    environment. User-level settings, such as a package index, apply.
    """
    completed = subprocess.run(
        [uv_path, "--quiet", "--color=never", *arguments],
        cwd=directory,
        # A pyenv shim fails unless its version is selected.
        env=os.environ | {"PYENV_VERSION": PYTHON_VERSION},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if completed.returncode == 0:
        return None
    return completed.stderr.strip() or f"uv exited with status {completed.returncode}."


def get_interpreter_path(environment_directory: Path) -> Path:
    """Returns the Python executable of a virtual environment."""
    return environment_directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
