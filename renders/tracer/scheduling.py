"""Loops over the scenes of a batch and over the tiles of an image."""

import math
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, Float

from renders.tracer.settings import TraceSettings, is_accelerator_backend


def map_batch[Input, Output](function: Callable[[Input], Output], batch: Input) -> Output:
    """Maps `function` over a leading axis: with `vmap` on an accelerator, else sequentially.

    On a CPU, `vmap` defeats the per-tile culling and overflows the cache.
    """
    if is_accelerator_backend():
        return jax.vmap(function)(batch)
    return jax.lax.map(function, batch)


def map_tiles[Output](
    trace_pixels: Callable[[Float[Array, "pixels"], Float[Array, "pixels"]], Output],
    settings: TraceSettings,
) -> Output:
    """Calls `trace_pixels(rows, columns)` with the pixel centres of each tile, in row-major order.

    Each leaf of its result has the shape [..., pixels], and is returned as [..., size, size].
    """
    size, tile_size = settings.size, settings.tile_size
    tiles_per_side = math.ceil(size / tile_size)

    def trace_tile(corner: Float[Array, "2"]) -> Output:
        rows, columns = corner[:, None] + _get_grid_indices(tile_size) + 0.5
        return trace_pixels(rows, columns)

    def join_tiles(tiles: Array) -> Array:
        channel_shape = tiles.shape[1:-1]
        grid = tiles.reshape(tiles_per_side, tiles_per_side, -1, tile_size, tile_size)
        padded_size = tiles_per_side * tile_size
        image = grid.transpose(2, 0, 3, 1, 4).reshape(*channel_shape, padded_size, padded_size)
        return image[..., :size, :size]

    corners = tile_size * _get_grid_indices(tiles_per_side).T
    return jax.tree.map(join_tiles, jax.lax.map(trace_tile, corners))


def _get_grid_indices(side: int) -> Float[np.ndarray, "2 cells"]:
    return np.indices((side, side), np.float32).reshape(2, -1)
