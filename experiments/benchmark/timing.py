"""Timers, and the formatting of a table row."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

NUM_ROUNDS = 3
OURS = "ours"

Row = dict[str, str]
"""A table row's cells, by column title."""

Timer = Callable[[], float]
"""Runs a job once, and returns the seconds elapsed."""

# A child's peak RSS starts from its parent's, so a minimal interpreter starts the command.
_LAUNCHER_SOURCE = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
status = subprocess.call(sys.argv[1:])
seconds = time.perf_counter() - start_time
peak_kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"\\n{seconds} {peak_kilobytes / 1024} {status}", end="")
"""


class ProcessResult(NamedTuple):
    """The wall time, peak RSS and standard output of a process."""

    seconds: float
    peak_megabytes: float
    stdout: str


def get_script_path(name: str) -> Path:
    """Returns the path of the console script `name` in the running environment."""
    return Path(sys.executable).with_name(name)


def measure_process(
    command: Sequence[object],
    *,
    cache_directory: Path | None = None,
    working_directory: Path | None = None,
    expected_status: int = 0,
) -> ProcessResult:
    """Runs `command` to its end. Linux only.

    Args:
        command: The program and its arguments.
        cache_directory: The parent of the compilation cache. By default, an empty directory.
        working_directory: By default, the current one.
        expected_status: The exit status of a successful run.

    Raises:
        RuntimeError: The exit status is not `expected_status`.
    """
    arguments = [str(argument) for argument in command]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    with tempfile.TemporaryDirectory() as empty_directory:
        environment["XDG_CACHE_HOME"] = str(cache_directory or empty_directory)
        launcher = subprocess.run(
            [sys.executable, "-Sc", _LAUNCHER_SOURCE, *arguments],
            cwd=working_directory,
            env=environment,
            capture_output=True,
            text=True,
        )
    if launcher.returncode:
        raise RuntimeError(f"Cannot start {arguments}: {launcher.stderr}")
    stdout, _, measurements = launcher.stdout.rpartition("\n")
    seconds, peak_megabytes, status = measurements.split()
    if int(status) != expected_status:
        raise RuntimeError(
            f"{arguments} exited with status {status}, expected {expected_status}: "
            f"{launcher.stderr}"
        )
    return ProcessResult(float(seconds), float(peak_megabytes), stdout)


def time_process(command: Sequence[object], cache_directory: Path | None = None) -> float:
    """Returns the wall time of `command` in seconds."""
    return measure_process(command, cache_directory=cache_directory).seconds


def time_call(function: Callable[..., object], *args: object, **kwargs: object) -> float:
    """Returns the wall time of `function(*args, **kwargs)` in seconds."""
    start_time = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start_time


def run_interleaved(timers: Mapping[str, Timer]) -> dict[str, float]:
    """Returns each timer's median over `NUM_ROUNDS` interleaved rounds."""
    rounds = [[timer() for timer in timers.values()] for _ in range(NUM_ROUNDS)]
    medians = np.median(rounds, axis=0).tolist()
    return dict(zip(timers, medians, strict=True))


def format_duration(seconds: float) -> str:
    """Formats `seconds` to three significant digits, in milliseconds below 0.1 s."""
    return f"{1000 * seconds:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def format_speedup_row(job: str, seconds: Mapping[str, float]) -> Row:
    """Formats `seconds[OURS]` and its speedup over the fastest other entry of `seconds`."""
    peers = sorted(seconds.keys() - {OURS}, key=seconds.__getitem__)
    speedup = seconds[peers[0]] / seconds[OURS]
    return {
        "Job": job,
        "Ours": format_duration(seconds[OURS]),
        "Peers": ", ".join(f"{peer} {format_duration(seconds[peer])}" for peer in peers),
        "Ratio": f"{speedup:.3g}×",
    }
