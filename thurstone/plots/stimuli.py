"""Figures of the stimuli of one scale."""

__lazy_modules__ = ["thurstone.io.images"]

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from scipy.special import ndtr

from thurstone.errors import InputError, Parameter, check_integer
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.results import Fit, Result
from thurstone.io.images import find_stimulus_images, read_thumbnail
from thurstone.plots.axes import (
    ACCENT_COLOR,
    MUTED_COLOR,
    PRIMARY_COLOR,
    REFERENCE_LINE_STYLE,
    THUMBNAIL_ROW_HEIGHT,
    draw_forest_plot,
    format_label,
    get_unit_label,
    prepare_axes,
)

_THUMBNAIL_HEIGHT_POINTS = 34
# The size at 200 dpi: Matplotlib would resample in sRGB values.
_THUMBNAIL_PIXELS = (141, 94)


def scale(
    result: Fit | Result | ModelFit,
    *,
    stimuli: str | os.PathLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws the scale values, in the result's unit, with their intervals.

    Args:
        result: A `Fit`, `Bootstrap`, `Sample` or `ModelFit`.
        stimuli: A directory of images whose names are the labels, to draw as thumbnails.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, with the highest stimulus on top.

    Raises:
        InputError: If `stimuli` is not a directory, or one of its images is unreadable.

    Example:
        >>> thurstone.plots.scale(thurstone.bootstrap(data)).figure.savefig("scale.pdf")
    """
    table = result.table().sort_values("scale")
    images = {} if stimuli is None else find_stimulus_images(stimuli, table.index)
    row_height = THUMBNAIL_ROW_HEIGHT if images else 1
    ax = prepare_axes(ax, len(table) * row_height)
    limits = (table["low"], table["high"]) if "low" in table else None
    draw_forest_plot(ax, table.index, table["scale"], limits)
    if images:
        _draw_thumbnails(ax, table, images)
    ax.set_xlabel(f"Scale value, {get_unit_label(result.fit)}")
    return ax


def _draw_thumbnails(ax: Axes, table: pd.DataFrame, images: Mapping[str, Path]) -> None:
    """Draws each image to the right of its row's interval."""
    right_ends = table["scale"]
    if "high" in table:
        finite_high = table["high"].where(np.isfinite(table["high"]))
        right_ends = np.fmax(right_ends, finite_high)
    zoom = _THUMBNAIL_HEIGHT_POINTS / _THUMBNAIL_PIXELS[1]
    for row, label in enumerate(table.index):
        if label not in images:
            continue
        pixels = read_thumbnail(images[label], *_THUMBNAIL_PIXELS)
        annotation = AnnotationBbox(
            OffsetImage(pixels, zoom=zoom),
            (right_ends[label], row),
            xybox=(8, 0),
            boxcoords="offset points",
            box_alignment=(0, 0.5),
            frameon=False,
        )
        ax.add_artist(annotation)
    left, right = ax.get_xlim()
    ax.set_xlim(left, right + 0.16 * (right - left))


def sigma(result: Fit | Result, *, ax: Axes | None = None) -> Axes:
    """Draws each stimulus's σ (`case3`) or threshold (`psychometric`), relative to Case V's 1.

    Args:
        result: A `Fit`, `Bootstrap` or `Sample` of one of those models.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, with the stimuli in the order of the scale.

    Raises:
        InputError: If the model has no σ per stimulus.

    Example:
        >>> thurstone.plots.sigma(thurstone.fit(data, model="case3"))
    """
    table = result.table().sort_values("scale")
    column = result.fit.noise_name
    if column not in table:
        raise InputError(
            "A σ per stimulus needs ",
            Parameter("model", "case3"),
            " or ",
            Parameter("model", "psychometric"),
            ".",
        )
    ax = prepare_axes(ax, len(table))
    limits = (table[f"{column}_low"], table[f"{column}_high"]) if "low" in table else None
    ax.axvline(1, **REFERENCE_LINE_STYLE)
    draw_forest_plot(ax, table.index, table[column], limits)
    quantity = "σ" if column == "sigma" else "Threshold"
    ax.set_xlabel(f"{quantity} (Case V has 1 for all)")
    return ax


def levels(result: Fit | Result, *, ax: Axes | None = None) -> Axes:
    """Draws each stimulus's distance above the lowest, in JNDs, with a bar of ± its own JND.

    Args:
        result: A `Fit`, `Bootstrap` or `Sample`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, with a dashed line at the NDL.

    Example:
        >>> thurstone.plots.levels(thurstone.fit(data, model="psychometric"))
    """
    fit = _require_point_fit(result)
    order = np.argsort(fit.params.scale)
    distances = fit.params.scale[order] - fit.params.scale.min()
    jnds = 1 if fit.params.sigma is None else fit.params.sigma[order]
    ax = prepare_axes(ax, len(order))
    ax.axvline(fit.ndl, **REFERENCE_LINE_STYLE)
    draw_forest_plot(ax, fit.labels[order], distances, (distances - jnds, distances + jnds))
    ax.set_xlabel(f"JNDs above the lowest, ± own JND (NDL {fit.ndl:.1f})")
    return ax


def link(*, ax: Axes | None = None) -> Axes:
    """Draws the probit link: the proportion of choices against the distance in JNDs.

    Args:
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, with one JND marked.

    Example:
        >>> thurstone.plots.link().figure.savefig("link.pdf")
    """
    ax = prepare_axes(ax)
    distances = np.linspace(-3, 3, 200)
    ax.plot(distances, ndtr(distances), color=PRIMARY_COLOR)
    ax.plot([-3, 1, 1], [ndtr(1), ndtr(1), 0], **REFERENCE_LINE_STYLE)
    ax.annotate("1 JND: 84%", (1.1, 0.45), color=ACCENT_COLOR)
    ax.set(xlim=(-3, 3), ylim=(0, 1.02), xlabel="Distance, JND", ylabel="Proportion of choices")
    return ax


def curve(result: Fit | Result, label: str, *, ax: Axes | None = None) -> Axes:
    """Draws one stimulus's psychometric curve: how often each other stimulus was chosen over it.

    Args:
        result: A `Fit`, `Bootstrap` or `Sample`.
        label: The stimulus.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, in JNDs. A band spans ± the stimulus's JND, where the curve is 16% to 84%.

    Raises:
        InputError: If `label` is not a stimulus of `result`.

    Example:
        >>> thurstone.plots.curve(thurstone.fit(data), "calm")
    """
    fit = _require_point_fit(result)
    index = fit.get_index(label)
    positions = fit.params.scale if fit.classical is None else fit.classical
    center = fit.params.scale[index] if fit.biases is None else fit.biases[index]
    jnd = 1 if fit.params.sigma is None else fit.params.sigma[index]
    if fit.settings.model == "case3":
        jnd = np.sqrt((jnd**2 + 1) / 2)

    wins = fit.data.wins()
    num_losses = wins[:, [index]].toarray()[:, 0]
    num_trials = num_losses + wins[[index]].toarray()[0]
    was_compared = num_trials > 0
    was_compared[index] = False
    proportions = num_losses[was_compared] / num_trials[was_compared]

    ax = prepare_axes(ax)
    grid = np.linspace(positions.min() - 1, positions.max() + 1, 200)
    ax.axvspan(center - jnd, center + jnd, color=MUTED_COLOR, alpha=0.3, linewidth=0)
    ax.plot(grid, ndtr((grid - center) / jnd), color=PRIMARY_COLOR)
    ax.plot(positions[was_compared], proportions, "o", color=ACCENT_COLOR, markersize=4)
    ax.set(xlim=grid[[0, -1]], ylim=(-0.04, 1.04), xlabel="The other's scale value, JND")
    ax.set_ylabel(f"Chosen over {format_label(label)}")
    return ax


def draws(result: Result | ModelFit, *, num_shown: int = 200, ax: Axes | None = None) -> Axes:
    """Draws resampled or posterior scales as lines, behind the figure of `scale`.

    Args:
        result: A `Bootstrap` or `Sample`.
        num_shown: The approximate number of lines.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, in the result's unit.

    Raises:
        InputError: If `result` is a point fit, or `num_shown` is not positive.

    Example:
        >>> thurstone.plots.draws(thurstone.bootstrap(data), num_shown=50)
    """
    if not isinstance(result, Result | ModelFit):
        raise InputError("A point fit has no draws; use bootstrap or sample.")
    check_integer("num_shown", num_shown, 1, 1_000_000)
    labels = result.scale.sort_values().index
    stride = max(len(result.ndl_draws) // num_shown, 1)
    lines = result.draws[labels].to_numpy()[::stride]
    ax = prepare_axes(ax, len(labels))
    rows = np.arange(len(labels))
    ax.plot(lines.T, rows, color=MUTED_COLOR, alpha=0.15, linewidth=0.7, zorder=1)
    return scale(result, ax=ax)


def _require_point_fit(result: Fit | Result) -> Fit:
    if not isinstance(result.fit, Fit):
        raise InputError(
            "This figure needs a result of fit, bootstrap or sample for one group of pairs."
        )
    return result.fit
