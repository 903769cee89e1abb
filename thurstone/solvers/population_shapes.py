"""The shapes that a population of scale values can have, as probabilities of cells.

Every shape has mean 0 and standard deviation 1.
"""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import gammainc, ndtr, stdtr

from thurstone.solvers.expectation_propagation import MixturePrior

# The cells are 0.08 wide at the centre, and the grid reaches ±9.
_CENTERS = 2.5 * np.sinh(np.arange(-64, 65) / 32)
_EDGES = 2.5 * np.sinh(np.arange(-64.5, 65) / 32)
# Half a cell, which makes a mixture of one Gaussian per cell smooth.
_COMPONENT_SD = 0.04
_MIN_PROBABILITY = 1e-8


class Shape(NamedTuple):
    """A distribution on consecutive cells, and its relative prior probability."""

    centers: Float[np.ndarray, " cells"]
    edges: Float[np.ndarray, " cells+1"]
    probabilities: Float[np.ndarray, " cells"]
    prior_weight: float
    is_gaussian: bool = False

    def build_prior(self, scale_sd: float, noise_sd: float) -> MixturePrior:
        """Builds the distribution of a value of this shape plus Gaussian noise, in JNDs."""
        if self.is_gaussian:
            return MixturePrior(scale_sd**2 + noise_sd**2)
        variance = (_COMPONENT_SD * scale_sd) ** 2 + noise_sd**2
        return MixturePrior(variance, scale_sd * self.centers, self.probabilities)


@cache
def build_shapes() -> tuple[Shape, ...]:
    """Builds Gaussian (the first), heavy-tailed, uniform, two-cluster and skewed shapes."""
    symmetric = [
        (stdtr(4, _EDGES * math.sqrt(2)), 2),
        (np.clip(0.5 + _EDGES / math.sqrt(12), 0, 1), 3),
        (_compute_two_cluster_cdf(0.5, 0.3), 1),
    ]
    skewed = [
        (_compute_gamma_cdf(4), 1),
        (_compute_gamma_cdf(1), 2),
        (_compute_two_cluster_cdf(0.25, 0.3), 0.5),
    ]
    mirrored = [(1 - cdf[::-1], weight) for cdf, weight in skewed]
    weighted_cdfs = [*symmetric, *skewed, *mirrored]
    # The grid would spread each cluster of equal stimuli over a cell, and so lengthen the range.
    tied_clusters = Shape(
        centers=np.array([-1.0, 0.0, 1.0]),
        edges=np.array([-1.001, -0.999, 0.999, 1.001]),
        probabilities=np.array([0.5, _MIN_PROBABILITY, 0.5]),
        prior_weight=3,
    )
    gaussian = _discretize_cdf(ndtr(_EDGES), 3)._replace(is_gaussian=True)
    return (gaussian, *itertools.starmap(_discretize_cdf, weighted_cdfs), tied_clusters)


def _discretize_cdf(cdf: np.ndarray, prior_weight: float) -> Shape:
    """Drops the empty cells at both ends, and standardises the rest."""
    probabilities = np.diff(cdf)
    start, last = np.flatnonzero(probabilities > _MIN_PROBABILITY)[[0, -1]]
    probabilities = np.maximum(probabilities[start : last + 1], _MIN_PROBABILITY)
    probabilities /= probabilities.sum()
    centers, edges = _CENTERS[start : last + 1], _EDGES[start : last + 2]
    mean = probabilities @ centers
    sd = math.sqrt(probabilities @ (centers - mean) ** 2)
    return Shape((centers - mean) / sd, (edges - mean) / sd, probabilities, prior_weight)


def _compute_gamma_cdf(shape: float) -> np.ndarray:
    return gammainc(shape, np.maximum(shape + math.sqrt(shape) * _EDGES, 0))


def _compute_two_cluster_cdf(upper_proportion: float, cluster_sd: float) -> np.ndarray:
    lower_proportion = 1 - upper_proportion
    distance = math.sqrt((1 - cluster_sd**2) / (lower_proportion * upper_proportion))
    lower_cdf = ndtr((_EDGES + distance * upper_proportion) / cluster_sd)
    upper_cdf = ndtr((_EDGES - distance * lower_proportion) / cluster_sd)
    return lower_proportion * lower_cdf + upper_proportion * upper_cdf
