"""Array types and operations that several architectures share."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Images = Float[Array, "batch height width"]
Features = Float[Array, "batch height width channels"]

LIGHT_SOURCE_RATIO = 300
"""A pixel this many times brighter than the mean is taken for a light source."""


def normalize_luminance(luminance: Images) -> Images:
    """Divides by the mean, from which light sources are excluded, and clips the light sources."""
    mean = luminance.mean((1, 2), keepdims=True)
    is_light_source = luminance > LIGHT_SOURCE_RATIO * mean
    surface_mean = jnp.where(is_light_source, 0, luminance).mean((1, 2), keepdims=True)
    mean = jnp.where(surface_mean > 0, surface_mean, mean)
    relative_luminance = luminance / jnp.where(mean > 0, mean, 1)
    return jnp.minimum(relative_luminance, jnp.where(surface_mean > 0, LIGHT_SOURCE_RATIO, jnp.inf))


def space_to_depth(features: Features, block_size: int) -> Features:
    """Moves each `block_size` × `block_size` block of pixels into the channel axis."""
    batch, height, width, _ = features.shape
    rows, columns = height // block_size, width // block_size
    blocks = features.reshape(batch, rows, block_size, columns, block_size, -1)
    return blocks.swapaxes(2, 3).reshape(batch, rows, columns, -1)


def depth_to_space(features: Features, block_size: int) -> Features:
    """Inverts `space_to_depth`."""
    batch, rows, columns, _ = features.shape
    blocks = features.reshape(batch, rows, columns, block_size, block_size, -1)
    return blocks.swapaxes(2, 3).reshape(batch, rows * block_size, columns * block_size, -1)


def rms_norm(features: Array) -> Array:
    """Scales the last axis to unit RMS, in float32. The images of a batch stay independent."""
    upcast = features.astype(jnp.float32)
    mean_square = (upcast * upcast).mean(-1, keepdims=True)
    return (upcast * jax.lax.rsqrt(mean_square + 1e-4)).astype(features.dtype)
