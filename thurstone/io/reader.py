"""From the files that researchers have to `Comparisons`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thurstone.data.comparisons import Comparisons
from thurstone.data.read_report import ReadReport
from thurstone.errors import InputError, Parameter, format_names
from thurstone.io import database
from thurstone.io.files import is_text_file, is_workbook, read_grids
from thurstone.io.grid import Grid, convert_frame
from thurstone.io.labels import encode_names
from thurstone.io.layouts.choices import ChoiceRows
from thurstone.io.layouts.detection import find_table
from thurstone.io.read_options import ReadOptions
from thurstone.io.source import ParsedTable, parse_grid
from thurstone.io.text_array import concatenate_texts, encode_texts, repeat_text
from thurstone.io.trial_columns import collect_covariates
from thurstone.settings import LetterCase, Task, Winner

type Source = str | os.PathLike | pd.DataFrame | np.ndarray
type Columns = str | Sequence[str]

MAX_STIMULI = 1_000_000
_SESSION_OPTIONS = frozenset(["finished", "keep_repeated"])

# For the error about an option that has no effect.
_OPTION_SCOPES = {
    "choice": "a table with the two stimuli in columns",
    "observer": "a table in which that column names each row's observer",
    "by": "a table in which those columns name each row's group",
    "winner": (
        "numeric responses (as first or second) and to a matrix (as rows or columns), where the "
        "file does not record who won"
    ),
    "keys": "a column with one response per trial",
    "trials": "proportions",
    "count": "a table with one response per row",
    "response_time": "a table with a row per trial",
    "sheet": "a workbook",
    "encoding": "a text file",
    "finished": "a study's database",
    "keep_repeated": "a study's database",
}


def read(
    source: Source | Sequence[Source],
    *,
    first: Columns = (),
    second: Columns = (),
    choice: str | None = None,
    observer: str | None = None,
    by: Columns = (),
    winner: Winner | None = None,
    keys: tuple[str, str] | None = None,
    trials: int | None = None,
    count: str | None = None,
    response_time: str | None = None,
    sheet: str | None = None,
    letter_case: LetterCase | None = None,
    encoding: str | None = None,
    finished: bool = False,
    keep_repeated: bool = False,
) -> Comparisons:
    """Reads pairs, triads, quadruples, rankings or best-worst choices.

    Common column names need no arguments.

    Args:
        source: A CSV, TSV, xlsx, xls, ods, JSON, JSON lines or Parquet file, a study's database, a
            DataFrame, a square array, or a list of these. If several name no observer, each is one.
        first: The column of the stimulus presented first, or several that together name it.
        second: The same for the second stimulus.
        choice: The column of responses, or of one side's proportion of wins.
        observer: The column of observers.
        by: The columns whose values define groups. `"file"` makes each of several files a group.
        winner: `"rows"` or `"columns"` for the winners in a matrix; `"first"` or `"second"` for the
            side that the response 1, or a proportion, refers to.
        keys: The responses that choose the first and the second stimulus, such as `("f", "j")`.
        trials: The number of trials per pair, if the cells are proportions.
        count: The column that says how often a row's response was given, or `"none"`.
        response_time: The column of response times, in seconds or milliseconds.
        sheet: The sheet to read, if several of a workbook's sheets hold comparisons.
        letter_case: Whether to `"ignore"` or `"keep"` case, if names differ in nothing else.
        encoding: The encoding of text files, such as `"cp1252"` or `"utf-16"`. UTF-8 if `None`.
        finished: Whether to leave out the unfinished sessions of a study's database.
        keep_repeated: Whether to count all sessions of a participant id there, and not one.

    Returns:
        The comparisons. Their `read_reports` say which columns were used, who won, and what was
        skipped.

    Raises:
        InputError: If a source is unreadable or ambiguous, or if an argument has no effect on any
            source. The message names the row, or the argument that resolves the ambiguity.

    Example:
        >>> data = thurstone.read("trials.csv", by="scene", keys=("f", "j"))
        >>> print(data.reading[0])
    """
    options = ReadOptions(
        first=_to_tuple(first),
        second=_to_tuple(second),
        choice=choice,
        observer=observer,
        by=_to_tuple(by),
        winner=winner,
        keys=None if keys is None else tuple(map(str, keys)),
        trials=trials,
        count=count,
        response_time=response_time,
        sheet=sheet,
        letter_case=letter_case,
        encoding=encoding,
        finished=finished,
        keep_repeated=keep_repeated,
    )
    sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError(Parameter("source"), " is empty, so there is nothing to read.")
    sources = [Path(item) if isinstance(item, str | os.PathLike) else item for item in sources]
    has_layout_options = not _SESSION_OPTIONS.issuperset(options.list_passed())
    if len(sources) == 1 and _is_database(sources[0]) and not has_layout_options:
        return _read_database(sources[0], options)

    group_by_file = "file" in options.by and len(sources) > 1
    if group_by_file:
        options = replace(options, by=tuple(name for name in options.by if name != "file"))
    tables = []
    for index, (item, name) in enumerate(zip(sources, _name_sources(sources), strict=True), 1):
        table = _parse_source(item, options, index)
        if group_by_file:
            table = _assign_group(table, name)
        elif len(sources) > 1:
            table = _assign_observer(table, name)
        tables.append(table)
    _check_options_applied(options, tables)
    files = tuple(item.resolve() for item in sources if isinstance(item, Path))
    return _concatenate_tables(tables, options, files)


def has_encoding(path: Path) -> bool:
    """Returns whether `encoding` applies to a file."""
    return is_text_file(path) and not _is_database(path)


def _to_tuple(columns: Columns) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def _is_database(source: object) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in database.SUFFIXES


def _read_sessions(path: Path, options: ReadOptions) -> database.Selection:
    return database.select_sessions(
        database.read_responses(path),
        finished=options.finished,
        keep_repeated=options.keep_repeated,
    )


def _read_database(path: Path, options: ReadOptions) -> Comparisons:
    responses, sessions = _read_sessions(path, options)
    data = database.convert_responses(responses, path)
    report = ReadReport(
        source_name=path.name,
        layout_description="stimuli in 'left' and 'right'; 'left_chosen' holds 1 for left",
        num_used=len(data.first),
        observer_column="observer",
        group_columns=("group",) if any(data.group_names) else (),
        response_time_column="rt_ms",
        sessions=sessions,
    )
    return replace(data, read_reports=(report,))


def _name_sources(sources: list[Any]) -> list[str]:
    """Returns a distinct name for each source, for use as its observer or group."""
    paths = [source for source in sources if isinstance(source, Path)]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file is passed twice, which would count its trials twice.")
    if len(paths) < len(sources):
        return [f"table {index + 1}" for index in range(len(sources))]
    stems = [path.stem for path in paths]
    return stems if len(set(stems)) == len(stems) else [str(path) for path in paths]


def _parse_source(source: Any, options: ReadOptions, source_number: int) -> ParsedTable:
    is_file = isinstance(source, Path)
    # Reports are shared, so they name a file without its directory.
    source_name = source.name if is_file else f"table {source_number}"
    file_options: set[str] = set()
    content, sessions = source, None
    # The database's own errors name its path already.
    if _is_database(source):
        content, sessions = _read_sessions(source, options)
        file_options.update(_SESSION_OPTIONS)
    try:
        if isinstance(content, Path):
            grid = _select_sheet(read_grids(content, options.encoding), options)
            file_options.update(["sheet"] if is_workbook(content) else [])
            file_options.update(["encoding"] if is_text_file(content) else [])
        else:
            grid = _convert_array(content)
        table = parse_grid(grid, options, source_name)
    except InputError as error:
        raise error.with_prefix(f"{source if is_file else source_name}: ") from None
    report = replace(table.report, sessions=sessions)
    return replace(table, report=report, applied_options=table.applied_options | file_options)


def _convert_array(source: Any) -> Grid:
    if isinstance(source, pd.DataFrame):
        return convert_frame(source)
    if not hasattr(source, "__array__"):
        raise InputError(f"Expected a path, a DataFrame or an array, got {type(source).__name__}.")
    array = np.asarray(source)
    if array.ndim != 2 or array.shape[0] != array.shape[1]:
        raise InputError(f"An array must be a square matrix, got the shape {array.shape}.")
    return convert_frame(pd.DataFrame(array))


def _select_sheet(grids: dict[str, Grid], options: ReadOptions) -> Grid:
    if options.sheet is not None and "" not in grids:
        if options.sheet not in grids:
            raise InputError(
                f"No sheet is named {options.sheet!r}; there are {format_names(grids)}."
            )
        return grids[options.sheet]
    names = list(grids)
    if len(names) > 1:
        names_with_tables = [name for name in names if find_table(grids[name], options)]
        if len(names_with_tables) > 1:
            raise InputError(
                f"The sheets {format_names(names_with_tables)} hold comparisons. Select one with ",
                Parameter("sheet", "NAME"),
                ".",
            )
        names = names_with_tables or names
    return grids[names[0]]


def _assign_group(table: ParsedTable, name: str) -> ParsedTable:
    """Makes a source a group, or the prefix of its own groups."""
    group = table.group.map_unique(lambda text: f"{name} / {text}" if text else name)
    return replace(table, group=encode_texts(group))


def _assign_observer(table: ParsedTable, name: str) -> ParsedTable:
    """Keeps the observers of one of several sources distinct, if it does not name them."""
    if table.has_implied_observers:
        prefixed = table.observer.map_unique(lambda text: f"{name} / {text}")
        return replace(table, observer=encode_texts(prefixed))
    if table.observer.has_text():
        return table
    observer = repeat_text(name, len(table.first))
    return replace(table, observer=observer, report=replace(table.report, is_single_observer=True))


def _check_options_applied(options: ReadOptions, tables: list[ParsedTable]) -> None:
    """Raises for an option that had no effect on any source."""
    applied_options = {"letter_case"}.union(*(table.applied_options for table in tables))
    for name in options.list_passed():
        if name in applied_options:
            continue
        report = tables[0].report
        advice: tuple[str | Parameter, ...] = ()
        if name == "winner" and "keys" in applied_options and options.keys is None:
            advice = (
                " If each response names the rejected side, pass the responses in reverse, as in ",
                Parameter("keys", ("B", "A")),
                ".",
            )
        raise InputError(
            Parameter(name, getattr(options, name)),
            f" has no effect on {report.source_name} ({report.layout_description}). "
            f"It applies to {_OPTION_SCOPES[name]}.",
            *advice,
        )


def _concatenate_tables(
    tables: list[ParsedTable], options: ReadOptions, files: tuple[Path, ...]
) -> Comparisons:
    task = _get_task(tables)
    texts = [table.first for table in tables] + [table.second for table in tables]
    other_texts, num_ranked = _concatenate_choices(tables)
    is_shown = other_texts != ""
    texts.append(encode_texts(other_texts[is_shown]))
    labels, codes = encode_names(concatenate_texts(texts), "stimuli", options)
    if task == "differences":
        order = np.argsort([float(label) for label in labels])
        labels, codes = tuple(labels[index] for index in order), order.argsort()[codes]
    if len(labels) > MAX_STIMULI:
        raise InputError(f"There are {len(labels):,} stimuli, and the limit is {MAX_STIMULI:,}.")
    num_rows = sum(len(table.first) for table in tables)
    first, second = codes[: 2 * num_rows].reshape(2, -1)
    others = np.full(other_texts.shape, -1)
    others[is_shown] = codes[2 * num_rows :]
    observer_texts = concatenate_texts([table.observer for table in tables])
    observers, observer = encode_names(observer_texts, "observers", options)
    group_texts = concatenate_texts([table.group for table in tables])
    group_names, group = encode_names(group_texts, "groups", options)
    response_ms = _concatenate([table.response_ms for table in tables])
    return Comparisons(
        labels=labels,
        observers=observers,
        group_names=group_names,
        first=first,
        second=second,
        observer=observer,
        group=group,
        counts=_concatenate([table.counts for table in tables]),
        response_ms=response_ms if np.isfinite(response_ms).any() else None,
        ordered=all(table.ordered for table in tables),
        read_reports=tuple(table.report for table in tables),
        files=files,
        task=task,
        others=None if task == "pairs" else others,
        num_ranked=num_ranked,
        covariates=collect_covariates(tables),
    )


def _concatenate(arrays: list[np.ndarray]) -> np.ndarray:
    """Like `np.concatenate`, but does not copy a single array."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _get_task(tables: list[ParsedTable]) -> Task:
    names_by_task: dict[Task, str] = {
        table.rows.task if isinstance(table.rows, ChoiceRows) else "pairs": table.report.source_name
        for table in tables
    }
    if len(names_by_task) > 1:
        listed = " and ".join(f"{task} in {name}" for task, name in names_by_task.items())
        raise InputError(f"The sources hold different tasks: {listed}. Scale them separately.")
    return next(iter(names_by_task))


def _concatenate_choices(tables: list[ParsedTable]) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the labels that follow each trial's first two, and `Comparisons.num_ranked`."""
    choices = [table.rows for table in tables if isinstance(table.rows, ChoiceRows)]
    width = max((rows.others.shape[1] for rows in choices), default=0)
    labels = [np.empty((0, width), object)]
    num_ranked = []
    for rows in choices:
        has_response = rows.counts.values.sum(axis=1) > 0
        padding = ((0, 0), (0, width - rows.others.shape[1]))
        labels.append(np.pad(rows.others[has_response], padding, constant_values=""))
        if rows.num_ranked is not None:
            num_ranked.append(rows.num_ranked[has_response])
    return np.concatenate(labels), np.concatenate(num_ranked) if num_ranked else None
