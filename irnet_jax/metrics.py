"""Errors of estimated reflectance, one per image, in pure JAX. Lower is better.

A pixel is scored only if its true value is positive. Set the truth to 0 or NaN to mask a pixel;
rendered scenes have a reflectance of 0 for the sky.

Example:
    >>> truth = jnp.array([[0.2, 0.6], [0.4, 0.0]])
    >>> float(irnet_jax.metrics.si_mse(2 * truth, truth))
    0.0
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

__all__ = ["Judgements", "lmse", "mean_squared_error", "rms", "rms_affine", "si_mse", "whdr"]

Images = Float[Array, "*batch height width"]
Errors = Float[Array, "*batch"]

IMAGE_AXES = (-2, -1)
_MIN_WHDR_REFLECTANCE = 1e-10


def mean_squared_error(estimate: Images, truth: Images) -> Errors:
    """Computes the mean squared error.

    Args:
        estimate: Estimated reflectance.
        truth: True reflectance, of the same shape.

    Returns:
        The error of each image, in squared units of reflectance.
    """
    return _compute_masked_mean((estimate - truth) ** 2, truth)[..., 0, 0]


def rms(estimate: Images, truth: Images) -> Errors:
    """Computes the root-mean-square error.

    Args:
        estimate: Estimated reflectance.
        truth: True reflectance, of the same shape.

    Returns:
        The error of each image, in units of reflectance.
    """
    return jnp.sqrt(mean_squared_error(estimate, truth))


def rms_affine(estimate: Images, truth: Images) -> Errors:
    """Computes the RMS error after each image's least-squares gain and offset.

    This is the measure of Murray et al. (2022) for models whose output is not reflectance.

    Args:
        estimate: A model's output, in any unit.
        truth: True reflectance, of the same shape.

    Returns:
        The error of each image, in units of reflectance.
    """
    estimate, truth = _mask_and_normalize(estimate, truth)
    centered_estimate = estimate - _compute_masked_mean(estimate, truth)
    truth_mean = _compute_masked_mean(truth, truth)
    covariance = _compute_masked_mean(centered_estimate * (truth - truth_mean), truth)
    variance = _compute_masked_mean(centered_estimate**2, truth)
    gain = _divide_or_zero(covariance, variance)
    return rms(truth_mean + gain * centered_estimate, truth)


def si_mse(estimate: Images, truth: Images) -> Errors:
    """Computes the mean squared error after each image's least-squares gain.

    This is the scale-invariant MSE of Grosse et al. (2009).

    Args:
        estimate: Linear reflectance, up to any gain.
        truth: True reflectance, of the same shape.

    Returns:
        The error of each image, in squared units of reflectance.
    """
    estimate, truth = _mask_and_normalize(estimate, truth)
    cross_sum = (estimate * truth).sum(IMAGE_AXES, keepdims=True)
    estimate_energy = (estimate**2).sum(IMAGE_AXES, keepdims=True)
    gain = _divide_or_zero(cross_sum, estimate_energy)
    return mean_squared_error(gain * estimate, truth)


def lmse(estimate: Images, truth: Images, *, window: int = 20) -> Errors:
    """Computes the local mean squared error of Grosse et al. (2009), for one intrinsic image.

    The gain is fitted separately in each of a grid of windows that overlap by half.

    Args:
        estimate: Linear reflectance or shading, up to any gain.
        truth: The true reflectance or shading, of the same shape.
        window: The windows' side in pixels. It is reduced to fit a smaller image.

    Returns:
        The error of each image, relative to that of an estimate of 0, so in [0, 1].
    """
    estimate, truth = _mask_and_normalize(estimate, truth)
    side = min(window, *truth.shape[-2:])
    estimate_energies = _sum_windows(estimate**2, side)
    cross_sums = _sum_windows(estimate * truth, side)
    truth_energies = _sum_windows(truth**2, side)
    gains = _divide_or_zero(cross_sums, estimate_energies)
    squared_errors = jnp.maximum(truth_energies - gains * cross_sums, 0)
    return _divide_or_zero(squared_errors.sum(IMAGE_AXES), truth_energies.sum(IMAGE_AXES))


class Judgements(NamedTuple):
    """People's judgements of which of two points in an image has the darker surface.

    Attributes:
        points: `[judgements, 2, 2]`: the (x, y) of both points, as fractions of the image's
            width and height from its top left corner.
        darker: `[judgements]`: 1 for the first point, 2 for the second, or 0 for about equal.
        weights: `[judgements]`: the positive confidence of each judgement.
    """

    points: Any
    darker: Any
    weights: Any


def whdr(estimate: Images, judgements: Judgements, *, threshold: float = 0.1) -> Errors:
    """Computes the weighted human disagreement rate of Bell, Bala and Snavely (2014).

    NumPy arguments give a NumPy result, with no compilation for each number of judgements.

    Args:
        estimate: Linear reflectance, up to any gain. Values below 1e-10 count as 1e-10.
        judgements: The judgements of this image.
        threshold: Two points are about equal if their ratio is at most 1 + `threshold`.

    Returns:
        The weighted proportion of the judgements that `estimate` contradicts, in [0, 1].
    """
    height, width = estimate.shape[-2:]
    columns = (judgements.points[..., 0] * width).astype(int).clip(max=width - 1)
    rows = (judgements.points[..., 1] * height).astype(int).clip(max=height - 1)
    values = estimate[..., rows, columns].clip(min=_MIN_WHDR_REFLECTANCE)
    first_is_darker = values[..., 1] / values[..., 0] > 1 + threshold
    second_is_darker = values[..., 0] / values[..., 1] > 1 + threshold
    predicted_darker = 1 * first_is_darker + 2 * second_is_darker
    disagreements = predicted_darker != judgements.darker
    return (disagreements * judgements.weights).sum(-1) / judgements.weights.sum()


def _compute_masked_mean(values: Images, truth: Images) -> Float[Array, "*batch 1 1"]:
    mask = truth > 0
    total = jnp.where(mask, values, 0).sum(IMAGE_AXES, keepdims=True)
    return total / jnp.maximum(mask.sum(IMAGE_AXES, keepdims=True), 1)


def _mask_and_normalize(estimate: Images, truth: Images) -> tuple[Images, Images]:
    """Zeroes the masked pixels, and scales `estimate` so that its square fits in float32."""
    mask = truth > 0
    estimate = jnp.where(mask, estimate, 0)
    magnitude = jnp.abs(estimate).max(IMAGE_AXES, keepdims=True)
    # The callers are invariant to this gain, so it contributes nothing to their gradients.
    estimate = _divide_or_zero(estimate, jax.lax.stop_gradient(magnitude))
    return estimate, jnp.where(mask, truth, 0)


def _divide_or_zero(dividend: Array, divisor: Array) -> Array:
    """Assumes that `dividend` is 0 wherever `divisor` is."""
    return dividend / jnp.where(divisor > 0, divisor, 1)


def _sum_windows(images: Images, side: int) -> Array:
    batch_dimensions = (1,) * (images.ndim - 2)
    stride = max(side // 2, 1)
    window_shape = (*batch_dimensions, side, side)
    strides = (*batch_dimensions, stride, stride)
    return jax.lax.reduce_window(images, 0.0, jax.lax.add, window_shape, strides, "VALID")
