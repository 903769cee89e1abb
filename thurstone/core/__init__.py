"""Pure JAX functions from arrays to arrays, for the caller's `jit`, `vmap` and `grad`."""

from thurstone.core.arrays import Pairs, Params
from thurstone.core.laplace import Solution, solve
from thurstone.core.likelihood import log_likelihood, probabilities, simulate
from thurstone.core.log_posterior import Posterior, posterior
from thurstone.settings import Prior, Terms

__all__ = [
    "Pairs",
    "Params",
    "Posterior",
    "Prior",
    "Solution",
    "Terms",
    "log_likelihood",
    "posterior",
    "probabilities",
    "simulate",
    "solve",
]
