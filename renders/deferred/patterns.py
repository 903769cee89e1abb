"""Random texture patterns, with parameters that differ from material to material."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Int

from renders.deferred.noise import (
    VoronoiCells,
    evaluate_fractal_noise,
    evaluate_voronoi,
    hash_lattice_point,
)
from renders.deferred.views import NUM_SURFACES
from renders.random import CounterRng
from renders.tracer.vectors import Vec3

NUM_MATERIALS = NUM_SURFACES + 1


class MaterialRng:
    """Samples one value per material, and returns the image of each pixel's value."""

    def __init__(self, rng: CounterRng, material_ids: Int[Array, "size size"]) -> None:
        self._rng = rng
        self._material_ids = material_ids

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Array:
        return self._gather_values(self._rng.uniform(low, high, NUM_MATERIALS))

    def log_uniform(self, low: float, high: float) -> Array:
        return self._gather_values(self._rng.log_uniform(low, high, NUM_MATERIALS))

    def bernoulli(self, probability: ArrayLike) -> Array:
        return self.uniform() < probability

    def _gather_values(self, values: Array) -> Array:
        # The barrier keeps the arithmetic on `values` out of the per-pixel loop.
        values = jax.lax.optimization_barrier(values)
        return values.at[self._material_ids].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )


class TextureSpace(NamedTuple):
    """Per-pixel inputs that all of a material's layers share.

    Attributes:
        position: The point in its surface's coordinate frame, in scene units.
        footprint: The width of the pixel on the surface, in scene units.
        base_frequency: Scales all frequencies, so that close-ups get finer textures.
        is_anisotropic: Whether the material's frequencies differ between axes.
    """

    position: Vec3
    footprint: Array
    base_frequency: Array
    is_anisotropic: Array


class Texture(NamedTuple):
    """A pattern's image, and the fields from which a bump map can be aligned with it.

    Attributes:
        weight: In [0, 1]; interpolates the material's two reflectances.
        frequency: Cells per scene unit.
        groove_height: In cells; 0 on the Voronoi boundaries, and constant far from them.
        threshold: The pattern's random level, in [-0.4, 0.4].
    """

    weight: Array
    frequency: Array
    groove_height: Array
    threshold: Array


class _PatternInputs(NamedTuple):
    point: Vec3
    axis_distance: Array
    noise: Array
    cells: VoronoiCells
    frequency: Array
    threshold: Array
    line_width: Array
    sharpness: Array
    is_staggered: Array


def scale_position(
    rng: MaterialRng, space: TextureSpace, frequency: Array, min_stretch: float, max_stretch: float
) -> Vec3:
    """Multiplies positions by `frequency`, and by a random factor per axis if anisotropic."""
    stretches = (rng.log_uniform(min_stretch, max_stretch) for _ in range(3))
    stretch = Vec3(*(jnp.where(space.is_anisotropic, factor, 1) for factor in stretches))
    return space.position.scale(frequency).multiply(stretch)


def translate_randomly(rng: MaterialRng | CounterRng, point: Vec3) -> Vec3:
    """Moves `point` to a random region of the noise lattice."""
    return Vec3(*(coordinate + rng.uniform(0, 50) for coordinate in point))


def sample_texture(rng: MaterialRng, space: TextureSpace) -> Texture:
    """Samples each material's pattern, frequency and domain warp."""
    frequency = space.base_frequency * rng.log_uniform(0.25, 7)
    point = translate_randomly(rng, scale_position(rng, space, frequency, 0.15, 2))
    noise = evaluate_fractal_noise(
        point,
        gain=rng.uniform(0.25, 0.9),
        cycles_per_pixel=frequency * space.footprint,
        num_octaves=4,
        salt=0,
    )
    warp = rng.bernoulli(0.35) * rng.log_uniform(0.05, 1.5) * noise
    point = Vec3(point.x + warp, point.y - 0.7 * warp, point.z + warp)
    cells = evaluate_voronoi(point, jitter=0.9 * rng.bernoulli(0.75), salt=40)
    inputs = _PatternInputs(
        point=point,
        axis_distance=jnp.hypot(space.position.x, space.position.y) * frequency,
        noise=noise,
        cells=cells,
        frequency=frequency,
        threshold=rng.uniform(-0.4, 0.4),
        line_width=rng.log_uniform(0.025, 0.2),
        sharpness=rng.log_uniform(1, 60),
        is_staggered=rng.bernoulli(0.7),
    )
    patterns = _evaluate_patterns(inputs)
    pattern_index = rng.uniform(0, len(patterns)).astype(jnp.int32)
    weight = jnp.zeros_like(noise)
    for index, pattern in enumerate(patterns):
        weight = jnp.where(pattern_index == index, pattern, weight)
    boundary_distance = cells.second_distance - cells.nearest_distance
    groove_height = jnp.minimum(boundary_distance, 2 * inputs.line_width)
    return Texture(weight, frequency, groove_height, inputs.threshold)


def _evaluate_patterns(inputs: _PatternInputs) -> list[Array]:
    """Returns equally probable patterns. One that is listed twice has twice the probability."""
    x, y, z = inputs.point
    noise, cells = inputs.noise, inputs.cells
    threshold, line_width = inputs.threshold, inputs.line_width

    def apply_soft_threshold(value: Array) -> Array:
        return 0.5 + 0.5 * jnp.tanh(inputs.sharpness * value) / jnp.tanh(inputs.sharpness)

    clouds = jnp.clip(0.5 + 0.9 * noise, 0, 1)
    blobs = apply_soft_threshold(noise - threshold)
    band_index = jnp.floor(4 * noise)
    material_hash = jnp.floor(99 * inputs.frequency)
    bands = hash_lattice_point(band_index, material_hash, jnp.zeros_like(x), salt=42)
    contours = jnp.abs(noise - threshold / 2) < line_width / 2

    is_dot = cells.nearest_distance < 0.4 + 0.5 * threshold
    dots = is_dot * (0.4 + 0.6 * cells.value)
    is_crack = cells.second_distance - cells.nearest_distance < line_width
    cracks = jnp.where(is_crack, 1, 0.3 * cells.value)
    radial_gradients = jnp.clip(1.3 * cells.nearest_distance, 0, 1)

    checker = (jnp.floor(x) + jnp.floor(y) + jnp.floor(z)) % 2
    stripes = apply_soft_threshold(jnp.sin(4 * (x + threshold * y)) - threshold)
    rings = apply_soft_threshold(jnp.sin(5 * inputs.axis_distance + 4 * noise))
    first_wave = jnp.sin(3 * x + 2 * jnp.cos(2.3 * y + jnp.sin(3.1 * z)))
    second_wave = jnp.cos(2.7 * y - jnp.sin(2 * x))
    waves = apply_soft_threshold(first_wave * second_wave)

    brick_row, brick_layer = jnp.floor(2 * y), jnp.floor(2 * z)
    brick_x = x + 0.5 * (brick_row + brick_layer) * inputs.is_staggered
    tiles = hash_lattice_point(jnp.floor(brick_x), brick_row, brick_layer, salt=41)
    is_mortar = (brick_x % 1 < line_width / 2) | (2 * y % 1 < line_width)
    bricks = jnp.where(is_mortar, 1, tiles * (0.4 + threshold))

    noise_patterns = [clouds, clouds, blobs, blobs, bands, contours]
    cell_patterns = [cells.value, dots, cracks, radial_gradients]
    return [*noise_patterns, *cell_patterns, checker, stripes, rings, waves, tiles, bricks]
