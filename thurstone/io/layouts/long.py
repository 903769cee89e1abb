"""The layout with the two stimuli in columns, and a row per trial or per count of trials."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from thurstone.errors import InputError, Parameter, format_names
from thurstone.io.cells import (
    NOT_AVAILABLE_MARKERS,
    NULL_MARKERS,
    is_missing,
    map_unique,
    normalize_column_name,
)
from thurstone.io.layouts.base import FIRST, SECOND, TIE, Counts, Layout, Pairs, ParsedRows
from thurstone.io.layouts.column_names import (
    PROPORTION_WORDS,
    ColumnPair,
    find_named_side,
    find_ranked_pairs,
    find_stimulus_pairs,
    find_third_column,
)
from thurstone.io.layouts.counts import (
    TIE_COLUMN_NAMES,
    holds_labels,
    is_trial_counter,
    read_count_columns,
)
from thurstone.io.layouts.responses import Responses, decode_responses, resolve_winner
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table

STIMULUS_PARAMETERS = (Parameter("first", "COLUMN"), " and ", Parameter("second", "COLUMN"))

_RESPONSE_COLUMN_NAMES = (
    *("choice", "chosen", "winner", "selected", "selection", "preferred", "preference"),
    *("response", "answer", "resp", "outcome", "result", "buttonpressed", "key"),
)
_WINNER_COLUMN_NAMES = ("winner", "winnerid", "chosen", "better", "preferred", "won")
_FREQUENCY_COLUMN_NAMES = ("count", "counts")
_AMBIGUOUS_FREQUENCY_COLUMN_NAMES = ("n", "freq", "frequency")


class _StimulusColumns(NamedTuple):
    """The columns that name each side. With `is_ranked`, the first side is the winner."""

    first: list[int]
    second: list[int]
    is_ranked: bool = False


def _match_table(table: Table, options: ReadOptions) -> bool:
    if options.first:
        return any(table.match_columns(name) for name in options.first + options.second)
    return bool(find_stimulus_pairs(table) or find_ranked_pairs(table))


def _check_unambiguous(table: Table, candidates: list[ColumnPair]) -> None:
    """Raises unless the other candidates only describe the stimuli that the first one names."""
    best, *others = candidates
    for other in others:
        labels = np.asarray(table.texts[:, [best.first, best.second]]).ravel()
        details = table.texts[:, [other.first, other.second]].codes.ravel()
        details_per_label = pd.Series(details).groupby(labels).nunique()
        if (details_per_label.drop("", errors="ignore") > 1).any():
            columns = [best.first, best.second, other.first, other.second]
            raise InputError(
                f"Any of {format_names(table.names[column] for column in columns)} could name "
                "the stimuli. Pass ",
                *STIMULUS_PARAMETERS,
                ", with several columns each if a stimulus spans several.",
            )


def _check_only_two_stimuli(table: Table, pair: ColumnPair) -> None:
    """Raises for triads and quadruples, two of whose columns would give a meaningless scale."""
    third = find_third_column(table, pair.second)
    if third is None:
        return
    labels = set(np.asarray(table.texts[:, [pair.first, pair.second]]).ravel()) - {""}
    if not labels.isdisjoint(np.asarray(table.texts[:, third])):
        names = format_names(table.names[column] for column in (pair.first, pair.second, third))
        raise InputError(
            f"The columns {names} all hold stimuli. For triads or quadruples (difference "
            "scaling), name them s1, s2, s3 and s4, and the response column Response. If each "
            "trial compares just two stimuli, name their columns with ",
            *STIMULUS_PARAMETERS,
            ".",
        )


def _find_stimulus_columns(table: Table, options: ReadOptions) -> _StimulusColumns:
    if options.first:
        first = [table.require_column(name) for name in options.first]
        second = [table.require_column(name) for name in options.second]
        return _StimulusColumns(first, second)
    candidates = find_stimulus_pairs(table)
    is_ranked = not candidates
    if is_ranked:
        candidates = find_ranked_pairs(table)
        # Beside `winner` and `loser`, columns such as `winner_age` are covariates.
        if candidates[0].stem in [(), ("id",)]:
            candidates = candidates[:1]
    else:
        _check_only_two_stimuli(table, candidates[0])
    _check_unambiguous(table, candidates)
    first_name, second_name = table.names[candidates[0].first], table.names[candidates[0].second]
    return _StimulusColumns(
        [table.require_column(first_name)], [table.require_column(second_name)], is_ranked
    )


def _is_not_available(table: Table, columns: list[int]) -> np.ndarray:
    """Returns whether each row has N/A in all of `columns`."""
    is_unavailable = np.ones(len(table.texts), bool)
    for column in columns:
        is_unavailable &= map_unique(
            table.texts[:, column], lambda text: text.casefold() in NOT_AVAILABLE_MARKERS, bool
        )
    return is_unavailable


def _read_pairs(table: Table, columns: _StimulusColumns) -> tuple[Pairs, int]:
    """Returns the rows that have two stimuli, and the number of rows with an N/A stimulus."""
    first, second = table.read_joined(columns.first), table.read_joined(columns.second)
    first_title = " / ".join(table.names[column] for column in columns.first)
    second_title = " / ".join(table.names[column] for column in columns.second)

    is_unavailable = _is_not_available(table, columns.first)
    is_unavailable |= _is_not_available(table, columns.second)
    # NA may be a real label, so it marks a missing value only where it fills both sides.
    is_same = first == second
    is_null = map_unique(first[is_same], lambda text: text.casefold() in NULL_MARKERS, bool)
    is_unavailable[is_same] |= is_null

    has_first, has_second = first != "", second != ""
    table.raise_if_any(
        (has_first != has_second) & ~is_unavailable,
        np.arange(len(first)),
        lambda i: (
            f"{second_title if first[i] else first_title!r} is empty, so "
            f"{first[i] or second[i]!r} has no partner. Fill it in or delete the row."
        ),
    )
    row_indices = np.flatnonzero(has_first & ~is_unavailable)
    pairs = Pairs(row_indices, first[row_indices], second[row_indices], (first_title, second_title))
    return pairs, int(np.count_nonzero(is_unavailable))


def _list_response_columns(table: Table, pairs: Pairs, options: ReadOptions) -> list[int]:
    """Returns the columns whose names suggest responses, the most likely first."""
    if options.choice is not None:
        return [table.require_column(options.choice)]
    columns = [column for name in _RESPONSE_COLUMN_NAMES for column in table.match_columns(name)]
    for column, words in enumerate(table.name_words):
        is_psychopy_key = table.names[column].casefold().endswith(".keys")
        if is_psychopy_key or find_named_side(words, pairs.titles) is not None:
            columns.append(column)
    columns += [
        pair.first for pair in find_ranked_pairs(table) if holds_labels(table, pairs, pair.first)
    ]
    return [column for column in columns if column not in table.used_columns]


def _read_response_column(
    table: Table, pairs: Pairs, candidates: list[int], options: ReadOptions
) -> Responses | None:
    """Decodes every candidate column that is not empty. Those that decode must agree."""
    rows = pairs.row_indices
    filled = [column for column in candidates if not is_missing(table.texts[rows, column]).all()]
    decoded, errors = {}, []
    for column in filled or candidates:
        texts = table.texts[rows, column]
        named_side = find_named_side(table.name_words[column], pairs.titles)
        try:
            decoded[column] = decode_responses(table, pairs, texts, options, named_side)
        except InputError as error:
            errors.append(error)
    if not decoded:
        if errors:
            raise errors[0]
        return None
    column, responses = next(iter(decoded.items()))
    if any((other.outcomes != responses.outcomes).any() for other in decoded.values()):
        raise InputError(
            f"The columns {format_names(table.names[column] for column in decoded)} hold "
            "different responses. Select one with ",
            Parameter("choice", "COLUMN"),
            ".",
        )
    table.used_columns.update(decoded)
    applied_options = frozenset(["choice"]).union(*(x.applied_options for x in decoded.values()))
    description = f"{table.names[column]!r} holds {responses.description}"
    return Responses(responses.outcomes, description, applied_options)


def _find_winning_side(table: Table, columns: _StimulusColumns) -> int | None:
    """Returns the side whose column is named as the winner's."""
    winner_columns = {pair.first for pair in find_ranked_pairs(table)}
    for side, side_columns in [(FIRST, columns.first), (SECOND, columns.second)]:
        name = normalize_column_name(table.names[side_columns[0]])
        if side_columns[0] in winner_columns or name in _WINNER_COLUMN_NAMES:
            return side
    return None


def _build_constant_responses(
    table: Table, pairs: Pairs, columns: _StimulusColumns, options: ReadOptions
) -> Responses:
    """Returns the responses of a table in which one column always holds the winner."""
    side = resolve_winner(options, _find_winning_side(table, columns))
    if side is None:
        raise InputError(
            f"No column of responses is among {format_names(table.names, 20)}. Name it with ",
            Parameter("choice", "COLUMN"),
            ", or pass ",
            Parameter("winner", "first"),
            " if the first stimulus is always the chosen one.",
        )
    description = f"{pairs.titles[side != FIRST]!r} won"
    return Responses(np.full(len(pairs.first), side), description, frozenset(["winner"]))


def _check_no_proportions(table: Table, pairs: Pairs) -> None:
    """Raises if a table without responses has a column such as `preference_for_A`."""
    for column, words in enumerate(table.name_words):
        if column in table.used_columns:
            continue
        is_sided = find_named_side(words, pairs.titles, PROPORTION_WORDS) is not None
        if is_sided or "".join(words) in PROPORTION_WORDS - {"p"}:
            raise InputError(
                f"The column {table.names[column]!r} may hold proportions. If so, pass the number "
                "of trials per pair as ",
                Parameter("trials", "N"),
                ". If it holds one response per row, pass ",
                Parameter("choice", table.names[column]),
                ". Otherwise, rename it.",
            )


def _apply_tie_column(table: Table, pairs: Pairs, responses: Responses) -> Responses:
    column = table.find_column(TIE_COLUMN_NAMES)
    if column is None or column in table.used_columns:
        return responses
    name = table.names[column]
    markers = table.read_counts(column, pairs.row_indices)
    table.raise_if_any(markers > 1, pairs.row_indices, lambda _: f"{name!r} must be 0 or 1.")
    return responses._replace(
        outcomes=np.where(markers > 0, TIE, responses.outcomes),
        description=f"{responses.description}; {name!r} marks ties",
    )


def _find_frequency_column(table: Table, options: ReadOptions) -> int | None:
    """Returns the column that says how often each row's response was given."""
    if options.count is not None:
        return None if options.count == "none" else table.require_column(options.count)
    column = table.find_column(_FREQUENCY_COLUMN_NAMES + _AMBIGUOUS_FREQUENCY_COLUMN_NAMES)
    if column is None or column in table.used_columns or is_trial_counter(table, column):
        return None
    name = table.names[column]
    if normalize_column_name(name) in _FREQUENCY_COLUMN_NAMES:
        return column
    if map_unique(table.texts[:, column], lambda text: text.isdigit() or not text, bool).all():
        raise InputError(
            f"The column {name!r} may say how often each response was given. Pass ",
            Parameter("count", name),
            " if it does, and ",
            Parameter("count", "none"),
            " if not.",
        )
    return None


def apply_frequencies(table: Table, pairs: Pairs, counts: Counts, options: ReadOptions) -> Counts:
    """Multiplies `counts` by the column that says how often each row occurred, if there is one."""
    counts = counts._replace(applied_options=counts.applied_options | {"count"})
    column = _find_frequency_column(table, options)
    if column is None:
        return counts
    frequencies = table.read_counts(column, pairs.row_indices)
    return counts._replace(
        values=counts.values * frequencies[:, None],
        description=f"{counts.description}; {table.names[column]!r} says how often",
    )


def _read_counts(
    table: Table, pairs: Pairs, columns: _StimulusColumns, options: ReadOptions
) -> tuple[Counts, bool]:
    """Returns the counts, and whether the order of the stimuli is that of their presentation."""
    responses = None
    if not columns.is_ranked or options.choice is not None:
        candidates = _list_response_columns(table, pairs, options)
        has_responses = any(
            PROPORTION_WORDS.isdisjoint(table.name_words[column]) for column in candidates
        )
        if counts := read_count_columns(table, pairs, options, has_response_column=has_responses):
            return counts, not columns.is_ranked
        responses = _read_response_column(table, pairs, candidates, options)
    is_ordered = responses is not None and not columns.is_ranked
    if responses is None:
        if _find_winning_side(table, columns) is None:
            _check_no_proportions(table, pairs)
        responses = _build_constant_responses(table, pairs, columns, options)
    responses = _apply_tie_column(table, pairs, responses)
    return apply_frequencies(table, pairs, responses.to_counts(), options), is_ordered


def _parse_table(table: Table, options: ReadOptions) -> ParsedRows:
    columns = _find_stimulus_columns(table, options)
    pairs, num_unavailable = _read_pairs(table, columns)
    counts, is_ordered = _read_counts(table, pairs, columns, options)
    description = f"stimuli in {pairs.titles[0]!r} and {pairs.titles[1]!r}; {counts.description}"
    return ParsedRows(
        pairs,
        Counts(counts.values, description, counts.applied_options | {"first", "second"}),
        ordered=is_ordered,
        num_without_stimuli=len(table.texts) - len(pairs.first) - num_unavailable,
        num_with_missing_stimulus=num_unavailable,
    )


LONG = Layout(_match_table, _parse_table, unit="rows")
