"""The record of how one file or table was read."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from thurstone.data.session_counts import SessionCounts
from thurstone.errors import format_names


class InvalidCell(NamedTuple):
    """A cell that could not be parsed, with its row number in the file."""

    column: str
    row_number: int
    text: str


@dataclass(frozen=True, kw_only=True)
class ReadReport:
    """Which columns of a source were used, who won, and what was skipped.

    `str` gives the line that `Comparisons.reading` holds.

    Attributes:
        source_name: The file's name without its directory, or `table N`.
        layout_description: Where the stimuli and the responses are, in words.
        unit: What the four counts below count.
        num_used: Those that hold a response.
        num_without_stimuli: Those whose stimulus cells are both empty.
        num_with_missing_stimulus: Those in which a stimulus is marked N/A.
        num_without_response: Those with stimuli and no response.
        observer_column: The column of observers, if any.
        is_single_observer: Whether the source counts as one observer, named after the file.
        group_columns: The columns that define the groups.
        response_time_column: The column of response times, if it could be parsed.
        response_time_unit: That column's unit.
        invalid_response_time: The first response time that could not be parsed, if any.
        unused_columns: The columns that were not read.
        sessions: For a study's database, how many sessions were repeated or unfinished.

    Example:
        >>> (report,) = thurstone.read("trials.csv").read_reports
        >>> report.num_used, report.observer_column
        (900, 'participant')
    """

    source_name: str
    layout_description: str
    unit: Literal["rows", "cells", "pairs", "rankings"] = "rows"
    num_used: int
    num_without_stimuli: int = 0
    num_with_missing_stimulus: int = 0
    num_without_response: int = 0
    observer_column: str | None = None
    is_single_observer: bool = False
    group_columns: tuple[str, ...] = ()
    response_time_column: str | None = None
    response_time_unit: Literal["s", "ms"] = "ms"
    invalid_response_time: InvalidCell | None = None
    unused_columns: tuple[str, ...] = ()
    sessions: SessionCounts | None = None

    def __str__(self) -> str:
        sentences = [_format_columns(self), _format_counts(self)]
        if self.sessions is not None:
            sentences.append(str(self.sessions))
        if self.unused_columns:
            sentences.append(f"Columns not used: {format_names(self.unused_columns)}")
        if self.is_single_observer:
            sentences.append("It counts as one observer")
        return f"{self.source_name}: {'. '.join(sentences)}."


def format_invalid_response_time(cell: InvalidCell) -> str:
    """Returns the clause that says why a source has no response times."""
    return (
        f"response times cannot be read from {cell.column!r}: "
        f"row {cell.row_number} has {cell.text!r}"
    )


def _format_columns(report: ReadReport) -> str:
    clauses = [report.layout_description]
    if report.observer_column is not None:
        clauses.append(f"observers in {report.observer_column!r}")
    if report.group_columns:
        clauses.append(f"groups in {format_names(report.group_columns)}")
    if report.response_time_column is not None:
        column, unit = report.response_time_column, report.response_time_unit
        clauses.append(f"response times in {column!r} ({unit})")
    if report.invalid_response_time is not None:
        clauses.append(format_invalid_response_time(report.invalid_response_time))
    return "; ".join(clauses)


def _format_counts(report: ReadReport) -> str:
    skipped = {
        "without stimuli": report.num_without_stimuli,
        "with an N/A stimulus": report.num_with_missing_stimulus,
        "without an answer": report.num_without_response,
    }
    clauses = [f"Used {report.num_used:,} {report.unit}"]
    clauses += [f"left out {count:,} {reason}" for reason, count in skipped.items() if count]
    return "; ".join(clauses)
