import pandas as pd
import pytest

import thurstone
from irnet_jax import IRNetError
from irnet_jax.evaluation.human_data import read_human_data

EXPECTED = pd.DataFrame({"observer": ["s1", "s2"], "stimulus": ["a", "b"], "match": [0.25, 1.5]})


def read_text(tmp_path, text, **options):
    (tmp_path / "data.csv").write_text(text, encoding=options.get("encoding", "utf-8"))
    return read_human_data(tmp_path / "data.csv", **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("observer,stimulus,match\ns1,a,0.25\ns2,b,1.500\n", {}),
        ("Study 1\n\nParticipant ID;Image;Match\nS1;a;0,25\n;;\ns2;b;1,500\ns2;c;NA\n", {}),
        (
            "subject\tstimulus\tmatch\ns1\ta\t.25\nsubject\tstimulus\tmatch\ns2\tb\t1.5\n",
            {"encoding": "utf-16"},
        ),
        (
            "who,what,value\ns1,a,0.25\ns2,b,1.5\n",
            {"observer": "who", "stimulus": "what", "match": "value"},
        ),
    ],
)
def test_matches_are_read_as_users_save_them(text, options, tmp_path):
    assert read_text(tmp_path, text, **options).to_dict("list") == EXPECTED.to_dict("list")


def test_tables_without_an_observer_column_are_one_observer_each():
    matches = read_human_data([EXPECTED.drop(columns="observer")] * 2)
    assert matches["observer"].tolist() == ["table 1"] * 2 + ["table 2"] * 2


def test_choices_with_a_rating_column_are_read_as_choices(tmp_path):
    data = read_text(tmp_path, "left,right,choice,rating\na,b,a,3\nb,a,a,2\n")
    assert isinstance(data, thurstone.Comparisons)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("stimulus,match\na,0.2\nb,light\n", {}, "Row 3: the match 'light' is not a number"),
        ("stimulus;match\na;950.5\nb;1,200\n", {}, "thousands or decimals"),
        ("observer,stimulus,match\ns1,a,0.2\n,b,0.3\n", {}, "has no observer"),
        ("stimulus,match\na,NA\n", {}, "no matches"),
        ("stimulus,match\na,1\n", {"winner": "first"}, "winner applies only to choices"),
        ("stimulus,match\na,1\n", {"match": "value"}, "A table of matches needs"),
        ("stimulus,s1,s2\na,0.1,0.2\nb,0.3,0.4\nc,0.3,0.4\n", {}, "A table of matches needs"),
    ],
)
def test_invalid_table_gives_its_cause(text, options, message, tmp_path):
    with pytest.raises(IRNetError, match=message):
        read_text(tmp_path, text, **options)
