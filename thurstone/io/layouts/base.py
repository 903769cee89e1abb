"""What every layout takes and returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table
from thurstone.io.text_array import Texts

# An outcome is the index of its column in a row of counts.
FIRST, TIE, SECOND = range(3)
SIDE_OF_WINNER: dict[str | None, int] = {"first": FIRST, "second": SECOND}

# Rounded proportions of one pair may miss their total by this fraction of it.
PROPORTION_TOLERANCE = 0.021


class Pairs(NamedTuple):
    """The pairs of stimuli that a table presents.

    Attributes:
        row_indices: Each pair's row in the table.
        first: The first stimulus's label.
        second: The second stimulus's label.
        titles: What the two sides are called, such as their columns' names.
    """

    row_indices: np.ndarray
    first: Texts
    second: Texts
    titles: tuple[str, str] = ("", "")


class Counts(NamedTuple):
    """The responses to `Pairs`.

    Attributes:
        values: Per pair, the first's wins, the ties and the second's wins; NaN without a response.
        description: Where they were found, for the `ReadReport`.
        applied_options: The `ReadOptions` fields that took effect.
    """

    values: np.ndarray
    description: str
    applied_options: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ParsedRows:
    """A layout's result.

    Attributes:
        pairs: The stimuli.
        counts: The responses.
        ordered: Whether `pairs.first` was presented first.
        implied_observers: An observer for each row of the table, if the layout implies one.
        num_without_stimuli: The rows that were skipped as they name no stimulus.
        num_with_missing_stimulus: The rows that were skipped as a stimulus is N/A.
    """

    pairs: Pairs
    counts: Counts
    ordered: bool = False
    implied_observers: np.ndarray | None = None
    num_without_stimuli: int = 0
    num_with_missing_stimulus: int = 0


class Layout(NamedTuple):
    """One way in which a table can hold comparisons.

    Attributes:
        match_fn: Returns whether a table has this layout.
        parse_fn: Parses a table that has it.
        unit: What one of its pairs is called in the `ReadReport`.
        rows_are_stimuli: Whether a row describes a stimulus, and so has no observer or group.
    """

    match_fn: Callable[[Table, ReadOptions], bool]
    parse_fn: Callable[[Table, ReadOptions], ParsedRows]
    unit: Literal["rows", "cells", "pairs", "rankings"]
    rows_are_stimuli: bool = False


def convert_proportions(proportions: np.ndarray, num_trials: int | np.ndarray) -> np.ndarray:
    """Converts rows of rounded proportions or percentages to multiples of 0.5."""
    totals = proportions.sum(axis=1, keepdims=True)
    half_counts = 2 * num_trials * proportions / np.where(totals > 0, totals, np.nan)
    return np.rint(half_counts) / 2
