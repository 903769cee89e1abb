"""Scores a model's output against true reflectance, or against people's judgements of it."""

from __future__ import annotations

__lazy_modules__ = ["renders", "scipy.special"]

import collections
import dataclasses
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Float
from scipy.special import bdtrik

import renders
from irnet_jax import metrics
from irnet_jax.datasets import open_dataset
from irnet_jax.datasets.base import Batch, Images
from irnet_jax.errors import IRNetError, check_choice
from irnet_jax.evaluation.formatting import format_interval, format_table, to_json_number
from irnet_jax.models.batching import apply_model, compute_downsampling_factor
from irnet_jax.models.loading import ModelLike, as_model, share_shapes
from irnet_jax.models.model import OutputScale
from renders.progress import track

if TYPE_CHECKING:
    from thurstone.io.image_decoding import Encoding

METRIC_TITLES = {
    "rms": "RMS",
    "rms_affine": "RMS after an affine fit",
    "si_mse": "scale-invariant MSE",
    "lmse": "LMSE",
    "shading_lmse": "shading LMSE",
    "combined_lmse": "mean of both LMSEs",
    "whdr": "WHDR",
}
MIN_INTERVAL_IMAGES = 6
"""With fewer, even the full range covers the median with a probability below 95%."""

MAX_NEGATIVE_ENERGY = 0.01
"""An output is not linear if negative values hold more than this fraction of its energy."""

MIN_RELATIVE_REFLECTANCE = 1e-3
"""Estimated shading divides by at least this fraction of the maximum estimated reflectance."""

Errors = Float[np.ndarray, "images"]


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. `str` gives the table that `irnet evaluate` prints.

    Attributes:
        model: The model's name.
        data: A description of the dataset.
        errors: By metric, the error of each image. True reflectance gives "rms", "rms_affine",
            "si_mse" and "lmse"; MIT objects add "shading_lmse" and "combined_lmse"; judgements
            give "whdr". All but the first two are NaN if the model's output is not linear.
        image_names: The images, in the order of `errors`.
        decoding: By the files' role, such as "image", how many were decoded in each way.
        scored_fraction: The proportion of pixels with ground truth, or None for judgements.
        num_downsampled: How many images were over the model's `max_pixels`.
        gives_reflectance: Whether the model's output is known to be in units of reflectance.

    Example:
        >>> result = irnet_jax.evaluate("irnet", "scenes")
        >>> worst_image = result.image_names[result.errors["lmse"].argmax()]
    """

    model: str
    data: str
    errors: dict[str, Errors] = dataclasses.field(repr=False)
    image_names: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    decoding: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict, repr=False)
    scored_fraction: float | None = None
    num_downsampled: int = 0
    gives_reflectance: bool = True

    @property
    def num_images(self) -> int:
        """The number of images that were scored."""
        return len(next(iter(self.errors.values())))

    @property
    def median_rms(self) -> float:
        """The median RMS error in units of reflectance, the measure of Murray et al. (2022)."""
        return self.median("rms")

    @property
    def median_rms_affine(self) -> float:
        """The median RMS error after each image's best gain and offset."""
        return self.median("rms_affine")

    def median(self, metric: str = "rms") -> float:
        """Returns the median over images of `metric`, a key of `errors`, or raises `IRNetError`."""
        return float(np.median(self._get_errors(metric)))

    def mean(self, metric: str = "rms") -> float:
        """Returns the mean over images of `metric`, a key of `errors`, or raises `IRNetError`."""
        return float(np.mean(self._get_errors(metric)))

    def interval(self, metric: str = "rms") -> tuple[float, float] | None:
        """Computes a distribution-free 95% confidence interval for the median of a metric.

        Args:
            metric: A key of `errors`.

        Returns:
            The bounds, or None with fewer than six images or if the metric is NaN.

        Raises:
            IRNetError: The dataset has no such metric.
        """
        errors = self._get_errors(metric)
        if len(errors) < MIN_INTERVAL_IMAGES or np.isnan(errors).any():
            return None
        # This equals the interval of scipy.stats.quantile_test, whose import takes 0.6 s.
        num_excluded = int(bdtrik(0.025, len(errors), 0.5))
        sorted_errors = np.sort(errors)
        return float(sorted_errors[num_excluded]), float(sorted_errors[-1 - num_excluded])

    def to_dict(self) -> dict[str, Any]:
        """Returns what `irnet evaluate --json` prints, with None for NaN."""
        return {
            "model": self.model,
            "data": self.data,
            "n_images": self.num_images,
            **{f"median_{name}": to_json_number(self.median(name)) for name in self.errors},
            **{f"mean_{name}": to_json_number(self.mean(name)) for name in self.errors},
            "intervals": {f"median_{name}": self.interval(name) for name in self.errors},
            "decoding": self.decoding,
            "scored_fraction": self.scored_fraction,
            "n_downsampled": self.num_downsampled,
        }

    def __str__(self) -> str:
        sections = [_format_header(self), _format_errors(self), _format_notes(self)]
        return "\n\n".join(filter(None, sections))

    def _get_errors(self, metric: str) -> Errors:
        check_choice("metric", metric, self.errors)
        return self.errors[metric]


def evaluate(
    model: ModelLike,
    data: renders.Render | renders.Store | str | os.PathLike[str],
    *,
    split: str | None = None,
    encoding: Encoding = "auto",
    shared_shapes: bool = False,
    show_progress: bool = False,
) -> Evaluation:
    """Scores a model on every image of a dataset, at the image's own size.

    Pixels whose ground truth is transparent, masked, not finite or not positive are not scored.

    Args:
        model: A `Model`, a name for `load`, or any function from luminance to an image.
        data: A store or its address; a `renders.Render`; or a directory. The directory holds
            pairs such as a.png and a_reflectance.png, each with an optional a_mask.png; objects
            of the MIT Intrinsic Images; or files of Intrinsic Images in the Wild.
        split: For a store: "test" (the default), "validation", "train" or "all".
        encoding: For a directory, as in `read_luminance`. MIT files default to "linear".
        shared_shapes: Whether to resample a network's input as `predict_files` does. That saves a
            compilation per image size.
        show_progress: Whether to report progress on standard error.

    Returns:
        The errors of each image, with their medians, means and intervals.

    Raises:
        IRNetError: A file is unreadable or unpaired, an option does not apply to `data`, or the
            model's output has the wrong shape or is not finite.
        RenderError: `data` is not a finished store or a directory.

    Example:
        >>> result = irnet_jax.evaluate("irnet", "MIT-intrinsic/data")
        >>> result.mean("lmse"), result.interval("lmse")
    """
    dataset = open_dataset(data, split=split, encoding=encoding)
    model = share_shapes(as_model(model)) if shared_shapes else as_model(model)
    errors = collections.defaultdict(list)
    decoding: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    image_names: list[str] = []
    num_pixels = num_scored_pixels = num_downsampled = 0
    with track("Evaluating", dataset.num_images, show=show_progress) as report_progress:
        for batch in dataset.batches:
            if batch.reflectance is not None:
                num_pixels += batch.reflectance.size
                num_scored_pixels += _count_scored_pixels(batch.reflectance, batch.names)
            output = apply_model(model, batch.luminance, max_batch_size=dataset.max_batch_size)
            for name, values in _score_batch(output, model.output_scale, batch).items():
                errors[name].append(values)
            for role, reading in batch.readings.items():
                decoding[role][reading] += 1
            if compute_downsampling_factor(model, output[0].size) > 1:
                num_downsampled += len(output)
            image_names += batch.names
            report_progress(len(image_names), f"{len(image_names)}/{dataset.num_images} images")
    return Evaluation(
        model=model.name,
        data=dataset.description,
        errors={name: np.concatenate(values) for name, values in errors.items()},
        image_names=tuple(image_names),
        decoding={role: dict(counts) for role, counts in decoding.items()},
        scored_fraction=num_scored_pixels / num_pixels if num_pixels else None,
        num_downsampled=num_downsampled,
        gives_reflectance=model.gives_reflectance,
    )


def _count_scored_pixels(reflectance: Images, names: Sequence[str]) -> int:
    counts = np.count_nonzero(reflectance > 0, axis=(1, 2))
    if not counts.all():
        raise IRNetError(f"Image {names[int(counts.argmin())]} has no positive true reflectance.")
    return int(counts.sum())


def _score_batch(output: Images, output_scale: OutputScale, batch: Batch) -> dict[str, Errors]:
    is_scored = np.ones(output.shape, bool) if batch.reflectance is None else batch.reflectance > 0
    estimate = _linearize_output(output, output_scale, is_scored)
    if batch.judgements is not None:
        whdr = metrics.whdr(estimate, batch.judgements)
        return {"whdr": np.where(np.isnan(estimate[:, 0, 0]), np.nan, whdr)}
    errors = _compute_errors(output, estimate, batch.luminance, batch.reflectance, batch.shading)
    return jax.device_get(errors)


def _linearize_output(output: Images, output_scale: OutputScale, is_scored: np.ndarray) -> Images:
    """Returns linear reflectance with a maximum of 1, or NaN for an image that gives none."""
    if output_scale == "interval":
        return np.full_like(output, np.nan)
    if output_scale == "log10":
        log_estimate = np.where(is_scored, output, -np.inf)
        return 10 ** (log_estimate - log_estimate.max((1, 2), keepdims=True))
    estimate = np.where(is_scored, output, 0)
    magnitude = np.abs(estimate).max((1, 2), keepdims=True)
    estimate /= np.where(magnitude > 0, magnitude, 1)
    # A user's function may be a logarithm or a zero-mean filter without declaring it.
    negative_energy = np.square(np.minimum(estimate, 0)).sum((1, 2))
    total_energy = np.square(estimate).sum((1, 2))
    estimate[negative_energy > MAX_NEGATIVE_ENERGY * total_energy] = np.nan
    return estimate


@jax.jit
def _compute_errors(
    output: jax.Array,
    estimate: jax.Array,
    luminance: jax.Array,
    reflectance: jax.Array,
    shading: jax.Array | None,
) -> collections.OrderedDict[str, jax.Array]:
    """`estimate` is `output` on a linear scale. JAX would sort the keys of a plain dict."""
    errors = collections.OrderedDict(
        rms=metrics.rms(output, reflectance),
        rms_affine=metrics.rms_affine(output, reflectance),
        si_mse=metrics.si_mse(estimate, reflectance),
        lmse=metrics.lmse(estimate, reflectance),
    )
    if shading is not None:
        estimated_shading = luminance / estimate.clip(min=MIN_RELATIVE_REFLECTANCE)
        errors["shading_lmse"] = metrics.lmse(estimated_shading, shading)
        errors["combined_lmse"] = (errors["lmse"] + errors["shading_lmse"]) / 2
    return errors


def _format_header(result: Evaluation) -> str:
    data = f"{result.data}, {result.num_images} image{'s' if result.num_images != 1 else ''}"
    if result.scored_fraction is not None and result.scored_fraction < 1:
        data += f", {min(result.scored_fraction, 0.999):.1%} of pixels scored"
    lines = [f"Model: {result.model}", f"Data:  {data}"]
    for role, counts in result.decoding.items():
        for reading, count in counts.items():
            lines.append(f"       {count} {role} file{'s' if count != 1 else ''}: {reading}")
    return "\n".join(lines)


def _format_errors(result: Evaluation) -> str:
    rows = [("error", "mean", "median", "95% interval of the median")]
    for name in result.errors:
        if np.isnan(result.mean(name)):
            rows.append((METRIC_TITLES[name], "none", "none", ""))
            continue
        bounds = result.interval(name)
        interval = format_interval(bounds, 4) if bounds else f"needs {MIN_INTERVAL_IMAGES} images"
        mean, median = f"{result.mean(name):.4f}", f"{result.median(name):.4f}"
        rows.append((METRIC_TITLES[name], mean, median, interval))
    return format_table(rows)


def _format_notes(result: Evaluation) -> str:
    notes = []
    if not result.gives_reflectance and "rms" in result.errors:
        notes.append("Unless this model's output is reflectance, use the RMS after an affine fit.")
    if any(np.isnan(errors).any() for errors in result.errors.values()):
        notes.append("none: the metric needs a linear output, and this one has an arbitrary zero.")
    if result.num_downsampled:
        notes.append(f"Images downsampled to this model's size limit: {result.num_downsampled}.")
    return "\n".join(notes)
