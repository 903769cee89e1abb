"""How well cues explain a target scale: correlations and linear models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import stdtr

from thurstone.errors import InputError, Parameter, format_names
from thurstone.formatting.cues_description import describe_cues
from thurstone.formatting.display import Displayable
from thurstone.formatting.json import serialize_cues
from thurstone.formatting.records import CuesSummary, Interval, LinearModel
from thurstone.formatting.values import Block
from thurstone.inference.clusters import count_clusters
from thurstone.inference.intervals import compute_critical_value
from thurstone.inference.results import Bootstrap, Fit, Result

type Cue = Fit | Result | pd.Series
# The target in column 0, followed by the cues.
ScaleColumns = Float[np.ndarray, "*draws stimuli columns"]

_MAX_DRAWS = 2000
_MIN_STIMULI = 4
_TINY = 1e-300


@dataclass(frozen=True, eq=False, repr=False)
class Cues(CuesSummary, Displayable):
    """The result of `thurstone.cues`. Its intervals are for these stimuli.

    Attributes:
        values: The target and each cue, by stimulus.
        correlations: Per cue, Pearson's `r` with its `low`, `high` and `corrected` values, and
            the p-value `p` of no correlation in the population of stimuli.
        models: The linear model of all cues, followed by the one without a cue, if requested.
        warnings: What a reader must know about the scales.

    Example:
        >>> regression = thurstone.cues(gloss, {"contrast": contrast})
        >>> regression.correlations.loc["contrast", "r"]
    """

    def to_dict(self) -> dict[str, Any]:
        """Converts the result to JSON types.

        Returns:
            An entry of `sets` in the output of `thurstone cues --json`.

        Example:
            >>> regression.to_dict()["models"][0]["r2"]
        """
        return serialize_cues(self)

    def _describe(self) -> list[Block]:
        return describe_cues(self)


class _LeastSquaresFit(NamedTuple):
    coefficients: np.ndarray
    predicted: np.ndarray
    r2: np.ndarray
    adjusted_r2: np.ndarray
    cross_validated_r2: np.ndarray


def cues(
    target: Fit | Result,
    cues: Mapping[str, Cue],
    *,
    without: str | None = None,
    name: str = "target",
) -> Cues:
    """Correlates a scale with other scales of the same stimuli, and regresses it on them.

    Args:
        target: From `bootstrap` or `sample`, or from `fit` to ignore its uncertainty.
        cues: By name: results likewise, or external ratings as a Series indexed by label.
        without: A cue to omit from a second model.
        name: The target's name in the result.

    Returns:
        Correlations and R², with 95% intervals that carry the scales' uncertainty.

    Raises:
        InputError: If there is no cue, the scales share fewer than four stimuli, a scale is
            constant, or a resample has no finite fit.

    Example:
        >>> gloss, contrast = (thurstone.bootstrap(group) for group in data.groups())
        >>> print(thurstone.cues(gloss, {"contrast": contrast}, name="gloss"))
    """
    if not cues or name in cues:
        raise InputError(f"Expected one or more cues, none of them named {name!r} like the target.")
    if without is not None and (without not in cues or len(cues) < 2):
        raise InputError(
            Parameter("without"),
            f" must be one of several cues, got {without!r}; the cues are {format_names(cues)}.",
        )
    sources: dict[str, Cue] = {name: target, **cues}
    values, warnings = _align_scales(sources)
    draws = _collect_draws(sources, values)
    cluster_counts = [
        count_clusters(source.fit.data)
        for source in sources.values()
        if isinstance(source, Bootstrap) and source.by_observer and source.interval != "posterior"
    ]
    critical_value = compute_critical_value(min(cluster_counts, default=None))

    models = []
    min_stimuli = len(cues) + 3
    if len(values) < min_stimuli:
        warnings.append(f"A linear model of {len(cues)} cues needs {min_stimuli} stimuli or more.")
    else:
        models.append(_build_model("all cues", values, draws, critical_value))
        if without is not None:
            is_retained = values.columns != without
            retained = (values.loc[:, is_retained], draws[..., is_retained])
            models.append(_build_model(f"all cues but {without}", *retained, critical_value))
    correlations = _build_correlation_table(values, draws, critical_value)
    return Cues(values, correlations, tuple(models), tuple(warnings))


def regress_by_set(
    results: Mapping[str, Fit | Result],
    target: str | None,
    *,
    in_sets: bool,
    ratings: pd.DataFrame | None,
    without: str | None,
) -> dict[str, Cues]:
    """Runs `cues` on each set of groups, with the arguments of `Analysis.regress_cues`."""
    scales_by_set: dict[str, dict[str, Any]] = {}
    for group_name, result in results.items():
        set_name, _, attribute = group_name.rpartition(" / ") if in_sets else ("", "", group_name)
        scales_by_set.setdefault(set_name, {})[attribute] = result
    regressions = {}
    for set_name, scales in scales_by_set.items():
        try:
            regressions[set_name] = _regress_set(scales, target, ratings, without)
        except InputError as error:
            raise error.with_prefix(f"Set {set_name!r}: " if set_name else "") from None
    return regressions


def _regress_set(
    scales: dict[str, Any], target: str | None, ratings: pd.DataFrame | None, without: str | None
) -> Cues:
    if target is None and len(scales) == 1:
        (target,) = scales
    if target is None or target not in scales:
        raise InputError(Parameter("target"), f" must be one of the groups {format_names(scales)}.")
    target_result = scales[target]
    cue_scales = {name: scale for name, scale in scales.items() if name != target}
    for column, values in () if ratings is None else ratings.items():
        name = f"{column} (ratings)" if column in scales else column
        cue_scales[name] = values[values.index.isin(target_result.scale.index)]
    if not cue_scales:
        raise InputError(
            "There is no cue. Name a column with ",
            Parameter("by"),
            ", or pass ",
            Parameter("ratings"),
            ".",
        )
    return cues(target_result, cue_scales, without=without, name=target or "scale")


def _align_scales(sources: Mapping[str, Cue]) -> tuple[pd.DataFrame, list[str]]:
    """Tabulates the stimuli that are in every scale, and collects the scales' warnings."""
    columns = {
        name: source.rename(index=str) if isinstance(source, pd.Series) else source.scale
        for name, source in sources.items()
    }
    all_values = pd.DataFrame(columns).astype(float)
    values = all_values[np.isfinite(all_values).all(axis=1)]
    if len(values) < _MIN_STIMULI:
        raise InputError(f"The scales share {len(values)} stimuli, and cues need four or more.")
    if constant_names := list(values.columns[values.std() < 1e-9]):
        raise InputError(
            f"{format_names(constant_names)} is the same for all stimuli, so it explains nothing."
        )
    warnings = []
    if len(values) < len(all_values):
        omitted = all_values.index.difference(values.index)
        warnings.append(f"Left out {format_names(omitted)}: not in every scale.")
    for name, source in sources.items():
        if not isinstance(source, pd.Series):
            warnings += [f"{name}: {warning}" for warning in source.warnings]
    return values, warnings


def _collect_draws(sources: Mapping[str, Cue], values: pd.DataFrame) -> ScaleColumns:
    """Stacks the scales' draws. A scale without draws is constant, and may leave no draws."""
    tables = {name: each.draws for name, each in sources.items() if isinstance(each, Result)}
    num_draws = min(_MAX_DRAWS, min(map(len, tables.values()), default=0))
    draws = np.tile(values.to_numpy(), (num_draws, 1, 1))
    for name, table in tables.items():
        draws[..., values.columns.get_loc(name)] = table[values.index].to_numpy()[:num_draws]
    if np.isnan(draws).any():
        raise InputError("Some resamples have no finite fit. Use the default prior for cues.")
    return draws


def _build_correlation_table(
    values: pd.DataFrame, draws: ScaleColumns, critical_value: float
) -> pd.DataFrame:
    estimates = _correlate_with_target(values.to_numpy())
    resampled = _correlate_with_target(draws)
    intervals = [
        _build_interval(estimate, resampled[:, index], critical_value, minimum=-1)
        for index, estimate in enumerate(estimates)
    ]
    table = pd.DataFrame(intervals, pd.Index(values.columns[1:], name="cue"))
    table = table.drop(columns="posterior_median").rename(columns={"estimate": "r"})
    degrees_of_freedom = len(values) - 2
    t_squared = degrees_of_freedom * estimates**2 / np.maximum(1 - estimates**2, _TINY)
    table["p"] = 2 * stdtr(degrees_of_freedom, -np.sqrt(t_squared))
    return table


def _build_model(
    name: str, values: pd.DataFrame, draws: ScaleColumns, critical_value: float
) -> LinearModel:
    point = _fit_least_squares(values.to_numpy())
    resampled = _fit_least_squares(draws)
    return LinearModel(
        name=name,
        coefficients=pd.Series(point.coefficients, ["(intercept)", *values.columns[1:]]),
        predicted=point.predicted,
        r2=_build_interval(point.r2, resampled.r2, critical_value, minimum=0),
        adjusted_r2=_build_interval(point.adjusted_r2, resampled.adjusted_r2, critical_value),
        cross_validated_r2=_build_interval(
            point.cross_validated_r2, resampled.cross_validated_r2, critical_value
        ),
    )


def _fit_least_squares(values: ScaleColumns) -> _LeastSquaresFit:
    """Regresses column 0 on the others and an intercept, for every draw at once."""
    target = values[..., 0]
    design_matrix = values.copy()
    design_matrix[..., 0] = 1
    num_stimuli, num_coefficients = design_matrix.shape[-2:]
    pseudoinverse = np.linalg.pinv(design_matrix)
    coefficients = np.einsum("...ji,...i->...j", pseudoinverse, target)
    predicted = np.einsum("...ij,...j->...i", design_matrix, coefficients)
    leverage = np.einsum("...ij,...ji->...i", design_matrix, pseudoinverse)

    residual = target - predicted
    held_out_residual = residual / np.maximum(1 - leverage, 1e-9)
    total_sum_of_squares = num_stimuli * np.maximum(target.var(axis=-1), _TINY)
    unexplained = (residual**2).sum(axis=-1) / total_sum_of_squares
    return _LeastSquaresFit(
        coefficients=coefficients,
        predicted=predicted,
        r2=1 - unexplained,
        adjusted_r2=1 - unexplained * (num_stimuli - 1) / (num_stimuli - num_coefficients),
        cross_validated_r2=1 - (held_out_residual**2).sum(axis=-1) / total_sum_of_squares,
    )


def _correlate_with_target(values: ScaleColumns) -> Float[np.ndarray, "*draws cues"]:
    centered = values - values.mean(axis=-2, keepdims=True)
    normalized = centered / np.maximum(np.linalg.norm(centered, axis=-2, keepdims=True), _TINY)
    return np.clip((normalized[..., :1] * normalized[..., 1:]).sum(axis=-2), -1, 1)


def _build_interval(
    estimate: Any, draws: np.ndarray, critical_value: float, minimum: float = -np.inf
) -> Interval:
    """Builds a bias-corrected interval: noise attenuates an association, and its draws again."""
    if not len(draws):
        return Interval(float(estimate), np.nan, np.nan, np.nan)
    center = float(np.clip(2 * estimate - draws.mean(), minimum, 1))
    half_width = float(critical_value * draws.std())
    low = max(center - half_width, float(minimum))
    high = min(center + half_width, 1.0)
    return Interval(float(estimate), low, high, center)
