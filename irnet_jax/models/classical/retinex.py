"""The multi-level retinex of McCann (1999), as defined by Funt, Ciurea and McCann (2000)."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from irnet_jax.metrics import IMAGE_AXES, Images
from irnet_jax.models.classical.arrays import replace_nonpositive

NEIGHBOR_OFFSETS = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))
MAX_COARSEST_PIXELS = 25
MIN_RELATIVE_LUMINANCE = 1e-6
"""Luminance is clipped to this fraction of the image's maximum, so that its logarithm is finite."""


@functools.partial(jax.jit, static_argnames="iterations")
def apply_retinex(luminance: Images, *, iterations: int = 4) -> Images:
    """Returns lightness in log10 units, no greater than the image's maximum log luminance."""
    maximum = replace_nonpositive(luminance.max(IMAGE_AXES, keepdims=True))
    relative_luminance = jnp.maximum(luminance / maximum, MIN_RELATIVE_LUMINANCE)
    pyramid = [jnp.log10(relative_luminance)]
    coarsest_shape = _compute_coarsest_shape(*luminance.shape[-2:])
    while pyramid[-1].shape[-2:] != coarsest_shape:
        pyramid.append(_halve_resolution(pyramid[-1]))
    estimate = jnp.zeros_like(pyramid[-1])
    for level in reversed(pyramid):
        estimate = estimate.repeat(2, axis=-2).repeat(2, axis=-1)
        estimate = _crop_or_pad(estimate, *level.shape[-2:])
        update_fn = functools.partial(_update_estimate, level)
        estimate = jax.lax.fori_loop(0, iterations, update_fn, estimate)
    return estimate + jnp.log10(maximum)


def _compute_coarsest_shape(height: int, width: int) -> tuple[int, int]:
    """Returns the reference implementation's shape for the sizes that it accepts, else (1, 1)."""
    divisor = math.gcd(height, width)
    block_side = divisor & -divisor  # The largest power of two that divides both sides.
    shape = (height // block_side, width // block_side)
    return shape if math.prod(shape) <= MAX_COARSEST_PIXELS else (1, 1)


def _crop_or_pad(images: Images, height: int, width: int) -> Images:
    """Padding repeats the last row and column."""
    cropped = images[..., :height, :width]
    batch_padding = [(0, 0)] * (images.ndim - 2)
    image_padding = [(0, height - cropped.shape[-2]), (0, width - cropped.shape[-1])]
    return jnp.pad(cropped, batch_padding + image_padding, mode="edge")


def _halve_resolution(level: Images) -> Images:
    """Returns 2 × 2 block means. Sides round half to even, so 255, 256 and 257 all give 128."""
    height, width = (max(1, round(side / 2)) for side in level.shape[-2:])
    even_level = _crop_or_pad(level, 2 * height, 2 * width)
    blocks = even_level.reshape(*level.shape[:-2], height, 2, width, 2)
    return blocks.mean((-3, -1))


def _update_estimate(level: Images, _iteration: int, estimate: Images) -> Images:
    """Applies ratio, product, reset and average with each of the eight neighbours in turn."""
    height, width = level.shape[-2:]
    padding = [(0, 0)] * (level.ndim - 2) + [(1, 1), (1, 1)]

    def compare_neighbor(estimate: Images, offset: Array) -> tuple[Images, None]:
        # Infinity marks a neighbour outside the image, which leaves the estimate unchanged.
        log_ratios = jnp.pad(estimate - level, padding, constant_values=jnp.inf)
        log_ratios = jax.lax.dynamic_slice_in_dim(log_ratios, 1 + offset[0], height, -2)
        log_ratios = jax.lax.dynamic_slice_in_dim(log_ratios, 1 + offset[1], width, -1)
        reset_product = jnp.minimum(log_ratios + level, 0)
        average = (estimate + reset_product) / 2
        return jnp.where(jnp.isinf(log_ratios), estimate, average), None

    estimate, _ = jax.lax.scan(compare_neighbor, estimate, jnp.array(NEIGHBOR_OFFSETS))
    return estimate
