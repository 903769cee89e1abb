"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes.

Intervals are drawn from limit to limit, since they need not contain a biased estimate.
"""

__lazy_modules__ = [
    "thurstone.plots.axes",
    "thurstone.plots.profiles",
    "thurstone.plots.stimuli",
    "thurstone.plots.summaries",
]

from thurstone.plots.axes import ACCENT_COLOR as ACCENT_COLOR
from thurstone.plots.axes import compute_figure_size as compute_figure_size
from thurstone.plots.profiles import scales
from thurstone.plots.stimuli import curve, draws, levels, link, scale, sigma
from thurstone.plots.summaries import correlation, cue_model, ndls, observers, plan

__all__ = [
    "correlation",
    "cue_model",
    "curve",
    "draws",
    "levels",
    "link",
    "ndls",
    "observers",
    "plan",
    "scale",
    "scales",
    "sigma",
]
