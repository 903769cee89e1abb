import json
import subprocess
import sys
from itertools import permutations

import pytest

SCRIPT = """
import atexit, sys
from thurstone import cli

def run():
    atexit.register(lambda: print(*sys.modules, file=sys.stderr))
    run_command()

run_command, cli.run = cli.run, run
cli.main()
"""


@pytest.mark.slow
def test_point_fit_imports_no_unused_library_and_runs_exit_handlers(tmp_path):
    path = tmp_path / "trials.csv"
    rows = [f"s{first},s{second},20,20" for first, second in permutations(range(12), 2)]
    path.write_text("\n".join(["first,second,first_wins,second_wins", *rows]))
    command = [sys.executable, "-c", SCRIPT, "scale", path, "--uncertainty", "none", "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    (group,) = json.loads(process.stdout)["groups"]
    assert group["ndl"]["estimate"] == pytest.approx(0)
    modules = set(process.stderr.split())
    assert "pandas" in modules
    assert not modules & {"jax", "pytest", "rich", "numpy.f2py.f2py2e", "unittest.mock"}
