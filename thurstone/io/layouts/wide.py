"""The layout with a row per observer and a column per pair, named `A:B` or `A vs B`."""

import re

import numpy as np

from thurstone.io.layouts.base import Layout, Pairs, ParsedRows
from thurstone.io.layouts.responses import decode_responses
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table

_PAIR_SEPARATOR = re.compile(r":|(?<![\s_])[\s_]++(?:vs?\.?|versus)[\s_]+", re.IGNORECASE)
_TITLES = ("the pair's first stimulus", "its second")


def _find_pair_columns(table: Table) -> dict[int, list[str]]:
    """Returns the two labels of each column that names a pair."""
    pair_columns = {}
    for column, name in enumerate(table.names):
        labels = [label.strip() for label in _PAIR_SEPARATOR.split(name)]
        # pandas calls a nameless column "Unnamed: 0".
        if len(labels) == 2 and all(labels) and labels[0] != "Unnamed":
            pair_columns[column] = labels
    return pair_columns


def _match_table(table: Table, options: ReadOptions) -> bool:
    labels = [label for pair in _find_pair_columns(table).values() for label in pair]
    has_recurring_label = len(set(labels)) < len(labels)
    return not options.first and len(labels) > 2 and has_recurring_label


def _parse_table(table: Table, options: ReadOptions) -> ParsedRows:
    pair_columns = _find_pair_columns(table)
    num_rows = len(table.texts)
    labels = np.array(list(pair_columns.values()), dtype=object)
    first, second = np.tile(labels, (num_rows, 1)).T
    row_indices = np.repeat(np.arange(num_rows), len(pair_columns))
    pairs = Pairs(row_indices, first, second, _TITLES)

    texts = np.stack([table.read_column(column) for column in pair_columns], axis=1).ravel()
    responses = decode_responses(table, pairs, texts, options)
    description = (
        f"a row per observer and {len(pair_columns)} columns of pairs, "
        f"holding {responses.description}"
    )
    counts = responses._replace(description=description).to_counts()
    observers = np.arange(1, num_rows + 1).astype(str).astype(object)
    return ParsedRows(pairs, counts, implied_observers=observers)


WIDE = Layout(_match_table, _parse_table, unit="cells")
