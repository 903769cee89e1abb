"""The model, prior, unit and chains that a caller can choose. Imports no JAX."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal, NamedTuple, TypedDict

from thurstone.errors import InputError, Parameter, check_choice, check_integer, check_number

ModelName = Literal["case5", "case3", "psychometric", "observers"]
IntervalName = Literal["corrected", "paper"]
Link = Literal["probit", "logit"]
Ties = Literal["half", "threshold"]
Uncertainty = Literal["bootstrap", "mcmc", "none"]
Winner = Literal["first", "second", "rows", "columns"]
LetterCase = Literal["ignore", "keep"]
ListFormat = Literal["psychopy", "jspsych"]
Unit = Literal["jnd", "jod", "dprime", "logit", "mlds"]
Task = Literal["pairs", "differences", "rankings", "best-worst"]
PriorName = Literal["auto", "weak", "none"]

_JND_PROBABILITY = NormalDist().cdf(1)
LOGITS_PER_JND = math.log(_JND_PROBABILITY / (1 - _JND_PROBABILITY))
UNITS_PER_JND = {
    "jnd": 1.0,
    "jod": 1 / NormalDist().inv_cdf(0.75),
    "dprime": math.sqrt(2),
    "logit": LOGITS_PER_JND,
    # The noise of a difference of two differences, if all of it comes from the four stimuli.
    "mlds": 1 / math.sqrt(2),
}

# The standard deviation of the weak prior on scale values, in JNDs.
WEAK_SCALE_SD = 3.0
DEFAULT_LEVEL = 0.95
# Within this range a prior's precision can be added to the likelihood's in float64.
_MIN_PRIOR_SCALE = 1e-6
_MAX_PRIOR_SCALE = 1e6
_MAX_LAPSE_MEDIAN = 0.5


class Prior(NamedTuple):
    """The scales of the priors, in JNDs. A pytree, so changing a value recompiles nothing.

    Every value lies in [1e-6, 1e6], and `lapse_median` is at most 0.5. `scale_sd` and
    `position_sd` may also be infinite, which removes that prior.

    Attributes:
        scale_sd: Standard deviation of a Gaussian on the differences of compared stimuli. In a
            full design it equals an independent N(0, scale_sd²) on every scale value. In a
            sparse design it does not shrink long chains, as that prior would. `None` means that
            the population of scale values is estimated in a sparse design, and 3 in other
            designs and in `thurstone.core`.
        position_sd: Standard deviation of a Gaussian on the position effect.
        log_tie_sd: Standard deviation of a Gaussian, with mean -1, on the log tie threshold.
        sigma_spread: Scale of a half-normal on κ, the standard deviation of log σ in Case III.
        observer_spread: Scale of a half-normal on ω, the standard deviation between observers.
        lapse_median: Median of the lapse rate, whose log-odds have standard deviation 1.
        group_spread: Scale of a half-normal on the standard deviation between groups.
        stimulus_spread: Scale of a half-normal on the standard deviation of the stimuli about a
            formula's prediction.
        sensitivity_spread: Scale of a half-normal on the standard deviation of the observers'
            log sensitivities.

    Example:
        >>> result = thurstone.fit(data, prior=thurstone.Prior(scale_sd=2))
    """

    scale_sd: float | None = None
    position_sd: float = 2.0
    log_tie_sd: float = 1.5
    sigma_spread: float = 0.5
    observer_spread: float = 1.0
    lapse_median: float = 0.02
    group_spread: float = 1.0
    stimulus_spread: float = 2.0
    sensitivity_spread: float = 0.5

    @classmethod
    def none(cls) -> "Prior":
        """Creates the prior that gives maximum likelihood.

        Returns:
            A flat prior on the scale, δ and τ. The spreads keep their default priors.
        """
        # A very wide prior on log τ lets data without ties converge at τ ≈ 0.
        return cls(scale_sd=math.inf, position_sd=math.inf, log_tie_sd=1e4)

    @property
    def fixed_scale_sd(self) -> float:
        """`scale_sd` where it is not estimated."""
        return WEAK_SCALE_SD if self.scale_sd is None else self.scale_sd


@dataclass(frozen=True)
class Terms:
    """The parameters that a model has besides its scale values. Static under `jit`.

    Attributes:
        link: `probit` (Thurstone) or `logit` (Bradley-Terry).
        sigma: Whether each stimulus has its own σ (Case III).
        observers: Whether each observer has a deviation from the scale.
        tie_threshold: Whether ties are modelled by a threshold τ.
        position: Whether the first stimulus has an advantage δ.
        lapse: Whether a proportion λ of the responses is random.
        extra: The names of further terms in `thurstone.core.terms.registry`.

    Example:
        >>> solution = core.solve(pairs, 6, terms=core.Terms(position=True))
    """

    link: Link = "probit"
    sigma: bool = False
    observers: bool = False
    tie_threshold: bool = False
    position: bool = False
    lapse: bool = False
    extra: tuple[str, ...] = ()


class Options(TypedDict, total=False):
    """The keywords that `fit`, `bootstrap` and `sample` share; see `Settings`."""

    model: ModelName
    prior: Prior | PriorName | None
    link: Link
    ties: Ties
    position: bool
    lapse: bool
    pool_observers: bool
    unit: Unit
    anchor: str | None
    cap: float | None
    extra_terms: Sequence[str]
    level: float


@dataclass(frozen=True)
class Settings:
    """The validated options of a result. Each field is a keyword of `fit`, `bootstrap`, `sample`.

    Args:
        model: `case5`, `case3` (a σ per stimulus), `psychometric` (two stages, after Wijntjes,
            Spoiala and de Ridder) or `observers` (a scale per observer).
        prior: `"auto"` estimates the population of scale values in a sparse design, and is
            otherwise `"weak"`, which fixes `scale_sd` at 3. A `Prior` sets the scales, and
            `"none"` or `None` gives maximum likelihood.
        link: `probit` (Thurstone) or `logit` (Bradley-Terry).
        ties: `half` counts a tie as half a win for each side; `threshold` fits a tie threshold.
        position: Whether to fit an advantage for the stimulus shown first.
        lapse: Whether to fit a proportion of random responses.
        pool_observers: Whether to treat all trials as independent, ignoring their observers.
        unit: The unit of scale values: `jnd` (84%), `jod` (75%), `dprime`, `logit` or `mlds`
            (√2 JND, the default for difference scaling). NDLs are always in JNDs.
        anchor: The label of the stimulus whose scale value is 0. By default the mean is 0.
        cap: The minimum distance of a proportion from 0 and 1 under `psychometric`. By default
            1/(2n) for a pair with n trials.
        extra_terms: The names of further terms in `thurstone.core.terms.registry` to fit.
        level: The probability of every interval, from 0.5 to 0.999.

    Raises:
        InputError: If a value is out of range, or two values are incompatible.

    Example:
        >>> thurstone.fit(data, model="case3").settings.model
        'case3'
    """

    model: ModelName = "case5"
    prior: Prior | PriorName | None = "auto"
    link: Link = "probit"
    ties: Ties = "half"
    position: bool = False
    lapse: bool = False
    pool_observers: bool = False
    unit: Unit = "jnd"
    anchor: str | None = None
    cap: float | None = None
    extra_terms: Sequence[str] = ()
    level: float = DEFAULT_LEVEL

    def __post_init__(self) -> None:
        check_number("level", self.level, 0.5, 0.999)
        check_choice("model", self.model, ModelName)
        check_choice("link", self.link, Link)
        check_choice("ties", self.ties, Ties)
        check_choice("unit", self.unit, Unit)
        if isinstance(self.prior, Prior):
            _check_prior(self.prior)
        elif self.prior is not None:
            check_choice("prior", self.prior, PriorName)
        if self.lapse and self.has_flat_prior:
            raise InputError(
                Parameter("lapse", True), " needs a prior: without one the scale is unbounded."
            )
        if self.model == "observers" and self.pool_observers:
            raise InputError(
                Parameter("model", "observers"),
                " cannot be combined with ",
                Parameter("pool_observers", True),
                ".",
            )
        if self.model == "psychometric" and self.terms != Terms():
            raise InputError(
                Parameter("model", "psychometric"),
                " has no tie threshold, position effect, lapse rate or logit link. Use ",
                Parameter("model", "case3"),
                " for those.",
            )
        if self.cap is not None:
            if self.model != "psychometric":
                raise InputError(
                    Parameter("cap"), " applies only to ", Parameter("model", "psychometric"), "."
                )
            check_number("cap", self.cap, _MIN_PRIOR_SCALE, 0.5, exclusive=True)

    @property
    def prior_scales(self) -> Prior:
        """The prior as numbers, with `scale_sd` as it is where it is not estimated."""
        if self.prior is None or self.prior == "none":
            return Prior.none()
        prior = self.prior if isinstance(self.prior, Prior) else Prior()
        _, *other_scales = prior
        return Prior(*map(float, [prior.fixed_scale_sd, *other_scales]))

    @property
    def alpha(self) -> float:
        """The probability outside an interval, and the significance level of its tests."""
        return round(1 - self.level, 12)

    @property
    def estimates_population(self) -> bool:
        """Whether a sparse design gets the hierarchical prior."""
        if self.model == "psychometric":
            return False
        return (
            self.prior.scale_sd is None if isinstance(self.prior, Prior) else self.prior == "auto"
        )

    def fix_scale_prior(self) -> "Settings":
        """Disables the hierarchical prior.

        Returns:
            These settings with the weak prior on the scale in every design.
        """
        if not self.estimates_population:
            return self
        return replace(self, prior="weak" if self.prior == "auto" else self.prior_scales)

    @property
    def has_flat_prior(self) -> bool:
        """Whether the scale values have no prior."""
        return math.isinf(self.prior_scales.fixed_scale_sd)

    @property
    def terms(self) -> Terms:
        """The terms of the point fit."""
        return Terms(
            link=self.link,
            sigma=self.model == "case3",
            observers=self.model == "observers",
            tie_threshold=self.ties == "threshold",
            position=self.position,
            lapse=self.lapse,
            extra=tuple(self.extra_terms),
        )


class ChainConfig(NamedTuple):
    """The number and length of the chains, and the acceptance rate that sets their step size."""

    num_chains: int = 4
    num_warmup: int = 200
    num_draws: int = 1000
    target_acceptance: float = 0.9

    def validate(self) -> None:
        """Raises `InputError` for a value out of range."""
        check_integer("num_chains", self.num_chains, 1, 64)
        check_integer("num_warmup", self.num_warmup, 100, 1_000_000)
        check_integer("num_draws", self.num_draws, 20, 1_000_000)
        check_number("target_acceptance", self.target_acceptance, 0, 1, exclusive=True)


DEFAULT_CHAINS = ChainConfig()


def resolve_settings(task: Task, options: Options) -> Settings:
    """Validates `options`, and applies the defaults of `task`."""
    settings = Settings(**options)
    if task == "differences" and "unit" not in options:
        return replace(settings, unit="mlds")
    if task in ("rankings", "best-worst"):
        if options.get("link") == "probit":
            raise InputError(
                Parameter("link", "probit"), f" has no closed form for {task}; use logit."
            )
        return replace(settings, link="logit")
    return settings


def _check_prior(prior: Prior) -> None:
    for name, value in prior._replace(scale_sd=prior.fixed_scale_sd)._asdict().items():
        maximum = _MAX_LAPSE_MEDIAN if name == "lapse_median" else _MAX_PRIOR_SCALE
        may_be_infinite = name in ("scale_sd", "position_sd")
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if _MIN_PRIOR_SCALE <= number <= maximum or (may_be_infinite and number == math.inf):
            continue
        alternative = " or inf" if may_be_infinite else ""
        raise InputError(
            Parameter("prior"),
            f": {name} must be a number in [{_MIN_PRIOR_SCALE:g}, {maximum:g}]{alternative}, "
            f"got {value!r}.",
        )
