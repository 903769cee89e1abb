"""Numbers as display text, shared by the text and HTML formatters."""

from collections.abc import Sequence

import pandas as pd

from thurstone.formatting.records import Interval, Quantity, get_estimate
from thurstone.settings import Settings

# A paragraph as its lines, or a table whose cells are strings.
type Block = Sequence[str] | pd.DataFrame

UNIT_LABELS = {
    "jnd": "JND (84%)",
    "jod": "JOD (75%)",
    "dprime": "d′",
    "logit": "log-odds",
    "mlds": "MLDS unit",
}


class Heading(str):
    """A line of a paragraph that HTML shows in bold."""


def format_number(value: float) -> str:
    """Formats `value` with two decimals and no negative zero."""
    return f"{value:z.2f}"


def format_interval(low: float, high: float) -> str:
    """Formats interval bounds as `[low, high]`."""
    return f"[{format_number(low)}, {format_number(high)}]"


def format_level(settings: Settings) -> str:
    """Formats the probability of the intervals, as in `95%`."""
    return f"{100 * settings.level:g}%"


def format_probability(probability: float) -> str:
    """Formats a proportion of draws, which never shows that a probability is 0 or 1."""
    return (
        "< 0.01" if probability < 0.01 else "> 0.99" if probability > 0.99 else f"{probability:.2f}"
    )


def build_interval_cells(
    column: str, quantity: Quantity, settings: Settings, format_spec: str = "z.2f"
) -> dict[str, str]:
    """Formats a quantity's estimate under the name `column`, and its interval if it has one."""
    cells = {column: format(get_estimate(quantity), format_spec)}
    if isinstance(quantity, Interval):
        limits = f"[{quantity.low:{format_spec}}, {quantity.high:{format_spec}}]"
        cells[f"{format_level(settings)} interval"] = limits
    return cells


def format_p_value(p_value: float, resolution: float = 0.001) -> str:
    """Formats a p-value, as an inequality if it is below `resolution`."""
    return f"p < {resolution}" if p_value < resolution else f"p = {p_value:.3f}"


def format_count(count: int, noun: str) -> str:
    """Formats a count with its noun, whose plural is regular: `1 observer`, `1,200 trials`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
