"""Maps a step to its source and scene indices, so a resumed run sees the same batches."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from irnet_jax.training.config import TrainConfig
from renders.families import MAX_INDEX

_NUM_FEISTEL_ROUNDS = 6


def permute_indices(positions: np.ndarray, num_scenes: int, seed: int) -> np.ndarray:
    """Returns the scene at each position of a sequence of epochs, each a new permutation.

    A Feistel cipher with cycle walking needs no table of the scenes.
    """
    half_bits = np.uint64(((num_scenes - 1).bit_length() + 1) // 2 or 1)
    half_mask = np.uint64((1 << int(half_bits)) - 1)
    epochs, indices = np.divmod(np.asarray(positions, np.uint64), np.uint64(num_scenes))
    keys = (epochs << np.uint64(32)) + np.uint64(seed)
    is_pending = np.ones(indices.shape, bool)
    while is_pending.any():
        left, right = indices >> half_bits, indices & half_mask
        for round_index in range(_NUM_FEISTEL_ROUNDS):
            mixed = right + keys * np.uint64(0xD1342543DE82EF95) + np.uint64(round_index << 24)
            for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
                mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(multiplier)
            left, right = right, left ^ ((mixed >> np.uint64(32)) & half_mask)
        indices = np.where(is_pending, (left << half_bits) | right, indices)
        is_pending = indices >= num_scenes
    return indices.astype(np.int64)


def get_block_length(config: TrainConfig) -> int:
    """Returns the number of distinct batches in the render cache."""
    return max(1, config.pool // config.batch)


@dataclasses.dataclass(frozen=True)
class Sampler:
    """The order of the training scenes.

    Sources alternate by batch. Each block of distinct batches is repeated `reuse`
    times before the next block begins.

    Attributes:
        config: The run's settings.
        scene_counts: The number of training scenes per source name; None if unlimited.
        num_rows: The batch size padded to a multiple of the device count.
    """

    config: TrainConfig
    scene_counts: Mapping[str, int | None]
    num_rows: int

    @property
    def reuse(self) -> int:
        """The number of times that each batch occurs."""
        return 1 if self.config.data else self.config.reuse

    def get_batch(self, step: int) -> tuple[str, np.ndarray]:
        """Returns the source name and scene indices of `step`. Padding repeats earlier rows."""
        config, names = self.config, self.config.source_names
        block_length = get_block_length(config)
        block_index = step // (block_length * self.reuse)
        batch_index = block_index * block_length + step % block_length
        cycle_index, name_index = divmod(batch_index, len(names))
        name = names[name_index]
        # A source that is named twice supplies twice the scenes, not the same scenes twice.
        source_batch_index = cycle_index * names.count(name) + names[:name_index].count(name)
        positions = source_batch_index * config.batch + np.arange(self.num_rows) % config.batch
        if num_scenes := self.scene_counts[name]:
            return name, permute_indices(positions, num_scenes, config.seed)
        return name, positions % MAX_INDEX

    def count_steps(self, epochs: float) -> int:
        """Returns the number of steps in which every finite source completes `epochs` passes."""
        names = self.config.source_names
        num_cycles = max(
            math.ceil(epochs * num_scenes / self.config.batch / names.count(name))
            for name, num_scenes in self.scene_counts.items()
            if num_scenes
        )
        return num_cycles * len(names) * self.reuse
