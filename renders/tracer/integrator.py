"""Combines materials and light transport into a scene's images."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from renders.errors import RenderError
from renders.scene import GeometryRender, Render, Scene
from renders.tracer.camera import compute_view_directions
from renders.tracer.materials import evaluate_reflectance
from renders.tracer.sampling import pool_sky_visibility
from renders.tracer.scheduling import map_batch, map_tiles
from renders.tracer.settings import TraceSettings, resolve_settings
from renders.tracer.transport import trace_pixels
from renders.tracer.vectors import Vec3


def trace(
    scene: Scene, *, size: int = 256, samples: int | None = None, tile: int | None = None
) -> Render:
    """Renders one scene with the JAX engine. Works under `jit`, `vmap` and `grad`.

    The result is differentiable in the reflectances and in the intensities of the sky and the
    lights. Gradients with respect to geometry are 0. Unlike `render`, this does not validate the
    scene's values.

    Args:
        scene: A scene with no meshes and no interreflections, and a camera outside every solid.
        size: The image's side in pixels, in [8, 2048].
        samples: Sky rays per pixel, in [1, 4096]. The default is 32, or 128 up to size 180. Below
            512, neighbouring pixels pool their rays.
        tile: The side of the tiles that are traced sequentially, a multiple of 8. It affects only
            speed and memory.

    Returns:
        JAX arrays of shape [size, size].

    Raises:
        RenderError: If an argument is out of range, or the scene requires the Blender engine.

    Example:
        >>> def compute_mean_luminance(lux):
        ...     return renders.trace(renders.probe(illuminance=lux), size=32).luminance.mean()
        >>> slope = jax.grad(compute_mean_luminance)(1.0)
    """
    return _trace_scene(scene, resolve_settings(size, samples, tile))


def trace_batch(scenes: Scene, *, size: int = 256, samples: int | None = None) -> Render:
    """Applies `trace` to a batch of scenes. On a CPU this is faster than `vmap`.

    Args:
        scenes: Scenes stacked along a leading axis.
        size: The image's side in pixels, in [8, 2048].
        samples: Sky rays per pixel, as for `trace`.

    Returns:
        JAX arrays of shape [batch, size, size].

    Raises:
        RenderError: If an argument is out of range, or the scenes require the Blender engine.

    Example:
        >>> scenes = jax.vmap(renders.probe)(jnp.array([0.2, 0.4]))
        >>> images = renders.trace_batch(scenes, size=32)
    """
    return _trace_scenes(scenes, resolve_settings(size, samples))


def trace_geometry(scene: Scene, *, size: int = 256) -> GeometryRender:
    """Renders depth and normals with the JAX engine. Works under `jit` and `vmap`.

    Args:
        scene: A scene with no meshes, and a camera outside every solid.
        size: The image's side in pixels, in [8, 2048].

    Returns:
        JAX arrays, whose gradients are 0.

    Raises:
        RenderError: If `size` is out of range, or the scene has meshes.

    Example:
        >>> depth = renders.trace_geometry(renders.probe(), size=32).depth
    """
    return _trace_geometry(dataclasses.replace(scene, bounces=0), resolve_settings(size, 1))


@functools.partial(jax.jit, static_argnums=1)
def _trace_geometry(scene: Scene, settings: TraceSettings) -> GeometryRender:
    _check_supported(scene)
    camera = jax.lax.stop_gradient(scene.camera)
    forward = Vec3(*camera.compute_axes()[2])

    def find_surfaces(rows: Array, columns: Array) -> tuple[Array, Array, Vec3]:
        # XLA removes the sky and shadow rays, whose results are unused.
        hits = trace_pixels(scene, rows, columns, settings)
        direction = compute_view_directions(camera, rows, columns, settings.size)
        return hits.ids, hits.depth * direction.dot(forward), hits.normal

    ids, depth, normal = map_tiles(find_surfaces, settings)
    normals = jnp.where(ids[..., None] > 0, jnp.stack(normal, axis=-1), 0)
    return GeometryRender(depth=jnp.where(ids > 0, depth, 0), normals=normals, ids=ids)


@functools.partial(jax.jit, static_argnums=1)
def _trace_scenes(scenes: Scene, settings: TraceSettings) -> Render:
    return map_batch(lambda scene: _trace_scene(scene, settings), scenes)


def _check_supported(scene: Scene) -> None:
    if scene.meshes or scene.bounces:
        raise RenderError(
            f"The JAX engine requires a scene with no meshes and bounces=0, got "
            f"{len(scene.meshes)} meshes and bounces={scene.bounces}. Use the Blender engine.",
            parameter="scene",
        )


@functools.partial(jax.jit, static_argnums=1)
def _trace_scene(scene: Scene, settings: TraceSettings) -> Render:
    _check_supported(scene)

    def shade_pixels(rows: Array, columns: Array) -> tuple[Array, Vec3, Array, Array, Array]:
        hits = trace_pixels(scene, rows, columns, settings)
        material = jax.tree.map(lambda field: field[hits.ids - 1], scene.surfaces.material)
        reflectance = evaluate_reflectance(material, hits.local_position)
        illuminance = (scene.lights.intensity[:, None] * hits.unit_illuminance).sum(axis=0)
        return hits.ids, hits.normal, hits.sky_visibility, reflectance, illuminance

    ids, normal, sky_visibility, reflectance, illuminance = map_tiles(shade_pixels, settings)
    sky_visibility = pool_sky_visibility(sky_visibility, ids, normal, settings.samples)
    is_surface = ids > 0
    reflectance = jnp.where(is_surface, reflectance, 0)
    ambient = scene.ambient * jnp.where(is_surface, reflectance * sky_visibility, 1)
    direct = reflectance * illuminance / jnp.pi
    return Render(luminance=ambient + direct, ambient=ambient, reflectance=reflectance, ids=ids)
