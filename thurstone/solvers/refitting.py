"""Many fits of one design, in batches of one shape."""

from collections.abc import Callable, Iterable

import jax
import numpy as np
from jaxtyping import Int

from thurstone.core import Params
from thurstone.solvers.base import Matrix, Mode, Solver
from thurstone.solvers.design import CountBatch
from thurstone.solvers.separation import is_separated

CountsFn = Callable[[Int[np.ndarray, " batch"]], CountBatch]
ProgressFn = Callable[[range], Iterable[int]]


class Refitter:
    """Fits other counts of a solver's design, starting from `mode`.

    Args:
        covariance_factor: From `compute_covariance_factor`.
        rng: The source of the prior means of σ under Case III.
    """

    def __init__(
        self, solver: Solver, mode: Mode, covariance_factor: Matrix, rng: np.random.Generator
    ) -> None:
        self.solver = solver
        self._rng = rng
        self._refit_fn = solver.build_refit_fn(mode, covariance_factor.T @ covariance_factor)

    def refit_batch(self, counts: CountBatch, *, randomize_prior: bool = True) -> Params:
        """Fits `solver.batch_size` sets of counts. A fit without a finite mode is NaN.

        With `randomize_prior`, each Case III fit shrinks toward its own draw from the prior of σ.
        Shrinking them all toward equal σ would hide the error that the shrinkage causes.
        """
        problem = self.solver.problem
        has_finite_mode = np.ones(len(counts), bool)
        if problem.settings.has_flat_prior:
            has_finite_mode = ~is_separated(problem.design, counts)
        sigma_prior_means = None
        if problem.spec.terms.sigma:
            shape = (len(counts), problem.spec.num_stimuli)
            sigma_prior_means = randomize_prior * self._rng.standard_normal(shape)
        params, converged = self._refit_fn(counts, has_finite_mode, sigma_prior_means)
        is_valid = converged & has_finite_mode
        if is_valid.all():
            return params
        return jax.tree.map(lambda values: np.where(is_valid, values.T, np.nan).T, params)

    def refit_all(
        self, counts_fn: CountsFn, num_fits: int, progress_fn: ProgressFn = iter
    ) -> Params:
        """Runs `num_fits` fits. `counts_fn` maps a batch of fit indices to their counts."""
        batch_size = self.solver.batch_size
        batches = []
        for start in progress_fn(range(0, num_fits, batch_size)):
            # The last batch wraps around, so that every batch has the compiled shape.
            indices = np.arange(start, start + batch_size) % num_fits
            batches.append(self.refit_batch(counts_fn(indices)))
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:num_fits], *batches)
