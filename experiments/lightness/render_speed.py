"""How many more scenes per CPU-second does the JAX engine render than Cycles, at 2% error?

    python -m experiments.lightness.render_speed [--count 6] [--memory-scenes 1000]

Errors are the RMS difference from converged Cycles over all pixels, relative to RMS luminance.
They are estimated without converging it: for independent Cycles renders A and B, the mean of
(X - A)(X - B) is X's squared error. Cycles keeps its data between scenes and traces no bounces,
and its time includes the worker's. The script then reports the worker's peak memory over many
small scenes. About five CPU-minutes.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer

import renders
from renders.blender import client

TOLERANCE = 0.02
_JOB_PATH = Path(__file__).with_name("resource_usage_job.py")

Renderer = Callable[[renders.Scene], renders.Render]


def _measure_cpu_seconds() -> float:
    """Returns the CPU time of this process and its Blender worker."""
    return time.process_time() + client.start_renderer().call("time", "process_time")


def _render_luminance(render: Renderer, scenes: list[renders.Scene]) -> np.ndarray:
    return np.array([render(scene).luminance for scene in scenes])


def _configure_cycles(samples: int, *, denoise: bool = False, seed: int = 0) -> Renderer:
    return functools.partial(
        client.render_scene, size=256, samples=samples, denoise=denoise, seed=seed
    )


def compare_engines(num_scenes: int) -> None:
    """Prints each configuration's error and time, and the ratio of times at `TOLERANCE`."""
    scenes = [renders.draw("paper", "validation", 0, index) for index in range(num_scenes)]
    reference_a = _render_luminance(_configure_cycles(96, seed=1), scenes)
    reference_b = _render_luminance(_configure_cycles(96, seed=2), scenes)
    mean_square = (reference_a * reference_b).mean((1, 2))
    jax_renderers: dict[str, Renderer] = {
        "jax, default": renders.render,
        "jax, 8 samples": functools.partial(renders.render, samples=8),
    }
    cycles_renderers = {
        "cycles, 64 samples": _configure_cycles(64),
        "cycles, 128 samples": _configure_cycles(128),
        "cycles, 16 denoised": _configure_cycles(16, denoise=True),
    }
    for render in jax_renderers.values():
        render(scenes[0])  # Keeps compilation out of the timings.

    median_errors, seconds = {}, {}
    print(f"{'':22}median error  worst   CPU-s per scene")
    for name, render in (jax_renderers | cycles_renderers).items():
        start_seconds = _measure_cpu_seconds()
        luminance = _render_luminance(render, scenes)
        seconds[name] = (_measure_cpu_seconds() - start_seconds) / num_scenes
        squared_errors = ((luminance - reference_a) * (luminance - reference_b)).mean((1, 2))
        errors = np.sqrt(squared_errors / mean_square)
        median_errors[name] = np.median(errors)
        row = f"{name:22}{median_errors[name]:<14.2%}{errors.max():<8.2%}{seconds[name]:.3f}"
        print(row, flush=True)

    names = ("cycles, 64 samples", "cycles, 128 samples")
    log_errors = np.log([median_errors[name] for name in names])
    log_seconds = np.log([seconds[name] for name in names])
    power_law = np.polyfit(log_errors, log_seconds, 1)
    cycles_seconds = np.exp(np.polyval(power_law, np.log(TOLERANCE)))
    ratio = cycles_seconds / seconds["jax, default"]
    print(f"Cycles needs {cycles_seconds:.1f} CPU-s for {TOLERANCE:.0%}: {ratio:.0f}x our default.")


def report_memory(num_scenes: int) -> None:
    """Prints the worker's peak memory five times while it renders `num_scenes` small scenes."""
    report_interval = max(1, num_scenes // 5)
    for index in range(1, num_scenes + 1):
        client.render_scene(renders.draw("varied", "train", 0, index), size=16, samples=1)
        if index % report_interval == 0:
            peak_mib = client.start_renderer().call(_JOB_PATH, "get_peak_memory_mib")
            print(f"Peak memory after {index} Blender scenes: {peak_mib:.0f} MiB", flush=True)


def main(count: int = 6, memory_scenes: int = 1000) -> None:
    """Runs the comparison, then the memory check. A count of 0 skips either."""
    if count:
        compare_engines(count)
    report_memory(memory_scenes)


if __name__ == "__main__":
    typer.run(main)
