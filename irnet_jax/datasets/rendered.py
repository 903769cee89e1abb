"""Rendered scenes, in memory or in a store."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

import renders
from irnet_jax.datasets.base import Batch, Dataset
from irnet_jax.errors import IRNetError, check_choice

BATCH_SIZE = 16


def open_render_dataset(render: renders.Render) -> Dataset:
    """Takes one image, or a batch with any leading axes."""
    shape = np.shape(render.luminance)
    if shape != np.shape(render.reflectance) or len(shape) < 2 or 0 in shape:
        raise IRNetError(
            "data must have luminance and reflectance of one non-empty shape [..., height, width], "
            f"got {shape} and {np.shape(render.reflectance)}.",
            parameter="data",
        )
    luminance = np.asarray(render.luminance).reshape(-1, *shape[-2:])
    reflectance = np.asarray(render.reflectance).reshape(luminance.shape)
    batches = (
        Batch([str(index) for index in indices], luminance[indices], reflectance[indices])
        for indices in _split_indices(len(luminance))
    )
    return Dataset("renders", len(luminance), batches, min(BATCH_SIZE, len(luminance)))


def open_store_dataset(store: renders.Store, split: str) -> Dataset:
    """`split` may be "all"."""
    counts = store.settings.counts
    check_choice("split", split, [*counts, "all"])
    splits = list(counts) if split == "all" else [split]
    num_images = sum(counts[name] for name in splits)
    batches = _read_store_batches(store, splits)
    return Dataset(f"{store.address} ({split})", num_images, batches, min(BATCH_SIZE, num_images))


def _read_store_batches(store: renders.Store, splits: Sequence[str]) -> Iterator[Batch]:
    for split in splits:
        for indices in _split_indices(store.settings.counts[split]):
            luminance, reflectance = store.read_fields(split, indices, ("luminance", "reflectance"))
            yield Batch([f"{split} {index}" for index in indices], luminance, reflectance)


def _split_indices(count: int) -> list[range]:
    return [range(start, min(start + BATCH_SIZE, count)) for start in range(0, count, BATCH_SIZE)]
