"""The `varied` family: rooms and open floors, with every shape, pattern and kind of light."""

import jax.numpy as jnp
from jax.typing import ArrayLike

from renders import parts
from renders.families.room import (
    NUM_PLANES,
    build_materials,
    build_room_planes,
    build_surfaces,
    select_rows,
)
from renders.random import CounterRng
from renders.scene import Camera, Light, Material, Scene, Shape, Surface
from renders.textures import Pattern

MAX_OBJECTS = 32

# An entry that appears twice has twice the probability. The lists are explicit so that a new
# member of `Shape` or `Pattern` does not change this family.
SHAPES = (
    Shape.CUBE,
    Shape.PLANE,
    Shape.SPHERE,
    Shape.CUBE,
    Shape.TORUS,
    Shape.CYLINDER,
    Shape.CONE,
)
PATTERNS = (
    Pattern.VORONOI,
    Pattern.CLOUDS,
    Pattern.VORONOI,
    Pattern.CHECKER,
    Pattern.STRIPES,
    Pattern.DOTS,
    Pattern.MARBLE,
    Pattern.CLOUDS,
)


def sample_scene(rng: CounterRng) -> Scene:
    """Samples a floor, up to two walls and up to 32 objects, under a sky, a sun and two lamps."""
    objects, camera = _sample_objects_and_camera(rng)
    planes = _sample_planes(rng)
    sun = parts.sun(
        rng.uniform(0, 6) * rng.bernoulli(0.7),
        azimuth_deg=rng.uniform(-30, 120),
        elevation_deg=rng.uniform(15, 88),
        diameter_deg=rng.log_uniform(0.5, 25),
    )
    lights = [sun, _sample_lamp(rng), _sample_lamp(rng)]
    return parts.assemble([*planes, objects], lights, camera, ambient=rng.log_uniform(0.12, 1.2))


def sample_materials(
    rng: CounterRng, count: int, *, texture_probability: ArrayLike, max_frequency: float
) -> Material:
    """Samples `count` materials, with up to `max_frequency` cells per unit before stretching."""
    is_stretched = rng.bernoulli(0.4, (count, 1))
    stretch = jnp.where(is_stretched, rng.log_uniform(0.3, 2, (count, 3)), 1)
    low = rng.uniform(0.03, 0.95, count)
    # Independent reflectances are often similar, so half are taken from the opposite extreme.
    independent = rng.uniform(0.03, 0.95, count)
    opposite = jnp.where(low < 0.5, rng.uniform(0.7, 0.95, count), rng.uniform(0.03, 0.25, count))
    is_textured = rng.bernoulli(texture_probability, count)
    return build_materials(
        pattern=jnp.where(is_textured, rng.choice(PATTERNS, count), Pattern.SOLID),
        low=low,
        high=jnp.where(rng.bernoulli(0.5, count), opposite, independent),
        frequency=rng.log_uniform(max_frequency / 12, max_frequency, (count, 1)) * stretch,
        offset=rng.uniform(0, 64, (count, 3)),
        jitter=jnp.where(rng.bernoulli(0.4, count), 0.0, 1.0),
    )


def _sample_objects_and_camera(rng: CounterRng) -> tuple[Surface, Camera]:
    """The camera is sampled between the objects' poses and materials, in the released order."""
    count = MAX_OBJECTS
    is_present = jnp.arange(count) < rng.uniform(2, count)
    sizes = rng.log_uniform(0.5, 2.2, (count, 1)) * rng.log_uniform(0.7, 1.5)
    is_stretched = rng.bernoulli(0.5, (count, 1))
    sizes = sizes * jnp.where(is_stretched, rng.log_uniform(0.25, 1.7, (count, 3)), 1)
    shapes = rng.choice(SHAPES, count)

    floor_probability = rng.uniform()
    is_on_floor = rng.bernoulli(floor_probability, (count, 1)) & (shapes != Shape.PLANE)[:, None]
    positions = rng.uniform(0, 1, (count, 3)) * jnp.array([7.0, 7.0, 5.0])
    positions = jnp.where(is_on_floor, positions.at[:, 2].set(sizes[:, 2] / 2), positions)
    rotation_mask = jnp.where(is_on_floor, jnp.array([0.0, 0.0, 1.0]), 1)
    angles_deg = rng.uniform(0, 360, (count, 3)) * rotation_mask

    camera = _sample_camera(rng)
    camera_distances = jnp.linalg.norm(positions - camera.position, axis=1)
    has_clearance = camera_distances > jnp.linalg.norm(sizes, axis=1) / 2 + 1
    shapes = jnp.where(is_present & has_clearance, shapes, Shape.NONE)
    texture_probability = rng.uniform(0.1, 0.9)
    materials = sample_materials(
        rng, count, texture_probability=texture_probability, max_frequency=8.0
    )
    return build_surfaces(shapes, materials, positions, sizes, angles_deg), camera


def _sample_camera(rng: CounterRng) -> Camera:
    target = rng.uniform(0, 1, 3) * jnp.array([4.0, 4.0, 2.0])
    distance = rng.uniform(7, 16)
    direction = parts.direction(azimuth_deg=rng.uniform(5, 85), elevation_deg=rng.uniform(5, 65))
    position = target + distance * direction
    return parts.camera(position, target=target, field_of_view_deg=rng.uniform(25, 65))


def _sample_planes(rng: CounterRng) -> list[Surface]:
    materials = sample_materials(rng, NUM_PLANES, texture_probability=0.5, max_frequency=3.0)
    wall_angles_deg = rng.uniform(-25, 3), rng.uniform(-3, 25)
    wall_sizes = [(60.0, rng.log_uniform(12, 40), 1.0) for _ in range(2)]
    floor, *walls = build_room_planes(
        [select_rows(materials, row) for row in range(NUM_PLANES)],
        wall_angles_deg,
        [400.0, *wall_sizes],
    )
    walls = [wall._replace(shape=wall.shape * rng.bernoulli(0.8)) for wall in walls]
    return [floor, *walls]


def _sample_lamp(rng: CounterRng) -> Light:
    intensity = rng.log_uniform(15, 200) * rng.bernoulli(0.45)
    position = rng.uniform(0, 1, 3) * jnp.array([10.0, 10.0, 6.0]) + jnp.array([1.5, 1.5, 3.5])
    return parts.lamp(intensity, position=position, radius=rng.log_uniform(0.05, 1.0))
