"""The package's exception type and its argument checks. Imports only the standard library."""

import importlib.util
import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple, get_args

MAX_SEED = 2**63 - 1


class Parameter(NamedTuple):
    """A reference to a Python parameter inside an error message.

    Attributes:
        name: The parameter's name, such as `num_draws`.
        value: A value to show with it, as in `uncertainty='none'`. `None` shows the name alone.

    Example:
        >>> str(Parameter("uncertainty", "none"))
        "uncertainty='none'"
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class InputError(ValueError):
    """The data or the arguments cannot give a result. The message says what to change.

    Args:
        *parts: The message in pieces, which are concatenated. A `Parameter` piece is shown as a
            Python name by `str`, and as a flag by the command line.

    Example:
        >>> error = InputError(Parameter("num_draws"), " must be positive, got 0.")
        >>> error.format_message(lambda parameter: "--draws")
        '--draws must be positive, got 0.'
    """

    def __init__(self, *parts: str | Parameter) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter that the message refers to, if any."""
        names = (part.name for part in self.parts if isinstance(part, Parameter))
        return next(names, None)

    def format_message(self, format_parameter: Callable[[Parameter], str]) -> str:
        """Formats the message for an interface that names parameters differently.

        Args:
            format_parameter: Maps each `Parameter` in the message to its text.

        Returns:
            The message.
        """
        return "".join(
            format_parameter(part) if isinstance(part, Parameter) else part for part in self.parts
        )

    def with_prefix(self, prefix: str) -> "InputError":
        """Adds context, such as a file or group name, and keeps the parameter references.

        Args:
            prefix: Text to put before the message, including its separator.

        Returns:
            A new error.
        """
        return InputError(prefix, *self.parts)


def format_names(names: Iterable[object], max_count: int = 6) -> str:
    """Quotes the first `max_count` names for a message, and counts the rest."""
    quoted = [repr(str(name)) for name in names]
    suffix = f" and {len(quoted) - max_count} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def check_choice(name: str, value: object, choices: Any) -> None:
    """Raises `InputError` unless `value` is one of the values of the `Literal` type `choices`."""
    allowed = get_args(choices)
    if not isinstance(value, str) or value not in allowed:
        raise InputError(Parameter(name), f" must be one of {', '.join(allowed)}, got {value!r}.")


def check_integer(name: str, value: object, minimum: int, maximum: int) -> None:
    """Raises `InputError` unless `value` is an integer in [minimum, maximum]."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer or not minimum <= value <= maximum:  # type: ignore[operator]
        raise InputError(
            Parameter(name), f" must be an integer in [{minimum}, {maximum}], got {value!r}."
        )


def check_number(
    name: str, value: Any, minimum: float, maximum: float = math.inf, *, exclusive: bool = False
) -> None:
    """Raises `InputError` unless `value` is a finite number in the range.

    The range includes its finite bounds unless `exclusive` is set.
    """
    if isinstance(value, Real) and -math.inf < value < math.inf:  # type: ignore[operator]
        is_inside = minimum <= value <= maximum  # type: ignore[operator]
        if is_inside and not (exclusive and value in (minimum, maximum)):
            return
    opening = "(" if exclusive or math.isinf(minimum) else "["
    closing = ")" if exclusive or math.isinf(maximum) else "]"
    bounds = f"{opening}{minimum:g}, {maximum:g}{closing}"
    raise InputError(Parameter(name), f" must be a number in {bounds}, got {value!r}.")


def check_seed(seed: object) -> None:
    """Raises `InputError` unless both NumPy and JAX accept `seed`."""
    check_integer("seed", seed, 0, MAX_SEED)


def require_extra(extra: str, *modules: str) -> None:
    """Raises `InputError` unless `modules`, which the optional `extra` provides, are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"{module} is not installed. Reinstall irnet-jax with its {extra} extra, "
                f'as in pip install ".[{extra}]".'
            )
