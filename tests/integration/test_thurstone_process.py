import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-c", "from thurstone.cli import main; main()"]


@pytest.mark.slow
def test_process_prints_only_json_and_caches_in_the_user_directory(tmp_path):
    (tmp_path / "data.csv").write_text("group,winner,loser\ng,a,b\ng,b,a\nh,a,b\n")
    environment = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    process = subprocess.run(
        [*COMMAND, "scale", tmp_path / "data.csv", "--uncertainty", "none", "--json"],
        env=environment | {"XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        check=True,
    )
    assert (len(json.loads(process.stdout)["groups"]), process.stderr) == (2, b"")
    assert any((tmp_path / "thurstone").iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_on_standard_output_gives_one_message():
    with open("/dev/full", "wb") as full_device:
        process = subprocess.run([*COMMAND, "--help"], stdout=full_device, stderr=subprocess.PIPE)
    assert process.returncode == 2
    assert process.stderr == b"Error: the output is incomplete: No space left on device.\n"
