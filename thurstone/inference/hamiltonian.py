"""The compiled program that advances one Markov chain over a whitened linear model.

The whitened posterior is nearly standard normal. The integrator follows that part exactly, as a
rotation, and only the remainder limits the step size (Shahbaba et al. 2014).
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from thurstone.core.linear_posterior import LinearInputs, LinearPosterior, LinearSpec
from thurstone.formatting.records import SamplerName
from thurstone.inference.preconditioning import Preconditioner, transform_noise

# A chain starts with this log-density, and so accepts its first short move. That saves compiling
# the density a second time.
UNKNOWN_LOG_DENSITY = -1e30
_FIRST_STEP_SIZE = 0.03
# In radians of the rotation. From 0.8, NUTS's trajectories can complete a turn without noticing.
_MAX_STEP_SIZES = {"NUTS": 0.7, "HMC": 1.4}
_MAX_STEPS = 512
# For each stage of a step, the proportion of the remainder's force that acts before the rotation.
# Two stages are nearly Simpson's rule, and repay their cost with many variables.
_KICK_WEIGHTS = {"NUTS": (0.5,), "HMC": (0.36, 0.64)}


class Tuning(NamedTuple):
    """What all chains share.

    Attributes:
        mean: With `sd`, the affine map from a chain's position to the preconditioner's input.
        duration: For HMC, a trajectory's mean length in radians.
    """

    mean: Any
    sd: Any
    duration: Any
    target_acceptance: Any


class ChainState(NamedTuple):
    """A chain's position in standardised variables, and its step size."""

    position: Any
    log_density: Any
    gradient: Any
    log_step_size: Any


class Segment(NamedTuple):
    """Consecutive draws, as standardised variables and as the model's own."""

    standardized: Any
    positions: dict[str, Any]
    stats: dict[str, Any]


@partial(jax.jit, static_argnums=(0, 1))
def advance_chain(
    spec: LinearSpec,
    sampler: SamplerName,
    inputs: LinearInputs,
    preconditioner: Preconditioner,
    tuning: Tuning,
    state: ChainState,
    learning_rates: Array,
    key_data: Array,
) -> tuple[ChainState, Segment]:
    """Takes a draw per learning rate, which is the gain of a search for the log step size."""
    # Not a module-level import: before Python 3.15 that is eager, and fitting needs no BlackJAX.
    blackjax = import_module("blackjax")
    posterior = LinearPosterior(spec, inputs)

    def compute_log_density(standardized: Array) -> Array:
        noise = tuning.mean + tuning.sd * standardized
        position, log_determinant = transform_noise(preconditioner, noise)
        return posterior.compute_log_density(position) + log_determinant

    def take_draw(state: ChainState, arguments: tuple) -> tuple[ChainState, Segment]:
        learning_rate, key, jitter = arguments
        step_size = jnp.exp(state.log_step_size)
        is_first = state.log_density == UNKNOWN_LOG_DENSITY
        start = blackjax.mcmc.hmc.HMCState(*state[:3])
        integrator = partial(_build_split_integrator, _KICK_WEIGHTS[sampler])
        # Only HMC has a duration, which it divides evenly.
        duration = jitter * tuning.duration
        num_steps = jnp.ceil(duration / step_size).clip(1, _MAX_STEPS)
        used_step_size = (
            step_size if sampler == "NUTS" else jnp.minimum(duration / num_steps, step_size)
        )
        used_step_size = jnp.where(is_first, _FIRST_STEP_SIZE, used_step_size)
        common = (key, start, compute_log_density, used_step_size, jnp.ones_like(state.position))
        if sampler == "NUTS":
            end, info = blackjax.nuts.build_kernel(integrator)(*common)
        else:
            end, info = blackjax.hmc.build_kernel(integrator)(*common, num_steps.astype(jnp.int32))
        stats = {
            "diverging": info.is_divergent,
            "energy": info.energy,
            "n_steps": info.num_integration_steps,
            "acceptance_rate": info.acceptance_rate,
            "step_size": step_size,
        }
        error = info.acceptance_rate - tuning.target_acceptance
        log_step_size = jnp.minimum(
            state.log_step_size + learning_rate * error, jnp.log(_MAX_STEP_SIZES[sampler])
        )
        position, _ = transform_noise(preconditioner, tuning.mean + tuning.sd * end.position)
        state = ChainState(end.position, end.logdensity, end.logdensity_grad, log_step_size)
        return state, Segment(end.position, position, stats)

    keys = jax.random.wrap_key_data(key_data, impl="rbg")
    # The keys' bits are random, and so also give each trajectory a length of 0.6 to 1.4.
    jitters = 0.6 + 0.8 * key_data[:, 0].astype(learning_rates.dtype) / 2.0**32
    return jax.lax.scan(take_draw, state, (learning_rates, keys, jitters))


def _build_split_integrator(
    kick_weights: tuple[float, ...], log_density_fn: Callable[[Array], Array], _: Any
) -> Callable:
    """Builds a symplectic integrator with BlackJAX's interface, for a mass matrix of 1."""
    value_and_gradient_fn = jax.value_and_grad(log_density_fn)
    num_stages = len(kick_weights)

    def take_step(state: Any, step_size: Array) -> Any:
        angle = step_size / num_stages
        cosine, sine = jnp.cos(angle), jnp.sin(angle)

        def take_stage(state: Any, weight: Array) -> tuple[Any, None]:
            position, momentum, _, gradient = state
            momentum += weight * angle * (gradient + position)
            position, momentum = (
                cosine * position + sine * momentum,
                cosine * momentum - sine * position,
            )
            log_density, gradient = value_and_gradient_fn(position)
            momentum += (1 - weight) * angle * (gradient + position)
            return type(state)(position, momentum, log_density, gradient), None

        # A loop compiles the gradient once.
        return jax.lax.scan(take_stage, state, jnp.array(kick_weights, angle.dtype))[0]

    return take_step
