"""Array operations that the classical models share."""

import jax.numpy as jnp
from jaxtyping import Array

from irnet_jax.metrics import IMAGE_AXES, Images


def subtract_mean(images: Images) -> Images:
    """Subtracts each image's mean. A constant image gives exactly 0, despite rounding."""
    offsets = images - images[..., :1, :1]
    return offsets - offsets.mean(IMAGE_AXES, keepdims=True)


def replace_nonpositive(divisor: Array) -> Array:
    """Replaces values that are not positive with 1, so that 0 / 0 gives 0 and a finite gradient."""
    return jnp.where(divisor > 0, divisor, 1)
