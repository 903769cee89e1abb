"""Every input gives valid comparisons or an `InputError`.

For a longer search with new inputs, set THURSTONE_FUZZ_EXAMPLES to the number per test.
"""

import contextlib
import io
import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import thurstone
from thurstone.io.ratings import read_ratings

NUM_EXAMPLES = os.environ.get("THURSTONE_FUZZ_EXAMPLES")
fuzz_settings = settings(
    max_examples=int(NUM_EXAMPLES or 60),
    derandomize=NUM_EXAMPLES is None,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# Valid tables, which the strategies mutate, and the arguments that they need.
SEEDS = [
    ("left,right,choice,observer,rt x,y,x,ann,900 y,z,z,bo,800 x,z,tie,bo,700", {}),
    ("s1,s2,resp,group,count x,y,1,g,2 y,z,0,g,1 x,z,1,h,4", {"winner": "first"}),
    ("a,b,a_wins,ties,b_wins x,y,3,0,1 y,z,2,1,2", {}),
    ("a,b,a_wins,n x,y,3,9 y,z,2,4", {}),
    ("a,b,won,lost x,y,3,1 y,z,2,2", {"winner": "first"}),
    ("a,b,p_a,tied x,y,0.25,0 y,z,50%,0.25", {"trials": 4}),
    ("a,b,prop_b,trials x,y,0.25,4 y,z,0.5,8", {}),
    ("winner,loser,judge x,y,ann y,z,bo", {}),
    ("p1,p2,result x,y,W1 y,z,D z,x,W2", {}),
    (",x,y,z x,0,3,1 y,1,0,2 z,3,2,0", {"winner": "rows"}),
    ("x,y,name 0.5,0.25,x 0.75,0.5,y", {"winner": "columns", "trials": 4}),
    ("0,3 1,0", {"winner": "rows"}),
    ("x:y,x:z,subject 1,2,ann 2,1,bo", {}),
]
TOKENS = sorted({cell for text, _ in SEEDS for row in text.split() for cell in row.split(",")})
TOKENS += ["N/A", "NA", "-1", "1,200", "1e308", "inf", "nan", "²", "٣", "'=x", '"', "\n", "s3", "X"]
tokens = st.sampled_from(TOKENS)
cells = st.one_of(tokens, tokens, tokens, st.text(max_size=4))
values = st.recursive(
    cells | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda children: st.lists(children, max_size=2) | st.dictionaries(tokens, children, max_size=2),
    max_leaves=3,
)
extra_options = st.one_of(
    *[st.just({})] * 2,
    st.dictionaries(
        st.sampled_from(["choice", "observer", "by", "count", "response_time"]), tokens, max_size=2
    ),
    st.fixed_dictionaries({"first": tokens, "second": tokens}),
    st.fixed_dictionaries(
        {},
        optional={
            "winner": st.sampled_from(["first", "second", "rows", "columns"]),
            "keys": st.tuples(tokens, tokens),
            "trials": st.sampled_from([1, 40, 10**9]),
            "letter_case": st.sampled_from(["ignore", "keep"]),
        },
    ),
)


@st.composite
def draw_table(draw, cell_strategy=cells, max_mutations=4):
    text, options = draw(st.sampled_from(SEEDS))
    rows = [row.split(",") for row in text.split()]
    for _ in range(draw(st.integers(0, max_mutations))):
        index = draw(st.integers(0, len(rows) - 1))
        column = draw(st.integers(0, len(rows[index])))
        match draw(st.sampled_from(["cell", "cell", "column", "row", "copy", "delete"])):
            case "cell":
                rows[index][column : column + 1] = [draw(cell_strategy)]
            case "column":
                for row in rows:
                    row.insert(column, draw(cell_strategy))
            case "row":
                rows.insert(index, draw(st.lists(cell_strategy, max_size=5)))
            case "copy":
                rows.append(list(rows[index]))
            case "delete" if len(rows) > 1:
                del rows[index]
    return rows, options | draw(extra_options)


def mutate_bytes(draw, content):
    content = bytearray(content)
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(content)))
        length = draw(st.sampled_from([0, 1, 1, 1, 8, len(content)]))
        digits = st.sampled_from([b"9", b"99999", b"9" * 12, b"ZZZ"])
        content[start : start + length] = draw(st.binary(max_size=2) | digits)
    return bytes(content)


def encode_xlsx(rows):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    with zipfile.ZipFile(buffer) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def encode_ods(rows):
    cell = (
        '<table:table-cell table:number-columns-repeated="1" office:value-type="string">'
        "<text:p>{}</text:p></table:table-cell>"
    )
    row = '<table:table-row table:number-rows-repeated="1">{}</table:table-row>'
    body = "".join(row.format("".join(map(cell.format, texts))) for texts in rows)
    return {
        "mimetype": b"application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": b"<manifest/>",
        "content.xml": f'<x><table:table table:name="a">{body}</table:table></x>'.encode(),
    }


@pytest.fixture(scope="module")
def check_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzz")

    def write_and_check(name, content, options):
        (directory / name).write_bytes(content)
        check_source(directory / name, options)
        with contextlib.suppress(thurstone.InputError):
            ratings = read_ratings(directory / name, ["x", "y", "z"])
            assert not np.isinf(ratings.to_numpy()).any()

    return write_and_check


def check_source(source, options):
    try:
        data = thurstone.read(source, **options)
    except thurstone.InputError:
        return
    assert np.isfinite(data.counts).all()
    assert (data.counts >= 0).all()
    assert (data.counts.sum(axis=1) > 0).all()
    assert all(data.labels)
    assert len(set(data.labels)) == len(data.labels)
    assert len(data.table()) == data.read_reports[0].num_used
    "".join(data.reading + data.labels).encode()


@fuzz_settings
@given(draw_table(), st.sampled_from(",;\t| "), st.booleans(), st.data())
def test_delimited_text(check_file, table, separator, is_corrupted, data):
    rows, options = table
    content = "\n".join(separator.join(row) for row in rows).encode()
    check_file("a.csv", mutate_bytes(data.draw, content) if is_corrupted else content, options)


@fuzz_settings
@given(draw_table(values), st.booleans(), st.data())
def test_json(check_file, table, is_array, data):
    (header, *rows), options = table
    records = [dict(zip(map(str, header), row, strict=False)) for row in rows]
    text = json.dumps(records) if is_array else "\n".join(map(json.dumps, records))
    check_file("a.json", mutate_bytes(data.draw, text.encode()), options)


@fuzz_settings
@given(draw_table(values))
def test_dataframe(table):
    (header, *rows), options = table
    rows = [(row + [None] * len(header))[: len(header)] for row in rows]
    check_source(pd.DataFrame(rows, columns=list(map(str, header)), dtype=object), options)


@fuzz_settings
@given(draw_table(tokens, 1), st.sampled_from([encode_xlsx, encode_ods]), st.data())
def test_workbook(check_file, table, encode_fn, data):
    rows, options = table
    parts = encode_fn(rows)
    names = [name for name in parts if name.startswith(("content", "xl/work", "xl/sh", "xl/_"))]
    name = data.draw(st.sampled_from([None, *names]))
    if name is not None:
        parts[name] = mutate_bytes(data.draw, parts[name])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for part_name, part in parts.items():
            archive.writestr(zipfile.ZipInfo(part_name), part, zipfile.ZIP_DEFLATED)
    content = buffer.getvalue() if name else mutate_bytes(data.draw, buffer.getvalue())
    check_file("a.xlsx" if encode_fn is encode_xlsx else "a.ods", content, options)


@fuzz_settings
@given(st.sampled_from(SEEDS), st.data())
def test_parquet(check_file, seed, data):
    text, options = seed
    content = pd.read_csv(io.StringIO(text.replace(" ", "\n"))).to_parquet()
    check_file("a.parquet", mutate_bytes(data.draw, content), options)
