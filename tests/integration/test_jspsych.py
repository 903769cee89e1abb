"""An exported trial list runs in jsPsych, whose output `thurstone.read` understands."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import thurstone
from thurstone.study.trial_lists import write_trial_lists

PACKAGE_DIRECTORY = Path(__file__).with_name("jspsych")


@pytest.mark.slow
def test_trial_list_runs_in_jspsych_and_its_output_is_read_back(tmp_path):
    if not shutil.which("node") or not (PACKAGE_DIRECTORY / "node_modules").is_dir():
        pytest.skip(f"jsPsych is not installed: run `npm ci` in {PACKAGE_DIRECTORY}")
    names = ["-1ev.png", 'a "b", c.png', "d.png", "é.png"]
    lists = write_trial_lists(tmp_path, names, observers=1, repeats=3, list_format="jspsych")
    outputs = [tmp_path / "data.csv", tmp_path / "data.json"]
    command = ["node", PACKAGE_DIRECTORY / "run.js", lists.paths[0], *outputs]
    subprocess.run(command, check=True, timeout=120)
    for output in outputs:
        data = thurstone.read(output, winner="second")
        assert data.labels == tuple(names)
        np.testing.assert_array_equal(data.wins().toarray(), 3 * np.tri(4, k=-1))
