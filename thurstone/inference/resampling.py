"""The default intervals: a bootstrap, or posterior draws where a bootstrap is not valid."""

import math
from dataclasses import replace
from typing import Unpack

import jax
import numpy as np

from thurstone.core import Params
from thurstone.data.comparisons import Comparisons
from thurstone.errors import InputError, Parameter, check_choice, check_integer, check_seed
from thurstone.inference.clusters import count_clusters, is_clustered, list_cluster_warnings
from thurstone.inference.hypothesis_tests import (
    compute_population_ndl_bounds,
    reconcile_ndl_bounds,
    run_population_test,
    run_score_test,
)
from thurstone.inference.intervals import (
    BiasCorrectedInterval,
    IntervalEstimator,
    PercentileInterval,
)
from thurstone.inference.point_estimate import run_fit
from thurstone.inference.results import Bootstrap, Fit
from thurstone.inference.validation import validate_model
from thurstone.settings import IntervalName, Options, Settings
from thurstone.solvers.design import CountBatch
from thurstone.solvers.estimation import (
    compute_covariance_factor,
    draw_from_laplace,
    find_map_estimate,
)
from thurstone.solvers.factory import create_solver, create_solver_with_scale_sd
from thurstone.solvers.hierarchical import HierarchicalPosterior
from thurstone.solvers.refitting import ProgressFn, Refitter

DEFAULT_NUM_RESAMPLES = 2000
_MIN_RESAMPLES = 100
_MAX_RESAMPLED_VALUES = 100_000_000
# Above this density, a dense matrix product is faster than a sparse one.
_MAX_SPARSE_DENSITY = 1 / 8


def bootstrap(
    data: Comparisons,
    *,
    seed: int = 0,
    num_resamples: int = DEFAULT_NUM_RESAMPLES,
    interval: IntervalName = "corrected",
    progress_fn: ProgressFn = iter,
    **options: Unpack[Options],
) -> Bootstrap:
    """Fits one connected group, and computes intervals (95% by default) from refitted resamples.

    Two or more observers are resampled whole. Otherwise, or with `pool_observers`, new trials are
    simulated from the fit. A sparse design may have been paired by its own results, which a
    bootstrap cannot reproduce, so under the default prior it gets draws from the hierarchical
    posterior in place of resamples.

    Args:
        data: From `thurstone.read`, or one of its `groups()`.
        seed: The same seed gives the same resamples.
        num_resamples: At least 100, and at most 10⁸ divided by the number of stimuli.
        interval: `corrected`, or `paper` for the percentile intervals of simulated trials that
            Wijntjes, Spoiala and de Ridder report. Those miss the true NDL far too often, and
            serve only for comparison with published values.
        progress_fn: Wraps the loop over batches, as `tqdm` or `rich.progress.track` does.
        **options: The fields of `Settings`.

    Returns:
        The point fit with its intervals. The NDL is in JNDs.

    Raises:
        InputError: If the data is not one connected group, an argument is invalid, or the fit
            does not converge.

    Example:
        >>> result = thurstone.bootstrap(thurstone.read("seas.csv"), seed=1)
        >>> print(result.ndl.low, result.ndl.high)
    """
    settings = Settings(**options)
    check_choice("interval", interval, IntervalName)
    check_seed(seed)
    validate_bootstrap(data, settings, num_resamples)
    return run_bootstrap(data, settings, seed, num_resamples, interval, progress_fn)


def validate_bootstrap(
    data: Comparisons, settings: Settings, num_resamples: int, parameter: str = "num_resamples"
) -> None:
    """Raises `InputError` unless the bootstrap can run. `parameter` names `num_resamples`."""
    if settings.model == "observers":
        raise InputError(
            Parameter("model", "observers"),
            " has no bootstrap; sample it with ",
            Parameter("uncertainty", "mcmc"),
            ".",
        )
    validate_model(data, settings, with_intervals=True)
    max_resamples = _MAX_RESAMPLED_VALUES // len(data.labels)
    check_integer(parameter, num_resamples, _MIN_RESAMPLES, max_resamples)


def run_bootstrap(
    data: Comparisons,
    settings: Settings,
    seed: int,
    num_resamples: int,
    interval: IntervalName = "corrected",
    progress_fn: ProgressFn = iter,
) -> Bootstrap:
    """Runs `bootstrap` on validated arguments."""
    by_observer = is_clustered(data, settings) and interval != "paper"
    rng = np.random.default_rng(seed)
    if interval == "paper":
        settings = settings.fix_scale_prior()
    fit = run_fit(data, settings)
    if fit.posterior is not None:
        return _draw_from_posterior(fit, fit.posterior, seed, num_resamples)
    with jax.enable_x64(True):
        covariance_factor = compute_covariance_factor(fit.solver, fit.mode)
        laplace_draws = draw_from_laplace(fit.solver, fit.mode, covariance_factor, rng)
        refitter = Refitter(fit.solver, fit.mode, covariance_factor, rng)
        resample_fn = _resample_observers if by_observer else _simulate_trials
        draws = resample_fn(fit, refitter, rng, num_resamples, progress_fn)
        strong_prior_fit = _fit_with_strong_prior(fit) if by_observer else None

    test = run_score_test(
        data, by_observer=by_observer, position=settings.position, alpha=settings.alpha
    )
    warnings = list_cluster_warnings(data, by_observer)
    estimator: IntervalEstimator
    if interval == "paper":
        estimator = PercentileInterval(draws, settings.alpha)
        warnings.append("The percentile limits of Wijntjes et al. often miss the true NDL.")
    else:
        estimator = BiasCorrectedInterval(
            estimate=fit.params,
            draws=draws,
            laplace_draws=laplace_draws,
            num_clusters=count_clusters(data) if by_observer else None,
            strong_prior_fit=strong_prior_fit,
            alpha=settings.alpha,
        )
    ndl_bounds = estimator.compute_ndl_bounds()
    if interval == "corrected":
        ndl_bounds = reconcile_ndl_bounds(
            ndl_bounds, fit.ndl, test, is_unbounded=fit.lower_bound, alpha=fit.settings.alpha
        )
    num_infinite = int(np.isnan(draws.scale[:, 0]).sum())
    if num_infinite:
        warnings.append(
            f"{num_infinite} of {num_resamples} resamples have no finite fit and count as infinite."
        )
    return Bootstrap(
        fit=fit,
        estimator=estimator,
        ndl_bounds=ndl_bounds,
        by_observer=by_observer,
        p_all_equal=test.p_value,
        seed=seed,
        method_warnings=tuple(warnings),
        interval=interval,
        num_infinite=num_infinite,
    )


def _draw_from_posterior(
    fit: Fit, posterior: HierarchicalPosterior, seed: int, num_draws: int
) -> Bootstrap:
    """Draws the scale from `posterior`, and other parameters from Laplace's approximation."""
    rng = np.random.default_rng(seed)
    draws = Params(posterior.draw_scales(rng, num_draws))
    if fit.params.to_dict().keys() != {"scale"}:
        with jax.enable_x64(True):
            covariance_factor = compute_covariance_factor(fit.solver, fit.mode)
            laplace_draws = draw_from_laplace(
                fit.solver, fit.mode, covariance_factor, rng, num_draws
            )
        draws = laplace_draws._replace(scale=draws.scale)
    test = run_population_test(posterior, fit.settings.alpha)
    bounds = compute_population_ndl_bounds(posterior, fit.settings.alpha)
    by_observer = is_clustered(fit.data, fit.settings)
    return Bootstrap(
        fit=fit,
        estimator=PercentileInterval(draws, fit.settings.alpha),
        ndl_bounds=reconcile_ndl_bounds(
            bounds, fit.ndl, test, is_unbounded=fit.lower_bound, alpha=fit.settings.alpha
        ),
        by_observer=by_observer,
        p_all_equal=test.p_value,
        seed=seed,
        method_warnings=tuple(list_cluster_warnings(fit.data, by_observer)),
        interval="posterior",
        num_infinite=0,
    )


def _fit_with_strong_prior(fit: Fit) -> Params | None:
    """Refits under twice the precision of the scale's prior, if there is one."""
    if fit.settings.has_flat_prior:
        return None
    problem = fit.solver.problem
    scale_sd = problem.inputs.prior.fixed_scale_sd / math.sqrt(2)
    solver = create_solver_with_scale_sd(problem, scale_sd)
    mode = solver.find_mode(fit.spread or 0.0)
    return problem.design.remove_padding(mode.group_params) if mode.converged else None


def _resample_observers(
    fit: Fit,
    refitter: Refitter,
    rng: np.random.Generator,
    num_resamples: int,
    progress_fn: ProgressFn,
) -> Params:
    """Refits counts in which each observer has a multinomial weight."""
    dtype = fit.solver.count_dtype
    cell_counts = fit.solver.problem.design.counts_by_observer.T.astype(dtype)
    num_cells, num_clusters = cell_counts.shape
    is_dense = cell_counts.nnz > _MAX_SPARSE_DENSITY * num_cells * num_clusters
    cell_counts = cell_counts.toarray() if is_dense else cell_counts.tocsr()
    uniform = np.full(num_clusters, 1 / num_clusters)

    def draw_counts(indices: np.ndarray) -> CountBatch:
        weights = rng.multinomial(num_clusters, uniform, size=len(indices))
        counts = cell_counts @ weights.T.astype(dtype, order="C")
        return counts.reshape(3, -1, len(indices)).transpose(2, 0, 1)

    return refitter.refit_all(draw_counts, num_resamples, progress_fn)


def _simulate_trials(
    fit: Fit,
    refitter: Refitter,
    rng: np.random.Generator,
    num_resamples: int,
    progress_fn: ProgressFn,
) -> Params:
    """Refits counts that are simulated from the fit."""
    has_half_wins = fit.data.tie_share > 0 and not fit.settings.terms.tie_threshold
    probabilities = _predict_with_ties(fit) if has_half_wins else fit.mode.probabilities
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
    trials = fit.solver.problem.design.counts.sum(axis=0)
    whole_trials = np.ceil(trials).astype(int)
    trial_weight = trials / np.maximum(whole_trials, 1)

    def draw_counts(indices: np.ndarray) -> CountBatch:
        counts = rng.multinomial(whole_trials, probabilities, (len(indices), len(trials)))
        return trial_weight * counts.swapaxes(1, 2)

    draws = refitter.refit_all(draw_counts, num_resamples, progress_fn)
    if not has_half_wins:
        return draws
    # The difference between the simulating and the fitted model is not sampling error.
    expected_counts = np.tile(trials * probabilities.T, (fit.solver.batch_size, 1, 1))
    expected_scale = refitter.refit_batch(expected_counts, randomize_prior=False).scale[0]
    return draws._replace(scale=draws.scale + fit.params.scale - expected_scale)


def _predict_with_ties(fit: Fit) -> np.ndarray:
    """Computes response probabilities from a threshold model, as half wins cannot be simulated.

    The weak prior guarantees that this model has a finite fit.
    """
    model = "case5" if fit.settings.model == "psychometric" else fit.settings.model
    settings = replace(fit.settings, model=model, ties="threshold", prior="weak", cap=None)
    return find_map_estimate(create_solver(fit.data, settings)).mode.probabilities
