"""Vectors of unnormalised functions of one variable, which stand in for likelihoods and priors."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from thurstone.solvers.gaussian_marginals import StimulusVector

# Limits that keep `SkewedLikelihoods` finite. The rates are per JND.
_MIN_PRECISION = 1e-6
_MIN_DECAY_RATE = 0.01
_MAX_DECAY_RATE = 3.0
_MAX_LOG_CURVATURE = 30.0


class GaussianFactors(NamedTuple):
    """The functions exp(shift * x - precision * x² / 2)."""

    precision: np.ndarray
    shift: np.ndarray

    def convolve(self, variance: float) -> "GaussianFactors":
        """Averages each function over Gaussian noise in x, up to a constant factor."""
        gain = 1 / (1 + self.precision * variance)
        return GaussianFactors(gain * self.precision, gain * self.shift)

    def evaluate(self, points: np.ndarray) -> tuple[Float[np.ndarray, "points size"], np.ndarray]:
        """Computes each function at `points` over its maximum there, and that maximum's log."""
        return _normalize_exponentials(np.array([points**2 / -2, points]).T @ np.array(self))


class SkewedLikelihoods(NamedTuple):
    """Log-concave functions whose logarithm's curvature decays exponentially to one side.

    Unlike a Gaussian factor, such a function stays flat above a stimulus that never lost. Its
    logarithm has the first two derivatives of `GaussianFactors(precision, shift)`, and the given
    `third_derivative`, on average over N(`center`, `variance`).
    """

    center: StimulusVector
    variance: StimulusVector
    precision: StimulusVector
    shift: StimulusVector
    third_derivative: StimulusVector

    def convolve(self, variance: float) -> "SkewedLikelihoods":
        """Approximately averages each function over Gaussian noise in x."""
        gain = 1 / (1 + self.precision * variance)
        return self._replace(
            precision=gain * self.precision,
            shift=gain * self.shift,
            third_derivative=gain**3 * self.third_derivative,
        )

    def evaluate(self, points: np.ndarray) -> Float[np.ndarray, "points stimuli"]:
        """Computes each function at `points` over its maximum there, in float32."""
        precision = np.maximum(self.precision, _MIN_PRECISION)
        slope = self.shift - precision * self.center
        sign = np.copysign(1, self.third_derivative)
        # A faster decay would let the function grow without bound.
        max_rate = np.minimum(precision / np.maximum(sign * slope, _MIN_PRECISION), _MAX_DECAY_RATE)
        rate = np.minimum(np.abs(self.third_derivative) / precision, max_rate)
        rate = sign * np.maximum(rate, _MIN_DECAY_RATE)
        coefficients = [
            rate * (self.center - rate * self.variance / 2),
            rate,
            slope,
            precision / rate**2,
        ]
        intercept, rate, slope, weight = np.array(coefficients, np.float32)
        column = points.astype(np.float32)[:, None]
        log_curvature = np.minimum(intercept - rate * column, _MAX_LOG_CURVATURE)
        exponents = slope * column - weight * (np.expm1(log_curvature) - log_curvature)
        return _normalize_exponentials(exponents)[0]


def _normalize_exponentials(exponents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Computes exp(`exponents`) over each column's maximum, and that maximum's log, in place."""
    max_exponent = exponents.max(axis=0)
    exponents -= max_exponent
    # The floor avoids subnormal numbers, which are slow.
    return np.exp(np.maximum(exponents, -60, dtype=np.float32)), max_exponent
