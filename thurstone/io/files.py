"""Files as grids: delimited text, JSON, Parquet and workbooks."""

__lazy_modules__ = ["thurstone.io.workbooks"]

import csv
import io
import json
from pathlib import Path
from typing import Any

import pandas as pd

from thurstone.errors import InputError, Parameter, require_extra
from thurstone.io.delimited import parse_delimited
from thurstone.io.grid import Grid, build_grid, check_grid_size, convert_frame
from thurstone.io.workbooks import read_workbook

MAX_BYTES = 500_000_000
MAX_WORKBOOK_BYTES = 100_000_000

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_ENCODING_ADVICE = (
    " Save it as UTF-8, or name its encoding: ",
    Parameter("encoding", "utf-16"),
    " for Excel's Unicode Text, ",
    Parameter("encoding", "cp1252"),
    " for Western European Windows, cp1251 for Cyrillic, and so on.",
)


def is_workbook(path: Path) -> bool:
    """Returns whether `path` is read as a workbook."""
    return path.suffix.lower() in _WORKBOOK_SUFFIXES


def is_text_file(path: Path) -> bool:
    """Returns whether `read_grids` decodes `path` as text."""
    return not is_workbook(path) and path.suffix.lower() != ".parquet"


def read_grids(path: Path, encoding: str | None = None) -> dict[str, Grid]:
    """Returns a file's grids by sheet name. A file without sheets has one, named `""`."""
    max_bytes = MAX_WORKBOOK_BYTES if is_workbook(path) else MAX_BYTES
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"It is larger than the limit of {max_bytes // 10**6} MB.")
        if is_workbook(path):
            return read_workbook(path)
        if not is_text_file(path):
            return {"": _read_parquet(path)}
        text = _read_text(path, encoding or "utf-8")
        is_json = path.suffix.lower() in _JSON_SUFFIXES
        return {"": _parse_json(text) if is_json else parse_delimited(text)}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.strerror or error}.") from None
    except RecursionError:
        raise InputError("It is nested too deeply. Expected a flat record per trial.") from None
    except (ValueError, csv.Error) as error:
        raise InputError(f"It cannot be parsed: {str(error).strip()}.") from None


def _read_text(path: Path, encoding: str) -> str:
    try:
        text = path.read_text(encoding)
    except LookupError:
        raise InputError(
            Parameter("encoding"), f" must name a text encoding, such as cp1252; got {encoding!r}."
        ) from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        problem = f"It is not text in the encoding {encoding}: see line {line_number}."
        raise InputError(problem, *_ENCODING_ADVICE) from None
    if "\0" in text:
        problem = f"It is not text in the encoding {encoding}: it holds NUL characters."
        raise InputError(problem, *_ENCODING_ADVICE)
    # Concatenated files have a byte-order mark before each header.
    text = text.replace("\ufeff", "")
    if not text or text.isspace():
        raise InputError("It is empty.")
    return text


def _read_parquet(path: Path) -> Grid:
    require_extra("parquet", "pyarrow")
    try:
        frame = pd.read_parquet(path, engine="pyarrow")
    except (KeyError, TypeError, NotImplementedError, SyntaxError) as error:
        # pandas trusts the column metadata that is stored in the file.
        raise InputError(f"It cannot be parsed: its metadata is damaged ({error}).") from None
    return convert_frame(frame)


def _parse_json_lines(text: str, decoder: json.JSONDecoder) -> list[Any]:
    records = []
    for line_number, line in enumerate(io.StringIO(text), 1):
        try:
            records.append(decoder.decode(line) if line.strip() else {})
        except json.JSONDecodeError as error:
            raise InputError(
                f"Line {line_number} is not JSON: {error.msg}. "
                "Expected an object per trial, in an array or one to a line."
            ) from None
    return records


def _parse_json(text: str) -> Grid:
    # Numbers stay text, so that the labels 1.10 and 1.1 stay distinct.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    is_array = text.lstrip().startswith("[")
    records = decoder.decode(text) if is_array else _parse_json_lines(text, decoder)
    if not all(isinstance(record, dict) for record in records):
        raise InputError("Expected a JSON object per trial, in an array or one to a line.")
    keys = set().union(*records)
    check_grid_size(len(records), len(keys), len(text))
    return build_grid(pd.DataFrame(records, dtype=object), with_header=True)
