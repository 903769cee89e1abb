"""`thurstone collect` as a process."""

import contextlib
import itertools
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pandas as pd
import pytest
from PIL import Image

import thurstone
from thurstone.io.database import read_responses

pytestmark = pytest.mark.slow


@pytest.fixture
def directory(tmp_path):
    for level in (100, 120, 160, 180):
        Image.new("L", (48, 36), level).save(tmp_path / f"grey{level}.png")
    return tmp_path


@pytest.fixture
def start_server():
    """Starts `thurstone collect` on loopback, and returns its process and an HTTP client."""
    processes = []

    def start_process(*arguments):
        code = "from thurstone.cli import main; main()"
        process = subprocess.Popen(
            [sys.executable, "-c", code, "collect", *map(str, arguments), "--port", "0"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        processes.append(process)
        url = next(match[0] for line in process.stdout if (match := re.search(r"http\S+", line)))
        return process, httpx2.Client(base_url=url, trust_env=False, timeout=30)

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


def test_sigkill_loses_no_acknowledged_response(directory, start_server):
    arguments = (directory, "--question", "Which?", "--repeats", 500)
    database = directory / "responses.sqlite"
    process, client = start_server(*arguments)
    assert client.base_url.host == "127.0.0.1"
    tokens = {
        name: client.post("/start", json={"participant": name}).json()["token"] for name in "abcd"
    }
    num_acknowledged = dict.fromkeys(tokens, 0)

    def respond_until_disconnected(name):
        headers = {"x-session": tokens[name]}
        with contextlib.suppress(httpx2.TransportError):
            for index in itertools.count():
                body = {"number": index, "side": "left", "ms": 700, "input": "key", "width": 600}
                client.post("/answer", json=body, headers=headers).raise_for_status()
                num_acknowledged[name] += 1

    read_table = thurstone.read  # Imports the reader before the responses start.
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(respond_until_disconnected, name) for name in tokens]
        while min(num_acknowledged.values()) < 20 and not any(each.done() for each in futures):
            time.sleep(0.01)
        assert read_table(database).num_trials >= 80
        process.kill()
    num_stored = read_responses(database).observer.value_counts()
    assert set(num_stored - pd.Series(num_acknowledged)) <= {0, 1}

    process, client = start_server(*arguments)
    state = client.get("/state", headers={"x-session": tokens["a"]}).json()
    assert state["upcoming"][0]["number"] == num_stored["a"]
    process.send_signal(signal.SIGINT)
    assert f"4 started, 0 finished, {num_stored.sum():,} responses" in process.stdout.read()
    assert process.wait() == 0
