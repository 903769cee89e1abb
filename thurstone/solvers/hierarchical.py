"""The posterior of scale values whose population has an unknown width and shape.

Expectation propagation gives the marginal likelihood and the posterior under each shape, at
several widths. Neither depends on how the pairs were selected.

The responses measure the mean scale of the observers in the sample. It differs from the scale of
all observers by an independent Gaussian error per stimulus, with standard deviation `panel_sd`.
"""

__lazy_modules__ = ["scipy.interpolate"]

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.linalg import cholesky, solve_triangular
from scipy.special import log_softmax, logsumexp, ndtr, softmax

from thurstone.solvers.expectation_propagation import (
    GaussianPosterior,
    MixturePrior,
    RowModel,
    multiply_sites,
    run_expectation_propagation,
)
from thurstone.solvers.factors import SkewedLikelihoods
from thurstone.solvers.population_shapes import Shape, build_shapes

FitsByWidth = dict[float, GaussianPosterior]

# The population's standard deviations, in JNDs: those fitted, and those interpolated between them.
_FITTED_SDS = np.geomspace(0.02, 10, 14)
_INTERPOLATED_SDS = np.geomspace(0.02, 10, 400)
# The gamma prior of that standard deviation. Under adaptive pairing the likelihood can be flat from
# the true width down to 0, so a density that falls slowly toward 0 would shorten the scale.
_PRIOR_SHAPE = 2.0
_PRIOR_MEAN_JND = 1.2
# A scan of widths ends this far below the best log evidence.
_LOG_EVIDENCE_RANGE = 7.0
# The log evidence by which another shape may exceed the Gaussian's at the same width.
_SHAPE_GAIN_PER_STIMULUS = 0.03
# A peak of the interpolated log evidence that exceeds every fit's by this much is fitted too.
_MAX_INTERPOLATED_GAIN = 0.5
# Where the population's variance is below this proportion of the error's, shapes are alike.
_MIN_SIGNAL_TO_NOISE = 0.15
# The quantiles that divide the posterior of each shape's width into strata.
_STRATUM_EDGES = np.array([0, *map(NormalDist().cdf, np.linspace(-3, 3, 11)), 1])
_MIN_POPULATION_WEIGHT = 3e-4
_EXTREME_LEVELS = (np.arange(24) + 0.5) / 24
_NUM_DRAWN_POPULATIONS = 100
_NULL_SD = 1e-4


class _Summary(NamedTuple):
    """The means of the values and their squares, and equally probable ranges of the scale.

    The ranges take the stimuli's values as independent.
    """

    moments: Float[np.ndarray, "2 stimuli"]
    ranges: Float[np.ndarray, "levels levels"]


@dataclass(frozen=True, eq=False)
class Population:
    """A shape and a width in JNDs, and each stimulus's likelihood if the others are from it."""

    shape: Shape
    scale_sd: float
    likelihoods: SkewedLikelihoods

    def compute_cdfs(self) -> Float[np.ndarray, "edges stimuli"]:
        """Computes each stimulus's posterior distribution function at the edges of `shape`."""
        masses = self.likelihoods.evaluate(self.scale_sd * self.shape.centers)
        masses *= self.shape.probabilities.astype(masses.dtype)[:, None]
        cdfs = np.zeros((len(masses) + 1, masses.shape[1]), masses.dtype)
        np.cumsum(masses, axis=0, out=cdfs[1:])
        return cdfs / cdfs[-1]

    @cached_property
    def summary(self) -> _Summary:
        """The posterior's moments and ranges."""
        cdfs = self.compute_cdfs()
        values = self.scale_sd * self.shape.centers
        moments = np.array([values, values**2], cdfs.dtype) @ np.diff(cdfs, axis=0)
        edges = self.scale_sd * self.shape.edges
        maxima = np.interp(_EXTREME_LEVELS, cdfs.prod(axis=1, dtype=float), edges)
        minima = np.interp(_EXTREME_LEVELS, 1 - (1 - cdfs).prod(axis=1, dtype=float), edges)
        return _Summary(moments, np.abs(maxima[:, None] - minima))

    def compute_quantiles(
        self, levels: Float[np.ndarray, "stimuli draws"]
    ) -> Float[np.ndarray, "stimuli draws"]:
        """Interpolates each stimulus's quantiles, in one call, by offsetting the rows."""
        offsets = 2.0 * np.arange(len(levels))[:, None]
        edges = np.tile(self.scale_sd * self.shape.edges, len(levels))
        return np.interp(levels + offsets, (self.compute_cdfs().T + offsets).ravel(), edges)


@dataclass(frozen=True, eq=False)
class HierarchicalPosterior:
    """A mixture over populations. All values are in JNDs.

    Attributes:
        weights: The posterior probability of each of `populations`.
        log_likelihood_ratio: Of the best width, averaged over shapes, against a width of 0.
        best_fit: The posterior of the sample's mean scale under the most likely fitted population.
    """

    model: RowModel
    populations: list[Population]
    weights: Float[np.ndarray, " populations"]
    log_likelihood_ratio: float
    best_fit: GaussianPosterior

    @cached_property
    def mean(self) -> Float[np.ndarray, " stimuli"]:
        """The posterior mean of the mean-centred scale."""
        mean, _ = self._moments
        return mean - mean.mean()

    @property
    def scale_sd(self) -> float:
        """The posterior mean of the population's standard deviation."""
        return float(self.weights @ [population.scale_sd for population in self.populations])

    @property
    def median_range(self) -> float:
        """The posterior median of the scale's range, which usually exceeds the range of `mean`."""
        return float(self.compute_range_quantiles([0.5])[0])

    @property
    def reliability(self) -> float:
        """The proportion of the scale values' variance that the posterior means explain."""
        _, mean_squares = self._moments
        return min(float(self.mean.var() / mean_squares.mean()), 1.0)

    def compute_range_quantiles(self, levels: list[float]) -> Float[np.ndarray, " levels"]:
        """Computes quantiles of the scale's range, without random numbers."""
        ranges, cumulative_weights = self._range_distribution
        return np.interp(levels, cumulative_weights, ranges)

    def draw_scales(
        self, rng: np.random.Generator, num_draws: int
    ) -> Float[np.ndarray, "draws stimuli"]:
        """Draws mean-centred scales, with the correlations of `best_fit` as their copula."""
        fit = self.best_fit
        precision = multiply_sites(
            self.model, fit.row_sites, fit.prior_sites
        ).build_precision_matrix()
        noise = rng.standard_normal((self.model.num_stimuli, num_draws))
        errors = solve_triangular(cholesky(precision), noise)
        levels = ndtr(errors / errors.std(axis=1, keepdims=True))

        # Systematic resampling, so that many draws share one population's distribution functions.
        strata = rng.permutation(num_draws) % _NUM_DRAWN_POPULATIONS
        positions = (strata + rng.random()) / _NUM_DRAWN_POPULATIONS
        population_indices = np.searchsorted(np.cumsum(self.weights)[:-1], positions)
        scales = np.empty_like(levels)
        for index in np.unique(population_indices):
            is_selected = population_indices == index
            scales[:, is_selected] = self.populations[index].compute_quantiles(
                levels[:, is_selected]
            )
        return (scales - scales.mean(axis=0)).T

    @cached_property
    def _moments(self) -> Float[np.ndarray, "2 stimuli"]:
        moments = [population.summary.moments for population in self.populations]
        return np.tensordot(self.weights, moments, 1)

    @cached_property
    def _range_distribution(self) -> tuple[np.ndarray, np.ndarray]:
        """Sorted ranges and their distribution function."""
        ranges = np.ravel([population.summary.ranges for population in self.populations])
        weights = np.repeat(self.weights, len(_EXTREME_LEVELS) ** 2)
        order = ranges.argsort()
        return ranges[order], np.cumsum(weights[order]) / weights.sum()


def fit_hierarchical_posterior(
    model: RowModel, panel_sd: float, shapes: Sequence[Shape] | None = None
) -> HierarchicalPosterior:
    """Integrates over the population's width and shape.

    Args:
        model: The likelihood.
        panel_sd: In JNDs, and may be 0.
        shapes: The candidates; by default those of `build_shapes`.
    """
    shapes = shapes or build_shapes()
    scans = _scan_shapes(model, panel_sd, shapes)
    fits_by_shape = _refine_peaks(model, panel_sd, shapes, scans)
    log_evidence = np.array([_interpolate_log_evidence(fits) for fits in fits_by_shape])
    log_evidence += log_softmax(np.log([[shape.prior_weight] for shape in shapes]))
    # The gamma density of the width, times the width, as the grid is logarithmic.
    log_prior = _PRIOR_SHAPE * (np.log(_INTERPOLATED_SDS) - _INTERPOLATED_SDS / _PRIOR_MEAN_JND)
    posterior = softmax(log_evidence + log_prior)

    populations, weights = [], []
    for shape, fits, width_weights in zip(shapes, fits_by_shape, posterior, strict=True):
        spline = make_interp_spline(list(fits), [fit.likelihoods for fit in fits.values()], k=1)
        for scale_sd, weight in _stratify_widths(width_weights):
            likelihoods = SkewedLikelihoods(*spline(scale_sd)).convolve(panel_sd**2)
            populations.append(Population(shape, scale_sd, likelihoods))
            weights.append(weight)

    null_fit = run_expectation_propagation(model, MixturePrior(_NULL_SD**2 + panel_sd**2))
    all_fits = (fit for fits in fits_by_shape for fit in fits.values())
    return HierarchicalPosterior(
        model=model,
        populations=populations,
        weights=np.array(weights) / sum(weights),
        log_likelihood_ratio=float(logsumexp(log_evidence, axis=0).max() - null_fit.log_evidence),
        best_fit=max(all_fits, key=lambda fit: fit.log_evidence),
    )


def _scan_shapes(
    model: RowModel, panel_sd: float, shapes: Sequence[Shape]
) -> list[list[GaussianPosterior]]:
    """Fits each shape at increasing `_FITTED_SDS`, until its evidence is negligible.

    The Gaussian's fits locate the widths that matter, and stand in for the others' below those.
    """
    gaussian_range = _LOG_EVIDENCE_RANGE + _SHAPE_GAIN_PER_STIMULUS * model.num_stimuli
    max_log_evidence = -math.inf

    def scan_widths(
        shape: Shape, starts: list[GaussianPosterior], required_indices: range, log_range: float
    ) -> list[GaussianPosterior]:
        nonlocal max_log_evidence
        fits = starts[: required_indices.start]
        for index in range(len(fits), len(_FITTED_SDS)):
            prior = shape.build_prior(_FITTED_SDS[index], panel_sd)
            start = starts[index] if index < len(starts) else fits[-1] if fits else None
            threshold = max_log_evidence - log_range
            fit = run_expectation_propagation(model, prior, start, threshold)
            if not fit.is_stable and len(fits) >= 2:
                break
            max_log_evidence = max(max_log_evidence, fit.log_evidence)
            fits.append(fit)
            is_optional = index + 1 >= required_indices.stop
            if is_optional and fit.log_evidence < min(threshold, fits[-2].log_evidence):
                break
        return fits

    gaussian_fits = scan_widths(build_shapes()[0], [], range(2), gaussian_range)
    is_relevant = [
        fit.log_evidence > max_log_evidence - gaussian_range
        and scale_sd**2 * fit.cavities.precision.mean() > _MIN_SIGNAL_TO_NOISE
        for scale_sd, fit in zip(_FITTED_SDS, gaussian_fits, strict=False)
    ]
    start_index = max([*is_relevant[:-1], True].index(True) - 1, 0)
    # Under adaptive pairing the evidence can have two modes, so these are fitted even if it is low.
    required_indices = range(start_index, max(len(gaussian_fits) - 1, start_index + 2))
    return [
        gaussian_fits
        if shape.is_gaussian
        else scan_widths(shape, gaussian_fits, required_indices, _LOG_EVIDENCE_RANGE)
        for shape in shapes
    ]


def _refine_peaks(
    model: RowModel, panel_sd: float, shapes: Sequence[Shape], scans: list[list[GaussianPosterior]]
) -> list[FitsByWidth]:
    """Adds a fit at each shape's best width, where the scan is too coarse to interpolate it."""
    fits_by_shape = [dict(zip(_FITTED_SDS.tolist(), fits, strict=False)) for fits in scans]
    curves = np.array([_interpolate_log_evidence(fits) for fits in fits_by_shape])
    threshold = curves.max() - _LOG_EVIDENCE_RANGE - _SHAPE_GAIN_PER_STIMULUS * model.num_stimuli
    for shape, fits, curve in zip(shapes, fits_by_shape, curves, strict=True):
        best_fit = max(fits.values(), key=lambda fit: fit.log_evidence)
        if curve.max() > max(threshold, best_fit.log_evidence + _MAX_INTERPOLATED_GAIN):
            scale_sd = _INTERPOLATED_SDS[curve.argmax()]
            fit = run_expectation_propagation(
                model, shape.build_prior(scale_sd, panel_sd), best_fit
            )
            if fit.is_stable:
                fits[scale_sd] = fit
    return [dict(sorted(fits.items())) for fits in fits_by_shape]


def _stratify_widths(weights: Float[np.ndarray, " widths"]) -> list[tuple[float, float]]:
    """Reduces the weights of `_INTERPOLATED_SDS` to the median and weight of a few strata."""
    stratum_weights = weights.sum() * np.diff(_STRATUM_EDGES)
    levels = weights.sum() * (_STRATUM_EDGES[:-1] + _STRATUM_EDGES[1:]) / 2
    scale_sds = np.interp(levels, np.cumsum(weights) - weights / 2, _INTERPOLATED_SDS)
    strata = zip(scale_sds.tolist(), stratum_weights.tolist(), strict=True)
    return [(scale_sd, weight) for scale_sd, weight in strata if weight > _MIN_POPULATION_WEIGHT]


def _interpolate_log_evidence(fits: FitsByWidth) -> Float[np.ndarray, " widths"]:
    """Computes the log evidence at `_INTERPOLATED_SDS`, which is -inf beyond the last fit."""
    log_evidence = [fit.log_evidence for fit in fits.values()]
    spline = CubicSpline(np.log(list(fits)), log_evidence, extrapolate=False)
    return np.nan_to_num(spline(np.log(_INTERPOLATED_SDS)), nan=-np.inf)
