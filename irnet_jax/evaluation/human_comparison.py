"""Compares models with people's matches or choices, on the same stimuli."""

from __future__ import annotations

__lazy_modules__ = ["thurstone"]

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any, Literal

import numpy as np
import pandas as pd

import thurstone
from irnet_jax.errors import IRNetError, check_integer
from irnet_jax.evaluation import agreement
from irnet_jax.evaluation.formatting import format_interval, format_table, to_json_records
from irnet_jax.evaluation.human_data import HumanData, read_human_data
from irnet_jax.evaluation.intervals import compute_t_interval
from irnet_jax.evaluation.targets import Target, list_targets, load_targets
from irnet_jax.images import SUFFIXES, ImageLike
from irnet_jax.models.batching import apply_model
from irnet_jax.models.loading import ModelLike, as_model
from irnet_jax.models.model import Model
from renders.progress import track
from thurstone.data.graph import find_components
from thurstone.errors import format_names
from thurstone.io.cells import normalize_label
from thurstone.io.image_decoding import Encoding

OBSERVERS_LABEL = "other observers"
RESPONSE_DIGITS = 5
"""Responses that agree to this many digits of the largest are equal: the rest is rounding."""

Stimuli = str | os.PathLike[str] | Mapping[str, tuple[ImageLike, ImageLike]]


@dataclasses.dataclass(frozen=True)
class HumanComparison:
    """The result of `compare`. `str` gives the table that `irnet compare` prints.

    Attributes:
        kind: "matches" or "choices".
        num_observers: The number of people. Responses that name nobody count as one person's.
        num_trials: The number of their responses.
        agreement: A row for the other observers, then one per model: `predictor`, `label`, and
            `agreement` with its 95% interval over observers (`low`, `high`). For matches it is the
            mean Spearman correlation with an observer. For choices it is the mean proportion of an
            observer's choices that are predicted.
        people: By stimulus, the `value` with its 95% interval (`low`, `high`): the mean match, or
            the Thurstone scale value in JNDs. Each `part` is a set of stimuli that choices
            connect, and has its own origin.
        responses: By stimulus, each model's mean output on the target, under the model's label.
        scaled_responses: `responses` in the units of `people`, by a least-squares gain that is not
            negative, and an offset per part.

    Example:
        >>> result = irnet_jax.compare("irnet", data="matches.csv", stimuli="stimuli")
        >>> result.people.join(result.scaled_responses)
    """

    kind: Literal["matches", "choices"]
    num_observers: int
    num_trials: int
    agreement: pd.DataFrame = dataclasses.field(repr=False)
    people: pd.DataFrame = dataclasses.field(repr=False)
    responses: pd.DataFrame = dataclasses.field(repr=False)
    scaled_responses: pd.DataFrame = dataclasses.field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Returns what `irnet compare --json` prints, with None for NaN."""
        return {
            "kind": self.kind,
            "n_observers": self.num_observers,
            "n_trials": self.num_trials,
            "agreement": to_json_records(self.agreement),
            "people": to_json_records(self.people.reset_index()),
            "responses": self.responses.to_dict(),
            "scaled_responses": self.scaled_responses.to_dict(),
        }

    def __str__(self) -> str:
        measure = "rank correlation" if self.kind == "matches" else "choices predicted"
        rows = [("predictor", measure, "95% interval")]
        for row in self.agreement.itertuples():
            value = "undefined" if math.isnan(row.agreement) else f"{row.agreement:z.2f}"
            interval = "" if math.isnan(row.low) else format_interval((row.low, row.high), 2)
            rows.append((row.predictor, value, interval))
        observers = f"{self.num_observers} observers"
        if self.num_observers == 1:
            observers = "one observer, or unnamed ones"
        header = f"{self.num_trials:,} {self.kind} by {observers}, of {len(self.people)} stimuli"
        return f"{header}\n\n{format_table(rows)}"


def compare(
    *models: ModelLike,
    data: HumanData | thurstone.Comparisons,
    stimuli: Stimuli,
    darker: bool = False,
    encoding: Encoding = "auto",
    table_encoding: str | None = None,
    seed: int = 0,
    show_progress: bool = False,
    **columns: Any,
) -> HumanComparison:
    """Measures each model's agreement with people, beside people's agreement with each other.

    A model's response to a stimulus is its mean output on the target. Agreement has no fitted
    parameter, and does not depend on the model's units.

    Args:
        *models: Each a `Model`, a name for `load`, or any function from luminance to an image.
        data: Matches or choices: a file, a DataFrame, or a list of these. Matches have a row each,
            with the columns `stimulus`, `match` and `observer`. Choices are whatever
            `thurstone.read` reads or returns, such as the database of `thurstone collect`.
        stimuli: A directory in which NAME.png has a NAME_mask.png, for the label NAME, or several
            NAME_mask_TARGET.png, for the labels NAME_TARGET. Or, by label, an (image, mask) pair of
            arrays or files.
        darker: Whether people chose the darker target, or gave it the higher number.
        encoding: That of the images, as in `read_luminance`.
        table_encoding: That of a text file, such as "cp1252". By default, UTF-8.
        seed: The seed of the bootstrap of a Thurstone scale.
        show_progress: Whether to report progress on standard error.
        **columns: For matches, the column names `match`, `stimulus` and `observer`. For choices,
            arguments of `thurstone.read`, such as `winner` or `keys`.

    Returns:
        The agreements, and people's and models' values per stimulus.

    Raises:
        IRNetError: There is no model, the data is unreadable, one of its stimuli has no image, or
            a model's output has the wrong shape or is not finite.

    Example:
        >>> result = irnet_jax.compare("irnet", "odog", data="choices.csv", stimuli="stimuli")
        >>> plots.human_scale(result).figure.savefig("people.png")
    """
    if not models:
        raise IRNetError("compare needs at least one model.")
    check_integer("seed", seed, minimum=0)
    if isinstance(stimuli, Mapping):
        targets = {label: Target(*pair) for label, pair in stimuli.items()}
    else:
        targets = list_targets(stimuli)
    options = {"encoding": table_encoding, **columns}
    options = {name: value for name, value in options.items() if value is not None}
    if not isinstance(data, thurstone.Comparisons):
        data = read_human_data(data, **options)
    elif options:
        raise IRNetError(f"{', '.join(options)} cannot apply to data that is already read.")

    kind: Literal["matches", "choices"]
    agreement_fn: agreement.AgreementFn
    if isinstance(data, pd.DataFrame):
        kind, num_trials, agreement_fn = "matches", len(data), agreement.correlate_matches
        table, people = _summarize_matches(data, targets)
    else:
        kind, num_trials, agreement_fn = "choices", data.num_trials, agreement.score_choices
        table, people = _summarize_choices(data, targets, seed)

    loaded_models = [as_model(model) for model in models]
    used_targets = {label: targets[label] for label in people.index}
    responses = _measure_responses(loaded_models, used_targets, encoding, show_progress)
    oriented = -responses if darker else responses
    predictors = [(OBSERVERS_LABEL, OBSERVERS_LABEL, None)]
    predictors += [
        (model.name, label, _round_responses(oriented[label]))
        for model, label in zip(loaded_models, responses, strict=True)
    ]
    rows = [
        (name, label, *agreement.estimate_agreement(agreement_fn, table, values))
        for name, label, values in predictors
    ]
    return HumanComparison(
        kind=kind,
        num_observers=table["observer"].nunique(),
        num_trials=num_trials,
        agreement=pd.DataFrame(rows, columns=["predictor", "label", "agreement", "low", "high"]),
        people=people,
        responses=responses,
        scaled_responses=oriented.apply(_fit_to_people, people=people),
    )


def _resolve_labels(labels: Iterable[str], targets: Mapping[str, Target]) -> dict[str, str]:
    """Maps the data's labels to those of `targets`. Case, a directory and a suffix may differ."""
    labels_by_key = {normalize_label(label): label for label in targets}
    resolved, unknown_labels = {}, []
    for label in labels:
        path = PureWindowsPath(label)
        name = path.stem if path.suffix.lower() in SUFFIXES else path.name
        keys = map(normalize_label, (label, name))
        candidates = [label] if label in targets else [*filter(None, map(labels_by_key.get, keys))]
        if candidates:
            resolved[label] = candidates[0]
        else:
            unknown_labels.append(label)
    if unknown_labels:
        raise IRNetError(
            f"stimuli has no image with a mask for {format_names(unknown_labels, 5)}. "
            f"It has {format_names(targets, 5)}.",
            parameter="stimuli",
        )
    paths = {PureWindowsPath(normalize_label(label)): target for label, target in resolved.items()}
    if len({(path.parent, target) for path, target in paths.items()}) > len(set(paths.values())):
        raise IRNetError("The data names stimuli of one file name in different directories.")
    return resolved


def _summarize_matches(
    matches: pd.DataFrame, targets: Mapping[str, Target]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns each observer's mean match per stimulus, and their means."""
    labels = matches["stimulus"].map(_resolve_labels(matches["stimulus"].unique(), targets))
    table = matches.assign(stimulus=labels).groupby(["observer", "stimulus"], as_index=False).mean()
    statistics = table.groupby("stimulus")["match"].agg(["mean", "sem", "count"])
    rows = [
        (mean, *compute_t_interval(mean, sem, count - 1), 0)
        for mean, sem, count in statistics.itertuples(index=False)
    ]
    return table, pd.DataFrame(rows, statistics.index, ["value", "low", "high", "part"])


def _summarize_choices(
    data: thurstone.Comparisons, targets: Mapping[str, Target], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the counts by observer, winner and loser, and the Thurstone scale."""
    resolved = _resolve_labels(data.labels, targets)
    if len(set(resolved.values())) < len(resolved):
        raise IRNetError("The data spells one stimulus in two ways. Use one label for each.")
    if len(data.group_names) > 1 and _has_shared_labels(data):
        raise IRNetError(
            f"The groups {format_names(data.group_names, 5)} share labels, so a label does not "
            "identify an image. Compare one group at a time."
        )
    data = dataclasses.replace(data.pool_groups(), labels=tuple(resolved.values()))
    labels = np.array(data.labels)
    trials = pd.DataFrame(
        {
            "observer": np.tile(data.observer, 2),
            "winner": labels[np.concatenate([data.first, data.second])],
            "loser": labels[np.concatenate([data.second, data.first])],
            "count": np.concatenate([data.counts[:, 0], data.counts[:, 2]]),
        }
    )
    table = (
        trials[trials["count"] > 0].groupby(["observer", "winner", "loser"], as_index=False).sum()
    )
    parts = find_components(data.first, data.second, len(labels))[data.first]
    try:
        scales = [
            thurstone.bootstrap(data.select(parts == part), seed=seed).table().assign(part=part)
            for part in np.unique(parts)
        ]
    except thurstone.InputError as error:
        raise IRNetError(f"Cannot scale the choices: {error}") from error
    people = pd.concat(scales).rename(columns={"scale": "value"}).rename_axis("stimulus")
    return table, people[["value", "low", "high", "part"]]


def _has_shared_labels(data: thurstone.Comparisons) -> bool:
    return sum(
        len(np.union1d(data.first[data.group == group], data.second[data.group == group]))
        for group in np.unique(data.group)
    ) > len(data.labels)


def _measure_responses(
    models: Sequence[Model], targets: Mapping[str, Target], encoding: Encoding, show_progress: bool
) -> pd.DataFrame:
    rows = {}
    with track("Comparing", len(targets), show=show_progress) as report_progress:
        for luminance, masks in load_targets(targets, encoding):
            outputs = [apply_model(model, luminance[None])[0] for model in models]
            for label, mask in masks.items():
                rows[label] = [output[mask].mean(dtype=float) for output in outputs]
            report_progress(len(rows), f"{len(rows)}/{len(targets)} stimuli")
    labels = [model.label for model in models]
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({number})" for number, label in enumerate(labels, 1)]
    return pd.DataFrame(
        [rows[label] for label in targets], pd.Index(targets, name="stimulus"), labels
    )


def _round_responses(responses: pd.Series) -> pd.Series:
    return (responses / (responses.abs().max() or 1)).round(RESPONSE_DIGITS)


def _fit_to_people(responses: pd.Series, people: pd.DataFrame) -> pd.Series:
    responses = _round_responses(responses)
    centered = responses - responses.groupby(people["part"]).transform("mean")
    energy = (centered**2).sum()
    gain = max((centered * people["value"]).sum() / energy, 0) if energy > 1e-12 else 0
    return gain * centered + people.groupby("part")["value"].transform("mean")
