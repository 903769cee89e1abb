"""What the layouts with more than two stimuli in a trial share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from thurstone.io.cells import NOT_AVAILABLE_MARKERS, map_unique
from thurstone.io.layouts.base import Counts, Pairs, ParsedRows
from thurstone.io.layouts.long import apply_frequencies
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table
from thurstone.settings import Task

_ABSENT_MARKERS = NOT_AVAILABLE_MARKERS.union(["na", "nan"])


@dataclass(frozen=True, kw_only=True)
class ChoiceRows(ParsedRows):
    """A layout's result, whose `pairs` are the first two of `Comparisons.stimuli`.

    Attributes:
        others: The labels of the remaining stimuli, padded with `""`.
        num_ranked: For rankings, the number of choices in each.
        stimulus_columns: The columns that differ within a trial, and so do not describe it.
    """

    task: Task
    others: np.ndarray
    num_ranked: np.ndarray | None = None
    stimulus_columns: frozenset[int] = frozenset()


def find_series(table: Table, stem: Sequence[str]) -> list[int]:
    """Returns the columns named `stem` and 1, 2, and so on, as far as they go."""
    columns: list[int] = []
    while (column := table.find_column([f"{'_'.join(stem)}_{len(columns) + 1}"])) is not None:
        columns.append(column)
    return columns


def read_labels(table: Table, columns: Sequence[int]) -> np.ndarray:
    """Returns the columns' cells, with `""` for those that are marked as absent."""
    cells = np.column_stack([table.read_column(column) for column in columns])
    return map_unique(cells, lambda text: "" if text.casefold() in _ABSENT_MARKERS else text)


def check_distinct(table: Table, labels: np.ndarray, row_indices: np.ndarray) -> None:
    """Raises `InputError` for a trial that has a stimulus twice."""
    codes, unique_labels = pd.factorize(labels.ravel())
    codes = np.sort(codes.reshape(labels.shape), axis=1)
    is_repeat = (codes[:, 1:] == codes[:, :-1]) & (unique_labels != "")[codes[:, 1:]]
    table.raise_if_any(
        is_repeat.any(axis=1),
        row_indices,
        lambda i: f"the trial has {unique_labels[codes[i, is_repeat[i].argmax()]]!r} twice.",
    )


def count_orders(
    table: Table, pairs: Pairs, has_response: np.ndarray, description: str, options: ReadOptions
) -> Counts:
    """Counts each order once, or as often as a column of frequencies says."""
    values = np.outer(has_response, [1.0, 0.0, 0.0])
    return apply_frequencies(table, pairs, Counts(values, description), options)
