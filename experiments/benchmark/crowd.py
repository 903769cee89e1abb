"""A load test of `thurstone collect` on loopback: its latency, and its durability under SIGKILL.

Simulated participants fetch their images and respond once a second, each at a random phase.
"""

import asyncio
import re
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from PIL import Image

from experiments.benchmark.timing import Row, get_script_path
from thurstone.io.database import read_responses
from thurstone.study.messages import SessionState, StartRequest, TrialResponse

NUM_STIMULI = 10
IMAGE_HEIGHT = 450
IMAGE_WIDTH = 600


class Load(NamedTuple):
    """The participants' behaviour, and the flags with which the server selects their pairs."""

    num_participants: int
    flags: Sequence[str]
    num_responses: int = 20
    response_interval_s: float = 1.0
    ramp_up_s: float = 3.0


class LoadResult(NamedTuple):
    """Each acknowledged response's latency from its scheduled time, and the number stored."""

    latencies_ms: np.ndarray
    num_stored: int


LOADS = (
    Load(200, ("--repeats", "4")),
    Load(200, ("--adaptive", "100")),
    Load(1000, ("--repeats", "4")),
)


class _HttpClient:
    """A minimal keep-alive client, which takes little CPU time from the server."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self.token = ""

    async def send_request(self, method: str, path: str, body: bytes = b"") -> bytes:
        """Returns the response's body, or raises `RuntimeError` unless its status is 200."""
        request_head = (
            f"{method} /{path} HTTP/1.1\r\n"
            "Host: localhost\r\n"
            f"X-Session: {self.token}\r\n"
            "Content-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        self._writer.write(request_head.encode() + body)
        response_head = await self._reader.readuntil(b"\r\n\r\n")
        if not response_head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{method} /{path} failed: {response_head.decode()}")
        [content_length] = re.findall(rb"content-length: (\d+)", response_head)
        return await self._reader.readexactly(int(content_length))

    async def post_message(self, path: str, message: msgspec.Struct) -> SessionState:
        """Posts `message`, and returns the session's next state."""
        body = await self.send_request("POST", path, msgspec.json.encode(message))
        return msgspec.json.decode(body, type=SessionState)


async def _simulate_participant(port: int, delay_s: float, load: Load) -> list[float]:
    """Returns the latency of each response, in seconds."""
    await asyncio.sleep(delay_s)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    client = _HttpClient(reader, writer)
    state = await client.post_message("start", StartRequest())
    client.token = state.token or ""
    scheduled_time = time.perf_counter()
    cached_urls: set[str] = set()
    latencies = []
    for trial_index in range(load.num_responses):
        urls = {url for trial in state.upcoming for url in trial.stimulus_urls}
        for url in urls - cached_urls:
            await client.send_request("GET", url)
        cached_urls |= urls
        scheduled_time += load.response_interval_s
        await asyncio.sleep(scheduled_time - time.perf_counter())
        response = TrialResponse(
            trial_index=trial_index,
            side="left",
            rt_ms=900,
            input_device="key",
            image_width=IMAGE_WIDTH,
        )
        state = await client.post_message("answer", response)
        latencies.append(time.perf_counter() - scheduled_time)
    writer.close()
    return latencies


async def _simulate_participants(port: int, load: Load) -> np.ndarray:
    rng = np.random.default_rng(0)
    delays = rng.uniform(0, load.ramp_up_s, load.num_participants)
    participants = [_simulate_participant(port, delay, load) for delay in delays]
    return np.concatenate(await asyncio.gather(*participants))


def _write_stimuli(directory: Path) -> None:
    for index in range(NUM_STIMULI):
        rng = np.random.default_rng(index)
        pixels = rng.integers(256, size=(IMAGE_HEIGHT, IMAGE_WIDTH), dtype=np.uint8)
        Image.fromarray(pixels).save(directory / f"noise{index}.png")


def _read_port(server_output: Iterable[str]) -> int:
    for line in server_output:
        if match := re.search(r"http://127\.0\.0\.1:(\d+)/", line):
            return int(match[1])
    raise RuntimeError("`thurstone collect` exited without printing its URL.")


def run_load_test(directory: Path, load: Load) -> LoadResult:
    """Serves a study from the new `directory` under `load`, and then kills the server."""
    directory.mkdir()
    _write_stimuli(directory)
    database = directory / "responses.sqlite"
    command = [str(get_script_path("thurstone")), "collect", str(directory), *load.flags]
    command += ["--question", "?", "--port", "0", "--database", str(database)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = _read_port(server.stdout or ())
            latencies = asyncio.run(_simulate_participants(port, load))
        finally:
            server.kill()
    return LoadResult(1000 * latencies, len(read_responses(database)))


def measure_rows(directory: Path) -> Iterator[Row]:
    """Yields a row for each of `LOADS`."""
    for index, load in enumerate(LOADS):
        result = run_load_test(directory / f"study{index}", load)
        yield {
            "Participants": f"{load.num_participants:,}",
            "Pairs": f"`{' '.join(load.flags)}`",
            "Median": f"{np.median(result.latencies_ms):.0f} ms",
            "99th percentile": f"{np.quantile(result.latencies_ms, 0.99):.0f} ms",
            "Acknowledged": f"{len(result.latencies_ms):,}",
            "Stored after a kill": f"{result.num_stored:,}",
        }
