"""Excel and OpenDocument workbooks as grids."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from thurstone.errors import InputError
from thurstone.io.grid import Grid, build_grid
from thurstone.io.workbook_gaps import remove_gaps

# RuntimeError means encryption; LookupError, a missing part or an unknown XML encoding.
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, ParseError)


def read_workbook(path: Path) -> dict[str, Grid]:
    """Returns each sheet's grid by name."""
    content = path.read_bytes()
    row_numbers: dict[str, Sequence[int]] = {}
    grids = {}
    try:
        if content.startswith(b"PK"):
            content, row_numbers = remove_gaps(content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                grids[name] = _convert_sheet(sheet, row_numbers.get(name, ()))
    except (CalamineError, OverflowError, *_ARCHIVE_ERRORS) as error:
        raise InputError(f"It cannot be opened as a spreadsheet: {error}.") from None
    except BaseException as error:
        # PyO3 raises a Rust panic as a BaseException whose class cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        raise InputError(f"It is a damaged spreadsheet: {error}.") from None
    if not grids:
        raise InputError("It is a spreadsheet without sheets.")
    return grids


def _convert_sheet(sheet: CalamineSheet, original_row_numbers: Sequence[int]) -> Grid:
    if sheet.start is None:
        return build_grid(pd.DataFrame())
    row_numbers, rows = [], []
    # `iter_rows` starts at the sheet's first row, and at its first column with content.
    sheet_rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for index, row in enumerate(sheet_rows):
        if row.count("") < len(row):
            is_renumbered = index < len(original_row_numbers)
            row_numbers.append(original_row_numbers[index] if is_renumbered else index + 1)
            rows.append([cell.value if type(cell) is CellError else cell for cell in row])
    cells = np.array(rows, dtype=object).reshape(len(rows), sheet.width)
    is_filled_column = (cells != "").any(axis=0)
    grid = build_grid(pd.DataFrame(cells[:, is_filled_column], dtype=object))
    return Grid(grid.texts, np.array(row_numbers, int)[grid.row_numbers - 1])
