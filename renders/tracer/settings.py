"""The validated, static settings of a trace."""

import math
from typing import NamedTuple

import jax

from renders.errors import RenderError, check_integer

MIN_SIZE = 8
MAX_SIZE = 2048
MAX_SAMPLES = 4096

TILE_MULTIPLE = 8
"""The sky's sampling pattern repeats every 8 pixels or fewer, so tiles must align with it."""
CPU_TILE_SIZE = 32
"""Tiles of this size fit a CPU's cache, and are small enough for culling to be effective."""
MAX_ACCELERATOR_TILE_SIZE = 256


class TraceSettings(NamedTuple):
    """A hashable static argument of `jit`. Only `size` and `samples` affect the images.

    Attributes:
        size: The image's side, in pixels.
        samples: Sky rays per pixel.
        tile_size: The side of the tiles that are traced sequentially, in pixels.
        is_vectorized: Whether to compile for an accelerator, on which scenes run under `vmap`.
    """

    size: int
    samples: int
    tile_size: int
    is_vectorized: bool


def get_default_samples(size: int) -> int:
    """Returns the sky rays per pixel. Small images get more, which narrows the pooling window."""
    return 32 if size > 180 else 128


def check_size_and_samples(size: int, samples: int | None) -> None:
    """Raises `RenderError` if `size` or `samples` is outside the range that engines support."""
    check_integer("size", size, MIN_SIZE, MAX_SIZE)
    if samples is not None:
        check_integer("samples", samples, 1, MAX_SAMPLES)


def is_accelerator_backend() -> bool:
    """Returns whether JAX's default backend is a GPU or a TPU."""
    return jax.default_backend() != "cpu"


def resolve_settings(size: int, samples: int | None, tile: int | None = None) -> TraceSettings:
    """Validates the arguments, and fills in the defaults for JAX's default backend."""
    check_size_and_samples(size, samples)
    is_vectorized = is_accelerator_backend()
    if tile is None:
        tile = _get_accelerator_tile_size(size) if is_vectorized else CPU_TILE_SIZE
    check_integer("tile", tile, TILE_MULTIPLE, MAX_SIZE)
    if tile % TILE_MULTIPLE:
        raise RenderError(
            f"tile must be a multiple of {TILE_MULTIPLE}, got {tile}.", parameter="tile"
        )
    return TraceSettings(size, samples or get_default_samples(size), tile, is_vectorized)


def _get_accelerator_tile_size(size: int) -> int:
    """Returns the tile size that covers the image with the fewest tiles and the least padding."""
    tiles_per_side = math.ceil(size / MAX_ACCELERATOR_TILE_SIZE)
    return TILE_MULTIPLE * math.ceil(size / (tiles_per_side * TILE_MULTIPLE))
