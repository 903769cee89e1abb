"""Removal of the empty rows and columns between a workbook's cells, before it is parsed.

calamine allocates the whole rectangle that a sheet's cells span, at 32 bytes a cell, and aborts the
process if it cannot. One stray cell in the last row would cost from 30 MB to 550 GB.
"""

import html
import io
import posixpath
import re
import zipfile
from collections.abc import Sequence
from xml.etree import ElementTree

from xlsxwriter.utility import xl_col_to_name

from thurstone.errors import InputError
from thurstone.io.grid import check_grid_size

MAX_UNCOMPRESSED_BYTES = 1_500_000_000

# A sheet that spans no more cells than this, plus its size in bytes, is parsed as it is.
_MAX_PADDING_CELLS = 100_000

# The attribute r holds a row's number, as in r="7", or a cell's address, as in r="C7".
_XLSX_ROW_NUMBER = re.compile(rb"""r=["'][A-Za-z]*(\d+)["']""")
_XLSX_COLUMN_NAME = re.compile(rb"""r=["']([A-Za-z]+)\d+["']""")
_XLSX_ADDRESS = re.compile(rb"""(\sr=["'])([A-Za-z]*)(\d+)(?=["'][^<>]*>)""")
_XLSX_TAG = re.compile(rb"<(?:\w+:)?(?:c|row)\s[^<>]*>")
_XLSX_DIMENSION = re.compile(rb"<(?:\w+:)?dimension\s[^<>]*/>")

_ODS_SHEET_START = re.compile(rb"(?=<table:table\s)")
_ODS_SHEET_NAME = re.compile(rb'<table:table\s[^<>]*?table:name="([^"]*)"')
_ODS_ROW = re.compile(
    rb"<table:table-row(\s[^<>]*?)?(?:/>|>(.*?)(?:</table:table-row>|\Z))", re.DOTALL
)
_ODS_CELL = re.compile(rb"<table:(?:covered-)?table-cell([^<>]*)>")
_ODS_REPEAT_COUNT = re.compile(rb'number-(?:rows|columns)-repeated="(\d+)"')


def remove_gaps(content: bytes) -> tuple[bytes, dict[str, Sequence[int]]]:
    """Returns an equivalent xlsx or ods archive, and each changed sheet's original row numbers."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
            raise InputError(
                f"It expands to more than the limit of {MAX_UNCOMPRESSED_BYTES // 10**6:,} MB."
            )
        compact_fn = _compact_ods if "content.xml" in archive.namelist() else _compact_xlsx
        new_parts, row_numbers = compact_fn(archive)
        if not new_parts:
            return content, {}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as output:
            for name in dict.fromkeys(archive.namelist()):
                output.writestr(name, new_parts.get(name) or archive.read(name))
    return buffer.getvalue(), row_numbers


def _find_xlsx_sheets(archive: zipfile.ZipFile) -> dict[str, str]:
    """Returns the path of each sheet's part by the sheet's name."""
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    paths = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        for attribute, value in sheet.items():
            if attribute.endswith("}id"):
                paths[sheet.get("name", "")] = posixpath.join("xl", targets[value]).lstrip("/")
    return paths


def _compact_xlsx(archive: zipfile.ZipFile) -> tuple[dict[str, bytes], dict[str, Sequence[int]]]:
    new_parts: dict[str, bytes] = {}
    row_numbers: dict[str, Sequence[int]] = {}
    for name, path in _find_xlsx_sheets(archive).items():
        xml = archive.read(path)
        if _count_spanned_cells(xml) > _MAX_PADDING_CELLS + len(xml):
            new_parts[path], row_numbers[name] = _renumber_cells(xml)
    return new_parts, row_numbers


def _parse_column_name(name: bytes) -> int:
    """Returns 1 for A, 27 for AA and so on, or a number past any limit."""
    number = 0
    for letter in name[:5].upper():
        number = 26 * number + letter - ord("A") + 1
    return number


def _count_spanned_cells(xml: bytes) -> int:
    num_rows = max(map(int, set(_XLSX_ROW_NUMBER.findall(xml))), default=0)
    num_columns = max(map(_parse_column_name, set(_XLSX_COLUMN_NAME.findall(xml))), default=1)
    return num_rows * num_columns


def _renumber_cells(xml: bytes) -> tuple[bytes, list[int]]:
    """Numbers the rows and columns that occur consecutively. Also returns the old row numbers."""
    addresses = _XLSX_ADDRESS.findall(b"".join(_XLSX_TAG.findall(xml)))
    rows = sorted({int(row) for _, _, row in addresses})
    columns = sorted({_parse_column_name(column) for _, column, _ in addresses if column})
    check_grid_size(len(rows), len(columns), len(xml))
    new_rows = {row: b"%d" % number for number, row in enumerate(rows, 1)}
    new_columns = {column: xl_col_to_name(index).encode() for index, column in enumerate(columns)}

    def replace_address(match: re.Match[bytes]) -> bytes:
        prefix, column, row = match.groups()
        new_column = new_columns[_parse_column_name(column)] if column else b""
        return prefix + new_column + new_rows[int(row)]

    xml = _XLSX_DIMENSION.sub(b"", xml)
    return _XLSX_TAG.sub(lambda tag: _XLSX_ADDRESS.sub(replace_address, tag[0]), xml), rows


def _compact_ods(archive: zipfile.ZipFile) -> tuple[dict[str, bytes], dict[str, Sequence[int]]]:
    preamble, *sheets = _ODS_SHEET_START.split(archive.read("content.xml"))
    pieces = [preamble]
    row_numbers: dict[str, Sequence[int]] = {}
    for xml in sheets:
        match = _ODS_SHEET_NAME.match(xml)
        name = html.unescape(match[1].decode()) if match else ""
        new_xml, row_numbers[name] = _remove_empty_ods_rows(xml)
        pieces.append(new_xml)
    return {"content.xml": b"".join(pieces)}, row_numbers


def _parse_repeat_count(attributes: bytes | None) -> int:
    match = _ODS_REPEAT_COUNT.search(attributes or b"")
    return int(match[1]) if match else 1


def _measure_ods_row(xml: bytes) -> int:
    """Returns the number of columns up to the last cell with content."""
    num_columns = width = 0
    for attributes in _ODS_CELL.findall(xml):
        num_columns += _parse_repeat_count(attributes)
        if b"office:" in attributes or not attributes.endswith(b"/"):
            width = num_columns
    return width


def _remove_empty_ods_rows(xml: bytes) -> tuple[bytes, list[int]]:
    """Returns a sheet without its empty rows, and the old numbers of the others."""
    row_numbers: list[int] = []
    next_number, num_columns = 1, 0

    def filter_row(match: re.Match[bytes]) -> bytes:
        nonlocal next_number, num_columns
        numbers = range(next_number, next_number + _parse_repeat_count(match[1]))
        next_number = numbers.stop
        width = _measure_ods_row(match[2] or b"")
        if not width:
            return b""
        num_columns = max(num_columns, width)
        check_grid_size(len(row_numbers) + numbers.stop - numbers.start, num_columns, len(xml))
        row_numbers.extend(numbers)
        return match[0]

    return _ODS_ROW.sub(filter_row, xml), row_numbers
