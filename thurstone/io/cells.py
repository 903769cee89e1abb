"""The text of cells and column names: normalisation, numbers and missing values."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from thurstone.io.text_array import TextArray, Texts, factorize_texts

MAX_COUNT = 10**9

NULL_MARKERS = frozenset(["na", "nan", "null", "none"])
# Unlike the null markers, none of these is ever a real label.
NOT_AVAILABLE_MARKERS = frozenset(["n/a", "#n/a", "#ref!", "#value!", "#name?", "#null!"])
_MISSING_MARKERS = frozenset(
    ["", "-", "--", "—", "–", ".", "[]", "n/a", "#n/a", "skip", "skipped", "timeout", "missing"]
).union(NULL_MARKERS)

_BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[^\W\d_]+|\d+")


def split_words(name: str) -> tuple[str, ...]:
    """Splits a name such as `isA_selected2` into `("is", "a", "selected", "2")`."""
    spaced = _CAMEL_CASE_BOUNDARY.sub(" ", name)
    return tuple(_WORD.findall(spaced.casefold()))


def normalize_column_name(name: str) -> str:
    """Removes case, spaces and punctuation."""
    return "".join(split_words(name))


def normalize_label(text: str) -> str:
    """Removes case, repeated spaces, full-width forms and a final full stop."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).rstrip(".") or text


def map_unique(texts: Texts, text_fn: Callable[[str], Any], dtype: type = object) -> np.ndarray:
    """Maps `text_fn` over an array, calling it once per distinct text."""
    if isinstance(texts, TextArray):
        return texts.map_unique(text_fn, dtype)
    codes, unique_texts = factorize_texts(texts)
    results = np.array([text_fn(text) for text in unique_texts], dtype)
    return results.take(codes)


def parse_number(text: str) -> float:
    """Parses a boolean, a percentage or a number with a decimal point or comma; else NaN."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = text.replace(",", ".").replace("−", "-")
    # `float` accepts underscores between digits, which would turn the label 1_2 into 12.
    if "_" in text:
        return np.nan
    try:
        if text.endswith("%"):
            return float(text[:-1]) / 100
        return float(_BOOLEANS.get(text, text))
    except ValueError:
        return np.nan


def parse_numbers(texts: Texts) -> np.ndarray:
    """Applies `parse_number` to each text."""
    return map_unique(texts, parse_number, float)


def is_number(texts: Texts) -> np.ndarray:
    """Returns whether each text is a number."""
    return ~np.isnan(parse_numbers(texts))


def is_ambiguous_number(texts: Texts) -> np.ndarray:
    """Returns whether each text is like `1,200`, with a thousands or a decimal separator."""
    return map_unique(texts, lambda text: bool(_THOUSANDS_OR_DECIMAL.fullmatch(text)), bool)


def is_missing(texts: Texts) -> np.ndarray:
    """Returns whether each text is empty or marks a missing value."""
    return map_unique(texts, lambda text: text.casefold() in _MISSING_MARKERS, bool)
