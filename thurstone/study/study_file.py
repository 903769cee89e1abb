"""The schema and reader of a study's TOML file."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from thurstone.errors import InputError
from thurstone.study.page_text import PageText

MAX_FILE_BYTES = 10_000_000
DEFAULT_BACKGROUND = 128
# With the page's blank of 150 ms this makes 500 ms, the usual limit of a double click.
DEFAULT_MIN_DISPLAY_MS = 350

PathText = Annotated[str, msgspec.Meta(min_length=1, pattern=r"^[^\x00]*$")]


class SetTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of `[sets]`. Paths are relative to the file."""

    directory: PathText | None = msgspec.field(default=None, name="folder")
    question: str | None = None
    instructions: str = ""
    image: PathText | None = msgspec.field(default=None, name="picture")
    catch: tuple[tuple[PathText, PathText], ...] | None = None


class StudyTable(SetTable, frozen=True):
    """The top level of the file. Once read, `sets` holds `SetTable`s and `text` a `PageText`."""

    sets: dict[str, Any] = {}
    repeats: int = 1
    adaptive: int | None = None
    width: int = 600
    code: str | int = ""
    redirect: str = ""
    id_parameter: str | None = None
    database: PathText | None = None
    consent: str = ""
    practice: int = 0
    break_every: int | None = None
    background: int = DEFAULT_BACKGROUND
    min_display_ms: int = DEFAULT_MIN_DISPLAY_MS
    quota: int | None = None
    allow_repeated: bool = False
    language: str = "en"
    text: Any = None


def read_study_file(path: Path) -> StudyTable:
    """Reads and validates a study's file. Keys may differ in case, and have hyphens."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is neither a directory nor a UTF-8 TOML file: {error}.") from None
    study = _convert_table(document, StudyTable, str(path))
    if study.sets and study.directory is not None:
        raise InputError(f"{path}: give either `folder` or `sets`.")
    sets = {}
    for name, value in study.sets.items():
        table = value if isinstance(value, dict) else {"folder": value}
        sets[name] = _convert_table(table, SetTable, f"{path}, set {name!r}")
    if not isinstance(study.text, dict | None):
        raise InputError(f"{path}: `text` must be a table, as in [text].")
    text = _convert_table(study.text or {}, PageText, f"{path}, [text]")
    return msgspec.structs.replace(study, sets=sets, text=text)


def _convert_table[T: msgspec.Struct](table: dict[str, Any], schema: type[T], location: str) -> T:
    normalized: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in normalized:
            raise InputError(f"{location}: the key `{name}` is given twice.")
        normalized[name] = value
    try:
        return msgspec.convert(normalized, schema)
    except msgspec.ValidationError as error:
        keys = [field.encode_name for field in msgspec.structs.fields(schema)]
        hint = "" if set(normalized) <= set(keys) else f" The keys are {', '.join(keys)}."
        raise InputError(f"{location}: {error}.{hint}") from None
