"""The G-buffers of the `sculpted` family: one sculpture above a floor, by sphere tracing."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from renders import parts
from renders.deferred.filters import Image
from renders.deferred.gbuffer import GBuffer
from renders.deferred.sculptures import (
    SCULPTURE_RADIUS,
    Sculpture,
    compute_distance,
    sample_sculpture,
)
from renders.families import SceneKey
from renders.families.room import NUM_PLANES
from renders.random import CounterRng
from renders.scene import Camera, Light
from renders.tracer.camera import compute_view_directions
from renders.tracer.vectors import Vec3

NUM_LIGHTS = 3
NUM_PRIMARY_STEPS = 64
NUM_SHADOW_STEPS = 28
NUM_SKY_SAMPLES = 20
STEP_FRACTION = 0.7
"""Of the distance estimate, which the warps make too large in places."""
MIN_STEP = 0.03
"""Keeps a ray that grazes one part from stalling before it reaches the next."""
BOUNDING_RADIUS = 1.3 * SCULPTURE_RADIUS
FLOOR_RADIUS = 4 * SCULPTURE_RADIUS
FLOOR_ID, SCULPTURE_ID = 1, NUM_PLANES + 1
HIT_DISTANCE = 0.02
NORMAL_STEP = 2e-3
TETRAHEDRON = np.array([[1, -1, -1], [-1, -1, 1], [-1, 1, -1], [1, 1, 1]], np.float32)


@jax.jit
def sample_sculpted_view(key: SceneKey) -> tuple[Sculpture, Array, Camera, Light]:
    """Returns the scene arguments of `trace_sculpture`."""
    rng = key.create_rng()
    sculpture = sample_sculpture(rng)
    azimuth_deg = rng.uniform(0, 360)
    floor_height = -SCULPTURE_RADIUS * rng.uniform(0.45, 0.8)
    camera, lights = _sample_camera(rng, azimuth_deg), _sample_lights(rng, azimuth_deg)
    return sculpture, floor_height, camera, lights


@functools.partial(jax.jit, static_argnums=4)
def trace_sculpture(
    sculpture: Sculpture, floor_height: Array, camera: Camera, lights: Light, size: int
) -> GBuffer:
    """Traces `sculpture` under distant `lights`. Its parts have consecutive surface ids."""
    rows, columns = jnp.indices((size, size), jnp.float32) + 0.5
    origin = Vec3(*camera.position)
    direction = compute_view_directions(camera, rows, columns, size)
    sculpture_depth = _march_to_surface(sculpture, origin, direction)
    point = origin.add_scaled(direction, sculpture_depth)
    distance, part_indices, normal = _sample_field(sculpture, point)

    floor_depth = (floor_height - origin.z) / jnp.minimum(direction.z, -1e-6)
    floor_point = origin.add_scaled(direction, floor_depth)
    is_sculpture = (distance < HIT_DISTANCE) & (sculpture_depth < floor_depth)
    is_floor = ~is_sculpture & (floor_point.dot(floor_point) < FLOOR_RADIUS**2)
    center_depth = jnp.sqrt(origin.dot(origin))
    depth = jnp.where(is_sculpture, sculpture_depth, jnp.where(is_floor, floor_depth, center_depth))
    point = origin.add_scaled(direction, depth)
    other_normal = jnp.where(is_floor, jnp.eye(3)[2, :, None, None], -jnp.stack(direction))
    normal = Vec3(*jnp.where(is_sculpture, jnp.stack(normal), other_normal))

    illuminate = functools.partial(_compute_illuminance, sculpture, point, normal)
    other_ids = FLOOR_ID * is_floor
    # Patterns are printed along z, so that axis faces the camera.
    local_position = point.transform(camera.compute_axes())
    visibility = _compute_sky_visibility(sculpture, floor_height, point, normal)
    return GBuffer(
        object_ids=jnp.where(is_sculpture, SCULPTURE_ID, other_ids).astype(jnp.int8),
        surface_ids=jnp.where(is_sculpture, SCULPTURE_ID + part_indices, other_ids).astype("int8"),
        depth=depth.astype(jnp.float16),
        local_position=jnp.stack(local_position),
        normal=jnp.stack(normal).astype(jnp.float16),
        sky_visibility=visibility.astype(jnp.float16),
        illuminance=jax.lax.map(illuminate, lights).astype(jnp.float16),
        lights=lights,
        camera=camera,
        is_single_object=jnp.asarray(True),
    )


def _sample_camera(rng: CounterRng, azimuth_deg: Array) -> Camera:
    distance = SCULPTURE_RADIUS * rng.log_uniform(3, 8)
    position = distance * parts.direction(azimuth_deg, rng.uniform(0, 55))
    half_width = SCULPTURE_RADIUS * rng.uniform(0.7, 1.1)
    field_of_view_deg = jnp.rad2deg(2 * jnp.arctan(half_width / distance))
    return parts.camera(position, field_of_view_deg=field_of_view_deg)


def _sample_lights(rng: CounterRng, camera_azimuth_deg: Array) -> Light:
    def build_light(azimuth_deg: Array, elevation_deg: Array, diameter_deg: Array) -> Light:
        return parts.sun(
            1.0, azimuth_deg=azimuth_deg, elevation_deg=elevation_deg, diameter_deg=diameter_deg
        )

    return jax.vmap(build_light)(
        camera_azimuth_deg + rng.uniform(-100, 100, NUM_LIGHTS),
        rng.uniform(3, 70, NUM_LIGHTS),
        rng.log_uniform(2, 50, NUM_LIGHTS),
    )


def _march_to_surface(sculpture: Sculpture, origin: Vec3, direction: Vec3) -> Image:
    """Returns each ray's depth at the surface, or beyond the sculpture if it misses."""
    center_depth = jnp.sqrt(origin.dot(origin))

    def advance_rays(_: Array, depth: Image) -> Image:
        distance, _ = compute_distance(sculpture, origin.add_scaled(direction, depth))
        step = jnp.maximum(STEP_FRACTION * distance, MIN_STEP)
        step = jnp.where(distance < NORMAL_STEP, STEP_FRACTION * distance, step)
        return jnp.minimum(depth + step, center_depth + 2 * BOUNDING_RADIUS)

    start_depth = jnp.full_like(direction.x, center_depth - BOUNDING_RADIUS)
    return jax.lax.fori_loop(0, NUM_PRIMARY_STEPS, advance_rays, start_depth)


def _sample_field(sculpture: Sculpture, point: Vec3) -> tuple[Image, Array, Vec3]:
    """Returns the distance, the nearest part and the normal, from four samples about `point`."""

    def sample_corner(corner: Array) -> tuple[Image, Array]:
        return compute_distance(sculpture, point.add_scaled(Vec3(*corner), NORMAL_STEP))

    distances, part_indices = jax.lax.map(sample_corner, TETRAHEDRON)
    gradient = (TETRAHEDRON[:, :, None, None] * distances[:, None]).sum(axis=0)
    return distances.mean(axis=0), part_indices[0], Vec3(*gradient).normalize()


def _compute_illuminance(sculpture: Sculpture, point: Vec3, normal: Vec3, light: Light) -> Image:
    """Estimates the penumbra from the least angle by which the shadow ray clears the surface."""
    direction = Vec3(*light.position)
    origin = point.add_scaled(normal, HIT_DISTANCE)

    def advance_rays(_: Array, state: tuple[Image, Image]) -> tuple[Image, Image]:
        length, clearance = state
        distance, _ = compute_distance(sculpture, origin.add_scaled(direction, length))
        step = jnp.clip(jnp.abs(distance), 0.01 + 0.08 * length, 1)
        return length + step, jnp.minimum(clearance, distance / length)

    start = jnp.full_like(point.x, 0.03), jnp.ones_like(point.x)
    _, clearance = jax.lax.fori_loop(0, NUM_SHADOW_STEPS, advance_rays, start)
    visible_fraction = jnp.clip(0.5 + 0.5 * clearance / light.radius, 0, 1)
    visibility = visible_fraction**2 * (3 - 2 * visible_fraction)
    return visibility * jnp.maximum(normal.dot(direction), 0)


def _compute_sky_visibility(
    sculpture: Sculpture, floor_height: Array, point: Vec3, normal: Vec3
) -> Image:
    """Averages the free distance at points above the surface, relative to that above a plane."""
    offsets = np.tile(0.4 * TETRAHEDRON, (NUM_SKY_SAMPLES // len(TETRAHEDRON), 1))
    lengths = np.geomspace(0.08, 1.8, NUM_SKY_SAMPLES, dtype=np.float32)

    def add_sample(total: Image, sample: tuple[Array, ...]) -> tuple[Image, None]:
        offset, length = sample
        direction = normal.add_scaled(Vec3(*offset), 1).normalize()
        sample_point = point.add_scaled(direction, length)
        distance, _ = compute_distance(sculpture, sample_point)
        distance = jnp.minimum(distance, sample_point.z - floor_height)
        return total + jnp.clip(distance / (length * direction.dot(normal)), 0, 1), None

    total, _ = jax.lax.scan(add_sample, jnp.zeros_like(point.x), (offsets, lengths))
    return total / NUM_SKY_SAMPLES
