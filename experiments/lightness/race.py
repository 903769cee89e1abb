"""Measures the time that the `compact` preset takes to reach a median RMS of 0.063 from scratch.

    irnet render results/scenes --count 11000 --samples 8
    python -m experiments.lightness.race results/scenes results/race

Times the whole `irnet train` process with an empty compilation cache. Flags go to `irnet train`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments.lightness.run_history import read_records, snapshot_weights

TARGET_RMS = 0.063
POLL_INTERVAL_S = 0.2


def measure_time_to_accuracy(run: Path, flags: Sequence[str]) -> dict[str, Any]:
    """Returns the seconds to the first checkpoint within `TARGET_RMS`, if any, and the curve."""
    if run.exists():
        raise SystemExit(f"{run} exists, but the run must start from scratch.")
    command = [sys.executable, "-m", "irnet_jax", "train", str(run), "--validation-count", "500"]
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache_directory}
        start_time = time.perf_counter()
        process = subprocess.Popen([*command, *flags], env=environment)
        while process.poll() is None:
            time.sleep(POLL_INTERVAL_S)
            snapshot_weights(run)
        total_seconds = time.perf_counter() - start_time
    if process.returncode:
        raise SystemExit(process.returncode)
    snapshot_weights(run)

    records = read_records(run)
    # The run's own clock excludes start-up and exit, so both are added to every time.
    overhead = total_seconds - records[-1]["seconds"]
    curve = [
        (round(record["seconds"] + overhead), record["images"], round(record["validation_rms"], 4))
        for record in records
        if "validation_rms" in record
    ]
    seconds = next((seconds for seconds, _, error in curve if error <= TARGET_RMS), None)
    return {"flags": list(flags), "seconds_to_target": seconds, "seconds_images_rms": curve}


if __name__ == "__main__":
    store, run_directory, *train_flags = sys.argv[1:]
    print(
        json.dumps(measure_time_to_accuracy(Path(run_directory), ["--data", store, *train_flags]))
    )
