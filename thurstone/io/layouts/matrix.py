"""The layout with a row and a column per stimulus, holding counts or proportions."""

import re
from typing import NamedTuple

import numpy as np

from thurstone.errors import InputError, Parameter
from thurstone.io.cells import is_missing, is_number, normalize_label, parse_number
from thurstone.io.grid import Grid
from thurstone.io.layouts.base import (
    PROPORTION_TOLERANCE,
    Counts,
    Layout,
    Pairs,
    ParsedRows,
    convert_proportions,
)
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import TRIALS_ADVICE, Table
from thurstone.io.text_array import encode_texts

_CHANCE_LEVEL_TEXTS = frozenset(["0.5", "0,5", ".5", "0.50", "0.500", "50"])
_MIN_NUMERIC_FRACTION = 0.3


class _Structure(NamedTuple):
    """The column of labels, and the row whose stimulus each column of values stands for."""

    label_column: int
    row_by_column: dict[int, int]


def label_bare_matrix(grid: Grid) -> Table | None:
    """Returns a square of numbers as a table, with its stimuli numbered from 1."""
    size = len(grid.texts)
    if size < 2 or grid.texts.shape != (size, size) or not is_number(grid.texts[0, :1]).all():
        return None
    if not (is_number(grid.texts) | is_missing(grid.texts)).all():
        return None
    labels = np.arange(1, size + 1).astype(str).astype(object)
    return Table(
        ["", *labels], encode_texts(np.column_stack([labels, grid.cells])), grid.row_numbers
    )


def check_incomplete_matrix(table: Table) -> None:
    """Raises `InputError` if most of a numeric table's row labels are also column names."""
    body = np.asarray(table.texts[: 2 * len(table.names)])
    for label_column, names in [(0, table.names[1:]), (-1, table.names[:-1])]:
        labels = set(body[:, label_column])
        num_shared = len(labels.intersection(names))
        if num_shared > max(1, len(labels) / 2) and is_number(body).mean() > _MIN_NUMERIC_FRACTION:
            unmatched = sorted(labels.symmetric_difference(names))
            cause = "a label is repeated"
            if "" in labels:
                cause = "a row has no label"
            elif unmatched:
                cause = f"{unmatched[0]!r} heads only a row or only a column"
            raise InputError(f"This looks like a matrix, but {cause}. Delete any totals and notes.")


def _index_spellings(labels: np.ndarray) -> dict[str, int]:
    """Maps each way in which a header may spell a label to the label's row.

    R writes the label `90 g` as `X90.g`. A closer spelling takes precedence.
    """
    r_names = [re.sub(r"\W", ".", label) for label in labels]
    spellings = [
        [normalize_label(f"X{name}") for name in r_names],
        [normalize_label(name) for name in r_names],
        [normalize_label(label) for label in labels],
        list(labels),
    ]
    return {text: row for texts in spellings for row, text in enumerate(texts)}


def _match_columns(table: Table, label_column: int, names: dict[int, str]) -> _Structure | None:
    """Returns the structure if every column of numbers stands for a row, each equally often."""
    labels = np.asarray(table.texts[:, label_column])
    if not all(labels) or len(set(labels)) < len(labels):
        return None
    row_by_spelling = _index_spellings(labels)
    row_by_column = {}
    for column, name in names.items():
        normalized = normalize_label(name)
        # R appends .1, .2 and so on to the names of a three-dimensional array's slices.
        without_slice, _, _ = normalized.rpartition(".")
        spellings = [name, normalized, without_slice]
        rows = [row_by_spelling[text] for text in spellings if text in row_by_spelling]
        if rows:
            row_by_column[column] = rows[0]
        elif is_number(table.texts[:, column]).any():
            return None
    matched_rows = np.array(list(row_by_column.values()), int)
    columns_per_row = np.bincount(matched_rows, minlength=len(labels))
    if not columns_per_row.min() == columns_per_row.max() > 0:
        return None
    return _Structure(label_column, row_by_column)


def _find_structure(table: Table) -> _Structure | None:
    names = table.names
    if not 1 < len(table.texts) < len(names):
        return None
    # R's `write.table` omits the corner cell, which shifts the names one column to the left.
    value_names = names[1:] if names[-1] else names[:-1]
    labels_first = _match_columns(table, 0, dict(enumerate(value_names, 1)))
    # A number above the last column means that this row is data, and not a header.
    if labels_first or not np.isnan(parse_number(names[-1])):
        return labels_first
    return _match_columns(table, len(names) - 1, dict(enumerate(names[:-1])))


def _match_table(table: Table, options: ReadOptions) -> bool:
    return not options.first and _find_structure(table) is not None


def _read_slices(table: Table, structure: _Structure) -> np.ndarray:
    """Returns the cells as [slice, row, column], with the columns in the order of the rows."""
    columns = sorted(structure.row_by_column, key=structure.row_by_column.__getitem__)
    table.used_columns.update(columns)
    columns_by_slice = np.array(columns).reshape(len(table.texts), -1).T
    return np.asarray(table.texts[:, columns_by_slice]).transpose(1, 0, 2)


def _complete_proportions(
    table: Table, pairs: Pairs, upper: np.ndarray, lower: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fills in the missing triangle, and checks that opposite cells are complementary."""
    total = 100 if np.nanmax([upper, lower], initial=0) > 1 else 1
    upper = np.where(np.isnan(upper), total - lower, upper)
    lower = np.where(np.isnan(lower), total - upper, lower)
    sums = upper + lower
    has_wrong_sum = (sums > 0) & (np.abs(sums - total) > PROPORTION_TOLERANCE * total)
    table.raise_if_any(
        has_wrong_sum | (np.fmin(upper, lower) < 0),
        pairs.row_indices,
        lambda i: (
            f"the proportions of {pairs.first[i]!r} and {pairs.second[i]!r} do not add up to "
            f"{total}."
        ),
        (" Omit ", Parameter("trials"), " if the cells are counts."),
    )
    return upper, lower


def _check_both_cells(table: Table, pairs: Pairs, upper: np.ndarray, lower: np.ndarray) -> None:
    has_one_cell = np.isnan(upper) != np.isnan(lower)
    table.raise_if_any(
        has_one_cell & (np.fmax(upper, lower) > 0),
        pairs.row_indices,
        lambda i: (
            f"only one of the two cells for {pairs.first[i]!r} and {pairs.second[i]!r} is filled. "
            "Write 0 for no wins."
        ),
    )


def _parse_table(table: Table, options: ReadOptions) -> ParsedRows:
    structure = _find_structure(table)
    assert structure is not None
    if options.winner not in ("rows", "columns"):
        raise InputError(
            "A matrix does not record who won. Pass ",
            Parameter("winner", "rows"),
            " if a cell counts how often its row was chosen over its column, or ",
            Parameter("winner", "columns"),
            " for the reverse.",
        )
    labels = table.read_column(structure.label_column)
    slices = _read_slices(table, structure)
    has_proportions = options.trials is not None
    diagonal = np.diagonal(slices, axis1=1, axis2=2)
    if not has_proportions and _CHANCE_LEVEL_TEXTS.issuperset(diagonal.ravel()):
        raise InputError("The diagonal shows that the cells are not counts.", *TRIALS_ADVICE)

    slice_index, rows, columns = np.nonzero(np.triu(np.ones(slices.shape, bool), 1))
    pairs = Pairs(rows, labels[rows], labels[columns])
    upper_texts = slices[slice_index, rows, columns]
    lower_texts = slices[slice_index, columns, rows]
    upper = table.parse_counts(upper_texts, rows, allow_fractions=has_proportions)
    lower = table.parse_counts(lower_texts, columns, allow_fractions=has_proportions)
    if has_proportions:
        upper, lower = _complete_proportions(table, pairs, upper, lower)
    else:
        _check_both_cells(table, pairs, upper, lower)

    first_wins, second_wins = (upper, lower) if options.winner == "rows" else (lower, upper)
    values = np.stack([first_wins, np.zeros_like(upper), second_wins], axis=1)
    content = "counts"
    if options.trials is not None:
        values = convert_proportions(values, options.trials)
        content = f"shares of {options.trials} trials"
    description = f"a matrix of {content}, in which the {options.winner} won"
    if len(slices) > 1:
        description += f"; its {len(slices)} slices are summed"

    is_compared = values.sum(axis=1) > 0
    compared = Pairs(rows[is_compared], pairs.first[is_compared], pairs.second[is_compared])
    counts = Counts(values[is_compared], description, frozenset(["winner", "trials"]))
    return ParsedRows(compared, counts)


MATRIX = Layout(_match_table, _parse_table, unit="pairs", rows_are_stimuli=True)
