"""The Laplace approximation of Case V for callers that hold arrays, not `Comparisons`."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from thurstone.core import Pairs
from thurstone.solvers.case5 import compute_case5_hessian, compute_row_precision, fit_case5


class GaussianApproximation(NamedTuple):
    """A posterior's mean-centred mode in JNDs, and the Hessian of its negative log-density."""

    scale: Float[np.ndarray, " stimuli"]
    precision: Float[np.ndarray, "stimuli stimuli"]


def approximate_posterior(
    pairs: Pairs, num_stimuli: int, prior_variance: float
) -> GaussianApproximation:
    """Fits probit Case V to unpadded NumPy `pairs`, with `prior_variance` as `scale_sd` squared."""
    row_precision = compute_row_precision(pairs, num_stimuli, 1.0) / prior_variance
    fit = fit_case5("probit", pairs, row_precision, num_stimuli)
    hessian = compute_case5_hessian(pairs, fit, num_stimuli)
    return GaussianApproximation(fit.scale - fit.scale.mean(), hessian)
