"""The marginals of a Gaussian whose precision is a weighted graph Laplacian plus a diagonal."""

__lazy_modules__ = ["scipy.sparse.linalg"]

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import lapack
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import cg

RowVector = Float[np.ndarray, " rows"]
StimulusVector = Float[np.ndarray, " stimuli"]

# Up to this size the precision matrix is inverted, which takes 0.3 s.
MAX_EXACT_STIMULI = 2_000
_MAX_MESSAGE_ITERATIONS = 100
_TOLERANCE = 1e-7


class GraphGaussian(NamedTuple):
    """The density exp(shift · x - precision · x² / 2 - row_precision · d² / 2), unnormalised.

    Each row's d is `x[first] - x[second]`.
    """

    first: Int[np.ndarray, " rows"]
    second: Int[np.ndarray, " rows"]
    row_precision: RowVector
    precision: StimulusVector
    shift: StimulusVector

    def build_precision_matrix(self) -> Float[np.ndarray, "stimuli stimuli"]:
        """Builds the upper triangle of the inverse covariance."""
        size = len(self.shift)
        rows, columns = np.minimum(self.first, self.second), np.maximum(self.first, self.second)
        matrix = np.bincount(columns * size + rows, -self.row_precision, size**2)
        matrix[:: size + 1] = self.compute_diagonal()
        # LAPACK works in place on a column-major array.
        return matrix.reshape(size, size).T

    def compute_diagonal(self) -> StimulusVector:
        """Computes the diagonal of the inverse covariance."""
        size = len(self.shift)
        diagonal = self.precision + np.bincount(self.first, self.row_precision, size)
        return diagonal + np.bincount(self.second, self.row_precision, size)


class Marginals(NamedTuple):
    """`log_normalizer` is the log of the density's integral, without the factors of 2π."""

    mean: StimulusVector
    variance: StimulusVector
    difference_variance: RowVector
    log_normalizer: float


def compute_marginals(gaussian: GraphGaussian) -> Marginals:
    """Computes the marginals, exactly up to `MAX_EXACT_STIMULI` and approximately above."""
    if len(gaussian.shift) > MAX_EXACT_STIMULI:
        return approximate_marginals(gaussian)
    factor, _ = lapack.dpotrf(gaussian.build_precision_matrix(), overwrite_a=True, clean=False)
    mean, _ = lapack.dpotrs(factor, gaussian.shift)
    log_normalizer = gaussian.shift @ mean / 2 - np.log(factor.diagonal()).sum()
    upper_covariance, _ = lapack.dpotri(factor, overwrite_c=True)
    variance = upper_covariance.diagonal().copy()
    first, second = gaussian.first, gaussian.second
    covariance = upper_covariance[first, second] + upper_covariance[second, first]
    difference_variance = variance[first] + variance[second] - 2 * covariance
    return Marginals(mean, variance, difference_variance, float(log_normalizer))


def approximate_marginals(gaussian: GraphGaussian) -> Marginals:
    """Computes the means by conjugate gradients, and the rest by belief propagation.

    Belief propagation is exact on a tree, and a large sparse design has few short cycles.
    """
    size = len(gaussian.shift)
    diagonal = gaussian.compute_diagonal()
    weights = gaussian.row_precision
    pair_indices = np.stack([gaussian.first, gaussian.second])
    adjacency = csr_array((weights, tuple(pair_indices)), shape=(size, size))
    matrix = diags_array(diagonal) - adjacency - adjacency.T
    mean, _ = cg(matrix.tocsr(), gaussian.shift, rtol=_TOLERANCE, M=diags_array(1 / diagonal))

    # A message is the precision that a stimulus loses because its opponent in a row is uncertain.
    messages = np.zeros(pair_indices.shape)
    for _ in range(_MAX_MESSAGE_ITERATIONS):
        precision = diagonal - np.bincount(pair_indices.ravel(), messages.ravel(), size)
        pair_precision = precision[pair_indices] + messages
        previous_total = messages.sum()
        messages = weights**2 / pair_precision[::-1]
        if messages.sum() <= (1 + _TOLERANCE) * previous_total:
            break
    pair_determinant = pair_precision.prod(axis=0) - weights**2
    difference_variance = (pair_precision.sum(axis=0) - 2 * weights) / pair_determinant
    log_determinant = np.log(precision).sum()
    log_determinant += np.log(pair_determinant / precision[pair_indices].prod(axis=0)).sum()
    log_normalizer = (gaussian.shift @ mean - log_determinant) / 2
    return Marginals(mean, 1 / precision, difference_variance, float(log_normalizer))
