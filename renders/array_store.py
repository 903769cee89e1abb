"""Writes a user's arrays into a scene store."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from renders import progress
from renders.errors import RenderError
from renders.scene import Render
from renders.store import Address, Store, create_store, write_shard
from renders.store_format import MAX_COUNT, MIN_COUNT, NO_ENGINE, StoreSettings, list_shards
from renders.tracer.settings import MAX_SIZE, MIN_SIZE


def write_store(
    address: Address,
    luminance: Any,
    reflectance: Any,
    *,
    ambient: Any = None,
    show_progress: bool = False,
) -> Store:
    """Writes images with their true reflectance into a store, for training and evaluation.

    The images are split 100:5:5 in the order given: train, then validation, then test. They are
    read a few at a time, so memory-mapped, HDF5 and zarr arrays may be larger than memory.

    Args:
        address: A new or empty directory, a tensorstore URL, or a store of the same arrays, which
            is then completed or repaired.
        luminance: Linear and non-negative, in any unit: `[images, size, size]`, with at least 3
            images and a size in [8, 2048].
        reflectance: In [0, 1], of the same shape. 0 or NaN masks a pixel.
        ambient: The part of `luminance` that is due to diffuse light, if known. Training then
            varies its proportion.
        show_progress: Whether to report progress on standard error.

    Returns:
        The store. Its `ids` are 1 where reflectance is known, and 0 elsewhere.

    Raises:
        RenderError: A shape or value is invalid, `address` holds other files or another store, or
            a write fails.

    Example:
        >>> reflectance = np.random.default_rng(0).uniform(0.1, 0.9, (22, 32, 32))
        >>> store = renders.write_store("flat", 3 * reflectance, reflectance)
    """
    named = {"luminance": luminance, "reflectance": reflectance, "ambient": ambient}
    arrays = {
        name: array if hasattr(array, "shape") else _stack_images(name, array)
        for name, array in named.items()
        if array is not None
    }
    count, size = _validate_shapes(arrays)
    # This pass rejects invalid values before the store exists. Its digest identifies the store.
    digest = hashlib.sha256()
    for index in range(count):
        for field in _read_images(arrays, index, index + 1):
            digest.update(field.tobytes())
    family = f"arrays:{digest.hexdigest()[:16]}"
    store = create_store(address, StoreSettings(count, size, NO_ENGINE, family, 0, 0, False))
    start = 0
    with progress.track("Writing", count, show=show_progress) as report_progress:
        for shard in list_shards(store.settings):
            stop = start + len(shard.scene_indices)
            write_shard(store, shard, _read_images(arrays, start, stop))
            report_progress(stop, f"{stop}/{count} images")
            start = stop
    return store


def _stack_images(name: str, images: Any) -> np.ndarray:
    try:
        return np.asarray(images, np.float32)
    except (TypeError, ValueError) as error:
        message = f"{name} must be an array, or a list of images of one shape."
        raise RenderError(message, parameter=name) from error


def _validate_shapes(arrays: Mapping[str, Any]) -> tuple[int, int]:
    """Returns the number of images and their side."""
    shape = tuple(arrays["luminance"].shape)
    is_square = len(shape) == 3 and MIN_SIZE <= shape[1] == shape[2] <= MAX_SIZE
    if not (is_square and MIN_COUNT <= shape[0] <= MAX_COUNT):
        raise RenderError(
            f"luminance must have shape [images, size, size], with {MIN_COUNT} to {MAX_COUNT:,} "
            f"images and a size in [{MIN_SIZE}, {MAX_SIZE}], got {shape}. Training and evaluation "
            "read images of other shapes from a directory of image or npy files.",
            parameter="luminance",
        )
    for name, array in arrays.items():
        if tuple(array.shape) != shape:
            message = f"{name} must have the shape of luminance, {shape}, got {array.shape}."
            raise RenderError(message, parameter=name)
    return int(shape[0]), int(shape[1])


def _read_images(arrays: Mapping[str, Any], start: int, stop: int) -> Render:
    images = {name: np.asarray(array[start:stop], np.float32) for name, array in arrays.items()}
    luminance = images["luminance"]
    reflectance = np.where(np.isnan(images["reflectance"]), 0, images["reflectance"])
    ambient = images.get("ambient", np.zeros_like(luminance))
    limits = (
        ("luminance", luminance, np.finfo(np.float32).max / 2, "finite and non-negative"),
        ("reflectance", reflectance, 1.001, "in [0, 1]"),
        ("ambient", ambient, 1.001 * luminance, "between 0 and luminance"),
    )
    for name, values, maximum, requirement in limits:
        is_invalid = ~((values >= 0) & (values <= maximum))
        if is_invalid.any():
            index = start + np.nonzero(is_invalid)[0][0]
            raise RenderError(
                f"{name} must be {requirement}, got {values[is_invalid][0]:g} in image {index}.",
                parameter=name,
            )
    return Render(luminance, ambient, reflectance, (reflectance > 0).astype(np.int32))
