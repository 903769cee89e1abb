"""The interface that every solver implements."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float

from thurstone.core import Params
from thurstone.solvers.design import CountBatch
from thurstone.solvers.problem import Problem

Matrix = Float[np.ndarray, "size size"]

# A batch with about this many rows in total fits in the processor's cache.
BATCH_ROWS = 50_000


class Mode(NamedTuple):
    """A posterior mode at a fixed spread, with padding, and its by-products.

    Attributes:
        position: The unconstrained variables.
        observer_params: The parameters as the likelihood takes them.
        group_params: The parameters that predict a new observer's responses.
        log_evidence: The Laplace approximation, for a model with a spread.
        classical: The first stage of the `psychometric` model.
        hessian: The result of `Solver.compute_hessian`, if the evidence needed it.
    """

    position: dict[str, Any]
    converged: Bool[Any, ""]
    observer_params: Params
    group_params: Params
    probabilities: Float[Any, "rows 3"]
    log_likelihood: Float[Any, ""] | None = None
    log_evidence: Float[Any, ""] | None = None
    classical: Float[Any, " stimuli"] | None = None
    hessian: Float[Any, "size size"] | None = None


class RefitFn(Protocol):
    """Fits a batch of other counts of one design."""

    def __call__(
        self,
        counts: CountBatch,
        has_finite_mode: Bool[np.ndarray, " batch"],
        sigma_prior_means: Float[np.ndarray, "batch stimuli"] | None,
    ) -> tuple[Params, Bool[np.ndarray, " batch"]]:
        """Returns the group's parameters without padding, and which fits converged.

        Args:
            counts: `Solver.batch_size` sets of counts.
            has_finite_mode: False for fits that are known to diverge, and need not be retried.
            sigma_prior_means: Under Case III, the prior mean of `sigma_z` in each fit.
        """


class Solver(Protocol):
    """The numerical operations on one problem. `create_solver` selects the implementation.

    Attributes:
        batch_size: The number of fits that a `RefitFn` takes in one call.
    """

    problem: Problem
    batch_size: int

    @property
    def count_dtype(self) -> np.dtype:
        """The dtype in which a `RefitFn` takes counts without conversion."""

    def find_mode(self, spread: float = 0.0) -> Mode:
        """Finds the mode with κ or ω fixed at `spread`. The result says whether it converged."""

    def compute_hessian(self, mode: Mode) -> Matrix:
        """Computes the inverse covariance at `mode`, over all variables except the spreads."""

    def evaluate_offsets(self, mode: Mode, offsets: Float[np.ndarray, "draws size"]) -> Params:
        """Computes the group's parameters, without padding, at each offset from `mode`."""

    def build_refit_fn(self, mode: Mode, covariance: Matrix) -> RefitFn:
        """Builds a batched fit that starts at `mode` and is preconditioned by `covariance`."""
