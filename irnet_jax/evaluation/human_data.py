"""Reads people's lightness matches or paired choices."""

from __future__ import annotations

__lazy_modules__ = ["thurstone"]

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import thurstone
from irnet_jax.errors import IRNetError
from thurstone.errors import InputError, Parameter
from thurstone.io import cells, database
from thurstone.io.files import read_grids
from thurstone.io.grid import NUM_HEAD_ROWS, Grid, convert_frame
from thurstone.io.layouts.column_names import OBSERVER_COLUMN_NAMES
from thurstone.io.table import Table

MATCH_COLUMNS = ("match", "matched", "match_reflectance", "match_luminance", "setting", "rating")
STIMULUS_COLUMNS = ("stimulus", "image", "target", "patch", "display")

type Source = str | os.PathLike[str] | pd.DataFrame
type HumanData = Source | Sequence[Source]


def read_human_data(
    data: HumanData, *, match: str | None = None, stimulus: str | None = None, **options: Any
) -> pd.DataFrame | thurstone.Comparisons:
    """Returns matches, in the columns `observer`, `stimulus` and `match`, or else choices.

    `options` are those of `thurstone.read`, of which matches take `observer` and `encoding`.
    """
    sources: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    try:
        tables = [
            _find_match_table(source, match, stimulus, options.get("encoding"))
            for source in sources
        ]
        if not any(tables):
            return _read_choices(sources, options, has_match_options=bool(match or stimulus))
        if unused_names := sorted(options.keys() - {"observer", "encoding"}):
            message = f"{unused_names[0]} applies only to choices, and the data holds matches."
            raise IRNetError(message, parameter=unused_names[0])
        frames = []
        for index, (source, table) in enumerate(zip(sources, tables, strict=True), 1):
            name = f"table {index}" if isinstance(source, pd.DataFrame) else str(source)
            try:
                frames.append(_parse_matches(table, name, match, stimulus, options.get("observer")))
            except InputError as error:
                raise error.with_prefix(f"{name}: ") from None
        return pd.concat(frames, ignore_index=True)
    except InputError as error:
        raise _convert_error(error) from error


def _convert_error(error: InputError) -> IRNetError:
    """`compare` calls the text encoding `table_encoding`, since `encoding` is the images'."""
    names = []

    def format_parameter(parameter: Any) -> str:
        names.append("table_encoding" if parameter.name == "encoding" else parameter.name)
        value = " ".join(map(str, np.ravel(parameter.value)))
        return names[-1] if parameter.value is None else f"{names[-1]} {value}"

    return IRNetError(error.format_message(format_parameter), parameter=tuple(names))


def _read_choices(
    sources: list[Any], options: dict[str, Any], *, has_match_options: bool
) -> thurstone.Comparisons:
    advice = (
        "A table of matches needs a row each, and two columns that are named or selected by ",
        *(Parameter("stimulus"), " and ", Parameter("match"), "."),
    )
    if has_match_options:
        raise InputError(*advice)
    try:
        return thurstone.read(sources, **options)
    except InputError as error:
        if error.parameter not in (None, "first", "choice"):
            raise
        raise InputError(*error.parts, " ", *advice) from None


def _find_match_table(
    source: Any, match: str | None, stimulus: str | None, encoding: str | None
) -> Table | None:
    """Returns the rows below the first header that has columns of matches and of stimuli."""
    grids: list[Grid] = []
    if isinstance(source, pd.DataFrame):
        grids = [convert_frame(source)]
    elif Path(source).suffix.lower() not in database.SUFFIXES:
        try:
            grids = list(read_grids(Path(source), encoding).values())
        except InputError as error:
            raise error.with_prefix(f"{source}: ") from None
    match_keys, stimulus_keys = (
        set(map(cells.normalize_column_name, [name] if name else default_names))
        for name, default_names in ((match, MATCH_COLUMNS), (stimulus, STIMULUS_COLUMNS))
    )
    tables = []
    for grid in grids:
        for index, header in enumerate(grid.cells[:NUM_HEAD_ROWS]):
            keys = set(map(cells.normalize_column_name, header))
            if keys & match_keys and keys & stimulus_keys:
                is_body = (np.arange(len(grid.cells)) > index) & (grid.cells != header).any(axis=1)
                tables.append(Table(list(header), grid.cells[is_body], grid.row_numbers[is_body]))
                break
    if len(tables) > 1:
        raise InputError(f"{source}: {len(tables)} sheets hold matches. Save one by itself.")
    return tables[0] if tables else None


def _parse_matches(
    table: Table | None,
    source_name: str,
    match: str | None,
    stimulus: str | None,
    observer: str | None,
) -> pd.DataFrame:
    """Rows without a match are skipped. A table that names no observer is one observer."""
    if table is None:
        raise InputError("It has no column of matches, unlike the other files.")

    def read_column(name: str | None, default_names: Sequence[str]) -> np.ndarray | None:
        column = table.require_column(name) if name else table.find_column(default_names)
        return None if column is None else table.read_column(column)

    texts = read_column(match, MATCH_COLUMNS)
    stimuli = read_column(stimulus, STIMULUS_COLUMNS)
    observers = read_column(observer, OBSERVER_COLUMN_NAMES)
    assert texts is not None
    assert stimuli is not None
    if observers is None:
        observers = np.full(len(texts), source_name, object)
    values = cells.parse_numbers(texts)
    is_present = ~cells.is_missing(texts)
    is_ambiguous = cells.is_ambiguous_number(texts)
    decimal_marks = set(",.") & set("".join(texts[is_present & ~is_ambiguous])) or {"."}
    faults = (
        (~np.isfinite(values), "is not a number."),
        (
            is_ambiguous & cells.map_unique(texts, decimal_marks.isdisjoint, bool),
            "could be thousands or decimals.",
        ),
        (stimuli == "", "has no stimulus."),
        (observers == "", "has no observer."),
    )
    for is_invalid, problem in faults:
        table.raise_if_any(
            is_present & is_invalid,
            np.arange(len(texts)),
            lambda row, problem=problem: f"the match {texts[row]!r} {problem}",  # type: ignore[misc]
        )
    if not is_present.any():
        raise InputError("It holds no matches.")
    observers = cells.map_unique(observers, cells.normalize_label)
    return pd.DataFrame({"observer": observers, "stimulus": stimuli, "match": values})[is_present]
