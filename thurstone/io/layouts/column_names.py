"""What the names of a long table's columns say about their roles."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thurstone.io.cells import split_words
from thurstone.io.layouts.base import FIRST, SECOND
from thurstone.io.table import Table

Words = tuple[str, ...]

SIDE_WORDS = (
    ("first", "second"),
    ("left", "right"),
    ("a", "b"),
    ("1", "2"),
    ("home", "away"),
    ("l", "r"),
    ("top", "bottom"),
)
WIN_WORDS = frozenset(["win", "wins", "won", "winner", "votes", "count", "counts", "n"]).union(
    ["chosen", "chose", "selected", "preferred", "prefer", "better"]
)
PERCENT_WORDS = frozenset(["percent", "percentage", "pct"])
PROPORTION_WORDS = PERCENT_WORDS.union(
    ["proportion", "prop", "preference", "pref", "probability", "prob", "p", "share", "fraction"]
)
_OBSERVER_NOUNS = (
    *("observer", "participant", "subject", "subj", "worker", "rater", "judge", "listener"),
    *("assessor", "annotator", "respondent", "student", "user"),
)
OBSERVER_COLUMN_NAMES = (
    *(noun + suffix for noun in _OBSERVER_NOUNS for suffix in ("", "id", "nr", "code", "name")),
    *("prolificpid", "pid"),
)

_MAX_NAME_WORDS = 100
_THIRD_SIDE_WORDS = (("second", "third"), ("b", "c"), ("2", "3"))
# The words for the winner and for the loser, in order of precedence.
_RANK_WORDS = (
    ("winner", "loser"),
    ("chosen", "rejected"),
    ("chosen", "not chosen"),
    ("chosen", "notchosen"),
    ("chosen", "unchosen"),
    ("better", "worse"),
    ("preferred", "not preferred"),
    ("preferred", "notpreferred"),
    ("selected", "not selected"),
    ("won", "lost"),
    ("winnerid", "loserid"),
)
STIMULUS_WORDS = ("stimulus", "stim", "condition", "image", "img", "item", "model", "option")
# In order of precedence.
_STIMULUS_STEMS = ("", *STIMULUS_WORDS)
_NON_STIMULUS_WORDS = WIN_WORDS.union(
    ["started", "stopped", "time", "rt", "pos", "position", "keys", "duration"]
)


class ColumnPair(NamedTuple):
    """Two columns whose names differ in one term.

    Attributes:
        stem: The words that the names share.
    """

    stem: Words
    first: int
    second: int


def resolve_sides(words: Sequence[str], titles: tuple[str, str]) -> tuple[int, int]:
    """Returns the sides of two words such as left and right: reversed with `first="right_img"`."""
    is_reversed = words[1] in split_words(titles[0]) and words[0] in split_words(titles[1])
    return (SECOND, FIRST) if is_reversed else (FIRST, SECOND)


def find_named_side(
    name_words: Words, titles: tuple[str, str], markers: frozenset[str] = WIN_WORDS
) -> int | None:
    """Returns the side whose wins a column such as `is_A_selected` or `home.wins` holds."""
    if markers.isdisjoint(name_words) or {"not", "no"}.intersection(name_words):
        return None
    for words in SIDE_WORDS:
        has_word = [word in name_words for word in words]
        if sum(has_word) == 1:
            return resolve_sides(words, titles)[has_word.index(True)]
    return None


def find_sided_pairs(table: Table) -> list[ColumnPair]:
    """Returns the pairs of columns whose names differ only in a word for the side."""
    return list(_find_pairs(_index_columns(table), SIDE_WORDS))


def find_stimulus_pairs(table: Table) -> list[ColumnPair]:
    """Returns the sided pairs that could hold the stimuli, the most likely first."""
    pairs = [
        pair
        for pair in find_sided_pairs(table)
        if _NON_STIMULUS_WORDS.isdisjoint(pair.stem) and not table.names[pair.first].isdigit()
    ]
    return sorted(pairs, key=_rank_stem)


def find_ranked_pairs(table: Table) -> list[ColumnPair]:
    """Returns the (winner, loser) pairs of columns, the most likely first."""
    columns = _index_columns(table)
    pairs = [pair for terms in _RANK_WORDS for pair in _find_pairs(columns, [terms])]
    pairs = [pair for pair in pairs if _NON_STIMULUS_WORDS.isdisjoint(pair.stem)]
    return sorted(pairs, key=lambda pair: (_rank_stem(pair), pair.stem != ("id",)))


def find_best_worst_pair(table: Table) -> ColumnPair | None:
    """Returns the columns of the best and the worst stimulus of a set, if there are any."""
    pairs = _find_pairs(_index_columns(table), [("best", "worst"), ("most", "least")])
    stems = (*_STIMULUS_STEMS, "choice", "id")
    return next((pair for pair in pairs if "".join(pair.stem) in stems), None)


def find_third_column(table: Table, second_column: int) -> int | None:
    """Returns the column that continues a series, such as `s3` after `s2`."""
    pairs = _find_pairs(_index_columns(table), _THIRD_SIDE_WORDS)
    return next((pair.second for pair in pairs if pair.first == second_column), None)


def _rank_stem(pair: ColumnPair) -> int:
    stem = "".join(pair.stem)
    return _STIMULUS_STEMS.index(stem) if stem in _STIMULUS_STEMS else len(_STIMULUS_STEMS)


def _index_columns(table: Table) -> dict[Words, int]:
    """Maps each name's words to the first column that has them."""
    columns = {words: column for column, words in reversed(list(enumerate(table.name_words)))}
    for words, column in list(columns.items()):
        # "stima" and "IMAGEA" have no change of case that separates the side.
        name = "".join(words)
        if name[:-1] in STIMULUS_WORDS:
            columns[name[:-1], name[-1]] = column
    return columns


def _find_pairs(
    columns: dict[Words, int], terms: Sequence[tuple[str, str]]
) -> Iterator[ColumnPair]:
    """Yields the columns whose names become another's when a word is replaced by its partner."""
    partners = {word: tuple(partner.split()) for word, partner in terms}
    seen = set()
    for words, column in columns.items():
        # The search is quadratic in the length of a name.
        if len(words) > _MAX_NAME_WORDS:
            continue
        for index, word in enumerate(words):
            if word not in partners:
                continue
            before, after = words[:index], words[index + 1 :]
            other = columns.get(before + partners[word] + after)
            if other is not None and (column, other) not in seen:
                seen.add((column, other))
                yield ColumnPair(before + after, column, other)
