"""The tests that all stimuli are equal, and that their σ are."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse import coo_array, csr_array, hstack
from scipy.special import chdtrc, chdtri, fdtrc, fdtri, ndtri

from thurstone.data.comparisons import Comparisons
from thurstone.data.graph import build_incidence_matrix
from thurstone.inference.design_classes import is_chain
from thurstone.inference.intervals import ALPHA, IntervalBounds
from thurstone.solvers.base import Mode
from thurstone.solvers.hierarchical import HierarchicalPosterior
from thurstone.solvers.problem import Problem

_NUM_FLIP_BATCHES = 20
_FLIP_BATCH_SIZE = 100
_MIN_PROBABILITY = 1e-9


class EqualityTest(NamedTuple):
    """A test that all stimuli are equal. If it rejects, `min_ndl` is a positive lower limit."""

    p_value: float
    min_ndl: float


class _TestResult(NamedTuple):
    """A p-value, and the statistic divided by its critical value."""

    p_value: float
    relative_statistic: float


def reconcile_ndl_bounds(
    bounds: IntervalBounds,
    estimate: float,
    test: EqualityTest,
    *,
    is_unbounded: bool,
    alpha: float = ALPHA,
) -> IntervalBounds:
    """Returns limits that contain `estimate`, and exclude 0 exactly if `test` rejects."""
    low = max(bounds.low, test.min_ndl) if test.p_value < alpha else 0.0
    low = np.minimum(low, estimate)
    high = np.maximum(bounds.high, math.inf if is_unbounded else estimate)
    return IntervalBounds(low, np.clip(bounds.center, low, high), high)


def compute_population_ndl_bounds(
    posterior: HierarchicalPosterior, alpha: float = ALPHA
) -> IntervalBounds:
    """Computes posterior quantiles of the NDL.

    The lower limit is at `alpha` / 10. Few responses cross between two clusters, so their
    likelihood is flat above some distance, and the prior there raises the quantiles.
    """
    return IntervalBounds(*posterior.compute_range_quantiles([alpha / 10, 0.5, 1 - alpha / 2]))


def run_population_test(posterior: HierarchicalPosterior, alpha: float = ALPHA) -> EqualityTest:
    """Tests for a population without width, by the ratio of marginal likelihoods.

    At this boundary χ²(1) rejects 2.5% of true hypotheses, as one limit of a 95% interval does.
    """
    p_value = float(chdtrc(1, 2 * max(posterior.log_likelihood_ratio, 0)))
    return EqualityTest(p_value, float(compute_population_ndl_bounds(posterior, alpha).low))


def run_score_test(
    data: Comparisons, *, by_observer: bool, position: bool, alpha: float = ALPHA
) -> EqualityTest:
    """Tests that no stimulus is chosen more often than another.

    The score test must be confirmed by a test of the stimuli's win margins, which adaptive
    pairing does not inflate, and with `by_observer` by an F test against the variation between
    observers. With `position`, the mean advantage of being first is removed.
    """
    first_wins, _, second_wins = data.counts.T
    decided = first_wins + second_wins
    margin = first_wins - second_wins
    if not decided[data.first != data.second].any():
        return EqualityTest(1.0, 0.0)
    if position:
        margin = margin - decided * margin.sum() / decided.sum()

    size = len(data.labels)
    first, second = data.first.astype(np.int64), data.second
    stimulus_margins = np.bincount(first, margin, size) - np.bincount(second, margin, size)
    trials = np.bincount(first * size + second, decided, size**2).reshape(size, size)
    score_covariance = np.diag(trials.sum(axis=0) + trials.sum(axis=1)) - trials - trials.T
    eigenvalues, eigenvectors = np.linalg.eigh(score_covariance)
    is_nonzero = eigenvalues > 1e-9 * eigenvalues[-1]
    whitening = eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])
    scores = stimulus_margins @ whitening
    statistic = scores @ scores
    results = [_run_chi_square_test(statistic, len(scores), alpha)]
    # In a chain, the margins of all but the two ends cancel.
    if not is_chain(data):
        results.append(_run_margin_test(stimulus_margins, score_covariance, alpha))
    if by_observer:
        fitted = whitening @ scores
        residual = margin - decided * (fitted[first] - fitted[second])
        indices = (np.tile(data.observer, 2), np.append(first, second))
        residual_by_observer = coo_array(
            (np.append(residual, -residual), indices), (len(data.observers), size)
        )
        results.append(_run_anova(statistic, residual_by_observer @ whitening, alpha))

    # The range is at least the root mean square difference, less the part that noise explains.
    rms_difference = math.sqrt(math.pi / 2 * statistic / data.counts.sum())
    relative_statistic = max(min(result.relative_statistic for result in results), 1)
    min_ndl = rms_difference * (1 - relative_statistic**-0.5)
    return EqualityTest(max(result.p_value for result in results), min_ndl)


def run_sigma_sign_flip_test(problem: Problem, null_mode: Mode) -> float:
    """Computes the p-value of equal σ, with observers as the independent units.

    Each observer's score for the log σ, less its projection on the scale's scores, has its sign
    flipped at random (Hemerik, Goeman and Finos 2020). `null_mode` is the fit with equal σ.
    """
    design = problem.design
    first_win, tie, _ = null_mode.probabilities.T
    mean = np.clip(first_win + tie / 2, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    deviate = ndtri(mean)
    slope = np.exp(-(deviate**2) / 2) / math.sqrt(2 * math.pi)
    residual_weight = slope / (mean * (1 - mean))
    information = design.counts.sum(axis=0) * slope * residual_weight

    first, second = design.pair_indices
    nuisance = build_incidence_matrix(first, second, design.num_labels)
    sigma_covariates = abs(nuisance) * deviate[:, None]
    if problem.spec.terms.position:
        nuisance = hstack([nuisance, np.ones((len(mean), 1))], format="csr")
    weighted_nuisance = (nuisance * information[:, None]).T
    projection = np.linalg.pinv((weighted_nuisance @ nuisance).toarray(), 1e-10, hermitian=True)
    coefficients = projection @ (weighted_nuisance @ sigma_covariates).toarray()

    cell_scores = (residual_weight * (np.array([[1], [0.5], [0]]) - mean)).ravel()
    cells = np.arange(len(cell_scores))
    row_scores = design.counts_by_observer @ csr_array((cell_scores, (cells, cells % len(mean))))
    scores = (row_scores @ sigma_covariates).toarray() - (row_scores @ nuisance) @ coefficients
    statistic = (scores.sum(axis=0) ** 2).sum()

    # A fixed seed makes the p-value a function of the data.
    rng = np.random.default_rng(0)
    num_as_large = 0
    for _ in range(_NUM_FLIP_BATCHES):
        signs = rng.choice([-1.0, 1.0], (_FLIP_BATCH_SIZE, len(scores)))
        flipped_statistics = ((signs @ scores) ** 2).sum(axis=1)
        num_as_large += int((flipped_statistics >= statistic * (1 - 1e-9)).sum())
    return (1 + num_as_large) / (1 + _NUM_FLIP_BATCHES * _FLIP_BATCH_SIZE)


def _run_chi_square_test(statistic: float, degrees_of_freedom: float, alpha: float) -> _TestResult:
    p_value = float(chdtrc(degrees_of_freedom, statistic))
    return _TestResult(p_value, statistic / chdtri(degrees_of_freedom, alpha))


def _run_margin_test(
    margins: Float[np.ndarray, " stimuli"],
    covariance: Float[np.ndarray, "stimuli stimuli"],
    alpha: float,
) -> _TestResult:
    """Tests the sum of the squared standardised margins, by Satterthwaite's approximation."""
    has_trials = covariance.diagonal() > 0
    sd = np.sqrt(covariance.diagonal()[has_trials])
    correlation = covariance[np.ix_(has_trials, has_trials)] / np.outer(sd, sd)
    factor = (correlation**2).sum() / len(sd)
    statistic = ((margins[has_trials] / sd) ** 2).sum()
    return _run_chi_square_test(statistic / factor, len(sd) / factor, alpha)


def _run_anova(
    statistic: float, observer_scores: Float[np.ndarray, "observers rank"], alpha: float
) -> _TestResult:
    """Runs a repeated-measures F test, with the degrees of freedom of Huynh and Feldt (1976)."""
    num_observers, rank = observer_scores.shape
    scatter = observer_scores.T @ observer_scores
    total_scatter = np.trace(scatter)
    if total_scatter < 1e-12:
        return _TestResult(0.0, math.inf)
    greenhouse_geisser_df = total_scatter**2 / (scatter**2).sum()
    numerator = num_observers * greenhouse_geisser_df - 2
    denominator = max(num_observers - 1 - greenhouse_geisser_df, 1e-9)
    effect_df = np.clip(numerator / denominator, 1, rank)
    error_df = effect_df * (num_observers - 1)
    f_ratio = statistic / (total_scatter * num_observers / (num_observers - 1))
    p_value = float(fdtrc(effect_df, error_df, f_ratio))
    return _TestResult(p_value, f_ratio / fdtri(effect_df, error_df, 1 - alpha))
