"""The `paper` family: the training scenes of Murray et al. (2022)."""

import jax.numpy as jnp

from renders import parts
from renders.families.room import NUM_PLANES, build_materials, build_room_planes, build_surfaces
from renders.random import CounterRng
from renders.scene import Camera, Scene, Shape, Surface
from renders.textures import Pattern

NUM_OBJECTS = 20


def sample_scene(rng: CounterRng) -> Scene:
    """Samples spheres, cubes and tori in a room's corner, lit by a sun and the sky."""
    objects = _sample_objects(rng)
    plane_reflectances = rng.uniform(0.1, 0.9, NUM_PLANES)
    # The walls meet at 80 to 100 degrees.
    wall_angles_deg = rng.uniform(-5, 5), rng.uniform(-5, 5)
    planes = build_room_planes(list(plane_reflectances), wall_angles_deg)
    sun = parts.sun(
        rng.uniform(0, 6),
        azimuth_deg=rng.uniform(30, 60),
        elevation_deg=rng.uniform(50, 80),
        diameter_deg=rng.uniform(2, 5),
    )
    return parts.assemble([*planes, objects], [sun], _sample_camera(rng), ambient=0.5)


def _sample_objects(rng: CounterRng) -> Surface:
    is_textured = rng.bernoulli(0.5, NUM_OBJECTS)
    solid_reflectance = rng.uniform(0.1, 0.9, NUM_OBJECTS)
    materials = build_materials(
        pattern=jnp.where(is_textured, Pattern.VORONOI, Pattern.SOLID),
        low=jnp.where(is_textured, 0.1, solid_reflectance),
        high=jnp.full(NUM_OBJECTS, 0.9),
        frequency=rng.uniform(1, 10, NUM_OBJECTS),
        offset=rng.uniform(0, 64, (NUM_OBJECTS, 3)),
        jitter=jnp.ones(NUM_OBJECTS),
    )
    return build_surfaces(
        shape=rng.choice([Shape.SPHERE, Shape.CUBE, Shape.TORUS], NUM_OBJECTS),
        material=materials,
        position=rng.uniform(0, 6, (NUM_OBJECTS, 3)),
        size=rng.uniform(0.4, 1.9, NUM_OBJECTS),
        angles_deg=rng.uniform(0, 360, (NUM_OBJECTS, 3)),
    )


def _sample_camera(rng: CounterRng) -> Camera:
    direction = parts.direction(azimuth_deg=rng.uniform(30, 60), elevation_deg=rng.uniform(10, 40))
    camera = parts.camera(14 * direction)
    right, up, _ = camera.compute_axes()
    target = rng.uniform(-0.5, 0.5) * right + rng.uniform(-0.5, 0.5) * up
    return camera._replace(target=target)
