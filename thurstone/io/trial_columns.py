"""The columns of a source that describe its trials, which a formula can use as covariates."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from thurstone.io.cells import split_words
from thurstone.io.layouts.choices import ChoiceRows
from thurstone.io.source import ParsedTable


def collect_covariates(tables: Sequence[ParsedTable]) -> dict[str, np.ndarray]:
    """Concatenates the covariates that all sources have."""
    first, *others = map(_read_covariates, tables)
    return {
        name: np.concatenate([values, *(other[name] for other in others)]) if others else values
        for name, values in first.items()
        if all(name in other and other[name].ndim == values.ndim for other in others)
    }


def _read_covariates(parsed: ParsedTable) -> dict[str, np.ndarray]:
    table, report = parsed.table, parsed.report
    if report.unit == "pairs":
        return {}
    names = {*report.unused_columns, *report.group_columns, report.response_time_column}
    excluded = parsed.rows.stimulus_columns if isinstance(parsed.rows, ChoiceRows) else ()
    counts = Counter(table.names)
    covariates = {
        name: np.asarray(table.read_texts(column)[parsed.row_indices])
        for column, name in enumerate(table.names)
        if name in names and counts[name] == 1 and column not in excluded
    }
    return _pair_sided_columns(covariates, parsed.rows.pairs.titles) | covariates


def _pair_sided_columns(
    covariates: dict[str, np.ndarray], titles: tuple[str, str]
) -> dict[str, np.ndarray]:
    """Stacks columns such as `size_a` and `size_b`, if `titles` differ in those words."""
    first_words, second_words = (set(split_words(title)) for title in titles)
    markers = (first_words - second_words, second_words - first_words)
    sides: list[dict[str, np.ndarray]] = [{}, {}]
    for name, values in covariates.items():
        words = split_words(name)
        for side, marker in zip(sides, markers, strict=True):
            if marker and marker < set(words):
                side["_".join(word for word in words if word not in marker)] = values
    first, second = sides
    return {name: np.column_stack([first[name], second[name]]) for name in first if name in second}
