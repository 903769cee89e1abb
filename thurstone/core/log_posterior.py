"""The likelihood and the priors as one density over unconstrained variables."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from thurstone.core.arrays import (
    MAX_DENSE_INCIDENCE,
    Pairs,
    Params,
    Position,
    compute_pair_differences,
    sum_by_stimulus,
)
from thurstone.core.likelihood import log_likelihood
from thurstone.core.penalties import (
    PADDING_WEIGHT,
    compute_mean_weight,
    compute_prior_weights,
    estimate_information,
)
from thurstone.core.terms.base import TermContext
from thurstone.core.terms.registry import get_enabled_terms
from thurstone.core.variables import (
    Variables,
    compute_penalty,
    constrain_terms,
    marginalize_terms,
)
from thurstone.settings import Prior, Terms

# The standard deviations of random effects: κ and ω. Point fits hold them fixed.
SPREAD_NAMES = ("sigma_spread", "observer_spread")
CASE5_TERMS = Terms()
WEAK_PRIOR = Prior()


class Posterior(NamedTuple):
    """A model bound to its data.

    A position is a dictionary of unconstrained arrays. σ and the observers' deviations are
    non-centred: `sigma_z` and `observer_z` are standard normal, and are multiplied by
    `sigma_spread` (κ) and `observer_spread` (ω), whose signs have no meaning.

    Attributes:
        start: A position at which all stimuli are equal.
        curvature: A rough diagonal of the negative Hessian, for preconditioning.
        log_density_fn: Maps a position to its log posterior density, up to a constant.
        params_fn: Maps a position to the `Params` that the likelihood takes.
        group_fn: Maps a position to the `Params` that predict a new observer's responses.
        draw_prior_fn: Maps a key to a position drawn from the prior. It builds a
            stimuli × stimuli matrix.

    Example:
        >>> model = core.posterior(pairs, 6)
        >>> gradient = jax.grad(model.log_density_fn)(model.start)
    """

    start: Position
    curvature: Position
    log_density_fn: Callable[[Position], Float[Array, ""]]
    params_fn: Callable[[Position], Params]
    group_fn: Callable[[Position], Params]
    draw_prior_fn: Callable[[PRNGKeyArray], Position] | None = None


class _ScalePrior:
    """The quadratic penalty on the scale values, as `penalties` defines it."""

    def __init__(self, pairs: Pairs, trials: Array, num_stimuli: int, scale_sd: float) -> None:
        degree = sum_by_stimulus(jnp.ones_like(trials), pairs, num_stimuli)
        trials_by_stimulus = jax.lax.stop_gradient(sum_by_stimulus(trials, pairs, num_stimuli))
        self._pairs = pairs
        self._mask = (degree > 0).astype(trials.dtype)
        self.mean_weights = self._mask / self._mask.sum()
        self.information = estimate_information(trials_by_stimulus)
        prior_weights = compute_prior_weights(pairs, degree, self._mask.sum())
        self._row_precision = prior_weights / scale_sd**2
        is_small = num_stimuli <= MAX_DENSE_INCIDENCE
        self._dense_precision = self._compute_precision() if is_small else None

    def center(self, scale: Array) -> Array:
        """Subtracts the mean and sets the padding to 0."""
        mean = (scale * self.mean_weights).sum(-1, keepdims=True)
        return (scale - mean) * self._mask

    def compute_penalty(self, scale: Array) -> Array:
        """Computes twice the negative log-density, up to a constant."""
        if self._dense_precision is None:
            return self._compute_sparse_penalty(scale)
        return (jnp.matmul(scale, self._dense_precision, precision="highest") * scale).sum()

    def draw(self, key: PRNGKeyArray) -> Array:
        """Draws scale values from the prior."""
        noise = jax.random.normal(key, self._mask.shape, self._mask.dtype)
        factor = jnp.linalg.cholesky(self._compute_precision())
        return jax.scipy.linalg.solve_triangular(factor.T, noise)

    def _compute_sparse_penalty(self, scale: Array) -> Array:
        mean = (self.mean_weights * scale).sum()
        mean_penalty = compute_mean_weight(self.information) * mean**2
        padding_penalty = PADDING_WEIGHT * ((1 - self._mask) * scale**2).sum()
        differences = compute_pair_differences(self.center(scale), self._pairs)
        return mean_penalty + padding_penalty + (self._row_precision * differences**2).sum()

    def _compute_precision(self) -> Float[Array, "stimuli stimuli"]:
        return jax.hessian(self._compute_sparse_penalty)(jnp.zeros_like(self._mask)) / 2


def posterior(
    pairs: Pairs,
    num_stimuli: int,
    *,
    terms: Terms = CASE5_TERMS,
    prior: Prior = WEAK_PRIOR,
    num_observers: int = 0,
) -> Posterior:
    """Builds the log posterior of a connected design, for any optimiser or sampler.

    Args:
        pairs: The responses. The posterior has the dtype of their counts.
        num_stimuli: The length of the scale. Stimuli that are compared with no other are
            padding: they stay at 0 and enter no mean.
        terms: What the model has besides the scale.
        prior: The scales of the priors, in JNDs.
        num_observers: The number of observers, if `terms.observers` is set.

    Returns:
        The log-density, a starting position, and the maps from positions to parameters.

    Example:
        >>> model = core.posterior(pairs, 6, prior=core.Prior(scale_sd=2))
        >>> scale = model.params_fn(model.start).scale
    """
    dtype = jnp.result_type(pairs.trials, float)
    prior = jax.tree.map(lambda value: jnp.asarray(value, dtype), prior)
    scale_prior = _ScalePrior(pairs, pairs.trials.astype(dtype), num_stimuli, prior.fixed_scale_sd)
    total_information = scale_prior.information.sum() / 2
    context = TermContext(
        prior, num_stimuli, num_observers, total_information, scale_prior.mean_weights
    )
    enabled_terms = get_enabled_terms(terms)
    variables: Variables = {}
    for term in enabled_terms:
        variables |= term.declare_variables(context)

    def compute_gain(position: Position) -> Array | int:
        return math.prod(term.compute_gain(position) for term in enabled_terms)

    def compute_params(position: Position) -> Params:
        scale = scale_prior.center(position["scale"])
        return constrain_terms(scale, enabled_terms, position, context, compute_gain(position))

    def compute_group_params(position: Position) -> Params:
        return marginalize_terms(compute_params(position), enabled_terms, compute_gain(position))

    def compute_log_density(position: Position) -> Array:
        penalty = scale_prior.compute_penalty(position["scale"])
        penalty += compute_penalty(variables, position)
        return log_likelihood(compute_params(position), pairs, link=terms.link) - penalty / 2

    def draw_from_prior(key: PRNGKeyArray) -> Position:
        scale_key, *variable_keys = jax.random.split(key, 1 + len(variables))
        position = {"scale": scale_prior.draw(scale_key)}
        for variable_key, (name, variable) in zip(variable_keys, variables.items(), strict=True):
            noise = jax.random.normal(variable_key, variable.shape, dtype)
            position[name] = noise * variable.sd + variable.mean
        return position

    start = {"scale": jnp.zeros(num_stimuli, dtype)}
    curvature = {"scale": scale_prior.information}
    for name, variable in variables.items():
        start[name] = jnp.full(variable.shape, variable.mean, dtype)
        curvature[name] = jnp.full(variable.shape, variable.curvature, dtype)
    return Posterior(
        start, curvature, compute_log_density, compute_params, compute_group_params, draw_from_prior
    )
