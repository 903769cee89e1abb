"""The layout of best-worst scaling: a row per trial, with its stimuli and the two choices."""

import numpy as np

from thurstone.errors import InputError, format_names
from thurstone.io.cells import is_missing, map_unique, normalize_label, parse_numbers
from thurstone.io.layouts.base import Layout, Pairs
from thurstone.io.layouts.choices import (
    ChoiceRows,
    check_distinct,
    count_orders,
    find_series,
    read_labels,
)
from thurstone.io.layouts.column_names import STIMULUS_WORDS, find_best_worst_pair
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table

_ITEM_STEMS = (*STIMULUS_WORDS, "s", "alternative", "choice", "word", "sample")


def _match_table(table: Table, options: ReadOptions) -> bool:
    return not options.first and find_best_worst_pair(table) is not None


def _find_slots(table: Table, items: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """Returns the slot of each row's best and worst, given as labels or as numbers from 1."""
    row_indices = np.arange(len(items))
    keys = [map_unique(cells, normalize_label) for cells in (items, choices)]
    # An exact match outranks one that ignores letter case.
    scores = (items[:, None] == choices[:, :, None]) * 1 + (keys[0][:, None] == keys[1][:, :, None])
    scores *= (items != "")[:, None]
    by_label = np.where(scores.any(axis=2), scores.argmax(axis=2), -1)
    is_number = parse_numbers(choices)[:, :, None] == np.arange(1, items.shape[1] + 1)
    is_number &= (items != "")[:, None]
    by_number = np.where(is_number.any(axis=2), is_number.argmax(axis=2), -1)
    is_absent = is_missing(choices) & (by_label < 0)
    num_labels, num_numbers = ((slots >= 0).sum() for slots in (by_label, by_number))
    if num_labels == num_numbers == (~is_absent).sum() and (by_label != by_number).any():
        raise InputError(
            "The best and worst could be the stimuli's labels or their positions. Add a letter to "
            "every label."
        )
    slots = by_label if num_labels >= num_numbers else by_number
    is_invalid = (slots < 0) & ~is_absent
    table.raise_if_any(
        is_invalid.any(axis=1),
        row_indices,
        lambda i: f"{choices[i, is_invalid[i].argmax()]!r} is not one of the trial's stimuli.",
    )
    table.raise_if_any(
        (slots[:, 0] == slots[:, 1]) & (slots[:, 0] >= 0),
        row_indices,
        lambda i: f"{choices[i, 0]!r} is both the best and the worst.",
    )
    return slots


def _parse_table(table: Table, options: ReadOptions) -> ChoiceRows:
    pair = find_best_worst_pair(table)
    assert pair is not None
    best_name, worst_name = table.names[pair.first], table.names[pair.second]
    columns = max((find_series(table, [stem]) for stem in _ITEM_STEMS), key=len)
    if len(columns) < 2:
        raise InputError(
            f"{best_name!r} and {worst_name!r} hold best-worst choices, which also need each "
            "trial's stimuli, in columns named item1, item2 and so on."
        )
    items = read_labels(table, columns)
    row_indices = np.arange(len(items))
    check_distinct(table, items, row_indices)
    slots = _find_slots(table, items, read_labels(table, [pair.first, pair.second]))
    # The best, the worst, the other stimuli, and then the empty cells.
    priorities = np.where(items == "", 3, 2)
    priorities[row_indices, slots[:, 1]] = 1
    priorities[row_indices, slots[:, 0]] = 0
    labels = np.take_along_axis(items, priorities.argsort(axis=1, kind="stable"), axis=1)
    pairs = Pairs(row_indices, labels[:, 0], labels[:, 1])
    names = format_names(table.names[column] for column in columns)
    description = f"stimuli in {names}; the best in {best_name!r} and the worst in {worst_name!r}"
    counts = count_orders(table, pairs, (slots >= 0).all(axis=1), description, options)
    return ChoiceRows(pairs, counts, task="best-worst", others=labels[:, 2:])


BEST_WORST = Layout(_match_table, _parse_table, unit="rows")
