"""The `thurstone` command. It imports the numerical libraries only when a command runs."""

__lazy_modules__ = ["platformdirs"]

import errno
import gc
import os
import sys
from collections.abc import Sequence
from typing import Any

import platformdirs
import typer
from typer.core import TyperCommand

from thurstone.cli import collect, cues, export, plan, process, scale, status
from thurstone.cli.options import format_flag
from thurstone.errors import InputError

USAGE_ERROR_STATUS = 2


class _JaxCommand(TyperCommand):
    """Configures JAX after parsing, so that help and usage errors do not import platformdirs."""

    def invoke(self, ctx: Any) -> Any:
        configure_jax()
        process.defer_numpy_modules()
        return super().invoke(ctx)


app = typer.Typer(
    help="Perceptual scales and their Number of Distinguishable Levels from paired comparisons.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (scale.scale, cues.cues, plan.plan, collect.collect, status.status, export.export):
    app.command(cls=_JaxCommand)(command)


def run(arguments: Sequence[str] | None = None) -> None:
    """Runs a command line. An `InputError` ends it with one message and exit status 2."""
    try:
        app(arguments, prog_name="thurstone")
    except InputError as error:
        print(f"Error: {error.format_message(format_flag)}", file=sys.stderr)
        sys.exit(USAGE_ERROR_STATUS)


def configure_jax() -> None:
    """Defaults to the CPU, and to a compilation cache in the user's cache directory.

    JAX reads these variables when it is imported.
    """
    cache_directory = platformdirs.user_cache_dir("thurstone", appauthor=False)
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", cache_directory)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def main() -> None:
    """The entry point."""
    # Line buffering makes a failed write raise here, and not during interpreter shutdown.
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    # Importing JAX and pandas allocates many long-lived objects, which need no collection.
    gc.set_threshold(1_000_000)
    process.enable_lazy_imports()
    process.raise_trim_threshold()
    try:
        with process.skip_teardown_on_success():
            run()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        print(f"Error: the output is incomplete: {error.strerror}.", file=sys.stderr)
        # Discard what is still buffered, which shutdown would try to write again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(USAGE_ERROR_STATUS)
    finally:
        gc.freeze()
