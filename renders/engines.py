"""Entry points that render a scene with either engine, or a batch of a family's scenes."""

__lazy_modules__ = ["renders.blender"]

import functools
from collections.abc import Sequence

import jax
from jax.typing import ArrayLike

from renders.blender import client
from renders.deferred import DEFERRED_FAMILIES, MAX_DEFERRED_SIZE, render_deferred_batch
from renders.errors import RenderError, check_choice, check_integer
from renders.families import FAMILIES, SceneKey, create_scene_key, draw
from renders.scene import GeometryRender, Render, Scene, find_enclosing_surfaces, validate_scene
from renders.tracer import get_default_samples, map_batch, trace, trace_batch, trace_geometry
from renders.tracer.settings import MIN_SIZE, check_size_and_samples

ENGINES = ("jax", "blender")
DEFAULT_BLENDER_SAMPLES = 128


def render(
    scene: Scene,
    *,
    engine: str = "jax",
    size: int = 256,
    samples: int | None = None,
    denoise: bool = False,
) -> Render:
    """Validates and renders one scene. Under `jit`, `vmap` or `grad`, use `trace` instead.

    Args:
        scene: From `draw`, `probe` or `parts.assemble`.
        engine: "jax" or "blender".
        size: The image's side in pixels, in [8, 2048].
        samples: Sky rays per pixel (JAX) or paths per pixel (Blender), in [1, 4096]. The default
            is 128, or 32 for the JAX engine above size 180.
        denoise: Whether to apply Blender's denoiser to the luminance.

    Returns:
        NumPy arrays of shape [size, size].

    Raises:
        RenderError: If an argument or a value in the scene is out of range, the engine does not
            support the scene, or Blender fails.

    Example:
        >>> images = renders.render(renders.draw("paper", "test", 0, 17), size=64)
    """
    samples = resolve_samples(engine, size, samples, denoise)
    validate_scene(scene)
    if engine == "blender":
        return client.render_scene(scene, size=size, samples=samples, denoise=denoise)
    _check_camera_outside_solids(scene)
    return jax.device_get(trace(scene, size=size, samples=samples))


def render_geometry(scene: Scene, *, engine: str = "jax", size: int = 256) -> GeometryRender:
    """Validates one scene, and renders its depth and surface normals at the pixels of `render`.

    Args:
        scene: From `draw`, `probe` or `parts.assemble`.
        engine: "jax" or "blender".
        size: The image's side in pixels, in [8, 2048].

    Returns:
        NumPy arrays.

    Raises:
        RenderError: As for `render`.

    Example:
        >>> depth, normals, ids = renders.render_geometry(renders.probe(), size=64)
    """
    resolve_samples(engine, size, None, False)
    validate_scene(scene)
    if engine == "blender":
        return client.render_geometry(scene, size=size)
    _check_camera_outside_solids(scene)
    return jax.device_get(trace_geometry(scene, size=size))


def render_batch(
    family: str,
    split: str | ArrayLike,
    seed: ArrayLike,
    indices: ArrayLike | Sequence[int],
    *,
    size: int = 256,
    samples: int | None = None,
) -> Render:
    """Samples and renders scenes with the JAX engine. Works under `jit` and `shard_map`.

    Args:
        family: "paper", "varied", "furnished", "deferred" or "sculpted".
        split: A name in `SPLITS`, or its index there, which may be traced.
        seed: An integer in [0, 2³²). May be traced.
        indices: A 1-D array of scene indices in [0, 2³⁰). May be traced.
        size: The image's side in pixels, in [8, 2048], or at most 1024 for the last two.
        samples: Sky rays per pixel, as for `render`.

    Returns:
        JAX arrays of shape [len(indices), size, size].

    Raises:
        RenderError: If a name is unknown, or a Python or NumPy value is out of range.

    Example:
        >>> images = renders.render_batch("paper", "train", 0, range(4), size=64)
    """
    check_size_and_samples(size, samples)
    check_family(family, engine="jax", size=size)
    keys = create_scene_key(split, seed, indices)
    if keys.scene_index.ndim != 1:
        raise RenderError(
            f"indices must be 1-D, got shape {keys.scene_index.shape}.", parameter="indices"
        )
    if family in DEFERRED_FAMILIES:
        samples = samples or get_default_samples(size)
        return render_deferred_batch(family, keys, size=size, samples=samples)
    return trace_batch(_draw_batch(family, keys), size=size, samples=samples)


def get_family_names() -> tuple[str, ...]:
    """Returns the families that `render_batch` accepts."""
    return (*FAMILIES, *DEFERRED_FAMILIES)


def check_family(family: str, *, engine: str, size: int) -> None:
    """Raises `RenderError` unless `engine` can render `family` at `size`."""
    check_choice("family", family, get_family_names())
    if family not in DEFERRED_FAMILIES:
        return
    check_integer("size", size, MIN_SIZE, MAX_DEFERRED_SIZE)
    if engine != "jax":
        raise RenderError(
            f"engine must be 'jax' for the {family} family, got {engine!r}.", parameter="engine"
        )


def resolve_samples(engine: str, size: int, samples: int | None, denoise: bool) -> int:
    """Validates an engine's settings, and returns `samples` or the engine's default."""
    check_choice("engine", engine, ENGINES)
    check_size_and_samples(size, samples)
    if denoise and engine != "blender":
        raise RenderError(
            f"denoise requires the Blender engine, got engine {engine!r}.", parameter="denoise"
        )
    if samples is not None:
        return samples
    return get_default_samples(size) if engine == "jax" else DEFAULT_BLENDER_SAMPLES


def _check_camera_outside_solids(scene: Scene) -> None:
    if enclosing_rows := find_enclosing_surfaces(scene.surfaces, scene.camera.position):
        raise RenderError(
            "The JAX engine requires a camera outside every solid, got one inside surface "
            f"{enclosing_rows[0]} of scene. Build rooms from planes, or use the Blender engine.",
            parameter="scene",
        )


@functools.partial(jax.jit, static_argnums=0)
def _draw_batch(family: str, keys: SceneKey) -> Scene:
    draw_scene = functools.partial(draw, family, keys.split_index, keys.seed)
    return map_batch(draw_scene, keys.scene_index)
