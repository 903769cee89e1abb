"""Runs scaling on a simulated study, and the lightness pipeline on newly rendered scenes.

    python -m experiments.demo DIRECTORY

Each run writes to a new subdirectory, so it neither resumes nor replaces an earlier one.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer
from matplotlib.figure import Figure

import irnet_jax
import renders
from experiments.scaling import demo as scaling_demo
from irnet_jax.training.figures import plot_preview
from irnet_jax.training.validation import Preview
from renders.contact_sheet import plot_contact_sheet

NUM_SCENES = 220
IMAGE_SIZE = 128


def _format_errors(models: Sequence[irnet_jax.Model], store: renders.Store) -> str:
    num_scenes = store.settings.counts["test"]
    size = store.settings.size
    lines = [f"Median RMS error of reflectance on {num_scenes} test scenes, {size}x{size}"]
    for model in models:
        evaluation = irnet_jax.evaluate(model, store)
        lines.append(f"  {evaluation.median_rms:.3f}  {model.name}")
    return "\n".join(lines)


def _plot_estimates(model: irnet_jax.Model) -> Figure:
    scenes = [renders.draw("paper", "test", 0, index) for index in range(4)]
    images = [renders.render(scene) for scene in scenes]
    luminance = np.stack([image.luminance for image in images])
    reflectance = np.stack([image.reflectance for image in images])
    estimate = np.asarray(model(luminance))
    return plot_preview(Preview(luminance, reflectance, estimate))


def _plot_constancy(model: irnet_jax.Model) -> Figure:
    figure = Figure(figsize=(4.4, 3.8), dpi=130, layout="constrained")
    irnet_jax.plots.matches(irnet_jax.thouless(model), figure.subplots())
    return figure


def run_lightness_demo(output_directory: Path) -> None:
    """Renders scenes, trains a small network on them, and compares it with the pretrained one."""
    store = renders.render_store(
        output_directory / "scenes", NUM_SCENES, size=IMAGE_SIZE, samples=32, show_progress=True
    )
    contact_sheet = plot_contact_sheet(store.read("train", slice(6)))
    contact_sheet.savefig(output_directory / "scenes.png")

    run_directory = output_directory / "run"
    config = irnet_jax.configure(data=store.address, steps=300, checkpoint_every=100, width=24)
    irnet_jax.train(run_directory, config, show_progress=True)

    pretrained = irnet_jax.load("irnet")
    models = [irnet_jax.load("luminance"), irnet_jax.load(run_directory), pretrained]
    error_table = _format_errors(models, store)
    print(error_table)
    (output_directory / "errors.txt").write_text(error_table + "\n")
    _plot_estimates(pretrained).savefig(output_directory / "irnet.png")
    _plot_constancy(pretrained).savefig(output_directory / "thouless.png")


def main(directory: Path) -> None:
    """Runs both demos in a new subdirectory of DIRECTORY."""
    directory.mkdir(parents=True, exist_ok=True)
    output_directory = Path(tempfile.mkdtemp(prefix="run-", dir=directory))
    scaling_demo.run_demo(output_directory / "scaling")
    run_lightness_demo(output_directory / "lightness")
    print(f"\nThe tables and figures are in {output_directory.resolve()}")


if __name__ == "__main__":
    typer.run(main)
