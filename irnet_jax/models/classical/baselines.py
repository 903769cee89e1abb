"""Baselines that use no spatial context."""

import jax
import jax.numpy as jnp

from irnet_jax.metrics import IMAGE_AXES, Images
from irnet_jax.models.classical.arrays import replace_nonpositive


@jax.jit
def fill_constant(luminance: Images) -> Images:
    """Returns a reflectance of 0.5 everywhere, which attributes the whole image to shading."""
    return jnp.full_like(luminance, 0.5)


@jax.jit
def stretch_luminance(luminance: Images) -> Images:
    """Maps each image's range linearly to [0.1, 0.9], the baseline of Murray et al. (2022)."""
    minimum = luminance.min(IMAGE_AXES, keepdims=True)
    maximum = luminance.max(IMAGE_AXES, keepdims=True)
    midrange = (minimum + maximum) / 2
    return 0.5 + 0.8 * (luminance - midrange) / replace_nonpositive(maximum - minimum)
