"""Stores a study's design and images in its database, or verifies that they are unchanged."""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from thurstone.errors import InputError, Parameter
from thurstone.io import database
from thurstone.io.image_decoding import decode_image
from thurstone.io.images import encode_stimulus
from thurstone.study.config import Study
from thurstone.study.study_file import DEFAULT_BACKGROUND

# The stored images are twice as wide as they are shown, for high-density screens.
_MAX_PIXEL_RATIO = 2
# Stored beside the design. When it differs, the images are converted again unless the study has
# responses, whose stimuli must not change.
_CONVERSION_KEY = "image_conversion_version"
_CONVERSION_VERSION = 2


class _StudyImage(NamedTuple):
    """An image of the study. An instruction image has no label."""

    set_name: str | None
    label: str | None
    path: Path
    is_catch: bool = False


def open_study_database(study: Study) -> sqlite3.Connection:
    """Opens the study's database: new, migrated and resumed, or rebuilt if it has no response.

    Raises:
        InputError: If the file is damaged, or holds responses to another design.
    """
    design = _describe_design(study)
    connection = database.open_database(study.database)
    try:
        with database.translate_errors(study.database), database.write_transaction(connection):
            database.migrate_database(connection)
            _synchronize_design(connection, study, design)
    except BaseException:
        connection.close()
        raise
    return connection


def _describe_design(study: Study) -> dict[str, Any]:
    """Returns everything that affects a response. The keys are part of the database format."""
    design: dict[str, Any] = {
        "the instructions": study.instructions,
        "the instructions' picture": _hash_file(study.instruction_image),
        "the number of repeats": study.num_repeats,
        "the number of adaptive trials": study.num_adaptive_trials,
        "the width": study.image_width,
        # `None` equals an absent key, so the defaults match a design of format version 1.
        "the consent text": study.consent or None,
        "the number of practice trials": study.num_practice_trials or None,
        "the background": (
            None if study.background_level == DEFAULT_BACKGROUND else study.background_level
        ),
    }
    for stimulus_set in study.sets:
        image_hash = _hash_file(stimulus_set.instruction_image)
        catch_hashes = [list(map(_hash_file, pair)) for pair in stimulus_set.catch_pairs]
        properties: dict[str, Any] = {
            "the question": stimulus_set.question,
            "the block's instructions": [stimulus_set.instructions, image_hash],
            "the catch trials": catch_hashes or None,
        }
        for subject, value in properties.items():
            design[database.format_design_key(subject, stimulus_set.name)] = value
        for label, path in stimulus_set.stimuli.items():
            design[database.format_stimulus_key(label, stimulus_set.name)] = _hash_file(path)
    return design


def _hash_file(path: Path | None) -> str | None:
    if path is None:
        return None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def _synchronize_design(
    connection: sqlite3.Connection, study: Study, design: dict[str, Any]
) -> None:
    stored = database.read_design(connection)
    has_current_images = stored.pop(_CONVERSION_KEY, None) == _CONVERSION_VERSION
    changed = [key for key in stored | design if stored.get(key) != design.get(key)]
    (num_responses,) = connection.execute("SELECT total(num_answered) FROM sessions").fetchone()
    if changed and num_responses:
        remainder = f" and {len(changed) - 3:,} more" if len(changed) > 3 else ""
        raise InputError(
            f"{study.database} holds {num_responses:,.0f} responses to another design. Changed: "
            f"{', '.join(changed[:3])}{remainder}. Undo that, or name a new file with ",
            Parameter("database"),
            ".",
        )
    if num_responses or (has_current_images and not changed):
        _store_missing_sizes(connection, study)
        return

    for table_name in reversed(database.TABLE_SCHEMAS):
        connection.execute(f"DELETE FROM {table_name}")
    design_json = json.dumps(design | {_CONVERSION_KEY: _CONVERSION_VERSION})
    connection.execute("INSERT INTO study VALUES (?, ?)", (secrets.token_urlsafe(12), design_json))
    for image in _list_images(study):
        png, source_size = encode_stimulus(image.path, _MAX_PIXEL_RATIO * study.image_width)
        key = secrets.token_urlsafe(16)
        connection.execute(
            "INSERT INTO pictures "
            "(key, set_name, label, png, is_catch, source_width, source_height) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (key, image.set_name, image.label, png, image.is_catch, *source_size),
        )


def _store_missing_sizes(connection: sqlite3.Connection, study: Study) -> None:
    """Completes a migration from format version 1, from files that match the stored hashes."""
    paths = {(image.set_name, image.label): image.path for image in _list_images(study)}
    query = "SELECT id, set_name, label FROM pictures WHERE source_width IS NULL"
    for image_id, set_name, label in connection.execute(query).fetchall():
        height, width = decode_image(paths[set_name, label]).pixels.shape[:2]
        connection.execute(
            "UPDATE pictures SET source_width = ?, source_height = ? WHERE id = ?",
            (width, height, image_id),
        )


def _list_images(study: Study) -> Iterator[_StudyImage]:
    """Yields the images in the order of their ids: of a catch pair, the correct one first."""
    if study.instruction_image:
        yield _StudyImage(None, None, study.instruction_image)
    for stimulus_set in study.sets:
        if stimulus_set.instruction_image:
            yield _StudyImage(stimulus_set.name, None, stimulus_set.instruction_image)
        for label, path in stimulus_set.stimuli.items():
            yield _StudyImage(stimulus_set.name, label, path)
        for pair in stimulus_set.catch_pairs:
            for path in pair:
                yield _StudyImage(stimulus_set.name, path.stem, path, is_catch=True)
