import pandas as pd
import pytest

from thurstone.io.delimited import parse_delimited


@pytest.mark.parametrize("row_index", [1, 99, 100, 299])
@pytest.mark.parametrize(
    "label", ["seven77", "exactly8", "exactly8 and more", "海海海", "0000000001"]
)
def test_long_field_in_a_column_of_short_fields_is_not_truncated(row_index, label):
    rows = [[f"{index % 7:03}", f"a long label {index % 3}"] for index in range(300)]
    rows[0] = ["first stimulus", "second"]
    rows[row_index][0] = label
    assert parse_delimited("\n".join(map(",".join, rows))).cells.tolist() == rows


@pytest.mark.parametrize("text", ['a, "b, c"\n d,e ', 'a   "b, c"\nd e', 'a,"b, c"\n  d,  e'])
def test_spaces_after_a_separator_are_ignored(text):
    assert parse_delimited(text).cells.tolist() == [["a", "b, c"], ["d", "e"]]


def test_extra_field_at_the_start_of_a_parser_chunk_is_reported():
    # The row count of a chunk is a power of two.
    row = ",".join("a" * 64) + "\n"
    with pytest.raises(pd.errors.ParserError, match="in line 16385, saw 65"):
        parse_delimited(row * 2**14 + "b," + row)
