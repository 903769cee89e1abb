"""The choice of a method for each group of an analysis."""

from __future__ import annotations

__lazy_modules__ = [
    "thurstone.inference.model_fit",
    "thurstone.inference.modeling",
    "thurstone.inference.sampling",
    "thurstone.inference.structure",
    "thurstone.solvers.linear_problem",
]

from thurstone.data.comparisons import Comparisons
from thurstone.errors import InputError, Parameter, check_choice
from thurstone.inference.model_fit import ModelFit
from thurstone.inference.modeling import prepare_model, run_model
from thurstone.inference.point_estimate import run_fit
from thurstone.inference.resampling import DEFAULT_NUM_RESAMPLES, run_bootstrap, validate_bootstrap
from thurstone.inference.results import Fit, Result
from thurstone.inference.sampling import run_sampling, validate_sampling
from thurstone.inference.structure import ModelArguments
from thurstone.inference.validation import validate_model
from thurstone.settings import DEFAULT_CHAINS, IntervalName, Settings, Uncertainty
from thurstone.solvers.linear_problem import LinearProblem
from thurstone.solvers.refitting import ProgressFn

type AnyResult = Fit | Result | ModelFit


class Method:
    """The arguments of `analyse` that determine how each group is scaled.

    With `model_arguments`, that is by a linear model.
    """

    def __init__(
        self,
        settings: Settings,
        model_arguments: ModelArguments | None,
        uncertainty: Uncertainty | None,
        interval: IntervalName,
        num_draws: int | None,
        target_acceptance: float | None,
        seed: int,
    ) -> None:
        if uncertainty is None:
            needs_mcmc = settings.model == "observers" or model_arguments is not None
            uncertainty = "mcmc" if needs_mcmc else "bootstrap"
        check_choice("uncertainty", uncertainty, Uncertainty)
        check_choice("interval", interval, IntervalName)
        if model_arguments is not None and uncertainty == "bootstrap":
            raise InputError(
                Parameter("uncertainty", "bootstrap"),
                " takes separate groups of pairs without covariates. Use ",
                Parameter("uncertainty", "mcmc"),
                ".",
            )
        if interval != "corrected" and uncertainty != "bootstrap":
            raise InputError(Parameter("interval", interval), " comes only from the bootstrap.")
        if num_draws is not None and uncertainty == "none":
            raise InputError(
                Parameter("num_draws"), " does not apply to ", Parameter("uncertainty", "none"), "."
            )
        if target_acceptance is not None and uncertainty != "mcmc":
            raise InputError(
                Parameter("target_acceptance"),
                " applies only to ",
                Parameter("uncertainty", "mcmc"),
                ".",
            )
        if num_draws is None:
            num_draws = DEFAULT_CHAINS.num_draws if uncertainty == "mcmc" else DEFAULT_NUM_RESAMPLES
        if target_acceptance is None:
            target_acceptance = DEFAULT_CHAINS.target_acceptance
        self.uncertainty = uncertainty
        self._settings = settings
        self._model_arguments = model_arguments
        self._interval = interval
        self._num_draws = num_draws
        self._chains = DEFAULT_CHAINS._replace(
            num_draws=num_draws, target_acceptance=target_acceptance
        )
        self._model_chains = self._chains if uncertainty == "mcmc" else None
        self._seed = seed
        self._problems: dict[Comparisons, LinearProblem] = {}

    def validate(self, group: Comparisons) -> None:
        """Raises `InputError` unless `group` can be scaled. It compiles nothing."""
        if self._model_arguments is not None:
            arguments = (self._settings, self._model_arguments, self._model_chains)
            self._problems[group] = prepare_model(group, *arguments)
        elif self.uncertainty == "bootstrap":
            validate_bootstrap(group, self._settings, self._num_draws, "num_draws")
        elif self.uncertainty == "mcmc":
            validate_sampling(group, self._settings, self._chains)
        else:
            validate_model(group, self._settings, with_intervals=False)

    def run(self, group: Comparisons, progress_fn: ProgressFn) -> AnyResult:
        """Scales a group that `validate` has accepted."""
        if self._model_arguments is not None:
            formula = self._model_arguments.formula
            return run_model(self._problems[group], formula, self._model_chains, self._seed)
        match self.uncertainty:
            case "bootstrap":
                return run_bootstrap(
                    group, self._settings, self._seed, self._num_draws, self._interval, progress_fn
                )
            case "mcmc":
                return run_sampling(group, self._settings, self._seed, self._chains)
            case "none":
                return run_fit(group, self._settings)
