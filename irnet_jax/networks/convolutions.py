"""Fast 3×3 convolutions, to pass as `conv_general_dilated=` of an `nnx.Conv`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from irnet_jax.networks.layers import Features

Kernel = Float[Array, "3 3 inputs outputs"]
Matrix = Sequence[Sequence[float]]

# Winograd's F(4, 3), interpolating at 0, ±1, ±2 and ∞ (Lavin and Gray, 2016).
_TILE_SIZE = 4
_INPUT_TRANSFORM: Matrix = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_KERNEL_TRANSFORM: Matrix = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_OUTPUT_TRANSFORM: Matrix = (
    (1, 1, 1, 1, 1, 0),
    (0, 1, -1, 2, -2, 0),
    (0, 1, 1, 4, 4, 0),
    (0, 1, -1, 8, -8, 1),
)
# Below either threshold, the transforms cost more than they save.
_MIN_WINOGRAD_CHANNELS = 32
_MIN_WINOGRAD_PIXELS = 1024


def convolve(features: Features, kernel: Kernel, *_: Any, **__: Any) -> Features:
    """Convolves with zero padding and stride 1. Large layers use Winograd's algorithm on a CPU."""
    has_few_channels = min(kernel.shape[2:]) < _MIN_WINOGRAD_CHANNELS
    has_few_pixels = features[..., 0].size < _MIN_WINOGRAD_PIXELS
    if has_few_channels or has_few_pixels or features.dtype.itemsize < 4:
        return _convolve_direct(features, kernel)
    return jax.lax.platform_dependent(
        features, kernel, cpu=_convolve_winograd, default=_convolve_direct
    )


def _convolve_direct(features: Features, kernel: Kernel) -> Features:
    layouts = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(features, kernel, (1, 1), "SAME", dimension_numbers=layouts)


def _apply_transform(matrix: Matrix, operands: Sequence[Array], axis: int = 0) -> Array:
    """Multiplies `operands` by `matrix`, and stacks the results along a new `axis`."""
    rows = []
    for row in matrix:
        terms = zip(row, operands, strict=True)
        rows.append(sum(coefficient * operand for coefficient, operand in terms if coefficient))
    # Without the barrier, XLA fuses this into each consumer and recomputes it.
    return jax.lax.optimization_barrier(jnp.stack(rows, axis))


def _split_windows(features: Array, axis: int) -> list[Array]:
    """Returns the six elements of windows whose starts are `_TILE_SIZE` apart along `axis`."""
    tiles = features.reshape(*features.shape[:axis], -1, _TILE_SIZE, *features.shape[axis + 1 :])
    current = jnp.unstack(jax.lax.slice_in_dim(tiles, 0, -1, axis=axis), axis=axis + 1)
    following = jnp.unstack(jax.lax.slice_in_dim(tiles, 1, None, axis=axis), axis=axis + 1)
    return [*current, *following[:2]]


def _convolve_winograd(features: Features, kernel: Kernel) -> Features:
    batch, height, width, _ = features.shape
    padding = [(1, _TILE_SIZE - 1 + -side % _TILE_SIZE) for side in (height, width)]
    features = jnp.pad(features, [(0, 0), *padding, (0, 0)])
    features = _apply_transform(_INPUT_TRANSFORM, _split_windows(features, 1))
    features = _apply_transform(_INPUT_TRANSFORM, _split_windows(features, 3))
    kernel = _apply_transform(_KERNEL_TRANSFORM, jnp.unstack(kernel))
    kernel = _apply_transform(_KERNEL_TRANSFORM, jnp.unstack(kernel, axis=1))
    output = jnp.einsum("klbhwi,klio->klbhwo", features, kernel)
    output = _apply_transform(_OUTPUT_TRANSFORM, jnp.unstack(output), 4)
    output = _apply_transform(_OUTPUT_TRANSFORM, jnp.unstack(output), 2)
    output = output.reshape(batch, _TILE_SIZE * output.shape[1], -1, output.shape[-1])
    return output[:, :height, :width]


def convolve_up(features: Features, kernel: Kernel, *_: Any, **__: Any) -> Features:
    """Computes `lax.conv_transpose` with stride 2, with a much faster gradient on CPUs and GPUs."""
    taps = jnp.einsum("bhwi,klio->klbhwo", features, kernel)
    upsampled_rows = _interleave_taps(taps, 2)
    return _interleave_taps(upsampled_rows, 2)


def _interleave_taps(taps: Array, axis: int) -> Array:
    """Overlap-adds the three kernel taps `taps[i]`, which doubles the length of their `axis`."""
    first, odd, last = jnp.unstack(taps)
    shift = [(1, -1, 0) if index == axis else (0, 0, 0) for index in range(first.ndim)]
    even = jax.lax.pad(first, jnp.zeros((), first.dtype), shift) + last
    pairs = jnp.stack([even, odd], axis + 1)
    return pairs.reshape(*even.shape[:axis], -1, *even.shape[axis + 1 :])
