"""A long table's columns of counts, one-hot outcomes or proportions."""

import numpy as np
import pandas as pd

from thurstone.errors import Parameter, format_names
from thurstone.io.cells import is_missing, is_number, map_unique, parse_numbers
from thurstone.io.layouts.base import (
    FIRST,
    PROPORTION_TOLERANCE,
    Counts,
    Pairs,
    convert_proportions,
)
from thurstone.io.layouts.column_names import (
    PERCENT_WORDS,
    PROPORTION_WORDS,
    WIN_WORDS,
    find_named_side,
    find_sided_pairs,
)
from thurstone.io.layouts.responses import build_winner_error, resolve_winner
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table
from thurstone.io.text_array import factorize_texts

TIE_COLUMN_NAMES = (
    *("ties", "tie", "tied", "draws", "draw", "drawn"),
    *("winnertie", "nties", "tiecount", "equal"),
)

_TOTAL_COLUMN_NAMES = ("trials", "ntrials", "total", "n")
_WIN_LOSS_COLUMN_NAMES = (("won", "lost"), ("wins", "losses"))
_MIN_COUNTER_FRACTION = 0.7


def is_trial_counter(table: Table, column: int) -> bool:
    """Returns whether a column numbers the trials, which a count of trials does not."""
    codes, texts = factorize_texts(table.texts[:, column])
    steps = np.diff(pd.to_numeric(texts, errors="coerce").astype(float)[codes])
    return len(steps) > 1 and bool(np.mean(steps == 1) > _MIN_COUNTER_FRACTION)


def holds_labels(table: Table, pairs: Pairs, column: int) -> bool:
    """Returns whether every filled cell of a column is one of its row's two labels."""
    texts = table.texts[pairs.row_indices, column]
    is_label = (texts == pairs.first) | (texts == pairs.second)
    return bool(is_label.any() and (is_label | is_missing(texts)).all())


def read_count_columns(
    table: Table, pairs: Pairs, options: ReadOptions, *, has_response_column: bool
) -> Counts | None:
    """Returns the table's counts, or `None` if it holds one response per row."""
    if options.choice is not None:
        if options.trials is None:
            return _read_proportions_of_totals(table, pairs, options)
        return _read_proportions(table, pairs, table.require_column(options.choice), options)
    counts = _read_sided_columns(table, pairs, options)
    counts = counts or _read_proportions_of_trials(table, pairs, options)
    # Beside a column of responses, `won` or `prob_left` is more likely a covariate.
    if not has_response_column:
        counts = counts or _read_wins_and_losses(table, pairs, options)
        counts = counts or _read_proportions_of_totals(table, pairs, options)
    return counts or _read_wins_of_totals(table, pairs)


def _find_sided_columns(table: Table, pairs: Pairs, markers: frozenset[str]) -> dict[int, int]:
    """Returns the side of each column whose name has a side and one of `markers`."""
    sides = (find_named_side(words, pairs.titles, markers) for words in table.name_words)
    return {
        column: side
        for column, side in enumerate(sides)
        if side is not None and column not in table.used_columns
    }


def _find_total_column(table: Table) -> int | None:
    column = table.find_column(_TOTAL_COLUMN_NAMES)
    return None if column is None or is_trial_counter(table, column) else column


def _read_ties(
    table: Table, pairs: Pairs, *, allow_fractions: bool = False
) -> tuple[np.ndarray, list[int]]:
    """Returns the ties, which are NaN without a column of them, and that column if any."""
    column = table.find_column(TIE_COLUMN_NAMES)
    if column is None:
        return np.full(len(pairs.first), np.nan), []
    return table.read_counts(column, pairs.row_indices, allow_fractions=allow_fractions), [column]


def _format_columns(table: Table, columns: list[int]) -> str:
    return format_names(table.names[column] for column in columns)


def _stack_counts(
    table: Table, pairs: Pairs, columns: list[np.ndarray], side: int, *, may_be_one_hot: bool
) -> np.ndarray:
    """Stacks the wins of `side`, the ties and its losses. A row without any stays NaN."""
    values = np.stack(columns if side == FIRST else columns[::-1]).T
    is_empty = np.isnan(values)
    if not is_empty.any():
        return values
    # One-hot tables often leave their zeros empty.
    if not may_be_one_hot or np.nanmax(values, initial=0) > 1:
        has_response = (values[:, 1] > 0) | ~is_empty[:, ::2].all(axis=1)
        table.raise_if_any(
            has_response & is_empty[:, ::2].any(axis=1),
            pairs.row_indices,
            lambda _: "a count of wins is missing. Write 0 for none.",
        )
    return np.where(is_empty.all(axis=1, keepdims=True), np.nan, np.nan_to_num(values))


def _read_column_pair(
    table: Table, pairs: Pairs, columns: list[int], side: int, num_trials: int | None
) -> Counts:
    """Reads a column of the wins of `side` and a column of its losses."""
    has_proportions = num_trials is not None
    wins, losses = (
        table.read_counts(column, pairs.row_indices, allow_fractions=has_proportions)
        for column in columns
    )
    ties, tie_columns = _read_ties(table, pairs, allow_fractions=has_proportions)
    values = _stack_counts(
        table, pairs, [wins, ties, losses], side, may_be_one_hot=not has_proportions
    )
    names = _format_columns(table, columns + tie_columns)
    if num_trials is None:
        return Counts(values, f"counts in {names}")

    total = 100 if np.nanmax(values, initial=0) > 1 else 1
    sums = values.sum(axis=1)
    table.raise_if_any(
        (sums > 0) & (np.abs(sums - total) > PROPORTION_TOLERANCE * total),
        pairs.row_indices,
        lambda _: f"the proportions do not add up to {total}.",
        (" Omit ", Parameter("trials"), " if the cells are counts."),
    )
    description = f"shares of {num_trials} trials in {names}"
    return Counts(convert_proportions(values, num_trials), description, frozenset(["trials"]))


def _read_sided_columns(table: Table, pairs: Pairs, options: ReadOptions) -> Counts | None:
    """Reads columns such as `first_wins` and `second_wins`."""
    sides = _find_sided_columns(table, pairs, WIN_WORDS)
    if options.trials is not None:
        sides |= _find_sided_columns(table, pairs, PROPORTION_WORDS)
    candidates = [
        pair for pair in find_sided_pairs(table) if pair.first in sides and pair.second in sides
    ]
    if not candidates:
        return None
    best = min(candidates, key=lambda pair: len(pair.stem))
    columns = [best.first, best.second]
    return _read_column_pair(table, pairs, columns, sides[best.first], options.trials)


def _read_wins_and_losses(table: Table, pairs: Pairs, options: ReadOptions) -> Counts | None:
    """Reads counts in columns such as `won` and `lost`, whose names have no side."""
    for win_name, loss_name in _WIN_LOSS_COLUMN_NAMES:
        wins, losses = table.find_column([win_name]), table.find_column([loss_name])
        if wins is None or losses is None or wins in table.used_columns:
            continue
        if holds_labels(table, pairs, wins) or not is_number(table.texts[:, wins]).any():
            continue
        side = resolve_winner(options, None)
        if side is None:
            subject = f"The column {table.names[wins]!r} holds counts"
            raise build_winner_error(subject, "they are the wins of", pairs.titles)
        counts = _read_column_pair(table, pairs, [wins, losses], side, options.trials)
        description = f"{counts.description}, for {pairs.titles[side != FIRST]}"
        return Counts(counts.values, description, counts.applied_options | {"winner"})
    return None


def _read_wins_of_totals(table: Table, pairs: Pairs) -> Counts | None:
    """Reads a column such as `first_wins` beside a column of trials."""
    sides = _find_sided_columns(table, pairs, WIN_WORDS)
    total_column = _find_total_column(table) if sides else None
    if total_column is None:
        return None
    column, side = next(iter(sides.items()))
    wins = table.read_counts(column, pairs.row_indices)
    ties, tie_columns = _read_ties(table, pairs)
    losses = table.read_counts(total_column, pairs.row_indices) - wins - np.nan_to_num(ties)
    table.raise_if_any(losses < 0, pairs.row_indices, lambda _: "there are more wins than trials.")
    values = _stack_counts(table, pairs, [wins, ties, losses], side, may_be_one_hot=True)
    names = _format_columns(table, [column, total_column, *tie_columns])
    return Counts(values, f"counts in {names}")


def _find_proportion_column(table: Table, pairs: Pairs, markers: frozenset[str]) -> int | None:
    sided_columns = list(_find_sided_columns(table, pairs, markers))
    if sided_columns:
        return sided_columns[0]
    return table.find_column(sorted(PROPORTION_WORDS - {"p"}))


def _read_proportions_of_trials(table: Table, pairs: Pairs, options: ReadOptions) -> Counts | None:
    if options.trials is None:
        return None
    column = _find_proportion_column(table, pairs, WIN_WORDS | PROPORTION_WORDS)
    return None if column is None else _read_proportions(table, pairs, column, options)


def _read_proportions_of_totals(table: Table, pairs: Pairs, options: ReadOptions) -> Counts | None:
    """Reads a column of proportions beside a column of trials."""
    if options.choice is None:
        column = _find_proportion_column(table, pairs, PROPORTION_WORDS)
    else:
        column = table.require_column(options.choice)
    if column is None:
        return None
    numbers = parse_numbers(table.texts[pairs.row_indices, column])
    # Response codes are multiples of 0.5.
    has_fractions = ((numbers > 0) & (numbers < 1) & (numbers != 0.5)).any()
    if not (has_fractions or _is_percent_column(table, column)):
        return None
    total_column = _find_total_column(table)
    if total_column is None:
        return None
    return _read_proportions(table, pairs, column, options, total_column)


def _is_percent_column(table: Table, column: int) -> bool:
    return "%" in table.names[column] or not PERCENT_WORDS.isdisjoint(table.name_words[column])


def _read_proportions(
    table: Table, pairs: Pairs, column: int, options: ReadOptions, total_column: int | None = None
) -> Counts:
    """Reads one side's proportion of `options.trials` trials, or of those in `total_column`."""
    name, rows = table.names[column], pairs.row_indices
    proportions = table.read_counts(column, rows, allow_fractions=True)
    ties, tie_columns = _read_ties(table, pairs, allow_fractions=True)
    texts = table.texts[rows, column]
    has_percent_sign = map_unique(texts, lambda text: text.endswith("%"), bool).any()
    is_percent = _is_percent_column(table, column) and not has_percent_sign
    total = 100 if is_percent and np.nanmax(proportions, initial=0) > 1 else 1
    ties = np.nan_to_num(ties)
    remainders = total - proportions - ties
    table.raise_if_any(
        remainders < -PROPORTION_TOLERANCE * total,
        rows,
        lambda i: (
            f"{texts[i]!r}{', with the ties,' * len(tie_columns)} is not a proportion from 0 to "
            f"{total}. Mark percentages with % in the cells or in the column's name."
        ),
    )

    markers = WIN_WORDS | PROPORTION_WORDS
    side = resolve_winner(options, find_named_side(table.name_words[column], pairs.titles, markers))
    if side is None:
        subject = f"The column {name!r} holds proportions"
        raise build_winner_error(subject, "they are the wins of", pairs.titles)
    columns = [proportions, ties, np.maximum(remainders, 0)]
    values = np.stack(columns if side == FIRST else columns[::-1], axis=1)

    num_trials: int | np.ndarray
    if total_column is None:
        assert options.trials is not None
        num_trials = options.trials
        trials = f"{num_trials} trials"
    else:
        totals = table.read_counts(total_column, rows)
        table.raise_if_any(
            np.isnan(totals) & ~np.isnan(proportions),
            rows,
            lambda _: "the number of trials is missing.",
        )
        num_trials = totals[:, None]
        trials = f"the trials in {table.names[total_column]!r}"
    description = f"{name!r} holds the share of {trials} won by {pairs.titles[side != FIRST]}"
    applied_options = frozenset(["choice", "trials", "winner"])
    return Counts(convert_proportions(values, num_trials), description, applied_options)
