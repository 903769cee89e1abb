import io
import json

import pandas as pd
import pytest

import thurstone
from thurstone.io import files

EXPECTED_WINS = {("café", "001"): 2, ("001", "café"): 1, ("NA", "001"): 1}
TRIALS = "left,right,choice\ncafé,001,café\n001,café,café\ncafé,001,001\nNA,001,NA\n"


@pytest.mark.parametrize(
    "content",
    [
        TRIALS.replace(",", ";"),
        TRIALS.replace(",", " , ").replace("\n", "\r\n"),
        TRIALS.replace("\n", "\r"),
        TRIALS.encode("utf-8-sig"),
        "Study 1: gloss, May\n\n" + TRIALS.replace("\n", "\n,,\n\n"),
        TRIALS.replace("left,right,choice", "LEFT,Right,Choice").replace(",NA\n", ",na\n"),
        TRIALS.replace("café,001,001", "\ufeffleft,right,choice\ncafe\u0301,001,001"),
        "choice,right,left\ncafé,001,café\ncafé,café,001\n001,001,café\nNA,001,NA",
    ],
)
def test_delimited_variants_give_the_same_wins(read_text, count_wins, content):
    assert count_wins(read_text(content)) == EXPECTED_WINS


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("cp1252", "café"), ("cp1251", "море"), ("utf-16", "海"), ("utf-16-le", "sea"), ("gbk", "海")],
)
def test_other_encodings_need_the_encoding_argument(read_text, encoding, label):
    content = f"winner\tloser\r\n{label}\tx\r\n".encode(encoding)
    with pytest.raises(thurstone.InputError, match="encoding='utf-16' for Excel's Unicode Text"):
        read_text(content)
    assert set(read_text(content, encoding=encoding).labels) == {label, "x"}


@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_mixed_encodings_never_split_a_label(read_text, encoding):
    content = "winner,loser\ncafé,x\n".encode() + "x,café\n".encode("cp1252")
    with pytest.raises(thurstone.InputError, match="encoding"):
        read_text(content, encoding=encoding)


def test_utf8_is_never_taken_for_another_encoding(read_text, count_wins):
    data = read_text(",口憨窗丹,café\n口憨窗丹,0.5,0.25\ncafé,0.75,0.5", winner="rows", trials=4)
    assert count_wins(data) == {("口憨窗丹", "café"): 1, ("café", "口憨窗丹"): 3}


@pytest.mark.parametrize(
    ("name", "write_fn"),
    [
        ("a.parquet", pd.DataFrame.to_parquet),
        ("a.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("a.json", lambda frame, path: frame.to_json(path, orient="records")),
    ],
)
def test_each_format_gives_the_same_wins(tmp_path, count_wins, name, write_fn):
    write_fn(pd.read_csv(io.StringIO(TRIALS), dtype=str, keep_default_na=False), tmp_path / name)
    assert count_wins(thurstone.read(tmp_path / name)) == EXPECTED_WINS


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (b"\x89PNG\0\0\x81", {}, "not text"),
        pytest.param(TRIALS * 30 + "x,y,x,z", {}, "3 fields in line 151", id="ragged"),
        (TRIALS, {"encoding": "klingon"}, "must name a text encoding"),
        (TRIALS, {"encoding": "base64"}, "must name a text encoding"),
        (TRIALS, {"name": "data.xlsx"}, "spreadsheet"),
        (TRIALS, {"name": "data.parquet"}, "cannot be parsed"),
        ('{"winner": "x", "loser": "y"}\n{oops', {"name": "data.jsonl"}, "Line 2"),
        ('[{"winner": "\\ud800", "loser": "y"}]', {"name": "data.json"}, "not a valid character"),
        pytest.param("[" * 10**6, {"name": "data.json"}, "nested too deeply", id="deep-array"),
        pytest.param('{"a":' * 10**6, {"name": "a.jsonl"}, "nested too deeply", id="deep-object"),
        pytest.param("a," * 200_000, {}, "200,001 columns", id="too-wide"),
        pytest.param("a," * 9_000 + "\n" * 9_000, {}, "nearly all of them empty", id="sparse-csv"),
        pytest.param(
            json.dumps([{index: 1} for index in range(9_000)]),
            {"name": "data.json"},
            "nearly all of them empty",
            id="sparse-json",
        ),
    ],
)
def test_unreadable_file_names_its_cause(read_text, content, options, message):
    with pytest.raises(thurstone.InputError, match=message):
        read_text(content, **options)


def test_file_past_the_size_limit_is_refused(read_text, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    with pytest.raises(thurstone.InputError, match="larger than the limit"):
        read_text(TRIALS)
