"""Sample points for lights and the sky, and the filter that pools sky samples across pixels."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from renders.tracer.vectors import Vec3

NUM_SKY_DIRECTIONS = 512
"""Pixels pool their sky rays until each estimate uses this many directions."""
MAX_BLOCK_SIZE = 8


def get_block_size(samples: int) -> int:
    """Returns the side of the pixel blocks that partition the sky's directions: 1, 2, 4 or 8."""
    sufficient_sizes = (size for size in (1, 2, 4) if samples * size**2 >= NUM_SKY_DIRECTIONS)
    return next(sufficient_sizes, MAX_BLOCK_SIZE)


def generate_disc_points(count: int) -> Float[np.ndarray, "2 count 1"]:
    """Returns a Fibonacci spiral on the unit disc. All pixels share it, so shadows are smooth."""
    index = np.arange(count)[:, None]
    radius = np.sqrt((index + 0.5) / count)
    points = radius * np.exp(1j * index * np.pi * (3 - np.sqrt(5)))
    points -= points.mean()
    return np.stack([points.real, points.imag]).astype(np.float32)


def generate_sky_directions(samples: int, tile_size: int) -> Float[Array, "3 samples pixels"]:
    """Returns cosine-weighted directions about the z axis, for each pixel of a square tile.

    The pixels of a block take consecutive runs of a Sobol sequence in the order of a Bayer
    matrix, so one pixel, a whole block and any part of a block all cover the sky evenly.
    """
    block_size = get_block_size(samples)
    squared_radius, revolutions = _generate_sobol_points(samples * block_size**2)
    radius = np.sqrt(squared_radius)
    azimuth = 2 * np.pi * revolutions
    directions = np.stack(
        [radius * np.cos(azimuth), radius * np.sin(azimuth), np.sqrt(1 - squared_radius)]
    )
    indices = _build_bayer_matrix(block_size) * samples + np.arange(samples)[:, None, None]
    # The barrier stops XLA from folding the tiled array into a constant of up to 25 MB.
    block = jax.lax.optimization_barrier(directions[:, indices].astype(np.float32))
    num_repeats = tile_size // block_size
    return jnp.tile(block, (num_repeats, num_repeats)).reshape(3, samples, -1)


def pool_sky_visibility(
    visibility: Float[Array, "size size"], ids: Int[Array, "size size"], normal: Vec3, samples: int
) -> Float[Array, "size size"]:
    """Averages over a window one block wide, among pixels with the same id and similar normals."""
    block_size = get_block_size(samples)
    if block_size == 1:
        return visibility
    radius, size = block_size // 2, len(visibility)

    def filter_axis(images: list[Array], axis: int) -> list[Array]:
        padding = [(radius, radius), (0, 0)] if axis == 0 else [(0, 0), (radius, radius)]
        padded = [jnp.pad(image, padding) for image in (ids, *normal, *images)]
        totals = [jnp.zeros_like(image) for image in images]
        for shift in range(block_size + 1):
            shifted = [jax.lax.slice_in_dim(a, shift, shift + size, axis=axis) for a in padded]
            neighbor_ids, x, y, z, *neighbors = shifted
            cosine = normal.dot(Vec3(x, y, z))
            similarity = jnp.clip((cosine - 0.8) * 5, 0, 1) * (neighbor_ids == ids)
            # The window's two ends sample the same directions, so each has half the weight.
            weight = similarity * (0.5 if shift in (0, block_size) else 1.0)
            totals = [a + weight * b for a, b in zip(totals, neighbors, strict=True)]
        return totals

    # The filter is not separable at edges, so both orders of the axes are averaged.
    images = [visibility, jnp.ones_like(visibility)]
    first_total, first_weight = filter_axis(filter_axis(images, 0), 1)
    second_total, second_weight = filter_axis(filter_axis(images, 1), 0)
    return (first_total + second_total) / jnp.maximum(first_weight + second_weight, 1e-6)


def _build_bayer_matrix(size: int) -> Int[np.ndarray, "size size"]:
    matrix: np.ndarray = np.zeros((1, 1), int)
    while len(matrix) < size:
        matrix = np.block([[4 * matrix, 4 * matrix + 2], [4 * matrix + 3, 4 * matrix + 1]])
    return matrix


def _generate_sobol_points(count: int) -> Float[np.ndarray, "2 count"]:
    """Returns the first points of the 2-D Sobol sequence, shifted by half a stratum."""
    index = np.arange(count)
    first, second = np.zeros_like(index), np.zeros_like(index)
    direction_number = 1 << 31
    for bit in range(int(count).bit_length()):
        index_bit = (index >> bit) & 1
        first ^= index_bit << (31 - bit)
        second ^= index_bit * direction_number
        direction_number ^= direction_number >> 1
    return (np.stack([first, second]) / 2**32 + 0.5 / count) % 1
