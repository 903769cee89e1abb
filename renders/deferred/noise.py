"""Procedural 3-D noise. Each `salt` selects an independent noise field.

The functions that shading calls many times use `jit`, so that they are traced once.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from renders.random import convert_to_uniform
from renders.tracer.vectors import Vec3

CELL_CORNERS = tuple(itertools.product((0, 1), repeat=3))
LACUNARITY = 2.3
"""The ratio of the frequencies of successive octaves."""


class VoronoiCells(NamedTuple):
    """The distances to the two nearest sites, and the nearest one's random value in [0, 1)."""

    nearest_distance: Array
    second_distance: Array
    value: Array


@jax.jit
def hash_lattice_point(x: Array, y: Array, z: Array, *, salt: int) -> Array:
    """Returns a uniform value in [0, 1) for integer-valued coordinates.

    Noise hashes about 150 points per pixel, so this is a cheaper hash than `hash_pcg3d`.
    """
    x, y, z = (coordinate.astype(jnp.int32).astype(jnp.uint32) for coordinate in (x, y, z))
    bits = x * np.uint32(0x8DA6B343) + y * np.uint32(0xD8163841) + z * np.uint32(0xCB1AB31F)
    bits = bits + jnp.uint32(salt) * np.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return convert_to_uniform(bits)


@jax.jit
def evaluate_value_noise(point: Vec3, *, salt: int) -> Array:
    """Interpolates random lattice values in [-1, 1] with smoothstep weights."""
    cell = Vec3(*map(jnp.floor, point))
    upper_weights = [t * t * (3 - 2 * t) for t in point.subtract(cell)]
    total = jnp.zeros_like(point.x)
    for corner in CELL_CORNERS:
        wx, wy, wz = (w if bit else 1 - w for w, bit in zip(upper_weights, corner, strict=True))
        total += wx * wy * wz * hash_lattice_point(*_add_corner(cell, corner), salt=salt)
    # The barrier stops XLA from recomputing the noise in each of its consumers.
    return jax.lax.optimization_barrier(2 * total - 1)


def evaluate_fractal_noise(
    point: Vec3, *, gain: ArrayLike, cycles_per_pixel: ArrayLike, num_octaves: int, salt: int
) -> Array:
    """Sums octaves of value noise, normalised to the variance of one.

    Each octave has `gain` times the amplitude of the last, and fades out as it approaches the
    Nyquist limit. `cycles_per_pixel` is the first octave's frequency in the image.
    """
    total = jnp.zeros_like(point.x)
    total_power, amplitude = jnp.float32(0), jnp.float32(1)
    for octave in range(num_octaves):
        point = _rotate_lattice(point)
        fade = jnp.clip(2 - 2.5 * cycles_per_pixel * LACUNARITY**octave, 0, 1)
        total += amplitude * fade * evaluate_value_noise(point, salt=salt + octave)
        total_power += amplitude**2
        amplitude *= gain
        point = point.scale(LACUNARITY)
    return total * jax.lax.rsqrt(total_power)


def evaluate_voronoi(point: Vec3, *, jitter: ArrayLike, salt: int) -> VoronoiCells:
    """Searches the 8 nearest cells, each with one site up to `jitter / 2` from its centre."""
    base_cell = Vec3(*(jnp.floor(coordinate - 0.5) for coordinate in point))
    nearest_squared = second_squared = jnp.full_like(point.x, 9.0)
    value = jnp.zeros_like(point.x)
    for corner in CELL_CORNERS:
        cell = _add_corner(base_cell, corner)
        # The fractional parts of multiples of one hash serve as further random values.
        uniform = hash_lattice_point(*cell, salt=salt)
        displacement = Vec3(uniform - 0.5, uniform * 61 % 1 - 0.5, uniform * 3721 % 1 - 0.5)
        center = Vec3(*(coordinate + 0.5 for coordinate in cell))
        offset = center.add_scaled(displacement, jitter).subtract(point)
        squared = offset.dot(offset)
        value = jnp.where(squared < nearest_squared, uniform * 977 % 1, value)
        second_squared = jnp.clip(squared, nearest_squared, second_squared)
        nearest_squared = jnp.minimum(nearest_squared, squared)
    cells = VoronoiCells(jnp.sqrt(nearest_squared), jnp.sqrt(second_squared), value)
    return jax.lax.optimization_barrier(cells)


def _add_corner(cell: Vec3, corner: tuple[int, ...]) -> Vec3:
    return Vec3(*(coordinate + bit for coordinate, bit in zip(cell, corner, strict=True)))


def _rotate_lattice(point: Vec3) -> Vec3:
    """Applies a fixed rotation, so that no octave's lattice aligns with a surface's axes."""
    x, y, z = point
    return Vec3(0.8 * y + 0.6 * z, 0.36 * y - 0.8 * x - 0.48 * z, 0.64 * z - 0.6 * x - 0.48 * y)
