"""Delimited text as a grid."""

import csv
import io
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from thurstone.io.formulas import unescape_formula
from thurstone.io.grid import NUM_HEAD_ROWS, Column, Grid, check_grid_size, stack_columns
from thurstone.io.text_array import factorize_integers, factorize_texts

_SEPARATORS = "\t;,| "
_MAX_HEAD_CHARACTERS = 2_000_000
# A field that fits in these 8 bytes is hashed as one integer, and needs no `str` object.
_SHORT_FIELD_DTYPE = np.dtype("S8")
# The title and the header may be long in a column of short fields.
_MAX_LONG_HEAD_FIELDS = 5


def parse_delimited(text: str) -> Grid:
    """Splits `text`, which has no NUL character, at the separator that its first rows show."""
    separator, num_columns = _detect_separator(text)
    check_grid_size(text.count("\n") + 1, num_columns, len(text))
    columns = _read_columns(text.encode(), separator, num_columns)
    return stack_columns(columns, _clean_field)


def _count_row_widths(head: str, separator: str) -> Counter[int]:
    """Counts the first rows by their number of fields, if that is more than one."""
    rows = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    # With the wrong separator, a whole line is one field.
    previous_limit = csv.field_size_limit(_MAX_HEAD_CHARACTERS)
    try:
        return Counter(len(row) for row in islice(rows, NUM_HEAD_ROWS) if len(row) > 1)
    finally:
        csv.field_size_limit(previous_limit)


def _detect_separator(text: str) -> tuple[str, int]:
    """Returns the separator that splits the most rows evenly, and the widest row's field count."""
    head = text[:_MAX_HEAD_CHARACTERS]
    widths = {separator: _count_row_widths(head, separator) for separator in _SEPARATORS}

    def score_separator(separator: str) -> tuple[bool, int]:
        num_even_rows = max(widths[separator].values(), default=0)
        # Labels often hold spaces, so a space counts only where nothing else splits the rows.
        return num_even_rows > 1 and separator != " ", num_even_rows

    separator = max(_SEPARATORS, key=score_separator)
    return separator, max(widths[separator], default=1)


def _clean_field(text: str) -> str:
    return unescape_formula(text.strip()).strip()


def _read_columns(content: bytes, separator: str, num_columns: int) -> list[Column]:
    """Reads the columns whose first fields are short as bytes, and the others as `str` objects."""
    # Skipping spaces halves the tokenizer's speed. Fields are stripped later, so it matters only
    # before an opening quote and between separators that are spaces.
    skips_spaces = separator == " " or (b'"' in content and b' "' in content)

    def read_fields(dtype: Any, num_rows: int | None = None) -> list[np.ndarray]:
        frame = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            header=None,
            names=range(num_columns),
            dtype=dtype,
            nrows=num_rows,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=skips_spaces,
        )
        return [series.to_numpy() for _, series in frame.items()]

    head = read_fields(object, NUM_HEAD_ROWS)
    if len(head[0]) < NUM_HEAD_ROWS:
        return [_encode_objects(fields) for fields in head]
    dtypes = dict(enumerate(map(_choose_dtype, head)))
    columns = [
        _encode_objects(fields) if dtype is object else _encode_short_fields(fields)
        for fields, dtype in zip(read_fields(dtypes), dtypes.values(), strict=True)
    ]

    # Usually only the title and the header were too long, and `head` has them.
    truncated_rows = [np.flatnonzero(column.codes < 0) for column in columns]
    num_rows = 1 + max(rows.max(initial=0) for rows in truncated_rows)
    if num_rows > NUM_HEAD_ROWS:
        head = read_fields(object, num_rows)
    for column, rows, fields in zip(columns, truncated_rows, head, strict=True):
        codes, values = _encode_objects(fields[rows])
        column.codes[rows] = len(column.values) + codes
        column.values.extend(values)
    return columns


def _choose_dtype(head_fields: np.ndarray) -> Any:
    num_long = sum(len(field.encode()) >= _SHORT_FIELD_DTYPE.itemsize for field in head_fields)
    return _SHORT_FIELD_DTYPE if num_long <= _MAX_LONG_HEAD_FIELDS else object


def _encode_objects(fields: np.ndarray) -> Column:
    codes, values = factorize_texts(fields)
    return Column(codes.astype(np.int32), values.tolist())


def _encode_short_fields(fields: np.ndarray) -> Column:
    """Gives the code -1 to each field that fills `_SHORT_FIELD_DTYPE`, and so may be truncated."""
    integers = np.ascontiguousarray(fields, _SHORT_FIELD_DTYPE).view(np.int64)
    codes, unique_integers = factorize_integers(integers)
    values = unique_integers.view(_SHORT_FIELD_DTYPE)
    is_truncated = np.strings.str_len(values) == _SHORT_FIELD_DTYPE.itemsize
    new_codes = np.where(is_truncated, -1, np.arange(len(values))).astype(np.int32)
    values[is_truncated] = b""
    return Column(new_codes.take(codes), [value.decode() for value in values.tolist()])
