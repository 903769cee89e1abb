"""Truncated Newton minimisation with conjugate gradients, which never builds a Hessian."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Vector = Float[Array, " size"]
Operator = Callable[[Vector], Vector]

_MAX_STEPS = 150
_MAX_STEP_SIZE = 4.0
# The inner iteration stops when its preconditioned residual has shrunk by this factor.
_FORCING_TERM = 0.03


class _NewtonState(NamedTuple):
    point: Vector
    loss: Array
    step: Vector
    converged: Array
    num_steps: Array


class _InnerState(NamedTuple):
    step: Vector
    residual: Vector
    direction: Vector
    residual_norm: Array
    num_iterations: Array | int


def _compute_newton_step(
    hessian_fn: Operator, gradient: Vector, precondition_fn: Operator
) -> tuple[Vector, Vector]:
    """Computes an inexact Newton step and its residual. Stops at non-positive curvature."""
    initial_direction = -precondition_fn(gradient)
    initial_norm = -(gradient * initial_direction).sum()

    def should_continue(state: _InnerState) -> Array:
        is_inexact = state.residual_norm > _FORCING_TERM**2 * initial_norm
        return is_inexact & (state.num_iterations < 2 * len(gradient))

    def iterate(state: _InnerState) -> _InnerState:
        product = hessian_fn(state.direction)
        curvature = (state.direction * product).sum()
        is_convex = curvature > 0
        step_size = jnp.where(is_convex, state.residual_norm / curvature, state.num_iterations == 0)
        residual = state.residual - step_size * product
        preconditioned = precondition_fn(residual)
        residual_norm = jnp.where(is_convex, (residual * preconditioned).sum(), 0)
        beta = residual_norm / state.residual_norm
        return _InnerState(
            step=state.step + step_size * state.direction,
            residual=residual,
            direction=preconditioned + beta * state.direction,
            residual_norm=residual_norm,
            num_iterations=state.num_iterations + 1,
        )

    initial = _InnerState(jnp.zeros_like(gradient), -gradient, initial_direction, initial_norm, 0)
    final = jax.lax.while_loop(should_continue, iterate, initial)
    return final.step, final.residual


def minimize_newton(
    loss_fn: Callable[[Vector], Array],
    start: Vector,
    precondition_fn: Operator,
    tolerance: float | None = None,
    max_residual: float = jnp.inf,
) -> tuple[Vector, Bool[Array, ""]]:
    """Finds the local minimum nearest to `start`.

    Args:
        loss_fn: The function to minimise.
        start: The initial point.
        precondition_fn: Multiplies a vector by an approximate inverse Hessian.
        tolerance: The largest component of the final step. By default 4√ε of the dtype.
        max_residual: The largest component of the gradient that the final step may leave. It
            detects a long step in a direction whose curvature the preconditioner overestimates.

    Returns:
        The minimiser, and whether it converged. A loss whose infimum is at infinity keeps taking
        long steps, and so does not converge.
    """
    epsilon = float(jnp.finfo(start.dtype).eps)
    if tolerance is None:
        tolerance = 4 * epsilon**0.5

    def should_continue(state: _NewtonState) -> Array:
        return ~state.converged & (state.num_steps < _MAX_STEPS)

    def iterate(state: _NewtonState) -> _NewtonState:
        point = state.point + state.step
        (loss, gradient), jvp_fn = jax.linearize(jax.value_and_grad(loss_fn), point)
        step, residual = _compute_newton_step(
            lambda vector: jvp_fn(vector)[1], gradient, precondition_fn
        )
        step_size = jnp.abs(step).max()
        step /= jnp.maximum(1, step_size / _MAX_STEP_SIZE)
        has_decreased = loss <= state.loss + 16 * epsilon * jnp.abs(loss)
        is_accepted = has_decreased & jnp.isfinite(loss + step_size)
        converged = (step_size < tolerance) & (jnp.abs(residual).max() <= max_residual)
        num_steps = state.num_steps + 1
        accepted = _NewtonState(point, loss, step, converged, num_steps)
        backtracked = state._replace(step=state.step / 2, num_steps=num_steps)
        return jax.tree.map(lambda a, b: jnp.where(is_accepted, a, b), accepted, backtracked)

    initial = _NewtonState(
        point=start,
        loss=jnp.array(jnp.inf, start.dtype),
        step=jnp.zeros_like(start),
        converged=jnp.array(False),
        num_steps=jnp.array(0),
    )
    final = jax.lax.while_loop(should_continue, iterate, initial)
    return final.point + final.step, final.converged


def minimize_differentiably(
    loss_fn: Callable[[Vector], Array], start: Vector, precondition_fn: Operator
) -> tuple[Vector, Bool[Array, ""]]:
    """Runs `minimize_newton`, with implicit derivatives in whatever `loss_fn` closes over."""
    tolerance = float(jnp.finfo(start.dtype).eps) ** 0.75

    def find_root(_: Operator, initial: Vector) -> tuple[Vector, Array]:
        point, converged = minimize_newton(loss_fn, initial, precondition_fn)
        return point, converged.astype(point.dtype)

    def solve_cg(product_fn: Operator, target: Vector) -> Vector:
        solution, _ = jax.scipy.sparse.linalg.cg(
            product_fn, target, M=precondition_fn, tol=tolerance
        )
        return solution

    def solve_tangent(hessian_fn: Operator, vector: Vector) -> Vector:
        return jax.lax.custom_linear_solve(hessian_fn, vector, solve_cg, symmetric=True)

    point, converged = jax.lax.custom_root(
        jax.grad(loss_fn), start, find_root, solve_tangent, has_aux=True
    )
    return point, converged > 0
