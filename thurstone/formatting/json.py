"""The JSON formatter. Its keys are documented in docs/scaling-output.md."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from thurstone.formatting.records import (
    BootstrapDiagnostics,
    ChecksSummary,
    CuesSummary,
    GroupContrast,
    GroupSummary,
    Interval,
    McmcDiagnostics,
    ModelSummary,
    Quantity,
    StimulusContrast,
    StimulusSummary,
    get_estimate,
    get_noise_name,
)

JsonObject = dict[str, Any]

# These keys are present even where they do not apply.
_STIMULUS_KEYS = ("label", "scale", "low", "high", "sigma", "sigma_low", "sigma_high")
_PARAMETER_KEYS = (
    "tie_threshold",
    "position_effect",
    "lapse_rate",
    "sigma_spread",
    "observer_spread",
)


def to_json_value(value: Any) -> Any:
    """Converts containers and NumPy values to JSON types, with `None` for non-finite numbers."""
    if value is None or type(value) is str:
        return value
    if type(value) is float:
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return to_json_value(value.tolist())
    return value


def serialize_group(summary: GroupSummary) -> JsonObject:
    """Converts a group's summary to an entry of `groups`."""
    settings = summary.settings
    uncertainty = summary.uncertainty
    parameters: JsonObject = dict.fromkeys(_PARAMETER_KEYS)
    for parameter in summary.parameters:
        parameters |= _serialize_with_suffixes(parameter.name, parameter.value)
    noise_name = get_noise_name(settings)
    observers = None
    if summary.observers is not None:
        observers = [
            {"name": name, "ndl": _serialize_quantity(ndl), "scale": scale}
            for name, ndl, scale in summary.observers
        ]
    record = {
        "name": summary.name,
        "model": settings.model,
        "link": settings.link,
        "ties": settings.ties,
        "prior": {"name": summary.prior.name} | summary.prior.scales,
        "uncertainty": summary.method,
        "resampling_unit": None if uncertainty is None else uncertainty.resampling_unit,
        "unit": settings.unit,
        "anchor": settings.anchor,
        "task": summary.task,
        "n_trials": summary.num_trials,
        "n_observers": summary.num_observers or None,
        "tie_share": summary.tie_share,
        "ndl": _serialize_ndl(summary),
        "ndl_by_ties": summary.ndl_by_ties,
        "stimuli": [_serialize_stimulus(stimulus, noise_name) for stimulus in summary.stimuli],
        **parameters,
        "observers": observers,
        "excluded": [exclusion._asdict() for exclusion in summary.excluded],
        "diagnostics": serialize_diagnostics(summary),
        "warnings": summary.warnings,
    }
    if summary.model is not None:
        record |= serialize_model(summary.model)
    if uncertainty is not None:
        record["level"] = settings.level
        record["seed"] = uncertainty.seed
        if isinstance(uncertainty.diagnostics, BootstrapDiagnostics):
            record["interval"] = uncertainty.diagnostics.interval
    return to_json_value(record)


def serialize_model(model: ModelSummary) -> JsonObject:
    """Collects the keys that only a group of a linear model has."""
    coefficients = [
        {"name": name}
        | _serialize_quantity(value)
        | {"standard_error": standard_error, "probability": probability}
        for name, value, standard_error, probability in model.coefficients
    ]
    sensitivities = [
        {"observer": name} | _serialize_quantity(value)
        for name, value in model.sensitivities.items()
    ]
    return {
        "formula": model.formula,
        "joint": model.is_joint,
        "coefficients": coefficients,
        "sensitivities": sensitivities,
    }


def serialize_diagnostics(summary: GroupSummary) -> JsonObject:
    """Collects the `diagnostics` of a group."""
    record: JsonObject = {"log_likelihood": summary.log_likelihood}
    match summary.settings.model:
        case "case3":
            record["p_case5"] = summary.p_no_spread
        case "observers":
            record["p_observers_alike"] = summary.p_no_spread
        case "psychometric":
            record["cap"] = summary.settings.cap or "1/(2n)"
    if summary.uncertainty is not None:
        record["p_all_equal"] = summary.uncertainty.p_all_equal
        record |= _serialize_method_diagnostics(summary.uncertainty.diagnostics)
    return to_json_value(record)


def serialize_stimulus_rows(summary: GroupSummary) -> list[JsonObject]:
    """Flattens a group to a row per stimulus, which repeats the group's NDL and method."""
    record = serialize_group(summary)
    ndl = {f"ndl_{key}": value for key, value in record["ndl"].items()}
    shared = {"ndl": ndl.pop("ndl_estimate"), **ndl}
    shared |= {key: record[key] for key in ("unit", "model", "uncertainty", "resampling_unit")}
    shared["prior"] = summary.prior.name
    return [{"group": summary.name} | stimulus | shared for stimulus in record["stimuli"]]


def serialize_contrasts(contrasts: Iterable[GroupContrast]) -> list[JsonObject]:
    """Flattens contrasts. Infinite limits are preserved, so that tables can use the result."""
    return [
        {"group": group, "minus": minus}
        | {key: value for key, value in contrast._asdict().items() if value is not None}
        for group, minus, contrast in contrasts
    ]


def serialize_stimulus_contrasts(contrasts: Iterable[StimulusContrast]) -> list[JsonObject]:
    """Flattens the differences of each stimulus between groups."""
    return [
        {"group": group, "minus": minus, "label": label}
        | _serialize_quantity(difference)
        | {"probability": probability}
        for group, minus, label, difference, probability in contrasts
    ]


def serialize_checks(summary: ChecksSummary) -> JsonObject:
    """Converts checks to the `checks` of a group."""
    record = summary.statistics._asdict()
    record["pairs"] = summary.pairs.to_dict("records")
    record["observers"] = summary.observers.reset_index().to_dict("records")
    return to_json_value(record)


def serialize_cues(summary: CuesSummary) -> JsonObject:
    """Converts a cue regression to an entry of `sets`."""
    models = [
        {
            "name": model.name,
            "coefficients": model.coefficients.to_dict(),
            "r2": _serialize_quantity(model.r2),
            "adjusted_r2": _serialize_quantity(model.adjusted_r2),
            "cross_validated_r2": _serialize_quantity(model.cross_validated_r2),
        }
        for model in summary.models
    ]
    record = {
        "target": summary.values.columns[0],
        "n_stimuli": len(summary.values),
        "correlations": summary.correlations.reset_index().to_dict("records"),
        "models": models,
        "warnings": summary.warnings,
    }
    return to_json_value(record)


def _serialize_quantity(quantity: Quantity) -> JsonObject:
    if not isinstance(quantity, Interval):
        return {"estimate": quantity}
    return {key: value for key, value in quantity._asdict().items() if value is not None}


def _serialize_with_suffixes(name: str, quantity: Quantity) -> JsonObject:
    record = {name: get_estimate(quantity)}
    if isinstance(quantity, Interval):
        record |= {f"{name}_low": quantity.low, f"{name}_high": quantity.high}
    return record


def _serialize_ndl(summary: GroupSummary) -> JsonObject:
    record: JsonObject = dict.fromkeys(["estimate", "low", "high"])
    record["lower_bound"] = summary.is_unbounded
    record |= _serialize_quantity(summary.ndl)
    if summary.uncertainty and isinstance(summary.uncertainty.diagnostics, McmcDiagnostics):
        record["credible_low"] = summary.uncertainty.diagnostics.credible_low
    return record


def _serialize_stimulus(stimulus: StimulusSummary, noise_name: str) -> JsonObject:
    scale = _serialize_quantity(stimulus.scale)
    record: JsonObject = dict.fromkeys(_STIMULUS_KEYS)
    record |= {"label": stimulus.label, "scale": scale.pop("estimate"), **scale}
    if stimulus.noise is not None:
        record |= _serialize_with_suffixes(noise_name, stimulus.noise)
    if stimulus.rank is not None:
        rank, low, high = stimulus.rank
        record |= {"rank": rank, "rank_low": low, "rank_high": high}
    if stimulus.classical is not None:
        record["classical"] = stimulus.classical
    return record


def _serialize_method_diagnostics(
    diagnostics: BootstrapDiagnostics | McmcDiagnostics,
) -> JsonObject:
    if isinstance(diagnostics, BootstrapDiagnostics):
        return {"n_resamples": diagnostics.num_resamples, "n_infinite": diagnostics.num_infinite}
    return {
        "sampler": diagnostics.sampler,
        "n_chains": diagnostics.num_chains,
        "n_draws": diagnostics.num_draws,
        "r_hat": diagnostics.r_hat,
        "ess": diagnostics.ess,
        "ess_ndl": diagnostics.ess_ndl,
        "divergences": diagnostics.num_divergences,
        "p_predictive": diagnostics.p_predictive,
    }
