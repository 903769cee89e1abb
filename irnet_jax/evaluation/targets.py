"""Stimuli with target masks: NAME.png with NAME_mask.png, or with several NAME_mask_TARGET.png."""

import collections
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from irnet_jax.errors import IRNetError
from irnet_jax.images import ImageLike, Mask, list_image_files, load_image, load_mask
from thurstone.io.image_decoding import Encoding

_MASK_STEM = re.compile(r"(.+)[-_. ]mask(?:[-_. ](.+))?", re.IGNORECASE)


class DisplayFiles(NamedTuple):
    """An image, and its masks by the lower-case name of their target, which may be ""."""

    image: Path
    masks: dict[str, Path]


class Target(NamedTuple):
    """An image and the region of it that observers judge, as arrays or files."""

    image: ImageLike
    mask: ImageLike


def list_displays(directory: str | os.PathLike[str]) -> list[DisplayFiles]:
    """Returns the images of `directory` that have a mask. Letter case is ignored."""
    if not os.path.isdir(directory):
        raise IRNetError(f"{directory} is not a directory of images and masks.")
    paths = list_image_files(Path(directory))
    paths_by_stem = collections.defaultdict(list)
    for path in paths:
        paths_by_stem[path.stem.lower()].append(path)
    displays: dict[Path, DisplayFiles] = {}
    for path in paths:
        if not (match := _MASK_STEM.fullmatch(path.stem)):
            continue
        images = paths_by_stem[match[1].lower()]
        if len(images) != 1:
            raise IRNetError(
                f"The mask {path} needs one image named {match[1]}; there are {len(images)}."
            )
        masks = displays.setdefault(images[0], DisplayFiles(images[0], {})).masks
        target_name = (match[2] or "").lower()
        if masks.setdefault(target_name, path) != path:
            raise IRNetError(f"{masks[target_name]} and {path} mask the same target; keep one.")
    if not displays:
        raise IRNetError(
            f"{directory} has no masks. Expected NAME.png with NAME_mask.png, or with a "
            "NAME_mask_TARGET.png for each of its targets."
        )
    return list(displays.values())


def list_targets(directory: str | os.PathLike[str]) -> dict[str, Target]:
    """Returns the targets by label: NAME for NAME_mask.png, and else NAME_TARGET."""
    targets: dict[str, Target] = {}
    for image, masks in list_displays(directory):
        for name, mask in masks.items():
            label = f"{image.stem}_{name}" if name else image.stem
            if label in targets:
                raise IRNetError(f"{targets[label].mask} and {mask} both give the label {label}.")
            targets[label] = Target(image, mask)
    return targets


def load_targets(
    targets: Mapping[str, Target], encoding: Encoding
) -> Iterator[tuple[np.ndarray, dict[str, Mask]]]:
    """Yields each distinct image's luminance, with the masks of its targets by label."""
    labels_by_image = collections.defaultdict(list)
    for label, (image, _) in targets.items():
        labels_by_image[image if isinstance(image, str | os.PathLike) else id(image)].append(label)
    for labels in labels_by_image.values():
        luminance = load_image(targets[labels[0]].image, encoding=encoding, parameter="stimuli")
        yield (
            luminance,
            {label: load_mask(targets[label].mask, luminance.shape) for label in labels},
        )
