"""Point fits: the posterior's mode, and Laplace's approximation of the evidence."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool, Float

from thurstone.core.arrays import Pairs, Params, Position, sum_by_stimulus
from thurstone.core.log_posterior import (
    CASE5_TERMS,
    SPREAD_NAMES,
    WEAK_PRIOR,
    Posterior,
    posterior,
)
from thurstone.core.newton import Vector, minimize_differentiably
from thurstone.settings import Prior, Terms


class Solution(NamedTuple):
    """The result of `solve`.

    Attributes:
        params: The parameters at the mode, in JNDs. They have no meaning unless `converged`.
        converged: Whether a finite mode was found.
        position: The mode in the unconstrained variables of `posterior`.

    Example:
        >>> params, converged, _ = core.solve(pairs, 6)
    """

    params: Params
    converged: Bool[Array, ""]
    position: Position


class Objective(NamedTuple):
    """A negative log posterior as a function of one vector, with the spreads held fixed."""

    loss_fn: Callable[[Vector], Array]
    start: Vector
    curvature: Vector
    position_fn: Callable[[Vector], Position]

    def precondition(self, gradient: Vector) -> Vector:
        """Divides `gradient` by the estimated diagonal of the Hessian."""
        return gradient / self.curvature


def drop_spreads(position: Position) -> Position:
    """Returns the variables of `position` other than κ and ω."""
    return {name: value for name, value in position.items() if name not in SPREAD_NAMES}


def get_spreads(position: Position) -> Position:
    """Returns those of κ and ω that `position` has."""
    return {name: position[name] for name in SPREAD_NAMES if name in position}


def replace_spreads(position: Position, spread: Float[ArrayLike, ""]) -> Position:
    """Returns `position` with each of its spreads set to `spread`."""
    spreads = get_spreads(position)
    return position | {name: jnp.full_like(value, spread) for name, value in spreads.items()}


def build_objective(model: Posterior, position: Position) -> Objective:
    """Builds the loss that starts at `position` and keeps its spreads."""
    spreads = get_spreads(position)
    start, unravel_fn = ravel_pytree(drop_spreads(position))
    curvature, _ = ravel_pytree(drop_spreads(model.curvature))

    def compute_position(vector: Vector) -> Position:
        return unravel_fn(vector) | spreads

    def compute_loss(vector: Vector) -> Array:
        return -model.log_density_fn(compute_position(vector))

    return Objective(compute_loss, start, curvature, compute_position)


def _is_strongly_connected(pairs: Pairs, num_stimuli: int) -> Bool[Array, ""]:
    """Tests whether a chain of wins leads from every stimulus to every other (Ford 1957)."""
    pair_indices = jnp.stack([pairs.first, pairs.second])
    has_win = jnp.stack([pairs.first_wins, pairs.second_wins]) + pairs.ties > 0
    is_compared = sum_by_stimulus(jnp.ones(pair_indices.shape[1]), pairs, num_stimuli) > 0

    def reaches_all(has_edge: Array) -> Array:
        def expand(state: tuple[Array, Array]) -> tuple[Array, Array]:
            previous, _ = state
            reached = previous.at[pair_indices[::-1]].max(previous[pair_indices] & has_edge)
            return reached, (reached != previous).any()

        is_source = jnp.arange(num_stimuli) == is_compared.argmax()
        reached, _ = jax.lax.while_loop(
            lambda state: state[1], expand, (is_source, jnp.array(True))
        )
        return (reached == is_compared).all()

    return reaches_all(has_win) & reaches_all(has_win[::-1])


def solve(
    pairs: Pairs,
    num_stimuli: int,
    *,
    terms: Terms = CASE5_TERMS,
    prior: Prior = WEAK_PRIOR,
    num_observers: int = 0,
    spread: Float[ArrayLike, ""] = 0.3,
) -> Solution:
    """Finds the most probable parameters of a connected design.

    The result is differentiable in the counts, the prior and `spread`, by implicit
    differentiation. Time and memory per step are linear in rows plus parameters.

    Args:
        pairs: The responses. The fit has the dtype of their counts.
        num_stimuli: The length of the scale. Static under `jit`, like `terms` and
            `num_observers`.
        terms: What to fit besides the scale.
        prior: The scales of the priors, in JNDs. `Prior.none()` gives maximum likelihood.
        num_observers: The number of observers, if `terms.observers` is set.
        spread: κ under `terms.sigma`, ω under `terms.observers`. It is held fixed because its
            joint mode is 0; `thurstone.fit` chooses it by marginal likelihood.

    Returns:
        The mode, with a mean-centred scale in JNDs, and whether it converged.

    Example:
        >>> solution = jax.jit(core.solve, static_argnums=1)(pairs, 6)
        >>> ndl = jnp.ptp(solution.params.scale)
    """
    model = posterior(pairs, num_stimuli, terms=terms, prior=prior, num_observers=num_observers)
    objective = build_objective(model, replace_spreads(model.start, spread))
    start = jax.lax.stop_gradient(objective.start)
    vector, converged = minimize_differentiably(objective.loss_fn, start, objective.precondition)
    position = objective.position_fn(vector)
    # Rounding can stall a diverging fit, which would then pass the convergence test.
    is_bounded = jnp.isfinite(prior.fixed_scale_sd) | _is_strongly_connected(pairs, num_stimuli)
    return Solution(model.params_fn(position), converged & is_bounded, position)


def compute_hessian_products(
    objective: Objective, directions: Float[Array, "count size"]
) -> Float[Array, "count size"]:
    """Multiplies each direction by the Hessian of the loss at `objective.start`."""
    _, product_fn = jax.linearize(jax.grad(objective.loss_fn), objective.start)
    return jax.lax.map(product_fn, directions)


def compute_laplace_correction(model: Posterior, mode: Position) -> Float[Array, ""]:
    """Computes minus half the log-determinant of the Hessian of a model with observers.

    Observers share no deviations, so one Hessian-vector product per stimulus gives every
    observer's diagonal block. The other variables enter through a Schur complement.
    """
    objective = build_objective(model, mode)
    size = len(objective.start)
    dtype = objective.start.dtype
    indices = drop_spreads(objective.position_fn(jnp.arange(size, dtype=dtype)))
    observer_indices = indices.pop("observer_z").astype(int)
    shared_indices = ravel_pytree(indices)[0].astype(int)
    num_stimuli = observer_indices.shape[1]
    num_shared = len(shared_indices)

    directions = jnp.zeros((num_stimuli + num_shared, size), dtype)
    directions = directions.at[jnp.arange(num_stimuli), observer_indices].set(1)
    directions = directions.at[num_stimuli + jnp.arange(num_shared), shared_indices].set(1)
    products = compute_hessian_products(objective, directions)
    stimulus_products, shared_products = jnp.split(products, [num_stimuli])

    observer_blocks = stimulus_products[:, observer_indices].transpose(1, 0, 2)
    cross_blocks = shared_products[:, observer_indices].transpose(1, 2, 0)
    factors = jnp.linalg.cholesky(observer_blocks)
    whitened = jax.scipy.linalg.solve_triangular(factors, cross_blocks, lower=True)
    explained = jnp.einsum("oij,oik->jk", whitened, whitened, precision="highest")
    schur_complement = shared_products[:, shared_indices] - explained
    half_block_log_determinant = jnp.log(jnp.diagonal(factors, axis1=1, axis2=2)).sum()
    return -half_block_log_determinant - jnp.linalg.slogdet(schur_complement)[1] / 2
