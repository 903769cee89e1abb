import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

LIST_FLAGS = ["--trial-lists", "lists", "--observers", 2, "--repeats", 1]


@pytest.fixture(autouse=True)
def change_to_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_images(directory, names):
    Path(directory).mkdir(exist_ok=True)
    for name in names:
        Image.new("L", (2, 2)).save(Path(directory, name))


def read_directory(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def test_plan_writes_figure_and_lists_and_can_be_rerun(run_command):
    arguments = ["plan", "--stimuli", 6, "--ndl", 2, "--width", 2, "--repeats", 2, "--studies", 20]
    arguments += [
        "--observers",
        "6,12",
        "--figure",
        "curve.svg",
        "--trial-lists",
        "lists",
        "--json",
    ]
    output = json.loads(run_command(*arguments)[1])
    assert len(output["trial_lists"]) == output["needed"][0]["observers"]
    first, second = map(pd.read_csv, output["trial_lists"][:2])
    assert list(first.columns) == ["trial_number", "left", "right"]
    assert list(Counter(map(frozenset, first[["left", "right"]].values)).values()) == [2] * 15
    assert not first.equals(second)
    assert "target" in Path("curve.svg").read_text()
    assert json.loads(run_command(*arguments)[1]) == output


def test_different_lists_are_replaced_only_with_force(run_command):
    assert run_command("plan", "--stimuli", 4, *LIST_FLAGS, "--observers", 3)[0] == 0
    Path("lists/observer-004.csv").write_text("a participant's results")
    original = read_directory("lists")
    for flags in (["--observers", 3, "--seed", 1], ["--observers", 2]):
        assert "--force" in run_command("plan", "--stimuli", 4, *LIST_FLAGS, *flags)[2]
        assert read_directory("lists") == original
    assert run_command("plan", "--stimuli", 4, *LIST_FLAGS, "--seed", 1, "--force")[0] == 0
    replaced = read_directory("lists")
    assert sorted(replaced) == ["observer-001.csv", "observer-002.csv", "observer-004.csv"]
    assert replaced["observer-001.csv"] != original["observer-001.csv"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--figure images/a.png", "is an input"),
        ("--figure images/a.png --force", "is an input"),
        ("--figure photo.png", "--force"),
    ],
)
def test_figure_replaces_neither_stimulus_nor_unrelated_file(run_command, flags, message):
    create_images("images", ["a.png", "b.png"])
    create_images(".", ["photo.png"])
    original = Path("photo.png").read_bytes()
    errors = run_command("plan", "--stimuli", "images", "--ndl", 1, "--width", 1, *flags.split())[2]
    assert message in errors
    assert Path("photo.png").read_bytes() == Path("images/a.png").read_bytes() == original


def test_psychopy_lists_hold_usable_paths_that_are_not_formulas(run_command):
    names = ["-1ev.png", "+1ev.png", "=café.png", "@a.png", "0ev.png"]
    create_images(".", names)
    assert run_command("plan", "--stimuli", ".", *LIST_FLAGS)[0] == 0
    # PsychoPy reads conditions files this way.
    table = pd.read_csv("lists/observer-001.csv", encoding="utf-8-sig")
    cells = {*table["left"], *table["right"]}
    assert {Path(cell).resolve(strict=True).name for cell in cells} == set(names)
    assert {cell[0] for cell in cells} == {".", "0"}


def test_jspsych_lists_name_the_images(run_command):
    create_images("images", ["a.png", "b.JPG"])
    Path("images/notes.txt").touch()
    assert run_command("plan", "--stimuli", "images", *LIST_FLAGS, "--lists-for", "jspsych")[0] == 0
    (trial,) = json.loads(Path("lists/observer-001.json").read_text())
    assert {trial["left"], trial["right"]} == {"images/a.png", "images/b.JPG"}
    assert trial["trial"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "needs pilot data, or both --stimuli and --ndl"),
        ("--stimuli 5 --ndl 2", "needs --width"),
        ("--stimuli 5 --ndl nan --width 1", "--ndl must be a number in [0, 50]"),
        ("--stimuli 5 --ndl 2 --versus 3 --power 80", "--power must be a number in (0, 1)"),
        ("--stimuli 5 --ndl 2 --versus 3 --width 1", "--width is for one NDL"),
        ("--stimuli 5 --ndl 2 --width 1 --power 0.9", "--power needs two NDLs"),
        ("--stimuli 5 --ndl 2 --width 1 --pairs 3", "--pairs must be an integer in [4, 10]"),
        ("--stimuli 5 --ndl 2 --width 1 --repeats two", "--repeats must be integers"),
        ("--stimuli 5 --ndl 2 --width 1 --observers ,", "--observers must list"),
        ("--stimuli 200 --ndl 2 --observers 100", "fewer pairs"),
        ("--stimuli 5 --ndl 2 --width 1 --group a", "--group applies to pilot data"),
        ("--stimuli 5 --ndl 2 --width 1 --min-rt 400", "--min-rt applies to a data file"),
        ("--stimuli 5 --ndl 2 --width 1 --lists-for jspsych", "--lists-for needs --trial-lists"),
        ("--stimuli 5 --ndl 2 --width 1 --force", "--force needs"),
        ("--stimuli 5 --trial-lists l --observers 2 --repeats 1 --spread 1", "and --ndl"),
        ("--stimuli 5 --trial-lists l --observers 2 --repeats 1 --studies 50", "and --ndl"),
        ("--stimuli 5 --trial-lists l --observers 2,4 --repeats 1", "one number each"),
        ("--stimuli 5 --trial-lists pilot.csv/l --observers 2 --repeats 1", "not a writable"),
        ("pilot.csv --width 1 --stimuli 2", "--stimuli only names"),
        ("pilot.csv --width 1 --ndl 2", "A pilot determines --ndl"),
        ("pilot.csv --width 1 --group b", "Name one or two with --group"),
    ],
)
def test_invalid_or_ineffective_flag_is_named(run_command, arguments, message):
    Path("pilot.csv").write_text("first,second,first_wins,second_wins\na,b,6,4\n")
    status, _, errors = run_command("plan", *arguments.split())
    assert (status, message in errors) == (2, True), errors
