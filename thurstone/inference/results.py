"""The results of `fit` and `bootstrap`, and what `bootstrap` and `sample` share."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from thurstone.core import Params
from thurstone.core.terms.registry import get_scalar_terms
from thurstone.data.comparisons import Comparisons
from thurstone.errors import InputError, Parameter, format_names
from thurstone.formatting.display import Displayable
from thurstone.formatting.group_description import describe_group
from thurstone.formatting.json import serialize_diagnostics, serialize_group
from thurstone.formatting.records import (
    BootstrapDiagnostics,
    GroupSummary,
    Interval,
    IntervalKind,
    McmcDiagnostics,
    ObserverSummary,
    ParameterSummary,
    PriorSummary,
    Rank,
    StimulusSummary,
    UncertaintySummary,
    get_noise_name,
)
from thurstone.formatting.values import Block
from thurstone.inference.gaps import MAX_CENTERING_SLOPE, Gaps, LinearFn
from thurstone.inference.intervals import (
    IntervalBounds,
    IntervalEstimator,
    StatisticFn,
    compute_range,
)
from thurstone.inference.prediction import bound_choice_probability, compute_choice_probability
from thurstone.inference.ranks import compute_ranks
from thurstone.settings import UNITS_PER_JND, Prior, Settings, Terms
from thurstone.solvers.base import Mode, Solver
from thurstone.solvers.factory import create_solver
from thurstone.solvers.hierarchical import HierarchicalPosterior
from thurstone.solvers.separation import find_dominance

SPREAD_TITLES = {
    "observer_spread": "Spread between observers (ω)",
    "sigma_spread": "Spread of log σ (κ)",
}
# The spread that each model's point fit estimates.
FITTED_SPREADS = {"observers": "observer_spread", "case3": "sigma_spread"}


def summarize_prior(fit: "Fit", terms: Terms) -> PriorSummary:
    """Names the prior, and lists its finite scales that apply to a model with `terms`."""
    prior = fit.settings.prior_scales
    name = {Settings().prior_scales: "weak", Prior.none(): "none"}.get(prior, "custom")
    if fit.posterior is not None:
        name = "hierarchical"
        prior = prior._replace(scale_sd=fit.posterior.scale_sd)
    is_used = {
        "scale_sd": True,
        "position_sd": terms.position,
        "log_tie_sd": terms.tie_threshold and name != "none",
        "sigma_spread": terms.sigma,
        "observer_spread": terms.observers,
        "lapse_median": terms.lapse,
    }
    scales = {
        key: value
        for key, value in prior._asdict().items()
        if is_used.get(key) and value < math.inf
    }
    return PriorSummary(name, scales)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Displayable):
    """A converged point fit of one group, as `thurstone.fit` returns it.

    Attributes:
        data: The comparisons.
        settings: The options. `ties` is `half` for data without ties.
        params: The group's parameters in JNDs, mean-centred, in the order of `data.labels`.
        ndl: The Number of Distinguishable Levels: the scale's range in 84% JNDs. Under the
            hierarchical prior it is that range's posterior median, which usually exceeds the
            range of the shrunk scale values.
        lower_bound: Whether the data sets no upper limit on the NDL.
        log_likelihood: In nats, without binomial coefficients; `None` for `psychometric`.
        spread: κ, the standard deviation of log σ (`case3`), or ω, that of the observers'
            deviations in JNDs (`observers`).
        p_no_spread: The p-value of equal σ (`case3`), or of equal observers (`observers`).
        observer_scale_values: Under `observers`, a scale in JNDs for each of `data.observers`.
        classical: The first stage of `psychometric`, in JNDs.
        biases: The second stage of `psychometric` before centring, in JNDs.
        ndl_by_ties: Above 5% ties, the NDL with ties as half wins and with a threshold.
        warnings: What a reader of the result must know.
        solver: The solver that produced the fit, for the statistics that build on it.
        mode: That solver's solution, with padding.
        posterior: In a sparse design, the hierarchical posterior that gives the scale and NDL.

    Example:
        >>> result = thurstone.fit(data)
        >>> best_label = result.scale.idxmax()
    """

    data: Comparisons
    settings: Settings
    params: Params
    ndl: float
    lower_bound: bool
    log_likelihood: float | None
    spread: float | None
    p_no_spread: float | None
    observer_scale_values: np.ndarray | None
    classical: np.ndarray | None
    biases: np.ndarray | None
    ndl_by_ties: dict[str, float | None] | None
    warnings: tuple[str, ...]
    solver: Solver
    mode: Mode
    posterior: HierarchicalPosterior | None

    @property
    def fit(self) -> "Fit":
        """The fit itself, so that every kind of result has its point fit under this name."""
        return self

    @property
    def labels(self) -> pd.Index:
        """The stimuli's labels."""
        return pd.Index(self.data.labels, name="label")

    @property
    def scale(self) -> pd.Series:
        """Scale values by label, in `settings.unit`. Higher ones were chosen more often."""
        return pd.Series(self.convert_scale(self.params.scale), self.labels, name="scale")

    @property
    def noise_name(self) -> str:
        """The column name of `sigma`: `sigma`, or `threshold` under `psychometric`."""
        return get_noise_name(self.settings)

    @property
    def sigma(self) -> pd.Series | None:
        """σ by label under `case3`, and the curves' thresholds in JNDs under `psychometric`."""
        if self.params.sigma is None:
            return None
        return pd.Series(self.params.sigma, self.labels, name=self.noise_name)

    @property
    def effects(self) -> dict[str, float]:
        """The model's scalar parameters by name, including those of `extra_terms`."""
        values = self.params.to_dict()
        terms = get_scalar_terms(self.settings.terms)
        return {term.parameter: float(values[term.parameter]) for term in terms}

    @property
    def tie_threshold(self) -> float | None:
        """τ in JNDs, if it was fitted."""
        return self.effects.get("tie_threshold")

    @property
    def position_effect(self) -> float | None:
        """δ, the advantage of being first in JNDs, if it was fitted."""
        return self.effects.get("position_effect")

    @property
    def lapse_rate(self) -> float | None:
        """λ, the proportion of random responses, if it was fitted."""
        return self.effects.get("lapse_rate")

    @cached_property
    def default_solver(self) -> Solver:
        """A solver of the same data under the default settings, for checks and contrasts."""
        settings = self.settings
        default = Settings()
        has_default_terms = settings.model == default.model and settings.terms == default.terms
        if has_default_terms and settings.prior_scales == default.prior_scales:
            return self.solver
        return create_solver(self.data, default)

    def get_index(self, label: str) -> int:
        """Looks up a stimulus.

        Args:
            label: The stimulus's label.

        Returns:
            Its index in `params.scale`.

        Raises:
            InputError: If no stimulus has that label.
        """
        if label not in self.data.labels:
            raise InputError(
                f"{label!r} is not among the stimuli: {format_names(self.data.labels)}."
            )
        return self.data.labels.index(label)

    def convert_scale(self, scale: np.ndarray) -> np.ndarray:
        """Applies `settings.anchor` and `settings.unit`.

        Args:
            scale: Scale values in JNDs, with the stimuli along the last axis.

        Returns:
            The values as `scale` reports them.
        """
        anchor = self.settings.anchor
        origin = scale.mean(axis=-1) if anchor is None else scale[..., self.get_index(anchor)]
        return (scale - origin[..., None]) * UNITS_PER_JND[self.settings.unit]

    def table(self) -> pd.DataFrame:
        """Builds a table with a row per stimulus.

        Returns:
            `scale`, and as the model has them `sigma`, or `threshold` and `classical`.

        Example:
            >>> result.table().to_csv("scale.csv")
        """
        table = pd.concat([self.scale, self.sigma], axis=1)
        if self.classical is not None:
            table["classical"] = self.convert_scale(self.classical)
        return table

    def observer_scales(self) -> pd.DataFrame:
        """Builds a table of the observers' scales.

        Returns:
            A row per named observer and a column per label, in `settings.unit` of that
            observer's own noise.

        Raises:
            InputError: If the model is not `observers`.

        Example:
            >>> thurstone.fit(data, model="observers").observer_scales().loc["ann"]
        """
        return self._tabulate_by_observer(self.convert_scale, self.labels)

    def observers(self) -> pd.DataFrame:
        """Builds a table of the observers' NDLs.

        Returns:
            A row per named observer, with the `ndl` in JNDs.

        Raises:
            InputError: If the model is not `observers`.

        Example:
            >>> thurstone.fit(data, model="observers").observers().ndl.median()
        """
        return self._tabulate_by_observer(compute_range, ["ndl"])

    @cached_property
    def summary(self) -> GroupSummary:
        """The record that the JSON, text and HTML formatters show."""
        effects = self.effects
        parameters = [
            ParameterSummary(term.parameter, term.title, effects[term.parameter])
            for term in get_scalar_terms(self.settings.terms)
        ]
        if self.spread is not None:
            name = FITTED_SPREADS[self.settings.model]
            parameters.append(ParameterSummary(name, SPREAD_TITLES[name], self.spread))
        stimuli = [
            StimulusSummary(label, row["scale"], row.get(self.noise_name), row.get("classical"))
            for label, row in self.table().to_dict("index").items()
        ]
        observers = None
        if self.observer_scale_values is not None:
            scales = self.observer_scales().to_dict("index")
            ndls = self.observers().ndl.items()
            observers = tuple(ObserverSummary(name, ndl, scales[name]) for name, ndl in ndls)
        return GroupSummary(
            name=self.data.name,
            settings=self.settings,
            prior=summarize_prior(self, self.settings.terms),
            num_trials=self.data.num_trials,
            num_observers=self.data.num_observers,
            tie_share=self.data.tie_share,
            ndl=self.ndl,
            is_unbounded=self.lower_bound,
            ndl_by_ties=self.ndl_by_ties,
            stimuli=tuple(stimuli),
            parameters=tuple(parameters),
            observers=observers,
            excluded=self.data.excluded,
            log_likelihood=self.log_likelihood,
            p_no_spread=self.p_no_spread,
            warnings=self.warnings,
        )

    def to_dict(self) -> dict[str, Any]:
        """Converts the result to JSON types.

        Returns:
            This group's entry in the output of `thurstone scale --json`.

        Example:
            >>> json.dumps(result.to_dict())
        """
        return serialize_group(self.summary)

    def _describe(self) -> list[Block]:
        return describe_group(self.summary)

    def _tabulate_by_observer(self, transform_fn: Any, columns: Any) -> pd.DataFrame:
        if self.observer_scale_values is None:
            raise InputError("Results per observer need ", Parameter("model", "observers"), ".")
        index = pd.Index(self.data.observers, name="observer")
        table = pd.DataFrame(transform_fn(self.observer_scale_values), index, columns)
        return table.drop(index="", errors="ignore")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Displayable):
    """A point fit with intervals at `settings.level`: the base of `Bootstrap` and `Sample`.

    Attributes:
        fit: The point fit.
        estimator: Converts the draws to intervals.
        ndl_bounds: The NDL's limits and central estimate, in JNDs.
        by_observer: Whether the observers were treated as a sample from a population.
        p_all_equal: The p-value of all stimuli being equal.
        seed: The seed of the draws.
        method_warnings: The warnings about the intervals.

    Example:
        >>> isinstance(thurstone.bootstrap(data), thurstone.Result)
        True
    """

    fit: Fit
    estimator: IntervalEstimator
    ndl_bounds: IntervalBounds
    by_observer: bool
    p_all_equal: float
    seed: int
    method_warnings: tuple[str, ...]

    @property
    def ndl(self) -> Interval:
        """The Number of Distinguishable Levels, in 84% JNDs."""
        return self._build_interval(self.fit.ndl, self.ndl_bounds)

    @property
    def scale(self) -> pd.Series:
        """The scale values by label. `table()` has their limits."""
        values = self._select_estimate(self.fit.scale, self._scale_bounds)
        return pd.Series(values, self.fit.labels, name="scale")

    @property
    def draws(self) -> pd.DataFrame:
        """Scale values, with a row per draw and a column per label; NaN if a fit is not finite."""
        scales = self.fit.convert_scale(self.estimator.draws.scale)
        return pd.DataFrame(scales, columns=self.fit.labels)

    @property
    def ndl_draws(self) -> np.ndarray:
        """Each draw's NDL in JNDs; infinite if its fit is not finite."""
        return compute_range(self.estimator.draws.scale)

    @property
    def effects(self) -> dict[str, Interval]:
        """The model's scalar parameters by name, including those of `extra_terms`."""
        return {
            term.parameter: self._estimate_parameter(term.parameter, term.is_positive)
            for term in get_scalar_terms(self.fit.settings.terms)
        }

    @property
    def tie_threshold(self) -> Interval | None:
        """τ in JNDs, if it was fitted."""
        return self.effects.get("tie_threshold")

    @property
    def position_effect(self) -> Interval | None:
        """δ, the advantage of being first in JNDs, if it was fitted."""
        return self.effects.get("position_effect")

    @property
    def lapse_rate(self) -> Interval | None:
        """λ, the proportion of random responses, if it was fitted."""
        return self.effects.get("lapse_rate")

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The `diagnostics` of `to_dict()`."""
        return serialize_diagnostics(self.summary)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What a reader must know about the fit and its intervals."""
        return self.fit.warnings + self.method_warnings

    def difference(self, label: str, other: str) -> Interval:
        """Estimates the difference between two stimuli.

        Args:
            label: The label of one stimulus.
            other: The label of the stimulus to subtract.

        Returns:
            The difference of their scale values, in `fit.settings.unit`.

        Raises:
            InputError: If a label is unknown.

        Example:
            >>> result.difference("storm", "calm").low > 0
            True
        """
        index = self.fit.get_index(label)
        other_index = self.fit.get_index(other)
        factor = UNITS_PER_JND[self.fit.settings.unit]

        def compute_difference(scale: np.ndarray) -> np.ndarray:
            return factor * (scale[..., index] - scale[..., other_index])

        bounds = self._compute_linear_bounds(compute_difference)
        return self._build_interval(compute_difference(self.fit.params.scale), bounds)

    def predict(self, first: str, second: str) -> Interval:
        """Estimates the probability that a new observer chooses `first` over `second`.

        Args:
            first: The label of the stimulus shown first.
            second: The label of the stimulus shown second.

        Returns:
            The probability with its interval. Under a tie threshold, it excludes ties.

        Raises:
            InputError: If a label is unknown.

        Example:
            >>> result.predict("storm", "calm").low > 0.5
            True
        """
        indices = (self.fit.get_index(first), self.fit.get_index(second))
        link = self.fit.settings.link
        estimate = compute_choice_probability(self.fit.params, *indices, link)
        bounds = bound_choice_probability(self.estimator, *indices, link)
        if self._gaps is not None:
            bounds = self._gaps.extend_probability_bounds(bounds, *indices)
        return self._build_interval(estimate, bounds)

    def table(self) -> pd.DataFrame:
        """Builds a table with a row per stimulus.

        Returns:
            The columns of `Fit.table` with their limits, and `rank` (1 is the highest) with
            `rank_low` and `rank_high`. A limit is infinite across a gap that no response crosses.

        Example:
            >>> result.table()[["scale", "low", "high"]]
        """
        fit = self.fit
        columns = {"scale": self.scale, "low": self._scale_bounds.low}
        columns["high"] = self._scale_bounds.high
        if self._center_name:
            columns[self._center_name] = self._scale_bounds.center
        if self._noise_bounds is not None:
            columns[fit.noise_name] = self._select_estimate(fit.params.sigma, self._noise_bounds)
            columns[f"{fit.noise_name}_low"] = self._noise_bounds.low
            columns[f"{fit.noise_name}_high"] = self._noise_bounds.high
        columns["rank"], columns["rank_low"], columns["rank_high"] = self._ranks.T
        if fit.classical is not None:
            columns["classical"] = fit.convert_scale(fit.classical)
        return pd.DataFrame(columns)

    @cached_property
    def summary(self) -> GroupSummary:
        """The record that the JSON, text and HTML formatters show."""
        return self._summarize()

    def to_dict(self) -> dict[str, Any]:
        """Converts the result to JSON types.

        Returns:
            This group's entry in the output of `thurstone scale --json`. An infinite limit is
            `None`.

        Example:
            >>> result.to_dict()["ndl"]["high"]
        """
        return serialize_group(self.summary)

    @property
    @abstractmethod
    def _center_name(self) -> str | None:
        """The field of `Interval` that holds this method's central estimate."""

    @abstractmethod
    def _get_method_diagnostics(self) -> BootstrapDiagnostics | McmcDiagnostics: ...

    def _describe(self) -> list[Block]:
        return describe_group(self.summary)

    def _select_estimate(self, point_estimate: Any, bounds: IntervalBounds) -> Any:
        """Selects the value to report from the point fit's and the method's central one."""
        return point_estimate

    def _build_interval(self, point_estimate: Any, bounds: Any) -> Interval:
        low, center, high = map(float, bounds)
        estimate = self._select_estimate(point_estimate, IntervalBounds(*bounds))
        centers = {self._center_name: center} if self._center_name else {}
        return Interval(float(estimate), low, high, **centers)

    def _estimate(self, statistic_fn: StatisticFn, is_positive: bool = False) -> Interval:
        bounds = self.estimator.compute_bounds(statistic_fn, is_positive=is_positive)
        return self._build_interval(statistic_fn(self.fit.params), bounds)

    def _estimate_parameter(self, name: str, is_positive: bool) -> Interval:
        return self._estimate(lambda params: params.to_dict()[name], is_positive)

    @cached_property
    def _scale_bounds(self) -> IntervalBounds:
        return self._compute_linear_bounds(self.fit.convert_scale)

    @cached_property
    def _gaps(self) -> Gaps | None:
        """The gaps that leave the NDL without an upper limit, if any do."""
        if not (self.fit.lower_bound and math.isinf(self.ndl_bounds.high)):
            return None
        dominance = find_dominance(self.fit.solver.problem.design)
        return Gaps.from_dominance(dominance, may_be_chance=bool(self.ndl_bounds.low == 0))

    def _compute_linear_bounds(self, linear_fn: LinearFn) -> IntervalBounds:
        """Bounds linear functions of the scale, which are in `fit.settings.unit`."""
        bounds = self.estimator.compute_bounds(lambda params: linear_fn(params.scale))
        if self._gaps is None:
            return bounds
        max_slope = MAX_CENTERING_SLOPE * UNITS_PER_JND[self.fit.settings.unit]
        return self._gaps.extend_bounds(bounds, linear_fn, max_slope)

    @cached_property
    def _noise_bounds(self) -> IntervalBounds | None:
        if self.fit.params.sigma is None:
            return None
        return self.estimator.compute_bounds(attrgetter("sigma"), is_positive=True)

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Per stimulus, the fields of `Rank`. The limits count the stimuli that clearly differ."""
        is_above = self.estimator.compare_stimuli()
        if self._gaps is not None:
            is_above = self._gaps.restrict_comparisons(is_above)
        return compute_ranks(self.scale.to_numpy(), is_above)

    def _summarize_stimulus(self, index: int, stimulus: StimulusSummary) -> StimulusSummary:
        scale = self._build_interval(stimulus.scale, [each[index] for each in self._scale_bounds])
        noise = None
        if self._noise_bounds is not None:
            noise_bounds = [each[index] for each in self._noise_bounds]
            noise = self._build_interval(stimulus.noise, noise_bounds)
        return stimulus._replace(scale=scale, noise=noise, rank=Rank(*self._ranks[index].tolist()))

    def _summarize(self) -> GroupSummary:
        point = self.fit.summary
        effects = self.effects
        stimuli = (self._summarize_stimulus(*item) for item in enumerate(point.stimuli))
        parameters = (
            parameter._replace(value=effects.get(parameter.name, parameter.value))
            for parameter in point.parameters
        )
        diagnostics = self._get_method_diagnostics()
        return replace(
            point,
            ndl=self.ndl,
            stimuli=tuple(stimuli),
            parameters=tuple(parameters),
            warnings=self.warnings,
            uncertainty=UncertaintySummary(
                self.by_observer, self.seed, self.p_all_equal, diagnostics
            ),
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bootstrap(Result):
    """A point fit with bootstrap intervals, as `thurstone.bootstrap` returns it.

    It has the members of `Result`.

    Attributes:
        interval: The kind of interval: `corrected`, `paper`, or `posterior` in a sparse design.
        num_infinite: The number of resamples without a finite fit.

    Example:
        >>> result = thurstone.bootstrap(data)
        >>> estimate, low, high = result.ndl[:3]
    """

    interval: IntervalKind
    num_infinite: int

    @property
    def _center_name(self) -> str | None:
        return {"corrected": "corrected", "posterior": "posterior_median"}.get(self.interval)

    def _get_method_diagnostics(self) -> BootstrapDiagnostics:
        num_resamples = len(self.estimator.draws.scale)
        return BootstrapDiagnostics(self.interval, num_resamples, self.num_infinite)
