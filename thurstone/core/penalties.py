"""The weights of the quadratic penalties on the scale. Each function takes NumPy or JAX arrays.

The negative log posterior contains half of

    sum(prior_weights * differences²) / scale_sd²
    + mean_weight * mean(scale)² + PADDING_WEIGHT * sum(padding²).

The likelihood is invariant to the mean of `scale` and to padded entries; the last two penalties
fix both at 0.
"""

from typing import Any

from thurstone.core.arrays import Pairs

PADDING_WEIGHT = 1.0


def compute_prior_weights(pairs: Pairs, degree: Any, num_compared: Any) -> Any:
    """Computes the prior precision of each row's difference for a `scale_sd` of 1.

    Args:
        pairs: The design.
        degree: Per stimulus, the number of rows in which it is compared with another one.
        num_compared: The number of stimuli with a positive degree, overall or per row.
    """
    pair_degree = (degree[pairs.first] + degree[pairs.second]).clip(1)
    return 2 * (num_compared - 1) / num_compared / pair_degree


def estimate_information(trials_by_stimulus: Any) -> Any:
    """Estimates the Hessian's diagonal from the number of trials of each stimulus."""
    return 1 + trials_by_stimulus / 2


def compute_mean_weight(information: Any) -> Any:
    """Computes a weight that gives the mean about the same curvature as other directions."""
    return information.sum()
