"""Materials evaluated on arrays of points."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from renders.color import LUMINANCE_WEIGHTS
from renders.random import hash_pcg3d
from renders.scene import Material
from renders.textures import MathBackend, evaluate_patterns
from renders.tracer.vectors import Vec3

NEIGHBOR_OFFSETS = np.array(list(itertools.product((-1, 0, 1), repeat=3)), np.int32)


def evaluate_reflectance(material: Material, point: Vec3) -> Float[Array, "points"]:
    """Returns the reflectance at points in their surfaces' frames, one per row of `material`."""
    coordinates = jnp.stack(point, axis=-1) * material.frequency + material.offset

    def evaluate_textures() -> Array:
        x, y, z = jax.lax.stop_gradient(coordinates).T
        backend = MathBackend(jnp.sin, jnp.floor, _compare_less_than, _evaluate_voronoi)
        weights = evaluate_patterns(backend, x, y, z, jax.lax.stop_gradient(material.jitter))
        masked = (jnp.where(material.pattern == key, value, 0) for key, value in weights.items())
        return sum(masked, jnp.zeros_like(x))

    has_textures = material.pattern.any()
    weight = jax.lax.cond(has_textures, evaluate_textures, lambda: jnp.zeros_like(material.low))
    return material.low + (material.high - material.low) * weight


def _compare_less_than(first: Array, second: Array | float) -> Array:
    return (first < second).astype(first.dtype)


def _evaluate_voronoi(x: Array, y: Array, z: Array, jitter: Array) -> tuple[Array, Array]:
    """Reproduces Blender's Voronoi texture, which hashes signed cell indices."""
    cell = Vec3(jnp.floor(x), jnp.floor(y), jnp.floor(z))
    fraction = Vec3(x, y, z).subtract(cell)
    cell_offsets = Vec3(*jnp.asarray(NEIGHBOR_OFFSETS.T[:, :, None]))
    neighbor_cells = (a.astype(jnp.int32) + b for a, b in zip(cell, cell_offsets, strict=True))
    words = hash_pcg3d(*neighbor_cells)
    # One random vector is both the site's position in its cell and its colour.
    sites = Vec3(*((word & 0x7FFFFFFF).astype(x.dtype) / 2.0**31 for word in words))
    site_offsets = cell_offsets.add_scaled(sites, jitter).subtract(fraction)
    squared_distances = site_offsets.dot(site_offsets)
    minimum = squared_distances.min(axis=0)
    site_values = sites.dot(Vec3(*jnp.array(LUMINANCE_WEIGHTS, x.dtype)))
    nearest_value = jnp.where(squared_distances == minimum, site_values, 0).max(axis=0)
    return jnp.sqrt(minimum), nearest_value
