import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from renders.worker.process import Worker, WorkerError

JOBS = """
import os, sys

def double(values):
    print("output from Python", flush=True)
    os.write(1, b"output from C")
    return values * 2

def fail():
    raise KeyError("missing")

def crash(signal_number):
    print("final output", flush=True)
    os.kill(os.getpid(), signal_number)
"""


@pytest.fixture
def jobs_path(tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS)
    return tmp_path / "jobs.py"


@pytest.fixture
def worker():
    with Worker(sys.executable, name="test") as worker:
        yield worker


def test_worker_serves_threads_and_survives_a_failed_job(worker, jobs_path):
    with pytest.raises(WorkerError, match="test worker failed with KeyError: 'missing'"):
        worker.call(jobs_path, "fail")
    inputs = np.arange(8 * 100_000).reshape(8, -1)  # Each row exceeds a pipe's buffer.
    with ThreadPoolExecutor(4) as executor:
        results = executor.map(lambda row: worker.call(jobs_path, "double", values=row), inputs)
    np.testing.assert_array_equal(list(results), 2 * inputs)


def test_close_ends_the_process_and_removes_its_files(worker):
    pid = worker.call("os", "getpid")
    temporary_directory = Path(worker.call("tempfile", "gettempdir"))
    worker.close()
    assert not temporary_directory.exists()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(WorkerError, match="has ended"):
        worker.call("os", "getpid")


@pytest.mark.parametrize(
    ("signal_number", "expected"), [(signal.SIGKILL, "memory"), (signal.SIGTERM, "signal 15")]
)
def test_dead_worker_gives_its_cause_and_last_output(worker, jobs_path, signal_number, expected):
    with pytest.raises(WorkerError, match=f"{expected}.*final output"):
        worker.call(jobs_path, "crash", signal_number=signal_number)
    assert not worker.is_running
