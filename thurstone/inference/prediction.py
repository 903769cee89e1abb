"""The probability of a choice between two stimuli, from a group's parameters."""

from functools import partial

import jax
import numpy as np
from scipy.special import ndtr, ndtri

from thurstone.core import Pairs, Params, probabilities
from thurstone.inference.intervals import IntervalBounds, IntervalEstimator
from thurstone.settings import Link

_MIN_PROBABILITY = 1e-15


def compute_choice_probability(params: Params, first: int, second: int, link: Link) -> np.ndarray:
    """Computes the probability that `first` wins. `params` may have a leading axis of draws."""
    params = params._replace(
        scale=params.scale[..., [first, second]],
        sigma=None if params.sigma is None else params.sigma[..., [first, second]],
    )
    if params.scale.ndim == 1:
        return compute_choice_probability(jax.tree.map(_add_draw_axis, params), 0, 1, link)[0]
    with jax.enable_x64(True):
        return np.asarray(_predict_draws(params, link))


def bound_choice_probability(
    estimator: IntervalEstimator, first: int, second: int, link: Link
) -> IntervalBounds:
    """Bounds that probability on the probit scale, which keeps the limits inside [0, 1]."""

    def compute_deviate(params: Params) -> np.ndarray:
        probability = compute_choice_probability(params, first, second, link)
        return ndtri(np.clip(probability, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))

    return IntervalBounds(*map(ndtr, estimator.compute_bounds(compute_deviate)))


def _add_draw_axis(values: np.ndarray) -> np.ndarray:
    return np.asarray(values)[None]


@partial(jax.jit, static_argnums=1)
def _predict_draws(draws: Params, link: Link) -> jax.Array:
    pair = Pairs(np.array([0]), np.array([1]), 0, 0, 0)
    return jax.vmap(lambda params: probabilities(params, pair, link=link)[0, 0])(draws)
