"""The result of `sample`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from thurstone.formatting.records import GroupSummary, Interval, McmcDiagnostics, ParameterSummary
from thurstone.inference.intervals import (
    IntervalBounds,
    compute_credible_range,
    compute_percentile_bounds,
)
from thurstone.inference.posterior import PosteriorMethods, SampledPosterior
from thurstone.inference.results import SPREAD_TITLES, Result, summarize_prior


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sample(PosteriorMethods, Result):
    """A point fit with posterior draws, as `thurstone.sample` returns it.

    It has the members of `Result`. Every estimate is a posterior median, and `fit` has the point
    fit, which pools the observers.

    Attributes:
        sampled: The draws of every variable, with their diagnostics.

    Example:
        >>> result = thurstone.sample(data)
        >>> probability_of_being_best = result.draws.idxmax(axis=1).value_counts(normalize=True)
    """

    sampled: SampledPosterior

    @property
    def observer_spread(self) -> Interval | None:
        """ω: the standard deviation, in JNDs, of the observers about their common scale."""
        return self._estimate_spread("observer_spread")

    @property
    def sigma_spread(self) -> Interval | None:
        """κ: the standard deviation of log σ under `case3`."""
        return self._estimate_spread("sigma_spread")

    def observers(self) -> pd.DataFrame:
        """Builds a table of the observers' NDLs.

        Returns:
            A row per named observer: `ndl`, `low`, `posterior_median` and `high`, in JNDs.

        Raises:
            InputError: If the model is not `observers`.

        Example:
            >>> thurstone.sample(data, model="observers").observers().loc["ann"]
        """
        table = self.fit.observers()
        bounds = [self._observer_bounds[name] for name in table.index]
        table[["low", "posterior_median", "high"]] = np.array(bounds)
        return table.assign(ndl=table.posterior_median)

    def observer_scales(self) -> pd.DataFrame:
        """Builds the point fit's table of the observers' scales.

        Returns:
            A row per named observer and a column per label, as in `Fit.observer_scales`.

        Raises:
            InputError: If the model is not `observers`.

        Example:
            >>> thurstone.sample(data, model="observers").observer_scales().corr()
        """
        return self.fit.observer_scales()

    @property
    def _center_name(self) -> str:
        return "posterior_median"

    @cached_property
    def _observer_bounds(self) -> dict[str, IntervalBounds]:
        draws = self.sampled.draws
        scale = draws.estimates.observer_params.scale
        return {
            name: compute_credible_range(
                scale + draws.compute_observer_deviations(index), alpha=self.fit.settings.alpha
            )
            for index, name in enumerate(self.fit.data.observers)
        }

    def _select_estimate(self, point_estimate: Any, bounds: IntervalBounds) -> Any:
        return bounds.center

    def _get_method_diagnostics(self) -> McmcDiagnostics:
        return self.sampled.diagnostics

    def _estimate_spread(self, name: str) -> Interval | None:
        spreads = self.sampled.draws.estimates.spreads
        if name not in spreads:
            return None
        bounds = compute_percentile_bounds(spreads[name], alpha=self.fit.settings.alpha)
        return self._build_interval(bounds.center, bounds)

    def _summarize(self) -> GroupSummary:
        summary = super()._summarize()
        parameters = [each for each in summary.parameters if each.name not in SPREAD_TITLES]
        for name, title in SPREAD_TITLES.items():
            if spread := self._estimate_spread(name):
                parameters.append(ParameterSummary(name, title, spread))
        observers = summary.observers and tuple(
            each._replace(ndl=self._build_interval(each.ndl, self._observer_bounds[each.name]))
            for each in summary.observers
        )
        terms = replace(self.fit.settings.terms, observers=self.by_observer)
        prior = summarize_prior(self.fit, terms)
        return replace(summary, prior=prior, parameters=tuple(parameters), observers=observers)
