"""Encodes tables, pages, figures and draws, and writes them to a checked `Output`."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.figure", "xlsxwriter.worksheet"]

import io
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from xlsxwriter.worksheet import Worksheet

from thurstone.errors import InputError
from thurstone.io.formulas import escape_formula
from thurstone.io.outputs import SEPARATORS, Output

# Excel's limit, less the header.
MAX_SHEET_ROWS = 1_048_575


def format_delimited(table: pd.DataFrame, separator: str = ",") -> str:
    """Returns CSV or TSV text in which a spreadsheet evaluates no label as a formula."""
    escaped = table.map(lambda cell: escape_formula(cell) if isinstance(cell, str) else cell)
    return escaped.to_csv(sep=separator, index=False, lineterminator="\n")


def write_tables(output: Output, tables: Mapping[str, pd.DataFrame]) -> None:
    """Writes a workbook with a sheet per table, or the first table as CSV or TSV."""
    if output.suffix == ".xlsx":
        output.write(_encode_workbook(output, tables))
        return
    first_table = next(iter(tables.values()))
    text = format_delimited(first_table, SEPARATORS[output.suffix])
    # Excel needs a byte-order mark to decode UTF-8. ASCII is more portable without one.
    output.write(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def write_html(output: Output, html: str) -> None:
    """Writes a page in UTF-8."""
    output.write(html.encode("utf-8", errors="backslashreplace"))


def write_figure(output: Output, figure: Figure) -> None:
    """Writes a Matplotlib figure as PNG, PDF or SVG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=output.suffix[1:])
    output.write(buffer.getvalue())


def write_netcdf(output: Output, tree: Any) -> None:
    """Writes an `xarray.DataTree` as compressed NetCDF-4."""
    encoding = {
        node.path: {name: {"zlib": True, "complevel": 1} for name in node.data_vars}
        for node in tree.subtree
    }
    output.write(bytes(tree.to_netcdf(engine="netcdf4", encoding=encoding)))


def _write_string(sheet: Worksheet, *cell: Any) -> int:
    return sheet.write_string(*cell)


def _encode_workbook(output: Output, tables: Mapping[str, pd.DataFrame]) -> bytes:
    for name, table in tables.items():
        if len(table) > MAX_SHEET_ROWS:
            raise InputError(
                f"{output.path}: the table {name!r} has {len(table):,} rows, and a sheet holds "
                f"{MAX_SHEET_ROWS:,}. Write a .csv file."
            )
    buffer = io.BytesIO()
    # `in_memory` avoids XlsxWriter's own temporary files, which fail on a full disk.
    engine_kwargs = {"options": {"in_memory": True}}
    with pd.ExcelWriter(buffer, engine="xlsxwriter", engine_kwargs=engine_kwargs) as writer:
        for name, table in tables.items():
            sheet = writer.book.add_worksheet(name)
            # By default, XlsxWriter converts strings to formulas, array formulas and links.
            sheet.add_write_handler(str, _write_string)
            table.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
    return buffer.getvalue()
