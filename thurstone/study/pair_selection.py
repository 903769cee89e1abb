"""Selects the pairs that are expected to be most informative."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from thurstone.core import Pairs, Prior
from thurstone.core.links import probit
from thurstone.data.comparisons import Comparisons, check_comparisons
from thurstone.data.graph import find_components
from thurstone.data.schedule import Trials, shuffle_sides
from thurstone.errors import InputError, Parameter, check_integer, check_seed, format_names
from thurstone.solvers.approximation import approximate_posterior

MAX_STIMULI = 1_000
MAX_COUNT = 10_000
_DISTANCES = np.linspace(0, 8, 161)
# The weight of the point fit's bias in a pair's gain. At 1 the current bias would count in full,
# though later batches reduce it too. It was tuned on other simulations than the documented ones.
_BIAS_WEIGHT = 0.5
# One trial's Fisher information is nearly a Gaussian of this variance in the distance.
_INFORMATION_VARIANCE = 1.3
_INITIAL_PRIOR_VARIANCE = 4.0
_NUM_EM_ITERATIONS = 3

Matrix = Float[np.ndarray, "stimuli stimuli"]
Mask = Bool[np.ndarray, "stimuli stimuli"]


class _LaplacePosterior(NamedTuple):
    """The Laplace approximation under a prior whose variance is estimated from the responses.

    Attributes:
        scale: The posterior mode.
        posterior_covariance: The covariance under that prior.
        fit_covariance: The covariance of the point fit under the weak prior.
        prior_gradient: Of the negative log-prior at the mode. The point fit lacks this term, so
            its bias is `fit_covariance @ prior_gradient`.
    """

    scale: Float[np.ndarray, " stimuli"]
    posterior_covariance: Matrix
    fit_covariance: Matrix
    prior_gradient: Float[np.ndarray, " stimuli"]


def next_pairs(
    labels: Sequence[str],
    data: Comparisons | None = None,
    *,
    count: int | None = None,
    allowed: Any = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Selects the batch of pairs that most reduces the scale's expected error, under Case V.

    Until the comparison graph is connected, each pair joins two of its components. No pair recurs
    in a batch before every allowed pair has been used.

    Args:
        labels: All stimuli, including those not yet shown.
        data: The responses so far, of one group.
        count: The number of pairs; by default the number of stimuli.
        allowed: Booleans for the pairs that may be shown: a symmetric or triangular matrix in the
            order of `labels`, or a DataFrame with the labels on both axes.
        seed: Breaks ties between equally informative pairs, and assigns the sides.

    Returns:
        The columns `first` and `second`, with the most informative pair in the first row.

    Raises:
        InputError: If `labels` has duplicates or lacks a stimulus of `data`, or if `allowed` is
            malformed or cannot connect the stimuli.

    Example:
        >>> thurstone.next_pairs(["a", "b", "c"], count=2).shape
        (2, 2)
    """
    index = pd.Index([str(label) for label in labels])
    if not 2 <= len(index) <= MAX_STIMULI:
        raise InputError(
            Parameter("labels"), f" must have 2 to {MAX_STIMULI:,} entries, got {len(index):,}."
        )
    if index.has_duplicates:
        raise InputError(Parameter("labels"), f" has {index[index.duplicated()][0]!r} twice.")
    count = len(index) if count is None else count
    check_integer("count", count, 1, MAX_COUNT)
    check_seed(seed)
    wins = _build_win_matrix(data, index)
    mask = None if allowed is None else _parse_mask(allowed, index)
    pairs = select_pairs(wins, count, np.random.default_rng(seed), mask)
    return pd.DataFrame(index.to_numpy()[pairs], columns=["first", "second"])


def select_pairs(
    wins: Matrix, count: int, rng: np.random.Generator, allowed: Mask | None = None
) -> Trials:
    """`next_pairs` for validated input, where `wins[i, j]` is how often i was chosen over j.

    The selection is greedy: each pair most reduces the point fit's expected squared error, in a
    Laplace approximation that includes the pairs before it. Close pairs reduce the variance most,
    but alone they inflate the scale's range by a quarter, so the error includes that bias.
    """
    num_stimuli = len(wins)
    winners, losers = np.nonzero(wins)
    first, second = np.nonzero(np.triu(np.ones_like(wins) if allowed is None else allowed, 1))
    reachable = find_components(np.append(winners, first), np.append(losers, second), num_stimuli)
    if not first.size or reachable.any():
        raise InputError("The pairs in ", Parameter("allowed"), " cannot connect all stimuli.")

    def compute_differences(values: np.ndarray) -> np.ndarray:
        return values[first] - values[second]

    def compute_difference_variances(matrix: Matrix) -> np.ndarray:
        return matrix.diagonal()[first] + matrix.diagonal()[second] - 2 * matrix[first, second]

    posterior = _fit_posterior(wins)
    covariance = posterior.fit_covariance
    noise_variance = _compute_noise_variance(
        compute_differences(posterior.scale),
        compute_difference_variances(posterior.posterior_covariance),
    )
    # For a pair with design vector x and covariance C, these are noise + x'Cx and |Cx|².
    predictive_variance = noise_variance + compute_difference_variances(covariance)
    squared_norm = compute_difference_variances(covariance @ covariance)

    component = find_components(winners, losers, num_stimuli)
    jitter = 1 + 1e-3 * rng.random(len(first))
    is_used = np.zeros(len(first), bool)
    selected = []
    for _ in range(count):
        if is_used.all():
            is_used[:] = False
        bias = _BIAS_WEIGHT * covariance @ posterior.prior_gradient
        pair_bias = compute_differences(bias)
        variance_term = squared_norm * (1 - pair_bias**2 / predictive_variance)
        bias_term = 2 * pair_bias * compute_differences(covariance @ bias)
        gain = (variance_term + bias_term) / predictive_variance
        is_connected = not np.ptp(component)
        is_excluded = is_used if is_connected else component[first] == component[second]
        best = np.where(is_excluded, -np.inf, jitter * gain).argmax()
        selected.append((first[best], second[best]))
        is_used[best] = True
        component[component == component[second[best]]] = component[first[best]]

        # The Sherman-Morrison update, C - uu', and its effect on both quantities of every pair.
        update = covariance[first[best]] - covariance[second[best]]
        update /= np.sqrt(predictive_variance[best])
        pair_update = compute_differences(update)
        cross_term = 2 * covariance @ update - (update @ update) * update
        predictive_variance -= pair_update**2
        squared_norm -= pair_update * compute_differences(cross_term)
        covariance -= np.outer(update, update)
    return shuffle_sides(np.array(selected), rng)


def _build_win_matrix(data: Comparisons | None, labels: pd.Index) -> Matrix:
    wins = np.zeros((len(labels), len(labels)))
    if data is None:
        return wins
    check_comparisons(data)
    if len(data.group_names) > 1:
        raise InputError(Parameter("data"), f" must have one group, got {len(data.group_names)}.")
    if unknown := [label for label in data.labels if label not in labels]:
        raise InputError(
            "The data has stimuli that ", Parameter("labels"), f" lacks: {format_names(unknown)}."
        )
    indices = labels.get_indexer(pd.Index(data.labels))
    wins[np.ix_(indices, indices)] = data.wins().toarray()
    return wins


def _parse_mask(allowed: Any, labels: pd.Index) -> Mask:
    if isinstance(allowed, pd.DataFrame):
        allowed = allowed.rename(index=str, columns=str).reindex(index=labels, columns=labels)
    values = np.asarray(allowed)
    size = len(labels)
    if values.shape != (size, size) or not np.isin(values, (0, 1)).all():
        raise InputError(Parameter("allowed"), f" must hold booleans for {size} × {size} stimuli.")
    mask = values.astype(bool)
    is_triangular = not (np.triu(mask, 1).any() and np.tril(mask, -1).any())
    if not is_triangular and (mask != mask.T).any():
        row, column = labels[np.argwhere(mask & ~mask.T)[0]]
        raise InputError(
            Parameter("allowed"), f" permits {row!r} with {column!r}, but forbids the reverse."
        )
    return mask | mask.T


@cache
def _tabulate_information() -> Float[np.ndarray, " distances"]:
    """Returns one trial's Fisher information about its difference, at each of `_DISTANCES`."""

    @jax.jit
    def compute_slopes(distances: jax.Array) -> tuple[jax.Array, jax.Array]:
        _, slopes = jax.jvp(probit, (distances,), (jax.numpy.ones_like(distances),))
        return slopes

    with jax.enable_x64(True):
        win_slope, loss_slope = jax.device_get(compute_slopes(_DISTANCES))
    return -win_slope * loss_slope


def _compute_noise_variance(distances: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Returns the inverse of a trial's information, averaged over its uncertain distance."""
    broadening = np.sqrt(1 + variances / _INFORMATION_VARIANCE)
    information = np.interp(np.abs(distances) / broadening, _DISTANCES, _tabulate_information())
    return broadening / information


def _fit_posterior(wins: Matrix) -> _LaplacePosterior:
    num_stimuli = len(wins)
    # With a row for every pair, shown or not, one compiled program serves the whole study.
    first, second = np.triu_indices(num_stimuli, 1)
    pairs = Pairs(first, second, wins[first, second], np.zeros(len(first)), wins[second, first])
    next_variance = _INITIAL_PRIOR_VARIANCE
    for _ in range(_NUM_EM_ITERATIONS):
        prior_variance = next_variance
        scale, precision = approximate_posterior(pairs, num_stimuli, prior_variance)
        covariance = np.linalg.inv(precision)
        next_variance = np.mean(scale**2 + covariance.diagonal())
    precision_change = min(Prior().fixed_scale_sd ** -2 - 1 / prior_variance, 0)
    fit_covariance = np.linalg.inv(precision + precision_change * np.eye(num_stimuli))
    return _LaplacePosterior(scale, covariance, fit_covariance, scale / prior_variance)
