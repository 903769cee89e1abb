"""How many sessions of a study were repeated or unfinished, and whether they were counted."""

from typing import NamedTuple


class SessionCounts(NamedTuple):
    """The sessions of a study's database that hold a response.

    Attributes:
        num_sessions: All of them.
        num_repeated: Those beyond one per participant id.
        num_unfinished: The unfinished ones, apart from repeated ones that were left out.
        num_with_catch_failure: The counted ones with a wrong response to a catch trial.
        has_repeated: Whether the repeated sessions are counted.
        has_unfinished: Whether the unfinished sessions are counted.
    """

    num_sessions: int
    num_repeated: int
    num_unfinished: int
    num_with_catch_failure: int
    has_repeated: bool
    has_unfinished: bool

    def __str__(self) -> str:
        repeated = _format_count(self.num_repeated, "repeated", self.has_repeated)
        unfinished = _format_count(self.num_unfinished, "unfinished", self.has_unfinished)
        text = f"Sessions: {self.num_sessions:,}, of which {repeated} and {unfinished}"
        if self.num_with_catch_failure:
            text += f"; {self.num_with_catch_failure:,} of those counted failed a catch trial"
        return text


def _format_count(count: int, adjective: str, is_counted: bool) -> str:
    treatment = " (counted)" if is_counted else " (left out)"
    return f"{count:,} {adjective}{treatment if count else ''}"
