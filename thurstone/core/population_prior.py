"""A population of scale values with an unknown width and shape, in non-centred form.

Standard normal variables become scale values by the sinh-arcsinh transform (Jones and Pewsey
2009), whose two parameters give skewed, flat and heavy-tailed populations.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from thurstone.core.arrays import Position
from thurstone.core.terms.base import NormalVariable

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(16)


def declare_population_variables(num_stimuli: int) -> dict[str, NormalVariable]:
    """Declares the variables that replace the scale values in a position."""
    return {
        "scale_z": NormalVariable(0, 1, shape=(num_stimuli,)),
        "log_scale_sd": NormalVariable(0, 1.5),
        "skewness": NormalVariable(0, 0.6),
        "log_tail_weight": NormalVariable(-0.2, 0.5),
    }


def compute_population_scale(position: Position) -> Float[Array, " stimuli"]:
    """Computes uncentred scale values, in JNDs."""
    tail_weight = jnp.exp(position["log_tail_weight"])

    def transform(z: Array) -> Array:
        return jnp.sinh(tail_weight * jnp.arcsinh(z) + position["skewness"])

    z = position["scale_z"]
    weights = jnp.asarray(_WEIGHTS / _WEIGHTS.sum(), z.dtype)
    nodes = transform(jnp.asarray(_NODES, z.dtype))
    mean = (weights * nodes).sum()
    sd = jnp.sqrt((weights * (nodes - mean) ** 2).sum())
    return jnp.exp(position["log_scale_sd"]) * transform(z) / sd
