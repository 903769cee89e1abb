"""The estimate of a trained network, as both validation and evaluation score it."""

from collections.abc import Callable

import jax.numpy as jnp

from irnet_jax.networks.layers import Images


def predict_reflectance(network: Callable[[Images], Images], luminance: Images) -> Images:
    """Returns the output of `network` for non-negative luminance, clipped to [0, 1]."""
    return jnp.clip(network(jnp.maximum(luminance, 0)), 0, 1)
