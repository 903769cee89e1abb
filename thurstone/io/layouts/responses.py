"""A column of responses as outcomes. The winning side is never guessed."""

from typing import NamedTuple

import numpy as np

from thurstone.errors import InputError, Parameter
from thurstone.io.cells import (
    is_missing,
    map_unique,
    normalize_column_name,
    normalize_label,
    parse_numbers,
)
from thurstone.io.layouts.base import FIRST, SECOND, SIDE_OF_WINNER, TIE, Counts, Pairs
from thurstone.io.layouts.column_names import SIDE_WORDS, resolve_sides
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import TRIALS_ADVICE, Table
from thurstone.io.text_array import Texts, factorize_texts

SKIPPED, UNKNOWN = 3, 4

_COUNTS_BY_OUTCOME = np.array([*np.eye(3), [np.nan] * 3])
_TIE_WORDS = frozenset(
    ["tie", "tied", "ties", "draw", "equal", "same", "both", "neither", "bothbad", "tiebothbad"]
).union(["notsure", "unsure", "dontknow", "idontknow", "canttell", "nopreference", "nodifference"])
# By the code that stands for the side opposite to 1.
_TIE_CODES = {0: 0.5, 2: 1.5, -1: 0}


class Responses(NamedTuple):
    """One interpretation of a column of responses.

    Attributes:
        outcomes: `FIRST`, `TIE`, `SECOND`, `SKIPPED` or `UNKNOWN` for each response.
        description: What the responses are, for the `ReadReport`.
        applied_options: The `ReadOptions` fields that this interpretation uses.
        is_oriented: False for numeric codes of which nothing says which side 1 stands for.
    """

    outcomes: np.ndarray
    description: str
    applied_options: frozenset[str] = frozenset()
    is_oriented: bool = True

    def to_counts(self) -> Counts:
        """Returns a one-hot row of counts for each response."""
        return Counts(_COUNTS_BY_OUTCOME[self.outcomes], self.description, self.applied_options)


def resolve_winner(options: ReadOptions, named_side: int | None) -> int | None:
    """Returns the side that `options.winner` or a column's name gives; they must agree."""
    passed_side = SIDE_OF_WINNER.get(options.winner)
    if passed_side is None:
        return named_side
    if named_side not in (None, passed_side):
        raise InputError(
            Parameter("winner", options.winner), " contradicts the name of the responses' column."
        )
    return passed_side


def build_winner_error(subject: str, meaning: str, titles: tuple[str, str]) -> InputError:
    """Returns the error for numbers that could refer to either side."""
    return InputError(
        f"{subject}, and the file does not record who won. Pass ",
        Parameter("winner", "first"),
        f" if {meaning} {titles[0]}, or ",
        Parameter("winner", "second"),
        f" if {meaning} {titles[1]}.",
    )


def decode_responses(
    table: Table,
    pairs: Pairs,
    texts: Texts,
    options: ReadOptions,
    named_side: int | None = None,
) -> Responses:
    """Reads all responses as labels, as sides or as numeric codes, whichever explains every one.

    Args:
        table: The table, for error messages.
        pairs: The stimuli of each response.
        texts: The responses.
        options: The caller's options.
        named_side: The side that 1 stands for, if the column's name says so.
    """
    side_of_one = resolve_winner(options, named_side)
    codes, unique_texts = factorize_texts(texts)
    is_tie = map_unique(unique_texts, _is_tie_word, bool)
    fallback = np.select([is_tie, is_missing(unique_texts)], [TIE, SKIPPED], UNKNOWN)[codes]
    numbers = parse_numbers(unique_texts)
    if named_side is not None:
        # A column such as `first_won` is boolean, so a 2 in it does not mean the second.
        numbers[numbers == 2] = np.nan

    by_side = _decode_sides(unique_texts, pairs.titles, options.keys)
    candidates = [by_side._replace(outcomes=by_side.outcomes[codes])]
    if options.keys is None:
        candidates.insert(0, _decode_labels(texts, pairs))
        by_code = _decode_codes(numbers[codes], side_of_one, pairs.titles)
        candidates.insert(len(candidates) if side_of_one is None else 0, by_code)
    for candidate in candidates:
        np.copyto(candidate.outcomes, fallback, where=candidate.outcomes == UNKNOWN)
    # Of equally good candidates, the earliest wins.
    best = min(candidates, key=lambda candidate: np.count_nonzero(candidate.outcomes == UNKNOWN))

    is_fraction = (numbers > 0) & (numbers < 1) & (numbers != 0.5)
    keys_advice = (" For other responses, pass ", Parameter("keys", ("FIRST", "SECOND")), ".")
    table.raise_if_any(
        best.outcomes == UNKNOWN,
        pairs.row_indices,
        lambda i: (
            f"the response {texts[i]!r} to {pairs.first[i]!r} against {pairs.second[i]!r} is not "
            "one of the two labels, a side, a tie or empty, in the form of the other responses."
        ),
        TRIALS_ADVICE if is_fraction.any() else keys_advice,
    )
    if not best.is_oriented:
        raise build_winner_error("The responses are numbers", "1 means", pairs.titles)
    return best


def _is_tie_word(text: str) -> bool:
    return text == "=" or normalize_column_name(text) in _TIE_WORDS


def _decode_labels(texts: Texts, pairs: Pairs) -> Responses:
    normalized = map_unique(texts, normalize_label)
    matches_first = normalized == map_unique(pairs.first, normalize_label)
    matches_second = normalized == map_unique(pairs.second, normalize_label)
    # A label identifies no side where a stimulus meets itself. Exact matches take precedence.
    rules = [
        (matches_first & (pairs.first == pairs.second), SKIPPED),
        (texts == pairs.first, FIRST),
        (texts == pairs.second, SECOND),
        (matches_first, FIRST),
        (matches_second, SECOND),
    ]
    conditions, outcomes = zip(*rules, strict=True)
    return Responses(np.select(conditions, outcomes, UNKNOWN), "the chosen stimulus")


def _decode_sides(
    texts: np.ndarray, titles: tuple[str, str], keys: tuple[str, ...] | None
) -> Responses:
    labels = [normalize_label(text) for text in texts]
    if keys is None:
        outcome_by_word = _build_side_vocabulary(titles)
        if {"w1", "w2"}.intersection(labels):
            outcome_by_word["d"] = TIE
    else:
        outcome_by_word = {normalize_label(keys[0]): FIRST, normalize_label(keys[1]): SECOND}
    outcomes = []
    for label in labels:
        # Without its punctuation, -1 would match the key 1.
        word = label if label in outcome_by_word else _strip_punctuation(label)
        outcomes.append(outcome_by_word.get(word, UNKNOWN))
    return Responses(np.array(outcomes, int), "the chosen side", frozenset(["keys"]))


def _strip_punctuation(label: str) -> str:
    word = normalize_column_name(label)
    return label if not word or word.isdigit() else word


def _build_side_vocabulary(titles: tuple[str, str]) -> dict[str, int]:
    """Maps each word for a side to its outcome, given the names of the stimulus columns."""
    outcome_by_word = {}
    for words in SIDE_WORDS:
        for word, side in zip(words, resolve_sides(words, titles), strict=True):
            spellings = [f"w{word}"] if word.isdigit() else [word, f"arrow{word}"]
            outcome_by_word.update(dict.fromkeys(spellings, side))
    for title, side in zip(titles, (FIRST, SECOND), strict=True):
        outcome_by_word[normalize_column_name(title) or title] = side
    return outcome_by_word


def _decode_codes(
    numbers: np.ndarray, side_of_one: int | None, titles: tuple[str, str]
) -> Responses:
    """Decodes 1 and 2, 1 and -1 with 0 for a tie, or 1 and 0 with 0.5 for a tie."""
    num_zeros = np.count_nonzero(numbers == 0)
    num_twos = np.count_nonzero(numbers == 2)
    if (numbers == -1).any():
        other_code = -1
    elif num_twos > num_zeros or (num_twos and num_zeros < 2):
        other_code = 2
    else:
        other_code = 0
    if side_of_one is None and other_code == 2:
        side_of_one, _ = resolve_sides(("1", "2"), titles)

    is_oriented = side_of_one is not None
    one, other = (SECOND, FIRST) if side_of_one == SECOND else (FIRST, SECOND)
    conditions = [numbers == 1, numbers == other_code, numbers == _TIE_CODES[other_code]]
    outcomes = np.select(conditions, [one, other, TIE], UNKNOWN)
    title = titles[0] if one == FIRST else titles[1]
    return Responses(outcomes, f"1 for {title}", frozenset(["winner"]), is_oriented)
