"""The names of stimuli, observers and groups as integer codes, with one spelling for each."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from thurstone.errors import InputError, Parameter
from thurstone.io.cells import normalize_label
from thurstone.io.read_options import ReadOptions
from thurstone.io.text_array import TextArray, factorize_texts


def encode_names(
    texts: TextArray, plural_noun: str, options: ReadOptions
) -> tuple[tuple[str, ...], np.ndarray]:
    """Returns the sorted names, and each text's index among them.

    With `letter_case="ignore"`, the most frequent spelling stands for its variants.
    """
    codes, unique_texts = factorize_texts(texts)
    if options.letter_case != "keep":
        _check_single_encoding(unique_texts, plural_noun, options.encoding or "cp1252")
    spellings = [unicodedata.normalize("NFC", text) for text in unique_texts]
    spelling_by_key: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        spelling = spellings[code]
        key = spelling if options.letter_case == "keep" else normalize_label(spelling)
        most_frequent = spelling_by_key.setdefault(key, spelling)
        if most_frequent != spelling and options.letter_case is None:
            raise InputError(
                f"The {plural_noun} {most_frequent!r} and {spelling!r} differ only in letter case, "
                "spacing or punctuation. Pass ",
                Parameter("letter_case", "ignore"),
                " if they are one, or ",
                Parameter("letter_case", "keep"),
                " if they are two.",
            )
        spellings[code] = most_frequent
    names, name_indices = np.unique(np.array(spellings, dtype=object), return_inverse=True)
    return tuple(names), name_indices[codes]


def _check_single_encoding(names: Sequence[str], plural_noun: str, encoding: str) -> None:
    """Raises if one name is another's UTF-8 bytes decoded as `encoding`, like café and cafÃ©."""
    non_ascii_names = dict.fromkeys(name for name in names if not name.isascii())
    for name in non_ascii_names:
        try:
            garbled = name.encode().decode(encoding)
        except UnicodeError:
            continue
        if garbled != name and garbled in non_ascii_names:
            raise InputError(
                f"The {plural_noun} {name!r} and {garbled!r} are one name in two encodings, "
                f"{encoding} and UTF-8. Correct one of them, and save all the data as UTF-8."
            )
