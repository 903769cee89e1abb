"""Random framing, optics and sensor effects, which make a render resemble a photograph."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from renders.color import DISPLAY_GAMMA
from renders.deferred.filters import Image, apply_low_pass, blur_image
from renders.random import CounterRng

Layers = Float[Array, "layers size size"]
Ids = Int[Array, "size size"]


def crop_randomly(rng: CounterRng, layers: Layers, ids: Ids, size: int) -> tuple[Layers, Ids]:
    """Resamples a random square crop to `size`, and mirrors or transposes some crops.

    `layers` are antialiased in three quarters of the crops. `ids` are always point-sampled.
    """
    source_size = len(ids)
    crop_size = source_size * jnp.minimum(rng.uniform(0.7, 1.15), 1)
    corner = rng.uniform(0, 1, 2) * (source_size - crop_size)
    scale = size / crop_size
    antialiased = jax.image.scale_and_translate(
        layers, (len(layers), size, size), (1, 2), jnp.full(2, scale), -corner * scale, "linear"
    )
    pixel_centers = (jnp.arange(size) + 0.5) / scale
    rows, columns = (corner[:, None] + pixel_centers).astype(jnp.int32)
    layers = jnp.where(rng.bernoulli(0.75), antialiased, layers[:, rows][:, :, columns])
    is_mirrored = rng.bernoulli(0.5)
    is_transposed = rng.bernoulli(0.1)

    def reorient_images(images: Array) -> Array:
        images = jnp.where(is_mirrored, images[..., ::-1], images)
        return jnp.where(is_transposed, images.swapaxes(-1, -2), images)

    return reorient_images(layers), reorient_images(ids[rows][:, columns])


def apply_defocus(rng: CounterRng, layers: Layers) -> Layers:
    """Blurs all layers equally, with a standard deviation of up to 1.06 pixels."""
    first_weight = rng.bernoulli(0.4) * rng.uniform(0, 0.28)
    second_weight = first_weight * rng.bernoulli(0.4)
    blur_layers = jax.vmap(blur_image, (0, None))
    return blur_layers(blur_layers(layers, first_weight), second_weight)


def apply_sensor_effects(rng: CounterRng, luminance: Image) -> Image:
    """Normalises the mean to 1, then applies each effect with its own probability."""
    sharpening_weight = rng.bernoulli(0.1) * rng.uniform(-0.1, 0)
    luminance = blur_image(luminance, sharpening_weight)
    luminance = jnp.maximum(luminance, 0) / jnp.maximum(luminance.mean(), 1e-9)
    luminance = _apply_vignetting(rng, luminance)
    luminance = _add_noise(rng, luminance)
    return jnp.where(rng.bernoulli(0.25), _apply_tone_curve(rng, luminance), luminance)


def _apply_vignetting(rng: CounterRng, luminance: Image) -> Image:
    coordinates = jnp.indices(luminance.shape, jnp.float32) / len(luminance) - 0.5
    squared_radius = jnp.square(coordinates).sum(axis=0)
    strength = rng.bernoulli(0.2) * rng.uniform(0, 0.9)
    return luminance * (1 - strength * squared_radius)


def _add_noise(rng: CounterRng, luminance: Image) -> Image:
    """Adds white noise, and the correlated noise that a denoiser or lossy compression leaves."""
    amplitude = luminance ** rng.uniform(0.3, 1)
    white_sd = rng.bernoulli(0.5) * rng.log_uniform(0.002, 0.04)
    correlated_sd = rng.bernoulli(0.5) * rng.log_uniform(0.001, 0.01)
    white, source = rng.normal((2, *luminance.shape))
    fine = blur_image(blur_image(source, 0.3), 0.3)
    coarse = apply_low_pass(source, len(luminance) // 8)
    noise = white_sd * white + correlated_sd * (3 * fine + 8 * coarse)
    return jnp.maximum(luminance + amplitude * noise, 0)


def _apply_tone_curve(rng: CounterRng, luminance: Image) -> Image:
    """Applies contrast, exposure, highlight compression, clipping, JPEG and 8-bit quantisation."""
    exposed = luminance ** rng.uniform(0.85, 1.25) * rng.log_uniform(0.1, 0.4)
    compressed = exposed / (1 + rng.uniform(0, 0.7) * exposed)
    encoded = jnp.minimum(compressed, 1) ** (1 / DISPLAY_GAMMA)
    decoded = compress_jpeg(encoded, rng.log_uniform(1, 8))
    encoded = jnp.clip(jnp.where(rng.bernoulli(0.5), decoded, encoded), 0, 1)
    quantized = jnp.round(255 * encoded) / 255
    return quantized**DISPLAY_GAMMA


def compress_jpeg(image: Image, step: Array) -> Image:
    """Quantises the DCT of 8×8 blocks, in steps that grow with frequency from `step` / 255."""
    size = len(image)
    padded = jnp.pad(image, (0, -size % 8), mode="edge")
    blocks = padded.reshape(len(padded) // 8, 8, -1, 8)
    frequencies = np.arange(8)
    basis = np.cos(np.pi / 8 * np.outer(frequencies, frequencies + 0.5))
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    coefficients = jnp.einsum("ui,aibj,vj->abuv", basis, blocks, basis, precision="highest")
    steps = step / 255 * (1 + 0.5 * np.add.outer(frequencies, frequencies))
    rounded = jnp.round(coefficients / steps) * steps
    blocks = jnp.einsum("ui,abuv,vj->aibj", basis, rounded, basis, precision="highest")
    return blocks.reshape(padded.shape)[:size, :size]
