"""The fast solver for Case V without further terms: small programs, with the rest in NumPy.

Its results equal those of `NewtonSolver`, to which it falls back where it does not converge.
"""

from functools import cache, cached_property

import jax
import numpy as np
from jaxtyping import Float, Int

from thurstone.core import Pairs, Params
from thurstone.core.likelihood import compute_row_log_likelihood
from thurstone.core.penalties import (
    PADDING_WEIGHT,
    compute_mean_weight,
    compute_prior_weights,
    estimate_information,
)
from thurstone.core.terms.base import LogProbabilities
from thurstone.settings import Link
from thurstone.solvers.base import BATCH_ROWS, Matrix, Mode, RefitFn
from thurstone.solvers.case5_programs import solve_batch, solve_single
from thurstone.solvers.design import MIN_PADDED_ROWS, CountBatch
from thurstone.solvers.general import NewtonSolver
from thurstone.solvers.problem import Problem
from thurstone.solvers.sparse_newton import Case5Fit, find_sparse_mode

# Batches are whole SIMD vectors of fits, unless the rows alone use much memory.
_VECTOR_LENGTH = 16
_MAX_VECTORS_PER_BATCH = 16
_MAX_VECTORIZED_ROWS = 250_000
_LARGE_DESIGN_BATCH_SIZE = 4
# Up to this many trials per stimulus, float32 resolves a gradient well within the tolerance.
_MAX_FLOAT32_TRIALS = 5_000


class Case5Solver:
    """Implements `Solver` on the rows' differences, by Newton's method or conjugate gradients."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        design = problem.design
        self._row_precision = compute_row_precision(
            design.pairs, design.num_stimuli, problem.inputs.prior.fixed_scale_sd
        )
        self.batch_size = _choose_batch_size(design.counts.shape[1])

    @cached_property
    def count_dtype(self) -> np.dtype:
        design = self.problem.design
        max_trials = _count_trials_by_stimulus(design.pairs, design.num_stimuli).max()
        return np.dtype(np.float32 if max_trials <= _MAX_FLOAT32_TRIALS else np.float64)

    @cached_property
    def _fallback(self) -> NewtonSolver:
        return NewtonSolver(self.problem)

    @cached_property
    def _fit(self) -> Case5Fit:
        design = self.problem.design
        # All of the smallest designs share one program, which is faster in a loop over studies.
        is_smallest = design.num_rows <= MIN_PADDED_ROWS
        link = self.problem.spec.terms.link
        if not is_smallest and (fit := find_sparse_mode(design, link, self._row_precision)):
            return fit
        return fit_case5(link, design.pairs, self._row_precision, design.num_stimuli)

    def find_mode(self, spread: float = 0.0) -> Mode:
        if not self._fit.converged.all():
            return self._fallback.find_mode(spread)
        design = self.problem.design
        scale = self._fit.scale - self._fit.scale[: design.num_labels].mean()
        scale[design.num_labels :] = 0
        first, second = self._fit.log_probabilities
        log_probs = LogProbabilities(first, None, second)
        probabilities = np.zeros((3, len(first)))
        np.exp(self._fit.log_probabilities, out=probabilities[::2])
        return Mode(
            position={"scale": scale},
            converged=True,
            observer_params=Params(scale),
            group_params=Params(scale),
            probabilities=probabilities.T,
            log_likelihood=compute_row_log_likelihood(log_probs, design.pairs).sum(),
        )

    def compute_hessian(self, mode: Mode) -> Matrix:
        if not self._fit.converged.all():
            return self._fallback.compute_hessian(mode)
        design = self.problem.design
        return compute_case5_hessian(design.pairs, self._fit, design.num_labels)

    def evaluate_offsets(self, mode: Mode, offsets: Float[np.ndarray, "draws size"]) -> Params:
        scales = (mode.position["scale"] + offsets)[:, : self.problem.design.num_labels]
        return Params(scales - scales.mean(axis=1, keepdims=True))

    def build_refit_fn(self, mode: Mode, covariance: Matrix) -> RefitFn:
        design = self.problem.design
        link = self.problem.spec.terms.link
        floats = (self._row_precision, mode.position["scale"], covariance)
        floats_in_dtype = [np.asarray(array, self.count_dtype) for array in floats]
        arguments = jax.device_put([design.pair_indices.astype(np.int32), *floats_in_dtype])
        get_fallback_fn = cache(lambda: self._fallback.build_refit_fn(mode, covariance))

        def refit_batch(
            counts: CountBatch, has_finite_mode: np.ndarray, sigma_prior_means: np.ndarray | None
        ) -> tuple[Params, np.ndarray]:
            counts_by_fit = counts.transpose(1, 2, 0).astype(self.count_dtype, copy=False)
            scales, converged = map(np.asarray, solve_batch(link, *arguments, counts_by_fit))
            if not converged[:, has_finite_mode].all():
                return get_fallback_fn()(counts, has_finite_mode, sigma_prior_means)
            scales = scales[: design.num_labels].astype(float)
            return Params((scales - scales.mean(axis=0)).T), has_finite_mode

        return refit_batch


def compute_row_precision(
    pairs: Pairs,
    num_stimuli: int,
    scale_sd: float,
    component: Int[np.ndarray, " stimuli"] | None = None,
) -> Float[np.ndarray, " rows"]:
    """Computes the prior precision of each row's difference, as if each `component` were alone."""
    degree = _sum_by_stimulus(1.0, pairs, num_stimuli)
    if component is None:
        num_compared = (degree > 0).sum()
    else:
        num_compared = np.bincount(component)[component[np.asarray(pairs.first)]]
    return compute_prior_weights(pairs, degree, num_compared) / scale_sd**2


def fit_case5(
    link: Link,
    pairs: Pairs,
    row_precision: Float[np.ndarray, " rows"],
    num_stimuli: int,
    component: Int[np.ndarray, " stimuli"] | None = None,
) -> Case5Fit:
    """Finds the mode of one design, or of each connected `component` in it."""
    max_component_size = num_stimuli if component is None else int(np.bincount(component).max())
    max_steps = 100 + 4 * min(max_component_size, 2000)
    information = estimate_information(_count_trials_by_stimulus(pairs, num_stimuli))
    with jax.enable_x64(True):
        outputs = solve_single(link, pairs, row_precision, information, component, max_steps)
    return Case5Fit(*map(np.asarray, jax.device_get(outputs)))


def compute_case5_hessian(pairs: Pairs, fit: Case5Fit, num_labels: int) -> Matrix:
    """Computes the Hessian of the loss: a weighted graph Laplacian plus the penalties."""
    num_stimuli = len(fit.scale)
    cell_indices = np.asarray(pairs.first) * num_stimuli + pairs.second
    directed = np.bincount(cell_indices, fit.curvature, num_stimuli**2).reshape(num_stimuli, -1)
    adjacency = directed + directed.T
    padding_weights = PADDING_WEIGHT * (np.arange(num_stimuli) >= num_labels)
    hessian = np.diag(adjacency.sum(axis=1) + padding_weights) - adjacency
    information = estimate_information(_count_trials_by_stimulus(pairs, num_stimuli))
    hessian[:num_labels, :num_labels] += compute_mean_weight(information) / num_labels**2
    return hessian


def _sum_by_stimulus(values: np.ndarray | float, pairs: Pairs, num_stimuli: int) -> np.ndarray:
    """Computes `core.arrays.sum_by_stimulus` in NumPy, which needs no compilation."""
    values = np.where(pairs.first == pairs.second, 0.0, values)
    first, second = np.asarray(pairs.first), np.asarray(pairs.second)
    return np.bincount(first, values, num_stimuli) + np.bincount(second, values, num_stimuli)


def _count_trials_by_stimulus(pairs: Pairs, num_stimuli: int) -> np.ndarray:
    trials = np.asarray(pairs.first_wins) + pairs.ties + pairs.second_wins
    return _sum_by_stimulus(np.asarray(trials), pairs, num_stimuli)


def _choose_batch_size(num_rows: int) -> int:
    if num_rows > _MAX_VECTORIZED_ROWS:
        return _LARGE_DESIGN_BATCH_SIZE
    num_vectors = BATCH_ROWS // num_rows // _VECTOR_LENGTH
    return _VECTOR_LENGTH * int(np.clip(num_vectors, 1, _MAX_VECTORS_PER_BATCH))
