"""The training losses."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from irnet_jax import metrics
from irnet_jax.errors import IRNetError
from irnet_jax.networks.layers import Images

GRADIENT_STRIDES = (1, 2, 4, 8, 16)
GRADIENT_WEIGHT = 0.06
DEVIATION_WEIGHT = 0.1
LOG_OFFSET = 0.03
"""Added to reflectance before the logarithm, to bound the weight of the darkest surfaces."""


def reflectance_loss(
    estimate: Images,
    truth: Images,
    mask: Bool[Array, "batch"] | None = None,
    *,
    kind: str = "rms",
) -> Float[Array, ""]:
    """Returns the mean over images of each image's error. Pixels where `truth` is 0 are excluded.

    Args:
        estimate: Estimated reflectance `[batch, height, width]`.
        truth: True reflectance of the same shape.
        mask: False for the images to exclude.
        kind: "mse" for the mean squared error. "rms" for its root, which keeps a few ambiguous
            scenes from dominating. "multiscale" for `rms + 0.06 * g + 0.1 * s`, where `g` sums
            the mean absolute gradient of the log error over five strides, and `s` is the standard
            deviation of the log error.

    Returns:
        A scalar, in units of reflectance (squared for "mse"). Lower is better.

    Raises:
        IRNetError: `kind` is unknown.

    Example:
        >>> truth = jnp.full((1, 4, 4), 0.5)
        >>> round(float(reflectance_loss(truth + 0.1, truth)), 3)
        0.1
    """
    if kind not in ("mse", "rms", "multiscale"):
        raise IRNetError(f"kind must be mse, rms or multiscale, got {kind!r}.", parameter="kind")
    errors = metrics.mean_squared_error(estimate, truth)
    if kind != "mse":
        errors = jnp.sqrt(errors + 1e-8)
    if kind == "multiscale":
        errors += _compute_log_error_terms(estimate, truth)
    return errors.mean(where=mask)


def _compute_log_error_terms(estimate: Images, truth: Images) -> Float[Array, "batch"]:
    is_valid = truth > 0
    log_error = jnp.log(jnp.maximum(estimate, 0) + LOG_OFFSET) - jnp.log(truth + LOG_OFFSET)
    gradient_error = jnp.zeros(len(truth))
    for stride in GRADIENT_STRIDES:
        errors = log_error[:, ::stride, ::stride]
        valid = is_valid[:, ::stride, ::stride]
        vertical = jnp.abs(jnp.diff(errors, axis=1))
        horizontal = jnp.abs(jnp.diff(errors, axis=2))
        gradient_error += _compute_masked_mean(vertical, valid[:, 1:] & valid[:, :-1])
        gradient_error += _compute_masked_mean(horizontal, valid[:, :, 1:] & valid[:, :, :-1])
    centered = log_error - _compute_masked_mean(log_error, is_valid)[:, None, None]
    deviation = jnp.sqrt(_compute_masked_mean(centered**2, is_valid) + 1e-8)
    return GRADIENT_WEIGHT * gradient_error + DEVIATION_WEIGHT * deviation


def _compute_masked_mean(values: Images, mask: Array) -> Float[Array, "batch"]:
    return jnp.where(mask, values, 0).sum((1, 2)) / jnp.maximum(mask.sum((1, 2)), 1)
