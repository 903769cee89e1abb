"""The properties of a design that select the prior, the intervals and the test."""

__lazy_modules__ = ["scipy.sparse.linalg"]

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import eigsh

from thurstone.data.comparisons import Comparisons
from thurstone.data.indexing import compact_codes
from thurstone.errors import InputError, Parameter
from thurstone.settings import Settings

MAX_HIERARCHICAL_STIMULI = 100_000

# Fewer stimuli say too little about their population.
_MIN_HIERARCHICAL_STIMULI = 8
# From either of these, the responses outweigh both the prior and the selection of the pairs.
_MIN_DENSE_TRIALS_PER_PAIR = 2
_MIN_DENSE_TRIALS_PER_STIMULUS = 100
# Random and adaptive designs have a connectivity above this, unless they are nearly trees.
_MAX_CHAIN_CONNECTIVITY = 0.04
_MIN_REPLICATED_TRIALS = 3
_EIGENVALUE_TOLERANCE = 1e-3


def uses_hierarchical_prior(data: Comparisons, settings: Settings) -> bool:
    """Tests whether `settings` allow the population to be estimated, and `data` needs that.

    Raises:
        InputError: If it does, and has more than `MAX_HIERARCHICAL_STIMULI` stimuli.
    """
    num_stimuli = len(data.labels)
    is_candidate = settings.estimates_population and is_sparse(num_stimuli, data.counts.sum())
    if not is_candidate or is_chain(data):
        return False
    if num_stimuli > MAX_HIERARCHICAL_STIMULI:
        raise InputError(
            f"With few trials per stimulus, the default prior takes up to "
            f"{MAX_HIERARCHICAL_STIMULI:,} stimuli, and the data has {num_stimuli:,}. Pass ",
            Parameter("prior", "weak"),
            ", which gives a usable order but too long a scale.",
        )
    return True


def is_sparse(num_stimuli: int | np.ndarray, num_trials: float | np.ndarray) -> np.ndarray:
    """Tests, for one design or an array of them, whether the stimuli have few trials each."""
    min_dense_trials = np.minimum(
        _MIN_DENSE_TRIALS_PER_PAIR * (num_stimuli - 1), _MIN_DENSE_TRIALS_PER_STIMULUS
    )
    has_few_trials = 2 * num_trials < min_dense_trials * num_stimuli
    return np.asarray(has_few_trials & (num_stimuli >= _MIN_HIERARCHICAL_STIMULI))


def is_chain(data: Comparisons) -> bool:
    """Tests whether stimuli were compared only with their neighbours in an order known before.

    Such stimuli are not exchangeable, and independent priors would shorten their scale. An
    adaptive design differs in that its first rounds are random, which connects the graph well.
    """
    num_stimuli = len(data.labels)
    pair_indices, trials = _count_pair_trials(data)
    num_opponents = 2 * len(trials) / num_stimuli
    if num_opponents >= num_stimuli / 2:
        return False
    directed = csr_array((trials, pair_indices), shape=(num_stimuli, num_stimuli))
    connectivity = _compute_connectivity(directed + directed.T)
    is_replicated = trials.mean() >= _MIN_REPLICATED_TRIALS
    is_elongated = connectivity * num_opponents < 1
    return bool(is_elongated and (is_replicated or connectivity < _MAX_CHAIN_CONNECTIVITY))


def _count_pair_trials(data: Comparisons) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Returns both indices of each compared pair of different stimuli, and its trials."""
    size = len(data.labels)
    lower, upper = np.minimum(data.first, data.second), np.maximum(data.first, data.second)
    keys, pair_index = compact_codes(lower.astype(np.int64) * size + upper, size**2)
    trials = np.bincount(pair_index, data.counts @ np.ones(3) * (lower != upper))
    return np.divmod(keys[trials > 0], size), trials[trials > 0]


def _compute_connectivity(trials: csr_array) -> float:
    """Computes the second smallest eigenvalue of the graph's normalised Laplacian."""
    weights = trials.sum(axis=1) ** -0.5
    normalized = trials * weights * weights[:, None]
    # A fixed start makes the result a function of the data.
    start = np.random.default_rng(0).standard_normal(len(weights))
    eigenvalues = eigsh(
        normalized.tocsr(),
        2,
        which="LA",
        v0=start,
        tol=_EIGENVALUE_TOLERANCE,
        return_eigenvectors=False,
    )
    return float(1 - eigenvalues.min())
