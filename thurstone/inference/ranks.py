"""The ranks of the stimuli on a scale."""

import numpy as np
from jaxtyping import Bool, Float, Int


def compute_ranks(
    scale: Float[np.ndarray, " stimuli"], is_above: Bool[np.ndarray, "stimuli stimuli"]
) -> Int[np.ndarray, "stimuli 3"]:
    """Computes each `Rank`'s fields. `is_above` marks a row that clearly exceeds a column."""
    rank = 1 + (scale > scale[:, None] + 1e-9).sum(axis=1)
    best_rank = 1 + is_above.sum(axis=0)
    worst_rank = len(scale) - is_above.sum(axis=1)
    return np.stack([rank, best_rank, worst_rank], axis=1)
