"""A study's SQLite file: its schema, its integrity check, and readers of its responses.

The file uses a rollback journal and not a write-ahead log, so that it holds every response by
itself, also when it is copied after a crash.
"""

from __future__ import annotations

__lazy_modules__ = ["pandas", "thurstone.data.comparisons"]

import json
import os
import shlex
import shutil
import sqlite3
import tempfile
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone.data.comparisons import Comparisons
from thurstone.data.session_counts import SessionCounts
from thurstone.errors import InputError, Parameter

SUFFIXES = (".sqlite", ".sqlite3", ".db")
FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"THUR")
_BUSY_TIMEOUT_S = 30


class _Column(NamedTuple):
    name: str
    sql_type: str
    default: str = "NULL"


# The tables of format version 1. A new file gets these, and is then migrated like an old one.
TABLE_SCHEMAS = {
    "study": "(key TEXT NOT NULL, design TEXT NOT NULL)",
    # `label` is NULL for an instruction image, and `set_name` for that of the whole study.
    "pictures": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE NOT NULL,
        set_name TEXT, label TEXT, png BLOB NOT NULL)""",
    "sessions": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT, token_hash BLOB UNIQUE NOT NULL,
        observer TEXT NOT NULL, started_at REAL NOT NULL,
        num_trials INTEGER NOT NULL, num_answered INTEGER NOT NULL)""",
    # Adaptive trials get their stimuli shortly before they are shown. Times are Unix seconds.
    "trials": """(
        session INTEGER NOT NULL REFERENCES sessions, number INTEGER NOT NULL,
        block INTEGER NOT NULL, set_name TEXT NOT NULL,
        left_id INTEGER REFERENCES pictures, right_id INTEGER REFERENCES pictures,
        left_chosen INTEGER, rt_ms INTEGER, input TEXT, shown_width INTEGER, answered_at REAL,
        PRIMARY KEY (session, number)) WITHOUT ROWID""",
}
_VERSION_2_COLUMNS = {
    # The size is the original file's, since `png` may be reduced.
    "pictures": (
        _Column("is_catch", "INTEGER NOT NULL", "0"),
        _Column("source_width", "INTEGER"),
        _Column("source_height", "INTEGER"),
    ),
    # `num_answered` includes the practice and catch trials.
    "sessions": (
        _Column("consented_at", "REAL"),
        _Column("num_practice_answered", "INTEGER NOT NULL", "0"),
        _Column("num_catch_answered", "INTEGER NOT NULL", "0"),
        _Column("num_catch_failures", "INTEGER NOT NULL", "0"),
    ),
    # `kind` is main, practice or catch. `left_correct` is the known answer of a catch trial.
    "trials": (
        _Column("kind", "TEXT NOT NULL", "'main'"),
        _Column("left_correct", "INTEGER"),
        _Column("scale_factor", "REAL"),
        _Column("layout", "TEXT"),
    ),
}
# `trials.checksum` is optional: a file may lack the column, and a response may have NULL in it.
_CHECKSUM = "crc32(session, number, trials.set_name, kind, left_id, right_id, left_chosen, rt_ms)"
_TIME_FORMAT = "'%Y-%m-%dT%H:%M:%fZ'"
_RESPONSE_COLUMNS = {
    "observer": "observer",
    "session": "session",
    "group": "trials.set_name",
    "trial": "number + 1",
    "left": "left_image.label",
    "right": "right_image.label",
    "left_chosen": "left_chosen",
    "layout": "layout",
    "scale_factor": "scale_factor",
    "catch_failures": "num_catch_failures",
    "consented_at": f"strftime({_TIME_FORMAT}, consented_at, 'unixepoch')",
    "rt_ms": "rt_ms",
    "input": "input",
    "shown_width": "shown_width",
    "answered_at": f"strftime({_TIME_FORMAT}, answered_at, 'unixepoch')",
    "finished": "num_answered = num_trials",
}
_NULLABLE_COLUMNS = ("layout", "scale_factor", "consented_at")
_STORED_LAYOUTS = (None, "horizontal", "vertical")
_SELECT_RESPONSES = f"""
    SELECT {", ".join(_RESPONSE_COLUMNS.values())}
    FROM trials JOIN sessions ON sessions.id = session
        JOIN pictures AS left_image ON left_image.id = left_id
        JOIN pictures AS right_image ON right_image.id = right_id
    WHERE left_chosen IS NOT NULL AND kind = 'main'
"""
NUM_MAIN_RESPONSES = "num_answered - num_practice_answered - num_catch_answered"


class Selection(NamedTuple):
    """The responses that count, in the form of `read_responses`, and what was left out."""

    responses: pd.DataFrame
    sessions: SessionCounts


class StoredStimulus(NamedTuple):
    """A reference to a stimulus's PNG, with the hash of the file that it was made from."""

    database: Path
    image_id: int
    source_hash: str | None

    def read_png(self) -> bytes:
        """Returns the image as it was served."""
        path = self.database
        with translate_errors(path), closing(_connect_database(path)) as connection:
            query = "SELECT png FROM pictures WHERE id = ?"
            return connection.execute(query, (self.image_id,)).fetchone()[0]


class StoredSet(NamedTuple):
    """A set's question, and its stimuli by label."""

    question: str
    images: dict[str, StoredStimulus]


class DamagedDatabaseError(InputError):
    """A study's database is truncated, malformed or altered. The message says what is readable."""


class Recovery(NamedTuple):
    """The responses that a damaged database still yields.

    Attributes:
        responses: In the form of `read_responses`.
        num_recorded: How many responses the readable sessions had given.
    """

    responses: pd.DataFrame
    num_recorded: int


@contextmanager
def write_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Commits all statements of the block, or none."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Turns the errors of SQLite and of the file system into `InputError`."""
    try:
        yield
    except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if isinstance(error, OSError):
            raise InputError(f"The database {path} cannot be opened: {error.strerror}.") from None
        if code == sqlite3.SQLITE_NOTADB:
            raise _create_foreign_file_error(path) from None
        # With fixed queries, SQLITE_ERROR means that a table or column is missing.
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
            raise create_damage_error(path) from None
        raise InputError(f"The database {path} cannot be used: {error}.") from None


def create_damage_error(path: Path) -> DamagedDatabaseError:
    """Creates the error for a damaged file, with the number of recoverable responses."""
    try:
        responses, num_recorded = recover_responses(path)
    except InputError:
        advice = "No response can be recovered from it. Restore a backup"
    else:
        advice = (
            f"{len(responses):,} of its {num_recorded:,} known responses are readable: "
            f"`thurstone export {shlex.quote(str(path))} --recover --out recovered.csv` writes "
            "them. For all of them, restore a backup"
        )
    return DamagedDatabaseError(
        f"The database {path} is damaged (truncated, malformed or altered). {advice}, or repeat "
        "the transfer if this is a copy. To go on collecting without it, use a new database."
    )


def open_database(path: Path) -> sqlite3.Connection:
    """Opens a study's database for writing, and creates it if `path` is missing or empty."""
    with translate_errors(path):
        if not path.exists():
            path.touch(mode=0o600)
        connection = _connect_database(path)
        try:
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")
            if path.stat().st_size == 0:
                _create_tables(connection)
            with write_transaction(connection):
                _check_format(connection, path)
                _check_integrity(connection)
        except BaseException:
            connection.close()
            raise
    return connection


def migrate_database(connection: sqlite3.Connection) -> None:
    """Upgrades a file to `FORMAT_VERSION`, in the caller's transaction. It only adds columns."""
    if _read_pragma(connection, "user_version") != FORMAT_VERSION:
        for table_name, columns in _VERSION_2_COLUMNS.items():
            for column in columns:
                definition = f"{column.name} {column.sql_type} DEFAULT {column.default}"
                connection.execute(f"ALTER TABLE {table_name} ADD COLUMN {definition}")
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    if not _has_checksums(connection):
        connection.execute("ALTER TABLE trials ADD COLUMN checksum INTEGER")


def write_checksum(connection: sqlite3.Connection, session_id: int, trial_index: int) -> None:
    """Stores the CRC-32 of a recorded response, in the caller's transaction."""
    query = f"UPDATE trials SET checksum = {_CHECKSUM} WHERE session = ? AND number = ?"
    connection.execute(query, (session_id, trial_index))


@contextmanager
def open_snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """Opens a read transaction with the current schema, whether or not the study is running.

    Raises:
        DamagedDatabaseError: If the file is truncated, malformed or altered.
        InputError: If it is not a study's database.
    """
    _check_exists(path)
    with translate_errors(path), closing(_connect_database(path)) as connection:
        connection.execute("BEGIN")
        _check_format(connection, path)
        _check_integrity(connection)
        _create_current_views(connection)
        yield connection


def read_design(connection: sqlite3.Connection) -> dict[str, Any]:
    """Returns the stored design, which is empty in a new file."""
    row = connection.execute("SELECT design FROM study").fetchone()
    try:
        return {} if row is None else dict(json.loads(row[0]))
    except (TypeError, ValueError):
        raise sqlite3.DatabaseError("The design is not a JSON object.") from None


def format_design_key(subject: str, set_name: str) -> str:
    """Returns the design's key for a property of a set, such as `the question`."""
    return f"{subject} of the set {set_name!r}" if set_name else subject


def format_stimulus_key(label: str, set_name: str) -> str:
    """Returns the design's key for the hash of a stimulus's file."""
    return format_design_key(f"the stimulus {label!r}", set_name)


def read_sets(path: Path) -> dict[str, StoredSet]:
    """Returns a study's sets, under the names and labels that `convert_responses` gives."""
    sets: dict[str, StoredSet] = {}
    with open_snapshot(path) as connection:
        design = read_design(connection)
        query = "SELECT id, set_name, label FROM pictures WHERE label IS NOT NULL AND NOT is_catch"
        for image_id, set_name, label in connection.execute(query):
            question = design.get(format_design_key("the question", set_name), "")
            stored_set = sets.setdefault(_compose_name(set_name), StoredSet(question, {}))
            source_hash = design.get(format_stimulus_key(label, set_name))
            stored_set.images[_compose_name(label)] = StoredStimulus(path, image_id, source_hash)
    return sets


def read_responses(path: Path) -> pd.DataFrame:
    """Returns a row per response of every session, without practice and catch trials.

    Raises:
        InputError: If the file holds no response, or as `open_snapshot` does.
    """
    with open_snapshot(path) as connection:
        rows = connection.execute(f"{_SELECT_RESPONSES} ORDER BY session, number").fetchall()
    if not rows:
        raise InputError(f"The database {path} holds no response yet.")
    return pd.DataFrame(rows, columns=list(_RESPONSE_COLUMNS))


def select_sessions(
    responses: pd.DataFrame, *, finished: bool = False, keep_repeated: bool = False
) -> Selection:
    """Keeps one session per participant id: the first to finish, or else the longest.

    Args:
        responses: From `read_responses`.
        finished: Whether to leave out unfinished sessions too.
        keep_repeated: Whether to keep all sessions of an id.
    """
    sessions = responses.groupby("session").agg(
        observer=("observer", "first"),
        finished=("finished", "max"),
        num_responses=("trial", "size"),
        last_trial_time=("answered_at", "last"),
        catch_failures=("catch_failures", "max"),
    )
    priority = ["finished", "num_responses", "last_trial_time", "session"]
    sessions = sessions.sort_values(priority, ascending=[False, False, True, True])
    is_repeated = sessions["observer"].map(_compose_name).duplicated()
    retained = sessions if keep_repeated else sessions[~is_repeated]
    is_unfinished = retained["finished"] == 0
    if finished:
        retained = retained[~is_unfinished]
    if retained.empty:
        raise InputError(
            "No session of the study is finished. Omit ",
            Parameter("finished"),
            f" to use its {len(responses):,} responses.",
        )
    counts = SessionCounts(
        num_sessions=len(sessions),
        num_repeated=int(is_repeated.sum()),
        num_unfinished=int(is_unfinished.sum()),
        num_with_catch_failure=int((retained["catch_failures"] > 0).sum()),
        has_repeated=keep_repeated,
        has_unfinished=not finished,
    )
    is_retained = responses["session"].isin(retained.index)
    return Selection(responses[is_retained].reset_index(drop=True), counts)


def convert_responses(responses: pd.DataFrame, path: Path) -> Comparisons:
    """Converts responses that were read from `path` to comparisons, with a group per set."""
    labels, stimulus_indices = _index_names(pd.concat([responses["left"], responses["right"]]))
    observers, observer_indices = _index_names(responses["observer"])
    group_names, group_indices = _index_names(responses["group"])
    first, second = stimulus_indices.reshape(2, -1)
    first_wins = responses["left_chosen"].to_numpy(float)
    return Comparisons(
        labels=labels,
        observers=observers,
        group_names=group_names,
        first=first,
        second=second,
        observer=observer_indices,
        group=group_indices,
        counts=np.stack([first_wins, np.zeros_like(first_wins), 1 - first_wins], axis=1),
        response_ms=responses["rt_ms"].to_numpy(float),
        files=(path.resolve(),),
    )


def recover_responses(path: Path) -> Recovery:
    """Reads the responses on the intact pages of a database, without changing the file.

    Raises:
        InputError: If no response is readable.
    """
    _check_exists(path)
    rows = []
    num_recorded = 0
    with suppress(sqlite3.Error, UnicodeDecodeError), _open_whole_pages(path) as connection:
        _check_format(connection, path)
        _create_current_views(connection)
        is_corrupt = _format_corruption_condition(connection)
        sessions = _scan_rows(connection, f"SELECT id, {NUM_MAIN_RESPONSES} FROM sessions", "id")
        for session_id, num_answered in sorted(filter(_has_only_integers, sessions)):
            num_recorded += num_answered
            query = f"{_SELECT_RESPONSES} AND session = {session_id} AND NOT {is_corrupt}"
            scanned_rows = _scan_rows(connection, query, "number")
            responses = [row for row in scanned_rows if _is_valid_response(row, session_id)]
            rows += sorted(responses, key=lambda row: row[3])
    if not rows:
        raise InputError(f"No response can be recovered from {path}.")
    return Recovery(pd.DataFrame(rows, columns=list(_RESPONSE_COLUMNS)), num_recorded)


@contextmanager
def _open_whole_pages(path: Path) -> Iterator[sqlite3.Connection]:
    """Opens a damaged file, or a copy without its last page if that is incomplete.

    SQLite would pad that page with zeros, and return records with wrong values from it.
    """
    with closing(_connect_damaged_database(path)) as connection:
        num_partial_bytes = path.stat().st_size % _read_pragma(connection, "page_size")
        if not num_partial_bytes:
            yield connection
            return
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, path.name)
        try:
            shutil.copyfile(path, copy)
            os.truncate(copy, copy.stat().st_size - num_partial_bytes)
        except OSError as error:
            raise InputError(f"Recovery needs a copy of {path}: {error.strerror}.") from None
        with closing(_connect_damaged_database(copy)) as connection:
            yield connection


def _connect_damaged_database(path: Path) -> sqlite3.Connection:
    connection = _connect_database(path)
    # Without this, SQLite rejects a file that has fewer pages than its header states.
    connection.execute("PRAGMA writable_schema = ON")
    return connection


def _scan_rows(connection: sqlite3.Connection, query: str, sort_key: str) -> set[tuple]:
    """Returns the rows before the first damaged page and those after the last."""
    rows = set()
    for direction in ("ASC", "DESC"):
        with suppress(sqlite3.Error, UnicodeDecodeError):
            for row in connection.execute(f"{query} ORDER BY {sort_key} {direction}"):
                rows.add(row)
    return rows


def _has_only_integers(row: tuple) -> bool:
    return all(isinstance(value, int) for value in row)


def _is_valid_response(row: tuple, session_id: int) -> bool:
    """Rejects a record that damage has cut short or filled with zeros.

    A search in a damaged page may also end in another session, whose record would then be joined
    with the wrong observer.
    """
    response = dict(zip(_RESPONSE_COLUMNS, row, strict=True))
    if response["session"] != session_id or response["layout"] not in _STORED_LAYOUTS:
        return False
    missing_columns = {name for name, value in response.items() if value is None}
    has_all_values = missing_columns.issubset(_NULLABLE_COLUMNS)
    has_valid_choice = response["left_chosen"] in (0, 1) and response["input"] in ("click", "key")
    return has_all_values and has_valid_choice and response["answered_at"] > "2000"


def _compose_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _index_names(names: pd.Series) -> tuple[tuple[str, ...], np.ndarray]:
    """Returns the distinct names, in Unicode's composed form and sorted, and each row's index."""
    codes, spellings = pd.factorize(names)
    composed = np.array([_compose_name(name) for name in spellings], dtype=object)
    distinct, indices = np.unique(composed, return_inverse=True)
    return tuple(distinct), indices[codes]


def _connect_database(path: Path) -> sqlite3.Connection:
    # A reader also opens the file for writing where it may, to roll back an interrupted commit.
    uri = f"{path.resolve().as_uri()}?mode=rw"
    connection = sqlite3.connect(
        uri, timeout=_BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.create_function("crc32", -1, _compute_checksum, deterministic=True)
    return connection


def _create_tables(connection: sqlite3.Connection) -> None:
    with write_transaction(connection):
        for name, schema in TABLE_SCHEMAS.items():
            connection.execute(f"CREATE TABLE IF NOT EXISTS {name} {schema}")
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        migrate_database(connection)


def _create_current_views(connection: sqlite3.Connection) -> None:
    """Hides a version 1 file's tables behind temporary views, which do not change the file."""
    if _read_pragma(connection, "user_version") == FORMAT_VERSION:
        return
    for name, columns in _VERSION_2_COLUMNS.items():
        defaults = ", ".join(f"{column.default} AS {column.name}" for column in columns)
        connection.execute(f"CREATE TEMP VIEW {name} AS SELECT *, {defaults} FROM main.{name}")


def _compute_checksum(*values: int | str | None) -> int:
    """Returns the CRC-32 of the values as JSON. SQLite's own JSON differs between its versions."""
    # Damage can turn a value into a BLOB, which `default` encodes.
    return zlib.crc32(json.dumps(values, default=repr).encode())


def _has_checksums(connection: sqlite3.Connection) -> bool:
    columns = connection.execute("PRAGMA main.table_info(trials)").fetchall()
    return any(name == "checksum" for _, name, *_ in columns)


def _format_corruption_condition(connection: sqlite3.Connection) -> str:
    """Returns an SQL condition that is true for a row of `trials` with a wrong checksum."""
    if not _has_checksums(connection):
        return "FALSE"
    return f"CASE WHEN checksum IS NULL THEN FALSE ELSE checksum != {_CHECKSUM} END"


def _read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


def _create_foreign_file_error(path: Path) -> InputError:
    return InputError(f"{path} is not a database that thurstone collect made, or lost its header.")


def _check_exists(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name the study's .sqlite file.")


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if _read_pragma(connection, "application_id") != _APPLICATION_ID:
        raise _create_foreign_file_error(path)
    version = _read_pragma(connection, "user_version")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade irnet-jax to open it.")


def _check_integrity(connection: sqlite3.Connection) -> None:
    """Raises `sqlite3.DatabaseError` for a damaged file. Needs an open transaction."""
    (result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise sqlite3.DatabaseError(result)
    # SQLite pads a partial last page with zeros, which quick_check cannot see inside a value.
    _, _, file_name = connection.execute("PRAGMA database_list").fetchone()
    if Path(file_name).stat().st_size % _read_pragma(connection, "page_size"):
        raise sqlite3.DatabaseError("The last page is incomplete.")
    query = f"SELECT 1 FROM trials WHERE {_format_corruption_condition(connection)}"
    if connection.execute(query).fetchone():
        raise sqlite3.DatabaseError("A response does not match its checksum.")
