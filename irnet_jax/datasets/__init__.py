"""Opens a store, a `Render` or a directory of image files as images with ground truth."""

from __future__ import annotations

__lazy_modules__ = [
    "irnet_jax.datasets.base",
    "irnet_jax.datasets.iiw",
    "irnet_jax.datasets.mit",
    "irnet_jax.datasets.pairs",
    "irnet_jax.datasets.rendered",
    "renders",
]

import os
from pathlib import Path
from typing import TYPE_CHECKING

import renders
from irnet_jax.datasets.base import Dataset
from irnet_jax.datasets.iiw import open_iiw_dataset
from irnet_jax.datasets.mit import open_mit_dataset
from irnet_jax.datasets.pairs import open_pair_dataset
from irnet_jax.datasets.rendered import open_render_dataset, open_store_dataset
from irnet_jax.errors import IRNetError

if TYPE_CHECKING:
    from thurstone.io.image_decoding import Encoding


def open_dataset(
    data: renders.Render | renders.Store | str | os.PathLike[str],
    *,
    split: str | None,
    encoding: Encoding,
) -> Dataset:
    """Detects the kind of `data`. The arguments are those of `evaluate`."""
    if isinstance(data, str | os.PathLike) and is_image_directory(data):
        _check_no_split(split, f"the directory of images {data}")
        return open_directory(Path(data), encoding)
    if encoding != "auto":
        raise IRNetError(
            "encoding applies only to image files; rendered scenes are always linear.",
            parameter="encoding",
        )
    if isinstance(data, renders.Render):
        _check_no_split(split, "a Render")
        return open_render_dataset(data)
    store = data if isinstance(data, renders.Store) else renders.open_store(data)
    return open_store_dataset(store, split or "test")


def is_image_directory(path: str | os.PathLike[str]) -> bool:
    """Returns whether `path` is a local directory other than a store."""
    return os.path.isdir(path) and not Path(path, "zarr.json").exists()


def open_directory(directory: Path, encoding: Encoding) -> Dataset:
    """Detects the layout of a directory of image files."""
    for open_fn in (open_mit_dataset, open_pair_dataset, open_iiw_dataset):
        if dataset := open_fn(directory, encoding):
            return dataset
    # The MIT and IIW archives both keep their images in a subdirectory of this name.
    if is_image_directory(directory / "data"):
        return open_directory(directory / "data", encoding)
    raise IRNetError(
        f"{directory} has no ground truth. Expected a scene store, pairs such as a.png and "
        "a_reflectance.png, MIT object directories with diffuse.png and reflectance.png, or "
        "Intrinsic Images in the Wild files such as 54.png and 54.json."
    )


def _check_no_split(split: str | None, description: str) -> None:
    if split not in (None, "all"):
        raise IRNetError(f"split applies only to a store, not to {description}.", parameter="split")
