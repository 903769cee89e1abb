"""A run's metrics, and copies of its weights at earlier checkpoints."""

import json
import shutil
from pathlib import Path

from irnet_jax.networks import weights


def read_records(run: Path) -> list[dict[str, float]]:
    """Returns the lines of the run's metrics.jsonl."""
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def snapshot_weights(run: Path) -> None:
    """Copies the run's weights file to `kept/`, unless it is absent or already there."""
    latest = run / weights.FILE_NAME
    if not latest.exists():
        return
    snapshot = run / "kept" / str(latest.stat().st_mtime_ns)
    if not snapshot.exists():
        snapshot.parent.mkdir(exist_ok=True)
        shutil.copy(latest, snapshot)


def list_snapshots(run: Path) -> list[Path]:
    """Returns the copies from `snapshot_weights`, oldest first."""
    return sorted((run / "kept").iterdir())
