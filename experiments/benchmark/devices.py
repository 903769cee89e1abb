"""Times scaling on JAX's default device against the CPU, at several sizes of simulated data.

    python -m experiments.benchmark.devices [SECONDS]

Each cell runs in its own process, and those that do not finish within SECONDS (55) are blank.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from scipy.special import ndtr

import thurstone

# The job, and the numbers of stimuli, observers and trials. The costliest start first.
CASES = [
    ("sample", 60, 1_000, 100_000),
    ("sample", 60, 100, 10_000),
    ("fit", 100_000, 1, 10_000_000),
    ("bootstrap", 500, 1, 100_000),
    ("bootstrap", 100, 1, 20_000),
    ("fit", 10_000, 1, 1_000_000),
    ("bootstrap", 10, 1, 2_000),
]
JOBS: dict[str, Callable[[thurstone.Comparisons], object]] = {
    "fit": lambda data: thurstone.fit(data, prior="weak"),
    "bootstrap": lambda data: thurstone.bootstrap(data, prior="weak", num_resamples=500),
    "sample": lambda data: thurstone.fit_model(data, num_chains=2, num_warmup=100, num_draws=100),
}
_DEFAULT_TIMEOUT_SECONDS = 55.0


def simulate_comparisons(
    num_stimuli: int, num_observers: int, num_trials: int
) -> thurstone.Comparisons:
    """Simulates random pairs from a normal population of stimuli."""
    rng = np.random.default_rng(0)
    scale = rng.standard_normal(num_stimuli) / 2
    first = rng.integers(num_stimuli, size=num_trials)
    second = (first + rng.integers(1, num_stimuli, num_trials)) % num_stimuli
    first_wins = (rng.random(num_trials) < ndtr(scale[first] - scale[second])).astype(float)
    labels, observers = (tuple(map(str, range(size))) for size in (num_stimuli, num_observers))
    observer = rng.integers(num_observers, size=num_trials)
    counts = np.column_stack([first_wins, 0 * first_wins, 1 - first_wins])
    return thurstone.Comparisons(
        labels, observers, ("simulated",), first, second, observer, 0 * observer, counts
    )


def time_case(index: int) -> None:
    """Prints the seconds of a first and of a second call."""
    job, *sizes = CASES[index]
    data = simulate_comparisons(*sizes)
    for _ in range(2):
        start_time = time.perf_counter()
        JOBS[job](data)
        print(f"{time.perf_counter() - start_time:.3g} s", flush=True)


def main(timeout_seconds: float) -> None:
    """Prints a Markdown table."""
    deadline = time.monotonic() + timeout_seconds

    def run_case(index_and_platform: tuple[int, str]) -> list[str]:
        index, platform = index_and_platform
        environment = os.environ | {
            "JAX_PLATFORMS": platform,
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        source = f"from experiments.benchmark import devices; devices.time_case({index})"
        try:
            output = subprocess.check_output(
                [sys.executable, "-c", source],
                env=environment,
                timeout=max(deadline - time.monotonic(), 0),
            )
        except (subprocess.TimeoutExpired, subprocess.CalledProcessError) as error:
            output = error.output or b""
        return [*output.decode().splitlines(), "", ""][:2]

    with ThreadPoolExecutor(max((os.cpu_count() or 1) // 2, 1)) as executor:
        cells = list(executor.map(run_case, product(range(len(CASES)), ["", "cpu"])))
    print("| Job | Stimuli | Observers | Trials | Device, first | Again | CPU, first | Again |")
    print("|---" * 8 + "|")
    for (job, *sizes), device, cpu in zip(CASES, cells[::2], cells[1::2], strict=True):
        print("|", " | ".join([job, *map("{:,}".format, sizes), *device, *cpu]), "|")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else _DEFAULT_TIMEOUT_SECONDS)
