"""The exceptions that the command line reports without a traceback, and argument checks."""

import math
import numbers
from collections.abc import Collection
from typing import Any


class IRNetError(ValueError):
    """Invalid input to `irnet_jax`. The message says what to change.

    Args:
        message: A complete sentence.
        parameter: The Python parameter at fault, or a tuple of several. `message` names each,
            and the command line replaces the first occurrence of each name with its flag.

    Example:
        >>> IRNetError("repeats must be at least 1, got 0.", parameter="repeats").parameter
        'repeats'
    """

    def __init__(self, message: str, *, parameter: str | tuple[str, ...] | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


class TrainingStopped(RuntimeError):
    """A run ended early, on a signal or a non-finite loss. Its last good checkpoint is intact.

    Args:
        message: Why the run ended, and how to resume it.
        exit_status: The exit status of `irnet train`.

    Example:
        >>> TrainingStopped("Stopped by SIGTERM at step 10.", 143).exit_status
        143
    """

    def __init__(self, message: str, exit_status: int) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def check_choice(parameter: str, value: object, choices: Collection[str]) -> None:
    """Raises `IRNetError` unless `value` is one of `choices`."""
    if not (isinstance(value, str) and value in choices):
        _raise_invalid(parameter, value, f"one of {', '.join(choices)}")


def check_integer(parameter: str, value: Any, *, minimum: int, maximum: float = math.inf) -> None:
    """Raises `IRNetError` unless `value` is an integer in [`minimum`, `maximum`]."""
    if not (isinstance(value, numbers.Integral) and minimum <= int(value) <= maximum):
        bounds = f"of at least {minimum}" if math.isinf(maximum) else f"in [{minimum}, {maximum}]"
        _raise_invalid(parameter, value, f"an integer {bounds}")


def check_number(parameter: str, value: Any, *, minimum: float = -math.inf) -> None:
    """Raises `IRNetError` unless `value` is a finite scalar of at least `minimum`."""
    try:
        is_valid = math.isfinite(value) and value >= minimum
    except TypeError:
        is_valid = False
    if not is_valid:
        bound = f" of at least {minimum:g}" if math.isfinite(minimum) else ""
        _raise_invalid(parameter, value, f"a finite number{bound}")


def _raise_invalid(parameter: str, value: object, expected: str) -> None:
    raise IRNetError(f"{parameter} must be {expected}, got {value!r}.", parameter=parameter)
