"""`thurstone plan`."""

__lazy_modules__ = ["thurstone.planning"]

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from thurstone.cli.options import (
    JsonFlag,
    ReadFlags,
    SeedFlag,
    declare_option,
    declare_switch,
    expand_flag_groups,
)
from thurstone.errors import InputError, Parameter
from thurstone.planning import plan_study
from thurstone.settings import ListFormat


@dataclass(frozen=True, kw_only=True)
class SimulationFlags:
    """The arguments of `thurstone.plan`, as flags."""

    ndl: Annotated[float | None, declare_option("JND", "Without a pilot: the assumed NDL.")] = None
    spread: Annotated[
        float | None, declare_option("JND", "ω, the SD between observers: the pilot's, or 0.7.")
    ] = None
    width: Annotated[
        float | None, declare_option("JND", "The target width of the NDL's 95% interval.")
    ] = None
    versus: Annotated[float | None, declare_option("JND", "A second NDL to compare with.")] = None
    power: Annotated[
        float | None, declare_option("P", "The target power of that comparison (0.8).")
    ] = None
    repeats: Annotated[
        str | None, declare_option("N,...", "The repeats of each pair to simulate (1,2,4).")
    ] = None
    observers: Annotated[
        str | None, declare_option("N,...", "Simulate only these numbers of observers.")
    ] = None
    pairs: Annotated[int | None, declare_option("N", "Random pairs per observer, if not all.")] = (
        None
    )
    studies: Annotated[int | None, declare_option("N", "Simulated studies per design (200).")] = (
        None
    )

    def parse_arguments(self) -> Any:
        """Returns the values of the flags that were passed, with lists parsed."""
        arguments = {name: value for name, value in vars(self).items() if value is not None}
        for name in {"repeats", "observers"} & set(arguments):
            arguments[name] = _parse_integers(name, arguments[name])
        return arguments


def _parse_integers(name: str, text: str) -> list[int]:
    try:
        return [int(item) for item in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(Parameter(name), f" must be integers such as 2,4, got {text!r}.") from None


def _parse_stimuli(text: str | None) -> int | Path | None:
    if text is None:
        return None
    return int(text) if text.isdecimal() else Path(text)


@expand_flag_groups
def plan(
    files: Annotated[list[Path] | None, Argument(metavar="[PILOT]...", help="Pilot data.")] = None,
    *,
    stimuli: Annotated[
        str | None, declare_option("N|DIRECTORY", "The number of stimuli, or their images.")
    ] = None,
    simulation_flags: SimulationFlags,
    figure: Annotated[
        Path | None, declare_option("FILE", "Draw the curve as .png, .pdf or .svg.")
    ] = None,
    trial_lists: Annotated[
        Path | None, declare_option("DIRECTORY", "Write a trial list per observer.")
    ] = None,
    lists_for: Annotated[
        ListFormat | None, Option(help="CSV conditions (the default), or JSON timeline variables.")
    ] = None,
    group: Annotated[
        list[str] | None, declare_option("NAME", "The pilot's group; twice to compare two.")
    ] = None,
    read_flags: ReadFlags,
    seed: SeedFlag = 0,
    force: Annotated[
        bool, declare_switch("--force", "Replace other trial lists, or another program's figure.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Estimate the observers and repeats that a study needs, and write its trial lists."""
    arguments = simulation_flags.parse_arguments()
    if not files:
        read_flags.check_absent()
    result = plan_study(
        read_flags.read_files(files) if files else None,
        arguments,
        group=group or (),
        stimuli=_parse_stimuli(stimuli),
        figure=figure,
        trial_lists=trial_lists,
        lists_for=lists_for,
        seed=seed,
        force=force,
        show_progress=sys.stderr.isatty(),
    )
    print(json.dumps(result.to_dict(), indent=1) if as_json else result)
