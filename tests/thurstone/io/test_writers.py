import csv
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import thurstone
from thurstone.io.formulas import escape_formula, is_formula, unescape_formula
from thurstone.io.outputs import EXPORT_TABLE, check_output
from thurstone.io.writers import format_delimited, write_tables

FORMULAS = ["-1ev", "+1ev", "=1+1", "@home", "-", "-1-2"]
OTHER_LABELS = ["'-1ev", "''=x", "'tis", "-3", "001", "NA", "None", 'a,"b";c', "two\nlines", "海"]


@settings(derandomize=True, database=None, max_examples=300)
@given(st.text("'=+-@\t\r 1.a", max_size=5))
def test_escaping_is_reversible_and_leaves_no_formula(text):
    escaped = escape_formula(text)
    assert unescape_formula(escaped) == text
    assert not is_formula(escaped)


def test_delimited_text_escapes_formulas_but_not_numbers():
    table = pd.DataFrame({"label": [*FORMULAS, "-3"], "value": -0.5})
    _, *rows = csv.reader(io.StringIO(format_delimited(table)))
    assert rows == [[label, "-0.5"] for label in [*(f"'{text}" for text in FORMULAS), "-3"]]


@pytest.mark.parametrize("suffix", EXPORT_TABLE.suffixes)
def test_written_table_reads_back_with_the_same_names(tmp_path, suffix):
    names = FORMULAS + OTHER_LABELS
    table = pd.DataFrame({"observer": names, "group": names, "left": names, "right": names[::-1]})
    output = check_output(tmp_path / f"trials{suffix}", EXPORT_TABLE)
    write_tables(output, {"trials": table.assign(left_chosen=1)})
    data = thurstone.read(output.path)
    assert data.labels == data.observers == data.group_names == tuple(sorted(names))
    assert list(data.table()["first"]) == names
