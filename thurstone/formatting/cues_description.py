"""A cue regression as sentences and tables of strings."""

import math

import pandas as pd

from thurstone.formatting.group_description import format_warnings
from thurstone.formatting.records import CuesSummary, Interval
from thurstone.formatting.values import Block, format_interval, format_number, format_p_value


def describe_cues(summary: CuesSummary, set_name: str = "") -> list[Block]:
    """Builds everything that printing a cue regression shows."""
    prefix = f"{set_name}: " if set_name else ""
    target = summary.values.columns[0]
    lines = [
        f"{prefix}{target} against its cues, over {len(summary.values)} stimuli",
        "The 95% intervals are for these stimuli; the tests are about others like them.",
        *format_warnings(summary.warnings),
    ]
    correlations = pd.DataFrame(
        {
            "cue": row.Index,
            "r": _format_score(Interval(row.r, row.low, row.high)),
            "test": format_p_value(row.p),
        }
        for row in summary.correlations.itertuples()
    )
    models = pd.DataFrame(
        {
            "model": model.name,
            "R²": _format_score(model.r2),
            "adjusted R²": _format_score(model.adjusted_r2),
            "cross-validated R²": _format_score(model.cross_validated_r2),
        }
        for model in summary.models
    )
    return [lines, correlations, models]


def _format_score(score: Interval) -> str:
    """Formats a score, whose limits are NaN if no scale had intervals."""
    estimate = format_number(score.estimate)
    if math.isnan(score.low):
        return estimate
    return f"{estimate} {format_interval(score.low, score.high)}"
