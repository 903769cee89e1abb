"""The package's exception, and argument checks that raise it."""

import numbers
from collections.abc import Collection


class RenderError(ValueError):
    """An invalid argument, scene or store, or an engine that cannot run.

    Args:
        message: What was expected, and what was received.
        parameter: The name of the Python parameter at fault, if there is exactly one. The
            command line uses it to name the corresponding flag.

    Example:
        >>> try:
        ...     renders.draw("paper", "training", 0, 0)
        ... except renders.RenderError as error:
        ...     print(error.parameter)
        split
    """

    def __init__(self, message: str, *, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


def check_integer(parameter: str, value: object, minimum: int, maximum: int) -> None:
    """Raises `RenderError` unless `value` is an integer in [`minimum`, `maximum`]."""
    if isinstance(value, numbers.Integral) and minimum <= int(value) <= maximum:
        return
    raise RenderError(
        f"{parameter} must be an integer in [{minimum}, {maximum}], got {value!r}.",
        parameter=parameter,
    )


def check_choice(parameter: str, value: object, choices: Collection[str]) -> None:
    """Raises `RenderError` unless `value` is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return
    raise RenderError(
        f"{parameter} must be one of {', '.join(choices)}, got {value!r}.", parameter=parameter
    )
