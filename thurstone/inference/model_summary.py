"""The records that describe one scale of a fitted linear model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone.core.terms.registry import get_scalar_terms
from thurstone.data.comparisons import Comparisons
from thurstone.formatting.records import (
    CoefficientSummary,
    GroupSummary,
    Interval,
    ModelSummary,
    ObserverSummary,
    ParameterSummary,
    PriorSummary,
    Quantity,
    Rank,
    StimulusContrast,
    StimulusSummary,
    UncertaintySummary,
    get_estimate,
)
from thurstone.inference.draws import Draws
from thurstone.inference.gaps import MAX_CENTERING_SLOPE, Gaps, LinearFn, extend_across_gaps
from thurstone.inference.intervals import (
    CredibleInterval,
    IntervalBounds,
    compute_credible_range,
    compute_percentile_bounds,
    compute_range,
)
from thurstone.inference.posterior import SampledPosterior
from thurstone.inference.prediction import compute_choice_probability
from thurstone.inference.ranks import compute_ranks
from thurstone.inference.results import SPREAD_TITLES
from thurstone.inference.scale_views import ScaleView, convert_coefficients
from thurstone.settings import UNITS_PER_JND, Settings
from thurstone.solvers.linear_problem import LinearProblem
from thurstone.solvers.linear_separation import Directions, compute_null_p_value
from thurstone.solvers.separation import MIN_MARGIN

_SPREAD_TITLES = SPREAD_TITLES | {
    "group_spread": "Spread between groups",
    "stimulus_spread": "Spread of the stimuli about the formula",
    "sensitivity_spread": "Spread of log sensitivity",
}

StatisticFn = Callable[[Draws], np.ndarray]


class PointFit(NamedTuple):
    """A mode or a short chain, the coefficients' standard errors, and a mode's log-likelihood."""

    draws: Draws
    standard_errors: np.ndarray
    log_likelihood: float | None


@dataclass(frozen=True, eq=False)
class ModelSummarizer:
    """Takes estimates from `point_fit` if there is one, and all else from `sampled`.

    `data` and `coefficient_names` supply the names, which may be pseudonyms.
    """

    view: ScaleView
    data: Comparisons
    coefficient_names: Sequence[str]
    point_fit: PointFit | None
    sampled: SampledPosterior | None
    gap_directions: Directions

    @property
    def settings(self) -> Settings:
        """The model's options."""
        return self.view.problem.settings

    @property
    def draws(self) -> Draws:
        """The posterior draws, or else those of the point fit."""
        if self.sampled is not None:
            return self.sampled.draws
        assert self.point_fit is not None
        return self.point_fit.draws

    def estimate(
        self,
        statistic_fn: StatisticFn,
        extend_fn: Callable[[IntervalBounds], IntervalBounds] = lambda bounds: bounds,
    ) -> list[Quantity]:
        """Estimates each column of a statistic that has a row per draw."""
        if self.sampled is None:
            return np.median(statistic_fn(self.draws), axis=0).tolist()
        bounds = extend_fn(compute_percentile_bounds(statistic_fn(self.draws), self.settings.alpha))
        estimates = (
            bounds.center if self.point_fit is None else statistic_fn(self.point_fit.draws)[0]
        )
        return [
            Interval(estimate, low, high, posterior_median=median)
            for estimate, low, median, high in np.transpose([estimates, *bounds]).tolist()
        ]

    def estimate_linear(
        self, linear_fn: LinearFn, max_bounded_slope: float = MIN_MARGIN
    ) -> list[Quantity]:
        """Estimates linear functions of the scale, with no limit across a gap in the responses.

        `linear_fn` maps JNDs to `settings.unit`, and `max_bounded_slope` is in JNDs per JND.
        """
        max_slope = max_bounded_slope * UNITS_PER_JND[self.settings.unit]
        return self.estimate(
            lambda draws: linear_fn(self.view.compute_scale(draws)),
            lambda bounds: self._gaps.extend_bounds(bounds, linear_fn, max_slope),
        )

    def estimate_probability(self, first: int, second: int) -> Quantity:
        """Estimates the probability that the stimulus with index `first` wins against `second`."""

        def compute_probability(draws: Draws) -> np.ndarray:
            params = self.view.compute_params(draws)
            return compute_choice_probability(params, first, second, self.settings.link)[:, None]

        return self.estimate(
            compute_probability,
            lambda bounds: self._gaps.extend_probability_bounds(bounds, first, second),
        )[0]

    def summarize(
        self, name: str | None, formula: str | None, is_unbounded: bool, warnings: tuple[str, ...]
    ) -> GroupSummary:
        """Builds the record that formatters show."""
        view, data = self.view, self.data
        structure = view.problem.structure
        counts = data.counts[view.rows]
        uncertainty = None
        if self.sampled is not None:
            ndls = compute_range(view.compute_scale(self.draws))
            low = compute_percentile_bounds(ndls, alpha=self.settings.alpha).low
            diagnostics = self.sampled.diagnostics._replace(credible_low=float(low))
            by_observer = structure.observers or structure.sensitivity
            uncertainty = UncertaintySummary(by_observer, self.draws.seed, None, diagnostics)
        model = ModelSummary(
            task=data.task,
            formula=formula,
            is_joint=len(data.group_names) > 1,
            coefficients=self.summarize_coefficients(),
            sensitivities=self.summarize_sensitivities(),
        )
        return GroupSummary(
            name=name,
            settings=self.settings,
            prior=self._summarize_prior(),
            num_trials=round(counts.sum()),
            num_observers=len(self._list_observers()),
            tie_share=float(counts[:, 1].sum() / counts.sum()),
            ndl=self._estimate_ndl(view.compute_scale, is_unbounded),
            is_unbounded=is_unbounded,
            ndl_by_ties=None,
            stimuli=self._summarize_stimuli(),
            parameters=self.summarize_parameters(),
            observers=self.summarize_observers() if self.settings.model == "observers" else None,
            excluded=data.excluded,
            log_likelihood=None if self.point_fit is None else self.point_fit.log_likelihood,
            p_no_spread=None,
            warnings=warnings,
            uncertainty=uncertainty,
            model=model,
        )

    def summarize_parameters(self) -> tuple[ParameterSummary, ...]:
        """Estimates the scalar terms' parameters and the spreads."""
        titles = {term.parameter: term.title for term in get_scalar_terms(self.settings.terms)}
        titles |= {name: _SPREAD_TITLES[name] for name in self.draws.estimates.spreads}

        def stack_parameters(draws: Draws) -> np.ndarray:
            values = draws.estimates.group_params.to_dict() | draws.estimates.spreads
            return np.column_stack([np.zeros((len(draws), 0)), *map(values.get, titles)])

        quantities = self.estimate(stack_parameters)
        return tuple(map(ParameterSummary, titles, titles.values(), quantities))

    def summarize_coefficients(self) -> tuple[CoefficientSummary, ...]:
        """Estimates the formula's coefficients."""
        problem = self.view.problem

        def compute_coefficients(draws: Draws) -> np.ndarray:
            return convert_coefficients(problem, draws.estimates.coefficients)

        def extend_bounds(bounds: IntervalBounds) -> IntervalBounds:
            slopes = convert_coefficients(problem, self.gap_directions)
            max_slopes = _list_max_bounded_slopes(problem)
            return extend_across_gaps(bounds, slopes, max_slopes, self._may_be_chance)

        if not self.coefficient_names:
            return ()
        values = compute_coefficients(self.draws)
        errors = values.std(axis=0) if self.point_fit is None else self.point_fit.standard_errors
        quantities = self.estimate(compute_coefficients, extend_bounds)
        columns = [self.coefficient_names, quantities, errors.tolist()]
        if self.sampled is not None:
            columns.append((values > 0).mean(axis=0).tolist())
        return tuple(map(CoefficientSummary, *columns))

    def summarize_sensitivities(self) -> dict[str, Quantity]:
        """Estimates the sensitivity of each named observer, if the model has them."""
        if not self.view.problem.structure.sensitivity:
            return {}
        quantities = self.estimate(lambda draws: np.asarray(draws.estimates.sensitivity))
        return {self.data.observers[index]: quantities[index] for index in self._list_observers()}

    def summarize_observers(self) -> tuple[ObserverSummary, ...]:
        """Estimates the NDL and the scale of each named observer."""

        def summarize_observer(observer: int) -> ObserverSummary:
            def compute_scale(draws: Draws) -> np.ndarray:
                return self.view.compute_observer_scale(draws, observer)

            scale = np.median(self.view.convert_scale(compute_scale(self.draws)), axis=0)
            by_label = dict(zip(self._list_labels(), scale.tolist(), strict=True))
            ndl = self._estimate_ndl(compute_scale, is_unbounded=False)
            return ObserverSummary(self.data.observers[observer], ndl, by_label)

        return tuple(map(summarize_observer, self._list_observers()))

    def summarize_contrast(
        self, other: ScaleView, names: tuple[str, str] = ("", "")
    ) -> list[StimulusContrast]:
        """Estimates each shared stimulus's value on this scale minus that on `other`."""
        shared, indices, other_indices = np.intersect1d(
            self.view.stimuli, other.stimuli, return_indices=True
        )
        labels = [self.data.labels[index] for index in shared]
        anchor = self.settings.anchor
        origin = [labels.index(anchor)] if anchor in labels else slice(None)
        units_per_jnd = UNITS_PER_JND[self.settings.unit]

        def project(coefficients: np.ndarray) -> np.ndarray:
            differences = self.view.project(coefficients)[:, indices]
            differences -= other.project(coefficients)[:, other_indices]
            if labels:
                differences -= differences[:, origin].mean(axis=1, keepdims=True)
            return differences * units_per_jnd

        def compute_differences(draws: Draws) -> np.ndarray:
            return project(draws.estimates.coefficients)

        def extend_bounds(bounds: IntervalBounds) -> IntervalBounds:
            slopes = project(self.gap_directions)
            max_slope = MAX_CENTERING_SLOPE * units_per_jnd
            return extend_across_gaps(bounds, slopes, max_slope, self._may_be_chance)

        columns = [labels, self.estimate(compute_differences, extend_bounds)]
        if self.sampled is not None:
            columns.append((compute_differences(self.draws) > 0).mean(axis=0).tolist())
        return list(map(partial(StimulusContrast, *names), *columns))

    @cached_property
    def _may_be_chance(self) -> bool:
        """Whether there is a gap, although the data is compatible with random responses."""
        has_gaps = len(self.gap_directions) > 0
        return has_gaps and compute_null_p_value(self.view.problem) >= self.settings.alpha

    @cached_property
    def _gaps(self) -> Gaps:
        return Gaps.from_directions(self.view.project(self.gap_directions), self._may_be_chance)

    def _list_labels(self) -> list[str]:
        return [self.data.labels[index] for index in self.view.stimuli]

    def _list_observers(self) -> list[int]:
        indices = np.unique(self.data.observer[self.view.rows]).tolist()
        return [index for index in indices if self.data.observers[index]]

    def _estimate_ndl(self, scale_fn: StatisticFn, is_unbounded: bool) -> Quantity:
        if self.sampled is None:
            return float(np.median(compute_range(scale_fn(self.draws))))
        bounds = compute_credible_range(scale_fn(self.draws), alpha=self.settings.alpha)
        low, median, high = map(float, bounds)
        estimate = (
            median if self.point_fit is None else float(np.ptp(scale_fn(self.point_fit.draws)))
        )
        high = math.inf if is_unbounded else max(high, estimate)
        low = 0.0 if self._may_be_chance else min(low, estimate)
        return Interval(estimate, low, high, posterior_median=median)

    def _summarize_stimuli(self) -> tuple[StimulusSummary, ...]:
        view = self.view
        scales = self.estimate_linear(view.convert_scale, MAX_CENTERING_SLOPE)
        absent: list[Any] = [None] * len(scales)
        noise, ranks = absent, absent
        if self.settings.terms.sigma:
            noise = self.estimate(lambda draws: np.asarray(view.compute_params(draws).sigma))
        if self.sampled is not None:
            estimator = CredibleInterval(view.compute_params(self.draws), alpha=self.settings.alpha)
            values = np.array(list(map(get_estimate, scales)))
            is_above = self._gaps.restrict_comparisons(estimator.compare_stimuli())
            ranks = [Rank(*row) for row in compute_ranks(values, is_above).tolist()]
        return tuple(map(StimulusSummary, self._list_labels(), scales, noise, absent, ranks))

    def _summarize_prior(self) -> PriorSummary:
        settings = self.settings
        prior, terms = settings.prior_scales, settings.terms
        name = "weak" if prior == Settings().prior_scales else "custom"
        if settings.has_flat_prior:
            name = "none"
        if self.view.problem.structure.stimuli == "scale_z":
            name = "hierarchical"
            log_scale_sd = np.median(self.draws.positions["log_scale_sd"])
            prior = prior._replace(scale_sd=math.exp(log_scale_sd))
        is_used = dict.fromkeys(["scale_sd", *self.draws.estimates.spreads], True)
        is_used |= {"position_sd": terms.position, "lapse_median": terms.lapse}
        is_used["log_tie_sd"] = terms.tie_threshold and name != "none"
        items = prior._asdict().items()
        return PriorSummary(name, {k: v for k, v in items if is_used.get(k) and v < math.inf})


def _list_max_bounded_slopes(problem: LinearProblem) -> np.ndarray:
    """Lists each coefficient's argument of `extend_across_gaps`, in the unit of its column."""
    slopes = []
    for term, columns in zip(problem.formula.terms, problem.formula.term_slices, strict=True):
        if term.is_per_stimulus:
            sizes = np.tile(np.ptp(term.context_part, axis=0), len(problem.data.labels))
        else:
            sizes = abs(problem.matrix[:, columns]).max(axis=0).toarray()
        max_slope_jnd = MAX_CENTERING_SLOPE if term.is_per_stimulus else MIN_MARGIN
        slopes.append(max_slope_jnd / np.where(sizes > 0, sizes, 1))
    return np.concatenate(slopes) * UNITS_PER_JND[problem.settings.unit]


def tabulate_quantities(
    name: str, quantities: Sequence[Any], prefix: str | None = None
) -> pd.DataFrame:
    """Builds the column `name`, and for intervals `low` and `high` after `prefix` or `name_`."""
    prefix = f"{name}_" if prefix is None else prefix
    table = pd.DataFrame({name: list(map(get_estimate, quantities))}, dtype=float)
    if any(isinstance(quantity, Interval) for quantity in quantities):
        table[f"{prefix}low"] = [quantity.low for quantity in quantities]
        table[f"{prefix}high"] = [quantity.high for quantity in quantities]
    return table
