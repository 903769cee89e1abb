"""The flags that several commands share, each declared once."""

__lazy_modules__ = ["thurstone.data.comparisons", "thurstone.io.reader"]

import dataclasses
import functools
import inspect
import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from thurstone.data.comparisons import Comparisons
from thurstone.errors import InputError, Parameter
from thurstone.io.reader import read
from thurstone.settings import LetterCase, ModelName, Prior, Settings, Uncertainty, Winner

# Python parameters whose flag is not their name with hyphens.
_FLAG_NAMES = {
    "min_rt_ms": "min-rt",
    "num_draws": "draws",
    "num_resamples": "draws",
}


def declare_option(metavar: str, help_text: str) -> Any:
    """Returns the annotation of a flag that takes a value."""
    return Option(metavar=metavar, help=help_text)


def declare_switch(flag: str, help_text: str) -> Any:
    """Returns the annotation of a boolean flag without a `--no-` form."""
    return Option(flag, help=help_text)


def format_flag(parameter: Parameter) -> str:
    """Returns a Python parameter as it is typed on the command line."""
    flag = "--" + _FLAG_NAMES.get(parameter.name, parameter.name.replace("_", "-"))
    if parameter.value is False:
        return f"--no-{flag[2:]}"
    if parameter.value is None or parameter.value is True:
        return flag
    values = parameter.value if isinstance(parameter.value, tuple) else (parameter.value,)
    return shlex.join([flag, *map(str, values)])


FilesArgument = Annotated[
    list[Path], Argument(metavar="FILE...", help="One file, or one per observer.")
]
UncertaintyFlag = Annotated[
    Uncertainty | None, Option(help="[default: bootstrap for plain pairs; otherwise mcmc]")
]
SeedFlag = Annotated[int, declare_option("N", "The random seed.")]
JsonFlag = Annotated[bool, declare_switch("--json", "Print JSON and nothing else.")]
ForceFlag = Annotated[
    bool, declare_switch("--force", "Replace an output file that this command did not write.")
]
FinishedFlag = Annotated[
    bool, declare_switch("--finished", "Leave out a study's unfinished sessions.")
]
KeepRepeatedFlag = Annotated[
    bool, declare_switch("--keep-repeated", "Count all sessions of a participant id, not one.")
]


@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    """The arguments of `thurstone.read` and `Comparisons.screen`, as flags."""

    by: Annotated[list[str] | None, declare_option("COL", "The column of groups; repeatable.")] = (
        None
    )
    first: Annotated[
        list[str] | None, declare_option("COL", "The column of first stimuli; repeatable.")
    ] = None
    second: Annotated[
        list[str] | None, declare_option("COL", "The column of second stimuli; repeatable.")
    ] = None
    choice: Annotated[str | None, declare_option("COL", "The column of responses.")] = None
    observer: Annotated[str | None, declare_option("COL", "The column of observers.")] = None
    winner: Annotated[
        Winner | None, Option(help="The side that the response 1 means, or who won in a matrix.")
    ] = None
    keys: Annotated[
        tuple[str, str] | None, declare_option("KEY KEY", "The responses for first and second.")
    ] = None
    trials: Annotated[
        int | None, declare_option("N", "Trials per pair, if the cells are proportions.")
    ] = None
    count: Annotated[
        str | None, declare_option("COL", "The column of each response's frequency, or none.")
    ] = None
    response_time: Annotated[
        str | None, declare_option("COL", "The column of response times, in s or ms.")
    ] = None
    sheet: Annotated[str | None, declare_option("NAME", "The workbook's sheet to read.")] = None
    letter_case: Annotated[
        LetterCase | None, Option(help="For names that differ only in case.")
    ] = None
    encoding: Annotated[
        str | None, declare_option("NAME", "Of text files, such as cp1252. [default: utf-8]")
    ] = None
    finished: FinishedFlag = False
    keep_repeated: KeepRepeatedFlag = False
    min_rt: Annotated[
        float | None, declare_option("MS", "Exclude observers with 10% of responses below MS.")
    ] = None
    exclude: Annotated[
        list[str] | None, declare_option("NAME", "Exclude an observer; repeatable.")
    ] = None

    def get_arguments(self) -> dict[str, Any]:
        """Returns the values of the flags that were passed."""
        values = vars(self).items()
        return {name: value for name, value in values if value is not None and value is not False}

    def read_files(self, files: Sequence[Path]) -> "Comparisons":
        """Reads and screens `files`."""
        arguments = self.get_arguments()
        min_rt_ms = arguments.pop("min_rt", None)
        exclude = arguments.pop("exclude", ())
        return read(files, **arguments).screen(min_rt_ms=min_rt_ms, exclude=exclude)

    def check_absent(self) -> None:
        """Raises `InputError` if any flag was passed. For a command that has no file to read."""
        for name in self.get_arguments():
            raise InputError(Parameter(name), " applies to a data file, and none was passed.")


@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """The fields of `Settings` that every fitting command has, as flags."""

    model: Annotated[ModelName, Option(help="case3 adds a σ per stimulus.")] = "case5"
    prior: Annotated[str, declare_option("PRIOR", "auto, weak, none, or such as scale_sd=2.")] = (
        "auto"
    )
    pool_observers: Annotated[
        bool, declare_switch("--pool-observers", "Treat all trials as independent.")
    ] = False

    def parse_options(self) -> dict[str, Any]:
        """Returns the keyword arguments of `Settings`, validated before any file is read."""
        options = {name: value for name, value in vars(self).items() if value is not None}
        options["prior"] = _parse_prior(self.prior)
        Settings(**options)
        return options


def print_result(result: Any, *, as_json: bool) -> None:
    """Prints a result's text, or its `to_dict()` as JSON."""
    print(json.dumps(result.to_dict(), indent=1) if as_json else result)


def expand_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces each dataclass parameter of a command by one flag per field.

    Example:
        >>> @expand_flag_groups
        ... def count(files: FilesArgument, *, read_flags: ReadFlags) -> None:
        ...     print(read_flags.read_files(files).num_trials)
    """
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def call_command(**arguments: Any) -> None:
        for name, group in groups.items():
            values = {field.name: arguments.pop(field.name) for field in dataclasses.fields(group)}
            arguments[name] = group(**values)
        command(**arguments)

    call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    return call_command


def _parse_prior(text: str) -> Any:
    """Returns the `prior` argument that the text of `--prior` stands for."""
    if text in ("auto", "weak", "none"):
        return text
    try:
        assignments = [item.split("=") for item in text.split(",")]
        values = {name.strip().replace("-", "_"): float(value) for name, value in assignments}
        if len(values) == len(assignments):
            return Prior(**values)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"--prior is {text!r}; expected auto, weak, none, or NAME=VALUE,... "
        f"with distinct names from {', '.join(Prior._fields)}."
    )
