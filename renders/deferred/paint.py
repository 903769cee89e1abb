"""Paint and print over a material: patches, polygons, pen strokes and glyphs."""

import jax.numpy as jnp
from jaxtyping import Array

from renders.deferred.filters import Image
from renders.deferred.noise import evaluate_fractal_noise, evaluate_voronoi, hash_lattice_point
from renders.deferred.patterns import MaterialRng, TextureSpace, scale_position, translate_randomly


def sample_paint_layers(rng: MaterialRng, space: TextureSpace, is_painted: Array) -> list[Image]:
    """Returns each layer's opacity in [0, 1], from the lowest layer up."""
    edge_width = space.footprint * rng.log_uniform(0.8, 4)
    patch_distance = _sample_patch_distance(rng, space)
    # Airbrushed paint and natural pigment have soft edges.
    soft_width = rng.log_uniform(0.05, 2) / space.base_frequency
    patch_edge_width = jnp.where(rng.bernoulli(0.25), soft_width, edge_width)
    layers = [
        (0.6, _compute_opacity(patch_distance, patch_edge_width)),
        (0.3, _compute_opacity(_sample_polygon_distance(rng, space), edge_width)),
        (0.3, _compute_opacity(_sample_stroke_distance(rng, space), edge_width)),
        (0.2, _compute_opacity(_sample_glyph_distance(rng, space), edge_width)),
    ]
    return [(is_painted & rng.bernoulli(probability)) * opacity for probability, opacity in layers]


def _compute_opacity(signed_distance: Image, edge_width: Image) -> Image:
    fraction = jnp.clip(0.5 - signed_distance / edge_width, 0, 1)
    return fraction**2 * (3 - 2 * fraction)


def _sample_noise(rng: MaterialRng, space: TextureSpace, frequency: Array, salt: int) -> Image:
    point = translate_randomly(rng, scale_position(rng, space, frequency, 0.4, 1.5))
    return evaluate_fractal_noise(
        point,
        gain=rng.log_uniform(0.05, 0.5),
        cycles_per_pixel=frequency * space.footprint,
        num_octaves=2,
        salt=salt,
    )


def _sample_patch_distance(rng: MaterialRng, space: TextureSpace) -> Image:
    frequency = space.base_frequency * rng.log_uniform(0.15, 1.5)
    return (rng.uniform(-0.25, 0.45) - _sample_noise(rng, space, frequency, 10)) / frequency


def _sample_polygon_distance(rng: MaterialRng, space: TextureSpace) -> Image:
    """Selects some Voronoi cells, and shrinks each to a polygon, a disc or their intersection."""
    frequency = space.base_frequency * rng.log_uniform(0.2, 1.5)
    point = translate_randomly(rng, scale_position(rng, space, frequency, 0.4, 1.5))
    cells = evaluate_voronoi(point, jitter=0.9, salt=12)
    margin = rng.log_uniform(0.02, 0.3)
    polygon = (margin + cells.nearest_distance - cells.second_distance) / 2
    distance = jnp.maximum(polygon, cells.nearest_distance - rng.uniform(0.3, 1.3))
    return jnp.where(cells.value < rng.uniform(0.2, 1.2), distance, 1) / frequency


def _sample_stroke_distance(rng: MaterialRng, space: TextureSpace) -> Image:
    """Draws the contours of two noise fields, each interrupted where the other is low."""
    frequency = space.base_frequency * rng.log_uniform(0.3, 2)
    first, second = (_sample_noise(rng, space, frequency, salt) for salt in (14, 16))
    half_width, level = rng.log_uniform(0.012, 0.1), rng.uniform(-0.6, 0.25)
    first_stroke = jnp.maximum(jnp.abs(first - 0.1) - half_width, level - second)
    second_stroke = jnp.maximum(jnp.abs(second + 0.1) - half_width, level - first)
    return jnp.minimum(first_stroke, second_stroke) / frequency


def _sample_glyph_distance(rng: MaterialRng, space: TextureSpace) -> Image:
    """Prints lines of words along z. A glyph is a random subset of six strokes."""
    frequency = space.base_frequency * rng.log_uniform(0.6, 3.5)
    x, y, z = space.position.scale(frequency)
    shear = rng.uniform(-0.4, 0.4)
    x, y = 1.3 * (x + shear * y + 0.4 * z), y - shear * x + 0.2 * z
    column, row = jnp.floor(x), jnp.floor(y)
    u, v = x - column - 0.5, y - row - 0.5
    font = jnp.floor(rng.uniform(0, 1000))
    bits = (4096 * hash_lattice_point(column, row, font, salt=18)).astype(jnp.int32)

    ring = jnp.abs(jnp.sqrt(u * u + v * v) - 0.28)
    strokes = [
        jnp.abs(u + 0.28),
        jnp.abs(v - 0.28 * ((bits >> 6) % 3 - 1)),
        0.7 * jnp.abs(u - v),
        0.9 * jnp.abs(u + 0.5 * v - 0.14),
        jnp.maximum(ring, -u),
        jnp.maximum(ring, u),
    ]
    distance = jnp.ones_like(u)
    for index, stroke in enumerate(strokes):
        distance = jnp.where((bits >> index) & 1, jnp.minimum(distance, stroke), distance)
    distance = jnp.maximum(distance, jnp.maximum(jnp.abs(u), jnp.abs(v)) - 0.28)
    word = hash_lattice_point(jnp.floor(column / 6), row, font, salt=19)
    is_printed = word < rng.uniform(0.2, 0.9)
    return jnp.where(is_printed, distance - rng.uniform(0.03, 0.11), 1) / frequency
