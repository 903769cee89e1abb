"""`thurstone collect`."""

from __future__ import annotations

__lazy_modules__ = [
    "thurstone.study.config",
    "thurstone.study.status",
]

import importlib
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from thurstone.cli.options import declare_option, declare_switch, expand_flag_groups
from thurstone.cli.process import disable_lazy_imports
from thurstone.errors import format_names, require_extra
from thurstone.study.config import Study, load_study
from thurstone.study.status import StudyStatus, query_status


@dataclass(frozen=True, kw_only=True)
class StudyFlags:
    """The keys of a study's TOML file, as flags that override it."""

    question: Annotated[str | None, declare_option("TEXT", "What participants judge.")] = None
    instructions: Annotated[str | None, declare_option("TEXT", "Shown before the trials.")] = None
    picture: Annotated[Path | None, declare_option("FILE", "Shown with the instructions.")] = None
    repeats: Annotated[int | None, declare_option("N", "How often each pair is shown (1).")] = None
    adaptive: Annotated[
        int | None, declare_option("N", "Show N adaptively selected pairs per set, not all.")
    ] = None
    width: Annotated[int | None, declare_option("PIXELS", "The widest image's width (600).")] = None
    consent: Annotated[str | None, declare_option("TEXT", "To agree to before starting.")] = None
    practice: Annotated[int | None, declare_option("N", "Uncounted trials before a set.")] = None
    catch: Annotated[
        tuple[Path, Path] | None,
        declare_option("CORRECT INCORRECT", "The images of a trial with a known answer."),
    ] = None
    break_every: Annotated[int | None, declare_option("N", "Offer a break every N trials.")] = None
    background: Annotated[
        int | None, declare_option("LEVEL", "The page's grey, from 0 to 255 (128).")
    ] = None
    min_display_ms: Annotated[
        int | None, declare_option("MS", "Ignore input for this long after a pair appears (350).")
    ] = None
    language: Annotated[str | None, declare_option("TAG", "The texts' language (en).")] = None
    quota: Annotated[
        int | None, declare_option("N", "Admit nobody once N participants have finished.")
    ] = None
    allow_repeated: Annotated[
        bool | None, declare_switch("--allow-repeated", "Let an id that has finished start again.")
    ] = None
    code: Annotated[str | None, declare_option("TEXT", "The completion code.")] = None
    redirect: Annotated[str | None, declare_option("URL", "The page to open at the end.")] = None
    id_parameter: Annotated[
        str | None, declare_option("NAME", "The URL parameter with the participant's id.")
    ] = None
    database: Annotated[
        Path | None,
        declare_option("FILE", "By default DIRECTORY/responses.sqlite or STUDY.sqlite."),
    ] = None


@expand_flag_groups
def collect(
    source: Annotated[
        Path, Argument(metavar="DIRECTORY|STUDY.toml", help="Images, or a subdirectory per set.")
    ],
    *,
    study_flags: StudyFlags,
    host: Annotated[
        str, declare_option("ADDRESS", "0.0.0.0 accepts connections from other computers.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free port.")] = 8000,
) -> None:
    """Serve a study to participants' browsers. The same command resumes it."""
    require_extra("collect", "starlette", "uvicorn")
    # A deferred import would delay a participant's request.
    disable_lazy_imports()
    # Before Python 3.15 a lazy import is eager, and every command would need the extra.
    open_server = importlib.import_module("thurstone.study.server").open_server
    study = load_study(source, **vars(study_flags))
    print(_format_study(study), flush=True)
    with open_server(study, host, port) as server:
        print(_format_totals(study, query_status(server.sessions.connection)))
        print(f"Serving {server.url} until Ctrl-C.", flush=True)
        server.run()
        print(_format_totals(study, query_status(server.sessions.connection)))
    print(f"To see the scale: thurstone scale {shlex.quote(str(study.database))}")


def _format_study(study: Study) -> str:
    sets = "1 set" if len(study.sets) == 1 else f"{len(study.sets)} sets"
    text = f"{study.num_stimuli:,} stimuli in {sets}; {study.num_trials:,} trials per participant."
    text += f"\nInput is accepted once a pair has been visible for {study.min_display_ms:,} ms."
    if study.unused_files:
        text += f"\nNot used: {format_names(study.unused_files)}."
    return text


def _format_totals(study: Study, status: StudyStatus) -> str:
    return (
        f"{study.database}: {status.num_sessions:,} started, {status.num_finished:,} finished, "
        f"{status.num_responses:,} responses."
    )
