"""Randomised trial lists, to run a study in PsychoPy or jsPsych."""

import json
import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from thurstone.data.schedule import build_schedule
from thurstone.errors import InputError, Parameter, check_choice, check_integer, check_seed
from thurstone.io.formulas import is_formula
from thurstone.io.outputs import write_atomically
from thurstone.settings import ListFormat

MAX_STIMULI = 1_000
MAX_TRIALS = 10_000_000

_LIST_NAME = re.compile(r"observer-\d{3,}\.(csv|json)")
# The start of a list of either format, with either name of the first column.
_LIST_HEADER = re.compile(
    rb'(\xef\xbb\xbf)?trial(_number)?,left,right\n|\[\n \{\n  "trial": 1,\n  "left"'
)


@dataclass(frozen=True)
class TrialLists:
    """The lists that were written.

    Attributes:
        paths: A file per observer.
        num_repeats: How often each pair occurs in a list.
        prefixed_names: The stimuli that the lists give with a leading `./`.
    """

    paths: tuple[Path, ...]
    num_repeats: int
    prefixed_names: tuple[str, ...]


def check_list_directory(directory: Path) -> None:
    """Raises `InputError` if `directory` is not a directory and cannot become one."""
    absolute = directory.absolute()
    existing = next(path for path in (absolute, *absolute.parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Trial lists cannot be written: {existing} is not a writable directory.")


def write_trial_lists(
    directory: Path,
    stimuli: Sequence[str],
    *,
    observers: int,
    repeats: int,
    pairs: int | None = None,
    list_format: ListFormat = "psychopy",
    seed: int = 0,
    inputs: Iterable[Path] = (),
    force: bool = False,
) -> TrialLists:
    """Writes a list per observer: all of them or, after a failure, none.

    Existing lists may be in use, so they are replaced only by identical ones or with `force`,
    which also deletes the lists of surplus observers. `inputs` are never replaced.
    """
    _check_design(len(stimuli), observers, repeats, pairs)
    check_choice("list_format", list_format, ListFormat)
    check_seed(seed)
    check_list_directory(directory)
    prefixed = [name for name in stimuli if list_format == "psychopy" and _is_evaluated(name)]
    cells = np.array([f"./{name}" if name in prefixed else name for name in stimuli], dtype=object)
    suffix = ".csv" if list_format == "psychopy" else ".json"
    paths = [directory / f"observer-{index + 1:03}{suffix}" for index in range(observers)]

    def encode_list(observer_index: int) -> bytes:
        rng = np.random.default_rng([seed, observer_index])
        schedule = build_schedule(len(stimuli), repeats, rng, pairs)
        return _encode_trials(cells[schedule], list_format)

    try:
        directory.mkdir(parents=True, exist_ok=True)
        surplus = sorted(set(filter(_is_trial_list, directory.iterdir())) - set(paths))
        changed = [
            path
            for index, path in enumerate(paths)
            if path.exists() and path.read_bytes() != encode_list(index)
        ]
        _check_replaceable([*changed, *surplus], list(inputs), force)
        write_atomically((path, encode_list(index)) for index, path in enumerate(paths))
        for path in surplus:
            path.unlink()
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}.") from None
    return TrialLists(tuple(paths), repeats, tuple(prefixed))


def _check_design(num_stimuli: int, observers: int, repeats: int, pairs: int | None) -> None:
    check_integer("stimuli", num_stimuli, 2, MAX_STIMULI)
    check_integer("observers", observers, 1, 10_000)
    check_integer("repeats", repeats, 1, 1_000)
    max_pairs = math.comb(num_stimuli, 2)
    if pairs is not None:
        check_integer("pairs", pairs, num_stimuli - 1, max_pairs)
    num_trials = observers * repeats * (pairs or max_pairs)
    if num_trials > MAX_TRIALS:
        raise InputError(
            f"The lists would hold {num_trials:,} trials; the limit is {MAX_TRIALS:,}."
        )


def _is_evaluated(name: str) -> bool:
    """Returns whether a spreadsheet, or PsychoPy's `importConditions`, would evaluate the cell.

    Such a name gets a leading `./`, since an apostrophe would change which file it refers to.
    """
    return is_formula(name) or (name.startswith("[") and name.endswith("]"))


def _encode_trials(names: np.ndarray, list_format: ListFormat) -> bytes:
    table = pd.DataFrame(names, columns=["left", "right"])
    if list_format == "jspsych":
        table.insert(0, "trial", table.index + 1)
        return json.dumps(table.to_dict("records"), indent=1).encode()
    # A column becomes a variable in PsychoPy Builder, whose default routine is named `trial`.
    table.insert(0, "trial_number", table.index + 1)
    text = table.to_csv(index=False, lineterminator="\n")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", errors="surrogateescape")


def _is_trial_list(path: Path) -> bool:
    if not _LIST_NAME.fullmatch(path.name) or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_LIST_HEADER.match(file.read(64)))


def _check_replaceable(paths: list[Path], inputs: list[Path], force: bool) -> None:
    for path in paths:
        if any(path.samefile(input_path) for input_path in inputs):
            raise InputError(f"{path} is an input. Choose another directory for the trial lists.")
    if paths and not force:
        raise InputError(
            f"{paths[0]} exists and is not one of these trial lists; it may be in use. "
            "Choose another directory, or replace the lists with ",
            Parameter("force", True),
            ".",
        )
