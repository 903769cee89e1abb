"""Models that filter an image in the frequency domain, with circular boundaries."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from irnet_jax.metrics import Images
from irnet_jax.models.classical.arrays import replace_nonpositive, subtract_mean

NUM_RADIAL_BINS = 4096
MAX_SLOPE_ITERATIONS = 12
SLOPE_TOLERANCE = 1e-3

_einsum = functools.partial(jnp.einsum, precision="highest")


@functools.partial(jax.jit, static_argnames="box")
def apply_highpass(luminance: Images, *, box: int | None = None) -> Images:
    """Subtracts from each pixel the mean of the others in a box (Shapiro and Lu, 2011).

    `box` is the side in pixels. It defaults to 3/16 of the image's width, as in Murray (2020).
    """
    height, width = luminance.shape[-2:]
    side = box or max(2, round(3 * width / 16))
    offsets = np.arange(side) - side // 2
    row_kernel = np.bincount(-offsets % height, minlength=height)
    column_kernel = np.bincount(offsets % width, minlength=width)
    kernel = jnp.asarray(np.outer(row_kernel, column_kernel), luminance.dtype)
    contrast = subtract_mean(luminance)
    spectrum = jnp.fft.rfft2(contrast) * jnp.fft.rfft2(kernel)
    box_sum = jnp.fft.irfft2(spectrum, (height, width))
    surround_mean = (box_sum - contrast) / (side**2 - 1)
    return contrast - surround_mean


class _RadialGrid(NamedTuple):
    """Linear interpolation from bins of log radial frequency to the grid of `rfft2`.

    The filters are isotropic, so their gains and the image's power are stored per bin.
    """

    log_frequencies: Float[Array, "bins"]
    lower_indices: Int[Array, "rows columns"]
    lower_weights: Float[Array, "rows columns"]
    upper_weights: Float[Array, "rows columns"]
    multiplicities: Int[Array, "columns"]

    def interpolate_bins(self, values: Float[Array, "bins"]) -> Float[Array, "rows columns"]:
        lower = self.lower_weights * values[self.lower_indices]
        upper = self.upper_weights * values[self.lower_indices + 1]
        return lower + upper

    def bin_power(self, spectrum: Array) -> Float[Array, "bins"]:
        power = self.multiplicities * (spectrum.real**2 + spectrum.imag**2)
        accumulate_fn = jax.linear_transpose(self.interpolate_bins, self.log_frequencies)
        (binned_power,) = accumulate_fn(power)
        return binned_power


def _build_radial_grid(height: int, width: int, dtype: DTypeLike) -> _RadialGrid:
    """Frequencies are in cycles per shorter side. Frequency 0 has no weight."""
    side = min(height, width)
    row_frequencies = jnp.fft.fftfreq(height).astype(dtype)
    column_frequencies = jnp.fft.rfftfreq(width).astype(dtype)
    radii = side * jnp.hypot(row_frequencies[:, None], column_frequencies)
    log_minimum = np.log(side / max(height, width))
    log_maximum = np.log(side) + 1e-3
    bins_per_log_unit = (NUM_RADIAL_BINS - 1) / (log_maximum - log_minimum)
    log_radii = jnp.log(replace_nonpositive(radii))
    positions = ((log_radii - log_minimum) * bins_per_log_unit).astype(dtype)
    lower_indices = jnp.clip(positions.astype(int), 0, NUM_RADIAL_BINS - 2)
    # `rfft2` omits the conjugate of every column but those of frequency 0 and 0.5.
    has_conjugate = (column_frequencies > 0) & (column_frequencies < 0.5)
    return _RadialGrid(
        log_frequencies=jnp.linspace(log_minimum, log_maximum, NUM_RADIAL_BINS, dtype=dtype),
        lower_indices=lower_indices,
        lower_weights=(radii > 0) * (1 + lower_indices - positions),
        upper_weights=(radii > 0) * (positions - lower_indices),
        multiplicities=jnp.where(has_conjugate, 2, 1),
    )


@jax.jit
def apply_dakin_bex(
    luminance: Images, *, bandwidth: float = 2.0, target_slope: float = -0.04
) -> Images:
    """Reweights log-Gabor bands until their energies fall with frequency as in natural images.

    Dakin and Bex (2003), as implemented by Torsten Betz, without padding. The result has zero
    mean. `bandwidth` is in octaves, and `target_slope` is that of log energy on log frequency.
    """
    height, width = luminance.shape[-2:]
    grid = _build_radial_grid(height, width, luminance.dtype)
    num_octaves = max(1, (min(height, width) // 2).bit_length() - 1)
    log_peaks = jnp.arange(2 * num_octaves + 1, dtype=luminance.dtype) * np.log(2) / 2
    log_sigma = bandwidth * (2 * np.log(2)) ** 0.5 / 4
    z_scores = (grid.log_frequencies - log_peaks[:, None]) / log_sigma
    band_gains = jnp.exp(-(z_scores**2) / 2)

    def filter_image(image: Array) -> Array:
        spectrum = jnp.fft.rfft2(subtract_mean(image))
        # The normalisation keeps the power within the range of float32 at any exposure.
        power = grid.bin_power(spectrum / replace_nonpositive(jnp.ptp(image) * image.size))
        gains = _fit_radial_gains(power, band_gains, log_peaks, target_slope)
        return jnp.fft.irfft2(spectrum * grid.interpolate_bins(gains), (height, width))

    outputs = jax.lax.map(filter_image, luminance.reshape(-1, height, width))
    return outputs.reshape(luminance.shape)


def _fit_radial_gains(
    power: Float[Array, "bins"],
    band_gains: Float[Array, "bands bins"],
    log_peaks: Float[Array, "bands"],
    target_slope: float,
) -> Float[Array, "bins"]:
    """Equalises the bands, then weights them by the power law that gives `target_slope`."""
    equalizing_weights = jax.lax.rsqrt(_compute_band_energies(power, band_gains))
    centered_log_peaks = log_peaks - log_peaks.mean()

    def compute_gains(exponent: Array) -> Array:
        band_weights = equalizing_weights * jnp.exp(-exponent * log_peaks)
        return _einsum("k,kr->r", band_weights, band_gains)

    def update_exponent(_: int, exponent: Array) -> Array:
        filtered_power = power * compute_gains(exponent) ** 2
        log_energies = jnp.log(_compute_band_energies(filtered_power, band_gains))
        slope = (centered_log_peaks * log_energies).sum() / (centered_log_peaks**2).sum()
        residual = slope - target_slope
        return jnp.where(jnp.abs(residual) < SLOPE_TOLERANCE, exponent, exponent + residual / 2)

    initial_exponent = jnp.zeros((), power.dtype)
    exponent = jax.lax.fori_loop(0, MAX_SLOPE_ITERATIONS, update_exponent, initial_exponent)
    return compute_gains(exponent)


def _compute_band_energies(
    power: Float[Array, "bins"], band_gains: Float[Array, "bands bins"]
) -> Float[Array, "bands"]:
    """Returns each band's variance, relative to the mean over bands."""
    energies = _einsum("kr,r->k", band_gains**2, power)
    return energies / replace_nonpositive(energies.mean()) + 1e-12
