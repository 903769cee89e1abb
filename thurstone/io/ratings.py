"""External ratings: a row per stimulus and a column per cue."""

from collections.abc import Collection
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from thurstone.errors import InputError, format_names
from thurstone.io.cells import is_ambiguous_number, is_missing, is_number, map_unique, parse_numbers
from thurstone.io.files import read_grids
from thurstone.io.grid import Grid
from thurstone.io.table import Table


def read_ratings(path: Path, labels: Collection[str], encoding: str | None = None) -> pd.DataFrame:
    """Returns a table's numeric columns, indexed by the column that holds the most `labels`."""
    try:
        grids = read_grids(path, encoding).values()
        grid = max(grids, key=lambda grid: _is_label(grid.cells, labels).sum())
        return _parse_ratings(grid, labels)
    except InputError as error:
        raise error.with_prefix(f"{path}: ") from None


def _compose_characters(text: str) -> str:
    """Applies the Unicode normalisation that `read` applies to labels."""
    return normalize("NFC", text)


def _is_label(cells: np.ndarray, labels: Collection[str]) -> np.ndarray:
    label_set = set(labels)
    return map_unique(cells, lambda text: _compose_characters(text) in label_set, bool)


def _find_table(grid: Grid, labels: Collection[str]) -> tuple[Table, int]:
    """Returns the rows that name a stimulus, and the column that names it."""
    is_label = _is_label(grid.cells, labels)
    if not is_label.any():
        raise InputError(f"No column holds the stimuli, such as {format_names(labels, 3)}.")
    label_column = int(is_label.sum(axis=0).argmax())
    # The header is the first row that fills as many of the other cells as any does.
    is_filled = grid.cells != ""
    header_index = np.delete(is_filled, label_column, axis=1).sum(axis=1).argmax()
    if is_label[header_index, label_column]:
        raise InputError("It needs a header that names each cue.")
    is_body = is_filled[:, label_column] & (np.arange(len(is_filled)) > header_index)
    names = list(grid.cells[header_index])
    return Table(names, grid.texts[is_body], grid.row_numbers[is_body]), label_column


def _find_decimal_marks(table: Table) -> set[str]:
    """Returns the marks in numbers that cannot have a thousands separator; by default the point."""
    numbers = np.asarray(table.texts[is_number(table.texts) & ~is_ambiguous_number(table.texts)])
    return set(",.").intersection("".join(numbers)) or {"."}


def _parse_cue(table: Table, column: int, decimal_marks: set[str]) -> np.ndarray | None:
    """Returns a column's values, or `None` if it holds no number."""
    texts = table.texts[:, column]
    values = parse_numbers(texts)
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return None
    row_indices = np.arange(len(texts))
    is_invalid = ~is_finite & ~is_missing(texts)
    table.raise_if_any(is_invalid, row_indices, lambda i: f"{texts[i]!r} is not a number.")
    has_other_mark = map_unique(texts, lambda text: decimal_marks.isdisjoint(text), bool)
    table.raise_if_any(
        is_ambiguous_number(texts) & has_other_mark,
        row_indices,
        lambda i: f"{texts[i]!r} could be thousands or decimals. Use one decimal mark only.",
    )
    return values


def _parse_ratings(grid: Grid, labels: Collection[str]) -> pd.DataFrame:
    table, label_column = _find_table(grid, labels)
    stimuli = pd.Index(map_unique(table.texts[:, label_column], _compose_characters))
    table.raise_if_any(
        stimuli.duplicated(),
        np.arange(len(stimuli)),
        lambda i: f"it repeats the stimulus {stimuli[i]!r}. Give each stimulus one row.",
    )
    decimal_marks = _find_decimal_marks(table)
    ratings = {}
    for column, name in enumerate(table.names):
        if not name or column == label_column:
            continue
        values = _parse_cue(table, column, decimal_marks)
        if values is None:
            continue
        if name in ratings:
            raise InputError(f"Several columns are named {name!r}.")
        ratings[name] = values
    if not ratings:
        raise InputError("No column holds numbers.")
    return pd.DataFrame(ratings, index=stimuli)
