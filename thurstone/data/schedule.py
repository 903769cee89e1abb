"""The order in which one observer sees the pairs."""

import numpy as np
from jaxtyping import Int

Trials = Int[np.ndarray, "trials 2"]


def shuffle_sides(pairs: Trials, rng: np.random.Generator) -> Trials:
    """Returns `pairs` with each row's two stimuli swapped with probability 0.5."""
    return rng.permuted(pairs, axis=1)


def sample_pairs(num_stimuli: int, num_pairs: int | None, rng: np.random.Generator) -> Trials:
    """Returns `num_pairs` random pairs that connect all stimuli, or every pair if it is `None`."""
    pairs = np.stack(np.triu_indices(num_stimuli, 1), axis=1)
    if num_pairs is None:
        return pairs
    # The pairs (i, i + 1) sort first. They form a path, which keeps the graph connected.
    is_off_path = pairs[:, 1] - pairs[:, 0] > 1
    sort_keys = rng.random(len(pairs)) + is_off_path
    selected = np.argpartition(sort_keys, num_pairs - 1)[:num_pairs]
    return rng.permutation(num_stimuli)[pairs[selected]]


def build_schedule(
    num_stimuli: int, num_repeats: int, rng: np.random.Generator, num_pairs: int | None = None
) -> Trials:
    """Returns each trial's left and right stimulus, in `num_repeats` shuffled blocks of pairs."""
    pairs = sample_pairs(num_stimuli, num_pairs, rng)
    blocks = [rng.permutation(pairs) for _ in range(num_repeats)]
    return shuffle_sides(np.concatenate(blocks), rng)
