"""The G-buffer: the per-pixel geometry and visibility that shading reuses."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from renders.scene import Camera, Light, Scene
from renders.tracer.sampling import pool_sky_visibility
from renders.tracer.scheduling import map_tiles
from renders.tracer.settings import TraceSettings
from renders.tracer.transport import trace_pixels

MAX_ILLUMINANCE = 50
"""Bounds the relative illuminance next to a lamp, which would otherwise overflow float16."""


class GBuffer(NamedTuple):
    """A pytree of the geometry and visibility of one view, at 30 bytes per pixel.

    Where `surface_ids` is 0, the other images are finite but meaningless.

    Attributes:
        object_ids: int8. 0 for the sky, 1 to 3 for the floor and walls. The components of a
            compound object share one id.
        surface_ids: int8. 1 + the surface's row index; 0 for the sky.
        depth: float16. The distance from the camera, in scene units.
        local_position: float32. The point in its surface's coordinate frame, in scene units.
        normal: float16. The unit normal in world coordinates.
        sky_visibility: float16. The cosine-weighted proportion of the sky that is unoccluded.
        illuminance: float16. From each light, including its shadows, relative to its unoccluded
            illuminance at the camera's target.
        lights: The scene's lights.
        camera: The scene's camera.
        is_single_object: Whether to favour the paint and studio lighting of an object's photograph.

    Example:
        >>> gbuffer = renders.render_gbuffer("train", 0, 17, size=96)
        >>> is_sky = gbuffer.surface_ids == 0
    """

    object_ids: Int[Array, "size size"]
    surface_ids: Int[Array, "size size"]
    depth: Float[Array, "size size"]
    local_position: Float[Array, "3 size size"]
    normal: Float[Array, "3 size size"]
    sky_visibility: Float[Array, "size size"]
    illuminance: Float[Array, "lights size size"]
    lights: Light
    camera: Camera
    is_single_object: Bool[Array, ""]


def get_gbuffer_size(image_size: int) -> int:
    """Returns the G-buffer side that lets `shade_gbuffer` crop and antialias without upsampling.

    Args:
        image_size: The side of the shaded images, in pixels.

    Returns:
        1.5 times `image_size`, rounded down.

    Example:
        >>> renders.get_gbuffer_size(256)
        384
    """
    return image_size * 3 // 2


@functools.partial(jax.jit, static_argnums=2)
def trace_gbuffer(
    scene: Scene, object_ids: Int[Array, "surfaces"], settings: TraceSettings
) -> GBuffer:
    """Traces the G-buffer of `scene`, whose surfaces belong to the objects `object_ids`."""
    hits = map_tiles(functools.partial(trace_pixels, scene, settings=settings), settings)
    visibility = pool_sky_visibility(hits.sky_visibility, hits.ids, hits.normal, settings.samples)
    lights = scene.lights
    squared_distances = jnp.sum((lights.position - scene.camera.target) ** 2, axis=1)
    intensities = jnp.where(lights.distant, 1, squared_distances)
    illuminance = jnp.minimum(intensities[:, None, None] * hits.unit_illuminance, MAX_ILLUMINANCE)
    return GBuffer(
        object_ids=jnp.where(hits.ids > 0, object_ids[hits.ids - 1], 0).astype(jnp.int8),
        surface_ids=hits.ids.astype(jnp.int8),
        depth=hits.depth.astype(jnp.float16),
        local_position=jnp.stack(hits.local_position),
        normal=jnp.stack(hits.normal).astype(jnp.float16),
        sky_visibility=visibility.astype(jnp.float16),
        illuminance=illuminance.astype(jnp.float16),
        lights=lights,
        camera=scene.camera,
        is_single_object=jnp.asarray(False),
    )
