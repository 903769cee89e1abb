import pytest

import thurstone

EXPECTED_WINS = {("café", "001"): 2, ("001", "café"): 1, ("NA", "001"): 1}


@pytest.mark.parametrize(
    ("text", "winner"),
    [
        (",café,001,NA\ncafé,,2,\n001,1,,0\nNA,,1,", "rows"),
        (",NA,001,café,notes\ncafé,0,1,-,ok\n001,1,-,2,\nNA,-,0,0,", "columns"),
        ('"café" "X001" "NA."\n"café" 0 2 0\n"001" 1 0 0\n"NA" 0 1 0', "rows"),
        ("café,001,NA,stimulus\n0,2,0,café\n1,0,0,001\n0,1,0,NA", "rows"),
        ("café,001,NA,\n0,0,0,NA\n0,1,0,café\n2,0,1,001", "columns"),
    ],
)
def test_each_form_gives_the_same_wins(read_text, count_wins, text, winner):
    assert count_wins(read_text(text, winner=winner)) == EXPECTED_WINS


def test_bare_numbers_get_numbered_stimuli(read_text, count_wins):
    assert count_wins(read_text("0,3\n1,0", winner="rows")) == {("1", "2"): 3, ("2", "1"): 1}


@pytest.mark.parametrize("cell", ["0,75", "75%", "75", "0.75"])
def test_one_triangle_of_proportions_becomes_counts(read_text, count_wins, cell):
    data = read_text(f";x;y\nx;;{cell}\ny;;", winner="rows", trials=20)
    assert count_wins(data) == {("x", "y"): 15, ("y", "x"): 5}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (",x,y\nx,0,3\ny,1,0", {}, "winner='rows'"),
        (",x,y\nx,0.5,0.5\ny,0.5,0.5", {"winner": "rows"}, "trials='N'"),
        (",x,y\nx,,0.7\ny,0.3,", {"winner": "rows"}, "trials='N'"),
        (",x,y\nx,0,7\ny,3,0", {"winner": "rows", "trials": 10}, "do not add up"),
        (",x,y,\nx,0,1,1\ny,1,0,1\n,1,1,0", {"winner": "rows"}, "a row has no label"),
        ("x,x,y\nx,x,y\ny,1,0", {"winner": "rows"}, "Row 2: 'y' is not a count"),
        (",x,y\nx,0,7\ny,,0", {"winner": "rows"}, "only one of the two cells"),
        (",x,y,z,sum\nx,0,3,1,4\ny,1,0,1,2\nz,1,1,0,2", {"winner": "rows"}, "'sum' heads only"),
    ],
)
def test_ambiguous_or_invalid_matrix_names_its_cause(read_text, text, options, message):
    with pytest.raises(thurstone.InputError, match=message):
        read_text(text, **options)
