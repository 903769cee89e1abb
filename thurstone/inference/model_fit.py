"""The result of `fit_model`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from thurstone.data.comparisons import Comparisons
from thurstone.errors import InputError, check_seed, format_names
from thurstone.formatting.display import Displayable
from thurstone.formatting.group_description import describe_group, describe_scale
from thurstone.formatting.json import serialize_diagnostics, serialize_group
from thurstone.formatting.records import GroupSummary, Quantity, StimulusContrast, get_estimate
from thurstone.formatting.values import Block
from thurstone.inference.intervals import compute_range
from thurstone.inference.model_summary import ModelSummarizer, PointFit, tabulate_quantities
from thurstone.inference.posterior import PosteriorMethods, SampledPosterior, require_posterior
from thurstone.inference.predictive import simulate_study
from thurstone.inference.scale_views import ScaleView
from thurstone.settings import UNITS_PER_JND, Settings
from thurstone.solvers.linear_separation import has_gap

_OVERALL_NAME = "overall"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelFit(PosteriorMethods, Displayable):
    """A fitted linear model with one of its scales, as `thurstone.fit_model` returns it.

    That scale is the overall one, averaged over the trials' covariates. `groups` and `condition_on`
    give the same model with another scale. Each quantity is an `Interval` about the posterior
    median, or a float without uncertainty. With no prior and no random term, its estimate is the
    maximum-likelihood one.

    Attributes:
        data: The comparisons of all groups.
        formula: The formula, if any.
        coefficient_names: The names of the formula's columns.
        view: Selects the scale.
        point_fit: The source of the estimates, if that is not `sampled`.
        sampled: The draws of every variable, with their diagnostics.
        gap_directions: Changes of the coefficients, one per row, that contradict no response.
        warnings: What a reader of the result must know.

    Example:
        >>> result = thurstone.fit_model(data, "log(bitrate)", stimulus_table="stimuli.csv")
        >>> result.coefficients().loc["log(bitrate)"]
    """

    data: Comparisons
    formula: str | None
    coefficient_names: tuple[str, ...]
    view: ScaleView
    point_fit: PointFit | None
    sampled: SampledPosterior | None
    gap_directions: np.ndarray
    warnings: tuple[str, ...]

    @property
    def fit(self) -> "ModelFit":
        """The result itself, so that every kind of result has `fit.data` and `fit.settings`."""
        return self

    @property
    def settings(self) -> Settings:
        """The options, with the defaults of the data's task."""
        return self.view.problem.settings

    @property
    def name(self) -> str | None:
        """The group's name, or `overall` for the scale of several groups."""
        group_names = self.data.group_names
        if self.view.group is not None:
            return group_names[self.view.group]
        if len(group_names) == 1:
            return self.data.name
        name = _OVERALL_NAME
        while name in group_names:
            name += "*"
        return name

    @cached_property
    def groups(self) -> dict[str, "ModelFit"]:
        """Each group's partly pooled scale, by name."""
        return {
            name: replace(self, view=replace(self.view, group=index))
            for index, name in enumerate(self.data.group_names)
        }

    @property
    def labels(self) -> pd.Index:
        """The labels of this scale's stimuli."""
        return pd.Index([self.data.labels[index] for index in self.view.stimuli], name="label")

    @property
    def scale(self) -> pd.Series:
        """The scale values by label, in `settings.unit`. `table()` has their limits."""
        values = [get_estimate(stimulus.scale) for stimulus in self.summary.stimuli]
        return pd.Series(values, self.labels, name="scale")

    @property
    def ndl(self) -> Quantity:
        """The Number of Distinguishable Levels: the scale's range in 84% JNDs."""
        return self.summary.ndl

    @property
    def lower_bound(self) -> bool:
        """Whether the data sets no upper limit on the NDL."""
        return has_gap(self.view.project(self.gap_directions))

    @property
    def effects(self) -> dict[str, Quantity]:
        """The scalar parameters and the random terms' standard deviations, by name."""
        return {name: value for name, _, value in self._summarizer.summarize_parameters()}

    @property
    def draws(self) -> pd.DataFrame:
        """Scale values, with a row per posterior draw and a column per label."""
        scales = self.view.compute_scale(require_posterior(self).draws)
        return pd.DataFrame(self.view.convert_scale(scales), columns=self.labels)

    @property
    def ndl_draws(self) -> np.ndarray:
        """Each posterior draw's NDL in JNDs."""
        return compute_range(self.view.compute_scale(require_posterior(self).draws))

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The `diagnostics` of `to_dict()`."""
        return serialize_diagnostics(self.list_scales()[0].summary)

    @cached_property
    def summary(self) -> GroupSummary:
        """The record that the JSON, text and HTML formatters show."""
        return self._summarizer.summarize(self.name, self.formula, self.lower_bound, self.warnings)

    def list_scales(self) -> list["ModelFit"]:
        """Lists the scales that printing shows.

        Returns:
            The overall scale, unless the groups have separate stimuli, and then each group's.

        Example:
            >>> ndls = {each.name: each.ndl for each in result.list_scales()}
        """
        if self.view.group is not None or len(self.data.group_names) == 1:
            return [self]
        return [*([] if self.data.component_index.any() else [self]), *self.groups.values()]

    def condition_on(self, covariates: Mapping[str, object]) -> "ModelFit":
        """Selects the scale at fixed values of covariates of observers or trials.

        Args:
            covariates: Values by name. The other covariates are averaged over the trials.

        Returns:
            The same model with that scale.

        Raises:
            InputError: If the formula has no such covariate, or the covariate no such value.

        Example:
            >>> experts = result.condition_on({"expert": "yes"})
        """
        view = replace(self.view, given={**self.view.given, **covariates})
        view.problem.formula.build_mean_matrix(view.rows, view.given)
        return replace(self, view=view)

    def table(self) -> pd.DataFrame:
        """Builds a table with a row per stimulus.

        Returns:
            `scale` and, with uncertainty, `low`, `high`, `rank`, `rank_low` and `rank_high`.
            Case III adds `sigma`.

        Example:
            >>> result.groups["corridor"].table()
        """
        stimuli = self.summary.stimuli
        tables = [tabulate_quantities("scale", [each.scale for each in stimuli], prefix="")]
        if self.settings.model == "case3":
            tables.append(tabulate_quantities("sigma", [each.noise for each in stimuli]))
        if self.sampled is not None:
            ranks = [each.rank for each in stimuli]
            tables.append(pd.DataFrame(ranks).set_axis(["rank", "rank_low", "rank_high"], axis=1))
        return pd.concat(tables, axis=1).set_index(self.labels)

    def coefficients(self) -> pd.DataFrame:
        """Builds a table of the formula's coefficients, in `settings.unit` per unit of a column.

        Returns:
            A row per column: `estimate` and `standard_error`, and with uncertainty `low`, `high`
            and the `probability` of being positive.

        Example:
            >>> result.coefficients().query("low > 0 or high < 0")
        """
        records = self._summarizer.summarize_coefficients()
        table = tabulate_quantities("estimate", [each.value for each in records], prefix="")
        table["standard_error"] = [each.standard_error for each in records]
        if self.sampled is not None:
            table["probability"] = [each.probability for each in records]
        return table.set_index(pd.Index(self.coefficient_names, name="column"))

    def observers(self) -> pd.DataFrame:
        """Builds a table of the observers of this scale.

        Returns:
            A row per named observer: the `ndl` in JNDs of their own noise, and their `sensitivity`
            if the model has one, each with its limits.

        Raises:
            InputError: If the model has no term for observers.

        Example:
            >>> careless = result.observers().query("sensitivity_high < 0.5")
        """
        structure = self.view.problem.structure
        if not (structure.observers or structure.sensitivity):
            raise InputError("The model pools its observers, so it has no results for each.")
        records = self._summarizer.summarize_observers()
        names = [each.name for each in records]
        tables = [tabulate_quantities("ndl", [each.ndl for each in records], prefix="")]
        if sensitivities := self._summarizer.summarize_sensitivities():
            tables.append(
                tabulate_quantities("sensitivity", [sensitivities[each] for each in names])
            )
        return pd.concat(tables, axis=1).set_index(pd.Index(names, name="observer"))

    def difference(self, label: str, other: str) -> Quantity:
        """Estimates the difference between two stimuli.

        Args:
            label: The label of one stimulus.
            other: The label of the stimulus to subtract.

        Returns:
            The difference of their scale values, in `settings.unit`.

        Raises:
            InputError: If a label is unknown.

        Example:
            >>> result.groups["corridor"].difference("irawan05", "ronan12")
        """
        indices = [self._get_index(label), self._get_index(other)]
        weights = UNITS_PER_JND[self.settings.unit] * np.array([[1], [-1]])
        return self._summarizer.estimate_linear(lambda scale: scale[:, indices] @ weights)[0]

    def predict(self, first: str, second: str) -> Quantity:
        """Estimates the probability that a new observer chooses `first` over `second`.

        Args:
            first: The label of the stimulus shown first.
            second: The label of the stimulus shown second.

        Returns:
            The probability at sensitivity 1. Under a tie threshold, it excludes ties.

        Raises:
            InputError: If a label is unknown.

        Example:
            >>> result.condition_on({"expert": "yes"}).predict("sharp", "blurred")
        """
        indices = (self._get_index(first), self._get_index(second))
        return self._summarizer.estimate_probability(*indices)

    def contrast(self, other: "ModelFit") -> pd.DataFrame:
        """Estimates how much higher each stimulus lies on this scale than on another of the model.

        Both scales are first centred on the stimuli that they share, or on the anchor.

        Args:
            other: From `groups` or `condition_on` of the same result.

        Returns:
            A row per shared stimulus: the `difference` in `settings.unit`, and with uncertainty
            `low`, `high` and the `probability` of being positive.

        Raises:
            InputError: If `other` belongs to another fit.

        Example:
            >>> result.groups["window"].contrast(result.groups["corridor"])
        """
        if not isinstance(other, ModelFit) or other.view.problem is not self.view.problem:
            raise InputError("A contrast needs two scales of one fit, such as two of its groups.")
        records = self._summarizer.summarize_contrast(other.view)
        table = tabulate_quantities("difference", [each.difference for each in records], prefix="")
        if self.sampled is not None:
            table["probability"] = [each.probability for each in records]
        return table.set_index(pd.Index([each.label for each in records], name="label"))

    def list_group_contrasts(self) -> list[StimulusContrast]:
        """Runs `contrast` on every two groups.

        Returns:
            A record per two groups and shared stimulus.

        Example:
            >>> pd.DataFrame(result.list_group_contrasts())
        """
        return [
            record
            for (name, group), (minus, other) in combinations(self.groups.items(), 2)
            for record in group._summarizer.summarize_contrast(other.view, (name, minus))
        ]

    def simulate(self, seed: int = 0) -> Comparisons:
        """Simulates new responses to all trials, by the same observers, from one posterior draw.

        Args:
            seed: Selects the draw and the responses.

        Returns:
            `data` with simulated responses. Without uncertainty, they come from the point fit.

        Example:
            >>> replicate = thurstone.fit_model(result.simulate(seed=1))
        """
        check_seed(seed)
        rng = np.random.default_rng(seed)
        draws = self._summarizer.draws
        return simulate_study(draws, int(rng.integers(len(draws))), rng)

    def to_dict(self) -> dict[str, Any]:
        """Converts this scale to JSON types.

        Returns:
            Its entry in the `groups` of `thurstone scale --json`.

        Example:
            >>> result.to_dict()["coefficients"]
        """
        return serialize_group(self.summary)

    @cached_property
    def _summarizer(self) -> ModelSummarizer:
        return ModelSummarizer(
            self.view,
            self.data,
            self.coefficient_names,
            self.point_fit,
            self.sampled,
            self.gap_directions,
        )

    def _get_index(self, label: str) -> int:
        if label not in self.labels:
            raise InputError(f"{label!r} is not among the stimuli: {format_names(self.labels)}.")
        return self.labels.get_loc(label)

    def _describe(self) -> list[Block]:
        first, *others = (each.summary for each in self.list_scales())
        return [
            *describe_group(first),
            *(block for each in others for block in describe_scale(each)),
        ]
