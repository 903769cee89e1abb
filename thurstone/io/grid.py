"""A source's cells as text, before any header or layout is known."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone.errors import InputError
from thurstone.io.text_array import TextArray, encode_texts

MAX_COLUMNS = 100_000
# The header, and the evidence for the separator, must lie within this many rows.
NUM_HEAD_ROWS = 100

# A grid is dense, so a small file with cells far apart could otherwise exhaust memory.
_MAX_PADDING_CELLS = 5_000_000
# pandas' string hash table truncates at NUL and cannot encode an unpaired surrogate.
_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Grid:
    """Stripped text without empty rows and columns.

    Attributes:
        texts: Rows by columns. The header is a row like the others.
        row_numbers: Each row's number as its user sees it.
    """

    texts: TextArray
    row_numbers: np.ndarray

    @cached_property
    def cells(self) -> np.ndarray:
        """`texts` as an object array, which is slow to build for a large grid."""
        return np.asarray(self.texts)


class Column(NamedTuple):
    """A column's distinct values, and each row's index among them, or -1 if it has no value."""

    codes: np.ndarray
    values: list[Any]


def check_grid_size(num_rows: int, num_columns: int, source_size: int) -> None:
    """Raises `InputError` if a grid is too wide, or far larger than its source in characters."""
    if num_columns > MAX_COLUMNS:
        raise InputError(f"It has {num_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if num_rows * num_columns > _MAX_PADDING_CELLS + 2 * source_size:
        raise InputError(
            f"It spans {num_rows:,} rows by {num_columns:,} columns, nearly all of them empty. "
            "Delete what is not part of the table."
        )


def build_grid(frame: pd.DataFrame, *, with_header: bool = False) -> Grid:
    """Converts values to text.

    Args:
        frame: The values. Its index is not read.
        with_header: Whether the column names become row 0. The other rows are numbered from 1.
    """
    columns = []
    for name, series in frame.items():
        codes, unique_values = _factorize_values(series)
        values = unique_values.tolist()
        if with_header:
            codes, values = np.append(len(values), codes), [*values, name]
        columns.append(Column(codes, values))
    grid = stack_columns(columns, str.strip)
    return Grid(grid.texts, grid.row_numbers - with_header)


def stack_columns(columns: Sequence[Column], clean_fn: Callable[[str], str]) -> Grid:
    """Builds a grid whose rows are numbered from 1. `clean_fn` is applied to each distinct text."""
    # The code of a missing value, -1, selects the empty text after its column's values.
    values = [value for column in columns for value in (*column.values, "")]
    texts = encode_texts(_format_values(values, clean_fn))
    # Each column is contiguous.
    codes = np.empty((len(columns), len(columns[0].codes) if columns else 0), np.int32)
    start = 0
    for column, column_codes in zip(columns, codes, strict=True):
        stop = start + len(column.values) + 1
        texts.codes[start:stop].take(column.codes, out=column_codes, mode="wrap")
        start = stop

    is_filled = codes != 0
    # A cell that is alone in both its row and its column is a title or a stray keystroke.
    cells_per_row = is_filled.sum(axis=0, dtype=np.int32)
    for column_mask in is_filled:
        if np.count_nonzero(column_mask) == 1 and cells_per_row[column_mask.argmax()] == 1:
            column_mask[:] = False
    is_filled_column, is_filled_row = is_filled.any(axis=1), is_filled.any(axis=0)
    if not is_filled_column.all():
        codes = codes[is_filled_column]
    if not is_filled_row.all():
        codes = codes.compress(is_filled_row, axis=1)
    return Grid(TextArray(codes.T, texts.vocabulary), np.flatnonzero(is_filled_row) + 1)


def convert_frame(frame: pd.DataFrame) -> Grid:
    """Converts a DataFrame. An index that holds labels becomes the first columns."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        index_names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=index_names, allow_duplicates=True)
    elif len(frame) <= frame.shape[1] and set(map(str, frame.index)) == set(map(str, frame)):
        frame = frame.reset_index(names="")
    return build_grid(frame, with_header=True)


def _factorize_values(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.codes.to_numpy(np.intp), values.cat.categories
    try:
        return pd.factorize(values)
    except TypeError:
        # Lists and dictionaries, as in a survey's response, are not hashable.
        return pd.factorize(values.map(str, na_action="ignore"))


def _format_value(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def _format_values(values: list[Any], clean_fn: Callable[[str], str]) -> np.ndarray:
    texts = [clean_fn(_format_value(value)) for value in values]
    if match := _INVALID_CHARACTER.search("".join(texts)):
        raise InputError(f"A cell holds {match[0]!r}, which is not a valid character.")
    return np.array(texts, object)
