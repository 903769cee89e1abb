"""The Thouless ratio over many randomised scenes, with an interval over scenes."""

from __future__ import annotations

__lazy_modules__ = ["pandas"]

import dataclasses
import functools
import inspect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from irnet_jax.errors import IRNetError, check_integer
from irnet_jax.evaluation.constancy import REFERENCE_REFLECTANCES, fit_ratio
from irnet_jax.evaluation.formatting import format_interval, format_table, to_json_records
from irnet_jax.evaluation.intervals import compute_t_interval
from irnet_jax.evaluation.matching import find_matches
from irnet_jax.evaluation.probes import (
    MIN_LEVELS,
    MaskPair,
    ProbeFunction,
    create_function_probe,
    resolve_probe_function,
    validate_numbers,
)
from irnet_jax.models.loading import ModelLike, as_model
from renders.families.probes import PROBES
from renders.progress import track

SAMPLED_LEVELS = (0.0, 0.4, 0.9, 1.5)
MAX_SCENES = 10_000


@dataclasses.dataclass(frozen=True)
class ConstancySample:
    """The result of `sample_constancy`. `str` gives the table of `irnet thouless --random`.

    Attributes:
        model: The model's name.
        model_label: Its short name, for figures.
        settings: The arguments `engine`, `size` and `seed`.
        scenes: A row per scene: its `probe`, its `reference` reflectance and its Thouless `ratio`,
            which is NaN with fewer than three matches.
        summary: A row per probe, and a last one named "all" if there are several: the `probe`, the
            mean `ratio`, its 95% interval (`low`, `high`), the `sd` over scenes, `n_scenes`, and
            `n_measured`, the scenes that have a ratio.

    Example:
        >>> sample = irnet_jax.sample_constancy("luminance", 8, size=64)
        >>> round(abs(sample.ratio), 1)
        0.0
    """

    model: str
    model_label: str
    settings: dict[str, Any]
    scenes: pd.DataFrame = dataclasses.field(repr=False)
    summary: pd.DataFrame = dataclasses.field(repr=False)

    @property
    def ratio(self) -> float:
        """The mean Thouless ratio over all scenes that have one."""
        return float(self.summary["ratio"].iloc[-1])

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Student's t interval of `ratio`, with scenes as the sampling unit."""
        return float(self.summary["low"].iloc[-1]), float(self.summary["high"].iloc[-1])

    def to_dict(self) -> dict[str, Any]:
        """Returns what `irnet thouless --random N --json` prints, with None for NaN."""
        tables = {"summary": to_json_records(self.summary), "scenes": to_json_records(self.scenes)}
        return {"model": self.model, **self.settings, **tables}

    def __str__(self) -> str:
        rows = [("probe", "mean Thouless ratio", "95% interval", "SD", "scenes measured")]
        for row in self.summary.itertuples():
            ratio = "none" if math.isnan(row.ratio) else f"{row.ratio:z.2f}"
            has_spread = not math.isnan(row.sd)
            interval = format_interval((row.low, row.high), 2) if has_spread else ""
            deviation = f"{row.sd:.2f}" if has_spread else ""
            rows.append(
                (row.probe, ratio, interval, deviation, f"{row.n_measured} of {row.n_scenes}")
            )
        scenes = "randomised with seed {seed}, {engine} engine".format(**self.settings)
        return f"Model: {self.model}\nScenes: {scenes}\n\n{format_table(rows)}"


def sample_constancy(
    model: ModelLike,
    num_scenes: int = 24,
    *,
    probe: str | ProbeFunction | None = None,
    masks: MaskPair | None = None,
    references: Sequence[float] = REFERENCE_REFLECTANCES,
    illuminances: Sequence[float] | None = None,
    engine: str = "jax",
    size: int = 256,
    seed: int = 0,
    show_progress: bool = False,
) -> ConstancySample:
    """Runs the experiment of `thouless` on randomised scenes, with one reference in each.

    Scene i depends only on `seed` and i, so two models can be compared scene by scene.

    Args:
        model: A `Model`, a name for `load`, or any function from luminance to an image.
        num_scenes: From 2 to 10,000.
        probe: A built-in scene's name; by default, all four in turn. Or a function as for
            `thouless` that also takes `rng`, a `numpy.random.Generator`. Every call for one scene
            receives a generator in the same state.
        masks: As for `thouless`. They are the same in every scene.
        references: The reference reflectances, which the scenes take in turn.
        illuminances: The values of the scene's third argument; by default, four from 0 to 1.5.
        engine: "jax" or "blender".
        size: The images' side in pixels, from 32 to 2048.
        seed: The seed of the scenes.
        show_progress: Whether to report progress on standard error.

    Returns:
        Each scene's ratio, and the mean with its interval.

    Raises:
        IRNetError: As for `thouless`, or the function does not take `rng`.
        RenderError: As for `thouless`.

    Example:
        >>> sample = irnet_jax.sample_constancy("irnet", 24)
        >>> sample.ratio, sample.interval
    """
    check_integer("num_scenes", num_scenes, minimum=2, maximum=MAX_SCENES)
    check_integer("seed", seed, minimum=0)
    references = validate_numbers("references", references, 1, is_reflectance=True)
    levels = validate_numbers(
        "illuminances", SAMPLED_LEVELS if illuminances is None else illuminances, MIN_LEVELS
    )
    functions = [resolve_probe_function(source) for source in ([probe] if probe else PROBES)]
    _check_takes_rng(*functions[0])
    model = as_model(model)
    rows = []
    with track("Matching", num_scenes, show=show_progress) as report_progress:
        for index in range(num_scenes):
            cycle_index, function_index = divmod(index, len(functions))
            name, function = functions[function_index]
            scene_fn = functools.partial(_call_with_rng, function, [seed, index])
            stimuli = create_function_probe(name, scene_fn, levels, masks, engine, size)
            reference = references[cycle_index % len(references)]
            (matches,) = find_matches(model, stimuli, [reference], "root", lambda _: None)
            ratio, _ = fit_ratio(stimuli.illuminances, matches)
            rows.append({"probe": name, "reference": reference, "ratio": ratio})
            report_progress(len(rows), f"{len(rows)}/{num_scenes} scenes")
    scenes = pd.DataFrame(rows)
    settings = {"engine": engine, "size": size, "seed": seed}
    return ConstancySample(model.name, model.label, settings, scenes, _summarize_scenes(scenes))


def _check_takes_rng(name: str, function: ProbeFunction) -> None:
    try:
        inspect.signature(function).bind(0.5, 0.5, 1.0, rng=None)
    except TypeError as error:
        raise IRNetError(
            f"To be randomised, {name} must take (reference, test, illuminance, rng): {error}."
        ) from error


def _call_with_rng(function: ProbeFunction, entropy: Sequence[int], *arguments: float) -> Any:
    return function(*arguments, rng=np.random.default_rng(entropy))


def _summarize_scenes(scenes: pd.DataFrame) -> pd.DataFrame:
    groups = list(scenes.groupby("probe", sort=False)["ratio"])
    if len(groups) > 1:
        groups.append(("all", scenes["ratio"]))
    rows = []
    for name, ratios in groups:
        low, high = compute_t_interval(ratios.mean(), ratios.sem(), ratios.count() - 1)
        statistics = {"ratio": ratios.mean(), "low": low, "high": high, "sd": ratios.std()}
        rows.append(
            {"probe": name, **statistics, "n_scenes": len(ratios), "n_measured": ratios.count()}
        )
    return pd.DataFrame(rows)
