"""Covariates from tables of stimuli or observers, and from the trials' own columns."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from thurstone.errors import InputError, format_names
from thurstone.io.cells import (
    NOT_AVAILABLE_MARKERS,
    is_ambiguous_number,
    map_unique,
    normalize_label,
    parse_number,
    parse_numbers,
)
from thurstone.io.files import read_grids
from thurstone.io.grid import Grid, convert_frame

type CovariateSource = str | os.PathLike | pd.DataFrame

# "none" and "-" are absent, as they are often real categories.
_MISSING_MARKERS = NOT_AVAILABLE_MARKERS.union(["", "na", "nan"])


def read_covariate_table(
    source: CovariateSource, names: Sequence[str], noun: str
) -> dict[str, np.ndarray]:
    """Reads a table that has a row for each of `names`, which are stimuli or observers.

    Returns:
        Each named column's text, in the order of `names`.
    """
    is_frame = isinstance(source, pd.DataFrame)
    if not is_frame and not isinstance(source, str | os.PathLike):
        raise InputError(f"The {noun} table must be a path or a DataFrame, got {source!r}.")
    try:
        grids = [convert_frame(source)] if is_frame else read_grids(Path(source)).values()
        candidates = [(grid, _index_names(grid, names)) for grid in grids]
        grid, indices = max(candidates, key=lambda item: _count_names(item[1]).max(initial=0))
        return _select_rows(grid, indices, names, noun)
    except InputError as error:
        raise error.with_prefix(f"The {noun} table: " if is_frame else f"{source}: ") from None


def parse_covariate(
    texts: np.ndarray, name: str, describe_fn: Callable[[int], str], *, is_categorical: bool = False
) -> np.ndarray:
    """Converts a column to floats if most of its cells are numbers, and otherwise checks its text.

    Args:
        texts: The cells.
        name: The column's name.
        describe_fn: Maps a cell's index to the stimulus, observer or trial that it describes.
        is_categorical: Whether numbers are only the names of categories.
    """

    def reject(is_invalid: np.ndarray, problem: str) -> None:
        if is_invalid.any():
            index = int(is_invalid.argmax())
            raise InputError(f"{name!r} is {texts[index]!r} for {describe_fn(index)}, {problem}")

    is_missing = map_unique(texts, lambda text: text.casefold() in _MISSING_MARKERS, bool)
    reject(is_missing, "and a covariate needs a value. Fill it in, or remove those trials.")
    numbers = parse_numbers(texts)
    is_finite = np.isfinite(numbers)
    if is_categorical or is_finite.mean() <= 0.5:
        texts = map_unique(texts, partial(normalize, "NFC"))
        spellings = pd.Series(texts).groupby(map_unique(texts, normalize_label)).transform("first")
        reject(spellings.to_numpy() != texts, "and is spelled differently elsewhere.")
        return texts
    reject(~is_finite, f"but is a number elsewhere. Correct it, or use C({name}) for categories.")
    reject(find_ambiguous_numbers(texts), "which could be thousands or decimals.")
    return numbers


def find_ambiguous_numbers(texts: np.ndarray) -> np.ndarray:
    """Marks numbers such as `1,200` whose separator is not the decimal mark of the others."""
    is_ambiguous = is_ambiguous_number(texts)
    has_comma = map_unique(texts, lambda text: "," in text, bool)
    uses_decimal_comma = (has_comma & ~is_ambiguous).any()
    return is_ambiguous & (has_comma != uses_decimal_comma)


def _index_names(grid: Grid, names: Sequence[str]) -> np.ndarray:
    """Returns each cell's index in `names`, or -1. Numbers match by value if no text does."""
    index_by_text = {name: index for index, name in enumerate(names)}
    index_by_key: dict[str | float, int] = {}
    for index, name in enumerate(names):
        key = _normalize_name(name)
        index_by_key[key] = -1 if key in index_by_key else index

    def find_index(text: str) -> int:
        exact_index = index_by_text.get(normalize("NFC", text))
        return index_by_key.get(_normalize_name(text), -1) if exact_index is None else exact_index

    return map_unique(grid.cells, find_index, int)


def _normalize_name(text: str) -> str | float:
    number = parse_number(text)
    return number if np.isfinite(number) else normalize_label(text)


def _count_names(indices: np.ndarray) -> np.ndarray:
    """Counts the distinct names in each column."""
    return np.array([len(np.unique(column[column >= 0])) for column in indices.T], int)


def _select_rows(
    grid: Grid, indices: np.ndarray, names: Sequence[str], noun: str
) -> dict[str, np.ndarray]:
    if not (indices >= 0).any():
        raise InputError(
            f"No column names any {noun} of the data, such as {format_names(names, 3)}."
        )
    key_column = int(_count_names(indices).argmax())
    # The header is the first row that fills as many of the other cells as any does.
    header_index = int(np.delete(grid.cells != "", key_column, axis=1).sum(axis=1).argmax())
    keys = indices[header_index + 1 :, key_column]
    counts = np.bincount(keys[keys >= 0], minlength=len(names))
    if (counts != 1).any():
        if indices[header_index, key_column] >= 0:
            raise InputError("It needs a header that names each covariate.")
        is_invalid = counts > 1 if counts.all() else counts == 0
        listed = format_names(np.array(names)[is_invalid])
        quantity = "several rows" if counts.all() else "no row"
        raise InputError(f"It has {quantity} for {listed}. Each {noun} needs one.")
    (rows,) = np.nonzero(keys >= 0)
    body = grid.cells[header_index + 1 :][rows[keys[rows].argsort()]]
    columns = {}
    for column, name in enumerate(grid.cells[header_index]):
        if name in columns:
            raise InputError(f"Several columns are named {name!r}. Rename all but one.")
        if name:
            columns[name] = body[:, column]
    return columns
