"""Expectation propagation (Minka 2001) for scale values with independent, identical priors.

Each row's likelihood is replaced by a Gaussian factor in the row's difference, and each stimulus's
prior by one in its value. These factors are called sites. Unlike Laplace's method, this stays
accurate for rows of a single trial, and for priors with edges or several modes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from thurstone.solvers.factors import GaussianFactors, SkewedLikelihoods
from thurstone.solvers.gaussian_marginals import (
    GraphGaussian,
    Marginals,
    RowVector,
    StimulusVector,
    compute_marginals,
)

# Maps several differences per row, in JNDs, to the row's log-likelihood at each.
RowLikelihoodFn = Callable[[Float[np.ndarray, "nodes rows"]], Float[np.ndarray, "nodes rows"]]

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_MOMENT_WEIGHTS = _WEIGHTS / _WEIGHTS.sum() * _NODES ** np.arange(4)[:, None]
_MAX_ITERATIONS = 30
# The root mean square step of the means, in their posterior standard deviations.
_ROW_TOLERANCE = 0.004
_PRIOR_TOLERANCE = 0.02
# The largest step. The few extreme stimuli converge last, and they determine the range.
_MAX_STEP_TOLERANCE = 0.1
_MAX_STABLE_RESIDUAL = 1.0
_ROW_STEP_SIZE = 0.9
_PRIOR_STEP_SIZE = 0.7
# Under a prior with two modes, parallel updates can make two stimuli swap modes indefinitely.
_NUM_FAST_ITERATIONS = 10
_SLOW_PRIOR_STEP_SIZE = 0.3
# A prior site's precision is at least this proportion of the prior's own.
_MIN_RELATIVE_PRECISION = 0.1
# A second, improbable mode gives a skewness beyond the range of a series expansion.
_MAX_SKEWNESS = 3.0


class RowModel(NamedTuple):
    """Rows that compare two different stimuli, and their likelihood."""

    first: Int[np.ndarray, " rows"]
    second: Int[np.ndarray, " rows"]
    num_stimuli: int
    log_likelihood_fn: RowLikelihoodFn


class MixturePrior(NamedTuple):
    """A mixture of Gaussians that share one `variance`. The default has one, centred on 0."""

    variance: float
    centers: Float[np.ndarray, " components"] = np.zeros(1)
    weights: Float[np.ndarray, " components"] = np.ones(1)


class GaussianPosterior(NamedTuple):
    """The posterior under one prior.

    Attributes:
        log_evidence: The log marginal likelihood.
        is_stable: False if the sites oscillate, in which case `log_evidence` can be far too high.
        likelihoods: The likelihood of each stimulus's value, with the others integrated out.
    """

    log_evidence: float
    is_stable: bool
    row_sites: GaussianFactors
    prior_sites: GaussianFactors
    likelihoods: SkewedLikelihoods

    @property
    def mean(self) -> StimulusVector:
        """The posterior mean."""
        return self.likelihoods.center

    @property
    def cavities(self) -> GaussianFactors:
        """The Gaussian approximation of `likelihoods`."""
        return GaussianFactors(self.likelihoods.precision, self.likelihoods.shift)


class _Moments(NamedTuple):
    """The logarithm of a function's integral, and its mean and central moments as a density."""

    log_mass: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    third_moment: np.ndarray


class _SiteUpdate(NamedTuple):
    """Moment-matched sites, and their term of the log evidence.

    Attributes:
        squared_step: The sum of the means' squared steps, in posterior standard deviations.
        skewness: Of each site's marginal, with the site replaced by the factor it stands for.
    """

    sites: GaussianFactors
    log_evidence: float
    squared_step: float
    skewness: np.ndarray


def run_expectation_propagation(
    model: RowModel,
    prior: MixturePrior,
    start: GaussianPosterior | None = None,
    min_log_evidence: float = -math.inf,
) -> GaussianPosterior:
    """Updates all sites in parallel until they converge.

    Args:
        model: The likelihood.
        prior: The prior of each scale value, in JNDs.
        start: The posterior under a similar prior.
        min_log_evidence: The iteration stops early once it is clear that the result is below this.
    """
    if start is None:
        row_sites = _expand_at_zero(model)
        cavities = GaussianFactors(*np.zeros((2, model.num_stimuli)))
    else:
        row_sites, cavities = start.row_sites, start.cavities
    prior_sites = _match_prior_sites(prior, cavities, _integrate_prior(prior, cavities))
    previous_log_evidence = math.inf
    previous_mean = 0 if start is None else start.mean
    for iteration in range(_MAX_ITERATIONS):
        marginals = compute_marginals(multiply_sites(model, row_sites, prior_sites))
        cavities = GaussianFactors(
            np.maximum(1 / marginals.variance - prior_sites.precision, 0),
            marginals.mean / marginals.variance - prior_sites.shift,
        )
        row_update = _update_row_sites(model, row_sites, marginals)
        prior_update = _update_prior_sites(prior, cavities, marginals)
        log_evidence = marginals.log_normalizer + row_update.log_evidence
        log_evidence += prior_update.log_evidence
        row_sites = _apply_damping(row_sites, row_update.sites, _ROW_STEP_SIZE)
        is_slow = iteration >= _NUM_FAST_ITERATIONS
        step_size = _SLOW_PRIOR_STEP_SIZE if is_slow else _PRIOR_STEP_SIZE
        prior_sites = _apply_damping(prior_sites, prior_update.sites, step_size)

        residual = row_update.squared_step + prior_update.squared_step
        max_gain = 10 * abs(log_evidence - previous_log_evidence) + residual
        max_squared_step = ((marginals.mean - previous_mean) ** 2 / marginals.variance).max()
        previous_log_evidence, previous_mean = log_evidence, marginals.mean
        if log_evidence + max_gain < min_log_evidence or (
            row_update.squared_step < _ROW_TOLERANCE**2 * len(model.first)
            and prior_update.squared_step < _PRIOR_TOLERANCE**2 * model.num_stimuli
            and max_squared_step < _MAX_STEP_TOLERANCE**2
        ):
            is_stable = True
            break
    else:
        is_stable = residual < _MAX_STABLE_RESIDUAL

    # The leading term that the sites omit couples each prior's skewness to that of its rows.
    # Without it, bounded priors gain about 0.005 nats per stimulus over those with long tails.
    row_skewness = _project_row_skewness(model, marginals, row_update.skewness)
    log_evidence += row_skewness @ prior_update.skewness.clip(-_MAX_SKEWNESS, _MAX_SKEWNESS) / 6
    likelihoods = SkewedLikelihoods(
        marginals.mean, marginals.variance, *cavities, row_skewness / marginals.variance**1.5
    )
    return GaussianPosterior(log_evidence, is_stable, row_sites, prior_sites, likelihoods)


def multiply_sites(
    model: RowModel, row_sites: GaussianFactors, prior_sites: GaussianFactors
) -> GraphGaussian:
    """Builds the approximate posterior that is the product of all sites."""
    shift = prior_sites.shift + _sum_by_stimulus(model, row_sites.shift, -row_sites.shift)
    return GraphGaussian(
        model.first, model.second, row_sites.precision, prior_sites.precision, shift
    )


def _apply_damping(old: GaussianFactors, new: GaussianFactors, rate: float) -> GaussianFactors:
    return GaussianFactors(
        old.precision + rate * (new.precision - old.precision),
        old.shift + rate * (new.shift - old.shift),
    )


def _update_row_sites(model: RowModel, sites: GaussianFactors, marginals: Marginals) -> _SiteUpdate:
    """Integrates over each difference's marginal, with its site replaced by its likelihood."""
    mean = marginals.mean[model.first] - marginals.mean[model.second]
    variance = marginals.difference_variance
    sd = np.sqrt(variance)
    nodes = mean + sd * _NODES[:, None]
    log_sites = nodes * (sites.shift - sites.precision / 2 * nodes)
    log_ratios = model.log_likelihood_fn(nodes) - log_sites
    max_log_ratio = log_ratios.max(axis=0)
    tilted = _center_moments(_MOMENT_WEIGHTS @ np.exp(log_ratios - max_log_ratio))
    mean_step = tilted.mean
    variance_ratio = np.maximum(tilted.variance, 0.1)
    # A likelihood with lapses is not log-concave, and could give a negative precision.
    precision_step = np.maximum((1 / variance_ratio - 1) / variance, -sites.precision)
    shift_step = precision_step * (mean + sd * mean_step) + mean_step / sd
    return _SiteUpdate(
        GaussianFactors(sites.precision + precision_step, sites.shift + shift_step),
        float((tilted.log_mass + max_log_ratio).sum()),
        mean_step @ mean_step,
        tilted.third_moment,
    )


def _update_prior_sites(
    prior: MixturePrior, cavities: GaussianFactors, marginals: Marginals
) -> _SiteUpdate:
    tilted = _integrate_prior(prior, cavities)
    mean, variance = marginals.mean, marginals.variance
    return _SiteUpdate(
        _match_prior_sites(prior, cavities, tilted),
        float((tilted.log_mass - (np.log(variance) + mean**2 / variance) / 2).sum()),
        ((tilted.mean - mean) ** 2 / variance).sum(),
        tilted.third_moment / (variance * np.sqrt(variance)),
    )


def _integrate_prior(prior: MixturePrior, cavities: GaussianFactors) -> _Moments:
    """Computes the moments of `prior` times each of `cavities`."""
    likelihoods, max_exponent = cavities.convolve(prior.variance).evaluate(prior.centers)
    powers = np.vander(prior.centers, 4, increasing=True).T
    center = _center_moments((powers * prior.weights) @ likelihoods)
    gain = 1 / (1 + cavities.precision * prior.variance)
    log_component_mass = (np.log(gain) + gain * cavities.shift**2 * prior.variance) / 2
    return _Moments(
        center.log_mass + max_exponent + log_component_mass,
        gain * (center.mean + cavities.shift * prior.variance),
        gain * (prior.variance + gain * center.variance),
        gain * gain**2 * center.third_moment,
    )


def _match_prior_sites(
    prior: MixturePrior, cavities: GaussianFactors, tilted: _Moments
) -> GaussianFactors:
    # Between two modes the matched precision is negative, and only the mean is matched.
    min_precision = _MIN_RELATIVE_PRECISION / (prior.variance + prior.centers**2 @ prior.weights)
    precision = np.maximum(1 / tilted.variance - cavities.precision, min_precision)
    shift = tilted.mean * (precision + cavities.precision) - cavities.shift
    return GaussianFactors(precision, shift)


def _center_moments(integrals: Float[np.ndarray, "4 size"]) -> _Moments:
    """Converts the integrals of 1, x, x² and x³."""
    mean, second_moment, third_moment = integrals[1:] / integrals[0]
    variance = second_moment - mean**2
    third_moment -= mean * (3 * variance + mean**2)
    return _Moments(np.log(integrals[0]), mean, variance, third_moment)


def _project_row_skewness(
    model: RowModel, marginals: Marginals, skewness: RowVector
) -> StimulusVector:
    """Computes the skewness that the rows' likelihoods add to each stimulus's marginal."""
    first_variance = marginals.variance[model.first]
    second_variance = marginals.variance[model.second]
    variance = marginals.difference_variance
    first_covariance = (variance + first_variance - second_variance) / 2
    first_correlation = first_covariance / np.sqrt(variance * first_variance)
    second_correlation = (first_covariance - variance) / np.sqrt(variance * second_variance)
    return _sum_by_stimulus(
        model,
        skewness * first_correlation * first_correlation**2,
        skewness * second_correlation * second_correlation**2,
    )


def _expand_at_zero(model: RowModel) -> GaussianFactors:
    """Computes the sites of the second-order expansion of each row's likelihood at 0."""
    step = 0.1
    differences = np.repeat([[-step], [0], [step]], len(model.first), axis=1)
    below, center, above = model.log_likelihood_fn(differences)
    precision = np.maximum(2 * center - below - above, 0) / step**2
    return GaussianFactors(precision, (above - below) / (2 * step))


def _sum_by_stimulus(model: RowModel, at_first: RowVector, at_second: RowVector) -> StimulusVector:
    first_sums = np.bincount(model.first, at_first, model.num_stimuli)
    return first_sums + np.bincount(model.second, at_second, model.num_stimuli)
