"""Intervals across a gap that no response crosses, which only the prior keeps finite."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from thurstone.inference.intervals import IntervalBounds
from thurstone.solvers.separation import MIN_MARGIN, list_gap_directions

# A few stimuli beyond a gap merely shift the scale's mean. A mean-centred value keeps its bound if
# it moves by at most this proportion of the gap, and then allows for a longer gap.
MAX_CENTERING_SLOPE = 0.2
_GAP_ALLOWANCE_JND = 5.0

LinearFn = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Gaps:
    """The ways in which a scale can grow without contradicting a response.

    Attributes:
        directions: Changes of the scale, in JNDs, each of which widens a gap by 1 JND.
        dominance: Whether the data bounds the row's value minus the column's from below.
        may_be_chance: Whether the data is compatible with equal stimuli all the same.
    """

    directions: Float[np.ndarray, "directions stimuli"]
    dominance: Bool[np.ndarray, "stimuli stimuli"]
    may_be_chance: bool

    @classmethod
    def from_dominance(cls, dominance: np.ndarray, may_be_chance: bool) -> "Gaps":
        """Builds the gaps between the strong components of a graph of wins."""
        return cls(list_gap_directions(dominance), dominance, may_be_chance)

    @classmethod
    def from_directions(cls, directions: np.ndarray, may_be_chance: bool) -> "Gaps":
        """Builds the gaps of a linear model's scale."""
        dominance = np.ones((directions.shape[1],) * 2, bool)
        for direction in directions:
            dominance &= direction[:, None] > direction - MIN_MARGIN
        return cls(directions, dominance, may_be_chance)

    def extend_bounds(
        self, bounds: IntervalBounds, linear_fn: LinearFn, max_bounded_slope: float
    ) -> IntervalBounds:
        """Runs `extend_across_gaps` for linear functions of the scale."""
        slopes = linear_fn(self.directions)
        return extend_across_gaps(bounds, slopes, max_bounded_slope, self.may_be_chance)

    def extend_probability_bounds(
        self, bounds: IntervalBounds, first: int, second: int
    ) -> IntervalBounds:
        """Extends the bounds of the probability that stimulus `first` wins against `second`."""
        low = np.where(self.dominance[first, second], bounds.low, 0)
        high = np.where(self.dominance[second, first], bounds.high, 1)
        bounds = bounds._replace(low=low, high=high)
        return _include_value(bounds, 0.5) if self.may_be_chance else bounds

    def restrict_comparisons(self, is_above: np.ndarray) -> Bool[np.ndarray, "stimuli stimuli"]:
        """Removes from `IntervalEstimator.compare_stimuli` what follows only from the prior."""
        return is_above & self.dominance & (not self.may_be_chance)


def extend_across_gaps(
    bounds: IntervalBounds,
    slopes: Float[np.ndarray, "directions *values"],
    max_bounded_slope: np.ndarray | float,
    may_be_chance: bool,
) -> IntervalBounds:
    """Extends the bounds of linear functions of the parameters.

    Args:
        bounds: The bounds under the prior.
        slopes: The change of each function per JND of each gap.
        max_bounded_slope: A bound that moves faster than this becomes infinite.
        may_be_chance: Whether to include 0, as the data is compatible with equal stimuli.
    """
    max_slopes = np.array([(-slopes).max(axis=0, initial=0), slopes.max(axis=0, initial=0)])
    is_unbounded = max_slopes > max_bounded_slope * (1 + MIN_MARGIN)
    below, above = np.where(is_unbounded, np.inf, _GAP_ALLOWANCE_JND * max_slopes)
    bounds = bounds._replace(low=bounds.low - below, high=bounds.high + above)
    return _include_value(bounds, 0) if may_be_chance else bounds


def _include_value(bounds: IntervalBounds, value: float) -> IntervalBounds:
    return bounds._replace(low=np.minimum(bounds.low, value), high=np.maximum(bounds.high, value))
