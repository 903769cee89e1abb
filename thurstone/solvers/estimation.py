"""The converged point estimate and its Laplace approximation, for any solver."""

__lazy_modules__ = ["scipy.optimize"]

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from thurstone.core import Params
from thurstone.errors import InputError
from thurstone.solvers.base import Matrix, Mode, Solver

_SPREAD_RANGE = (0.005, 10.0)
_LOG_SPREAD_TOLERANCE = 0.01
_FAILED_FIT_LOSS = 1e100
_NUM_LAPLACE_DRAWS = 1000


class MapEstimate(NamedTuple):
    """A converged mode. A model with a spread also has that, and the p-value of its being 0."""

    mode: Mode
    spread: float | None = None
    p_no_spread: float | None = None


def find_map_estimate(solver: Solver) -> MapEstimate:
    """Finds the point estimate. A spread is set to the mode of its logarithm's marginal posterior.

    Raises:
        InputError: If the fit does not converge.
    """
    terms = solver.problem.spec.terms
    if not (terms.sigma or terms.observers):
        return MapEstimate(_find_converged_mode(solver, 0.0))

    prior = solver.problem.inputs.prior
    prior_scale = prior.sigma_spread if terms.sigma else prior.observer_spread
    marginal_log_likelihoods = [-math.inf]

    def compute_loss(log_spread: float) -> float:
        spread = math.exp(log_spread)
        mode = solver.find_mode(spread)
        log_evidence = float(np.asarray(mode.log_evidence))
        if not (mode.converged and math.isfinite(log_evidence)):
            # The factor directs the search toward smaller spreads, which converge more easily.
            return _FAILED_FIT_LOSS * spread
        log_prior = -((spread / prior_scale) ** 2) / 2
        marginal_log_likelihoods.append(log_evidence - log_prior)
        return -log_evidence - log_spread

    optimum = minimize_scalar(
        compute_loss, bounds=np.log(_SPREAD_RANGE), options={"xatol": _LOG_SPREAD_TOLERANCE}
    )
    spread = math.exp(optimum.x)
    mode = _find_converged_mode(solver, spread)
    null_log_likelihood = float(np.asarray(solver.find_mode(0.0).log_evidence))
    log_ratio = max(marginal_log_likelihoods) - null_log_likelihood
    # At a boundary the likelihood ratio is an even mixture of 0 and χ²(1) (Self & Liang 1987).
    p_value = math.erfc(math.sqrt(log_ratio)) / 2 if log_ratio > 0 else 1.0
    return MapEstimate(mode, spread, p_value)


def compute_covariance_factor(solver: Solver, mode: Mode) -> Matrix:
    """Computes R, where RᵀR is the covariance at `mode` over all variables except the spreads.

    Raises:
        InputError: If the Hessian is not positive definite.
    """
    try:
        return np.linalg.inv(np.linalg.cholesky(solver.compute_hessian(mode)))
    except np.linalg.LinAlgError:
        raise _build_convergence_error(solver) from None


def draw_from_laplace(
    solver: Solver,
    mode: Mode,
    covariance_factor: Matrix,
    rng: np.random.Generator,
    num_draws: int = _NUM_LAPLACE_DRAWS,
) -> Params:
    """Draws antithetic samples of the group's parameters from the Laplace approximation."""
    noise = rng.standard_normal((math.ceil(num_draws / 2), len(covariance_factor)))
    offsets = noise @ covariance_factor
    if not solver.problem.spec.terms.tie_threshold:
        # The Hessian treats half wins as whole wins, whose variance is larger.
        offsets *= math.sqrt(1 - solver.problem.design.data.tie_share)
    return solver.evaluate_offsets(mode, np.concatenate([offsets, -offsets])[:num_draws])


def _find_converged_mode(solver: Solver, spread: float) -> Mode:
    mode = solver.find_mode(spread)
    if not mode.converged:
        raise _build_convergence_error(solver)
    return mode


def _build_convergence_error(solver: Solver) -> InputError:
    has_default_prior = solver.problem.settings.prior in ("auto", "weak")
    advice = "Try a simpler model." if has_default_prior else "Use the default prior."
    return InputError(f"The fit did not converge: the data does not bound it. {advice}")
