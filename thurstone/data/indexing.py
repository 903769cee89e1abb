"""Operations on arrays of integer category codes."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Int


def compact_codes(
    codes: Int[np.ndarray, "*shape"], num_codes: int
) -> tuple[Int[np.ndarray, " unique"], Int[np.ndarray, "*shape"]]:
    """Returns `np.unique(codes, return_inverse=True)`, in linear time if `codes` is dense."""
    if num_codes > 8 * codes.size:
        unique_codes, inverse = _compact_sparse_codes(codes.ravel(), num_codes)
        return unique_codes, inverse.reshape(codes.shape)
    occurs = np.bincount(codes.ravel(), minlength=num_codes) > 0
    if occurs.all():
        return np.arange(num_codes), codes.astype(np.intp, copy=False)
    new_codes = occurs.cumsum() - 1
    return np.flatnonzero(occurs), new_codes[codes]


def _compact_sparse_codes(codes: np.ndarray, num_codes: int) -> tuple[np.ndarray, np.ndarray]:
    """Sorts the codes with their indices in the low bits, which is faster than `argsort`."""
    index_bits = len(codes).bit_length()
    if int(num_codes).bit_length() + index_bits > 63:
        return np.unique(codes, return_inverse=True)
    packed = codes.astype(np.int64) << index_bits | np.arange(len(codes))
    packed.sort()
    sorted_codes = packed >> index_bits
    is_first = mark_first_occurrences(sorted_codes)
    inverse = np.empty(len(codes), np.intp)
    inverse[packed & (2**index_bits - 1)] = is_first.cumsum() - 1
    return sorted_codes[is_first], inverse


def mark_first_occurrences(sorted_values: np.ndarray) -> Bool[np.ndarray, " values"]:
    """Marks each element of a sorted vector that differs from its predecessor."""
    is_first = np.ones(len(sorted_values), bool)
    is_first[1:] = sorted_values[1:] != sorted_values[:-1]
    return is_first


def encode_rows(
    columns: Iterable[Int[np.ndarray, " rows"]],
) -> tuple[Int[np.ndarray, " unique"], Int[np.ndarray, " rows"]]:
    """Numbers the distinct rows of non-negative columns, in lexicographic order.

    Returns:
        The index of one row with each number, and each row's number.
    """
    codes = np.zeros(1, np.int64)
    for column in columns:
        base = int(column.max()) + 1
        if (int(codes.max()) + 1) * base >= 2**62:
            codes = np.unique(codes, return_inverse=True)[1]
        codes = codes * base + column
    _, first_indices, codes = np.unique(codes, return_index=True, return_inverse=True)
    return first_indices, codes


def split_rows_by_code(codes: Int[np.ndarray, " rows"]) -> list[Int[np.ndarray, " selected"]]:
    """Returns the row indices of each distinct code, in ascending order of code."""
    order = np.argsort(codes, kind="stable")
    boundaries = np.flatnonzero(np.diff(codes[order])) + 1
    return np.split(order, boundaries)
