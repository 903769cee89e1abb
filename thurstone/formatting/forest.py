"""The geometry of a forest plot that is drawn inside a table, so that its text never shrinks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from thurstone.formatting.records import Interval, Quantity, get_estimate
from thurstone.formatting.values import format_interval, format_number

_MAX_TICK_STEPS = 4
# The space for the outermost marks and tick labels, in percent of the width.
_MARGIN_PERCENT = 7


class ForestEntry(NamedTuple):
    """One labelled quantity. `detail` is the text of a last column."""

    label: str
    quantity: Quantity
    detail: str = ""
    image_url: str | None = None


class ForestRow(NamedTuple):
    """An entry's numbers as text, and its marks' positions in percent of the plot's width."""

    entry: ForestEntry
    estimate_text: str
    interval_text: str
    position: float
    limit_positions: tuple[float, float] | None
    is_unbounded: bool


class Forest(NamedTuple):
    """The rows, the ticks' positions by label, and the position of a reference line."""

    rows: list[ForestRow]
    ticks: dict[str, float]
    reference_position: float | None


def build_forest(entries: Sequence[ForestEntry], reference: float | None = None) -> Forest:
    """Lays out `entries` on an axis that includes 0, `reference` and every finite limit."""
    values = [0.0, reference or 0.0]
    for entry in entries:
        quantity = entry.quantity
        values += quantity[:3] if isinstance(quantity, Interval) else [quantity]
    minimum = min(filter(math.isfinite, values))
    maximum = max(filter(math.isfinite, values))
    span = maximum - minimum or 1.0

    def compute_position(value: float) -> float:
        position = _MARGIN_PERCENT + (100 - 2 * _MARGIN_PERCENT) * (value - minimum) / span
        return round(min(max(position, 0), 100), 2)

    def build_row(entry: ForestEntry) -> ForestRow:
        quantity = entry.quantity
        estimate = get_estimate(quantity)
        row = ForestRow(entry, format_number(estimate), "", compute_position(estimate), None, False)
        if not isinstance(quantity, Interval):
            return row
        return row._replace(
            interval_text=format_interval(quantity.low, quantity.high),
            limit_positions=(compute_position(quantity.low), compute_position(quantity.high)),
            is_unbounded=not math.isfinite(quantity.high - quantity.low),
        )

    step = _choose_tick_step(span)
    multiples = range(math.ceil(minimum / step), math.floor(maximum / step) + 1)
    return Forest(
        rows=[build_row(entry) for entry in entries],
        ticks={f"{multiple * step:g}": compute_position(multiple * step) for multiple in multiples},
        reference_position=None if reference is None else compute_position(reference),
    )


def _choose_tick_step(span: float) -> float:
    """Returns the smallest step of 1, 2 or 5 times a power of ten that gives few enough ticks."""
    min_step = span / _MAX_TICK_STEPS
    power = 10.0 ** math.floor(math.log10(min_step))
    return next((factor * power for factor in (1, 2, 5) if factor * power >= min_step), 10 * power)
