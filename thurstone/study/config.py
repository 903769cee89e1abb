"""A study's configuration, from a directory of images or a TOML file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from thurstone.errors import InputError, Parameter, check_integer
from thurstone.io.database import SUFFIXES as DATABASE_SUFFIXES
from thurstone.io.image_decoding import SUFFIXES as IMAGE_SUFFIXES
from thurstone.io.images import list_directory, list_stimuli
from thurstone.study.page_text import PageText
from thurstone.study.study_file import SetTable, StudyTable, read_study_file

MAX_STIMULI_PER_SET = 1_000
MAX_STIMULI = 5_000
MAX_TRIALS = 5_000
MAX_SESSIONS = 20_000
MAX_TEXT_LENGTH = 20_000

_DEFAULT_ID_PARAMETERS = ("participant", "PROLIFIC_PID", "workerId", "id")
_INTEGER_RANGES = {
    "repeats": (1, MAX_TRIALS),
    "adaptive": (1, MAX_TRIALS),
    "width": (16, 4096),
    "practice": (0, MAX_TRIALS),
    "break_every": (1, MAX_TRIALS),
    "background": (0, 255),
    "min_display_ms": (0, 60_000),
    "quota": (1, MAX_SESSIONS),
}
_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8})*")


class CatchPair(NamedTuple):
    """The images of a trial with a known answer."""

    correct: Path
    incorrect: Path


@dataclass(frozen=True)
class StimulusSet:
    """Stimuli that are compared with each other, in one block. `name` is "" for an only set."""

    name: str
    stimuli: dict[str, Path]
    question: str
    instructions: str
    instruction_image: Path | None
    catch_pairs: tuple[CatchPair, ...]


@dataclass(frozen=True)
class Study:
    """Everything that `thurstone collect` needs.

    Attributes:
        num_repeats: How often a participant sees each pair, unless the study is adaptive.
        num_adaptive_trials: The number of adaptively selected pairs per participant and set.
        num_practice_trials: The number of uncounted random pairs before each set.
        break_interval: The number of trials between breaks.
        image_width: That of a set's widest image in a large enough window, in CSS pixels.
        background_level: The page's grey, as an sRGB value in [0, 255].
        min_display_ms: How long a screen is visible before it accepts input.
        quota: The number of finished participants after which no session starts.
        allows_repeated: Whether an id that has finished may start again.
        id_parameters: The URL parameters that may hold a participant's id.
        unused_files: The names of the other entries of the sets' directories.
    """

    sets: tuple[StimulusSet, ...]
    instructions: str
    instruction_image: Path | None
    num_repeats: int
    num_adaptive_trials: int | None
    num_practice_trials: int
    break_interval: int | None
    image_width: int
    background_level: int
    min_display_ms: int
    consent: str
    language: str
    text: PageText
    quota: int | None
    allows_repeated: bool
    completion_code: str
    redirect_url: str
    id_parameters: tuple[str, ...]
    database: Path
    unused_files: tuple[str, ...]

    @property
    def num_stimuli(self) -> int:
        """The number of stimuli in all sets."""
        return sum(len(stimulus_set.stimuli) for stimulus_set in self.sets)

    @property
    def num_trials(self) -> int:
        """The number of trials per participant, including practice and catch trials."""
        num_catch_trials = sum(len(stimulus_set.catch_pairs) for stimulus_set in self.sets)
        return self.num_main_trials + self.num_practice_trials * len(self.sets) + num_catch_trials

    @property
    def num_main_trials(self) -> int:
        """The number of trials per participant that count towards the scale."""
        if self.num_adaptive_trials:
            return self.num_adaptive_trials * len(self.sets)
        sizes = (len(stimulus_set.stimuli) for stimulus_set in self.sets)
        return self.num_repeats * sum(size * (size - 1) // 2 for size in sizes)


def load_study(
    source: Path,
    *,
    picture: Path | None = None,
    catch: tuple[Path, Path] | None = None,
    database: Path | None = None,
    **overrides: Any,
) -> Study:
    """Loads and validates a study.

    Args:
        source: A directory of images, a directory with a subdirectory per set, or a TOML file.
        picture: The image to show with the instructions.
        catch: The correct and the incorrect image of a catch trial.
        database: The file for the responses.
        **overrides: Values for the other keys of the file, but `folder`, `sets` and `text`. An
            argument that is `None` overrides nothing.
    """
    if source.is_dir():
        base_directory = source
        default_database = source / "responses.sqlite"
        table = StudyTable()
    elif source.exists():
        base_directory = source.parent
        default_database = source.with_suffix(".sqlite")
        table = read_study_file(source)
    else:
        raise InputError(f"There is no directory or file {source}.")
    overrides = {name: value for name, value in overrides.items() if value is not None}
    table = _apply_overrides(table, overrides)
    _check_values(table, overrides, source)

    def resolve_path(text: str | None) -> Path | None:
        return None if text is None else base_directory / text

    def resolve_catch_pairs(pairs: tuple[tuple[str, str], ...] | None) -> tuple[CatchPair, ...]:
        return tuple(CatchPair(*(base_directory / name for name in pair)) for pair in pairs or ())

    instruction_image = picture or resolve_path(table.image)
    shared_catch_pairs = (CatchPair(*catch),) if catch else resolve_catch_pairs(table.catch)
    catch_images = {path.resolve() for pair in shared_catch_pairs for path in pair}
    set_tables = _locate_sets(table, base_directory, catch_images)
    if catch and all(set_table.catch is not None for _, set_table in set_tables.values()):
        raise InputError(Parameter("catch"), " has no effect: every set has its own catch trials.")
    set_images = [resolve_path(set_table.image) for _, set_table in set_tables.values()]
    excluded = {path.resolve() for path in (instruction_image, *set_images) if path}
    sets = tuple(
        StimulusSet(
            name=name,
            stimuli=_list_set_stimuli(directory, excluded),
            question=_get_question(set_table, table),
            instructions=set_table.instructions.strip(),
            instruction_image=resolve_path(set_table.image),
            catch_pairs=(
                shared_catch_pairs
                if set_table.catch is None
                else resolve_catch_pairs(set_table.catch)
            ),
        )
        for name, (directory, set_table) in set_tables.items()
    )
    used = excluded | {path.resolve() for each in sets for path in each.stimuli.values()}
    catch_pairs = [pair for each in sets for pair in each.catch_pairs]
    used |= {entry.resolve() for pair in catch_pairs for entry in (*pair, pair.correct.parent)}
    directories = [directory for directory, _ in set_tables.values()]
    study = Study(
        sets=sets,
        instructions=table.instructions.strip(),
        instruction_image=instruction_image,
        num_repeats=table.repeats,
        num_adaptive_trials=table.adaptive,
        num_practice_trials=table.practice,
        break_interval=table.break_every,
        image_width=table.width,
        background_level=table.background,
        min_display_ms=table.min_display_ms,
        consent=table.consent.strip(),
        language=table.language,
        text=table.text or PageText(),
        quota=table.quota,
        allows_repeated=table.allow_repeated,
        completion_code=str(table.code),
        redirect_url=table.redirect,
        id_parameters=(table.id_parameter,) if table.id_parameter else _DEFAULT_ID_PARAMETERS,
        database=database or resolve_path(table.database) or default_database,
        unused_files=_list_unused_files(directories, used),
    )
    _check_study(study)
    return study


def _apply_overrides(table: StudyTable, overrides: dict[str, Any]) -> StudyTable:
    if "repeats" in overrides and "adaptive" in overrides:
        raise InputError("Give either ", Parameter("repeats"), " or ", Parameter("adaptive"), ".")
    has_shared_question = not table.sets or any(s.question is None for s in table.sets.values())
    if "question" in overrides and not has_shared_question:
        raise InputError(Parameter("question"), " has no effect: every set has its own question.")
    if overrides.get("id_parameter") == "":
        raise InputError(Parameter("id_parameter"), " must not be empty.")
    # `repeats` and `adaptive` are alternatives, so either overrides both.
    if "repeats" in overrides or "adaptive" in overrides:
        overrides = {"repeats": 1, "adaptive": None} | overrides
    return msgspec.structs.replace(table, **overrides)


def _check_values(table: StudyTable, overrides: dict[str, Any], source: Path) -> None:
    """Names a wrong value as a parameter if it is an override, and else as a key of the file."""
    try:
        for name, (minimum, maximum) in _INTEGER_RANGES.items():
            if (value := getattr(table, name)) is not None:
                check_integer(name, value, minimum, maximum)
        if table.redirect and not table.redirect.lower().startswith(("https://", "http://")):
            raise InputError(
                Parameter("redirect"),
                f" must start with https:// or http://, got {table.redirect!r}.",
            )
        if not _LANGUAGE_TAG.fullmatch(table.language):
            raise InputError(
                Parameter("language"),
                f" must be a language tag such as nl or pt-BR, got {table.language!r}.",
            )
    except InputError as error:
        if error.parameter in overrides:
            raise
        raise InputError(f"{source}: {error}") from None
    if table.adaptive is not None and table.repeats != 1:
        raise InputError(f"{source}: give either `repeats` or `adaptive`.")


def _locate_sets(
    table: StudyTable, base_directory: Path, catch_images: set[Path]
) -> dict[str, tuple[Path, SetTable]]:
    """Returns each set's directory and settings, sorted by name."""
    if table.sets:
        return {
            name: (base_directory / (set_table.directory or name), set_table)
            for name, set_table in sorted(table.sets.items())
        }
    directory = base_directory / (table.directory or "")
    # Subdirectories are the sets unless the directory itself has images to compare.
    if len(list_stimuli(directory)) < 2:
        sets = {
            path.name: (path, SetTable())
            for path in filter(Path.is_dir, list_directory(directory))
            if {image.resolve() for image in list_stimuli(path).values()} - catch_images
        }
        if sets:
            return sets
    return {"": (directory, SetTable())}


def _list_set_stimuli(directory: Path, excluded: set[Path]) -> dict[str, Path]:
    images = list_stimuli(directory)
    stimuli = {label: path for label, path in images.items() if path.resolve() not in excluded}
    if not 2 <= len(stimuli) <= MAX_STIMULI_PER_SET:
        raise InputError(
            f"A set takes 2 to {MAX_STIMULI_PER_SET:,} images ({' '.join(IMAGE_SUFFIXES)}), "
            f"and {directory} has {len(stimuli):,}."
        )
    return stimuli


def _get_question(set_table: SetTable, table: StudyTable) -> str:
    question = table.question if set_table.question is None else set_table.question
    if question is None or not question.strip():
        raise InputError(
            "The study needs a question, such as ", Parameter("question"), ' "Which is glossier?"'
        )
    return question.strip()


def _list_unused_files(directories: list[Path], used: set[Path]) -> tuple[str, ...]:
    return tuple(
        path.name
        for directory in directories
        for path in list_directory(directory)
        if path.resolve() not in used and path.suffix not in (*DATABASE_SUFFIXES, ".toml")
    )


def _check_study(study: Study) -> None:
    if study.num_trials > MAX_TRIALS:
        raise InputError(
            f"Each participant would get {study.num_trials:,} trials, and the limit is "
            f"{MAX_TRIALS:,}. Reduce ",
            Parameter("repeats"),
            ", or set the number of trials with ",
            Parameter("adaptive"),
            ".",
        )
    if study.num_stimuli > MAX_STIMULI:
        raise InputError(
            f"The study has {study.num_stimuli:,} stimuli, and the limit is {MAX_STIMULI:,}."
        )
    if len(study.sets) > 1 and not all(each.name.strip() for each in study.sets):
        raise InputError("Each of several sets needs a name.")
    texts = [study.instructions, study.completion_code, study.redirect_url, study.consent]
    texts += msgspec.structs.astuple(study.text)
    for stimulus_set in study.sets:
        for correct, incorrect in stimulus_set.catch_pairs:
            if correct.resolve() == incorrect.resolve():
                raise InputError(f"A catch trial needs two different images, got {correct} twice.")
            texts += [correct.stem, incorrect.stem]
        texts += [stimulus_set.question + stimulus_set.instructions, stimulus_set.name]
        texts += stimulus_set.stimuli
    for text in texts:
        if len(text) > MAX_TEXT_LENGTH:
            raise InputError(
                f"A text takes up to {MAX_TEXT_LENGTH:,} characters, "
                f"and {text[:30]!r}... has {len(text):,}."
            )
        # Python represents undecodable bytes of file names and arguments as lone surrogates.
        if any("\ud800" <= character <= "\udfff" for character in text):
            raise InputError(f"The name or text {text!r} is not valid UTF-8.")
    if study.database.suffix.lower() not in DATABASE_SUFFIXES:
        suffixes = " or ".join(DATABASE_SUFFIXES)
        raise InputError(f"The database {study.database} must end in {suffixes}.")
