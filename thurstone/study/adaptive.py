"""A supply of adaptively selected pairs for one set, shared by all participants."""

import threading
from collections.abc import Iterable

import numpy as np

from thurstone.study.pair_selection import select_pairs

_MAX_BATCH_SIZE = 200


class PairSelector:
    """Returns pairs without blocking, while another thread calls `refresh_batch`.

    Args:
        image_ids: The database ids of the set's stimuli.
        outcomes: The arguments of `record_outcome` for each response so far.
    """

    def __init__(self, image_ids: list[int], outcomes: Iterable[tuple[int, int, int]]) -> None:
        self._image_ids = np.array(image_ids)
        self._index_by_id = {image_id: index for index, image_id in enumerate(image_ids)}
        self._wins = np.zeros((len(image_ids), len(image_ids)))
        self._lock = threading.Lock()
        self._batch: list[list[int]] = []
        self._num_taken = 0
        for outcome in outcomes:
            self.record_outcome(*outcome)
        self.refresh_batch()

    def record_outcome(self, left_id: int, right_id: int, left_chosen: int) -> None:
        """Counts a response in the selection of later batches."""
        winner, loser = (left_id, right_id) if left_chosen else (right_id, left_id)
        self._wins[self._index_by_id[winner], self._index_by_id[loser]] += 1

    def take_pair(self) -> list[int]:
        """Returns the next pair, on random sides. A batch repeats until the next one is ready."""
        with self._lock:
            pair = self._batch[self._num_taken % len(self._batch)]
            self._num_taken += 1
        return np.random.default_rng().permutation(pair).tolist()

    def refresh_batch(self) -> None:
        """Selects a new batch if the current one is exhausted."""
        if self._num_taken < len(self._batch):
            return
        batch_size = min(len(self._image_ids), _MAX_BATCH_SIZE)
        pairs = select_pairs(self._wins.copy(), batch_size, np.random.default_rng())
        with self._lock:
            self._batch = self._image_ids[pairs].tolist()
            self._num_taken = 0
