"""Arrays of text as integer codes, which index and compare ten times faster than `str` objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

_MIN_SHARED_TEXTS = 1_000
_HASH_TABLE_SIZE = 1_000


@dataclass(frozen=True, eq=False)
class TextArray:
    """A read-only array of `str`, which `np.asarray` converts to an object array.

    Attributes:
        codes: Each element's index in `vocabulary`.
        vocabulary: An object vector of distinct texts. It starts with `""`, so the code of an
            empty element is 0. It may hold texts that no element has.

    Example:
        >>> encode_texts(np.array(["a", "", "a"], object)) == "a"
        array([ True, False,  True])
    """

    codes: np.ndarray
    vocabulary: np.ndarray

    # Makes NumPy leave `array == text_array` to this class.
    __array_ufunc__ = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Any) -> Any:
        codes = self.codes[index]
        return TextArray(codes, self.vocabulary) if codes.ndim else self.vocabulary[codes]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.vocabulary[self.codes], dtype)

    def __eq__(self, other: object) -> np.ndarray:
        if isinstance(other, str):
            (matches,) = np.nonzero(self.vocabulary == other)
            return self.codes == (int(matches[0]) if len(matches) else -1)
        if isinstance(other, TextArray) and other.vocabulary is self.vocabulary:
            return self.codes == other.codes
        return np.asarray(self) == np.asarray(other)

    def __ne__(self, other: object) -> np.ndarray:
        return ~(self == other)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `codes`."""
        return self.codes.shape

    def has_text(self) -> bool:
        """Returns whether any element is not empty."""
        return bool(self.codes.any())

    def map_unique(self, text_fn: Callable[[str], Any], dtype: type = object) -> np.ndarray:
        """Maps `text_fn` over the elements, calling it once per distinct text."""
        codes = self.codes.astype(np.intp)
        occurs = np.zeros(len(self.vocabulary), bool)
        occurs[codes] = True
        results = np.empty(len(occurs), dtype)
        results[occurs] = [text_fn(text) for text in self.vocabulary[occurs]]
        return results.take(codes)


type Texts = np.ndarray | TextArray


def encode_texts(texts: Texts) -> TextArray:
    """Converts an object array of `str`. A `TextArray` is returned as it is."""
    if isinstance(texts, TextArray):
        return texts
    codes, vocabulary = _factorize_objects(np.concatenate([np.array([""], object), texts.ravel()]))
    return TextArray(codes[1:].astype(np.int32).reshape(texts.shape), vocabulary)


def repeat_text(text: str, length: int) -> TextArray:
    """Returns a vector of `length` copies of `text`."""
    return encode_texts(np.array([text], object))[np.zeros(length, int)]


def concatenate_texts(parts: Sequence[TextArray]) -> TextArray:
    """Concatenates vectors, whose vocabularies may differ."""
    vocabulary = parts[0].vocabulary
    if all(part.vocabulary is vocabulary or not len(part) for part in parts):
        return TextArray(np.concatenate([part.codes for part in parts]), vocabulary)
    merged = encode_texts(np.concatenate([part.vocabulary for part in parts]))
    offsets = np.cumsum([0, *(len(part.vocabulary) for part in parts[:-1])])
    indices = [part.codes + offset for part, offset in zip(parts, offsets, strict=True)]
    return merged[np.concatenate(indices)]


def factorize_texts(texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """Returns each element's index among the distinct texts, and those in order of appearance."""
    if isinstance(texts, TextArray):
        codes, unique_codes = factorize_integers(texts.codes.ravel())
        return codes.reshape(texts.shape), texts.vocabulary[unique_codes]
    codes, unique_texts = _factorize_objects(texts.ravel())
    return codes.reshape(texts.shape), unique_texts


def factorize_integers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Computes `pd.factorize` of a vector with few distinct values."""
    # The default hash table has a slot per element, and would not fit in the processor's cache.
    return pd.factorize(values, size_hint=_HASH_TABLE_SIZE)


def _factorize_objects(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Computes `pd.factorize` of a vector, hashing each distinct object only once.

    Equal cells usually share one object, and an object array's bytes are its objects' addresses,
    which are several times faster to hash than text.
    """
    if texts.dtype != object or len(texts) < _MIN_SHARED_TEXTS:
        return pd.factorize(texts)
    object_codes, unique_addresses = factorize_integers(np.frombuffer(texts.tobytes(), np.intp))
    indices = np.empty(len(unique_addresses), np.intp)
    indices[object_codes] = np.arange(len(texts))
    text_codes, unique_texts = pd.factorize(texts[indices])
    return text_codes[object_codes], unique_texts
