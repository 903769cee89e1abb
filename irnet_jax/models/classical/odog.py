"""Oriented differences of Gaussians with contrast normalisation.

ODOG is due to Blakeslee and McCourt (1999); LODOG and FLODOG to Robinson, Hammon and de Sa
(2007). Filters are as large as the image, and a positive output means brighter.
"""

__lazy_modules__ = ["scipy.fft"]

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex
from scipy.fft import next_fast_len

from irnet_jax.metrics import IMAGE_AXES, Images
from irnet_jax.models.classical.arrays import replace_nonpositive, subtract_mean
from irnet_jax.models.classical.blur import blur_gaussian

Variant = Literal["odog", "lodog", "flodog"]
FilterBank = Complex[Array, "orientations scales columns rows"]

SCALE_INDICES = np.arange(7)
SIGMAS_DEG = 3 / np.sqrt(2) * 2.0 ** (SCALE_INDICES - 6)
SCALE_WEIGHTS = np.round(2 ** (0.1 * (3 - SCALE_INDICES)), 5)
ORIENTATIONS_RAD = np.deg2rad(np.arange(0, 180, 30))
LODOG_WINDOW_SIGMAS_DEG = np.array([4.0])
FLODOG_WINDOW_SIGMAS_DEG = 4 * SIGMAS_DEG
SCALE_MIXING_SIGMA = 0.5
MIN_MIXING_WEIGHT = 1e-7
EPSILON = 1e-6


def apply_odog(
    luminance: Images, *, pixels_per_degree: float = 32, pad_value: float | None = None
) -> Images:
    """Normalises each orientation's response by its RMS over the whole image.

    `pad_value` is the luminance outside the image. It defaults to the image's mean.
    """
    return _apply_variant("odog", luminance, pixels_per_degree, pad_value)


def apply_lodog(
    luminance: Images, *, pixels_per_degree: float = 32, pad_value: float | None = None
) -> Images:
    """Like `apply_odog`, but normalises within a Gaussian window with a σ of 4 degrees."""
    return _apply_variant("lodog", luminance, pixels_per_degree, pad_value)


def apply_flodog(
    luminance: Images, *, pixels_per_degree: float = 32, pad_value: float | None = None
) -> Images:
    """Like `apply_lodog`, but normalises each scale by nearby scales, in a proportional window."""
    return _apply_variant("flodog", luminance, pixels_per_degree, pad_value)


def _apply_variant(
    variant: Variant, luminance: Images, pixels_per_degree: float, pad_value: float | None
) -> Images:
    # Every filter sums to 0, so padding with a value equals subtracting it and padding with 0.
    contrast = subtract_mean(luminance) if pad_value is None else luminance - pad_value
    bank = _build_filter_bank(
        luminance.shape[-2:],
        float(pixels_per_degree),
        contrast.dtype,
        sum_scales=variant != "flodog",
    )
    return _filter_and_normalize(variant, bank, contrast, float(pixels_per_degree))


def _compute_fft_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Returns a shape large enough that no wrapped-around response reaches the image."""
    return tuple(next_fast_len(side + side // 2, real=True) for side in shape)


@functools.lru_cache(maxsize=2)
def _build_filter_bank(
    shape: tuple[int, int], pixels_per_degree: float, dtype: np.dtype, *, sum_scales: bool
) -> FilterBank:
    """Returns the transposed spectra of the weighted filters."""
    y_deg, x_deg = ((np.arange(side) - (side - 1) / 2) / pixels_per_degree for side in shape)
    spectra = []
    for angle in ORIENTATIONS_RAD:
        across_squared = (x_deg * np.cos(angle) - y_deg[:, None] * np.sin(angle)) ** 2
        along_squared = (x_deg * np.sin(angle) + y_deg[:, None] * np.cos(angle)) ** 2
        kernels = []
        for weight, sigma in zip(SCALE_WEIGHTS, SIGMAS_DEG, strict=True):
            center = _build_gaussian(across_squared + along_squared, sigma)
            surround = _build_gaussian(across_squared + along_squared / 4, sigma)
            kernels.append(weight * (center - surround))
        stacked_kernels = np.array([sum(kernels)] if sum_scales else kernels, dtype)
        spectra.append(np.fft.rfft2(stacked_kernels, _compute_fft_shape(shape)).mT)
    # Under a caller's `jit`, the cache must hold an array and not a tracer.
    with jax.ensure_compile_time_eval():
        return jnp.asarray(np.stack(spectra))


def _build_gaussian(squared_distances: np.ndarray, sigma: float) -> np.ndarray:
    """Returns a kernel with unit sum. The exponent is clipped to avoid slow subnormal numbers."""
    exponents = -squared_distances / (2 * sigma**2)
    values = np.exp(np.maximum(exponents - exponents.max(), -60))
    return values / values.sum()


@functools.partial(jax.jit, static_argnums=(0, 3))
def _filter_and_normalize(
    variant: Variant, bank: FilterBank, contrast: Images, pixels_per_degree: float
) -> Images:
    height, width = contrast.shape[-2:]
    fft_shape = _compute_fft_shape((height, width))
    sigmas_deg = FLODOG_WINDOW_SIGMAS_DEG if variant == "flodog" else LODOG_WINDOW_SIGMAS_DEG
    sigmas = sigmas_deg * pixels_per_degree
    scale_z_scores = (SCALE_INDICES[:, None] - SCALE_INDICES) / SCALE_MIXING_SIGMA
    scale_mixing = np.exp(-(scale_z_scores**2) / 2) if variant == "flodog" else np.ones((1, 1))
    scale_mixing /= scale_mixing.sum(axis=1, keepdims=True)

    def sum_normalized_responses(responses: list[Array]) -> Array:
        if variant == "odog":
            (response,) = responses
            energy = (response**2).mean(IMAGE_AXES, keepdims=True)
            return response * jax.lax.rsqrt(replace_nonpositive(energy))
        total = jnp.zeros_like(responses[0])
        for response, weights, sigma in zip(responses, scale_mixing.tolist(), sigmas, strict=True):
            # XLA fuses this sum with the square, which it would not do for a matrix product.
            terms = zip(weights, responses, strict=True)
            products = [weight * each for weight, each in terms if weight > MIN_MIXING_WEIGHT]
            pooled = functools.reduce(jnp.add, products)
            total += response / (jnp.sqrt(blur_gaussian(pooled**2, sigma) + EPSILON) + EPSILON)
        return total

    def filter_image(image: Array) -> Array:
        spectrum = jnp.fft.rfft2(image, fft_shape).T

        def convolve_filter(filter_spectrum: Array) -> Array:
            # Each pass runs along the contiguous axis, and the second skips the cropped rows.
            rows = jnp.fft.ifft(spectrum * filter_spectrum)[:, height // 2 :][:, :height].T
            return jnp.fft.irfft(rows, fft_shape[1])[:, width // 2 :][:, :width]

        def add_orientation(index: Array, total: Array) -> Array:
            # Each filter is read in place, where a map over `bank` would copy it.
            responses = [convolve_filter(bank[index, scale]) for scale in range(bank.shape[1])]
            return total + sum_normalized_responses(responses)

        return jax.lax.fori_loop(0, len(bank), add_orientation, jnp.zeros_like(image))

    outputs = jax.lax.map(filter_image, contrast.reshape(-1, height, width))
    return outputs.reshape(contrast.shape)
