"""Progress on standard error: a bar on a terminal, and rate-limited lines in a log."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

LOG_INTERVAL_S = 10.0

Reporter = Callable[[float, str], None]
"""Receives the amount of work completed, and a status text."""


@contextlib.contextmanager
def track(label: str, total: float, *, show: bool) -> Iterator[Reporter]:
    """Yields a function `report(completed, status)`, which does nothing unless `show` is true."""
    console = Console(stderr=True)
    if not show:
        yield lambda completed, status: None
    elif console.is_terminal:
        # Rich prints redirected text above the bar, which would take it out of a pipe.
        with Progress(console=console, redirect_stdout=sys.stdout.isatty()) as bar:
            yield _create_bar_reporter(bar, label, total)
    else:
        yield _create_log_reporter(console, label, total)


def _create_bar_reporter(bar: Progress, label: str, total: float) -> Reporter:
    task = bar.add_task(escape(label), total=total)

    def report_progress(completed: float, status: str) -> None:
        bar.update(task, completed=completed, description=escape(f"{label} {status}"))

    return report_progress


def _create_log_reporter(console: Console, label: str, total: float) -> Reporter:
    last_log_time = -math.inf

    def report_progress(completed: float, status: str) -> None:
        nonlocal last_log_time
        is_finished = completed >= total
        if not is_finished and time.monotonic() - last_log_time < LOG_INTERVAL_S:
            return
        last_log_time = time.monotonic()
        fraction = 1 if is_finished else completed / total
        console.out(f"{label} {fraction:.0%} {status}", highlight=False)

    return report_progress
