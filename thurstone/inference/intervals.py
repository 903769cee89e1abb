"""Intervals from draws, with probability 1 - `alpha`. Draws lie along an array's first axis."""

__lazy_modules__ = ["scipy.optimize"]

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import bisect
from scipy.special import ndtri, stdtrit

from thurstone.core import Params

ALPHA = 0.05
# The selection bias of a range depends on the gaps between the stimuli at its ends, which cannot be
# estimated to within their error. Each limit of the NDL therefore takes that bias from a scale that
# is unfavourable to it: the estimate times one of these factors. They were chosen on simulations
# other than those of the published calibration.
_LOWER_LIMIT_GAP_FACTOR = 0.25
_UPPER_LIMIT_GAP_FACTOR = 1.25
_ROOT_TOLERANCE = 5e-4

StatisticFn = Callable[[Params], np.ndarray]


class IntervalBounds(NamedTuple):
    """An interval, and the method's own central estimate."""

    low: np.ndarray
    center: np.ndarray
    high: np.ndarray


class IntervalEstimator(Protocol):
    """One method of converting draws to intervals."""

    @property
    def draws(self) -> Params:
        """The resampled or posterior parameters."""

    def compute_bounds(
        self, statistic_fn: StatisticFn, *, is_positive: bool = False
    ) -> IntervalBounds:
        """Bounds a smooth function of the parameters, on a log scale if it `is_positive`."""

    def compute_ndl_bounds(self) -> IntervalBounds:
        """Bounds the range of the scale, which is not smooth."""

    def compare_stimuli(self) -> np.ndarray:
        """Tests whether the interval of the row's scale value minus the column's is above 0."""


def compute_range(scale: np.ndarray) -> np.ndarray:
    """Computes the range along the last axis, which is infinite for a draw with NaN."""
    # Reducing over the leading axis of a transposed copy is several times faster.
    by_stimulus = np.ascontiguousarray(np.moveaxis(scale, -1, 0))
    return np.nan_to_num(np.ptp(by_stimulus, axis=0), nan=np.inf, posinf=np.inf)


def compute_percentile_bounds(draws: np.ndarray, alpha: float = ALPHA) -> IntervalBounds:
    """Computes equal-tailed bounds and the median. A NaN draw widens both bounds."""
    is_missing = np.isnan(draws)
    low = np.quantile(np.where(is_missing, -np.inf, draws), alpha / 2, axis=0, method="lower")
    median, high = np.quantile(
        np.where(is_missing, np.inf, draws), [0.5, 1 - alpha / 2], axis=0, method="higher"
    )
    return IntervalBounds(low, median, high)


def compute_critical_value(num_clusters: int | None, alpha: float = ALPHA) -> float:
    """Computes an interval's half-width in bootstrap standard deviations.

    It comes from Student's t if `num_clusters` observers were resampled, and from the normal
    distribution if trials were (`None`).
    """
    if num_clusters is None:
        return float(ndtri(1 - alpha / 2))
    return _compute_sd_inflation(num_clusters) * stdtrit(num_clusters - 1, 1 - alpha / 2)


def compute_credible_range(scales: np.ndarray, alpha: float = ALPHA) -> IntervalBounds:
    """Computes the credible interval of a range, with its lower limit corrected for selection.

    Under a continuous prior no two stimuli are equal, so if several share an end of the scale,
    the whole posterior of the range lies above the truth. The lower limit is therefore the range
    of the narrowest scale, made by clipping the ends, to which the posterior's errors give at
    least the observed range in `alpha` / 4 of the draws.
    """
    bounds = compute_percentile_bounds(compute_range(scales), alpha)
    num_draws, num_stimuli = scales.shape
    mean = scales.mean(axis=0)
    errors = np.asfortranarray(mean - scales)
    midpoint = (mean.max() + mean.min()) / 2
    max_width = float(bounds.low)

    def test_width(width: float) -> int:
        """Returns -1 if `width` is rejected as too narrow, and otherwise 1."""
        # With skewed errors the test is not monotonic near 0, so the bracket's signs are fixed.
        if width in (0, max_width):
            return 1 if width else -1
        clipped = np.clip(mean, midpoint - width / 2, midpoint + width / 2)
        is_as_wide = compute_range(errors + clipped) >= np.ptp(mean)
        return -1 if is_as_wide.mean() < alpha / 4 else 1

    low = 0.0
    if max_width > _ROOT_TOLERANCE:
        root = bisect(test_width, 0, max_width, xtol=_ROOT_TOLERANCE)
        low = max(root - _ROOT_TOLERANCE, 0)

    # The long upper tail of unanimous responses would move that limit to 0. A Bonferroni bound
    # on the extremes' difference also holds, if there are enough draws to resolve it.
    bonferroni_level = alpha / (num_stimuli * (num_stimuli - 1))
    if bonferroni_level * num_draws >= 2:
        extreme_difference = scales[:, mean.argmax()] - scales[:, mean.argmin()]
        low = max(low, np.quantile(extreme_difference, bonferroni_level))
    return bounds._replace(low=np.minimum(low, bounds.low))


@dataclass(frozen=True)
class PercentileInterval:
    """Uncorrected percentile intervals."""

    draws: Params
    alpha: float = ALPHA

    def compute_bounds(
        self, statistic_fn: StatisticFn, *, is_positive: bool = False
    ) -> IntervalBounds:
        return compute_percentile_bounds(statistic_fn(self.draws), self.alpha)

    def compute_ndl_bounds(self) -> IntervalBounds:
        return compute_percentile_bounds(compute_range(self.draws.scale), self.alpha)

    def compare_stimuli(self) -> np.ndarray:
        by_stimulus = np.ascontiguousarray(self.draws.scale.T)
        proportions = np.array([(values > by_stimulus).mean(axis=1) for values in by_stimulus])
        return proportions > 1 - self.alpha / 2


@dataclass(frozen=True)
class CredibleInterval(PercentileInterval):
    """Equal-tailed credible intervals, with `compute_credible_range` for the NDL."""

    def compute_ndl_bounds(self) -> IntervalBounds:
        return compute_credible_range(self.draws.scale, self.alpha)


@dataclass(frozen=True)
class BiasCorrectedInterval:
    """Bias-corrected bootstrap intervals, never narrower than the trials alone would allow.

    Attributes:
        estimate: The point fit.
        draws: The refitted resamples; NaN where one has no finite fit.
        laplace_draws: Draws from the Laplace approximation. Unlike resamples, they vary where
            the responses are unanimous.
        num_clusters: The number of resampled observers, or `None` if trials were simulated.
        strong_prior_fit: The fit under twice the prior's precision, which measures the prior's
            shrinkage. Resamples of observers are shrunk equally, and so cannot measure it.
    """

    estimate: Params
    draws: Params
    laplace_draws: Params
    num_clusters: int | None
    strong_prior_fit: Params | None = None
    alpha: float = ALPHA

    def compute_bounds(
        self, statistic_fn: StatisticFn, *, is_positive: bool = False
    ) -> IntervalBounds:
        estimate = statistic_fn(self.estimate)
        draws = statistic_fn(self.draws)
        if self._is_finite.sum() < 2:
            return compute_percentile_bounds(draws, self.alpha)._replace(center=estimate)
        finite_draws = draws[self._is_finite]
        laplace_draws = statistic_fn(self.laplace_draws)
        if is_positive:
            # These parameters are shrunk on purpose, which a bias correction would undo.
            half_width = self._compute_half_width(
                np.log(finite_draws).std(axis=0), np.log(laplace_draws).std(axis=0)
            )
            factor = np.exp(half_width)
            bounds = IntervalBounds(estimate / factor, estimate, estimate * factor)
        else:
            center = 2 * estimate - finite_draws.mean(axis=0)
            half_width = self._compute_half_width(
                finite_draws.std(axis=0), laplace_draws.std(axis=0)
            )
            shrinkage = self._estimate_shrinkage(statistic_fn)
            low = center - half_width + np.minimum(shrinkage, 0)
            high = center + half_width + np.maximum(shrinkage, 0)
            bounds = IntervalBounds(low, center, high)
        return self._include_infinite_draws(bounds, draws)

    def compute_ndl_bounds(self) -> IntervalBounds:
        scale = self.estimate.scale
        ndl = compute_range(scale)
        if self._is_finite.sum() < 2:
            return IntervalBounds(np.zeros(()), ndl, np.full((), np.inf))
        scales = self.draws.scale[self._is_finite]
        mean_scale = scales.mean(axis=0)
        errors = _compute_sd_inflation(self.num_clusters) * (scales - mean_scale)
        corrected_ndl = 2 * ndl - compute_range(mean_scale)
        critical_value = self._compute_ndl_critical_value(errors)
        min_half_width = (
            compute_critical_value(None, self.alpha) * compute_range(self.laplace_draws.scale).std()
        )

        def compute_limit(gap_factor: float, sign: int) -> np.ndarray:
            ndl_errors = compute_range(gap_factor * scale + errors) - gap_factor * ndl
            # Nearly unanimous resamples lengthen the upper tail, so only the lower one is used.
            lower_deviations = np.minimum(ndl_errors - ndl_errors.mean(), 0)
            semi_deviation = math.sqrt(2 * np.mean(lower_deviations**2))
            half_width = max(critical_value * semi_deviation, min_half_width)
            return corrected_ndl - ndl_errors.mean() + sign * half_width

        low = compute_limit(_LOWER_LIMIT_GAP_FACTOR, -1)
        shrinkage = self._estimate_shrinkage(lambda params: compute_range(params.scale))
        high = compute_limit(_UPPER_LIMIT_GAP_FACTOR, 1) + np.maximum(shrinkage, 0)
        # Stimuli that are equal by chance may still differ by a typical pair's error.
        typical_half_width = self._compute_half_width(
            _compute_rms_difference_sd(scales), _compute_rms_difference_sd(self.laplace_draws.scale)
        )
        high = np.maximum(high, typical_half_width)
        all_ndls = compute_range(self.draws.scale)
        center = 2 * ndl - all_ndls[self._is_finite].mean()
        bounds = IntervalBounds(np.maximum(low, 0), np.maximum(center, 0), high)
        return self._include_infinite_draws(bounds, all_ndls)

    def compare_stimuli(self) -> np.ndarray:
        scale = self.estimate.scale
        if self._is_finite.mean() < 1 - self.alpha / 2:
            return np.zeros((len(scale), len(scale)), bool)
        scales = self.draws.scale[self._is_finite]
        center = 2 * scale - scales.mean(axis=0)
        half_width = self._compute_half_width(
            _compute_difference_sds(scales), _compute_difference_sds(self.laplace_draws.scale)
        )
        shrinkage = self._estimate_shrinkage(lambda params: params.scale[:, None] - params.scale)
        return center[:, None] - center + np.minimum(shrinkage, 0) > half_width

    @cached_property
    def _is_finite(self) -> np.ndarray:
        return ~np.isnan(self.draws.scale[:, 0])

    def _compute_ndl_critical_value(self, errors: np.ndarray) -> float:
        """Computes the NDL's half-width in standard deviations of `errors`.

        The extreme stimuli may be others than the estimated ones, which reduces `alpha` by up to
        half. With few observers, Student's t is larger still.
        """
        scale = self.estimate.scale
        scales = _LOWER_LIMIT_GAP_FACTOR * scale + errors
        has_same_ends = (scales.argmax(1) == scale.argmax()) & (scales.argmin(1) == scale.argmin())
        reduced_alpha = self.alpha * max(float(has_same_ends.mean()), 0.5)
        inflation = _compute_sd_inflation(self.num_clusters)
        student_value = compute_critical_value(self.num_clusters, self.alpha) / inflation
        return max(student_value, compute_critical_value(None, reduced_alpha))

    def _estimate_shrinkage(self, statistic_fn: StatisticFn) -> np.ndarray:
        """Estimates what the prior subtracted. The bound on that side is extended by as much."""
        reference = self.estimate if self.strong_prior_fit is None else self.strong_prior_fit
        return np.asarray(statistic_fn(self.estimate) - statistic_fn(reference))

    def _compute_half_width(self, resampled_sd: np.ndarray, laplace_sd: np.ndarray) -> np.ndarray:
        resampled_half_width = compute_critical_value(self.num_clusters, self.alpha) * resampled_sd
        return np.maximum(
            resampled_half_width, compute_critical_value(None, self.alpha) * laplace_sd
        )

    def _include_infinite_draws(self, bounds: IntervalBounds, draws: np.ndarray) -> IntervalBounds:
        """Widens `bounds` to the percentile interval if some resamples have no finite fit."""
        if self._is_finite.all():
            return bounds
        low, _, high = compute_percentile_bounds(draws, self.alpha)
        return bounds._replace(low=np.minimum(bounds.low, low), high=np.maximum(bounds.high, high))


def _compute_sd_inflation(num_clusters: int | None) -> float:
    """Corrects for a bootstrap of n observers having only (n - 1)/n of the variance."""
    return 1.0 if num_clusters is None else math.sqrt(num_clusters / (num_clusters - 1))


def _compute_difference_sds(scales: np.ndarray) -> np.ndarray:
    """Computes the standard deviation of the difference between every two stimuli."""
    covariance = np.cov(scales, rowvar=False, bias=True)
    variance = np.diag(covariance)
    return np.sqrt(np.maximum(variance + variance[:, None] - 2 * covariance, 0))


def _compute_rms_difference_sd(scales: np.ndarray) -> np.ndarray:
    """Computes the root mean square of `_compute_difference_sds`, for mean-centred scales."""
    return np.sqrt(2 * scales.var(axis=0).sum() / (scales.shape[1] - 1))
