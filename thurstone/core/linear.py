"""One linear predictor for every task, and the likelihood of the responses given it.

A presentation is a stimulus in a context: its group, its observer and any covariates. A sparse
design matrix maps coefficients to the presentations' values, in JNDs. A row of responses has a slot
for each presentation that it shows.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from thurstone.core.arrays import Pairs, Params
from thurstone.core.likelihood import compute_log_probabilities_at
from thurstone.core.terms.base import LogProbabilities
from thurstone.settings import LOGITS_PER_JND, Link, Task

# The weights of the slots in the tasks that have one predictor per row. The four stimuli of a
# difference of differences have √2 times the noise of a pair, whose standard deviation is 1 JND.
SLOT_WEIGHTS: dict[Task, np.ndarray] = {
    "pairs": np.array([1.0, -1.0]),
    "differences": np.array([1.0, -1.0, -1.0, 1.0]) / math.sqrt(2),
}
# Far below any utility, and finite so that derivatives are.
_ABSENT_UTILITY = -1e4
# 48 JNDs below a ranking's highest stimulus. Lower weights would underflow in float32.
_MIN_LOG_WEIGHT = -80.0
_MAX_UNROLLED_ROWS = 4


class DesignMatrix(NamedTuple):
    """A sparse matrix with a row per presentation, each padded to the same number of entries."""

    columns: Int[ArrayLike, "entries presentations"]
    weights: Float[ArrayLike, "entries presentations"]


class Responses(NamedTuple):
    """Rows of responses. Padding has no counts.

    Attributes:
        presentations: What each slot shows, in the order of `Comparisons.stimuli`.
        pairs: The counts, the observer, and the stimuli of the first two slots.
        num_shown: For rankings and best-worst choices, the number of slots in use.
        num_ranked: For rankings, the number of leading slots whose order was given.
    """

    presentations: Int[ArrayLike, "slots rows"]
    pairs: Pairs
    num_shown: Int[ArrayLike, " rows"] | None = None
    num_ranked: Int[ArrayLike, " rows"] | None = None


def compute_predictors(
    coefficients: Float[Array, " columns"], design: DesignMatrix, responses: Responses, task: Task
) -> Float[Array, "predictors rows"]:
    """Computes each row's one difference or, for a choice from a set, each slot's value."""
    values = _sum_rows(design.weights * gather(coefficients, design.columns))
    slot_values = gather(values, responses.presentations)
    if task not in SLOT_WEIGHTS:
        return slot_values
    weights = SLOT_WEIGHTS[task].astype(values.dtype)
    return _sum_rows(weights[:, None] * slot_values)[None]


def compute_log_probabilities(
    predictors: Float[Array, "predictors rows"],
    params: Params,
    responses: Responses,
    task: Task,
    link: Link,
) -> LogProbabilities:
    """Applies the terms and the link. For a choice from a set, `first` is the observed order."""
    if task in SLOT_WEIGHTS:
        return compute_log_probabilities_at(predictors[0], params, responses.pairs, link)
    slots = jnp.arange(len(predictors))[:, None]
    is_shown = slots < responses.num_shown
    utilities = LOGITS_PER_JND * predictors
    if task == "rankings":
        # Plackett-Luce: each rank is a choice among the stimuli that remain.
        maximum = jnp.where(is_shown, utilities, _ABSENT_UTILITY).max(axis=0)
        utilities = jnp.maximum(utilities - jax.lax.stop_gradient(maximum), _MIN_LOG_WEIGHT)
        weights = jnp.exp(jnp.where(is_shown, utilities, _ABSENT_UTILITY))
        is_remaining = np.triu(np.ones((len(slots), len(slots)), weights.dtype))
        totals = jnp.matmul(is_remaining, weights, precision="highest")
        is_ranked = slots < responses.num_ranked
        log_choices = utilities - jnp.log(jnp.where(is_ranked, totals, 1))
        log_probability = jnp.where(is_ranked, log_choices, 0).sum(axis=0)
    else:
        # The best is chosen from all, and then the worst from the rest.
        best = jax.nn.log_softmax(jnp.where(is_shown, utilities, _ABSENT_UTILITY), axis=0)[0]
        worst = jax.nn.log_softmax(jnp.where(is_shown, -utilities, _ABSENT_UTILITY)[1:], axis=0)[0]
        log_probability = best + worst
    return LogProbabilities(log_probability, None, jnp.zeros_like(log_probability))


def _sum_rows(matrix: Array) -> Array:
    """Sums over the first axis. Unlike a reduction, a few additions fuse with their inputs."""
    return sum(matrix[1:], matrix[0]) if len(matrix) <= _MAX_UNROLLED_ROWS else matrix.sum(axis=0)


def gather(values: Array, indices: ArrayLike) -> Array:
    """Computes `values[indices]` without checking or wrapping the indices."""
    return values.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
