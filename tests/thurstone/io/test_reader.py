import numpy as np
import pandas as pd
import pytest

import thurstone

TRIALS = "left,right,choice,who,set,ms,k\nx,y,x,ann,s,900,2\ny,x,x,bo,s,800,5\nx,z,z,bo,t,700,1\n"
# Each layout, with the arguments that it needs.
LAYOUTS = {
    "labels": (TRIALS, {}),
    "sides": ("a,b,choice,who,set,ms,k\nx,y,a,ann,s,900,2\nx,y,b,bo,t,800,5", {}),
    "counts": ("a,b,a_wins,b_wins,who,set,ms,k\nx,y,3,1,ann,s,900,2\nx,z,2,2,bo,t,800,5", {}),
    "ranked": ("winner,loser,who,set,ms,k\nx,y,ann,s,900,2\ny,z,bo,t,800,5", {}),
    "wide": ("x:y,x:z,who,set,ms,k\nx,z,ann,s,900,2\ny,x,bo,t,800,5", {}),
    "matrix": (",x,y,who,set\nx,0,3,ann,s\ny,1,0,bo,t", {"winner": "columns"}),
}
ARGUMENTS = [
    {"choice": "who"},
    {"observer": "who"},
    {"by": "set"},
    {"winner": "second"},
    {"winner": "rows"},
    {"keys": ("b", "a")},
    {"trials": 50},
    {"count": "k"},
    {"response_time": "ms"},
    {"sheet": "main"},
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("argument", ARGUMENTS, ids=str)
def test_each_argument_changes_the_result_or_raises(read_text, layout, argument):
    text, required = LAYOUTS[layout]
    baseline = read_text(text, **required)
    try:
        data = read_text(text, **required | argument)
    except thurstone.InputError:
        return
    has_new_times = data.response_ms is not None and baseline.response_ms is None
    assert has_new_times or not data.table().equals(baseline.table())


@pytest.mark.parametrize("argument", [{"encoding": "cp1252"}, {"sheet": "main"}])
def test_file_arguments_are_refused_for_a_dataframe(argument):
    with pytest.raises(thurstone.InputError, match="has no effect on table 1") as error:
        thurstone.read(pd.DataFrame({"winner": ["x"], "loser": ["y"]}), **argument)
    assert error.value.parameter in argument


def test_dataframes_and_arrays_are_read(count_wins):
    frame = pd.DataFrame({"left": ["NA", "001"], "right": ["001", "NA"], "choice": "NA"})
    data = thurstone.read(frame)
    assert count_wins(data) == count_wins(thurstone.read(data.table())) == {("NA", "001"): 2}
    square = np.array([[0, 3], [1, 0]])
    assert count_wins(thurstone.read(square, winner="rows")) == {("0", "1"): 3, ("1", "0"): 1}
    labelled = pd.DataFrame(square, list("ab"), list("ab"))
    assert count_wins(thurstone.read(labelled, winner="columns")) == {("b", "a"): 3, ("a", "b"): 1}


def test_psychopy_export_keeps_only_its_trials(read_text, count_wins):
    data = read_text(
        "left_img,right_img,left_img.started,right_img.started,"
        "welcome.keys,resp.keys,resp.rt,participant,\n"
        ",,,,space,,,p1,\n"
        "x,y,3.1,3.1,,left,0.8,p1,\n"
        "y,x,5.2,5.2,,None,,p1,\n"
        "y,x,7.7,7.7,,right,1.25,p1,\n"
    )
    assert (count_wins(data), data.observers) == ({("x", "y"): 2}, ("p1",))
    assert list(data.response_ms) == [800, 1250]
    (report,) = data.read_reports
    assert (report.response_time_column, report.response_time_unit) == ("resp.rt", "s")
    assert "Used 2 rows; left out 1 without stimuli; left out 1 without an answer" in str(report)


def test_jspsych_export_keeps_only_its_trials(read_text, count_wins):
    data = read_text(
        '[{"trial_type": "survey", "response": {"age": 30}, "rt": 9000},'
        '{"stimulus_left": "1.10", "stimulus_right": 1.1, "response": 1, "rt": 950},'
        '{"stimulus_left": "1.10", "stimulus_right": 1.1, "response": null}]',
        "data.json",
        winner="second",
    )
    assert (count_wins(data), list(data.response_ms)) == ({("1.1", "1.10"): 1}, [950])


def test_each_file_is_an_observer_or_a_group(tmp_path):
    paths = [tmp_path / "ann.csv", tmp_path / "bo.csv"]
    for path in paths:
        path.write_text(TRIALS)
    assert thurstone.read(paths).observers == ("ann", "bo")
    assert [group.name for group in thurstone.read(paths, by="file").groups()] == ["ann", "bo"]
    with pytest.raises(thurstone.InputError, match="twice"):
        thurstone.read([paths[0], paths[0]])


@pytest.mark.parametrize("variant", ["Sea", "sea.", "ｓｅａ"])
def test_spelling_variants_need_the_letter_case_argument(read_text, count_wins, variant):
    text = f"winner,loser\nsea,sky\nsea,sky\n{variant},sky"
    with pytest.raises(thurstone.InputError, match="letter_case"):
        read_text(text)
    assert count_wins(read_text(text, letter_case="ignore")) == {("sea", "sky"): 3}
    distinct = count_wins(read_text(text, letter_case="keep"))
    assert distinct == {("sea", "sky"): 2, (variant, "sky"): 1}


def test_report_names_a_file_without_its_directory(read_text):
    assert read_text(TRIALS, "trials.csv").reading[0].startswith("trials.csv: ")
