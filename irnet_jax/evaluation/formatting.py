"""Text and JSON formatting that the result records share."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

COLUMN_SEPARATOR = "  "


def format_table(rows: Sequence[Sequence[str]], *, alignments: str = "") -> str:
    """Aligns `rows`, of which the first is the header.

    `alignments` has "<" or ">" for each column, and defaults to "<" for all.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = alignments or "<" * len(widths)
    lines = []
    for row in rows:
        columns = zip(row, alignments, widths, strict=True)
        cells = [f"{cell:{alignment}{width}}" for cell, alignment, width in columns]
        lines.append(COLUMN_SEPARATOR.join(cells).rstrip())
    return "\n".join(lines)


def format_interval(bounds: tuple[float, float], digits: int) -> str:
    """Returns "[low, high]", without negative zeros."""
    low, high = bounds
    return f"[{low:z.{digits}f}, {high:z.{digits}f}]"


def to_json_number(value: float) -> float | None:
    """Returns None for NaN, which JSON lacks."""
    return None if math.isnan(value) else float(value)


def to_json_numbers(values: Iterable[float]) -> list[float | None]:
    """Applies `to_json_number` to each value."""
    return [to_json_number(value) for value in values]


def to_json_records(table: Any) -> list[dict[str, Any]]:
    """Returns the rows of a DataFrame, with None for NaN."""
    return json.loads(table.to_json(orient="records"))
