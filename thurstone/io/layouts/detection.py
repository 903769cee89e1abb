"""The search for a grid's header row and layout."""

from collections.abc import Iterable, Iterator

import numpy as np

from thurstone.errors import InputError, format_names
from thurstone.io.grid import NUM_HEAD_ROWS, Grid
from thurstone.io.layouts.base import Layout
from thurstone.io.layouts.best_worst import BEST_WORST
from thurstone.io.layouts.differences import DIFFERENCES
from thurstone.io.layouts.long import LONG, STIMULUS_PARAMETERS
from thurstone.io.layouts.matrix import MATRIX, check_incomplete_matrix, label_bare_matrix
from thurstone.io.layouts.rankings import LONG_RANKINGS, ORDERINGS, RANK_MATRIX
from thurstone.io.layouts.wide import WIDE
from thurstone.io.read_options import ReadOptions
from thurstone.io.table import Table

# In order of precedence.
LAYOUTS = (MATRIX, DIFFERENCES, BEST_WORST, ORDERINGS, LONG_RANKINGS, RANK_MATRIX, LONG, WIDE)


def find_table(grid: Grid, options: ReadOptions) -> tuple[Table, Layout] | None:
    """Returns the topmost table that has a known layout, and that layout."""
    for index, table in enumerate(_generate_tables(grid)):
        # Below an unknown header, a row of data such as "A, B, left" could pass for a header.
        is_data_row = index > 0 and _has_name_in_own_column(table)
        for layout in LAYOUTS:
            if (layout.rows_are_stimuli or not is_data_row) and layout.match_fn(table, options):
                return table, layout
    return None


def require_table(grid: Grid, options: ReadOptions) -> tuple[Table, Layout]:
    """Like `find_table`, but raises `InputError` with the likely cause if there is no table."""
    if match := find_table(grid, options):
        return match
    num_rows = NUM_HEAD_ROWS + 2 * grid.texts.shape[1]
    for table in _generate_tables(Grid(grid.texts[:num_rows], grid.row_numbers[:num_rows])):
        check_incomplete_matrix(table)
    head = np.asarray(grid.texts[:NUM_HEAD_ROWS])
    fullest_row: Iterable[str] = max(head, key=np.count_nonzero, default=[])
    problem = "No columns of stimuli were found"
    if options.first:
        problem = f"No column is named {options.first[0]!r}"
    raise InputError(
        f"{problem}; the table starts with {format_names(fullest_row, 20) or 'nothing'}. "
        "Name them with ",
        *STIMULUS_PARAMETERS,
        ".",
    )


def _generate_tables(grid: Grid) -> Iterator[Table]:
    """Yields the grid below each row that could be its header."""
    if bare_matrix := label_bare_matrix(grid):
        yield bare_matrix
    for index, names in enumerate(np.asarray(grid.texts[:NUM_HEAD_ROWS])):
        if np.count_nonzero(names) < 2:
            continue
        body = grid.texts[index + 1 :]
        # A title may occupy columns that the table leaves empty.
        columns = [
            column for column, name in enumerate(names) if name or body[:, column].has_text()
        ]
        if len(columns) < len(names):
            body = body[:, columns]
        yield Table(list(names[columns]), body, grid.row_numbers[index + 1 :])


def _has_name_in_own_column(table: Table) -> bool:
    """Returns whether a column's name recurs among its values, apart from repeated headers."""
    names = np.array(table.names, dtype=object)
    is_name = table.texts[:NUM_HEAD_ROWS] == names
    is_repeated_header = is_name.all(axis=1)
    return bool(is_name[~is_repeated_header][:, names != ""].any())
