"""Applies a model to a stack of images. Every experiment calls models through this module."""

__lazy_modules__ = ["PIL"]

import math

import jax
import numpy as np
from jaxtyping import Float
from PIL import Image

from irnet_jax.errors import IRNetError
from irnet_jax.models.model import Model

Images = Float[np.ndarray, "images height width"]

MAX_BATCH_PIXELS = 4 * 256**2


def apply_model(model: Model, images: Images, *, max_batch_size: int | None = None) -> Images:
    """Returns the model's output as float32, at the size of `images`.

    Args:
        model: The model. Images larger than its `max_pixels` are downsampled for it.
        images: Linear luminance.
        max_batch_size: Defaults to the number of images. Batches are padded to one size, so
            calls with the same value share a compilation.

    Raises:
        IRNetError: The output has another shape than the input, or is not finite.
    """
    max_batch_size = max_batch_size or len(images)
    factor = compute_downsampling_factor(model, images[0].size)
    if factor == 1:
        return _apply_in_batches(model, images, max_batch_size)
    small_images = np.stack([downsample(image, factor) for image in images])
    small_outputs = _apply_in_batches(model, small_images, max_batch_size)
    return np.asarray(jax.image.resize(small_outputs, images.shape, "linear"))


def compute_downsampling_factor(model: Model, num_pixels: int) -> int:
    """Returns the integer by which `apply_model` divides each side of an image."""
    if model.max_pixels is None:
        return 1
    return math.ceil(math.sqrt(num_pixels / model.max_pixels))


def downsample(
    image: Float[np.ndarray, "height width"], factor: int
) -> Float[np.ndarray, "rows columns"]:
    """Returns the means of `factor` × `factor` blocks, as float32."""
    return np.asarray(Image.fromarray(image.astype(np.float32, copy=False)).reduce(factor))


def _apply_in_batches(model: Model, images: Images, max_batch_size: int) -> Images:
    if not model.takes_batches:
        # A function such as `x / x.max()` would mix the images of a batch.
        return np.stack([_apply_checked(model, image) for image in images])
    batch_size = int(np.clip(MAX_BATCH_PIXELS // images[0].size, 1, max_batch_size))
    outputs = []
    for start in range(0, len(images), batch_size):
        padded_indices = np.minimum(start + np.arange(batch_size), len(images) - 1)
        outputs.append(_apply_checked(model, images[padded_indices]))
    return np.concatenate(outputs)[: len(images)]


def _apply_checked(model: Model, luminance: np.ndarray) -> np.ndarray:
    return validate_output(model, model(luminance), luminance.shape)


def validate_output(model: Model, result: object, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the model's `result` as float32, if it is finite and has its input's `shape`."""
    output = np.asarray(result)
    if output.shape != shape:
        raise IRNetError(
            f"{model.name} returned shape {output.shape} for an input of shape {shape}."
        )
    output = output.astype(np.float32, copy=False)
    if not np.isfinite(output).all():
        raise IRNetError(f"{model.name} returned NaN or infinite values.")
    return output
