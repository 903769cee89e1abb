"""The colours, sizes and drawing steps that all figures share."""

__lazy_modules__ = ["matplotlib.pyplot"]

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from thurstone.formatting.text import escape_control_characters
from thurstone.formatting.values import UNIT_LABELS
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.results import Fit

PRIMARY_COLOR = "#1f4e79"
ACCENT_COLOR = "#c0392b"
MUTED_COLOR = "#9db7d1"
REFERENCE_LINE_STYLE: dict = {"color": ACCENT_COLOR, "linestyle": "dashed", "linewidth": 1}
# In rows of text.
THUMBNAIL_ROW_HEIGHT = 2.4

_ROW_INCHES = 0.22
# More tick labels than this would be illegible, and are omitted.
_MAX_LABELLED_ROWS = 250
_MAX_LABEL_LENGTH = 40


def compute_figure_size(num_rows: float) -> tuple[float, float]:
    """Returns the width and height in inches for `num_rows` labelled rows; 0 for an x-y plot."""
    if not num_rows:
        return 6.0, 3.8
    return 6.0, 1.0 + _ROW_INCHES * min(num_rows, THUMBNAIL_ROW_HEIGHT * _MAX_LABELLED_ROWS)


def prepare_axes(ax: Axes | None, num_rows: float = 0) -> Axes:
    """Styles `ax`, or the axes of a new figure if it is `None`."""
    if ax is None:
        _, ax = plt.subplots(figsize=compute_figure_size(num_rows), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def format_label(label: object) -> str:
    """Truncates a user's text, and escapes what Matplotlib would parse as mathtext."""
    text = escape_control_characters(str(label))
    if len(text) > _MAX_LABEL_LENGTH:
        text = f"{text[:19]}…{text[-20:]}"
    return text.replace("$", r"\$")


def get_unit_label(fit: Fit | ModelFit) -> str:
    """Returns the name of the unit of the fit's scale values."""
    return UNIT_LABELS[fit.settings.unit]


def label_rows(ax: Axes, labels: Sequence[object]) -> None:
    """Gives the y axis a row per label, the first at the bottom."""
    tick_labels = list(map(format_label, labels)) if len(labels) <= _MAX_LABELLED_ROWS else []
    ax.set_yticks(range(len(tick_labels)), tick_labels, fontsize=9)
    ax.set_ylim(-0.7, len(labels) - 0.3)
    ax.grid(axis="x", color="0.92")
    ax.set_axisbelow(True)
    if len(labels) > 30:
        ax.tick_params(axis="x", labeltop=True)


def draw_forest_plot(
    ax: Axes, labels: Sequence[object], estimates: ArrayLike, limits: ArrayLike | None
) -> None:
    """Draws a row per label, with a point at its estimate and a line between `limits` [2, rows]."""
    label_rows(ax, labels)
    rows = np.arange(len(labels))
    if limits is not None:
        ax.hlines(rows, *np.asarray(limits), color=PRIMARY_COLOR, linewidth=1.3)
    ax.plot(np.asarray(estimates), rows, "o", color=PRIMARY_COLOR, markersize=4.5)
    if limits is None:
        return
    # Matplotlib omits a line with an infinite end, so those are drawn to the edge of the axes.
    is_unbounded = ~np.isfinite(np.asarray(limits)).all(axis=0)
    if not is_unbounded.any():
        return
    low, high = np.clip(limits, *ax.get_xlim())[:, is_unbounded]
    ax.set_xlim(ax.get_xlim())
    ax.hlines(rows[is_unbounded], low, high, PRIMARY_COLOR, linestyles="dotted")
