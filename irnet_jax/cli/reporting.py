"""Turns the libraries' exceptions into one message on standard error and an exit status."""

__lazy_modules__ = ["renders"]

import re
import sys
from typing import Any

import typer
from typer.core import TyperCommand

import renders
from irnet_jax.errors import IRNetError, TrainingStopped

INPUT_ERROR_STATUS = 2


class ReportingCommand(TyperCommand):
    """A command that reports invalid input without a traceback, in terms of its own flags."""

    def invoke(self, ctx: Any) -> Any:
        """Runs the command's function."""
        try:
            return super().invoke(ctx)
        except TrainingStopped as stop:
            print(stop, file=sys.stderr)
            raise typer.Exit(stop.exit_status) from stop
        except BrokenPipeError:
            raise  # Typer exits quietly when the reader of standard output has gone.
        except (IRNetError, renders.RenderError, OSError) as error:
            print_error(error, ctx)
            raise typer.Exit(INPUT_ERROR_STATUS) from error


def print_error(error: Exception, context: Any) -> None:
    """Prints `error`, with the command's flag in place of each name in `error.parameter`."""
    parameter = getattr(error, "parameter", None) or ()
    names = (parameter,) if isinstance(parameter, str) else parameter
    message = str(error)
    for option in context.command.params:
        if option.name in names and option.param_type_name == "option":
            # The lookarounds skip a name that is part of a path, a flag or a quoted value.
            pattern = rf"(?<![\w/\\.'-]){option.name}(=True|(?![\w/\\-]|\.\w))"
            message = re.sub(pattern, option.opts[0], message, count=names.count(option.name))
    print(f"Error: {message}", file=sys.stderr)
