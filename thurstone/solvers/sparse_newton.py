"""Newton's method in NumPy, for one connected design under Case V without further terms.

It neither imports JAX nor compiles, which would take longer than the fit of a million rows does.
The Hessian is the Laplacian of the comparison graph, with the rows' curvatures as weights.
"""

__lazy_modules__ = ["scipy.special"]

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse import csr_array
from scipy.special import erfc

from thurstone.core.arrays import split_ties
from thurstone.core.link_formulas import LINK_FORMULAS, ArrayBackend, compute_loss_derivatives
from thurstone.settings import Link
from thurstone.solvers.design import Design

RowValues = Float[np.ndarray, " rows"]
StimulusValues = Float[np.ndarray, " stimuli"]

_MAX_EXPONENT = 700
# Importing SciPy's special functions takes 0.1 s, so only the probit link does.
NUMPY_BACKEND = ArrayBackend(
    xp=np,
    erfc=lambda x: erfc(x),
    sigmoid=lambda x: 1 / (1 + np.exp(np.minimum(-x, _MAX_EXPONENT))),
    log_sigmoid=lambda x: np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x))),
)

_MAX_STEPS = 50
# A last step of this size leaves an error near 1e-8 JND, and near 1e-6 along a long chain.
_TOLERANCE = 1e-5
# A Newton step overshoots where the loss is nearly linear, so no difference moves more JNDs.
_MAX_STEP_SIZE = 2.0
# Up to this many stimuli, a dense solve is faster than conjugate gradients.
_MAX_DENSE_STIMULI = 128
_MAX_CG_ITERATIONS_PER_STIMULUS = 4
_CG_TOLERANCE_RANGE = (1e-3, 3e-2)
# The temporaries of this many rows stay in the processor's cache.
_CHUNK_ROWS = 8_192


class Case5Fit(NamedTuple):
    """An uncentred mode, with each row's log-probabilities and curvature."""

    scale: StimulusValues
    converged: Bool[np.ndarray, " stimuli"]
    log_probabilities: Float[np.ndarray, "2 rows"]
    curvature: RowValues


def find_sparse_mode(design: Design, link: Link, row_precision: RowValues) -> Case5Fit | None:
    """Finds the posterior mode, or returns `None` if the iteration does not converge.

    Args:
        design: Its rows are in ascending order of their first stimulus.
        link: `probit` or `logit`.
        row_precision: The prior precision of each row's difference.
    """
    first, second = np.asarray(design.pairs.first), np.asarray(design.pairs.second)
    size = design.num_labels
    first_wins, second_wins = split_ties(design.pairs)
    self_rows = np.flatnonzero(first == second)
    row_starts = np.searchsorted(first[: design.num_rows], np.arange(size + 1)).astype(np.int32)
    column_indices = second[: design.num_rows].astype(np.int32)

    def build_matrix(values: RowValues) -> csr_array:
        """Puts each row's value in the cell (first, second), without copying."""
        matrix = (values[: design.num_rows], column_indices, row_starts)
        return csr_array(matrix, shape=(size, size))

    def iterate_differences(values: StimulusValues) -> Iterator[tuple[slice, RowValues]]:
        for start in range(0, len(first), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            yield rows, values.take(first[rows]) - values.take(second[rows])

    scale = np.zeros(size)
    step_size = np.inf
    slope, curvature = np.empty(len(first)), np.empty(len(first))
    for _ in range(_MAX_STEPS):
        for rows, difference in iterate_differences(scale):
            wins = first_wins[rows], second_wins[rows]
            slope[rows], curvature[rows] = compute_loss_derivatives(
                difference, wins, row_precision[rows], link, NUMPY_BACKEND
            )
        slope[self_rows] = curvature[self_rows] = 0
        slope_matrix = build_matrix(slope)
        gradient = slope_matrix @ np.ones(size) - slope_matrix.T @ np.ones(size)
        # Far from the mode, the quadratic model's error exceeds that of a rough solution.
        cg_tolerance = float(np.clip(step_size / 10, *_CG_TOLERANCE_RANGE))
        step = _solve_laplacian(build_matrix(curvature), gradient, cg_tolerance)
        if step is None:
            return None
        step_size = np.ptp(step)
        if step_size > _MAX_STEP_SIZE:
            max_change = max(np.abs(change).max() for _, change in iterate_differences(step))
            step /= max(max_change / _MAX_STEP_SIZE, 1)
        scale -= step
        if step_size < _TOLERANCE:
            break
    else:
        return None

    log_probs = np.empty((2, len(first)))
    for rows, difference in iterate_differences(scale):
        log_probs[:, rows] = LINK_FORMULAS[link].log_probabilities_fn(difference, NUMPY_BACKEND)
    padded_scale = np.pad(scale, (0, design.num_stimuli - size))
    return Case5Fit(padded_scale, np.ones(design.num_stimuli, bool), log_probs, curvature)


def _solve_laplacian(
    weights: csr_array, gradient: StimulusValues, cg_tolerance: float
) -> StimulusValues | None:
    """Solves with the Laplacian of `weights + weights.T`, or returns `None` if it is singular."""
    size = len(gradient)
    transposed = weights.T
    degree = weights @ np.ones(size) + transposed @ np.ones(size)
    if not (degree > 0).all():
        return None
    # The likelihood is invariant to the scale's mean, which this constant in every cell fixes.
    mean_weight = degree.mean() / size
    if size <= _MAX_DENSE_STIMULI:
        adjacency = weights.toarray()
        try:
            return np.linalg.solve(
                np.diag(degree) - adjacency - adjacency.T + mean_weight, gradient
            )
        except np.linalg.LinAlgError:
            return None

    def multiply(vector: StimulusValues) -> StimulusValues:
        return degree * vector - weights @ vector - transposed @ vector + mean_weight * vector.sum()

    return _solve_cg(multiply, gradient, degree, cg_tolerance)


def _solve_cg(
    multiply_fn: Callable[[StimulusValues], StimulusValues],
    target: StimulusValues,
    diagonal: StimulusValues,
    relative_tolerance: float,
) -> StimulusValues | None:
    """Runs Jacobi-preconditioned conjugate gradients, or returns `None` if they do not converge.

    SciPy's `cg` takes longer to import than all the solves of a million rows take to run.
    """
    solution, residual = np.zeros_like(target), target.copy()
    direction = residual / diagonal
    squared_norm = residual @ direction
    max_squared_norm = relative_tolerance**2 * squared_norm
    for _ in range(_MAX_CG_ITERATIONS_PER_STIMULUS * len(target)):
        if not squared_norm > max_squared_norm:
            return solution if np.isfinite(squared_norm) else None
        product = multiply_fn(direction)
        step_length = squared_norm / (direction @ product)
        solution += step_length * direction
        residual -= step_length * product
        preconditioned = residual / diagonal
        previous_norm, squared_norm = squared_norm, residual @ preconditioned
        direction = preconditioned + squared_norm / previous_norm * direction
    return None
