import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from irnet_jax.cli import app

REFLECTANCE = np.kron([[0.2, 0.6], [0.6, 0.2]], np.ones((16, 16))).astype(np.float32)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """A working directory that holds one image with its ground truth."""
    monkeypatch.chdir(tmp_path)
    Path("pairs").mkdir()
    np.save("pairs/a.npy", 3 * REFLECTANCE)
    np.save("pairs/a_reflectance.npy", REFLECTANCE)


def run_command(command_line, *, expected_status=0):
    result = CliRunner().invoke(app, shlex.split(command_line), catch_exceptions=False)
    assert result.exit_code == expected_status, result.output
    return result


def test_evaluate_prints_errors_and_decoding():
    summary = json.loads(run_command("evaluate constant --data pairs --json").stdout)
    assert summary["mean_rms"] == pytest.approx(np.sqrt((0.3**2 + 0.1**2) / 2), rel=1e-5)
    assert summary["median_si_mse"] == pytest.approx(0.2**2, rel=1e-5)
    text = run_command("evaluate constant --data pairs").stdout
    assert "1 image file: 32-bit float grey, taken as linear" in text
    assert "scale-invariant MSE      0.0400  0.0400  needs 6 images" in text


def test_predict_writes_array_and_preview_and_can_be_rerun():
    for _ in range(2):
        result = run_command("predict pairs/a.npy --model luminance --out results")
    assert result.stdout.splitlines() == [
        "Model: luminance",
        "pairs/a.npy (32-bit float grey, taken as linear) -> "
        "results/a_reflectance.npy, results/a_view.png, "
        "results/a_albedo.png, results/a_shading.png",
    ]
    expected = np.where(REFLECTANCE > 0.4, 0.9, 0.1)
    np.testing.assert_allclose(np.load("results/a_reflectance.npy"), expected, rtol=1e-5)
    with Image.open("results/a_view.png") as preview:
        assert preview.width > 3 * 256


def test_predict_replaces_ground_truth_only_with_force():
    command_line = "predict pairs/a.npy --model constant --out pairs"
    assert "--force" in run_command(command_line, expected_status=2).stderr
    np.testing.assert_array_equal(np.load("pairs/a_reflectance.npy"), REFLECTANCE)
    run_command(f"{command_line} --force")
    assert (np.load("pairs/a_reflectance.npy") == 0.5).all()


def test_predict_json_lists_failed_and_completed_files():
    command_line = "predict missing.png pairs/a.npy --model numpy:sqrt --out results --json"
    result = run_command(command_line, expected_status=2)
    failed, completed = json.loads(result.stdout)["files"]
    assert result.stderr == f"Error: {failed['error']}\n"
    assert "missing.png" in failed["error"]
    np.testing.assert_allclose(np.load(completed["output_paths"][0]), np.sqrt(3 * REFLECTANCE))


def test_thouless_prints_ratios_and_replaces_only_its_own_figure():
    Path("matches.svg").write_text("a drawing")
    command_line = "thouless luminance --size 64 --condition no-shadow --figure matches.svg"
    assert "--force" in run_command(command_line, expected_status=2).stderr
    assert Path("matches.svg").read_text() == "a drawing"
    summary = json.loads(run_command(f"{command_line} --force --json").stdout)
    assert summary["condition"] == "no-shadow"
    assert list(summary["ratios"].values()) == pytest.approx([0, 0, 0], abs=0.02)
    assert "match reflectance" in Path("matches.svg").read_text()
    assert run_command(command_line).stdout.count("7 of 7") == 3


def test_thouless_averages_over_random_scenes():
    command_line = "thouless numpy:log --random 2 --probe two-rooms --size 64 --figure ratios.svg"
    (summary,) = json.loads(run_command(f"{command_line} --json").stdout)["summary"]
    assert (summary["probe"], summary["n_measured"]) == ("two-rooms", 2)
    assert summary["ratio"] == pytest.approx(0, abs=0.02)
    assert "Thouless ratio" in Path("ratios.svg").read_text()


def test_illusions_prints_effects_and_scores():
    command_line = "illusions highpass luminance --set murray2020"
    lines = run_command(f"{command_line} --figure grid.svg").stdout.splitlines()
    rows = [line.split() for line in lines]
    assert ["illusion", "people", "highpass", "luminance"] in rows
    assert ["luminance", "murray2020", "0", "of", "8", "[0.00,", "0.37]", "undefined"] in rows
    assert "koffka_adelson" in Path("grid.svg").read_text()
    summary = json.loads(run_command(f"{command_line} --json").stdout)
    effect = next(row["effect"] for row in summary["effects"] if row["illusion"] == "white")
    assert ["white", "0.95", f"{effect:+.2f}", "+0.00"] in rows


def test_observe_writes_trials_and_stimuli_and_can_be_rerun():
    command_line = "observe numpy:sqrt --size 64 --repeats 25 --out study"
    text = run_command(command_line).stdout
    assert "Simulated observer: numpy:sqrt, noise 0.2" in text
    assert "NDL" in text
    first_trials = pd.read_csv("study/simulated_trials.csv")
    assert list(first_trials.first_wins + first_trials.second_wins) == [25] * 28
    labels = {*first_trials["first"], *first_trials["second"]}
    assert {path.stem for path in Path("study/stimuli").glob("*.png")} == labels

    summary = json.loads(run_command(f"{command_line} --seed 1 --json").stdout)
    second_trials = pd.read_csv("study/simulated_trials.csv")
    assert summary["trials"] == second_trials.to_dict(orient="records")
    assert not second_trials.equals(first_trials)

    Path("study/simulated_trials.csv").write_text("edited")
    assert "--force" in run_command(command_line, expected_status=2).stderr
    assert Path("study/simulated_trials.csv").read_text() == "edited"


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("observe odog --out o --repeats 0", "--repeats must be an integer in [1, 10000], got 0."),
        ("thouless odog --size 8", "--size must be an integer in [32, 2048], got 8."),
        ("thouless odog --force", "--force applies only with --figure."),
        ("evaluate odog --data pairs --split test", "--split applies only to a store"),
        ("evaluate odog --data scenes --encoding srgb", "--encoding applies only to image files"),
        ("illusions odog irnet --network numpy:sqrt", "--network applies only to your own"),
        ("thouless odog --seed 1", "--seed has no effect without --random."),
        ("thouless odog --random 1", "--random must be an integer in [2, 10000], got 1."),
        ("thouless odog --probe cube", "--probe must be one of cubes, wall-shadow"),
        ("thouless odog --references 0.1,2", "--references must be"),
        ("explain odog pairs/a.npy", "either --mask or --box"),
        ("predict pairs --model odog --format exr --out o --json", "--format applies only"),
        ("compare odog --data a.csv --stimuli pairs", "pairs has no masks"),
        ("evaluate odog --data missing", "missing"),
    ],
)
def test_invalid_input_gives_one_message_that_names_the_flag(command_line, message):
    result = run_command(command_line, expected_status=2)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert message in result.stderr
