"""Linear models of the scale: joint groups, covariates, difference scaling and rankings."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from thurstone.data.comparisons import Comparisons, check_comparisons
from thurstone.errors import InputError, Parameter, check_choice, check_seed
from thurstone.inference.clusters import list_cluster_warnings
from thurstone.inference.draws import Draws
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.model_summary import PointFit
from thurstone.inference.posterior import sample_posterior, validate_chains
from thurstone.inference.scale_views import ScaleView, convert_coefficients
from thurstone.inference.structure import ModelArguments, build_model_problem
from thurstone.inference.validation import MAX_DENSE_STIMULI, validate_options
from thurstone.io.covariates import CovariateSource
from thurstone.settings import DEFAULT_CHAINS, ChainConfig, Options, Settings, resolve_settings
from thurstone.solvers.linear_problem import LinearProblem
from thurstone.solvers.linear_separation import find_gap_directions, has_gap
from thurstone.solvers.linear_solver import (
    LaplaceApproximation,
    approximate_linear_posterior,
    get_spread,
)

ModelUncertainty = Literal["mcmc", "none"]

# The Hessian has an entry for every two slots of a row, and each sensitivity needs a pass over the
# rows.
_MAX_SLOT_PAIRS = 50_000_000
_MAX_SENSITIVITY_ROWS = 200_000_000
_POINT_FIT_TOLERANCE = 1e-3
# Laplace's method takes the log-likelihood as quadratic over each deviation's posterior. It
# underestimates `observer_spread` by a proportion of about twice that posterior's variance in JND².
_MAX_LAPLACE_VARIANCE = 0.075
_POINT_FIT_CHAIN = DEFAULT_CHAINS._replace(num_chains=1, num_draws=400)


def fit_model(
    data: Comparisons,
    formula: str | None = None,
    *,
    stimulus_table: CovariateSource | None = None,
    observer_table: CovariateSource | None = None,
    residuals: bool = True,
    sensitivity: bool | None = None,
    uncertainty: ModelUncertainty = "mcmc",
    seed: int = 0,
    num_chains: int = DEFAULT_CHAINS.num_chains,
    num_warmup: int = DEFAULT_CHAINS.num_warmup,
    num_draws: int = DEFAULT_CHAINS.num_draws,
    target_acceptance: float = DEFAULT_CHAINS.target_acceptance,
    **options: Unpack[Options],
) -> ModelFit:
    """Fits one model to all groups of pairs, triads, quadruples, rankings or best-worst choices.

    A stimulus's value in a trial is the sum of the formula's terms, the stimulus's own value, and
    its deviations in the trial's group and for the trial's observer.

    Args:
        data: From `thurstone.read`.
        formula: Fixed terms, such as `"log(bitrate) + stimulus:expert"`. Its variables are
            `stimulus`, `group`, `first`, the columns of the two tables and those of the trials.
            Its functions are `C`, `center`, `scale`, `log`, `log2`, `log10`, `sqrt` and `square`.
            Nothing in it or in the data is run as code.
        stimulus_table: A file or DataFrame with a row per stimulus and a column per covariate.
        observer_table: The same with a row per observer.
        residuals: Whether stimuli deviate from the formula, and groups from the overall scale.
        sensitivity: Whether each observer has a factor on the whole scale, so that careless
            observers count less. By default only in difference scaling.
        uncertainty: `mcmc`, or `none` for the mode with the spreads estimated by Laplace's method.
            Where the observers' deviations have too few trials for that, `none` gives the medians
            of one short chain.
        seed: The same seed gives the same draws.
        num_chains: As in `sample`.
        num_warmup: As in `sample`.
        num_draws: As in `sample`.
        target_acceptance: As in `sample`.
        **options: The fields of `Settings`. A difference scale is in the unit `mlds` by default.
            Rankings and best-worst choices always have the logit link.

    Returns:
        The overall scale, each group's scale, and the coefficients. NDLs are in JNDs.

    Raises:
        InputError: If an argument, the formula or a table is invalid, a group is not connected, or
            the data does not bound the fit.

    Example:
        >>> result = thurstone.fit_model(thurstone.read("trials.csv", by="scene"))
        >>> thurstone.compare(result.groups["window"], result.groups["corridor"]).probability
    """
    check_comparisons(data, allow_any_task=True)
    check_choice("uncertainty", uncertainty, ModelUncertainty)
    check_seed(seed)
    arguments = ModelArguments(formula, stimulus_table, observer_table, residuals, sensitivity)
    config = ChainConfig(num_chains, num_warmup, num_draws, target_acceptance)
    chains = config if uncertainty == "mcmc" else None
    problem = prepare_model(data, resolve_settings(data.task, options), arguments, chains)
    return run_model(problem, formula, chains, seed)


def prepare_model(
    data: Comparisons, settings: Settings, arguments: ModelArguments, chains: ChainConfig | None
) -> LinearProblem:
    """Validates a model and builds it. Without `chains`, it is for a point fit."""
    if chains is not None and data.task == "pairs":
        settings = replace(settings, ties="threshold")
    _validate_task(data, settings)
    _validate_sizes(data, arguments)
    validate_options(data, settings)
    _check_groups_connected(data, settings)
    tables = [arguments.stimulus_table, arguments.observer_table]
    table_files = [Path(each).resolve() for each in tables if isinstance(each, str | os.PathLike)]
    problem = build_model_problem(
        replace(data, files=(*data.files, *table_files)), settings, arguments
    )
    if chains is not None:
        validate_chains(problem, chains)
    elif settings.model == "case3" and len(problem.spec.blocks) > 1:
        raise InputError(
            Parameter("model", "case3"),
            " has no useful mode in a model with random terms. Use ",
            Parameter("uncertainty", "mcmc"),
            ".",
        )
    return problem


def run_model(
    problem: LinearProblem, formula: str | None, chains: ChainConfig | None, seed: int
) -> ModelFit:
    """Runs `fit_model` on the result of `prepare_model`."""
    data, settings, structure = problem.data, problem.settings, problem.structure
    has_spreads = len(problem.spec.blocks) > 1 or structure.sensitivity or settings.terms.sigma
    point_fit = None
    if chains is None or (settings.has_flat_prior and not has_spreads):
        point_fit = _fit_point(problem, seed)
    sampled = None if chains is None else sample_posterior(problem, chains, seed)
    group_views = [ScaleView(problem, group) for group in range(len(data.group_names))]

    def report_values(coefficients: np.ndarray) -> np.ndarray:
        scales = [view.project(coefficients) for view in group_views]
        return np.hstack([convert_coefficients(problem, coefficients), *scales])

    warnings = list(data.notes)
    # Under a flat prior, such data has already failed to converge.
    gap_directions = np.zeros((0, problem.spec.num_shared))
    if not settings.has_flat_prior:
        gap_directions = find_gap_directions(problem, report_values)
    if len(gap_directions):
        has_scale_gap = any(has_gap(view.project(gap_directions)) for view in group_views)
        cause = (
            "upper limit on the NDL: a distance" if has_scale_gap else "limit on a coefficient: it"
        )
        warnings.append(
            f"The data sets no {cause} could grow without contradicting any response, so its "
            "estimate depends on the prior."
        )
    if sampled is not None:
        has_observer_terms = structure.observers or structure.sensitivity
        if has_observer_terms or settings.pool_observers or data.num_observers == 1:
            warnings += list_cluster_warnings(data, has_observer_terms)
        warnings += sampled.list_warnings()
    return ModelFit(
        data=data,
        formula=formula,
        coefficient_names=tuple(problem.formula.names),
        view=ScaleView(problem),
        point_fit=point_fit,
        sampled=sampled,
        gap_directions=gap_directions,
        warnings=tuple(warnings),
    )


def _fit_point(problem: LinearProblem, seed: int) -> PointFit:
    """Finds the mode or, where Laplace's method fails, runs a short chain for posterior medians."""
    laplace = approximate_linear_posterior(problem, _POINT_FIT_TOLERANCE)
    if _compute_deviation_variance(laplace) > _MAX_LAPLACE_VARIANCE:
        validate_chains(problem, _POINT_FIT_CHAIN)
        draws = sample_posterior(problem, _POINT_FIT_CHAIN, seed).draws
        coefficients = convert_coefficients(problem, draws.estimates.coefficients)
        return PointFit(draws, coefficients.std(axis=0), log_likelihood=None)
    positions = {name: values[None] for name, values in laplace.position.items()}
    standard_errors = np.zeros(0)
    if problem.formula.terms:
        fixed = laplace.slices["fixed"]
        covariance = convert_coefficients(problem, laplace.hessian.covariance[fixed, fixed])
        standard_errors = np.sqrt(convert_coefficients(problem, covariance.T).diagonal())
    mode = Draws(problem, positions, seed, is_mode=True)
    return PointFit(mode, standard_errors, laplace.log_likelihood)


def _compute_deviation_variance(laplace: LaplaceApproximation) -> float:
    """Computes the posterior variance of an observer's deviation in a mean trial, in JND².

    The rows' leverages, each a variance times an information, sum to the number of effective
    variables.
    """
    information = (laplace.hessian.deviation_diagonal - 1).sum()
    if information <= 0:
        return 0.0
    spread = get_spread("observer_z", laplace.position)
    return spread**2 * laplace.num_effective["observer_z"] / information


def _validate_task(data: Comparisons, settings: Settings) -> None:
    if settings.model == "psychometric":
        raise InputError(
            Parameter("model", "psychometric"), " scales one group of pairs without covariates."
        )
    if data.task == "pairs":
        return
    is_unsupported = {
        Parameter("model", "case3"): settings.model == "case3",
        Parameter("ties", "threshold"): settings.ties == "threshold",
        Parameter("position", True): settings.position,
        Parameter("lapse", True): settings.lapse and data.task != "differences",
        Parameter("extra_terms"): bool(settings.extra_terms),
    }
    for parameter in filter(is_unsupported.get, is_unsupported):
        raise InputError(parameter, f" does not apply to the data's task, {data.task!r}.")


def _validate_sizes(data: Comparisons, arguments: ModelArguments) -> None:
    num_rows, num_slots = data.stimuli.shape
    sizes = [
        ("stimuli", len(data.labels), MAX_DENSE_STIMULI),
        ("rows × (stimuli per row)²", num_rows * num_slots**2, _MAX_SLOT_PAIRS),
    ]
    if arguments.sensitivity:
        sizes.append(
            ("rows × sensitivities", num_rows * len(data.observers), _MAX_SENSITIVITY_ROWS)
        )
    for name, size, limit in sizes:
        if size > limit:
            raise InputError(f"This model takes up to {limit:,} {name}, and the data has {size:,}.")


def _check_groups_connected(data: Comparisons, settings: Settings) -> None:
    """Raises `InputError` unless each group has one scale, on which any anchor lies."""
    for group, name in enumerate(data.group_names):
        stimuli = np.unique(data.stimuli[data.group == group])
        stimuli = stimuli[stimuli >= 0]
        prefix = f"Group {name!r}: " if name else ""
        if len(stimuli) < 2:
            raise InputError(f"{prefix}No row compares two different stimuli.")
        if np.ptp(data.component_index[stimuli]):
            raise InputError(
                f"{prefix}The comparisons form disconnected parts, so they have no one scale. "
                "Add a trial that links them, or make each part a group with ",
                Parameter("by", "COLUMN"),
                ".",
            )
        if settings.anchor is not None and data.labels.index(settings.anchor) not in stimuli:
            raise InputError(prefix, Parameter("anchor"), f" {settings.anchor!r} is not shown.")
