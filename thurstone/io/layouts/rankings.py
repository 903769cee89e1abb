"""The three layouts of rankings: a column per rank, a column per stimulus, or a row per stimulus.

Rank 1 is the highest.
"""

from functools import partial
from unicodedata import normalize

import numpy as np
import pandas as pd

from thurstone.data.indexing import encode_rows
from thurstone.errors import InputError, Parameter, format_names
from thurstone.io.cells import is_missing, map_unique, parse_numbers
from thurstone.io.grid import NUM_HEAD_ROWS
from thurstone.io.layouts.base import Layout, Pairs
from thurstone.io.layouts.choices import (
    ChoiceRows,
    check_distinct,
    count_orders,
    find_series,
    read_labels,
)
from thurstone.io.layouts.column_names import (
    OBSERVER_COLUMN_NAMES,
    STIMULUS_WORDS,
    WIN_WORDS,
    find_ranked_pairs,
    find_stimulus_pairs,
)
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table

MAX_RANKED_STIMULI = 200

_RANK_WORDS = ("rank", "ranking", "place")
_ORDINAL_SUFFIXES = ("st", "nd", "rd", "th")
_SET_COLUMN_NAMES = tuple(
    noun + suffix
    for noun in ("trial", "set", "ranking", "question", "race", "block", "session", "group")
    for suffix in ("", "id", "nr", "number", "index")
)
# A column with one of these in its name holds no stimulus's ranks.
_RESPONSE_WORDS = WIN_WORDS.union(
    ["tie", "ties", "choice", "response", "resp", "frequency", "freq"]
)
_MIN_RANKED_COLUMNS = 3
_MIN_VALID_PROPORTION = 0.6


def _build_rows(
    table: Table,
    row_indices: np.ndarray,
    labels: np.ndarray,
    num_ranks: np.ndarray,
    description: str,
    options: ReadOptions,
    stimulus_columns: frozenset[int] = frozenset(),
) -> ChoiceRows:
    """Builds the result from labels in descending order, of which `num_ranks` were ranked."""
    check_distinct(table, labels, row_indices)
    # The last stimulus of a complete ranking is no choice.
    num_choices = np.minimum(num_ranks, (labels != "").sum(axis=1) - 1)
    pairs = Pairs(row_indices, labels[:, 0], labels[:, 1])
    return ChoiceRows(
        pairs,
        count_orders(table, pairs, num_choices > 0, description, options),
        task="rankings",
        others=labels[:, 2:],
        num_ranked=num_choices,
        stimulus_columns=stimulus_columns,
    )


def _check_size(num_stimuli: int) -> None:
    if num_stimuli > MAX_RANKED_STIMULI:
        raise InputError(
            f"A ranking has {num_stimuli:,} stimuli, and the limit is {MAX_RANKED_STIMULI}."
        )


def _is_permutation(numbers: np.ndarray) -> np.ndarray:
    """Tests whether each row's numbers other than NaN are 1, 2, and so on, in some order."""
    ordered = np.sort(numbers, axis=1)
    return ((ordered == np.arange(1, numbers.shape[1] + 1)) | np.isnan(ordered)).all(axis=1)


def _find_rank_columns(table: Table) -> tuple[list[int], bool]:
    """Returns a column per rank, and whether their names are ordinals such as `2nd`."""
    by_rank = {
        int(words[0]): column
        for column, words in enumerate(table.name_words)
        if len(words) == 2 and words[0].isdecimal() and words[1] in _ORDINAL_SUFFIXES
    }
    if len(by_rank) >= _MIN_RANKED_COLUMNS and sorted(by_rank) == list(range(1, len(by_rank) + 1)):
        return [by_rank[rank] for rank in sorted(by_rank)], True
    return max((find_series(table, [word]) for word in _RANK_WORDS), key=len), False


def _match_orderings(table: Table, options: ReadOptions) -> bool:
    return not options.first and len(_find_rank_columns(table)[0]) >= _MIN_RANKED_COLUMNS


def _parse_orderings(table: Table, options: ReadOptions) -> ChoiceRows:
    columns, has_ordinals = _find_rank_columns(table)
    _check_size(len(columns))
    labels = read_labels(table, columns)
    names = format_names(table.names[column] for column in columns)
    is_filled = labels != ""
    numbers = parse_numbers(labels)
    is_numeric = is_filled.any() and (~np.isnan(numbers) == is_filled).all()
    if not has_ordinals and is_numeric and _is_permutation(numbers).all():
        raise InputError(
            f"The numbers in {names} could be stimuli or their ranks. Name the columns 1st, 2nd, "
            "3rd and so on if they are stimuli, and after the stimuli if they are ranks."
        )
    row_indices = np.arange(len(labels))
    table.raise_if_any(
        (is_filled[:, 1:] > is_filled[:, :-1]).any(axis=1),
        row_indices,
        lambda _: "a rank is empty, and a lower one is not.",
    )
    description = f"stimuli from highest to lowest in {names}, ranked among themselves"
    return _build_rows(table, row_indices, labels, is_filled.sum(axis=1), description, options)


def _find_stimulus_columns(table: Table, options: ReadOptions) -> list[int]:
    """Returns the columns whose numbers are the ranks of one stimulus each, if there are such."""
    excluded_names = {*OBSERVER_COLUMN_NAMES, *_SET_COLUMN_NAMES, "id", ""}
    columns = [
        column
        for column, words in enumerate(table.name_words)
        if "".join(words) not in excluded_names
        and _RESPONSE_WORDS.isdisjoint(words)
        and table.names[column] not in (options.observer, options.count, *options.by)
    ]
    if len(columns) < _MIN_RANKED_COLUMNS:
        return []
    texts = table.texts[:NUM_HEAD_ROWS][:, columns]
    numbers = parse_numbers(texts)
    is_rank = (numbers >= 1) & (numbers <= len(columns)) & (numbers == np.floor(numbers))
    is_candidate = is_rank.any(axis=0) & (is_rank | is_missing(texts)).all(axis=0)
    if is_candidate.sum() < _MIN_RANKED_COLUMNS:
        return []
    numbers = numbers[:, is_candidate]
    is_valid = _is_permutation(numbers) & (np.isfinite(numbers).sum(axis=1) >= _MIN_RANKED_COLUMNS)
    return (
        np.array(columns)[is_candidate].tolist() if is_valid.mean() >= _MIN_VALID_PROPORTION else []
    )


def _match_rank_matrix(table: Table, options: ReadOptions) -> bool:
    if options.first or options.choice or len(table.row_numbers) < _MIN_RANKED_COLUMNS:
        return False
    return bool(_find_stimulus_columns(table, options))


def _parse_rank_matrix(table: Table, options: ReadOptions) -> ChoiceRows:
    columns = _find_stimulus_columns(table, options)
    _check_size(len(columns))
    texts = read_labels(table, columns)
    ranks = parse_numbers(texts)
    row_indices = np.arange(len(ranks))
    is_absent = is_missing(texts)
    table.raise_if_any(
        ~_is_permutation(ranks) | (np.isnan(ranks) & ~is_absent).any(axis=1),
        row_indices,
        lambda _: "the ranks are not 1, 2, 3 and so on, once each. Ties are not supported.",
    )
    num_ranks = (~is_absent).sum(axis=1)
    table.raise_if_any(
        (num_ranks > 0) & (num_ranks < len(columns)),
        row_indices,
        lambda _: (
            "an empty cell could be a stimulus that was not shown, or one that was not ranked. "
            "Use the columns trial, stimulus and rank, with a row per stimulus that was shown."
        ),
    )
    names = np.array([table.names[column] for column in columns], object)
    description = f"ranks from 1, the highest, in {format_names(names)}"
    labels = names[ranks.argsort(axis=1)]
    return _build_rows(table, row_indices, labels, num_ranks, description, options)


def _find_long_columns(table: Table) -> tuple[int, int] | None:
    rank_column = table.find_column(_RANK_WORDS)
    if rank_column is None:
        return None
    stimulus_column = table.find_column([*STIMULUS_WORDS, "label"])
    return None if stimulus_column is None else (stimulus_column, rank_column)


def _match_long_table(table: Table, options: ReadOptions) -> bool:
    if options.first or _find_long_columns(table) is None:
        return False
    return not (find_stimulus_pairs(table) or find_ranked_pairs(table))


def _encode_key(table: Table, column: int, rows: np.ndarray) -> np.ndarray:
    """Numbers the values of a column that identifies a ranking. A gap would split that ranking."""
    texts = table.texts[rows, column]
    is_empty = texts == ""
    message = f"{table.names[column]!r} is empty here but not in other rows. Fill it in."
    table.raise_if_any(is_empty & ~is_empty.all(), rows, lambda _: message)
    return pd.factorize(map_unique(texts, partial(normalize, "NFKC")))[0]


def _parse_long_table(table: Table, options: ReadOptions) -> ChoiceRows:
    columns = _find_long_columns(table)
    assert columns is not None
    stimuli, rank_texts = read_labels(table, columns).T
    (rows,) = np.nonzero(stimuli != "")
    if not len(rows):
        raise InputError("No row holds a response.")
    ranks = parse_numbers(rank_texts[rows])
    is_invalid = ~np.isfinite(ranks) & ~is_missing(rank_texts[rows])
    table.raise_if_any(is_invalid, rows, lambda i: f"{rank_texts[rows[i]]!r} is not a rank.")

    names = [*OBSERVER_COLUMN_NAMES, *_SET_COLUMN_NAMES, *options.by, options.observer or ""]
    key_columns = {column for name in names for column in table.match_columns(name)} - {*columns}
    codes = [_encode_key(table, column, rows) for column in sorted(key_columns)]
    table.used_columns.update(
        column for column in key_columns if "".join(table.name_words[column]) in _SET_COLUMN_NAMES
    )
    if not codes:
        raise InputError("Rankings need a column that tells them apart, named observer or trial.")
    first_rows, trial = encode_rows(codes)
    # NaN sorts last, so the stimuli without a rank follow the others.
    order = np.lexsort((ranks, trial))
    sizes = np.bincount(trial)
    slots = np.arange(len(rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
    ranks, trial, sorted_rows = ranks[order], trial[order], rows[order]
    num_ranks = np.bincount(trial, np.isfinite(ranks)).astype(int)
    advice = (" If these are separate rankings, add a column trial, or pass ", Parameter("by"), ".")
    table.raise_if_any(
        (np.diff(ranks, prepend=np.nan) == 0) & (slots > 0),
        sorted_rows,
        lambda i: f"its ranking has rank {ranks[i]:g} twice, and ties are not supported.",
        advice,
    )
    table.raise_if_any(
        (num_ranks < sizes)[trial] & np.isfinite(ranks) & (ranks != slots + 1),
        sorted_rows,
        lambda _: "in a ranking with empty ranks, the others must be 1, 2, 3 and so on.",
    )
    _check_size(sizes.max())
    labels = np.full((len(sizes), max(sizes.max(), 2)), "", object)
    labels[trial, slots] = stimuli[sorted_rows]
    is_varying = (table.texts[sorted_rows] != table.texts[rows[first_rows]][trial]).any(axis=0)
    stimulus_name, rank_name = (table.names[column] for column in columns)
    description = f"stimuli in {stimulus_name!r}; ranks from the highest in {rank_name!r}"
    varying_columns = frozenset(np.flatnonzero(is_varying).tolist())
    return _build_rows(
        table, rows[first_rows], labels, num_ranks, description, options, varying_columns
    )


ORDERINGS = Layout(_match_orderings, _parse_orderings, unit="rows")
RANK_MATRIX = Layout(_match_rank_matrix, _parse_rank_matrix, unit="rows")
LONG_RANKINGS = Layout(_match_long_table, _parse_long_table, unit="rankings")
