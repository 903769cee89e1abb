"""The work that needs a GPU, in steps of under ten minutes each.

    python -m experiments.lightness.gpu STEP OUT [--work DIRECTORY] [--rehearse]

The steps are paper, unet, scores, speed, race and checks. Each writes OUT/STEP.json. A training
step also writes its weights to OUT, and stops after `--minutes`; the same command then resumes it
from the work directory. `--rehearse` makes every step small enough for a CPU.
"""

import contextlib
import dataclasses
import json
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Subprocesses share the GPU.

import jax
import numpy as np
import typer

import irnet_jax
import renders
from experiments.benchmark import networks
from experiments.lightness.race import measure_time_to_accuracy
from experiments.lightness.run_history import read_records, snapshot_weights
from experiments.lightness.scores import score_models
from experiments.lightness.ship import export_weights
from experiments.lightness.stages import measure_stages
from irnet_jax.models.classical import CLASSICAL_MODELS
from irnet_jax.runtime import enable_compilation_cache

WEIGHTS_NAMES = {"paper": "irnet-paper", "unet": "irnet"}
MAX_RELATIVE_ERROR = 2e-3


@dataclasses.dataclass(frozen=True)
class Job:
    """A step's directories and options."""

    output_directory: Path
    work_directory: Path
    is_rehearsal: bool
    minutes: float
    steps: int | None
    test_count: int
    torch_python: str

    @property
    def size(self) -> int:
        """The images' side in pixels."""
        return 32 if self.is_rehearsal else 256


def train_preset(preset: str, job: Job) -> dict[str, Any]:
    """Trains a preset for at most `job.minutes`, and exports its latest weights."""
    settings: dict[str, Any] = {"steps": job.steps, "validation_count": 500}
    if preset == "paper":
        settings["checkpoint_every"] = 20_000  # One epoch.
    if job.is_rehearsal:
        settings |= {"size": job.size, "width": 4, "depth": 1, "batch": 4, "validation_count": 4}
        settings["steps"] = 2
    config = irnet_jax.configure(preset, **settings)
    run = job.work_directory / preset
    timer = threading.Timer(60 * job.minutes, os.kill, (os.getpid(), signal.SIGTERM))
    timer.daemon = True
    timer.start()
    is_finished = False
    with contextlib.suppress(irnet_jax.TrainingStopped):
        irnet_jax.train(
            run, config, on_checkpoint=lambda *_: snapshot_weights(run), show_progress=True
        )
        is_finished = True
    timer.cancel()
    export_weights(run, job.output_directory / f"{WEIGHTS_NAMES[preset]}.safetensors", "candidate")
    shutil.copy(run / "metrics.jsonl", job.output_directory / f"{preset}-metrics.jsonl")
    last_record = read_records(run)[-1]
    return {"is_finished": is_finished, "last": last_record, "config": dataclasses.asdict(config)}


def score_weights(job: Job) -> dict[str, Any]:
    """Scores the exported weights on the test scenes, and each epoch of the paper preset."""
    files = sorted(job.output_directory.glob("*.safetensors"))
    models = {file.stem: irnet_jax.load(file) for file in files}
    scores = score_models(models, 8 if job.is_rehearsal else job.test_count, job.size)
    if (run := job.work_directory / "paper").exists():
        stages = measure_stages(run)
        (job.output_directory / f"stages-{stages['layers']}.json").write_text(json.dumps(stages))
    return scores


def measure_speed(job: Job) -> dict[str, Any]:
    """Times both presets beside PyTorch, in images per second, and the ray tracer."""
    modes = ["eager"] if job.is_rehearsal else ["eager", "reduce-overhead"]
    num_steps = 1 if job.is_rehearsal else 60
    rates: dict[str, Any] = {"scenes_per_second": _measure_tracing_rate(job)}
    for preset in ("paper", "compact"):
        with networks.start_timers(preset, num_steps, job.size, job.torch_python, modes) as timers:
            rates[preset] = {task: networks.measure_rates(timers, task) for task in networks.TASKS}
        print(json.dumps(rates), flush=True)
    return rates


def _measure_tracing_rate(job: Job) -> float:
    batch_size, num_batches = (2, 1) if job.is_rehearsal else (32, 20)

    def render_scenes(batch_index: int) -> renders.Render:
        indices = batch_index * batch_size + np.arange(batch_size)
        return renders.render_batch("paper", "train", 0, indices, size=job.size, samples=32)

    jax.block_until_ready(render_scenes(num_batches))
    start_time = time.perf_counter()
    jax.block_until_ready([render_scenes(index) for index in range(num_batches)])
    return batch_size * num_batches / (time.perf_counter() - start_time)


def measure_compact_training(job: Job) -> dict[str, Any]:
    """Times the compact preset from scratch, on scenes that it renders."""
    flags = ["--size", str(job.size), "--batch", "32", "--checkpoint-every", "100000"]
    length = ["--steps", "2"] if job.is_rehearsal else ["--minutes", "1.7"]
    return measure_time_to_accuracy(job.work_directory / "race", flags + length)


def check_against_cpu(job: Job) -> dict[str, Any]:
    """Fails unless the accelerator's renders and model outputs match the CPU's."""
    count = 44 if job.is_rehearsal else 1100
    store = renders.render_store(job.work_directory / "scenes", count, size=job.size, samples=8)
    luminance = store.read("train", [0]).luminance

    def compute_outputs() -> dict[str, np.ndarray]:
        return {name: np.asarray(irnet_jax.load(name)(luminance)) for name in CLASSICAL_MODELS}

    actual = compute_outputs() | {"render": luminance}
    with jax.default_device(jax.devices("cpu")[0]):
        scene = renders.draw("paper", "train", 0, 0)
        reference = renders.trace(scene, size=job.size, samples=8, tile=32).luminance
        expected = compute_outputs() | {"render": np.asarray(reference)}
    # The quantile excludes the few pixels whose rays fall on the other side of an edge.
    errors = {
        name: float(np.quantile(np.abs(actual[name] - image), 0.999) / np.abs(image).max())
        for name, image in expected.items()
    }
    if not all(error < MAX_RELATIVE_ERROR for error in errors.values()):
        raise SystemExit(f"This device disagrees with the CPU: {errors}")
    return {"error_over_peak": errors}


STEPS: dict[str, Callable[[Job], dict[str, Any]]] = {
    "paper": lambda job: train_preset("paper", job),
    "unet": lambda job: train_preset("unet", job),
    "scores": score_weights,
    "speed": measure_speed,
    "race": measure_compact_training,
    "checks": check_against_cpu,
}


def main(
    step: Literal["paper", "unet", "scores", "speed", "race", "checks"],
    out: Path,
    work: Path = Path("results/gpu"),
    rehearse: bool = False,
    minutes: Annotated[float, typer.Option(help="The time limit of a training step.")] = 9.0,
    steps: Annotated[int | None, typer.Option(help="Overrides a preset's length.")] = None,
    test_count: Annotated[int, typer.Option(help="The number of scenes to score.")] = 5000,
    torch_python: Annotated[str, typer.Option(help="A Python with PyTorch.")] = sys.executable,
) -> None:
    """Runs one step, and writes OUT/STEP.json."""
    out.mkdir(parents=True, exist_ok=True)
    enable_compilation_cache()
    result = STEPS[step](Job(out, work, rehearse, minutes, steps, test_count, torch_python))
    result |= {"device": jax.devices()[0].device_kind, "jax": jax.__version__}
    (out / f"{step}.json").write_text(json.dumps(result))
    print(json.dumps(result)[:1500])


if __name__ == "__main__":
    typer.run(main)
