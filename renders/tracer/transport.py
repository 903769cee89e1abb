"""Light transport that is independent of materials: primary hits, sky visibility, direct light."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from renders.scene import Light, Scene
from renders.tracer import rays, sampling
from renders.tracer.camera import compute_view_directions
from renders.tracer.intersections import compute_normal
from renders.tracer.settings import TraceSettings
from renders.tracer.vectors import Vec3

MIN_LIGHT_SAMPLES = 32
SHADOW_BIAS = 3e-5
"""Secondary rays start this proportion of the depth above their surface, to avoid self-hits."""


class SurfaceHits(NamedTuple):
    """The first hit of each pixel's ray. For sky pixels, only `ids` is meaningful.

    Attributes:
        ids: 1 + the surface's row index; 0 for the sky.
        depth: The distance from the camera, in scene units.
        local_position: The point in its surface's coordinate frame, in scene units.
        normal: The unit normal in world coordinates, on the camera's side.
        sky_visibility: The cosine-weighted proportion of unoccluded sky rays, before pooling.
        unit_illuminance: Lux from each light, per unit of its intensity.
    """

    ids: Int[Array, "*pixels"]
    depth: Float[Array, "*pixels"]
    local_position: Vec3
    normal: Vec3
    sky_visibility: Float[Array, "*pixels"]
    unit_illuminance: Float[Array, "lights *pixels"]


def trace_pixels(scene: Scene, rows: Array, columns: Array, settings: TraceSettings) -> SurfaceHits:
    """Traces the primary, sky and shadow rays of one tile. The result has no gradient."""
    scene = jax.lax.stop_gradient(scene)
    geometry = rays.build_geometry(scene.surfaces, sort_by_shape=settings.is_vectorized)
    camera_position = Vec3(*scene.camera.position)
    direction = compute_view_directions(scene.camera, rows, columns, settings.size)

    candidates = rays.cull_outside_cones(geometry, camera_position, direction, jnp.zeros(()))
    depth, indices = rays.find_closest_hit(candidates, camera_position, direction)
    depth = jnp.where(indices < 0, 1, depth)
    point = camera_position.add_scaled(direction, depth)

    world_to_unit = geometry.world_to_unit[indices]
    offset = point.subtract(Vec3(*geometry.position[indices].T))
    unit_point = offset.transform(jnp.moveaxis(world_to_unit, 0, 2))
    normal = compute_normal(geometry.shape[indices], unit_point)
    normal = normal.transform(world_to_unit.T).normalize()
    normal = normal.scale(jnp.where(normal.dot(direction) > 0, -1, 1))

    origin = point.add_scaled(normal, SHADOW_BIAS * depth)
    local_directions = sampling.generate_sky_directions(settings.samples, settings.tile_size)
    sky_directions = normal.from_local_frame(*local_directions)
    is_sky_visible = rays.compute_visibility(geometry, origin, sky_directions, jnp.inf)
    light_samples = max(MIN_LIGHT_SAMPLES, settings.samples // 4)

    def compute_illuminance(light: Light) -> Array:
        return _compute_unit_illuminance(geometry, light, origin, normal, light_samples)

    return SurfaceHits(
        ids=indices + 1,
        depth=depth,
        local_position=unit_point.multiply(Vec3(*scene.surfaces.scale[indices].T)),
        normal=normal,
        sky_visibility=is_sky_visible.mean(axis=0, dtype=depth.dtype),
        unit_illuminance=jax.lax.map(compute_illuminance, scene.lights),
    )


def compute_light_offset(light: Light, point: Vec3) -> Vec3:
    """Returns the vector from `point` to a lamp, or the unit vector toward a distant light."""
    return Vec3(*light.position).add_scaled(point, jnp.where(light.distant, 0, -1))


def _compute_unit_illuminance(
    geometry: rays.Geometry, light: Light, origin: Vec3, normal: Vec3, samples: int
) -> Array:
    """Integrates visibility and the cosine of incidence over the cone that `light` subtends."""
    offset = compute_light_offset(light, origin)
    distance = jnp.maximum(jnp.sqrt(offset.dot(offset)), 1.001 * light.radius + 1e-6)
    axis = offset.normalize()
    cone_sine = light.radius / distance
    x, y = (cone_sine * coordinate for coordinate in sampling.generate_disc_points(samples))
    z = jnp.sqrt(jnp.maximum(1 - x * x - y * y, 1e-6))
    direction = axis.from_local_frame(x, y, z)

    culling_tangent = 1.1 * cone_sine * jax.lax.rsqrt(1 - cone_sine**2)
    candidates = rays.cull_outside_cones(geometry, origin, axis, culling_tangent)
    max_distance = jnp.where(light.distant, jnp.inf, distance - light.radius)
    is_visible = rays.compute_visibility(candidates, origin, direction, max_distance)
    weight = jnp.maximum(direction.dot(normal), 0) / z
    return (is_visible * weight).mean(axis=0) / distance**2
