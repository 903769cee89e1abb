"""Runs a network near its training size, and resamples the result to the image's size.

JAX images are resampled by traceable operations. NumPy images are resampled on the host, where a
new image size needs no compilation.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from irnet_jax.images import resize_image
from irnet_jax.metrics import Images

NetworkFn = Callable[[Images], Images]
Shape = tuple[int, int]

SIZE_TOLERANCE = 1.25
"""The network's input is always within this factor of the training size."""

MAX_STRETCH = 1.8
"""A shared shape's aspect ratio is within this factor of the image's. 16:9 is just inside it."""

MIN_REFLECTANCE = 1e-3
RANGE_KERNEL_OFFSET = 0.003
"""The squared difference of log luminance at which a bilateral weight is halved."""

TILE_SIZE = 256


def compute_working_shape(height: int, width: int, size: int) -> Shape:
    """Returns the shape of the network's input: the same aspect ratio, and about `size`² pixels.

    An integer multiple of the image's shape is preferred, because it treats all pixels alike.
    """
    scale = size / math.sqrt(height * width)
    multiple = max(1, round(scale))
    if 1 / SIZE_TOLERANCE <= scale / multiple <= SIZE_TOLERANCE:
        return height * multiple, width * multiple
    return max(1, round(height * scale)), max(1, round(width * scale))


def compute_shared_shape(height: int, width: int, size: int) -> Shape:
    """Returns the nearest of a few shapes of `size`² pixels. It is square for most photographs."""
    factor = MAX_STRETCH ** round(math.log(width / height, MAX_STRETCH**2))
    return max(1, round(size / factor)), max(1, round(size * factor))


def apply_at_training_scale(network_fn: NetworkFn, luminance: Images, size: int) -> Images:
    """Returns reflectance at the size of `luminance`, from a network trained on `size`² pixels."""
    _, height, width = luminance.shape
    return apply_at_shape(network_fn, luminance, compute_working_shape(height, width, size))


def apply_at_shape(network_fn: NetworkFn, luminance: Images, shape: Shape) -> Images:
    """Returns reflectance at the size of `luminance`, from a network whose input has `shape`."""
    _, height, width = luminance.shape
    reduced_shape = (min(height, shape[0]), min(width, shape[1]))
    if reduced_shape != shape:
        network_fn = functools.partial(_apply_upsampled, network_fn, shape=shape)
    if reduced_shape == (height, width):
        return network_fn(luminance)
    return _apply_downsampled(network_fn, luminance, reduced_shape)


def _apply_upsampled(network_fn: NetworkFn, luminance: Images, shape: Shape) -> Images:
    images = luminance
    for axis, length in enumerate(shape, start=1):
        images = _upsample_minmod(images, length, axis)
    estimate = network_fn(images)
    for axis in (1, 2):
        estimate = _average_by_source_pixel(estimate, luminance.shape[axis], axis)
    return estimate


def _apply_downsampled(network_fn: NetworkFn, luminance: Images, shape: Shape) -> Images:
    """Upsamples the shading, so detail that is too fine for the network counts as reflectance."""
    xp = _get_namespace(luminance)
    if xp is np:
        small_luminance = xp.stack([resize_image(np.asarray(image), shape) for image in luminance])
    else:
        small_luminance = jax.image.resize(luminance, (len(luminance), *shape), "linear")
    black_offset = 1e-3 * small_luminance.mean((1, 2), keepdims=True) + 1e-30
    log_luminance = xp.log(luminance + black_offset)
    small_log_luminance = xp.log(small_luminance + black_offset)
    small_reflectance = xp.maximum(network_fn(small_luminance), MIN_REFLECTANCE)
    small_log_shading = small_log_luminance - xp.log(small_reflectance)
    positions = [
        (_compute_source_positions(source, target) - 0.5).astype(luminance.dtype)
        for source, target in zip(shape, luminance.shape[1:], strict=True)
    ]
    upsample = _upsample_in_tiles if xp is np else _upsample_joint_bilateral
    log_shading = upsample(small_log_shading, small_log_luminance, log_luminance, *positions)
    return xp.exp(log_luminance - log_shading)


def _get_namespace(images: Any) -> Any:
    return np if isinstance(images, np.ndarray) else jnp


def _compute_source_positions(source_length: int, target_length: int) -> np.ndarray:
    """Returns the target pixels' centres, in coordinates where source pixel i spans [i, i + 1)."""
    return (np.arange(target_length) + 0.5) * source_length / target_length


def _upsample_minmod(images: Images, length: int, axis: int) -> Images:
    """Samples a piecewise-linear reconstruction whose slopes are limited by minmod.

    Gradients stay smooth and steps stay sharp. Nearest-neighbour upsampling would make shading
    look like a texture, and linear interpolation would make edges look like soft shadows.
    """
    xp = _get_namespace(images)
    values = xp.moveaxis(images, axis, -1)
    differences = xp.diff(values, prepend=values[..., :1], append=values[..., -1:])
    backward = differences[..., :-1]
    forward = differences[..., 1:]
    slopes = xp.clip(backward, xp.minimum(forward, 0), xp.maximum(forward, 0))
    positions = _compute_source_positions(values.shape[-1], length)
    indices = positions.astype(int)
    offsets = xp.asarray(positions - indices - 0.5, values.dtype)
    samples = values[..., indices] + slopes[..., indices] * offsets
    return xp.moveaxis(samples, -1, axis)


def _average_by_source_pixel(images: Images, length: int, axis: int) -> Images:
    """Averages the samples that `_upsample_minmod` took from each of `length` source pixels."""
    xp = _get_namespace(images)
    samples = xp.moveaxis(images, axis, -1)
    counts = np.bincount(_compute_source_positions(length, samples.shape[-1]).astype(int))[:, None]
    ranks = np.arange(counts.max())
    indices = counts.cumsum(axis=0) - counts + np.minimum(ranks, counts - 1)
    weights = xp.asarray((ranks < counts) / counts, samples.dtype)
    return xp.moveaxis((samples[..., indices] * weights).sum(-1), -1, axis)


def _upsample_in_tiles(
    values: Any, small_guide: Any, guide: Any, row_positions: Any, column_positions: Any
) -> Any:
    """Applies `_upsample_joint_bilateral` to NumPy arrays, with one compilation for all sizes."""

    def pad_to_tiles(array: np.ndarray, first_axis: int) -> np.ndarray:
        padding = [(0, -side % TILE_SIZE) for side in array.shape[first_axis:]]
        return np.pad(array, [(0, 0)] * first_axis + padding, mode="edge")

    _, height, width = guide.shape
    small_images = jax.device_put((pad_to_tiles(values, 1), pad_to_tiles(small_guide, 1)))
    guide = pad_to_tiles(guide, 1)
    row_positions = pad_to_tiles(row_positions, 0)
    column_positions = pad_to_tiles(column_positions, 0)
    output = np.empty_like(guide)
    for top, left in itertools.product(range(0, height, TILE_SIZE), range(0, width, TILE_SIZE)):
        rows, columns = slice(top, top + TILE_SIZE), slice(left, left + TILE_SIZE)
        output[:, rows, columns] = _upsample_joint_bilateral(
            *small_images, guide[:, rows, columns], row_positions[rows], column_positions[columns]
        )
    return output[:, :height, :width]


@jax.jit
def _upsample_joint_bilateral(
    values: Images, small_guide: Images, guide: Images, row_positions: Any, column_positions: Any
) -> Images:
    """Upsamples `values` so that its edges follow those of `guide` (Kopf et al., 2007).

    The positions are those of the pixels of `guide`, as fractional indices into `values`.
    """

    def add_neighbor(sums: tuple[Array, Array], offset: Array) -> tuple[tuple[Array, Array], None]:
        weighted_sum, weight_sum = sums
        rows = jnp.floor(row_positions).astype(int) + offset[0]
        columns = jnp.floor(column_positions).astype(int) + offset[1]
        row_weights = jnp.exp(-((rows - row_positions) ** 2))
        column_weights = jnp.exp(-((columns - column_positions) ** 2))
        guide_difference = guide - _gather_pixels(small_guide, rows, columns)
        weight = row_weights[:, None] * column_weights / (RANGE_KERNEL_OFFSET + guide_difference**2)
        weighted_sum += weight * _gather_pixels(values, rows, columns)
        return (weighted_sum, weight_sum + weight), None

    offsets = jnp.indices((4, 4)).reshape(2, -1).T - 1
    zeros = jnp.zeros_like(guide)
    (weighted_sum, weight_sum), _ = jax.lax.scan(add_neighbor, (zeros, zeros), offsets)
    return weighted_sum / weight_sum


def _gather_pixels(images: Images, rows: Array, columns: Array) -> Images:
    selected_rows = jnp.take(images, rows, axis=1, mode="clip")
    return jnp.take(selected_rows, columns, axis=2, mode="clip")
