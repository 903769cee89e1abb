"""Options and helpers that several commands share."""

from __future__ import annotations

__lazy_modules__ = [
    "irnet_jax.evaluation.targets",
    "irnet_jax.models",
    "irnet_jax.models.model",
    "renders.outputs",
]

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

import typer

from irnet_jax.errors import IRNetError
from irnet_jax.evaluation.targets import list_displays
from irnet_jax.models import loading
from irnet_jax.models.model import Model
from irnet_jax.plugins import import_callable
from irnet_jax.runtime import enable_compilation_cache, keep_freed_memory
from renders.outputs import OutputFile, prepare_output

FIGURE_SUFFIXES = (".png", ".jpg", ".pdf", ".svg")
MODEL_HELP = (
    "irnet; a run directory or weights file; constant, luminance, retinex, dakin-bex, odog, "
    "lodog, flodog or highpass; or your own module:function."
)


class Result(Protocol):
    """A record that has a JSON form, and a text form through `str`."""

    def to_dict(self) -> dict[str, Any]: ...


def check_figure(path: Path | None) -> Path | None:
    """Rejects a figure path with an unsupported suffix, before any work is done."""
    if path and path.suffix.lower() not in FIGURE_SUFFIXES:
        raise typer.BadParameter(f"expected a name ending in {', '.join(FIGURE_SUFFIXES)}")
    return path


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
Encoding = Annotated[
    Literal["auto", "srgb", "linear"],
    typer.Option(
        help="The images' transfer function. auto follows each file's colour tags; without any, "
        "integers are sRGB and floats are linear."
    ),
]
Engine = Annotated[Literal["jax", "blender"], typer.Option(help="The renderer.")]
FigurePath = Annotated[
    Path | None, typer.Option(callback=check_figure, help="Plot the result in this file.")
]
Force = Annotated[
    bool, typer.Option("--force", help="Replace files that this command did not write.")
]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
ModelNames = Annotated[list[str], typer.Argument(metavar="MODEL...", help=MODEL_HELP)]
Network = Annotated[
    str | None, typer.Option(help="For the weights of your own network: its module:callable.")
]
Size = Annotated[int, typer.Option(help="The images' side in pixels.")]


def load_models(names: Sequence[str], network: str | None) -> list[Model]:
    """Loads the models named on the command line, with the compilation cache enabled."""
    keep_freed_memory()
    enable_compilation_cache()
    factory = None if network is None else import_callable(network)
    return loading.load_models(names, network=factory)


def load_model(name: str, network: str | None) -> Model:
    """Like `load_models`, for one model."""
    return load_models([name], network)[0]


def parse_numbers(text: str) -> list[float]:
    """Parses a flag's comma-separated numbers."""
    try:
        return [float(field) for field in text.split(",")]
    except ValueError as error:
        raise typer.BadParameter(f"expected numbers separated by commas, got {text!r}") from error


def check_unused_flags(context: Any, situation: str, *names: str) -> None:
    """Rejects the parameters `names` if they were given, since they would have no effect."""
    for name in names:
        if context.get_parameter_source(name).name != "DEFAULT":
            raise IRNetError(f"{name} has no effect {situation}.", parameter=name)


def list_stimulus_files(directory: Path | None) -> list[Path]:
    """Returns the images and masks that a command reads from `directory`."""
    displays = list_displays(directory) if directory else []
    return [path for display in displays for path in (display.image, *display.masks.values())]


def prepare_figure(
    path: Path | None, command: str, force: bool, inputs: Sequence[Path] = ()
) -> OutputFile | None:
    """Checks the destination of `--figure`, if there is one."""
    if path is not None:
        return prepare_output(path, command=command, inputs=inputs, force=force)
    if force:
        raise IRNetError("--force applies only with --figure.")
    return None


def print_result(result: Result, as_json: bool) -> None:
    """Prints `result` on standard output."""
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
