"""The progress of a study."""

import sqlite3
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from thurstone.io.database import NUM_MAIN_RESPONSES, open_snapshot

_COUNT_EXPRESSIONS = {
    "num_sessions": "count(*)",
    "num_finished": "total(num_answered = num_trials)",
    "num_repeated": "count(*) - count(DISTINCT observer)",
    "num_completed_participants": (
        "count(DISTINCT observer) FILTER (WHERE num_answered = num_trials)"
    ),
    "num_responses": f"total({NUM_MAIN_RESPONSES})",
    "num_catch_responses": "total(num_catch_answered)",
}


@dataclass(frozen=True, kw_only=True)
class StudyStatus:
    """Counts over all sessions, including those without a response.

    Attributes:
        num_repeated: The sessions beyond one per participant id.
        num_completed_participants: The ids with a finished session, which the quota counts.
        num_responses: Without practice and catch trials.
        catch_failures: The number of wrong responses of each participant who has any.
    """

    num_sessions: int
    num_finished: int
    num_repeated: int
    num_completed_participants: int
    num_responses: int
    num_catch_responses: int
    catch_failures: dict[str, int]

    def to_dict(self) -> dict[str, Any]:
        """Returns the output of `thurstone status --json`."""
        return asdict(self)

    def __str__(self) -> str:
        num_unfinished = self.num_sessions - self.num_finished
        lines = [
            f"Sessions: {self.num_sessions:,} started, {self.num_finished:,} finished, "
            f"{num_unfinished:,} unfinished, {self.num_repeated:,} repeated",
            f"Participants who completed the study: {self.num_completed_participants:,}",
            f"Responses: {self.num_responses:,}",
        ]
        if self.num_catch_responses:
            num_failures = sum(self.catch_failures.values())
            lines.append(f"Catch trials: {num_failures:,} of {self.num_catch_responses:,} failed")
        lines += [f"  {name}: {count:,} failed" for name, count in self.catch_failures.items()]
        return "\n".join(lines)


def query_status(connection: sqlite3.Connection) -> StudyStatus:
    """Counts the sessions of an open database."""
    query = f"SELECT {', '.join(_COUNT_EXPRESSIONS.values())} FROM sessions"
    counts = map(int, connection.execute(query).fetchone())
    failures = connection.execute(
        "SELECT observer, sum(num_catch_failures) AS count FROM sessions "
        "GROUP BY observer HAVING count > 0 ORDER BY count DESC, observer"
    )
    return StudyStatus(
        **dict(zip(_COUNT_EXPRESSIONS, counts, strict=True)), catch_failures=dict(failures)
    )


def read_status(path: Path) -> StudyStatus:
    """Counts the sessions in a study's file, whether or not the study is running."""
    with open_snapshot(path) as connection:
        return query_status(connection)
