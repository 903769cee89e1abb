"""A study's responses as a table file."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from thurstone.data.session_counts import SessionCounts
from thurstone.errors import InputError, Parameter
from thurstone.io.database import read_responses, recover_responses, select_sessions
from thurstone.io.outputs import EXPORT_TABLE, check_output
from thurstone.io.writers import write_tables


class ExportResult(NamedTuple):
    """The exported rows, and how many responses were read of those that were recorded."""

    table: pd.DataFrame
    sessions: SessionCounts
    num_read: int
    num_recorded: int


def export_responses(
    database: Path,
    *,
    out: Path | None = None,
    finished: bool = False,
    keep_repeated: bool = False,
    recover: bool = False,
    force: bool = False,
) -> ExportResult:
    """Reads a row per response, and writes the table to `out` if that is given.

    Args:
        database: The study's file.
        out: A .csv, .tsv or .xlsx file.
        finished: Whether to omit unfinished sessions.
        keep_repeated: Whether to keep all sessions of a participant id, and not one.
        recover: Whether to read the intact part of a damaged database.
        force: Whether to replace a file other than an unmodified export; with `recover`, any file.
    """
    if force and out is None:
        raise InputError(Parameter("force"), " needs ", Parameter("out"), ".")
    output = out and check_output(out, EXPORT_TABLE, inputs=[database], force=force)
    if recover and out and out.exists() and not force:
        raise InputError(
            f"{out} exists, and may hold responses that the database has lost. "
            "Choose another path, or replace it with ",
            Parameter("force", True),
            ".",
        )
    if recover:
        table, num_recorded = recover_responses(database)
    else:
        table = read_responses(database)
        num_recorded = len(table)
    num_read = len(table)
    table, sessions = select_sessions(table, finished=finished, keep_repeated=keep_repeated)
    if output:
        write_tables(output, {"trials": table})
    return ExportResult(table, sessions, num_read, num_recorded)
