"""Draws the README's figures, from a simulated study and a rendered scene.

    python -m experiments.manual.readme_figures docs/images

Rerun it when the pretrained weights change.
"""

from pathlib import Path

import numpy as np
import typer
from matplotlib.figure import Figure
from PIL import Image

import irnet_jax
import renders
import thurstone
from experiments.scaling.studies import Cell, simulate_study
from renders.color import encode_gamma, normalize_exposure
from thurstone import plots
from thurstone.io.color import encode_srgb

FIGURE_WIDTH_INCHES = 7.5
DOTS_PER_INCH = 104


def plot_simulated_scale() -> Figure:
    """Plots the default analysis of 12 simulated observers, with the true scale."""
    study = simulate_study(Cell(2.5, "even", 12, "differing", "full"), np.random.default_rng(0))
    result = thurstone.bootstrap(study.data)
    figure = Figure(figsize=(FIGURE_WIDTH_INCHES, 2.8), layout="constrained")
    ax = plots.scale(result, ax=figure.subplots())
    table = result.table().assign(truth=study.scale - study.scale.mean()).sort_values("scale")
    ax.plot(table.truth, range(len(table)), "x", color=plots.ACCENT_COLOR, label="true value")
    ax.legend(frameon=False, loc="lower right")
    ndl = result.ndl
    summary = f"NDL {ndl.estimate:.2f}, 95% interval [{ndl.low:.2f}, {ndl.high:.2f}]"
    ax.set_title(f"Simulated study of 12 observers: {summary}", fontsize="medium")
    return figure


def plot_decomposition(render: renders.Render) -> Figure:
    """Plots a render's luminance, and the pretrained network's decomposition of it."""
    luminance = np.asarray(render.luminance)[None]
    reflectance = np.asarray(irnet_jax.load("irnet")(luminance))
    panels = {
        "Input: a rendered test scene": normalize_exposure(luminance),
        "Estimated reflectance": reflectance,
        "Estimated shading": normalize_exposure(luminance / reflectance),
    }
    figure = Figure(figsize=(FIGURE_WIDTH_INCHES, 2.9), layout="constrained")
    for ax, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        ax.imshow(encode_gamma(image[0]), cmap="gray", vmin=0, vmax=1)
        ax.set_title(title, fontsize="medium")
        ax.set_axis_off()
    return figure


def tint_surfaces(render: renders.Render) -> Image.Image:
    """Returns the render as an sRGB image, with a random hue for each surface."""
    ids = np.asarray(render.ids)
    tints = np.random.default_rng(0).uniform(0.3, 1, (ids.max() + 1, 3))
    linear = normalize_exposure(np.asarray(render.luminance)[None])[0, ..., None] * tints[ids]
    return Image.fromarray(np.rint(255 * encode_srgb(linear.clip(0, 1))).astype(np.uint8))


def compress_png(source: Path, destination: Path) -> None:
    """Saves an opaque figure losslessly without its alpha channel, and as greyscale if it is."""
    with Image.open(source) as image:
        is_grey = not np.ptp(np.asarray(image.convert("RGB")), axis=2).any()
        image.convert("L" if is_grey else "RGB").save(destination, optimize=True)


def main(output_directory: Path) -> None:
    """Writes the figures, and scene.jpg for the prediction tutorial, to OUTPUT_DIRECTORY."""
    output_directory.mkdir(parents=True, exist_ok=True)
    render = renders.render(renders.draw("paper", "test", 0, 0))
    tint_surfaces(render).save(output_directory / "scene.jpg", quality=92)
    figures = {"scale": plot_simulated_scale(), "decomposition": plot_decomposition(render)}
    for name, figure in figures.items():
        path = output_directory / f"readme-{name}.png"
        figure.savefig(path, dpi=DOTS_PER_INCH)
        compress_png(path, path)


if __name__ == "__main__":
    typer.run(main)
