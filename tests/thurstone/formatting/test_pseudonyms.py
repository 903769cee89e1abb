import pandas as pd
import pytest

import thurstone
from thurstone.formatting.pseudonyms import Pseudonyms

PROLIFIC_ID = "5f3a9c0d1e2b4a6978c1d2e3"


def build_table(**columns):
    return pd.DataFrame({"first": "a", "second": "b", "first_wins": 3, "second_wins": 1} | columns)


def pseudonymize(data):
    return Pseudonyms(data).apply(data)


def test_pseudonyms_do_not_change_when_an_observer_is_excluded():
    data = thurstone.read(build_table(observer=["cy", "al", "bo"]))
    screened = pseudonymize(data.screen(exclude=["bo"]))
    assert Pseudonyms(data).by_observer == {"al": "anon1", "bo": "anon2", "cy": "anon3"}
    assert (screened.observers, screened.excluded[0].observer) == (("anon1", "anon3"), "anon2")


@pytest.mark.parametrize(
    ("observers", "groups", "expected"),
    [
        (["al", "bo"], ["al_day1", "bo_day1"], ("anon1_day1", "anon2_day1")),
        (["1", "2", "1", "2"], ["1", "1", "2", "2"], ("1", "2")),
        (["1", "1"], ["block 1", "block 2"], ("block 1", "block 2")),
        (["ar", "al"], ["large", "small"], ("large", "small")),
        (["", ""], [f"{PROLIFIC_ID}_task", "x / al@example.org"], ("anon1_task", "x / anon2")),
    ],
)
def test_group_is_renamed_only_if_it_is_named_after_a_person(observers, groups, expected):
    data = thurstone.read(build_table(observer=observers, group=groups))
    assert pseudonymize(data).group_names == expected


@pytest.mark.parametrize(
    ("file_name", "observers", "expected"),
    [
        ("study12.csv", ["1", "2"], "study12.csv"),
        ("Al_and_bo.csv", ["al", "bo"], "file 1"),
        ("smith.csv", ["1"], "file 1"),
        (f"{PROLIFIC_ID}.csv", [""], "file 1"),
    ],
)
def test_file_name_is_kept_only_if_it_identifies_nobody(tmp_path, file_name, observers, expected):
    build_table(observer=observers).to_csv(tmp_path / file_name, index=False)
    (report,) = pseudonymize(thurstone.read(tmp_path / file_name)).read_reports
    assert report.source_name == expected
