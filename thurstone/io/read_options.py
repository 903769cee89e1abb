"""What a caller can state about a file that the file itself does not record."""

from dataclasses import dataclass, fields

from thurstone.errors import InputError, Parameter, check_choice, check_integer
from thurstone.io.cells import MAX_COUNT, normalize_label
from thurstone.settings import LetterCase, Winner


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keyword arguments of `thurstone.read`, validated."""

    first: tuple[str, ...] = ()
    second: tuple[str, ...] = ()
    choice: str | None = None
    observer: str | None = None
    by: tuple[str, ...] = ()
    winner: Winner | None = None
    keys: tuple[str, ...] | None = None
    trials: int | None = None
    count: str | None = None
    response_time: str | None = None
    sheet: str | None = None
    letter_case: LetterCase | None = None
    encoding: str | None = None
    finished: bool = False
    keep_repeated: bool = False

    def __post_init__(self) -> None:
        if len(self.first) != len(self.second) or (self.first and self.first == self.second):
            raise InputError(
                "Pass ",
                Parameter("first"),
                " and ",
                Parameter("second"),
                " together, naming the same number of different columns.",
            )
        if self.winner is not None:
            check_choice("winner", self.winner, Winner)
        if self.letter_case is not None:
            check_choice("letter_case", self.letter_case, LetterCase)
        if self.trials is not None:
            check_integer("trials", self.trials, 1, MAX_COUNT)
        if self.keys is not None:
            num_distinct_keys = len(set(map(normalize_label, self.keys)))
            if len(self.keys) != 2 or num_distinct_keys != 2:
                raise InputError(
                    Parameter("keys"),
                    " must be two different responses, for the first stimulus and the second; "
                    f"got {self.keys!r}.",
                )

    def list_passed(self) -> list[str]:
        """Returns the names of the options that differ from their defaults."""
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]
