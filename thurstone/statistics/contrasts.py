"""The difference between two groups' NDLs."""

from __future__ import annotations

__lazy_modules__ = ["thurstone.inference.model_fit"]

import math
from collections.abc import Callable, Mapping
from functools import cache
from itertools import combinations

import jax
import numpy as np
from scipy.special import log_ndtr

from thurstone.errors import InputError
from thurstone.formatting.records import Contrast, GroupContrast, get_estimate
from thurstone.inference.intervals import compute_percentile_bounds
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.results import Result

InfluenceFn = Callable[[Result], dict[str, float]]


def compare(result: Result | ModelFit, other: Result | ModelFit) -> Contrast:
    """Estimates the difference between two NDLs, paired where the groups share observers.

    The two intervals are combined by recovering a variance from each limit (Zou & Donner 2008),
    so their bias corrections carry over. Two results of `fit_model` are compared draw by draw.

    Args:
        result: From `bootstrap`, `sample` or `fit_model`.
        other: Likewise, of different trials, or another scale of the same `fit_model` result.

    Returns:
        The NDL of `result` minus that of `other`, in JNDs, with an interval.

    Raises:
        InputError: If a result has no intervals, the two have different levels, or only one is from
            `fit_model`.

    Example:
        >>> glossy, matte = (thurstone.bootstrap(group) for group in data.groups())
        >>> thurstone.compare(glossy, matte).low > 0
    """
    levels = {
        each.fit.settings.level for each in (result, other) if isinstance(each, Result | ModelFit)
    }
    if len(levels) > 1:
        raise InputError(f"Comparing NDLs needs intervals of one level, got {sorted(levels)}.")
    if isinstance(result, ModelFit) and isinstance(other, ModelFit):
        return _compare_draws(result, other)
    if not (isinstance(result, Result) and isinstance(other, Result)):
        raise InputError(
            "Comparing NDLs needs results with intervals, both from bootstrap or sample, "
            "or both from fit_model."
        )
    return _compute_contrast(result, other, _compute_influences)


def compare_all(results: Mapping[str, Result]) -> tuple[GroupContrast, ...]:
    """Runs `compare` on every two results."""
    influence_fn = cache(_compute_influences)
    return tuple(
        GroupContrast(name, other, _compute_contrast(results[name], results[other], influence_fn))
        for name, other in combinations(results, 2)
    )


def compare_all_models(results: Mapping[str, ModelFit]) -> tuple[GroupContrast, ...]:
    """Runs `compare` on every two results of `fit_model`."""
    return tuple(
        GroupContrast(name, other, _compare_draws(results[name], results[other]))
        for name, other in combinations(results, 2)
    )


def _compare_draws(result: ModelFit, other: ModelFit) -> Contrast:
    ndls, other_ndls = result.ndl_draws, other.ndl_draws
    shared_observers = np.zeros(0)
    if result.view.problem is other.view.problem:
        observer = result.data.observer
        shared_observers = np.intersect1d(observer[result.view.rows], observer[other.view.rows])
    else:
        # Separate fits are independent, but their chains may have had the same seed.
        other_ndls = np.random.default_rng(0).choice(other_ndls, len(ndls))
    differences = ndls - other_ndls
    low, _, high = compute_percentile_bounds(differences, alpha=result.settings.alpha)
    return Contrast(
        estimate=get_estimate(result.ndl) - get_estimate(other.ndl),
        low=-math.inf if other.lower_bound else float(low),
        high=math.inf if result.lower_bound else float(high),
        num_shared=sum(bool(result.data.observers[index]) for index in shared_observers),
        correlation=float(np.corrcoef(ndls, other_ndls)[0, 1]) if len(shared_observers) else 0.0,
        probability=float((differences > 0).mean()),
    )


def _compute_contrast(result: Result, other: Result, influence_fn: InfluenceFn) -> Contrast:
    shared_names: list[str] = []
    if result.by_observer and other.by_observer:
        # Unnamed trials are not known to come from the same person.
        shared_names = sorted({*result.fit.data.observers} & {*other.fit.data.observers} - {""})
    num_shared = len(shared_names)
    correlation = 0.0
    if shared_names:
        influences = influence_fn(result)
        other_influences = influence_fn(other)
        raw_correlation = sum(influences[name] * other_influences[name] for name in shared_names)
        # A correlation from few observers is noisy, and an overestimate would narrow the interval.
        correlation = max(num_shared - 3, 0) / num_shared * float(raw_correlation)

    low, center, high = map(float, result.ndl_bounds)
    other_low, other_center, other_high = map(float, other.ndl_bounds)
    difference = center - other_center
    lower_margin = _combine_margins(center - low, other_high - other_center, correlation)
    upper_margin = _combine_margins(high - center, other_center - other_low, correlation)
    return Contrast(
        estimate=result.ndl.estimate - other.ndl.estimate,
        low=difference - lower_margin,
        high=difference + upper_margin,
        num_shared=num_shared,
        correlation=correlation,
    )


def _combine_margins(first: float, second: float, correlation: float) -> float:
    if math.isinf(first + second):
        return math.inf
    return math.sqrt(first**2 + second**2 - 2 * correlation * first * second)


def _compute_influences(result: Result) -> dict[str, float]:
    """Computes each observer's influence on the Case V NDL, normalised to unit length.

    This is the infinitesimal jackknife: the derivative of the NDL in an observer's weight.
    """
    solver = result.fit.default_solver
    design = solver.problem.design
    with jax.enable_x64(True):
        mode = solver.find_mode()
        hessian = solver.compute_hessian(mode)

    draws = result.estimator.draws.scale
    times_highest = np.bincount(draws.argmax(axis=1), minlength=design.num_stimuli)
    times_lowest = np.bincount(draws.argmin(axis=1), minlength=design.num_stimuli)
    sensitivity = np.linalg.solve(hessian, times_highest - times_lowest)
    first, second = design.pair_indices
    row_sensitivity = sensitivity[first] - sensitivity[second]

    scale = mode.group_params.scale
    difference = scale[first] - scale[second]
    log_density = -(difference**2 + math.log(2 * math.pi)) / 2
    per_win = row_sensitivity * np.exp(log_density - log_ndtr(difference))
    per_loss = -row_sensitivity * np.exp(log_density - log_ndtr(-difference))
    per_response = np.concatenate([per_win, (per_win + per_loss) / 2, per_loss])

    influences = design.counts_by_observer @ per_response
    influences -= influences.mean()
    influences /= max(np.linalg.norm(influences), 1e-9)
    return dict(zip(result.fit.data.observers, influences, strict=True))
