"""Is partial constancy a stage of training? Measures the Thouless ratios of each checkpoint.

    python -m experiments.lightness.stages paper OUT --depth 4 [--steps N | --minutes M]
    python -m experiments.lightness.stages compact OUT RUN

The first trains the `paper` preset, for its 140,000 steps by default, and the same command resumes.
The second takes a run of `race`. Each writes OUT/stages-*.json, which `paper_figures` plots.
"""

import json
from pathlib import Path
from typing import Any

import typer

import irnet_jax
from experiments.lightness.run_history import list_snapshots, read_records, snapshot_weights
from experiments.lightness.scores import score_models
from irnet_jax.networks.weights import read_weights

app = typer.Typer(add_completion=False)


def measure_stages(run: Path) -> dict[str, Any]:
    """Returns the validation error and Thouless ratios of each validated snapshot of `run`."""
    errors = {record["images"]: record.get("validation_rms") for record in read_records(run)}
    checkpoints = []
    for snapshot in list_snapshots(run):
        info = read_weights(snapshot).info
        images_seen, size = info.images_seen, info.size
        if error := errors[images_seen]:
            ratios = irnet_jax.thouless(irnet_jax.load(snapshot), size=size).to_dict()["ratios"]
            checkpoints.append({"images": images_seen, "validation_rms": error, "ratios": ratios})
    info = read_weights(run).info
    stages = {"size": info.size, "checkpoints": checkpoints}
    return stages | ({"layers": 6 * info.depth + 6} if info.network == "paper" else {})


@app.command("paper")
def measure_paper_stages(
    out: Path,
    depth: int = 4,
    steps: int | None = None,
    minutes: float | None = None,
    every: int = 2000,
    size: int = 256,
    test_count: int = 0,
) -> None:
    """Trains the paper preset, tests each checkpoint, and scores the last on test scenes."""
    run = out / f"paper-depth-{depth}"
    config = irnet_jax.configure(
        "paper", depth=depth, steps=steps, minutes=minutes, size=size, checkpoint_every=every
    )
    irnet_jax.train(run, config, on_checkpoint=lambda *_: snapshot_weights(run), show_progress=True)
    stages = measure_stages(run)
    if test_count:
        stages["test"] = score_models({"paper": irnet_jax.load(run)}, test_count, size)["paper"]
    (out / f"stages-{depth}.json").write_text(json.dumps(stages))


@app.command("compact")
def measure_compact_stages(out: Path, run: Path) -> None:
    """Tests each checkpoint of a finished run of `race`."""
    out.mkdir(parents=True, exist_ok=True)
    (out / "stages-compact.json").write_text(json.dumps(measure_stages(run)))


if __name__ == "__main__":
    irnet_jax.keep_freed_memory()
    app()
