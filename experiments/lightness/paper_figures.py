"""Figures 1 to 4 of Murray et al. (2022), and our values beside theirs.

    python -m experiments.lightness.paper_figures OUT [--count 5000] [--model RUN]

Scores the models on `count` test scenes, except those that OUT/scores.json already has. That takes
about an hour on a CPU. `--model` selects the network of Figures 1 and 2.
Results of `stages` in OUT add a plot of constancy against error.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import typer
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import irnet_jax
import renders
from experiments.lightness.scores import score_models
from irnet_jax import plots
from irnet_jax.evaluation.formatting import format_table
from irnet_jax.evaluation.probe_stimuli import render_probe_components
from irnet_jax.models.classical import CLASSICAL_MODELS
from irnet_jax.networks.weights import PRETRAINED_NAMES
from renders.color import encode_gamma, normalize_exposure, stretch_contrast

COMPARED_MODELS = ("retinex", "dakin-bex", "odog")
PUBLISHED_RMS = 0.063
PUBLISHED_RATIOS = (0.69, 0.75, 0.69)
PUBLISHED_CELLS = {
    **dict.fromkeys(PRETRAINED_NAMES, (str(PUBLISHED_RMS), ", ".join(map(str, PUBLISHED_RATIOS)))),
    **dict.fromkeys(COMPARED_MODELS, ("0.16 after the fit", "about 0")),
    "luminance": ("0.22", ""),
}
HUMAN_RATIOS = (0.35, 0.75)


def _create_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=120, layout="constrained")


def _plot_image(axes: Axes, image: Any, title: str) -> None:
    axes.imshow(encode_gamma(image), cmap="gray", vmin=0, vmax=1)
    axes.set(title=title, xticks=[], yticks=[])


def _plot_pixels(axes: Axes, truth: Any, output: np.ndarray, label: str) -> None:
    indices = np.random.default_rng(0).choice(truth.size, 1000, replace=False)
    axes.plot(truth.flat[indices], output.flat[indices], ".", markersize=2)
    axes.set(xlim=(0, 1), xlabel="true reflectance", ylabel=label, box_aspect=1)


def plot_network_responses(model: str, scenes: renders.Render) -> Figure:
    """Plots Figure 1."""
    figure = _create_figure(11, 8)
    estimates = np.asarray(irnet_jax.load(model)(scenes.luminance))
    rows = zip(normalize_exposure(scenes.luminance), scenes.reflectance, estimates, strict=True)
    for row_axes, (luminance, truth, estimate) in zip(figure.subplots(3, 4), rows, strict=True):
        _plot_image(row_axes[0], luminance, "luminance")
        _plot_image(row_axes[1], truth, "reflectance")
        _plot_image(row_axes[2], estimate, model)
        _plot_pixels(row_axes[3], truth, estimate, "estimate")
        row_axes[3].plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
    return figure


def plot_network_constancy(model: str, engine: str) -> Figure:
    """Plots Figure 2."""
    figure = _create_figure(11, 3.6)
    *image_axes, match_axes = figure.subplots(1, 3)
    sun_levels = (0.4, 1.5)
    images = render_probe_components(engine).compose_luminance(0.2, 0.2, sun_levels)
    for axes, image, lux in zip(image_axes, images, sun_levels, strict=True):
        _plot_image(axes, image / images.max(), f"sun of {lux} lux")
    plots.matches(irnet_jax.thouless(model, engine=engine), match_axes)
    return figure


def plot_classical_responses(scenes: renders.Render) -> Figure:
    """Plots Figure 3."""
    figure = _create_figure(11, 8)
    for row_axes, name in zip(figure.subplots(3, 4), COMPARED_MODELS, strict=True):
        outputs = np.asarray(irnet_jax.load(name)(scenes.luminance))
        for axes, output in zip(row_axes[:3], outputs, strict=True):
            _plot_image(axes, stretch_contrast(output), name)
        _plot_pixels(row_axes[3], scenes.reflectance[0], outputs[0], "response")
    return figure


def plot_classical_constancy(engine: str) -> Figure:
    """Plots Figure 4."""
    figure = _create_figure(11, 3.6)
    for axes, name in zip(figure.subplots(1, 3), COMPARED_MODELS, strict=True):
        plots.matches(irnet_jax.thouless(name, engine=engine), axes)
    return figure


def plot_constancy_against_error(runs: list[dict[str, Any]]) -> Figure:
    """Plots each checkpoint's mean Thouless ratio against its validation error."""
    figure = _create_figure(6.5, 4.4)
    axes = figure.subplots()
    axes.axhspan(*HUMAN_RATIOS, color="0.92", label="people in sparse scenes")
    for run in runs:
        points = [
            (checkpoint["validation_rms"], np.mean(list(checkpoint["ratios"].values())))
            for checkpoint in run["checkpoints"]
            if None not in checkpoint["ratios"].values()
        ]
        name = f"paper, {run['layers']} layers" if "layers" in run else "compact"
        label = f"{name}, {run['size']} px, to {run['checkpoints'][-1]['images']:,} images"
        axes.plot(*np.reshape(points, (-1, 2)).T, "o-", markersize=4, linewidth=0.5, label=label)
    axes.plot(PUBLISHED_RMS, np.mean(PUBLISHED_RATIOS), "k*", markersize=10, label="published")
    axes.set(xlabel="validation median RMS (training moves left)", ylabel="mean Thouless ratio")
    axes.legend(fontsize="small")
    return figure


def format_scores(scores: dict[str, Any]) -> str:
    """Returns the table of errors and Thouless ratios."""
    rows = [["Model", "RMS", "After an affine fit", "Published", "Thouless ratios", "Published"]]
    for name, score in scores.items():
        ratios = score["thouless"]["ratios"].values()
        ratio_cell = ", ".join("none" if ratio is None else f"{ratio:z.2f}" for ratio in ratios)
        gives_reflectance = name not in CLASSICAL_MODELS or CLASSICAL_MODELS[name].gives_reflectance
        rms_cell = f"{score['median_rms']:.3f}" if gives_reflectance else ""
        affine_cell = f"{score['median_rms_affine']:.3f}"
        published_rms, published_ratios = PUBLISHED_CELLS.get(name, ("", ""))
        rows.append(
            [score["model"], rms_cell, affine_cell, published_rms, ratio_cell, published_ratios]
        )
    rows.append(["people", "", "", "", "", "{} to {}".format(*HUMAN_RATIOS)])
    return format_table(rows)


def _load_scores(file: Path, count: int) -> dict[str, Any]:
    """Returns the scores in `file`, after adding those of any missing or changed model."""
    stored = json.loads(file.read_text()) if file.exists() else {}
    models = {name: irnet_jax.load(name) for name in (*PRETRAINED_NAMES, *CLASSICAL_MODELS)}
    pending = {
        name: model
        for name, model in models.items()
        if stored.get(name, {}).get("model") != model.name
    }
    if pending:
        stored |= score_models(pending, count)
        file.write_text(json.dumps(stored))
    return {name: stored[name] for name in models}


def main(out: Path, count: int = 5000, model: str = "irnet", engine: str = "jax") -> None:
    """Writes the figures and table.txt. `engine` renders the figures' scenes."""
    out.mkdir(parents=True, exist_ok=True)
    scores = _load_scores(out / "scores.json", count)
    images = [renders.render(renders.draw("paper", "test", 0, i), engine=engine) for i in range(3)]
    scenes = renders.Render(*map(np.stack, zip(*images, strict=True)))
    figures = {
        "figure1": plot_network_responses(model, scenes),
        "figure2": plot_network_constancy(model, engine),
        "figure3": plot_classical_responses(scenes),
        "figure4": plot_classical_constancy(engine),
    }
    if runs := [json.loads(path.read_text()) for path in sorted(out.glob("stages-*.json"))]:
        figures["stages"] = plot_constancy_against_error(runs)
        scores = {f"paper {run['layers']}": run["test"] for run in runs if "test" in run} | scores
    for name, figure in figures.items():
        figure.savefig(out / f"{name}.png")
    table = format_scores(scores)
    (out / "table.txt").write_text(f"{table}\n")
    print(table)


if __name__ == "__main__":
    typer.run(main)
