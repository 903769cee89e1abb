"""The layout of difference scaling: triads or quadruples, as the MLDS packages store them."""

import numpy as np

from thurstone.errors import Parameter, format_names
from thurstone.io.cells import is_missing, map_unique, normalize_label, parse_numbers
from thurstone.io.covariates import find_ambiguous_numbers
from thurstone.io.layouts.base import FIRST, SECOND, Counts, Layout, Pairs
from thurstone.io.layouts.choices import ChoiceRows, find_series, read_labels
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table

_RESPONSE_COLUMN_NAMES = ("response", "resp")


def _match_table(table: Table, options: ReadOptions) -> bool:
    if options.first or len(find_series(table, "s")) not in (3, 4):
        return False
    return options.choice is not None or table.find_column(_RESPONSE_COLUMN_NAMES) is not None


def _read_levels(table: Table, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows that have stimuli, and each one's two pairs of physical levels."""
    texts = read_labels(table, columns)
    (row_indices,) = np.nonzero((texts != "").any(axis=1))
    texts = texts[row_indices]
    is_triad = texts[:, 3:] == "" if len(columns) == 4 else True
    texts = np.where(is_triad, texts[:, [0, 1, 1, 2]], texts[:, [0, 1, 2, -1]])
    levels = parse_numbers(texts)
    for is_invalid, problem in [
        (
            ~np.isfinite(levels),
            "is not a number. Give each stimulus's physical level, or its rank.",
        ),
        (find_ambiguous_numbers(texts), "could be thousands or decimals. Write plain digits."),
    ]:
        cells = texts[np.arange(len(texts)), is_invalid.argmax(axis=1)]
        messages = map_unique(cells, f"the stimulus {{!r}} {problem}".format)
        table.raise_if_any(is_invalid.any(axis=1), row_indices, messages.__getitem__)
    return row_indices, levels.reshape(-1, 2, 2)


def _read_counts(table: Table, row_indices: np.ndarray, options: ReadOptions) -> Counts:
    if options.choice is None:
        column = table.find_column(_RESPONSE_COLUMN_NAMES)
        assert column is not None
    else:
        column = table.require_column(options.choice)
    texts = table.read_column(column)[row_indices]
    applied_options = {"choice", "keys", "count"}
    if options.keys is None:
        applied_options.add("winner")
        keys: tuple = (1, 0) if options.winner == "first" else (0, 1)
        is_first, is_second = (parse_numbers(texts) == key for key in keys)
    else:
        keys = options.keys
        responses = map_unique(texts, normalize_label)
        is_first, is_second = (responses == normalize_label(key) for key in keys)
    table.raise_if_any(
        ~(is_first | is_second | is_missing(texts)),
        row_indices,
        lambda i: f"the response {texts[i]!r} is neither {keys[0]!r} nor {keys[1]!r}.",
        (" Name the responses for the first and the second pair with ", Parameter("keys"), "."),
    )
    values = np.zeros((len(texts), 3))
    values[:, FIRST], values[:, SECOND] = is_first, is_second
    description = f"{table.names[column]!r} holds {keys[1]!r} if the second pair differed more"
    if options.count not in (None, "none"):
        values *= table.read_counts(table.require_column(options.count), row_indices)[:, None]
        description += f"; {options.count!r} says how often"
    return Counts(values, description, frozenset(applied_options))


def _parse_table(table: Table, options: ReadOptions) -> ChoiceRows:
    columns = find_series(table, "s")
    row_indices, levels = _read_levels(table, columns)
    # Each pair's difference is its higher level's value minus its lower one's.
    ordered_levels = np.sort(levels, axis=2)[:, :, ::-1].reshape(-1, 4)
    labels = map_unique(ordered_levels, "{:z.15g}".format)
    counts = _read_counts(table, row_indices, options)
    noun = "triads" if len(columns) == 3 else "quadruples"
    names = format_names(table.names[column] for column in columns)
    return ChoiceRows(
        Pairs(row_indices, labels[:, 0], labels[:, 1]),
        counts._replace(description=f"{noun} in {names}; {counts.description}"),
        num_without_stimuli=len(table.row_numbers) - len(row_indices),
        task="differences",
        others=labels[:, 2:],
    )


DIFFERENCES = Layout(_match_table, _parse_table, unit="rows")
