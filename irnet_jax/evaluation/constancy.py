"""The Thouless experiment, in which a model matches a lit patch to one in constant light."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from irnet_jax.errors import check_choice
from irnet_jax.evaluation.formatting import (
    format_interval,
    format_table,
    to_json_number,
    to_json_numbers,
)
from irnet_jax.evaluation.intervals import compute_t_interval
from irnet_jax.evaluation.matching import TEST_REFLECTANCES, find_matches
from irnet_jax.evaluation.probes import (
    DEFAULT_PROBE,
    MaskPair,
    ProbeLike,
    create_probe,
    validate_numbers,
)
from irnet_jax.models.loading import ModelLike, as_model
from renders.progress import track
from thurstone.io.image_decoding import Encoding

REFERENCE_REFLECTANCES = (0.1, 0.2, 0.4)
MIN_MATCHES = 3


@dataclasses.dataclass(frozen=True)
class Constancy:
    """The result of `thouless`. `str` gives the table that `irnet thouless` prints.

    Attributes:
        model: The model's name.
        model_label: Its short name, for figures.
        settings: The `probe`'s name, and the arguments `engine`, `size`, `method` and `condition`.
        illuminances: The lux on the test patch at each level.
        matches: The matching test reflectances, by reference and level; NaN where there is none.
        ratios: The Thouless ratio by reference reflectance: 1 for perfect constancy, 0 for
            luminance matching, and NaN with fewer than three matches.
        intervals: The 95% interval of each ratio, from the residuals of its regression.

    Example:
        >>> result = irnet_jax.thouless("luminance", size=64)
        >>> round(abs(result.ratios[0.2]), 1)
        0.0
    """

    model: str
    model_label: str
    settings: dict[str, Any]
    illuminances: Float[np.ndarray, "levels"] = dataclasses.field(repr=False)
    matches: Float[np.ndarray, "references levels"] = dataclasses.field(repr=False)
    ratios: dict[float, float]
    intervals: dict[float, tuple[float, float]] = dataclasses.field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Returns what `irnet thouless --json` prints, with None for NaN."""
        matches = dict(zip(self.ratios, self.matches, strict=True))
        return {
            "model": self.model,
            **self.settings,
            "ratios": {str(key): to_json_number(value) for key, value in self.ratios.items()},
            "intervals": {str(key): to_json_numbers(row) for key, row in self.intervals.items()},
            "matches": {str(key): to_json_numbers(row) for key, row in matches.items()},
            "illuminances": self.illuminances.tolist(),
            "n_unmatched": int(np.isnan(self.matches).sum()),
        }

    def __str__(self) -> str:
        rows = [("reference", "Thouless ratio", "95% interval", "matches found")]
        for (reference, ratio), matches in zip(self.ratios.items(), self.matches, strict=True):
            count = f"{np.isfinite(matches).sum()} of {len(matches)}"
            if np.isnan(ratio):
                rows.append((str(reference), "none", "", count))
            else:
                interval = format_interval(self.intervals[reference], 2)
                rows.append((str(reference), f"{ratio:z.2f}", interval, count))
        settings = self.settings
        phrases = [
            settings["probe"],
            settings["probe"] == DEFAULT_PROBE and settings["condition"],
            settings["engine"] and f"{settings['engine']} engine",
            f"matches by {settings['method']}",
        ]
        scene = ", ".join(filter(None, phrases))
        return f"Model: {self.model}\nScene: {scene}\n\n{format_table(rows)}"


def thouless(
    model: ModelLike,
    *,
    probe: ProbeLike = DEFAULT_PROBE,
    masks: MaskPair | None = None,
    references: Sequence[float] = REFERENCE_REFLECTANCES,
    illuminances: Sequence[float] | None = None,
    reflectances: Sequence[float] | None = None,
    encoding: Encoding = "auto",
    engine: str = "jax",
    size: int = 256,
    method: str = "root",
    condition: str = "normal",
    show_progress: bool = False,
) -> Constancy:
    """Measures lightness constancy by asymmetric matching, as Murray et al. (2022) did.

    A match is the test reflectance at which the model's mean outputs on the two patches are
    equal. The Thouless ratio is 1 plus the slope of log match against log illuminance.

    Args:
        model: A `Model`, a name for `load`, or any function from luminance to an image.
        probe: "cubes" (the scene of Murray et al.), "wall-shadow", "checker-shadow" or
            "two-rooms"; a function of (reference reflectance, test reflectance, illuminance) that
            returns a `renders.Scene` or luminance; or three or more images, as arrays or files,
            in which the test patch's illuminance differs.
        masks: The reference patch and the test patch, as boolean arrays or image files. For a
            scene, each defaults to the first surface that takes that patch's reflectance.
        references: The reflectances to give the reference patch, in (0, 1].
        illuminances: For a function or a built-in scene, the values of its third argument; by
            default, seven from 0 to 1.5. For images, the test patch's illuminance in each; by
            default, it is measured from them.
        reflectances: For images, those of the reference and the test patch as they are shown.
        encoding: For image files, as in `read_luminance`.
        engine: For a scene, "jax" or "blender".
        size: For a scene, the images' side in pixels, from 32 to 2048.
        method: "root" solves for each match. "interpolate" is the linear interpolation of Murray
            et al. between six test reflectances, which is biased for a nonlinear response.
        condition: For "cubes": "normal", or a cue to remove: "no-shadow", "wrong-shadow" or
            "fixed-background".
        show_progress: Whether to report progress on standard error.

    Returns:
        The matches, and the ratio with its interval for each reference reflectance.

    Raises:
        IRNetError: An argument is invalid, the test patch's illuminance does not vary, or the
            model's output has the wrong shape or is not finite.
        RenderError: `engine` is unknown or cannot run, or a scene is invalid.

    Example:
        >>> print(irnet_jax.thouless("irnet", probe="checker-shadow"))
    """
    check_choice("method", method, TEST_REFLECTANCES)
    references = validate_numbers("references", references, 1, is_reflectance=True)
    model = as_model(model)
    stimuli = create_probe(
        probe,
        illuminances=illuminances,
        masks=masks,
        reflectances=reflectances,
        encoding=encoding,
        engine=engine,
        size=size,
        condition=condition,
    )
    with track("Matching", 1, show=show_progress) as report_progress:
        matches = find_matches(
            model, stimuli, references, method, lambda fraction: report_progress(fraction, "")
        )
    ratios, intervals = {}, {}
    for reference, row in zip(references, matches, strict=True):
        ratios[reference], intervals[reference] = fit_ratio(stimuli.illuminances, row)
    settings = {
        "probe": stimuli.name,
        "engine": engine if stimuli.is_rendered else None,
        "size": size if stimuli.is_rendered else None,
        "method": method,
        "condition": condition,
    }
    return Constancy(
        model.name, model.label, settings, stimuli.illuminances, matches, ratios, intervals
    )


def fit_ratio(
    illuminances: Float[np.ndarray, "levels"], matches: Float[np.ndarray, "levels"]
) -> tuple[float, tuple[float, float]]:
    """Returns the Thouless ratio and its 95% interval, by least squares on log axes."""
    has_match = np.isfinite(matches)
    num_matches = has_match.sum()
    if num_matches < MIN_MATCHES:
        return np.nan, (np.nan, np.nan)
    log_illuminances = np.log(illuminances[has_match])
    log_matches = np.log(matches[has_match])
    (slope, _), covariance = np.polyfit(log_illuminances, log_matches, 1, cov=True)
    ratio = float(1 + slope)
    return ratio, compute_t_interval(ratio, np.sqrt(covariance[0, 0]), num_matches - 2)
