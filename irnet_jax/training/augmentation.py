"""Random changes to a rendered scene that leave its true reflectance known."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from renders.deferred.filters import blur_image

Image = Float[Array, "height width"]


class Example(NamedTuple):
    """The fields of `renders.Render` that training reads."""

    luminance: Float[Array, "*batch height width"]
    ambient: Float[Array, "*batch height width"]
    reflectance: Float[Array, "*batch height width"]


def augment_example(key: Array, example: Example, level: str) -> tuple[Image, Image]:
    """Returns one example's luminance and reflectance after the augmentation `level`.

    "relight" mirrors half of the scenes and rebalances sky and lights. "camera" also adds indirect
    light, noise and blur, each to some scenes. "harsh" replaces that noise and blur with render
    noise in 75% of scenes.
    """
    if level == "none":
        return example.luminance, example.reflectance
    uniform_key, noise_key = jax.random.split(key)
    uniform_samples = iter(jax.random.uniform(uniform_key, (12,)))

    is_mirrored = next(uniform_samples) < 0.5
    luminance, ambient, reflectance = (jnp.where(is_mirrored, x[:, ::-1], x) for x in example)
    direct_gain = 1.5 ** (2 * next(uniform_samples) - 1)
    direct = jnp.maximum(luminance - ambient, 0) * direct_gain
    luminance = ambient + direct
    if level == "relight":
        return luminance, reflectance

    # Indirect light is proportional to the low-pass luminance around a surface.
    surround = _resize(_resize(luminance, (6, 6)), luminance.shape)
    luminance += _sample_strength(uniform_samples, 0.25) * 0.8 * reflectance * surround

    noisy = _add_sensor_noise(noise_key, uniform_samples, luminance, ambient, direct)
    blur_weight = 0.3 * _sample_strength(uniform_samples, 0.25)
    blurred_luminance = blur_image(noisy, blur_weight)
    blurred_reflectance = _blur_known_pixels(reflectance, blur_weight)
    if level == "camera":
        return blurred_luminance, blurred_reflectance

    rendered = _add_render_noise(jax.random.fold_in(key, 2), luminance, ambient, reflectance)
    has_render_noise = jax.random.bernoulli(jax.random.fold_in(key, 3), 0.75)
    return (
        jnp.where(has_render_noise, rendered, blurred_luminance),
        jnp.where(has_render_noise, reflectance, blurred_reflectance),
    )


def _sample_strength(uniform_samples: Iterator[Array], probability: float) -> Array:
    """Returns a uniform value in (0, 1] with `probability`, and otherwise 0."""
    return jnp.maximum(1 - next(uniform_samples) / probability, 0)


def _add_sensor_noise(
    key: Array, uniform_samples: Iterator[Array], luminance: Image, ambient: Image, direct: Image
) -> Image:
    """Adds noise proportional to a random mixture of the ambient, direct and total light.

    A renderer's noise is proportional to one kind of light, which reveals the illumination
    (Flachot et al., 2026). The random mixture removes that cue.
    """
    pixel_noise = (jax.random.uniform(key, luminance.shape) - 0.5) * 12**0.5
    low_frequency_noise = _resize(pixel_noise[::6, ::6], luminance.shape)
    pixel_strength = 0.1 * _sample_strength(uniform_samples, 0.6) ** 2
    low_frequency_strength = 0.03 * _sample_strength(uniform_samples, 0.5)
    components = (pixel_noise, pixel_strength), (low_frequency_noise, low_frequency_strength)
    for noise, strength in components:
        ambient_weight = jnp.clip(2 * next(uniform_samples) - 0.5, 0, 1)
        other_light = jnp.where(next(uniform_samples) < 0.5, direct, luminance)
        amplitude = ambient_weight * ambient + (1 - ambient_weight) * other_light
        luminance = jnp.maximum(luminance + strength * noise * amplitude, 0)
    return luminance


def _add_render_noise(key: Array, luminance: Image, ambient: Image, reflectance: Image) -> Image:
    """Adds the noise of few sky samples or, in 35% of scenes, a denoiser's artefacts.

    The ranges span those of Cycles at 32 samples on validation scenes: noise of 0.04 of the
    unoccluded sky's light, and edges that lose 0.12 of their contrast to each neighbour.
    """
    uniform_key, noise_key = jax.random.split(key)
    samples = jax.random.uniform(uniform_key, (5,))
    denoise_sample, strength, uniformity_sample, blur_amount, corner_emphasis = samples
    sky_light = jnp.where(reflectance > 0, ambient / jnp.maximum(reflectance, 1e-3), 0).max()
    # Noise that was always proportional to reflectance would reveal it.
    amplitude = jnp.where(uniformity_sample < 0.25, reflectance.mean(), reflectance)
    noise = jax.random.normal(noise_key, luminance.shape)
    noisy = luminance + 0.065 * jnp.sqrt(strength) * sky_light * amplitude * noise

    # A denoiser leaves ringing, strongest at the border, and low-frequency noise in shadows.
    ringing, medium_noise, coarse_noise = (
        _resize(noise[::stride, 1::stride], noise.shape) for stride in (2, 4, 9)
    )
    border_gain = jnp.full_like(noise, 3).at[5:-5, 5:-5].set(1)
    denoised = luminance * (1 + 0.005 * strength * border_gain * ringing)
    denoised += 0.025 * strength * sky_light * reflectance * (0.6 * medium_noise + coarse_noise)

    # It also smooths the steps of diagonal edges, and sharpens their surroundings.
    padded = jnp.pad(denoised, 1, mode="edge")
    vertical = padded[:-2, 1:-1] + padded[2:, 1:-1] - 2 * denoised
    horizontal = padded[1:-1, :-2] + padded[1:-1, 2:] - 2 * denoised
    cornerness = 2 * jnp.abs(vertical * horizontal) / (vertical**2 + horizontal**2 + 1e-12)
    modulation = 1 + corner_emphasis * (cornerness - 0.7) + 0.35 * noise
    denoised += (0.05 + 0.11 * blur_amount) * modulation * (vertical + horizontal)
    denoised += 0.3 * blur_amount * (denoised - blur_image(denoised, 0.25))
    return jnp.maximum(jnp.where(denoise_sample < 0.35, denoised, noisy), 0)


def _resize(image: Image, shape: tuple[int, ...]) -> Image:
    return jax.image.resize(image, shape, "linear")


def _blur_known_pixels(reflectance: Image, weight: Array) -> Image:
    """Blurs without mixing in the zeros that mark the sky and masked pixels."""
    is_known = reflectance > 0
    coverage = blur_image(is_known.astype(reflectance.dtype), weight)
    return jnp.where(is_known, blur_image(reflectance, weight) / jnp.maximum(coverage, 1e-6), 0)
