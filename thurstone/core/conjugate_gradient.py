"""Many Case V fits of one design at once, by nonlinear conjugate gradients.

Without further terms, the loss is a sum over rows of a convex function of each row's difference.
A step then takes one gather and one scatter, and the program compiles several times faster than
Newton's method on the whole posterior. Fits lie along the last axis, where they vectorise.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from thurstone.core.arrays import Pairs, split_ties
from thurstone.core.link_formulas import compute_loss_derivatives
from thurstone.core.links import JAX_BACKEND
from thurstone.settings import Link

StimulusValues = Float[Array, "stimuli fits"]
RowValues = Float[Array, "rows fits"]

_MAX_UNBLOCKED_ROWS = 256
_BLOCK_ROWS = 64


class _SolverState(NamedTuple):
    scale: StimulusValues
    difference: RowValues
    direction: StimulusValues
    gradient: StimulusValues
    decrement: Float[Array, "#stimuli fits"]
    converged: Bool[Array, "#stimuli fits"]
    num_steps: Array


def compute_row_derivatives(
    difference: RowValues, pairs: Pairs, row_precision: Float[Array, "rows 1"], link: Link
) -> tuple[RowValues, RowValues]:
    """Computes the first and second derivatives of each row's negative log posterior."""
    return compute_loss_derivatives(difference, split_ties(pairs), row_precision, link, JAX_BACKEND)


def _reduce_rows(reduce_fn: Callable[..., Array], values: RowValues) -> Float[Array, " fits"]:
    """Reduces over rows in blocks, because a CPU vectorises a short last axis poorly."""
    num_rows, num_fits = values.shape
    if num_rows <= _MAX_UNBLOCKED_ROWS:
        return reduce_fn(values, 0)
    blocks = values.reshape(-1, math.gcd(num_rows, _BLOCK_ROWS), num_fits)
    return reduce_fn(reduce_fn(blocks, 0), 0)


def minimize_cg(
    pairs: Pairs,
    row_precision: Float[Array, "rows 1"],
    start: StimulusValues,
    precondition_fn: Callable[[StimulusValues], StimulusValues],
    *,
    link: Link,
    tolerance: float,
    max_steps: ArrayLike,
    component: Int[Array, " stimuli"] | None = None,
) -> tuple[StimulusValues, Bool[Array, "stimuli fits"]]:
    """Finds the Case V posterior mode of each column of counts.

    Args:
        pairs: The design, with counts of shape `[rows, fits]`.
        row_precision: The prior precision of each row's difference.
        start: The initial scale values.
        precondition_fn: Multiplies gradients by an approximate inverse Hessian.
        link: `probit` or `logit`.
        tolerance: The bound on the preconditioned gradient, in JNDs. The raw gradient must be
            within ten times that, because a preconditioner from other counts overestimates the
            curvature of rows that became unanimous.
        max_steps: The iteration limit.
        component: Each stimulus's connected component. Each component gets its own step sizes.

    Returns:
        The uncentred modes, and whether each value converged.
    """
    pair_indices = jnp.stack([pairs.first, pairs.second])
    first_indices = pair_indices[0]

    def compute_differences(values: StimulusValues) -> RowValues:
        first, second = (values.at[side].get(mode="promise_in_bounds") for side in pair_indices)
        return first - second

    def reduce_by_component(
        operation: Literal["sum", "max"], values: Array, stimulus_indices: Any = slice(None)
    ) -> Float[Array, "#stimuli fits"]:
        """Reduces `values`, which belong to `stimulus_indices`, within each component."""
        # Without the barrier, XLA fuses the elementwise operations into a slower library call.
        values = jax.lax.optimization_barrier(values)
        if component is None:
            return _reduce_rows(getattr(jnp, operation), values)[None]
        segment_fn = getattr(jax.ops, f"segment_{operation}")
        return segment_fn(values, component[stimulus_indices], len(component))[component]

    def should_continue(state: _SolverState) -> Array:
        return ~state.converged.all() & (state.num_steps < max_steps)

    def iterate(state: _SolverState) -> _SolverState:
        slope, curvature = compute_row_derivatives(state.difference, pairs, row_precision, link)
        slope = jax.lax.optimization_barrier(slope)
        (gradient,) = jax.linear_transpose(compute_differences, start)(slope)
        preconditioned = precondition_fn(gradient)
        decrement = reduce_by_component("sum", gradient * preconditioned)

        # The Polak-Ribière coefficient, clipped at 0, restarts the search when progress stalls.
        overlap = reduce_by_component("sum", state.gradient * preconditioned)
        beta = (decrement - overlap) / state.decrement
        is_active = ~state.converged & (decrement > 0)
        direction = jnp.where(is_active & (beta > 0), beta * state.direction, 0) - preconditioned

        row_direction = compute_differences(direction)
        line_slope = reduce_by_component("sum", gradient * direction)
        line_curvature = reduce_by_component("sum", curvature * row_direction**2, first_indices)
        step_size = -line_slope / line_curvature
        # A Newton step overshoots where the loss is nearly linear, so no row moves over 1 JND.
        max_step_size = 1 / reduce_by_component("max", jnp.abs(row_direction), first_indices)
        step_size = jnp.where(is_active, step_size.clip(-max_step_size, max_step_size), 0)
        row_step_size = step_size if component is None else step_size[first_indices]

        error = jnp.maximum(jnp.abs(preconditioned), jnp.abs(gradient) / 10)
        return _SolverState(
            scale=state.scale + step_size * direction,
            difference=state.difference + row_step_size * row_direction,
            direction=direction,
            gradient=gradient,
            decrement=decrement,
            converged=state.converged | (reduce_by_component("max", error) < tolerance),
            num_steps=state.num_steps + 1,
        )

    per_component = start[:1] if component is None else start
    initial = _SolverState(
        scale=start,
        difference=compute_differences(start),
        direction=jnp.zeros_like(start),
        gradient=jnp.zeros_like(start),
        decrement=jnp.full_like(per_component, jnp.inf),
        converged=jnp.zeros_like(per_component, bool),
        num_steps=jnp.array(0),
    )
    final = jax.lax.while_loop(should_continue, iterate, initial)
    return final.scale, final.converged & jnp.isfinite(final.scale)
