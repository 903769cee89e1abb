"""Typed summaries of results. They hold every number that a formatter shows."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from thurstone.data.screening import Exclusion
from thurstone.settings import Settings, Task, Uncertainty

# An outlier score above this is reported (Tukey's fence).
OUTLIER_THRESHOLD = 1.5

SamplerName = Literal["NUTS", "HMC"]
IntervalKind = Literal["corrected", "paper", "posterior"]


class Interval(NamedTuple):
    """A point estimate with its interval (95% unless `level` is set), in the quantity's unit.

    Attributes:
        estimate: The value to quote: the point fit's, or under NUTS the posterior median.
        low: The lower limit.
        high: The upper limit.
        corrected: The estimate minus its bootstrap bias, for the corrected bootstrap.
        posterior_median: The posterior median, for NUTS and for sparse designs.

    Example:
        >>> ndl = thurstone.bootstrap(data).ndl
        >>> width = ndl.high - ndl.low
    """

    estimate: float
    low: float
    high: float
    corrected: float | None = None
    posterior_median: float | None = None


# A quantity is a bare number in a result without intervals.
type Quantity = float | Interval


def get_estimate(quantity: Quantity) -> float:
    """Returns the point estimate of `quantity`."""
    return quantity.estimate if isinstance(quantity, Interval) else quantity


class Rank(NamedTuple):
    """A stimulus's rank, where 1 is the highest, and the ranks that the data does not exclude."""

    estimate: int
    low: int
    high: int


class StimulusSummary(NamedTuple):
    """One stimulus. `noise` is its σ, or its threshold under the `psychometric` model."""

    label: str
    scale: Quantity
    noise: Quantity | None
    classical: float | None
    rank: Rank | None = None


class ParameterSummary(NamedTuple):
    """A scalar parameter, with its key in JSON and its label in text."""

    name: str
    title: str
    value: Quantity


class ObserverSummary(NamedTuple):
    """One observer's NDL, and scale values by label."""

    name: str
    ndl: Quantity
    scale: dict[str, float]


class PriorSummary(NamedTuple):
    """A prior's name (`hierarchical`, `weak`, `none` or `custom`), and the scales in use."""

    name: str
    scales: dict[str, float]


class BootstrapDiagnostics(NamedTuple):
    """The kind of interval, and the number of resamples in all and without a finite fit."""

    interval: IntervalKind
    num_resamples: int
    num_infinite: int


class McmcDiagnostics(NamedTuple):
    """The health of the chains and of the model.

    Attributes:
        r_hat: The largest over all reported quantities.
        ess: The smallest effective sample size among them.
        p_predictive: `None` for rankings and best-worst choices.
        credible_low: The lower quantile of the NDL, without the correction for selection.
    """

    num_chains: int
    num_draws: int
    r_hat: float
    ess: float
    ess_ndl: float
    num_divergences: int
    p_predictive: float | None
    credible_low: float
    sampler: SamplerName = "NUTS"


class UncertaintySummary(NamedTuple):
    """How the intervals were obtained. A linear model has no `p_all_equal`."""

    by_observer: bool
    seed: int
    p_all_equal: float | None
    diagnostics: BootstrapDiagnostics | McmcDiagnostics

    @property
    def resampling_unit(self) -> str:
        """What is treated as a random sample."""
        return "observers" if self.by_observer else "trials"


class CoefficientSummary(NamedTuple):
    """A column of a formula. `probability` is the posterior one of a positive coefficient."""

    name: str
    value: Quantity
    standard_error: float
    probability: float | None = None


class ModelSummary(NamedTuple):
    """What a linear model has besides its scales. `is_joint` says that it has several groups."""

    task: Task
    formula: str | None
    is_joint: bool
    coefficients: tuple[CoefficientSummary, ...]
    sensitivities: dict[str, Quantity]


class StimulusContrast(NamedTuple):
    """A stimulus's value in `group` minus that in `minus`, and P(difference > 0)."""

    group: str
    minus: str
    label: str
    difference: Quantity
    probability: float | None = None


@dataclass(frozen=True, kw_only=True)
class GroupSummary:
    """Everything that is reported about one group's scale.

    Attributes:
        p_no_spread: The p-value of equal σ under `case3`, or of equal observers under `observers`.
    """

    name: str | None
    settings: Settings
    prior: PriorSummary
    num_trials: int
    num_observers: int
    tie_share: float
    ndl: Quantity
    is_unbounded: bool
    ndl_by_ties: dict[str, float | None] | None
    stimuli: tuple[StimulusSummary, ...]
    parameters: tuple[ParameterSummary, ...]
    observers: tuple[ObserverSummary, ...] | None
    excluded: tuple[Exclusion, ...]
    log_likelihood: float | None
    p_no_spread: float | None
    warnings: tuple[str, ...]
    uncertainty: UncertaintySummary | None = None
    model: ModelSummary | None = None

    @property
    def task(self) -> Task:
        """What a trial asked."""
        return "pairs" if self.model is None else self.model.task

    @property
    def method(self) -> Uncertainty:
        """The source of the intervals."""
        if self.uncertainty is None:
            return "none"
        return "mcmc" if isinstance(self.uncertainty.diagnostics, McmcDiagnostics) else "bootstrap"


def get_noise_name(settings: Settings) -> str:
    """Returns the name under which `Params.sigma` is reported."""
    return "threshold" if settings.model == "psychometric" else "sigma"


class Contrast(NamedTuple):
    """One NDL minus another, in JNDs, with its interval.

    Attributes:
        estimate: The difference between the two estimates.
        low: The lower limit.
        high: The upper limit.
        num_shared: The number of observers who are in both groups, and so are paired.
        correlation: The correlation between the two NDLs' errors, through those observers.
        probability: For results of `fit_model`, the posterior probability that the first NDL is
            the larger.

    Example:
        >>> differs = thurstone.compare(glossy, matte).low > 0
    """

    estimate: float
    low: float
    high: float
    num_shared: int
    correlation: float
    probability: float | None = None


class GroupContrast(NamedTuple):
    """The NDL of `group` minus that of `minus`."""

    group: str
    minus: str
    contrast: Contrast


class CheckStatistics(NamedTuple):
    """The checks that concern a whole group. The fields are the keys of `Checks.overall`."""

    deviance: float
    df: int
    p_fit: float | None
    reliability: float | None
    separation_reliability: float
    circular_triads: int
    triads: int
    agreement: float | None
    first_share: float | None
    p_side: float | None


@dataclass(frozen=True, eq=False, repr=False)
class ChecksSummary:
    """The fields of `Checks`."""

    statistics: CheckStatistics
    pairs: pd.DataFrame
    observers: pd.DataFrame


class LinearModel(NamedTuple):
    """A least-squares fit of a target scale on some cues, with an intercept.

    Attributes:
        name: Which cues the model has.
        coefficients: The intercept and the weight of each cue, in units of the target.
        predicted: The model's value for each stimulus.
        r2: The proportion of the target's variance that is explained.
        adjusted_r2: `r2`, adjusted for the number of cues.
        cross_validated_r2: `r2` when each stimulus is predicted by a model of the others. Below
            0, the cues predict worse than the mean does.

    Example:
        >>> model = thurstone.cues(gloss, {"contrast": contrast}).models[0]
        >>> weight = model.coefficients["contrast"]
    """

    name: str
    coefficients: pd.Series
    predicted: np.ndarray
    r2: Interval
    adjusted_r2: Interval
    cross_validated_r2: Interval


@dataclass(frozen=True, eq=False, repr=False)
class CuesSummary:
    """The fields of `Cues`."""

    values: pd.DataFrame
    correlations: pd.DataFrame
    models: tuple[LinearModel, ...]
    warnings: tuple[str, ...]
