"""Comparisons as arrays for the core, padded to a few shapes so that programs are reused."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from thurstone.core import Pairs, Params, Terms
from thurstone.core.terms.registry import get_enabled_terms
from thurstone.data.comparisons import Comparisons
from thurstone.data.indexing import compact_codes

MIN_PADDED_ROWS = 48
MIN_PADDED_STIMULI = 12
MIN_PADDED_OBSERVERS = 4

# Several sets of a design's first wins, ties and second wins.
CountBatch = Float[np.ndarray, "batch 3 rows"]


def round_up_to_bucket(size: int, minimum: int) -> int:
    """Rounds `max(size, minimum)` up to the next of 12, 16, 24, 32, 48, 64, ...

    Above 256, where arithmetic costs more than compilation, the buckets are four times finer.
    """
    size = max(size, minimum)
    next_power_of_two = 1 << (size - 1).bit_length()
    step = max(next_power_of_two // (4 if size <= 256 else 16), 1)
    return -(-size // step) * step


@dataclass(frozen=True)
class Design:
    """The rows that a model distinguishes, with padding.

    Attributes:
        num_stimuli: The padded number of stimuli.
        num_observers: The padded number of observers, or 0 if the model pools them.
        num_rows: The number of rows before padding.
        row_index: For each row of `data`, the row that it was added to.
        is_swapped: For each row of `data`, whether that row has its stimuli in reverse order.
    """

    data: Comparisons
    pairs: Pairs
    counts: Float[np.ndarray, "3 rows"]
    num_stimuli: int
    num_observers: int
    num_rows: int
    row_index: Int[np.ndarray, " data_rows"]
    is_swapped: Bool[np.ndarray, " data_rows"]

    @property
    def num_labels(self) -> int:
        """The number of stimuli before padding."""
        return len(self.data.labels)

    @property
    def pair_indices(self) -> Int[np.ndarray, "2 rows"]:
        """The first and the second stimulus of each row."""
        return np.stack([self.pairs.first, self.pairs.second])

    @cached_property
    def counts_by_observer(self) -> csr_array:
        """The flattened `counts`, split into a row per observer."""
        data = self.data
        outcomes = np.where(self.is_swapped[:, None], [2, 1, 0], [0, 1, 2])
        cell_indices = outcomes * self.counts.shape[1] + self.row_index[:, None]
        indices = (np.repeat(data.observer, 3), cell_indices.ravel())
        matrix = csr_array((data.counts.ravel(), indices), (len(data.observers), self.counts.size))
        matrix.eliminate_zeros()
        return matrix

    def remove_padding(self, params: Params) -> Params:
        """Returns `params` as NumPy arrays without padding. Leading axes are preserved."""
        arrays = {name: np.asarray(value) for name, value in params.to_dict().items()}
        params = Params.from_dict(arrays)
        stimuli = slice(self.num_labels)
        observers = slice(len(self.data.observers))
        params = params._replace(scale=params.scale[..., stimuli])
        if params.sigma is not None:
            params = params._replace(sigma=params.sigma[..., stimuli])
        if params.deviation is not None:
            params = params._replace(deviation=params.deviation[..., observers, stimuli])
        return params


def build_design(data: Comparisons, terms: Terms) -> Design:
    """Sums the rows of `data` that `terms` cannot distinguish, and pads the result."""
    num_labels = len(data.labels)
    ignores_order = not any(term.depends_on_order for term in get_enabled_terms(terms))
    is_swapped = (data.first > data.second) & ignores_order
    first, second = data.first, data.second
    if ignores_order:
        first, second = np.minimum(first, second), np.maximum(first, second)
    # A row's key holds its observer, first stimulus and second stimulus in separate bits.
    label_bits = (num_labels - 1).bit_length()
    keys = first.astype(np.int64, copy=False) << label_bits | second
    if terms.observers:
        keys |= data.observer.astype(np.int64) << 2 * label_bits
    unique_keys, row_index = compact_codes(keys, int(keys.max()) + 1)

    num_rows = len(unique_keys)
    num_padded_rows = round_up_to_bucket(num_rows, MIN_PADDED_ROWS)
    first_wins, ties, second_wins = data.counts.T
    outcome_counts = (
        np.where(is_swapped, second_wins, first_wins),
        ties,
        np.where(is_swapped, first_wins, second_wins),
    )
    counts = np.zeros((3, num_padded_rows))
    for totals, values in zip(counts, outcome_counts, strict=True):
        if values.any():
            np.add.at(totals, row_index, values)

    padded_keys = np.zeros(num_padded_rows, np.int64)
    padded_keys[:num_rows] = unique_keys
    label_mask = 2**label_bits - 1
    pairs = Pairs(padded_keys >> label_bits & label_mask, padded_keys & label_mask, *counts)
    num_observers = 0
    if terms.observers:
        pairs = pairs._replace(observer=padded_keys >> 2 * label_bits)
        num_observers = round_up_to_bucket(len(data.observers), MIN_PADDED_OBSERVERS)
    num_stimuli = round_up_to_bucket(num_labels, MIN_PADDED_STIMULI)
    return Design(data, pairs, counts, num_stimuli, num_observers, num_rows, row_index, is_swapped)
