"""Progress display."""

__lazy_modules__ = ["rich.console", "rich.progress"]

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn


def create_progress_bar(enabled: bool) -> Progress:
    """Creates a progress bar on standard error that is erased when it finishes."""
    columns = (SpinnerColumn(), *Progress.get_default_columns()[:3], TimeElapsedColumn())
    return Progress(*columns, console=Console(stderr=True), transient=True, disable=not enabled)


@contextmanager
def show_progress(description: str, total: int, enabled: bool) -> Iterator[Callable[[float], None]]:
    """Yields a function that sets the completed amount. Imports rich only if `enabled`."""
    if not enabled:
        yield lambda completed: None
        return
    with create_progress_bar(enabled) as progress_bar:
        task = progress_bar.add_task(description, total=total)
        yield lambda completed: progress_bar.update(task, completed=completed)
