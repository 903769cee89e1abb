"""Which parts of an image drive a model's response to a patch."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

import jax
import numpy as np
from jaxtyping import Float
from scipy.ndimage import distance_transform_edt

from irnet_jax.errors import IRNetError, check_choice
from irnet_jax.evaluation.formatting import format_table
from irnet_jax.images import ImageLike, Mask, load_image, load_mask
from irnet_jax.models.batching import apply_model, downsample, validate_output
from irnet_jax.models.loading import ModelLike, as_model
from irnet_jax.models.model import Model
from renders.progress import track
from thurstone.io.image_decoding import Encoding

Method = Literal["auto", "gradient", "perturbation"]
Image = Float[np.ndarray, "height width"]

MAX_PIXELS = 2**20
NUM_GRID_POINTS = 13
LOG_PERTURBATION = 0.02
MIN_SURROUND_PIXELS = 2


@dataclasses.dataclass(frozen=True)
class Explanation:
    """The result of `explain`. `str` gives the table that `irnet explain` prints.

    Attributes:
        model: The model's name.
        model_label: Its short name, for figures.
        method: "gradient" or "perturbation".
        response: The model's mean output on the patch.
        downsampling_factor: The divisor of the image's sides, if it was over a megapixel.
        luminance: The model's input.
        patch: The patch's mask.
        output: The model's output.
        sensitivity: The derivative of `response` with respect to each pixel's natural log
            luminance. Brightening a region by 1% changes `response` by 0.01 times its sum there.
        regions: That sum over the "patch"; its "surround", out to the side of a square of the
            patch's area; and the "rest" of the image.

    Example:
        >>> result = irnet_jax.explain("highpass", np.ones((64, 64)), box=(28, 28, 8, 8))
        >>> result.regions["surround"] < 0 < result.regions["patch"]
        True
    """

    model: str
    model_label: str
    method: str
    response: float
    downsampling_factor: int
    luminance: Image = dataclasses.field(repr=False)
    patch: Mask = dataclasses.field(repr=False)
    output: Image = dataclasses.field(repr=False)
    sensitivity: Image = dataclasses.field(repr=False)
    regions: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        """Returns what `irnet explain --json` prints: everything but the images."""
        names = ("model", "method", "response", "downsampling_factor", "regions")
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        rows = [("region", "change of the response per 1% more luminance")]
        rows += [(name, f"{total / 100:+.3g}") for name, total in self.regions.items()]
        size = f", at 1/{self.downsampling_factor} size" if self.downsampling_factor > 1 else ""
        return (
            f"Model: {self.model}\nResponse to the patch: {self.response:.4g}\n"
            f"Method: {self.method}{size}\n\n{format_table(rows)}"
        )


def explain(
    model: ModelLike,
    image: ImageLike,
    *,
    mask: ImageLike | None = None,
    box: Sequence[int] | None = None,
    method: Method = "auto",
    encoding: Encoding = "auto",
    show_progress: bool = False,
) -> Explanation:
    """Computes how the model's mean output on a patch depends on each pixel's log luminance.

    Args:
        model: A `Model`, a name for `load`, or any function from luminance to an image.
        image: A file, or linear luminance. It is downsampled to at most a megapixel.
        mask: The patch, as a boolean array or as a file that is white there.
        box: In place of `mask`: the patch's left column, top row, width and height, in pixels.
        method: "gradient" differentiates the model. "perturbation" brightens the image by 2%
            around each point of a 13 × 13 grid, and needs no derivative. "auto" uses the gradient
            if JAX can trace the model.
        encoding: For a file, as in `read_luminance`.
        show_progress: Whether to report the perturbations' progress on standard error.

    Returns:
        The sensitivity to each pixel, and its sums over three regions.

    Raises:
        IRNetError: The image is unreadable, the patch is missing or does not fit it, or the
            model's output or gradient is invalid.

    Example:
        >>> result = irnet_jax.explain("irnet", "photo.jpg", box=(120, 80, 20, 20))
        >>> plots.sensitivity(result).savefig("explanation.png")
    """
    check_choice("method", method, get_args(Method))
    luminance = load_image(image, encoding=encoding)
    patch = _select_patch(luminance.shape, mask, box)
    model = as_model(model)
    factor = math.ceil(math.sqrt(luminance.size / min(MAX_PIXELS, model.max_pixels or MAX_PIXELS)))
    if factor > 1:
        luminance = downsample(luminance, factor)
        coverage = downsample(patch, factor)
        patch = coverage > coverage.max() / 2

    result = None
    if method != "perturbation":
        try:
            result = _differentiate_response(model, luminance, patch)
        except jax.errors.JAXTypeError as error:
            if method == "gradient":
                message = f"JAX cannot differentiate {model.name}. Use method perturbation."
                raise IRNetError(message, parameter="method") from error
    output, sensitivity = result or _perturb_response(model, luminance, patch, show_progress)
    return Explanation(
        model=model.name,
        model_label=model.label,
        method="gradient" if result else "perturbation",
        response=float(output[patch].mean(dtype=float)),
        downsampling_factor=factor,
        luminance=luminance,
        patch=patch,
        output=output,
        sensitivity=sensitivity,
        regions=_sum_regions(sensitivity, patch),
    )


def _select_patch(
    shape: tuple[int, ...], mask: ImageLike | None, box: Sequence[int] | None
) -> Mask:
    if (mask is None) == (box is None):
        raise IRNetError("Select the patch with either mask or box.", parameter=("mask", "box"))
    if mask is not None:
        return load_mask(mask, shape)
    numbers = np.asarray(box)
    is_valid = numbers.shape == (4,) and numbers.dtype.kind in "iu"
    if not (
        is_valid
        and (numbers >= [0, 0, 1, 1]).all()
        and (numbers[:2] + numbers[2:] <= shape[::-1]).all()
    ):
        raise IRNetError(
            f"box must be a left column, top row, width and height within the image's "
            f"{shape[1]} × {shape[0]} pixels, got {box}.",
            parameter="box",
        )
    left, top, width, height = numbers
    patch = np.zeros(shape, bool)
    patch[top : top + height, left : left + width] = True
    return patch


def _differentiate_response(model: Model, luminance: Image, patch: Mask) -> tuple[Image, Image]:
    """Returns the output and the sensitivity. A `jit` here would embed a network's weights."""
    output, pull_back = jax.vjp(model, luminance)
    output = validate_output(model, output, luminance.shape)
    (gradient,) = pull_back((patch / patch.sum()).astype(np.float32))
    # A black pixel stays black under any gain, whatever the derivative is there.
    sensitivity = np.where(luminance == 0, 0, np.asarray(gradient)) * luminance
    if not np.isfinite(sensitivity).all():
        message = f"The gradient of {model.name} is not finite. Use method perturbation."
        raise IRNetError(message, parameter="method")
    return output, sensitivity


def _perturb_response(
    model: Model, luminance: Image, patch: Mask, show_progress: bool
) -> tuple[Image, Image]:
    """Spreads the effect of each tent-shaped perturbation over its own pixels.

    The tents sum to 1. The patch is perturbed by itself, so its effect stays out of its surround.
    """
    (output,) = apply_model(model, luminance[None])
    tents = itertools.product(*map(_build_tents, luminance.shape))
    profiles = itertools.chain([patch], (np.outer(*pair) * ~patch for pair in tents))
    sensitivity = np.zeros_like(luminance)
    with track("Perturbing", NUM_GRID_POINTS**2 + 1, show=show_progress) as report_progress:
        for num_completed, profile in enumerate(profiles, 1):
            if profile.any():
                gain = np.exp(LOG_PERTURBATION * profile, dtype=np.float32)
                (perturbed,) = apply_model(model, (luminance * gain)[None])
                change = (perturbed - output)[patch].mean(dtype=float)
                sensitivity += change / LOG_PERTURBATION * profile / profile.sum()
            report_progress(num_completed, "")
    return output, sensitivity


def _build_tents(length: int) -> Float[np.ndarray, "tents length"]:
    positions = np.linspace(0, NUM_GRID_POINTS - 1, length)
    return np.maximum(1 - np.abs(positions - np.arange(NUM_GRID_POINTS)[:, None]), 0)


def _sum_regions(sensitivity: Image, patch: Mask) -> dict[str, float]:
    is_near = distance_transform_edt(~patch) <= max(math.sqrt(patch.sum()), MIN_SURROUND_PIXELS)
    masks = {"patch": patch, "surround": is_near & ~patch, "rest": ~is_near}
    return {name: float(sensitivity[mask].sum(dtype=float)) for name, mask in masks.items()}
