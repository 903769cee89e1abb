"""The figure of several scales of the same stimuli."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from thurstone.errors import InputError
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.results import Fit, Result
from thurstone.plots.axes import format_label, get_unit_label, label_rows, prepare_axes

# The proportion of a row's height over which the scales' points are spread.
_DODGE_HEIGHT = 0.7


def scales(results: Mapping[str, Fit | Result | ModelFit], *, ax: Axes | None = None) -> Axes:
    """Draws several scales together, with their intervals.

    If every label is a number, as in difference scaling, each scale is a curve over those numbers.
    Otherwise each stimulus has a row.

    Args:
        results: Results in one unit by name, such as the `groups` of a `ModelFit`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, with a legend if there are several scales.

    Raises:
        InputError: If `results` is empty, or has several units.

    Example:
        >>> thurstone.plots.scales(thurstone.fit_model(data).groups).figure.savefig("scenes.png")
    """
    units = {get_unit_label(result.fit) for result in results.values()}
    if len(units) != 1:
        raise InputError(f"results must have one unit, got {sorted(units)}.")
    value_label = f"Scale value, {units.pop()}"
    tables = [result.table() for result in results.values()]
    labels = (
        pd.concat(table["scale"] for table in tables).groupby(level=0).mean().sort_values().index
    )
    legend_location: Literal["best", "upper left"]
    if np.isfinite(pd.to_numeric(labels, errors="coerce")).all():
        ax = prepare_axes(ax)
        handles = [_draw_curve(ax, table) for table in tables]
        ax.set(xlabel="Stimulus level", ylabel=value_label)
        legend_location = "best"
    else:
        ax = prepare_axes(ax, len(labels) * max(1, len(tables) / 2.5))
        label_rows(ax, labels)
        offsets = _DODGE_HEIGHT * (0.5 - (np.arange(len(tables)) + 0.5) / len(tables))
        handles = [
            _draw_points(ax, table, labels.get_indexer(table.index) + offset)
            for table, offset in zip(tables, offsets, strict=True)
        ]
        ax.set_xlabel(value_label)
        # "best" ignores the intervals. The rows are sorted, so this corner is the emptiest.
        legend_location = "upper left"
    if len(results) > 1:
        ax.legend(
            handles, map(format_label, results), loc=legend_location, frameon=False, fontsize=9
        )
    return ax


def _draw_curve(ax: Axes, table: pd.DataFrame) -> Line2D:
    table = table.set_axis(pd.to_numeric(table.index)).sort_index()
    (line,) = ax.plot(table.index, table["scale"], "o-", markersize=4)
    if "low" in table:
        color = line.get_color()
        ax.fill_between(
            table.index, table["low"], table["high"], color=color, alpha=0.2, linewidth=0
        )
    return line


def _draw_points(ax: Axes, table: pd.DataFrame, rows: np.ndarray) -> Line2D:
    (points,) = ax.plot(table["scale"], rows, "o", markersize=3.5)
    if "low" in table:
        ax.hlines(rows, table["low"], table["high"], color=points.get_color(), linewidth=1)
    return points
