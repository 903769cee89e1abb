"""Bayesian scaling by NUTS."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Unpack

from thurstone.data.comparisons import Comparisons, check_comparisons
from thurstone.errors import InputError, Parameter, check_seed
from thurstone.inference.clusters import list_cluster_warnings
from thurstone.inference.hypothesis_tests import (
    reconcile_ndl_bounds,
    run_population_test,
    run_score_test,
)
from thurstone.inference.intervals import CredibleInterval
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.modeling import fit_model
from thurstone.inference.point_estimate import run_fit
from thurstone.inference.posterior import sample_posterior, validate_chains
from thurstone.inference.sample_result import Sample
from thurstone.inference.structure import build_model_problem
from thurstone.inference.validation import validate_model
from thurstone.settings import DEFAULT_CHAINS, ChainConfig, Options, Settings


def sample(
    data: Comparisons,
    *,
    seed: int = 0,
    num_chains: int = DEFAULT_CHAINS.num_chains,
    num_warmup: int = DEFAULT_CHAINS.num_warmup,
    num_draws: int = DEFAULT_CHAINS.num_draws,
    target_acceptance: float = DEFAULT_CHAINS.target_acceptance,
    **options: Unpack[Options],
) -> Sample | ModelFit:
    """Samples the posterior by NUTS (Hoffman & Gelman 2014), or with many variables by HMC.

    With two or more observers, each gets a deviation per stimulus, and the result is the scale
    that predicts a new observer's responses. Data with ties gets a tie threshold. Several groups,
    and tasks other than pairs, are passed on to `fit_model`.

    Args:
        data: From `thurstone.read`, or one of its `groups()`.
        seed: The same seed gives the same draws.
        num_chains: The number of independent chains, up to 64.
        num_warmup: The number of adaptation steps per chain, which are discarded. At least 100.
        num_draws: The number of retained draws per chain. At least 20.
        target_acceptance: The acceptance rate that sets the step size. Raise it toward 1 if there
            are divergences.
        **options: The fields of `Settings`.

    Returns:
        Posterior medians with credible intervals and convergence diagnostics. The NDL is in JNDs.
        The result is a `Sample` for one group of pairs, and otherwise a `ModelFit`.

    Raises:
        InputError: If the data is not connected, an argument is invalid, the point fit
            does not converge, or the draws would exceed 250 million values.

    Example:
        >>> result = thurstone.sample(thurstone.read("seas.csv"))
        >>> print(result.ndl.posterior_median, result.diagnostics["r_hat"])
    """
    config = ChainConfig(num_chains, num_warmup, num_draws, target_acceptance)
    check_comparisons(data, allow_any_task=True)
    if data.task != "pairs" or len(data.group_names) > 1:
        return fit_model(data, seed=seed, **config._asdict(), **options)
    settings = Settings(**options)
    check_seed(seed)
    validate_sampling(data, settings, config)
    return run_sampling(data, settings, seed, config)


def validate_sampling(data: Comparisons, settings: Settings, config: ChainConfig) -> None:
    """Raises `InputError` unless one group of pairs can be sampled."""
    if settings.model == "psychometric":
        raise InputError(
            Parameter("model", "psychometric"), " has no likelihood to sample; use the bootstrap."
        )
    settings = replace(settings, ties="threshold")
    validate_model(data, settings, with_intervals=True)
    validate_chains(build_model_problem(data, settings), config)


def run_sampling(data: Comparisons, settings: Settings, seed: int, config: ChainConfig) -> Sample:
    """Runs `sample` on validated arguments."""
    settings = replace(settings, ties="threshold")
    problem = build_model_problem(data, settings)
    # The point fit and the sampler both start by compiling, which uses one core each.
    with ThreadPoolExecutor(1) as executor:
        pending_fit = executor.submit(run_fit, data, settings)
        if settings.has_flat_prior:
            # Only the point fit's error says why the posterior is improper.
            pending_fit.result()
        posterior = sample_posterior(problem, config, seed)
        fit = pending_fit.result()
    by_observer = problem.structure.observers
    alpha = settings.alpha
    estimator = CredibleInterval(posterior.draws.estimates.group_params, alpha=alpha)
    if fit.posterior is None:
        test = run_score_test(
            data, by_observer=by_observer, position=settings.position, alpha=alpha
        )
    else:
        test = run_population_test(fit.posterior, alpha=alpha)
    bounds = estimator.compute_ndl_bounds()
    median = float(bounds.center)
    return Sample(
        fit=fit,
        estimator=estimator,
        ndl_bounds=reconcile_ndl_bounds(
            bounds, median, test, is_unbounded=fit.lower_bound, alpha=alpha
        ),
        by_observer=by_observer,
        p_all_equal=test.p_value,
        seed=seed,
        method_warnings=(*list_cluster_warnings(data, by_observer), *posterior.list_warnings()),
        sampled=posterior,
    )
