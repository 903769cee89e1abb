"""Point fits of one group."""

from dataclasses import replace
from typing import NamedTuple, Unpack

import jax
import numpy as np

from thurstone.core import Params, Terms
from thurstone.core.terms.registry import get_scalar_terms
from thurstone.data.comparisons import Comparisons
from thurstone.errors import InputError, Parameter
from thurstone.inference.clusters import is_clustered
from thurstone.inference.design_classes import uses_hierarchical_prior
from thurstone.inference.hypothesis_tests import run_sigma_sign_flip_test
from thurstone.inference.population import (
    compute_log_likelihood,
    fit_case5_population,
    fit_conditional_population,
)
from thurstone.inference.results import Fit
from thurstone.inference.validation import validate_model
from thurstone.settings import Options, Settings, Ties
from thurstone.solvers.base import Mode, Solver
from thurstone.solvers.case5 import compute_row_precision
from thurstone.solvers.dense_newton import find_dense_mode
from thurstone.solvers.estimation import find_map_estimate
from thurstone.solvers.factory import create_solver, create_solver_with_scale_sd
from thurstone.solvers.hierarchical import HierarchicalPosterior
from thurstone.solvers.problem import Problem
from thurstone.solvers.separation import find_separation

# Above this proportion of ties, the two treatments of ties can differ by tens of percent.
_HIGH_TIE_SHARE = 0.05


class _Estimate(NamedTuple):
    params: Params
    ndl: float
    log_likelihood: float | None
    posterior: HierarchicalPosterior | None


def fit(data: Comparisons, **options: Unpack[Options]) -> Fit:
    """Finds the scale and NDL that fit one connected group best.

    Args:
        data: From `thurstone.read`, or one of its `groups()`.
        **options: The fields of `Settings`, such as `model="case3"` or `prior="none"`.

    Returns:
        The posterior mode, without intervals, or in a sparse design the posterior mean. The NDL
        is in JNDs.

    Raises:
        InputError: If the data is not one connected group, an option is invalid, or the fit does
            not converge.

    Example:
        >>> result = thurstone.fit(thurstone.read("seas.csv"), unit="jod", anchor="calm")
        >>> print(result.ndl, result.scale)
    """
    settings = Settings(**options)
    validate_model(data, settings, with_intervals=False)
    return run_fit(data, settings)


def run_fit(data: Comparisons, settings: Settings) -> Fit:
    """Runs `fit` on validated arguments."""
    if not data.tie_share:
        settings = replace(settings, ties="half")
    solver = create_solver(data, settings)
    design = solver.problem.design
    is_hierarchical = uses_hierarchical_prior(data, settings)
    separation = find_separation(design, settings.terms, has_population=is_hierarchical)
    if separation and settings.has_flat_prior:
        raise InputError(
            f"No maximum-likelihood scale exists: {separation}. Use the default prior."
        )
    has_single_trials = design.counts.sum(axis=0).max() <= 1
    if settings.model == "psychometric" and settings.cap is None and has_single_trials:
        raise InputError(
            "With one trial per pair, the cap of 1/(2n) turns every proportion into 0.5. Set ",
            Parameter("cap"),
            ", or use ",
            Parameter("model", "case5"),
            ".",
        )
    posterior = None
    if is_hierarchical:
        solver, posterior = _estimate_prior_width(solver.problem)
    mode, spread, p_no_spread = find_map_estimate(solver)
    if p_no_spread is not None and settings.terms.sigma and is_clustered(data, settings):
        # The likelihood ratio takes differences between observers for unequal σ.
        p_sign_flip = run_sigma_sign_flip_test(solver.problem, solver.find_mode(0.0))
        p_no_spread = max(p_no_spread, p_sign_flip)
    params, ndl, log_likelihood, posterior = _complete_estimate(solver, mode, posterior)

    warnings = list(data.notes)
    if separation:
        warnings.append(
            f"The data sets no upper limit on the NDL: {separation}. Distances across such a gap "
            "depend on the prior."
        )
    observer_scale_values = None
    if settings.terms.observers:
        observer_params = design.remove_padding(mode.observer_params)
        observer_scale_values = observer_params.scale + observer_params.deviation
    classical = biases = None
    if mode.classical is not None:
        classical = mode.classical[: design.num_labels]
        biases = mode.position["bias"][: design.num_labels]
    ndl_by_ties: dict[str, float | None] | None = None
    if _HIGH_TIE_SHARE < data.tie_share < 1 and settings.model != "psychometric":
        other_ties: Ties = "half" if settings.ties == "threshold" else "threshold"
        other_ndl = _compute_ndl(data, replace(settings, ties=other_ties), spread or 0.0)
        ndl_by_ties = {settings.ties: ndl, other_ties: other_ndl}
    return Fit(
        data=data,
        settings=settings,
        params=params,
        ndl=ndl,
        lower_bound=separation is not None,
        log_likelihood=log_likelihood,
        spread=spread,
        p_no_spread=p_no_spread,
        observer_scale_values=observer_scale_values,
        classical=classical,
        biases=biases,
        ndl_by_ties=ndl_by_ties,
        warnings=tuple(warnings),
        solver=solver,
        mode=mode,
        posterior=posterior,
    )


def _estimate_prior_width(problem: Problem) -> tuple[Solver, HierarchicalPosterior]:
    """Fits the Case V population, and creates a solver whose prior has the population's width."""
    data = problem.design.data
    posterior = fit_case5_population(data, problem.settings)
    solver = create_solver_with_scale_sd(problem, posterior.scale_sd)
    terms = replace(problem.spec.terms, observers=False)
    if not get_scalar_terms(terms):
        return solver, posterior
    # Case V takes ties, lapses and a position effect for noise, and so underestimates the width.
    mode = solver.find_mode()
    if mode.converged:
        conditional = fit_conditional_population(data, problem.settings, terms, mode.group_params)
        solver = create_solver_with_scale_sd(problem, conditional.scale_sd)
    return solver, posterior


def _complete_estimate(
    solver: Solver, mode: Mode, case5_posterior: HierarchicalPosterior | None
) -> _Estimate:
    """Takes the parameters from `mode`, but the scale from a hierarchical posterior if given."""
    settings = solver.problem.settings
    design = solver.problem.design
    params = design.remove_padding(mode.group_params)
    log_likelihood = None if mode.log_likelihood is None else float(mode.log_likelihood)
    if case5_posterior is None:
        return _Estimate(params, float(np.ptp(params.scale)), log_likelihood, None)

    posterior = case5_posterior
    terms = replace(settings.terms, observers=False)
    if terms != Terms(terms.link):
        posterior = fit_conditional_population(design.data, settings, terms, mode.group_params)
    if not settings.terms.observers:
        padded_scale = np.pad(posterior.mean, (0, design.num_stimuli - design.num_labels))
        padded_params = mode.group_params._replace(scale=padded_scale)
        log_likelihood = compute_log_likelihood(design.data, terms, padded_params)
    params = params._replace(scale=posterior.mean)
    return _Estimate(params, posterior.median_range, log_likelihood, posterior)


def _compute_ndl(data: Comparisons, settings: Settings, spread: float) -> float | None:
    """Computes the NDL under other `settings`, or `None` if that fit does not converge."""
    solver = create_solver(data, settings)
    posterior = None
    if uses_hierarchical_prior(data, settings):
        solver, posterior = _estimate_prior_width(solver.problem)
    problem = solver.problem
    design = problem.design
    row_precision = compute_row_precision(
        design.pairs, design.num_stimuli, problem.inputs.prior.fixed_scale_sd
    )
    with jax.enable_x64(True):
        # The general solver would take longer to compile than the whole analysis takes.
        if posterior is None and (dense_mode := find_dense_mode(problem, row_precision)):
            return float(np.ptp(dense_mode.scale[: design.num_labels]))
        mode = solver.find_mode(spread)
    return _complete_estimate(solver, mode, posterior).ndl if mode.converged else None
