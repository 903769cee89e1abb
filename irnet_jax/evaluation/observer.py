"""A model as an observer in a paired-comparison study of lightness."""

from __future__ import annotations

__lazy_modules__ = ["thurstone"]

import dataclasses
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from PIL import Image

import thurstone
from irnet_jax.errors import IRNetError, check_integer, check_number
from irnet_jax.evaluation.formatting import format_table
from irnet_jax.evaluation.probe_stimuli import render_probe_components
from irnet_jax.models.batching import apply_model
from irnet_jax.models.loading import ModelLike, as_model
from renders.color import encode_srgb
from renders.outputs import prepare_output

DEFAULT_REFLECTANCES = (0.1, 0.2, 0.4, 0.8)
OTHER_CUBE_REFLECTANCE = 0.3
SUN_LUX = 1.5
MIN_NOISE = 1e-9
MAX_REPEATS = 10_000
ARROW_COLOR = (200, 40, 40)
COMMAND = "irnet observe"


@dataclasses.dataclass(frozen=True)
class Observation:
    """The result of `observe`. `str` gives a table of the responses.

    Attributes:
        model: The model's name.
        noise: The argument `noise`.
        responses: By stimulus, the mean output on its patch, in standard deviations of the noise.
        trials: The counts of the model's choices of the lighter patch, for `thurstone.read`.
        images: By stimulus, the luminance in cd/m².
        patches: By stimulus, the mask of the face to be judged.

    Example:
        >>> observation = irnet_jax.observe("irnet")
        >>> observation.responses["sun-0.4"] - observation.responses["shadow-0.4"]
    """

    model: str
    noise: float
    responses: dict[str, float]
    trials: pd.DataFrame = dataclasses.field(repr=False)
    images: dict[str, Float[np.ndarray, "height width"]] = dataclasses.field(repr=False)
    patches: dict[str, Bool[np.ndarray, "height width"]] = dataclasses.field(repr=False)

    def export(self, output_directory: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes each stimulus as LABEL.png in sRGB, all at one exposure, for people to judge.

        An arrow below each image points at its patch.

        Args:
            output_directory: It is created if necessary.
            force: Whether to replace files that are not earlier exports.

        Raises:
            OSError: A file would be replaced without `force`, or cannot be written.

        Example:
            >>> irnet_jax.observe("irnet").export("study/stimuli")
        """
        paths = {label: Path(output_directory, f"{label}.png") for label in self.images}
        outputs = {
            label: prepare_output(path, command=COMMAND, force=force)
            for label, path in paths.items()
        }
        white_luminance = max(image.max() for image in self.images.values())
        for label, image in self.images.items():
            outputs[label].write_bytes(
                _encode_stimulus(image / white_luminance, self.patches[label])
            )

    @property
    def targets(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """By stimulus, the luminance and the patch's mask: the `stimuli` of `compare`."""
        return {label: (image, self.patches[label]) for label, image in self.images.items()}

    def to_dict(self) -> dict[str, Any]:
        """Returns the model's name, the noise, the responses and the trials, as JSON values."""
        return {
            "model": self.model,
            "noise": self.noise,
            "responses": self.responses,
            "trials": self.trials.to_dict(orient="records"),
        }

    def __str__(self) -> str:
        rows = [("stimulus", "response / noise")]
        rows += [(label, f"{response:z.2f}") for label, response in self.responses.items()]
        return f"{_format_title(self)}\n\n{format_table(rows, alignments='<>')}"


@dataclasses.dataclass(frozen=True)
class SimulatedStudy:
    """An observation, the scale fitted to its trials, and the directory that holds its files."""

    observation: Observation
    scale: thurstone.Bootstrap
    output_directory: Path

    def to_dict(self) -> dict[str, Any]:
        """Returns what `irnet observe --json` prints."""
        return self.observation.to_dict() | {"scaling": self.scale.to_dict()}

    def __str__(self) -> str:
        footer = (
            f"{self.output_directory} holds its trials, the stimuli for `thurstone collect`, and "
            "the targets for `irnet compare`."
        )
        return f"{_format_title(self.observation)}\n\n{self.scale}\n\n{footer}"


def observe(
    model: ModelLike,
    *,
    noise: float = 0.2,
    repeats: int = 40,
    greys: Sequence[float] = DEFAULT_REFLECTANCES,
    engine: str = "jax",
    size: int = 256,
    seed: int = 0,
) -> Observation:
    """Simulates a model's choices of the lighter of two cube tops, in sun and in shadow.

    Args:
        model: A `Model`, a name for `load`, or any function from luminance to an image.
        noise: The standard deviation of the Gaussian noise added to each response, as a fraction
            of the difference between the responses to the lightest and darkest sunlit patches.
        repeats: The number of trials per pair, from 1 to 10,000.
        greys: The patches' reflectances: two or more values in (0, 1].
        engine: "jax" or "blender".
        size: The images' side in pixels, from 32 to 2048.
        seed: The seed of the noise.

    Returns:
        The responses, the trials and the stimuli, labelled "shadow-0.1", "sun-0.1" and so on.

    Raises:
        IRNetError: An argument is invalid, or the model's response does not vary with reflectance.
        RenderError: `engine` is unknown or cannot run.

    Example:
        >>> observation = irnet_jax.observe("irnet", noise=0.3)
        >>> thurstone.fit(thurstone.read(observation.trials)).scale
    """
    reflectances = _validate_reflectances(greys)
    check_number("noise", noise, minimum=MIN_NOISE)
    check_integer("repeats", repeats, minimum=1, maximum=MAX_REPEATS)
    check_integer("seed", seed, minimum=0)
    model = as_model(model)
    probe = render_probe_components(engine, size)

    # The reference cube is in shadow, and the test cube is in the sun.
    labels = _format_labels(reflectances)
    other_cube = [OTHER_CUBE_REFLECTANCE] * len(reflectances)
    images = probe.compose_luminance(reflectances + other_cube, other_cube + reflectances, SUN_LUX)
    patches = [mask for mask in probe.masks for _ in reflectances]
    outputs = apply_model(model, images, max_batch_size=1)
    means = np.array([output[mask].mean() for output, mask in zip(outputs, patches, strict=True)])
    sunlit_means = means[len(reflectances) :]
    response_range = abs(sunlit_means[-1] - sunlit_means[0])
    if response_range == 0:
        raise IRNetError(
            f"{model.name} has the same response to the darkest and lightest sunlit patches, "
            "so noise, which is a fraction of their difference, is undefined.",
            parameter="noise",
        )
    responses = means / (noise * response_range)
    return Observation(
        model=model.name,
        noise=noise,
        responses=dict(zip(labels, responses.tolist(), strict=True)),
        trials=_simulate_trials(labels, responses, repeats, seed),
        images=dict(zip(labels, images, strict=True)),
        patches=dict(zip(labels, patches, strict=True)),
    )


def simulate_study(
    model: ModelLike, output_directory: Path, *, seed: int, force: bool, **options: Any
) -> SimulatedStudy:
    """Calls `observe` with `options`, writes its trials and stimuli, and scales the trials."""
    stimulus_directory = output_directory / "stimuli"
    trials_path = output_directory / "simulated_trials.csv"
    trials_output = prepare_output(trials_path, command=COMMAND, force=force)
    observation = observe(model, seed=seed, **options)
    target_files = _encode_targets(observation)
    target_outputs = [
        prepare_output(output_directory / "targets" / name, command=COMMAND, force=force)
        for name in target_files
    ]
    observation.export(stimulus_directory, force=force)
    for output, content in zip(target_outputs, target_files.values(), strict=True):
        output.write_bytes(content)
    trials_output.write_bytes(observation.trials.to_csv(index=False).encode())
    scale = thurstone.bootstrap(thurstone.read(observation.trials), seed=seed)
    return SimulatedStudy(observation, scale, output_directory)


def _encode_targets(observation: Observation) -> dict[str, bytes]:
    """Returns the files from which `irnet compare` reads exactly what the model saw, by name."""
    files: dict[str, bytes] = {}
    for label, (image, patch) in observation.targets.items():
        array_buffer, mask_buffer = io.BytesIO(), io.BytesIO()
        np.save(array_buffer, image)
        Image.fromarray(patch).save(mask_buffer, format="PNG")
        files |= {
            f"{label}.npy": array_buffer.getvalue(),
            f"{label}_mask.png": mask_buffer.getvalue(),
        }
    return files


def _validate_reflectances(greys: Sequence[float]) -> list[float]:
    reflectances = sorted(set(greys))
    num_labels = len(set(_format_labels(reflectances)))
    is_in_range = all(0 < reflectance <= 1 for reflectance in reflectances)
    if len(reflectances) < 2 or num_labels < 2 * len(reflectances) or not is_in_range:
        raise IRNetError(
            f"greys must be two or more distinct reflectances in (0, 1], got {list(greys)}.",
            parameter="greys",
        )
    return reflectances


def _format_labels(reflectances: Sequence[float]) -> list[str]:
    return [f"{light}-{value:g}" for light in ("shadow", "sun") for value in reflectances]


def _format_title(observation: Observation) -> str:
    return f"Simulated observer: {observation.model}, noise {observation.noise:g}"


def _simulate_trials(
    labels: Sequence[str], responses: Float[np.ndarray, "stimuli"], repeats: int, seed: int
) -> pd.DataFrame:
    first, second = np.triu_indices(len(labels), 1)
    first_noise, second_noise = np.random.default_rng(seed).normal(size=(2, repeats, len(first)))
    first_is_lighter = responses[first] + first_noise > responses[second] + second_noise
    first_wins = first_is_lighter.sum(axis=0)
    return pd.DataFrame(
        {
            "first": np.take(labels, first),
            "second": np.take(labels, second),
            "first_wins": first_wins,
            "second_wins": repeats - first_wins,
        }
    )


def _encode_stimulus(
    image: Float[np.ndarray, "height width"], patch: Bool[np.ndarray, "height width"]
) -> bytes:
    """Returns a PNG. The arrow is outside the image, so people see the pixels that a model saw."""
    height, width = image.shape
    pixels = np.dstack([encode_srgb(image)] * 3)
    patch_center = np.nonzero(patch)[1].mean()
    rows, columns = np.indices((height // 16, width))
    is_arrow = np.abs(columns - patch_center) < rows
    margin = np.where(is_arrow[..., None], ARROW_COLOR, 0).astype(np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(np.vstack([pixels, margin])).save(buffer, format="PNG")
    return buffer.getvalue()
