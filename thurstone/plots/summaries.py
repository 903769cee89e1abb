"""Figures that relate several scales, and the figure of a plan."""

from __future__ import annotations

__lazy_modules__ = ["thurstone.statistics.regression", "thurstone.study.plan_result"]

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from thurstone.errors import InputError
from thurstone.formatting.records import Interval, get_estimate
from thurstone.formatting.values import format_count
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.results import Fit, Result
from thurstone.plots.axes import (
    ACCENT_COLOR,
    MUTED_COLOR,
    PRIMARY_COLOR,
    REFERENCE_LINE_STYLE,
    draw_forest_plot,
    format_label,
    get_unit_label,
    label_rows,
    prepare_axes,
)
from thurstone.statistics.regression import Cues
from thurstone.study.plan_result import Plan

_NDL_AXIS_LABEL = "Number of Distinguishable Levels"


def ndls(results: Mapping[str, Fit | Result | ModelFit], *, ax: Axes | None = None) -> Axes:
    """Draws the NDL of each result, in JNDs, with its interval.

    Args:
        results: `Fit`, `Bootstrap`, `Sample` or `ModelFit` objects by name.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, with the first result on top.

    Example:
        >>> thurstone.plots.ndls(thurstone.analyse(data).results)
    """
    names = list(reversed(list(results)))
    estimates = [get_estimate(results[name].ndl) for name in names]
    limits = np.transpose([_get_ndl_limits(results[name]) for name in names])
    ax = prepare_axes(ax, 1.5 * len(names))
    ax.update_datalim([(0, 0)])
    draw_forest_plot(ax, names, estimates, limits)
    ax.set_xlim(left=0)
    ax.set_xlabel(_NDL_AXIS_LABEL)
    return ax


def _get_ndl_limits(result: Fit | Result | ModelFit) -> tuple[float, float]:
    ndl = result.ndl
    return (ndl.low, ndl.high) if isinstance(ndl, Interval) else (ndl, ndl)


def observers(results: Mapping[str, Fit | Result], *, ax: Axes | None = None) -> Axes:
    """Draws each result's observers' NDLs, in JNDs, with their quartiles and the group's NDL.

    Args:
        results: Results of `model="observers"` by name.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, with the first result on top.

    Raises:
        InputError: If a result is of another model.

    Example:
        >>> thurstone.plots.observers({"lab": thurstone.fit(data, model="observers")})
    """
    names = list(reversed(list(results)))
    ax = prepare_axes(ax, 2.5 * len(names))
    legend_handles: list = []
    for row, name in enumerate(names):
        fit = results[name].fit
        observer_ndls = fit.observers()["ndl"].to_numpy()
        low, median, high = np.quantile(observer_ndls, [0.25, 0.5, 0.75])
        box = ax.barh(row, high - low, 0.55, low, color=MUTED_COLOR, alpha=0.5)
        median_line = ax.vlines(median, row - 0.275, row + 0.275, PRIMARY_COLOR)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(observer_ndls))
        (points,) = ax.plot(observer_ndls, row + jitter, ".", color=PRIMARY_COLOR)
        group_line = ax.vlines(
            get_estimate(fit.ndl), row - 0.4, row + 0.4, ACCENT_COLOR, linestyles="dashed"
        )
        legend_handles = [points, box, median_line, group_line]
    label_rows(ax, names)
    ax.legend(
        legend_handles,
        ["observers", "quartiles", "median", "group"],
        ncols=4,
        frameon=False,
        loc="lower right",
        bbox_to_anchor=(1, 0.95),
    )
    ax.use_sticky_edges = False
    ax.set_xlim(left=0)
    ax.set_xlabel(_NDL_AXIS_LABEL)
    return ax


def correlation(
    x: Fit | Result,
    y: Fit | Result,
    *,
    names: tuple[str, str] = ("x", "y"),
    ax: Axes | None = None,
) -> Axes:
    """Draws two scales against each other, each in its own unit and with its intervals.

    Args:
        x: The result on the horizontal axis.
        y: The result on the vertical axis. Stimuli are matched by label.
        names: The names of the two axes.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, with Pearson's r as the title.

    Raises:
        InputError: If the results share fewer than three stimuli.

    Example:
        >>> thurstone.plots.correlation(lab, online, names=("lab", "online"))
    """
    x_table, y_table = x.table().align(y.table(), join="inner", axis=0)
    if len(x_table) < 3:
        raise InputError(f"x and y must share three or more stimuli, got {len(x_table)}.")
    x_values, y_values = x_table["scale"], y_table["scale"]
    ax = prepare_axes(ax)
    if "low" in x_table:
        ax.hlines(y_values, x_table["low"], x_table["high"], MUTED_COLOR)
    if "low" in y_table:
        ax.vlines(x_values, y_table["low"], y_table["high"], MUTED_COLOR)
    ax.plot(x_values, y_values, "o", color=PRIMARY_COLOR, markersize=4.5)
    ax.set_title(f"r = {x_values.corr(y_values):.2f}", fontsize=10)
    ax.set_xlabel(f"{format_label(names[0])}, {get_unit_label(x.fit)}")
    ax.set_ylabel(f"{format_label(names[1])}, {get_unit_label(y.fit)}")
    return ax


def cue_model(cues: Cues, *, without: bool = False, ax: Axes | None = None) -> Axes:
    """Draws the target's scale values against the predictions of a linear model of the cues.

    Args:
        cues: The result of `thurstone.cues`.
        without: Whether to draw the model that omits one cue, and not that of all cues.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, in the target's unit, with R² as the title.

    Raises:
        InputError: If that model was not fitted.

    Example:
        >>> thurstone.plots.cue_model(thurstone.cues(target, {"gloss": gloss}))
    """
    model_index = int(without)
    if model_index >= len(cues.models):
        raise InputError("That model was not fitted; see the result's warnings.")
    model = cues.models[model_index]
    ax = prepare_axes(ax)
    ax.plot(model.predicted, cues.values.iloc[:, 0], "o", color=PRIMARY_COLOR, markersize=4.5)
    mean = model.predicted.mean()
    ax.axline((mean, mean), slope=1, **REFERENCE_LINE_STYLE)
    title = f"R² = {model.r2.estimate:.2f}, cross-validated {model.cross_validated_r2.estimate:.2f}"
    ax.set_title(title, fontsize=10)
    ax.set_xlabel(f"Model of {format_label(model.name)}")
    ax.set_ylabel(format_label(cues.values.columns[0]))
    return ax


def plan(result: Plan, *, ax: Axes | None = None) -> Axes:
    """Draws a plan's interval width, in JNDs, or its power against the number of observers.

    Args:
        result: The result of `thurstone.plan`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes, with a line per number of repeats and bars of ± 2 Monte Carlo standard errors.

    Example:
        >>> thurstone.plots.plan(thurstone.plan(stimuli=10, ndl=2, width=1))
    """
    ax = prepare_axes(ax)
    for num_repeats, rows in result.curve.groupby("repeats"):
        num_trials = rows["trials"].iloc[0]
        label = f"{format_count(num_repeats, 'repeat')}, {format_count(num_trials, 'trial')} each"
        values = rows[result.measure]
        ax.errorbar(rows["observers"], values, 2 * rows["error"], marker="o", ms=4, label=label)
    if result.target is not None:
        ax.axhline(result.target, color="0.4", linestyle="--", linewidth=1, label="target")
    observer_counts = result.curve["observers"].unique()
    ax.set_xscale("log")
    ax.set_xticks(observer_counts, map(str, observer_counts))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_title("Simulated studies")
    if result.measure == "power":
        ax.set(ylim=(0, 1.02), xlabel="Observers per NDL", ylabel="Power")
    else:
        ax.set(ylim=(0, None), xlabel="Observers", ylabel="Width of the NDL's 95% interval (JND)")
    ax.legend(frameon=False)
    return ax
