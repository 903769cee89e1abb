"""The MIT Intrinsic Images of Grosse et al. (2009): a directory of linear PNGs per object."""

import os
from pathlib import Path

from irnet_jax.datasets.base import Dataset, ExampleFiles
from irnet_jax.datasets.files import create_file_dataset
from irnet_jax.errors import IRNetError
from thurstone.io.image_decoding import Encoding

FILE_NAMES = {
    "image": "diffuse.png",
    "reflectance": "reflectance.png",
    "shading": "shading.png",
    "mask": "mask.png",
}
CHANNEL_WEIGHTS = (1 / 3, 1 / 3, 1 / 3)
"""The benchmark's grey value is the mean of R, G and B."""


def open_mit_dataset(directory: Path, encoding: Encoding) -> Dataset | None:
    """Opens one object's directory or a directory of them. Returns None for any other."""
    if _is_object_directory(directory):
        object_directories = [directory]
    else:
        object_directories = sorted(filter(_is_object_directory, directory.iterdir()))
    if not object_directories:
        return None
    # The files are linear, but have no tag that says so.
    encoding = "linear" if encoding == "auto" else encoding
    examples = [
        ExampleFiles(path.absolute().name, _find_object_files(path), encoding, CHANNEL_WEIGHTS)
        for path in object_directories
    ]
    return create_file_dataset(f"{directory} (MIT Intrinsic Images)", examples)


def _is_object_directory(path: Path) -> bool:
    """Two files suffice, so that an incomplete object is reported instead of being skipped."""
    return sum(os.path.isfile(path / name) for name in FILE_NAMES.values()) >= 2


def _find_object_files(directory: Path) -> dict[str, Path]:
    missing_names = [name for name in FILE_NAMES.values() if not (directory / name).is_file()]
    if missing_names:
        raise IRNetError(f"The MIT object directory {directory} lacks {', '.join(missing_names)}.")
    return {role: directory / name for role, name in FILE_NAMES.items()}
