"""A run's metrics, in metrics.jsonl and for TensorBoard."""

import json
import os
import time

from tensorboardX import SummaryWriter

from irnet_jax.training.checkpoints import Record
from irnet_jax.training.run_directory import RunDirectory
from irnet_jax.training.run_layout import METRICS_NAME, TENSORBOARD_DIRECTORY_NAME

FLUSH_INTERVAL_S = 30.0


class MetricsWriter:
    """Appends to `records`, which on resuming holds those of the checkpoint."""

    def __init__(self, directory: RunDirectory, records: list[Record]) -> None:
        self.records = records
        self._directory = directory
        self._summary_writer: SummaryWriter | None = None
        self._last_flush_time = time.monotonic()

    def append(self, record: Record) -> None:
        """Logs a record, and flushes if `FLUSH_INTERVAL_S` has passed since the last flush."""
        self.records.append(record)
        if not self._directory.is_first_host:
            return
        step = int(record["step"])
        if self._summary_writer is None:
            # purge_step hides what an interrupted run logged after its last checkpoint.
            log_directory = os.fspath(self._directory.path / TENSORBOARD_DIRECTORY_NAME)
            self._summary_writer = SummaryWriter(log_directory, purge_step=step)
        for name in record.keys() - {"step"}:
            self._summary_writer.add_scalar(name, record[name], step)
        if time.monotonic() - self._last_flush_time > FLUSH_INTERVAL_S:
            self.flush()

    def format_status(self) -> str:
        """Returns the latest step, loss and validation error, for a progress bar."""
        latest = self.records[-1]
        status = f"step {latest['step']}, loss {latest['loss']:.4f}"
        for record in reversed(self.records):
            if "validation_rms" in record:
                return f"{status}, validation RMS {record['validation_rms']:.4f}"
        return status

    def flush(self) -> None:
        """Writes metrics.jsonl and the TensorBoard log, then uploads the run's changes."""
        lines = "".join(f"{json.dumps(record)}\n" for record in self.records)
        self._directory.write_file(METRICS_NAME, lines.encode())
        if self._summary_writer:
            self._summary_writer.flush()
        self._directory.upload_changes()
        self._last_flush_time = time.monotonic()

    def close(self) -> None:
        """Flushes and closes the TensorBoard log."""
        if self._summary_writer:
            self._summary_writer.close()
