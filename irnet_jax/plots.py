"""Figures of the experiments' results."""

from __future__ import annotations

__lazy_modules__ = [
    "irnet_jax.evaluation.attribution",
    "irnet_jax.evaluation.constancy",
    "irnet_jax.evaluation.constancy_sample",
    "irnet_jax.evaluation.human_comparison",
    "irnet_jax.evaluation.illusion_scores",
    "scipy.ndimage",
]

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.ndimage import gaussian_filter

from irnet_jax.evaluation.attribution import Explanation
from irnet_jax.evaluation.constancy import Constancy
from irnet_jax.evaluation.constancy_sample import ConstancySample
from irnet_jax.evaluation.human_comparison import HumanComparison
from irnet_jax.evaluation.illusion_scores import IllusionResults
from renders.color import compute_white_level, encode_gamma

__all__ = ["human_scale", "illusion_grid", "matches", "scene_ratios", "sensitivity"]

MAX_LABELLED_STIMULI = 60
SMOOTHING_FRACTION = 1 / 50
"""The standard deviation of the blur of a sensitivity map, over the image's side."""

_SIGN_SYMBOLS = {-1: "−", 0: "0", 1: "+"}


def matches(result: Constancy, ax: Axes | None = None) -> Axes:
    """Plots match reflectance against illuminance on log axes, with each line's Thouless ratio.

    Args:
        result: The result of `thouless`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> plots.matches(irnet_jax.thouless("irnet")).figure.savefig("matches.png")
    """
    ax = ax or _create_axes(4.4, 3.8)
    illuminances = result.illuminances
    for (reference, ratio), row in zip(result.ratios.items(), result.matches, strict=True):
        (points,) = ax.plot(illuminances, row, "o", markersize=4)
        color = points.get_color()
        ax.axhline(reference, color=color, linestyle=":", linewidth=0.8)
        if np.isnan(ratio):
            continue
        power_law = illuminances ** (ratio - 1)
        log_gain = np.nanmean(np.log(row / power_law))
        fitted_matches = np.exp(log_gain) * power_law
        ax.plot(illuminances, fitted_matches, color=color)
        ax.annotate(
            f"{ratio:z.2f}",
            (illuminances.max(), fitted_matches[illuminances.argmax()]),
            (6, -3),
            textcoords="offset points",
            color=color,
            bbox={"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 1},
        )
    ax.set(xscale="log", yscale="log", xlim=(illuminances.min() / 1.1, illuminances.max() * 1.3))
    ax.set(xlabel="illuminance on the test patch (lux)", ylabel="match reflectance")
    ax.set_title(
        f"{result.model_label}, {result.settings['probe']}", fontsize="medium", parse_math=False
    )
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(
            LogLocator(subs=(1, 1.5, 2, 3, 4, 6, 8) if high < 12 * low else (1, 2, 5))
        )
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    return ax


def scene_ratios(result: ConstancySample, ax: Axes | None = None) -> Axes:
    """Plots each scene's Thouless ratio by probe, with the means and their 95% intervals.

    Args:
        result: The result of `sample_constancy`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> plots.scene_ratios(irnet_jax.sample_constancy("irnet")).figure.savefig("ratios.png")
    """
    summary = result.summary
    ax = ax or _create_axes(2.2 + 0.9 * len(summary), 3.6)
    for position, (_, ratios) in enumerate(result.scenes.groupby("probe", sort=False)["ratio"]):
        ax.plot(
            position + np.linspace(-0.3, -0.1, len(ratios)), ratios, "o", color="C0", markersize=3
        )
    positions = np.arange(len(summary))
    ax.vlines(positions + 0.1, summary["low"], summary["high"], color="black")
    ax.plot(positions + 0.1, summary["ratio"], "o", color="black")
    for ratio in (0, 1):
        ax.axhline(ratio, color="0.6", linestyle=":", linewidth=0.8)
    ax.set_xticks(positions, summary["probe"], fontsize="small", parse_math=False)
    ax.set(xlim=(-0.6, len(summary) - 0.4), ylabel="Thouless ratio")
    ax.set_title(result.model_label, fontsize="medium", parse_math=False)
    return ax


def human_scale(result: HumanComparison, ax: Axes | None = None) -> Axes:
    """Plots people's value for each stimulus with its 95% interval, and the models on that scale.

    The legend gives each predictor's agreement with an observer.

    Args:
        result: The result of `compare`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> result = irnet_jax.compare("irnet", data="choices.csv", stimuli="stimuli")
        >>> plots.human_scale(result).figure.savefig("people.png")
    """
    people = result.people.sort_values(["part", "value"])
    positions = np.arange(len(people))
    ax = ax or _create_axes(np.clip(3 + 0.16 * len(people), 5.6, 12), 4.4)
    names = ["people", *result.scaled_responses]
    labels = [
        name if np.isnan(value) else f"{name} ({value:z.2f})"
        for name, value in zip(names, result.agreement["agreement"], strict=True)
    ]
    ax.vlines(positions, people["low"], people["high"], color="black", linewidth=1)
    lines = ax.plot(positions, people["value"], "o", color="black", markersize=5)
    responses = result.scaled_responses.loc[people.index]
    for (_, values), marker in zip(responses.items(), itertools.cycle("Ds^v"), strict=False):
        lines += ax.plot(positions, values, marker, fillstyle="none", markeredgewidth=1.3)
    is_matching = result.kind == "matches"
    title = "rank correlation" if is_matching else "choices predicted"
    legend = ax.legend(lines, labels, title=f"({title})", fontsize="small", title_fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set_ylabel("mean match" if is_matching else "scale value (JND)")
    if len(people) <= MAX_LABELLED_STIMULI:
        ax.set_xticks(
            positions,
            people.index,
            rotation=45,
            ha="right",
            rotation_mode="anchor",
            parse_math=False,
        )
    else:
        ax.set_xlabel("stimuli, in people's order")
    return ax


def sensitivity(result: Explanation) -> Figure:
    """Plots the image, the model's output, and how the pixels outside the patch affect the patch.

    Red regions make the patch lighter when they are brightened, and blue ones make it darker.

    Args:
        result: The result of `explain`.

    Returns:
        A figure with three panels.

    Example:
        >>> result = irnet_jax.explain("irnet", "photo.jpg", box=(120, 80, 20, 20))
        >>> plots.sensitivity(result).savefig("explanation.png")
    """
    height, width = result.patch.shape
    figure_size = (11, 0.6 + np.clip(3.2 * height / width, 1.6, 6))
    figure = Figure(figsize=figure_size, dpi=130, layout="compressed")
    image_ax, output_ax, map_ax = figure.subplots(1, 3)
    display_image = encode_gamma(result.luminance / compute_white_level(result.luminance))
    image_ax.imshow(display_image, cmap="gray", vmin=0, vmax=1)
    output_ax.imshow(result.output, cmap="gray")
    context = np.where(result.patch, 0, result.sensitivity)
    density = (
        gaussian_filter(context, SMOOTHING_FRACTION * np.sqrt(context.size)) * context.size / 100
    )
    limit = np.abs(density).max() or 1
    mappable = map_ax.imshow(density, cmap="RdBu_r", vmin=-limit, vmax=limit)
    map_ax.imshow(display_image, cmap="gray", vmin=0, vmax=1, alpha=0.25)
    figure.colorbar(
        mappable, ax=map_ax, label="d response / d log luminance\nper 1% of the image's area"
    )
    titles = (
        "image",
        f"{result.model_label}: {result.response:.3g} on the patch",
        "effect of the context",
    )
    for ax, title in zip((image_ax, output_ax, map_ax), titles, strict=True):
        outline = np.pad(result.patch, 1)
        ax.contour(
            np.arange(-1, width + 1),
            np.arange(-1, height + 1),
            outline,
            [0.5],
            colors="C2",
            linewidths=1.2,
        )
        ax.set(xticks=[], yticks=[], xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
        ax.set_title(title, fontsize="medium", parse_math=False)
    return figure


def illusion_grid(results: IllusionResults, ax: Axes | None = None) -> Axes:
    """Plots each model's effect on each illusion: blue if its direction is as expected, else red.

    Args:
        results: The result of `illusions`.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> plots.illusion_grid(irnet_jax.illusions("irnet", "odog")).figure.savefig("grid.png")
    """
    effects = results.effect_matrix
    num_models, num_illusions = effects.shape
    illusions = results.effects.head(num_illusions)
    ax = ax or _create_axes(3 + 0.33 * num_illusions, 2.6 + 0.33 * num_models)
    image = ax.imshow(effects, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
    for (row, column), effect in np.ndenumerate(effects):
        color = "white" if abs(effect) > 0.6 else "black"
        symbol = _SIGN_SYMBOLS[int(np.sign(effect))]
        ax.text(column, row, symbol, ha="center", va="center", color=color)
    ax.set_xticks(range(num_illusions), illusions["illusion"], rotation=90, parse_math=False)
    for label, is_reliable in zip(ax.get_xticklabels(), illusions["seen"], strict=True):
        label.set_color("black" if is_reliable else "0.6")
    ax.set_yticks(range(num_models), results.model_labels, parse_math=False)
    if not illusions["seen"].all():
        ax.set_xlabel("grey: people see no reliable effect, or its direction is unknown")
    ax.figure.colorbar(image, ax=ax, label="effect (SD)", extend="both", fraction=0.02, pad=0.01)
    return ax


def _create_axes(width_inches: float, height_inches: float) -> Axes:
    return Figure(figsize=(width_inches, height_inches), dpi=130, layout="constrained").subplots()
