"""`thurstone export`."""

__lazy_modules__ = ["thurstone.io.writers", "thurstone.study.export"]

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from thurstone.cli.options import (
    FinishedFlag,
    ForceFlag,
    KeepRepeatedFlag,
    declare_option,
    declare_switch,
)
from thurstone.io.writers import format_delimited
from thurstone.study.export import export_responses


def export(
    database: Annotated[Path, Argument(help="The file that thurstone collect wrote.")],
    out: Annotated[
        Path | None, declare_option("TABLE", "A .csv, .tsv or .xlsx file; else CSV is printed.")
    ] = None,
    finished: FinishedFlag = False,
    keep_repeated: KeepRepeatedFlag = False,
    recover: Annotated[
        bool, declare_switch("--recover", "Export the readable part of a damaged database.")
    ] = False,
    force: ForceFlag = False,
) -> None:
    """Write a study's responses, a row per trial."""
    result = export_responses(
        database,
        out=out,
        finished=finished,
        keep_repeated=keep_repeated,
        recover=recover,
        force=force,
    )
    if recover:
        counts = f"{result.num_read:,} of {result.num_recorded:,}"
        print(f"Recovered {counts} known responses.", file=sys.stderr)
    table = result.table
    # Without `out`, standard output is the table.
    print(f"{result.sessions}.", file=sys.stdout if out else sys.stderr)
    if out is None:
        print(format_delimited(table), end="")
    else:
        print(f"Wrote {len(table):,} trials of {table['observer'].nunique():,} observers to {out}.")
