"""One file or DataFrame as rows of comparisons, with the report of how it was read."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from thurstone.data.read_report import InvalidCell, ReadReport
from thurstone.errors import InputError
from thurstone.io.cells import is_ambiguous_number, is_missing, parse_numbers
from thurstone.io.grid import Grid
from thurstone.io.layouts.base import ParsedRows
from thurstone.io.layouts.column_names import OBSERVER_COLUMN_NAMES
from thurstone.io.layouts.detection import require_table
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table
from thurstone.io.text_array import TextArray, encode_texts, factorize_texts, repeat_text

_TIME_COLUMN_NAMES = tuple(
    name + unit for name in ("rt", "responsetime", "reactiontime") for unit in ("", "ms", "s")
)
# Nobody compares two stimuli in under 50 ms, and few take 50 s.
_MAX_MEDIAN_SECONDS = 50
# A larger value is no time in either unit, and could overflow when converted.
_MAX_TIME = 1e15


@dataclass(frozen=True)
class ParsedTable:
    """The rows of one source that hold a response.

    Attributes:
        first: The first stimulus's label.
        second: The second stimulus's label.
        observer: The observer's name, or `""`.
        group: The group's name, or `""`.
        counts: The first's wins, the ties and the second's wins.
        response_ms: The response time, or NaN.
        ordered: Whether `first` was presented first.
        has_implied_observers: Whether the observers' names are only their row numbers.
        applied_options: The `ReadOptions` fields that took effect.
        report: How the source was read.
        table: The source's cells.
        rows: The layout's result, before rows without a response were dropped.
        row_indices: Each retained row's index in `table`.
    """

    first: TextArray
    second: TextArray
    observer: TextArray
    group: TextArray
    counts: np.ndarray
    response_ms: np.ndarray
    ordered: bool
    has_implied_observers: bool
    applied_options: frozenset[str]
    report: ReadReport
    table: Table
    rows: ParsedRows
    row_indices: np.ndarray


class _Columns(NamedTuple):
    """The columns that describe a trial, apart from its stimuli and response."""

    groups: list[int]
    observer: int | None = None
    response_time: int | None = None


class _ResponseTimes(NamedTuple):
    milliseconds: np.ndarray
    column_name: str | None = None
    unit: Literal["s", "ms"] = "ms"
    invalid_cell: InvalidCell | None = None


def parse_grid(grid: Grid, options: ReadOptions, source_name: str) -> ParsedTable:
    """Finds the table in `grid` and parses it."""
    table, layout = require_table(grid, options)
    if not layout.rows_are_stimuli:
        _remove_repeated_headers(table)
        _check_no_overflow(table)
    rows = layout.parse_fn(table, options)
    has_response = rows.counts.values @ np.ones(3) > 0
    if not has_response.any():
        raise InputError("No row holds a response.")
    # A slice selects without copying.
    retained = slice(None) if has_response.all() else has_response
    row_indices = rows.pairs.row_indices[retained]

    columns = _Columns([]) if layout.rows_are_stimuli else _find_columns(table, options)
    observer_columns = [] if columns.observer is None else [columns.observer]
    group = _read_names(table, columns.groups, row_indices)
    observer = _read_names(table, observer_columns, row_indices, group)
    times = _read_response_times(table, columns.response_time, row_indices)
    is_applied = {
        "by": bool(columns.groups) and group.has_text(),
        "observer": bool(observer_columns) and observer.has_text(),
        "response_time": columns.response_time is not None,
    }
    has_implied_observers = rows.implied_observers is not None and not is_applied["observer"]
    if rows.implied_observers is not None and has_implied_observers:
        observer = encode_texts(rows.implied_observers)[row_indices]

    applied_options = rows.counts.applied_options.union(filter(is_applied.get, is_applied))
    if options.winner in ("rows", "columns") and not layout.rows_are_stimuli:
        applied_options -= {"winner"}

    names = table.names
    unused_columns = [column for column in range(len(names)) if column not in table.used_columns]
    report = ReadReport(
        source_name=source_name,
        layout_description=rows.counts.description,
        unit=layout.unit,
        num_used=len(row_indices),
        num_without_stimuli=rows.num_without_stimuli,
        num_with_missing_stimulus=rows.num_with_missing_stimulus,
        num_without_response=len(has_response) - len(row_indices),
        observer_column=names[observer_columns[0]] if is_applied["observer"] else None,
        group_columns=tuple(names[column] for column in columns.groups if is_applied["by"]),
        response_time_column=times.column_name,
        response_time_unit=times.unit,
        invalid_response_time=times.invalid_cell,
        unused_columns=tuple(names[column] for column in unused_columns if names[column]),
    )
    return ParsedTable(
        first=encode_texts(rows.pairs.first)[retained],
        second=encode_texts(rows.pairs.second)[retained],
        observer=observer,
        group=group,
        counts=rows.counts.values[retained],
        response_ms=times.milliseconds,
        ordered=rows.ordered,
        has_implied_observers=has_implied_observers,
        applied_options=applied_options,
        report=report,
        table=table,
        rows=rows,
        row_indices=row_indices,
    )


def _remove_repeated_headers(table: Table) -> None:
    """Removes the headers that concatenating files leaves in the body."""
    candidates = np.flatnonzero(table.texts[:, 0] == table.names[0])
    is_header = (table.texts[candidates] == np.array(table.names, object)).all(axis=1)
    if is_header.any():
        rows = np.delete(np.arange(len(table.texts)), candidates[is_header])
        table.texts, table.row_numbers = table.texts[rows], table.row_numbers[rows]


def _check_no_overflow(table: Table) -> None:
    """Raises for cells beyond the header, which mean that a separator has shifted their row."""
    if table.names[-1]:
        return
    table.raise_if_any(
        table.texts[:, -1] != "",
        np.arange(len(table.texts)),
        lambda _: (
            "there are more cells than column names. Name every column, and quote text that "
            "holds the separator."
        ),
    )


def _find_columns(table: Table, options: ReadOptions) -> _Columns:
    def select_column(name: str | None, usual_names: tuple[str, ...]) -> int | None:
        return table.find_column(usual_names) if name is None else table.require_column(name)

    # PsychoPy stores the time of `key_resp.keys` in `key_resp.rt`.
    components = [table.names[column].rpartition(".")[0] for column in sorted(table.used_columns)]
    time_names = _TIME_COLUMN_NAMES + tuple(f"{name}.rt" for name in components if name)
    groups = [table.require_column(name) for name in options.by]
    return _Columns(
        groups=groups or table.match_columns("group")[:1],
        observer=select_column(options.observer, OBSERVER_COLUMN_NAMES),
        response_time=select_column(options.response_time, time_names),
    )


def _read_names(
    table: Table, columns: list[int], row_indices: np.ndarray, group: TextArray | None = None
) -> TextArray:
    """Returns each row's observer or group.

    A gap, as merged cells leave, is an error, unless the column is empty in its whole `group`.
    """
    if not columns:
        return repeat_text("", len(row_indices))
    names = table.read_joined(columns)[row_indices]
    is_named = names != ""
    if is_named.all() or not is_named.any():
        return names
    is_gap = ~is_named
    if group is not None:
        is_gap &= pd.Series(is_named).groupby(group.codes).transform("any").to_numpy()
    table.raise_if_any(
        is_gap,
        row_indices,
        lambda _: f"{table.names[columns[0]]!r} is empty here but not in other rows. Fill it in.",
    )
    return names


def _read_response_times(
    table: Table, column: int | None, row_indices: np.ndarray
) -> _ResponseTimes:
    unknown_times = np.full(len(row_indices), np.nan)
    if column is None:
        return _ResponseTimes(unknown_times)
    name = table.names[column]
    codes, unique_texts = factorize_texts(table.read_texts(column)[row_indices])
    unique_times = parse_numbers(unique_texts)
    is_known = np.abs(unique_times) < _MAX_TIME
    times = np.where(is_known, unique_times, np.nan)[codes]
    may_be_seconds = "ms" not in table.name_words[column] and is_known.any()
    is_seconds = may_be_seconds and np.nanmedian(times) < _MAX_MEDIAN_SECONDS

    is_invalid = ~is_known & ~is_missing(unique_texts)
    if not is_seconds:
        is_invalid |= is_ambiguous_number(unique_texts)
    if is_invalid.any():
        # Scaling does not need the times, so only screening fails because of this cell.
        item = is_invalid[codes].argmax()
        row_number = int(table.row_numbers[row_indices[item]])
        invalid_cell = InvalidCell(name, row_number, unique_texts[codes[item]])
        return _ResponseTimes(unknown_times, invalid_cell=invalid_cell)
    if is_seconds:
        return _ResponseTimes(times * 1000, name, "s")
    return _ResponseTimes(times, name, "ms")
