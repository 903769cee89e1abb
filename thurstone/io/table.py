"""A grid below its header: column look-up, counts, and errors that name the row."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from thurstone.errors import InputError, Parameter, format_names
from thurstone.io.cells import (
    MAX_COUNT,
    is_ambiguous_number,
    is_missing,
    map_unique,
    normalize_column_name,
    parse_numbers,
    split_words,
)
from thurstone.io.text_array import TextArray, Texts, encode_texts, factorize_texts

TRIALS_ADVICE = (
    " For proportions, pass the number of trials per pair as ",
    Parameter("trials", "N"),
    ".",
)


@dataclass
class Table:
    """Text under column names.

    Attributes:
        names: The header.
        texts: The cells below it, rows by columns.
        row_numbers: Each row's number in the source.
        used_columns: The indices of the columns that have been read.
    """

    names: list[str]
    texts: TextArray
    row_numbers: np.ndarray
    used_columns: set[int] = field(default_factory=set)

    @cached_property
    def name_words(self) -> list[tuple[str, ...]]:
        """Each column's name as lower-case words."""
        return [split_words(name) for name in self.names]

    def read_texts(self, column: int) -> TextArray:
        """Returns a column's cells, and records it as used."""
        self.used_columns.add(column)
        return self.texts[:, column]

    def read_column(self, column: int) -> np.ndarray:
        """Returns `read_texts` as an object array."""
        return np.asarray(self.read_texts(column))

    def read_joined(self, columns: Sequence[int]) -> TextArray:
        """Returns several columns as one label per row, which is empty where they all are."""
        if len(columns) == 1:
            return self.read_texts(columns[0])
        labels = self.read_column(columns[0])
        for column in columns[1:]:
            labels = labels + " / " + self.read_column(column)
        is_empty = (self.texts[:, columns] == "").all(axis=1)
        return encode_texts(np.where(is_empty, "", labels))

    def match_columns(self, name: str) -> list[int]:
        """Returns the columns named exactly `name`, or else but for case and punctuation."""
        key = normalize_column_name(name)
        candidates = self._columns_by_key.get(key, [])
        exact_matches = [column for column in candidates if self.names[column] == name]
        return exact_matches or (candidates if key else [])

    def find_column(self, names: Iterable[str]) -> int | None:
        """Returns the column with the earliest of `names`. Duplicates of it must be identical."""
        for name in names:
            if matches := self.match_columns(name):
                column, *duplicates = matches
                if (self.texts[:, duplicates] != self.texts[:, [column]]).any():
                    raise InputError(f"Several columns are named {name!r}. Rename all but one.")
                return column
        return None

    def require_column(self, name: str) -> int:
        """Returns the column named `name`, or raises `InputError`."""
        column = self.find_column([name])
        if column is None:
            names = format_names(self.names, 20)
            raise InputError(f"No column is named {name!r}; there are {names}.")
        return column

    def raise_if_any(
        self,
        is_invalid: np.ndarray,
        row_indices: np.ndarray,
        describe_fn: Callable[[int], str],
        advice: Sequence[str | Parameter] = (),
    ) -> None:
        """Raises `InputError` for the first invalid item.

        Args:
            is_invalid: A mask over items.
            row_indices: Each item's row in `texts`.
            describe_fn: Maps an item's index to the description of its fault.
            advice: Further parts of the message.
        """
        if not is_invalid.any():
            return
        item = int(is_invalid.argmax())
        num_others = np.count_nonzero(is_invalid) - 1
        others = f" (and {num_others:,} more)" if num_others else ""
        row_number = self.row_numbers[row_indices[item]]
        raise InputError(f"Row {row_number}{others}: {describe_fn(item)}", *advice)

    def parse_counts(
        self, texts: Texts, row_indices: np.ndarray, *, allow_fractions: bool = False
    ) -> np.ndarray:
        """Parses multiples of 0.5, or proportions if `allow_fractions`. Missing cells are NaN."""
        codes, unique_texts = factorize_texts(texts)
        is_present = ~is_missing(unique_texts)
        values = np.where(is_present, parse_numbers(unique_texts), np.nan)

        def reject(mask: np.ndarray, problem: str, advice: Sequence[str | Parameter] = ()) -> None:
            if mask.any():
                self.raise_if_any(
                    mask[codes], row_indices, lambda i: f"{texts[i]!r} {problem}", advice
                )

        is_in_range = (values >= 0) & (values <= MAX_COUNT)
        noun = "proportion" if allow_fractions else f"count from 0 to {MAX_COUNT:,}"
        reject(is_present & ~is_in_range, f"is not a {noun}.")
        if allow_fractions:
            return values[codes]
        if np.nanmax(values, initial=0) > 1:
            is_ambiguous = is_ambiguous_number(unique_texts)
            reject(is_ambiguous, "could be thousands or decimals. Write plain digits.")
        is_percentage = map_unique(unique_texts, lambda text: "%" in text, bool)
        is_fraction = is_percentage | (values % 0.5 != 0)
        reject(is_present & is_fraction, "is not a count.", TRIALS_ADVICE)
        return values[codes]

    def read_counts(
        self, column: int, row_indices: np.ndarray, *, allow_fractions: bool = False
    ) -> np.ndarray:
        """Applies `parse_counts` to some rows of a column, and records the column as used."""
        texts = self.read_texts(self.require_column(self.names[column]))[row_indices]
        return self.parse_counts(texts, row_indices, allow_fractions=allow_fractions)

    @cached_property
    def _columns_by_key(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, words in enumerate(self.name_words):
            columns.setdefault("".join(words), []).append(column)
        return columns
