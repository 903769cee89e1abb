"""A directory in which each NAME.png has a NAME_reflectance.png, and optionally a NAME_mask.png."""

import re
from collections.abc import Sequence
from pathlib import Path

from irnet_jax.datasets.base import Dataset, ExampleFiles
from irnet_jax.datasets.files import create_file_dataset
from irnet_jax.errors import IRNetError
from irnet_jax.images import list_image_files
from thurstone.io.image_decoding import Encoding

MAX_LISTED_FILES = 5

_ROLES_BY_SUFFIX = {
    "reflectance": "reflectance",
    "albedo": "reflectance",
    "luminance": "image",
    "image": "image",
    "mask": "mask",
}
_STEM_PATTERN = re.compile(rf"(.*)[-_. ]({'|'.join(_ROLES_BY_SUFFIX)})")


def open_pair_dataset(directory: Path, encoding: Encoding) -> Dataset | None:
    """Returns None if `directory` has no reflectance file."""
    paths = list_image_files(directory)
    names = {name for name, role in map(_parse_stem, paths) if role == "reflectance"}
    if not names:
        return None
    examples = _group_files(paths, names)
    _check_complete(directory, list(examples.values()))
    example_files = [ExampleFiles(name, files, encoding) for name, files in examples.items()]
    return create_file_dataset(str(directory), example_files)


def _parse_stem(path: Path) -> tuple[str, str]:
    """Returns the example's name and the file's role."""
    stem = path.stem.lower()
    match = _STEM_PATTERN.fullmatch(stem)
    return (match[1], _ROLES_BY_SUFFIX[match[2]]) if match else (stem, "image")


def _group_files(paths: Sequence[Path], names: set[str]) -> dict[str, dict[str, Path]]:
    examples: dict[str, dict[str, Path]] = {}
    for path in paths:
        name, role = _parse_stem(path)
        if role != "reflectance" and path.stem.lower() in names:
            # face_mask.png is an image, not a mask, if there is a face_mask_reflectance.png.
            name, role = path.stem.lower(), "image"
        files = examples.setdefault(name, {})
        if role in files:
            raise IRNetError(f"{files[role]} and {path} are both the {role} of {name!r}; keep one.")
        files[role] = path
    return examples


def _check_complete(directory: Path, examples: Sequence[dict[str, Path]]) -> None:
    unpaired_names = [
        path.name
        for files in examples
        if not files.keys() >= {"image", "reflectance"}
        for path in files.values()
    ]
    if unpaired_names:
        listed_names = ", ".join(sorted(unpaired_names)[:MAX_LISTED_FILES])
        raise IRNetError(
            f"{directory} has unpaired files: {listed_names}. "
            "Expected pairs such as a.png and a_reflectance.png."
        )
