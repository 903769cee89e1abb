"""The values of a formula's variables, from the data and from the tables of covariates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from thurstone.data.comparisons import Comparisons
from thurstone.data.formula import STIMULUS, Factor, Term, build_formula_error
from thurstone.errors import InputError, Parameter, format_names
from thurstone.io.cells import normalize_column_name, split_words
from thurstone.io.covariates import CovariateSource, parse_covariate, read_covariate_table


class Variable(NamedTuple):
    """Floats or text, with a value per stimulus, per row, or per row and slot."""

    kind: Literal["stimulus", "row", "slot"]
    values: np.ndarray


class _Column(NamedTuple):
    """A column of text, and the argument that it came from."""

    source: Literal["stimulus_table", "observer_table", "data"]
    name: str
    texts: np.ndarray


def resolve_variables(
    data: Comparisons,
    terms: Sequence[Term],
    stimulus_table: CovariateSource | None,
    observer_table: CovariateSource | None,
) -> dict[Factor, Variable]:
    """Finds and parses the variable of each factor other than `stimulus`.

    Raises:
        InputError: If a variable is in no table or in several, a cell is invalid, or the formula
            uses nothing of a table.
    """
    columns = [_Column("data", name, texts) for name, texts in data.covariates.items()]
    if stimulus_table is not None:
        table = read_covariate_table(stimulus_table, data.labels, "stimulus")
        columns += [_Column("stimulus_table", name, texts) for name, texts in table.items()]
    if observer_table is not None:
        if data.num_observers < len(data.observers):
            raise InputError(Parameter("observer_table"), " needs an observer's name in each row.")
        table = read_covariate_table(observer_table, data.observers, "observer")
        columns += [_Column("observer_table", name, texts) for name, texts in table.items()]

    variables = {}
    unused_sources = {column.source for column in columns} - {"data"}
    for factor in dict.fromkeys(factor for term in terms for factor in term if factor != STIMULUS):
        if factor.variable == "group" and len(data.group_names) > 1:
            variables[factor] = Variable("row", np.array(data.group_names, object)[data.group])
        elif factor.variable == "first" and data.task == "pairs" and data.ordered:
            variables[factor] = Variable("slot", np.tile([1.0, 0.0], (len(data.first), 1)))
        else:
            column = _find_column(columns, factor.variable)
            unused_sources.discard(column.source)
            variables[factor] = _parse_column(data, column, is_categorical=factor.function == "C")
    for source in sorted(unused_sources):
        raise InputError(
            Parameter(source),
            " has no effect: ",
            Parameter("formula"),
            " names none of its columns.",
        )
    return variables


def mark_columns_used(data: Comparisons, factors: Iterable[Factor]) -> Comparisons:
    """Removes the trials' columns that `factors` name from the read reports' unused ones."""
    keys = {normalize_column_name(factor.variable) for factor in factors}
    names = [name for name in data.covariates if normalize_column_name(name) in keys]
    sided_words = [set(split_words(name)) for name in names if data.covariates[name].ndim > 1]

    def is_unused(name: str) -> bool:
        return name not in names and not any(
            words < set(split_words(name)) for words in sided_words
        )

    reports = tuple(
        replace(report, unused_columns=tuple(filter(is_unused, report.unused_columns)))
        for report in data.read_reports
    )
    return replace(data, read_reports=reports)


def _find_column(columns: Sequence[_Column], name: str) -> _Column:
    matches = [column for column in columns if column.name == name]
    key = normalize_column_name(name)
    matches = matches or [
        each for each in columns if key and normalize_column_name(each.name) == key
    ]
    if len(matches) > 1:
        raise build_formula_error(f"several columns are named {name!r}. Rename all but one.")
    if not matches:
        names = format_names(["stimulus", *(column.name for column in columns)], 20)
        raise build_formula_error(
            f"no variable is named {name!r}; there are {names}. Others can come from ",
            Parameter("stimulus_table"),
            " or ",
            Parameter("observer_table"),
            ".",
        )
    return matches[0]


def _parse_column(data: Comparisons, column: _Column, *, is_categorical: bool) -> Variable:
    def parse(describe_fn: Callable[[int], str]) -> np.ndarray:
        texts = np.asarray(column.texts, object)
        values = parse_covariate(
            texts.ravel(), column.name, describe_fn, is_categorical=is_categorical
        )
        return values.reshape(texts.shape)

    if column.source == "stimulus_table":
        return Variable("stimulus", parse(lambda index: f"the stimulus {data.labels[index]!r}"))
    if column.source == "observer_table":
        values = parse(lambda index: f"the observer {data.observers[index]!r}")
        return Variable("row", values[data.observer])
    cells_per_row = column.texts.size // len(data.first)
    values = parse(lambda index: f"trial {index // cells_per_row + 1:,}")
    if values.ndim == 1:
        return Variable("row", values)
    # Columns such as `size_left` and `size_right` usually describe the stimuli themselves.
    by_stimulus = np.empty(len(data.labels), values.dtype)
    by_stimulus[data.stimuli] = values
    if (by_stimulus[data.stimuli] == values).all():
        return Variable("stimulus", by_stimulus)
    return Variable("slot", values)
