"""`thurstone status`."""

__lazy_modules__ = ["thurstone.study.status"]

from pathlib import Path
from typing import Annotated

from typer import Argument

from thurstone.cli.options import JsonFlag, print_result
from thurstone.study.status import read_status


def status(
    database: Annotated[Path, Argument(help="The file that thurstone collect writes.")],
    as_json: JsonFlag = False,
) -> None:
    """Show a study's sessions, completions and catch-trial failures, also while it runs."""
    print_result(read_status(database), as_json=as_json)
