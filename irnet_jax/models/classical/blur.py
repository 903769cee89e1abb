"""A Gaussian blur of non-negative images that is accurate relative to each output pixel.

An FFT's error is relative to the largest pixel, which is too coarse for a local energy that is
then divided by. A dense matrix is accurate, but its cost per pixel grows with the image's side.
Large images therefore use one of two cheaper forms of that matrix:

- A kernel that fades out within the image is the product of two positive matrices of low rank.
- For a very narrow kernel, or one that is cut off, each block of output rows takes a dense product
  only with the input rows on which the kernel is not smooth, and expands the remainder in a few
  polynomials.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

MAX_DENSE_SIDE = 384
MAX_RANK = 200
NODE_SPACING_SIGMAS = 0.55
NODE_MARGIN_SIGMAS = 2.7
"""With these two, the factorised kernel has a relative error near 2e-7."""
BLOCK_LENGTH = 64
MAX_POLYNOMIALS = 12
RELATIVE_TOLERANCE = 2e-5
NEGLIGIBLE_WEIGHT = 1e-12
"""As a fraction of the kernel's peak."""


class _Factors(NamedTuple):
    """The blur matrix as `upsampling @ downsampling`."""

    upsampling: Float[np.ndarray, "side rank"]
    downsampling: Float[np.ndarray, "rank side"]


class _Block(NamedTuple):
    """Rows of the blur matrix: `basis @ coefficients`, plus `dense` in the columns `window`."""

    window: slice
    dense: Float[np.ndarray, "rows window"]
    basis: Float[np.ndarray, "rows polynomials"]
    coefficients: Float[np.ndarray, "polynomials side"]


def blur_gaussian(
    image: Float[Array, "height width"], sigma: float
) -> Float[Array, "height width"]:
    """Blurs with zero padding, and a kernel of unit sum that is as large as the image."""
    factors = _factorize_kernel(len(image), sigma)
    if factors is None:
        return jnp.maximum(_blur_axis(_blur_axis(image, sigma, 0), sigma, 1), 0)
    # The second axis is cheapest to blur while the first one is downsampled.
    downsampled = _blur_axis(_apply_matrix(factors.downsampling, image, 0), sigma, 1)
    return jnp.maximum(_apply_matrix(factors.upsampling, downsampled, 0), 0)


def _apply_matrix(matrix: np.ndarray, operand: Array, axis: int) -> Array:
    """Multiplies along `axis`. A transposition would cost as much as the product."""
    matrix = matrix.astype(operand.dtype)
    factors = (matrix, operand) if axis == 0 else (operand, matrix.T)
    return jnp.matmul(*factors, precision="highest")


def _blur_axis(image: Array, sigma: float, axis: int) -> Array:
    side = image.shape[axis]
    if factors := _factorize_kernel(side, sigma):
        downsampled = _apply_matrix(factors.downsampling, image, axis)
        return _apply_matrix(factors.upsampling, downsampled, axis)
    if side <= MAX_DENSE_SIDE:
        return _apply_matrix(_build_rows(np.arange(side), side, sigma), image, axis)

    blocks = _compress_kernel(side, sigma)
    # Without the barrier, XLA would recompute the image within each overlapping window.
    image = jax.lax.optimization_barrier(image)
    expansions = _apply_matrix(np.concatenate([each.coefficients for each in blocks]), image, axis)
    outputs = []
    for block, expansion in zip(blocks, jnp.split(expansions, len(blocks), axis), strict=True):
        window = jax.lax.slice_in_dim(image, block.window.start, block.window.stop, axis=axis)
        operand = jnp.concatenate([window, expansion], axis)
        outputs.append(_apply_matrix(np.hstack([block.dense, block.basis]), operand, axis))
    return jnp.concatenate(outputs, axis)


def _factorize_kernel(side: int, sigma: float) -> _Factors | None:
    """Returns `None` if the kernel is cut off, or if another form is cheaper.

    A Gaussian is the convolution of two narrower ones. The trapezoidal rule gives that integral
    with the same relative error at every distance, from about two nodes per `sigma`.
    """
    spacing, margin = NODE_SPACING_SIGMAS * sigma, NODE_MARGIN_SIGMAS * sigma
    is_cut_off = np.exp(-((side // 2 / sigma) ** 2) / 2) > NEGLIGIBLE_WEIGHT
    if side <= MAX_DENSE_SIDE or is_cut_off or side + 2 * margin > MAX_RANK * spacing:
        return None
    nodes = np.arange(-margin, side + margin, spacing)
    positions = np.arange(side)
    # A kernel with an even number of taps is centred between two pixels.
    shift = side // 2 - (side - 1) / 2
    upsampling, downsampling = (
        _drop_negligible(np.exp(-((distances / sigma) ** 2)))
        for distances in (positions[:, None] + shift - nodes, nodes[:, None] - positions)
    )
    return _Factors(upsampling / (upsampling[side // 2] @ downsampling).sum(), downsampling)


def _drop_negligible(weights: np.ndarray) -> np.ndarray:
    return np.where(weights > NEGLIGIBLE_WEIGHT, weights, 0)


def _build_rows(indices: np.ndarray, side: int, sigma: float) -> Float[np.ndarray, "rows side"]:
    exponents = -(((np.arange(side) - (side - 1) / 2) / sigma) ** 2) / 2
    taps = np.exp(exponents - exponents.max())
    taps = _drop_negligible(taps) / taps.sum()
    tap_indices = indices[:, None] + side // 2 - np.arange(side)
    return np.where(
        (tap_indices >= 0) & (tap_indices < side), taps.take(tap_indices, mode="clip"), 0
    )


def _compress_kernel(side: int, sigma: float) -> list[_Block]:
    """Splits the blur matrix into blocks, with the cheapest number of polynomials."""
    # The kernel is cut off on the right in the upper half of the rows, and on the left in the lower
    # half. A block with rows of both halves would be dense throughout.
    halves = np.array_split(np.arange(side), 2)
    row_blocks = [
        _build_rows(indices, side, sigma)
        for half in halves
        for indices in np.array_split(half, round(len(half) / BLOCK_LENGTH))
    ]

    def count_multiplications(num_polynomials: int) -> int:
        # The middle rows reach the farthest in both directions, so they need the most polynomials.
        block = _compress_rows(row_blocks[len(row_blocks) // 2], num_polynomials)
        return block.dense.size + block.basis.size + block.coefficients.size

    num_polynomials = min(range(MAX_POLYNOMIALS + 1), key=count_multiplications)
    return [_compress_rows(rows, num_polynomials) for rows in row_blocks]


def _compress_rows(rows: Float[np.ndarray, "rows side"], num_polynomials: int) -> _Block:
    polynomials = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(rows)), num_polynomials)
    basis, _ = np.linalg.qr(polynomials[:, :num_polynomials])
    coefficients = basis.T @ rows
    is_rough = (np.abs(basis @ coefficients - rows) > RELATIVE_TOLERANCE * rows).any(axis=0)
    rough_columns = np.flatnonzero(is_rough).tolist() or [0]
    window = slice(rough_columns[0], rough_columns[-1] + 1)
    coefficients[:, window] = 0
    return _Block(window, rows[:, window], basis, coefficients)
