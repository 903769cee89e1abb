"""Training and inference beside the same networks in channels-last PyTorch.

Every implementation takes the preset's batch from device memory, with Adam, mean squared error and
no augmentation, in bfloat16 on a GPU and float32 on a CPU. Their timings are interleaved.
"""

import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

import irnet_jax
import renders
from experiments.benchmark.timing import NUM_ROUNDS, OURS, Row, format_speedup_row
from irnet_jax.networks.registry import create_network
from irnet_jax.networks.state import flatten_state, merge_state
from irnet_jax.training.augmentation import Example
from irnet_jax.training.initialization import build_network, get_network_spec
from irnet_jax.training.schedule import choose_steps_per_dispatch
from irnet_jax.training.step import StepOptions, make_multi_step

TASKS = {"train": "Training", "infer": "Inference"}
Timer = Callable[[str], float]
"""Runs a round of a task, and returns the images per second."""


def _create_reference(config: irnet_jax.TrainConfig, luminance: Any) -> dict[str, Any]:
    """Returns float32 weights without all-zero kernels, and their output under "expected"."""
    network = create_network(get_network_spec(config), jax.random.key(np.uint32(0)), np.float32)
    parameters, buffers = flatten_state(network)
    random = np.random.default_rng(0)
    for name, tensor in jax.device_get(parameters).items():
        if name.endswith("kernel") and not np.any(tensor):
            parameters[name] = 0.02 * random.standard_normal(tensor.shape, np.float32)
    # With batch statistics, 30 random layers would amplify rounding errors over 100 times.
    network = merge_state(network, parameters | buffers, training=False)
    return parameters | {"expected": nnx.jit(type(network).__call__)(network, luminance)}


def _create_our_timer(config: irnet_jax.TrainConfig, batch: Example, num_steps: int) -> Timer:
    """Trains with the program that `irnet train` dispatches."""
    network = build_network(config)
    model = irnet_jax.from_network(network)
    state = irnet_jax.init_state(network, config)
    run_steps = make_multi_step(network, config, mixed_augmentation=False)
    length = choose_steps_per_dispatch(config, batch.luminance.size)
    options = StepOptions(np.ones(length, np.float32), np.ones(length, bool), np.ones(length, bool))

    def measure_rate(task: str) -> float:
        nonlocal state
        steps_per_call = length if task == "train" else 1
        num_calls = max(1, num_steps // steps_per_call)
        start_time = time.perf_counter()
        for _ in range(num_calls):
            if task == "train":
                state, output = run_steps(state, [batch] * length, options)
            else:
                output = model(batch.luminance)
        output.block_until_ready()
        return num_calls * steps_per_call * config.batch / (time.perf_counter() - start_time)

    return measure_rate


@contextlib.contextmanager
def start_timers(
    preset: str, num_steps: int, size: int, torch_python: str, modes: list[str]
) -> Iterator[dict[str, Timer]]:
    """Yields a timer per implementation, after checking that the networks' outputs agree.

    A mode is "eager", or a mode of `torch.compile`.
    """
    config = irnet_jax.configure(preset, optimizer="adam", loss="mse", augment="none")
    images = renders.render_batch("paper", "train", 0, range(config.batch), size=size)
    batch = Example(images.luminance, images.ambient, images.reflectance)

    def measure_peer_rate(peer: Any, task: str) -> float:
        print(task, file=peer.stdin, flush=True)
        return num_steps * config.batch / float(peer.stdout.readline())

    with contextlib.ExitStack() as stack:
        file = f"{stack.enter_context(tempfile.TemporaryDirectory())}/inputs.npz"
        inputs: dict[str, Any] = {"luminance": batch.luminance, "truth": batch.reflectance}
        np.savez(file, **inputs | _create_reference(config, batch.luminance))
        command = [torch_python, str(Path(__file__).with_name("torch_networks.py")), file, preset]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        peers: dict[str, Any] = {
            mode: stack.enter_context(subprocess.Popen([*command, mode, str(num_steps)], **pipes))
            for mode in modes
        }
        timers = {OURS: _create_our_timer(config, batch, num_steps)}
        for task in TASKS:
            timers[OURS](task)
        # A GPU's float32 convolutions keep 10 bits, and 34 layers compound that error.
        tolerance = 1e-3 if jax.default_backend() == "cpu" else 0.03
        for mode, peer in peers.items():
            difference = float(peer.stdout.readline())
            if not difference < tolerance:
                raise RuntimeError(f"PyTorch ({mode}) differs from ours by {difference:.2g}.")
            timers[f"PyTorch {mode}"] = functools.partial(measure_peer_rate, peer)
        yield timers


def measure_rates(timers: dict[str, Timer], task: str) -> dict[str, float]:
    """Returns each timer's median over interleaved rounds, after one round to warm up."""
    rates = [[timer(task) for timer in timers.values()] for _ in range(1 + NUM_ROUNDS)]
    return dict(zip(timers, np.median(rates[1:], axis=0).tolist(), strict=True))


def measure_rows(torch_python: str) -> Iterator[Row]:
    """Runs in a subprocess in which both sides keep freed memory, as `irnet train` does."""
    allocator_settings = {
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(2**40),
        "MALLOC_ARENA_MAX": "1",
    }
    command = [sys.executable, "-m", __name__, torch_python]
    output = subprocess.check_output(command, env=os.environ | allocator_settings)
    return map(json.loads, output.splitlines())


def main(torch_python: str) -> None:
    """Prints a JSON row per preset and task."""
    for preset, num_steps in (("paper", 1), ("compact", 5)):
        with start_timers(preset, num_steps, 256, torch_python, ["eager"]) as timers:
            for task, title in TASKS.items():
                seconds = {name: 1 / rate for name, rate in measure_rates(timers, task).items()}
                print(
                    json.dumps(
                        format_speedup_row(f"{title}, `{preset}`, per 256×256 image", seconds)
                    )
                )


if __name__ == "__main__":
    main(sys.argv[1])
