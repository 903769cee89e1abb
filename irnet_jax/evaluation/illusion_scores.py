"""Compares the brightness illusions that a model predicts with those that people see."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats

from irnet_jax.errors import IRNetError
from irnet_jax.evaluation.formatting import format_interval, format_table, to_json_records
from irnet_jax.evaluation.illusion_sets import SETS, Illusion, load_displays, load_illusion_set
from irnet_jax.models.batching import apply_model
from irnet_jax.models.loading import ModelLike, as_model
from irnet_jax.models.model import Model
from renders.progress import track
from thurstone.io.image_decoding import Encoding

MIN_EFFECT = 1e-3
"""Smaller effects may be rounding errors, and are reported as 0."""


@dataclasses.dataclass(frozen=True)
class IllusionResults:
    """The result of `illusions`. `str` gives the tables that `irnet illusions` prints.

    Attributes:
        effects: A row per model and illusion. `effect` is the mean output on the target that
            should look lighter minus that on the other, in standard deviations of the output.
            `human` is the human effect, `directed` is whether its direction is known, and `seen`
            is whether people see it reliably.
        scores: A row per model and set. `agrees` counts the positive effects among the `seen`
            illusions, and `share_low` and `share_high` bound that proportion. `correlation` is
            Spearman's, between `effect` and `human`. Intervals are 95%.
        model_labels: The models' short names, in the order of the rows.

    Example:
        >>> results = irnet_jax.illusions("odog", "highpass")
        >>> results.effects.pivot(index="illusion", columns="model", values="effect")
    """

    effects: pd.DataFrame
    scores: pd.DataFrame
    model_labels: tuple[str, ...]

    @property
    def effect_matrix(self) -> Float[np.ndarray, "models illusions"]:
        """The column `effect`, with a row per model."""
        return self.effects["effect"].to_numpy().reshape(len(self.model_labels), -1)

    def to_dict(self) -> dict[str, Any]:
        """Returns what `irnet illusions --json` prints: both tables' rows, with None for NaN."""
        tables = {"effects": self.effects, "scores": self.scores}
        return {name: to_json_records(table) for name, table in tables.items()}

    def __str__(self) -> str:
        legend = (
            "Effects in SDs of the output; + is the expected direction. * is not counted below."
        )
        return "\n\n".join([legend, _format_effects(self), _format_scores(self)])


def illusions(
    *models: ModelLike,
    sets: Sequence[str] | None = None,
    displays: str | os.PathLike[str] | Sequence[Illusion] | None = None,
    encoding: Encoding = "auto",
    show_progress: bool = False,
) -> IllusionResults:
    """Scores models on published brightness illusions, or on your own displays.

    Args:
        *models: Each a `Model`, a name for `load`, or any function from luminance to an image.
        sets: One or both of "murray2020" (Murray, 2020) and "RHS2007" (Robinson, Hammon and de Sa,
            2007). The default is both, or neither if there are `displays`.
        displays: `Illusion` records, or a directory in which each NAME.png has a
            NAME_mask_lighter.png and a NAME_mask_darker.png. They form the set "own".
        encoding: For that directory, as in `read_luminance`.
        show_progress: Whether to report progress on standard error.

    Returns:
        Each model's effect on each display, and its agreement with the human data.

    Raises:
        IRNetError: There is no model, a set is unknown, the `illusions` extra is missing, a
            display is invalid, or a model's output has the wrong shape or is not finite.

    Example:
        >>> print(irnet_jax.illusions("irnet", "odog", sets=["murray2020"]))
    """
    if sets is None:
        sets = SETS if displays is None else ()
    set_names = [sets] if isinstance(sets, str) else sets
    if displays is None and encoding != "auto":
        raise IRNetError("encoding applies only to displays.", parameter=("encoding", "displays"))
    if not models or (not set_names and displays is None):
        raise IRNetError("illusions needs at least one model and one entry in sets.")
    loaded_models = [as_model(model) for model in models]
    illusion_sets = {name: load_illusion_set(name) for name in set_names}
    if displays is not None:
        illusion_sets["own"] = load_displays(displays, encoding)
    effect_tables, scores = [], []
    num_steps = len(loaded_models) * len(illusion_sets)
    with track("Illusions", num_steps, show=show_progress) as report_progress:
        for model in loaded_models:
            for set_name, members in illusion_sets.items():
                key = {"model": model.name, "set": set_name}
                effects = pd.DataFrame([key | _measure_effect(model, item) for item in members])
                effect_tables.append(effects)
                scores.append(key | _score_effects(effects))
                report_progress(len(scores), model.label)
    return IllusionResults(
        effects=pd.concat(effect_tables, ignore_index=True),
        scores=pd.DataFrame(scores),
        model_labels=tuple(model.label for model in loaded_models),
    )


def _measure_effect(model: Model, illusion: Illusion) -> dict[str, Any]:
    output = apply_model(model, illusion.luminance[None])[0].astype(float)
    difference = output[illusion.lighter].mean() - output[illusion.darker].mean()
    effect = difference / (output.std() or 1)
    return {
        "illusion": illusion.name,
        "effect": effect if abs(effect) >= MIN_EFFECT else 0.0,
        "human": illusion.human,
        "directed": illusion.directed,
        "seen": illusion.seen,
    }


def _score_effects(effects: pd.DataFrame) -> dict[str, Any]:
    reliable = effects[effects["seen"]]
    num_agreements = int((reliable["effect"] > 0).sum())
    low, high = 0.0, 1.0
    if len(reliable):
        low, high = stats.binomtest(num_agreements, len(reliable)).proportion_ci()
    directed = effects[effects["directed"] & effects["human"].notna()]
    correlation = np.nan
    if len(directed) > 3 and directed[["effect", "human"]].nunique().min() > 1:
        correlation = stats.spearmanr(directed["effect"], directed["human"]).statistic
    # Fisher's z, with the variance that Fieller et al. (1957) give for ranks.
    fisher_z = np.arctanh(np.clip(correlation, -0.9999, 0.9999))
    half_width = 1.96 * np.sqrt(1.06 / max(len(directed) - 3, 1))
    return {
        "agrees": num_agreements,
        "seen": len(reliable),
        "share_low": low,
        "share_high": high,
        "correlation": correlation,
        "correlation_low": np.tanh(fisher_z - half_width),
        "correlation_high": np.tanh(fisher_z + half_width),
    }


def _format_effects(results: IllusionResults) -> str:
    rows = [["illusion", "people", *results.model_labels]]
    effects_by_illusion = results.effect_matrix.T
    first_model_rows = results.effects.head(len(effects_by_illusion))
    for row, effects in zip(first_model_rows.itertuples(), effects_by_illusion, strict=True):
        name = row.illusion if row.seen else f"{row.illusion}*"
        human = "" if np.isnan(row.human) else f"{row.human:.2f}"
        rows.append([name, human, *(f"{effect:+.2f}" for effect in effects)])
    return format_table(rows, alignments="<" + ">" * (len(rows[0]) - 1))


def _format_scores(results: IllusionResults) -> str:
    rows = [("model", "set", "agrees (95% interval)", "rank correlation")]
    for score in results.scores.itertuples():
        proportion_interval = format_interval((score.share_low, score.share_high), 2)
        agreement = f"{score.agrees} of {score.seen} {proportion_interval}"
        correlation = "undefined"
        if not np.isnan(score.correlation):
            interval = format_interval((score.correlation_low, score.correlation_high), 2)
            correlation = f"{score.correlation:z.2f} {interval}"
        rows.append((score.model, score.set, agreement, correlation))
    return format_table(rows)
