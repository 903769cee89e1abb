"""From a scene index to a G-buffer, and from a G-buffer to a training example."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray, UInt32

from renders.deferred.camera_effects import apply_defocus, apply_sensor_effects, crop_randomly
from renders.deferred.filters import Image
from renders.deferred.gbuffer import GBuffer, get_gbuffer_size, trace_gbuffer
from renders.deferred.shading import shade_surfaces
from renders.deferred.sphere_tracing import sample_sculpted_view, trace_sculpture
from renders.deferred.views import SHADING_STREAM, sample_view
from renders.errors import check_choice, check_integer
from renders.families import SceneKey, create_scene_key
from renders.random import CounterRng
from renders.scene import Render
from renders.tracer import map_batch
from renders.tracer.settings import MIN_SIZE, resolve_settings

DEFERRED_FAMILIES = ("deferred", "sculpted")
MAX_DEFERRED_SIZE = 1024
MIN_COVERAGE = 0.99
"""A pixel has a reflectance only if the foreground has more than this proportion of its weight."""


def render_gbuffer(
    split: str | ArrayLike,
    seed: ArrayLike,
    index: ArrayLike,
    *,
    size: int = 384,
    samples: int = 32,
    family: str = "deferred",
) -> GBuffer:
    """Samples and traces one view. Works under `jit` and `vmap`.

    On a CPU, `jax.lax.map` over indices is faster than `vmap`.

    Args:
        split: A name in `SPLITS`, or its index there, which may be traced.
        seed: An integer in [0, 2³²). May be traced.
        index: The view's index in the split, in [0, 2³⁰). May be traced.
        size: The G-buffer's side in pixels, in [8, 2048]. See `get_gbuffer_size`.
        samples: Sky rays per pixel, in [1, 4096]. The `sculpted` family does not use it.
        family: "deferred" for a room, or "sculpted" for one object.

    Returns:
        The G-buffer, which depends only on the arguments.

    Raises:
        RenderError: If a name is unknown, or a Python or NumPy integer is out of range.

    Example:
        >>> gbuffer = renders.render_gbuffer("train", 0, 17, size=renders.get_gbuffer_size(64))
    """
    check_choice("family", family, DEFERRED_FAMILIES)
    settings = resolve_settings(size, samples)
    key = create_scene_key(split, seed, index)
    if family == "sculpted":
        return trace_sculpture(*sample_sculpted_view(key), size)
    return trace_gbuffer(*sample_view(key), settings)


def shade_gbuffer(key: PRNGKeyArray, gbuffer: GBuffer, *, size: int = 256) -> tuple[Image, Image]:
    """Samples materials, lighting and camera effects for a view. Works under `jit` and `vmap`.

    Args:
        key: A JAX random key. Each key gives a different example of the same view.
        gbuffer: From `render_gbuffer`, at `get_gbuffer_size(size)`.
        size: The images' side in pixels, in [8, 1024].

    Returns:
        `(luminance, reflectance)`: finite float32 arrays of shape [size, size]. Luminance is
        non-negative, in arbitrary units. Reflectance is in [0, 0.95]. It is 0 where it is
        undefined: on the background, and where the background blends into a pixel.

    Raises:
        RenderError: If `size` is out of range.

    Example:
        >>> gbuffer = renders.render_gbuffer("train", 0, 17, size=renders.get_gbuffer_size(64))
        >>> luminance, reflectance = renders.shade_gbuffer(jax.random.key(0), gbuffer, size=64)
    """
    check_integer("size", size, MIN_SIZE, MAX_DEFERRED_SIZE)
    images = _shade_view(jax.random.bits(key, (2,), jnp.uint32), gbuffer, size)
    return images.luminance, images.reflectance


@functools.partial(jax.jit, static_argnames=("family", "size", "samples"))
def render_deferred_batch(family: str, keys: SceneKey, *, size: int, samples: int) -> Render:
    """Traces and shades one view for each of `keys.scene_index`."""

    def render_example(index: Array) -> Render:
        key = keys._replace(scene_index=index)
        gbuffer = render_gbuffer(*key, size=get_gbuffer_size(size), samples=samples, family=family)
        rng_key = jnp.stack(key.create_rng().fold_in(SHADING_STREAM).key)
        return _shade_view(rng_key, gbuffer, size)

    return map_batch(render_example, keys.scene_index)


@functools.partial(jax.jit, static_argnums=2)
def _shade_view(rng_key: UInt32[Array, "2"], gbuffer: GBuffer, size: int) -> Render:
    rng = CounterRng(*rng_key)
    luminance, reflectance = shade_surfaces(rng, gbuffer)
    layers = jnp.stack([luminance, reflectance, reflectance > 0])
    layers, ids = crop_randomly(rng, layers, gbuffer.surface_ids, size)
    luminance, reflectance, coverage = apply_defocus(rng, layers)
    luminance = apply_sensor_effects(rng, luminance)

    # One non-finite pixel would corrupt a training run, so any such pixel is left undefined.
    is_finite = jnp.isfinite(luminance + reflectance)
    is_defined = is_finite & (coverage > MIN_COVERAGE)
    luminance = jnp.where(is_finite, luminance, 0)
    return Render(
        luminance=luminance,
        # The camera effects are non-linear, so the sky's contribution is not separable.
        ambient=luminance,
        reflectance=jnp.where(is_defined, reflectance, 0),
        ids=jnp.where(is_defined, ids, 0).astype(jnp.int32),
    )
