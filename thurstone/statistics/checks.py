"""Checks of a study: the model's fit, the observers and the scale's reliability."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import chdtrc, log_ndtr, ndtr, xlogy

from thurstone.core.arrays import split_ties
from thurstone.core.terms.registry import get_scalar_terms
from thurstone.data.comparisons import Comparisons
from thurstone.data.indexing import split_rows_by_code
from thurstone.data.screening import compute_rt_percentile
from thurstone.errors import InputError, check_seed
from thurstone.formatting.checks_description import (
    build_observer_check_table,
    format_check_findings,
)
from thurstone.formatting.display import Displayable
from thurstone.formatting.json import serialize_checks
from thurstone.formatting.records import ChecksSummary, CheckStatistics
from thurstone.formatting.values import Block
from thurstone.inference.clusters import count_clusters
from thurstone.inference.design_classes import uses_hierarchical_prior
from thurstone.inference.hypothesis_tests import run_population_test
from thurstone.inference.intervals import ALPHA
from thurstone.inference.population import fit_case5_population
from thurstone.inference.results import Fit, Result
from thurstone.inference.validation import is_position_identifiable, validate_model
from thurstone.settings import Settings
from thurstone.solvers.design import CountBatch
from thurstone.solvers.estimation import compute_covariance_factor, find_map_estimate
from thurstone.solvers.factory import create_solver
from thurstone.solvers.refitting import Refitter

_NUM_SPLITS = 50
_MIN_TRIALS_PER_PAIR = 5
_MIN_OBSERVERS_FOR_QUARTILES = 4
_OBSERVER_COLUMNS = (
    "trials",
    "fastest_tenth_ms",
    "first_share",
    "p_side",
    "circular_triads",
    "triads",
    "log_likelihood",
    "outlier_score",
    "infit",
)


@dataclass(frozen=True, eq=False, repr=False)
class Checks(ChecksSummary, Displayable):
    """The result of `thurstone.check`. A value that the data cannot give is `None` or NaN.

    Attributes:
        statistics: `overall` as a named tuple.
        pairs: Each pair's `trials`, the first's `observed` and `predicted` proportion of wins,
            and the signed deviance `residual`.
        observers: Each named observer's `trials`, `fastest_tenth_ms`, `first_share`, `p_side`,
            `circular_triads`, `triads`, `log_likelihood` per trial under the others' scale,
            `outlier_score`, in interquartile ranges below the lower quartile of those, and
            `infit`, the squared residuals over their expectation.

    Example:
        >>> checks = thurstone.check(thurstone.fit(data))
        >>> outliers = checks.observers.query("outlier_score > 1.5").index
    """

    @property
    def overall(self) -> dict[str, Any]:
        """The group's statistics by name.

        They are `deviance`, `df` and `p_fit`; `first_share` and `p_side`; `circular_triads` and
        `triads` of the pooled majorities; Kendall's `agreement`; split-half `reliability`, which a
        sparse design lacks; and `separation_reliability`.
        """
        return self.statistics._asdict()

    def findings(self) -> list[str]:
        """Formats the checks.

        Returns:
            One line for each check that the data allows.

        Example:
            >>> print(*checks.findings(), sep="\\n")
        """
        return format_check_findings(self)

    def to_dict(self) -> dict[str, Any]:
        """Converts the checks to JSON types.

        Returns:
            A group's `checks` in the output of `thurstone scale --checks --json`.

        Example:
            >>> checks.to_dict()["reliability"]
        """
        return serialize_checks(self)

    def _describe(self) -> list[Block]:
        return [self.findings(), build_observer_check_table(self)]


class _GoodnessOfFit(NamedTuple):
    deviance: float
    degrees_of_freedom: int
    p_value: float | None
    pairs: pd.DataFrame


class _TriadCounts(NamedTuple):
    circular_triads: int
    triads: int


def check(result: Fit | Result, *, seed: int = 0) -> Checks:
    """Checks the data behind a result. It excludes no observer.

    The deviance is that of the result's model. The other checks use Case V with the default prior.

    Args:
        result: From `fit`, `bootstrap` or `sample`.
        seed: The seed of the random splits behind the reliability.

    Returns:
        Statistics of the group, of each pair and of each named observer.

    Raises:
        InputError: If `result` is not a result, `seed` is invalid, or the data has over 2,000
            stimuli.

    Example:
        >>> print(thurstone.check(thurstone.fit(data)))
    """
    if not isinstance(result, Fit | Result):
        raise InputError(f"Expected the result of a fit, got {type(result).__name__}.")
    check_seed(seed)
    fit = result.fit
    data = fit.data
    validate_model(data, Settings(), with_intervals=True)
    rng = np.random.default_rng(seed)
    observer_columns: dict[str, np.ndarray] = {}
    with jax.enable_x64(True):
        goodness = _compute_deviance(fit)
        solver = fit.default_solver
        mode = find_map_estimate(solver).mode
        covariance_factor = compute_covariance_factor(solver, mode)
        refitter = Refitter(solver, mode, covariance_factor, rng)
        if uses_hierarchical_prior(data, Settings()):
            # If the pairs depend on the responses, two halves of them are not independent.
            reliability = None
            posterior = fit_case5_population(data, Settings())
            scale = posterior.mean
            stimuli_differ = run_population_test(posterior).p_value < ALPHA
            separation_reliability = posterior.reliability if stimuli_differ else 0.0
        else:
            reliability = _compute_reliability(refitter, int(rng.integers(2**63)))
            scale = mode.group_params.scale[: len(data.labels)]
            separation_reliability = _compute_separation_reliability(scale, covariance_factor)
        observer_columns["infit"] = _compute_infit(data, scale)
        if count_clusters(data) > 1:
            observer_columns["log_likelihood"] = _compute_held_out_log_likelihood(data, refitter)

    first_share = p_side = None
    if data.ordered and data.tie_share < 1 and is_position_identifiable(data):
        first_share, p_side = (float(x[0]) for x in _test_position_bias(data, scale, data.group))
        by_observer = _test_position_bias(data, scale, data.observer)
        observer_columns["first_share"], observer_columns["p_side"] = by_observer
    triad_counts = _count_triads(data.wins())
    statistics = CheckStatistics(
        deviance=goodness.deviance,
        df=goodness.degrees_of_freedom,
        p_fit=goodness.p_value,
        reliability=reliability,
        separation_reliability=separation_reliability,
        circular_triads=triad_counts.circular_triads,
        triads=triad_counts.triads,
        agreement=_compute_agreement(data),
        first_share=first_share,
        p_side=p_side,
    )
    return Checks(statistics, goodness.pairs, _build_observer_table(data, observer_columns))


def _build_observer_table(data: Comparisons, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """Adds the model-free columns to `columns`, and keeps the rows of the named observers."""
    triad_counts = [
        _count_triads(data.select(rows).wins()) for rows in split_rows_by_code(data.observer)
    ]
    table = pd.DataFrame(triad_counts, pd.Index(data.observers, name="observer")).assign(**columns)
    table["trials"] = np.bincount(data.observer, data.counts.sum(axis=1))
    if data.response_ms is not None:
        percentiles_ms = compute_rt_percentile(data.response_ms, data.group, data.observer)
        table["fastest_tenth_ms"] = percentiles_ms.to_numpy()
    table = table.drop(index="", errors="ignore").reindex(columns=_OBSERVER_COLUMNS)
    if len(table) >= _MIN_OBSERVERS_FOR_QUARTILES:
        lower, upper = np.quantile(table.log_likelihood, [0.25, 0.75])
        if upper - lower > 1e-6:
            table["outlier_score"] = np.maximum(lower - table.log_likelihood, 0) / (upper - lower)
    return table


def _compute_deviance(fit: Fit) -> _GoodnessOfFit:
    """Computes the deviance against the saturated model of the pairs, with observers pooled."""
    solver, mode = fit.solver, fit.mode
    if fit.settings.model == "observers":
        solver = create_solver(fit.data, replace(fit.settings, model="case5"))
        mode = solver.find_mode()
    design = solver.problem.design
    terms = solver.problem.spec.terms
    counts = design.counts[:, : design.num_rows]
    probabilities = mode.probabilities[: design.num_rows].T
    trials = counts.sum(axis=0)
    wins = np.stack(split_ties(design.pairs))[:, : design.num_rows]
    if not terms.tie_threshold:
        counts, probabilities = wins, probabilities[::2]
    log_ratios = xlogy(counts, counts / trials) - xlogy(counts, probabilities)
    row_deviances = 2 * log_ratios.sum(axis=0)

    observed = wins[0] / trials
    predicted = (1 + probabilities[0] - probabilities[-1]) / 2
    residual = np.sign(observed - predicted) * np.sqrt(np.maximum(row_deviances, 0))
    first, second = np.array(fit.data.labels)[design.pair_indices[:, : design.num_rows]]
    columns = {"first": first, "second": second, "trials": trials, "observed": observed}
    pairs = pd.DataFrame(columns | {"predicted": predicted, "residual": residual})

    has_sigma = fit.params.sigma is not None
    num_params = (design.num_labels - 1) * (2 if has_sigma else 1) + len(get_scalar_terms(terms))
    degrees_of_freedom = max(design.num_rows * (len(counts) - 1) - num_params, 0)
    deviance = float(row_deviances.sum())
    # The deviance is χ²-distributed only with enough whole counts and unshrunk parameters.
    has_whole_counts = terms.tie_threshold or not fit.data.tie_share
    has_enough_trials = trials.mean() >= _MIN_TRIALS_PER_PAIR
    p_value = None
    if has_whole_counts and has_enough_trials and not has_sigma and degrees_of_freedom > 0:
        p_value = float(chdtrc(degrees_of_freedom, deviance))
    return _GoodnessOfFit(deviance, degrees_of_freedom, p_value, pairs)


def _count_triads(wins: csr_array) -> _TriadCounts:
    """Counts the triples whose three pairs each have a majority, and the circular ones."""
    beats = (wins > wins.T).astype(np.int64)
    two_step_paths = beats @ beats
    num_circular = int(two_step_paths.multiply(beats.T).sum()) // 3
    num_transitive = int(two_step_paths.multiply(beats).sum())
    return _TriadCounts(num_circular, num_circular + num_transitive)


def _compute_agreement(data: Comparisons) -> float | None:
    """Computes Kendall's u: twice the probability that two observers agree on a pair, minus 1."""
    first_wins, _, second_wins = data.counts.T
    columns = {
        "lower": np.minimum(data.first, data.second),
        "upper": np.maximum(data.first, data.second),
        "observer": data.observer,
        "margin": np.sign(data.second - data.first) * (first_wins - second_wins),
        "trials": data.counts.sum(axis=1),
    }
    rows = pd.DataFrame(columns)[data.first != data.second]
    sums = rows.groupby(["lower", "upper", "observer"]).sum()
    mean_preference = sums.margin / sums.trials
    by_pair = mean_preference.groupby(level=["lower", "upper"])
    num_observer_pairs = (by_pair.size() * (by_pair.size() - 1)).sum()
    if not num_observer_pairs:
        return None
    cross_products = (by_pair.sum() ** 2).sum() - (mean_preference**2).sum()
    return float(cross_products / num_observer_pairs)


def _test_position_bias(
    data: Comparisons, scale: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Computes, per code, the first's proportion of decided trials and its p-value."""
    probability = ndtr(scale[data.first] - scale[data.second])
    decided = data.counts[:, ::2].sum(axis=1)
    observed = np.bincount(codes, data.counts[:, 0])
    expected = np.bincount(codes, decided * probability)
    variance = np.bincount(codes, decided * probability * (1 - probability))
    with np.errstate(divide="ignore", invalid="ignore"):
        z_score = (observed - expected) / np.sqrt(variance)
        return observed / np.bincount(codes, decided), 2 * ndtr(-np.abs(z_score))


def _compute_held_out_log_likelihood(data: Comparisons, refitter: Refitter) -> np.ndarray:
    """Scores each observer per trial under the others' scale (Perez-Ortiz & Mantiuk 2017)."""
    design = refitter.solver.problem.design

    def leave_out(indices: np.ndarray) -> CountBatch:
        held_out = design.counts_by_observer[indices].toarray()
        return design.counts - held_out.reshape(len(indices), 3, -1)

    scales = refitter.refit_all(leave_out, count_clusters(data)).scale
    difference = scales[data.observer, data.first] - scales[data.observer, data.second]
    wins, losses = (data.counts[:, ::2] + data.counts[:, 1:2] / 2).T
    log_likelihood = wins * log_ndtr(difference) + losses * log_ndtr(-difference)
    return np.bincount(data.observer, log_likelihood) / np.bincount(data.observer, wins + losses)


def _compute_infit(data: Comparisons, scale: np.ndarray) -> np.ndarray:
    """Computes each observer's information-weighted mean square (Wright & Masters 1982)."""
    probability = ndtr(scale[data.first] - scale[data.second])
    squared_residuals = data.counts * (np.array([1, 0.5, 0]) - probability[:, None]) ** 2
    variance = data.counts.sum(axis=1) * probability * (1 - probability)
    observed = np.bincount(data.observer, squared_residuals.sum(axis=1))
    return observed / np.maximum(np.bincount(data.observer, variance), 1e-300)


def _compute_separation_reliability(scale: np.ndarray, covariance_factor: np.ndarray) -> float:
    """Computes the proportion of the scale values' variance that is not estimation error."""
    errors = covariance_factor[:, : len(scale)]
    error_variance = errors.var(axis=1).sum()
    return float(1 - error_variance / max(scale.var(), error_variance))


def _compute_reliability(refitter: Refitter, seed: int) -> float | None:
    """Computes the mean correlation of two halves' scales, with the Spearman-Brown correction."""
    design = refitter.solver.problem.design
    num_clusters = count_clusters(design.data)
    if design.num_labels < 3:
        return None

    def draw_half(index: int) -> np.ndarray:
        split_index, is_complement = divmod(index, 2)
        rng = np.random.default_rng([seed, split_index])
        if num_clusters > 1:
            is_selected = rng.permutation(num_clusters) % 2.0
            half = (is_selected @ design.counts_by_observer).reshape(3, -1)
        else:
            half = rng.binomial(design.counts.astype(int), 0.5).astype(float)
        return design.counts - half if is_complement else half

    def draw_halves(indices: np.ndarray) -> CountBatch:
        return np.stack([draw_half(index) for index in indices])

    scales = refitter.refit_all(draw_halves, 2 * _NUM_SPLITS).scale
    scales /= np.maximum(np.linalg.norm(scales, axis=1, keepdims=True), 1e-9)
    correlations = (scales[::2] * scales[1::2]).sum(axis=1)
    correlation = max(float(correlations.mean()), 0)
    return 2 * correlation / (1 + correlation)
