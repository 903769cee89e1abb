"""Finds what each group's observers saw: the question and the stimuli's images."""

__lazy_modules__ = ["thurstone.io.images"]

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from thurstone.data.comparisons import Comparisons
from thurstone.errors import InputError, Parameter
from thurstone.io import database
from thurstone.io.images import find_stimulus_images, list_directory

type ImageSource = Path | database.StoredStimulus


class Materials(NamedTuple):
    """A group's question, or "" if that is unknown, and its images by label."""

    question: str
    images: Mapping[str, ImageSource]


def find_materials(
    data: Comparisons,
    groups: Sequence[Comparisons],
    stimuli: str | os.PathLike | None,
    question: str | None,
) -> list[Materials]:
    """Returns the materials of each of `groups`, which are `data.groups()`.

    A study's database holds the images as they were shown, so those precede any in `stimuli`.
    `question` replaces the database's.
    """
    check_stimulus_directory(stimuli, data)
    stored_sets = [
        (name, stored_set)
        for path in data.files
        if path.suffix.lower() in database.SUFFIXES
        for name, stored_set in database.read_sets(path).items()
    ]
    materials = []
    for group in groups:
        name = _get_source_group(data, group)
        # A pooled or regrouped scale has no set of its name, and may span several sets.
        sets = [each for set_name, each in stored_sets if set_name == name]
        sets = sets or [each for _, each in stored_sets if each.images.keys() & set(group.labels)]
        images: dict[str, ImageSource] = {}
        if stimuli is not None:
            images |= _find_group_images(Path(stimuli), data, name, group.labels)
        for label in group.labels:
            candidates = [each.images[label] for each in sets if label in each.images]
            if len({candidate.source_hash for candidate in candidates}) == 1:
                images[label] = candidates[0]
            elif candidates:
                images.pop(label, None)
        questions = {each.question for each in sets}
        stored_question = questions.pop() if len(questions) == 1 else ""
        materials.append(Materials(question or stored_question, images))
    return materials


def check_stimulus_directory(stimuli: str | os.PathLike | None, data: Comparisons) -> None:
    """Raises `InputError` if `stimuli` is given and holds no image of any stimulus."""
    if stimuli is None:
        return
    directory = Path(stimuli)
    if not directory.is_dir():
        raise InputError(f"{stimuli} is not a directory of stimuli.")
    has_database = any(path.suffix.lower() in database.SUFFIXES for path in data.files)
    images = (_find_group_images(directory, data, name, data.labels) for name in data.group_names)
    if not has_database and not any(images):
        raise InputError(
            Parameter("stimuli"),
            f": no image in {stimuli} is named after a label, such as {data.labels[0]!r}.",
        )


def list_image_files(materials: Iterable[Materials]) -> list[Path]:
    """Returns the images that are files."""
    images = (image for each in materials for image in each.images.values())
    return [image for image in images if isinstance(image, Path)]


def _get_source_group(data: Comparisons, group: Comparisons) -> str:
    """Returns the name of the group of `data` that `group` is, or is a disconnected part of."""
    name = group.name or ""
    return name if name in data.group_names else name.rpartition(" (part ")[0]


def _find_group_images(
    directory: Path, data: Comparisons, name: str, labels: Sequence[str]
) -> dict[str, Path]:
    """Searches the group's own subdirectory, or else a directory that is not another group's."""
    subdirectories = {path.name: path for path in list_directory(directory) if path.is_dir()}
    if name in subdirectories:
        return find_stimulus_images(subdirectories[name], labels)
    directory_name = directory.resolve().name
    if directory_name != name and directory_name in data.group_names:
        return {}
    return find_stimulus_images(directory, labels)
