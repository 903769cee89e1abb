"""The two-stage estimator of Wijntjes, Spoiala and de Ridder: a psychometric curve per stimulus.

Each response enters two curves, so the objective is not a likelihood of the data and cannot be
sampled. It has the form of a `Posterior` so that the same code fits and resamples it.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from thurstone.core.arrays import (
    Pairs,
    Params,
    Position,
    compute_pair_differences,
    split_ties,
    sum_by_stimulus,
)
from thurstone.core.links import Tails, probit
from thurstone.core.log_posterior import Posterior
from thurstone.core.penalties import PADDING_WEIGHT, estimate_information
from thurstone.settings import Prior


def compute_classical_scale(
    pairs: Pairs, num_stimuli: int, cap: Float[ArrayLike, ""]
) -> Float[Array, " stimuli"]:
    """Fits the normal deviates of the pairs' proportions by least squares (Mosteller 1951).

    Proportions are clipped to [cap, 1 - cap], where a `cap` of 0 means 1/(2n). Each pair must
    have one row.
    """
    has_trials = pairs.trials > 0
    trials = jnp.where(has_trials, pairs.trials, 1)
    cap = jnp.where(jnp.asarray(cap) > 0, cap, 0.5 / jnp.maximum(trials, 1))
    wins, _ = split_ties(pairs)
    proportions = wins / trials
    deviates = jax.scipy.special.ndtri(jnp.clip(proportions, cap, 1 - cap))

    def apply_design(scale: Array) -> Array:
        return has_trials * compute_pair_differences(scale, pairs)

    transpose_fn = jax.linear_transpose(apply_design, jnp.zeros(num_stimuli, deviates.dtype))

    def apply_normal_matrix(scale: Array) -> Array:
        return transpose_fn(compute_pair_differences(scale, pairs))[0]

    (right_hand_side,) = transpose_fn(deviates)
    scale, _ = jax.scipy.sparse.linalg.cg(apply_normal_matrix, right_hand_side, tol=1e-10)
    return scale


def _evaluate_curves(position: Position, classical: Array, pairs: Pairs) -> list[Tails]:
    """Computes log P(first wins) and log P(second wins) under each of the pair's two curves."""
    bias = position["bias"]
    threshold = jnp.exp(position["log_threshold"])
    return [
        probit((bias[pairs.first] - classical[pairs.second]) / threshold[pairs.first]),
        probit((classical[pairs.first] - bias[pairs.second]) / threshold[pairs.second]),
    ]


def build_two_stage_model(
    pairs: Pairs, num_stimuli: int, prior: Prior, cap: Float[ArrayLike, ""]
) -> tuple[Posterior, Float[Array, " stimuli"]]:
    """Builds the second stage's objective, and returns it with the first stage's scale.

    Stimulus i is chosen over j with probability Φ((bias_i - classical_j) / threshold_i).
    `Params.scale` holds the biases and `Params.sigma` the thresholds. Unless the prior is flat,
    a bias is N(classical, scale_sd²) and a log threshold N(0, 1).
    """
    classical = compute_classical_scale(pairs, num_stimuli, cap)
    is_distinct_pair = pairs.first != pairs.second
    is_compared = sum_by_stimulus(jnp.ones_like(pairs.trials), pairs, num_stimuli) > 0
    bias_precision = jnp.where(is_compared, 1 / prior.fixed_scale_sd**2, PADDING_WEIGHT)
    threshold_precision = bias_precision > 0

    def compute_params(position: Position) -> Params:
        bias = position["bias"]
        return Params(bias - bias.mean(where=is_compared), jnp.exp(position["log_threshold"]))

    def compute_log_density(position: Position) -> Array:
        wins, losses = split_ties(pairs)
        log_likelihood = sum(
            (is_distinct_pair * (wins * log_win + losses * log_loss)).sum()
            for log_win, log_loss in _evaluate_curves(position, classical, pairs)
        )
        bias_penalty = bias_precision * (position["bias"] - classical) ** 2
        threshold_penalty = threshold_precision * position["log_threshold"] ** 2
        return log_likelihood - (bias_penalty + threshold_penalty).sum() / 2

    information = estimate_information(sum_by_stimulus(pairs.trials, pairs, num_stimuli))
    start = {"bias": classical, "log_threshold": jnp.zeros_like(classical)}
    curvature = {"bias": information, "log_threshold": information}
    model = Posterior(start, curvature, compute_log_density, compute_params, compute_params)
    return model, classical


def compute_curve_probabilities(
    position: Position, classical: Float[Array, " stimuli"], pairs: Pairs
) -> Float[Array, "rows 3"]:
    """Computes `probabilities` as the mean of what the two stimuli's curves predict."""
    log_probs = jnp.array(_evaluate_curves(position, classical, pairs))
    first, second = jnp.exp(log_probs).mean(axis=0)
    return jnp.stack([first, jnp.zeros_like(first), second], axis=-1)
