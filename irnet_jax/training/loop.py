"""A whole run: start or resume, then step, log, validate, checkpoint and stop on schedule."""

import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from irnet_jax.errors import IRNetError, TrainingStopped
from irnet_jax.networks.registry import NetworkFactory
from irnet_jax.training.artifacts import write_artifacts
from irnet_jax.training.checkpoints import Checkpoint, Checkpoints, Record
from irnet_jax.training.config import TrainConfig
from irnet_jax.training.initialization import RunStart, create_new_run, resume_run
from irnet_jax.training.input_pipeline import InputPipeline
from irnet_jax.training.metrics_writer import MetricsWriter
from irnet_jax.training.preemption import StopMonitor, monitor_signals
from irnet_jax.training.run_directory import RunDirectory
from irnet_jax.training.schedule import StepSchedule, create_schedule
from irnet_jax.training.stepper import Stepper
from irnet_jax.training.validation import Preview, Validator
from renders import progress

CheckpointCallback = Callable[[Any, Record], None]


def train(
    run: str | os.PathLike[str],
    config: TrainConfig,
    *,
    network: NetworkFactory | None = None,
    on_checkpoint: CheckpointCallback | None = None,
    show_progress: bool = False,
) -> list[Record]:
    """Trains on all of JAX's devices in the directory `run`, and resumes a run that is there.

    Args:
        run: A path, or a `file://`, `gs://` or `s3://` URL.
        config: The settings, from `configure`.
        network: Creates your own NNX module when called with `rngs=`.
        on_checkpoint: Called with the network and its latest metrics after each checkpoint.
        show_progress: Report progress on standard error.

    Returns:
        The lines of the run's metrics.jsonl.

    Raises:
        IRNetError: The directory holds other files, a run with other settings or no intact
            checkpoint, or is in use; or a checkpoint cannot be saved.
        TrainingStopped: After SIGTERM or Ctrl-C, once a checkpoint is saved; or on a non-finite
            loss, with the last good checkpoint kept.

    Example:
        >>> records = train("run", configure(data="scenes", steps=300))
        >>> records[-1]["step"]
        300
    """
    start_time = time.monotonic()
    if network:
        config = dataclasses.replace(config, network=getattr(network, "__qualname__", "custom"))
    mesh = Mesh(np.array(jax.devices()), "batch")
    replicated_sharding = NamedSharding(mesh, PartitionSpec())
    batch_sharding = NamedSharding(mesh, PartitionSpec("batch"))
    pipeline = InputPipeline(config, batch_sharding, show_progress=show_progress)
    schedule = create_schedule(config, pipeline.sampler, pipeline.image_size)
    arguments = (config, network, pipeline.store_settings, replicated_sharding)

    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(contextlib.closing(RunDirectory(run)))
        # A new run's settings and weights are checked before its directory is created.
        start = None if directory.read_manifest() else create_new_run(*arguments)
        stack.enter_context(directory.acquire_lock())
        stored = directory.claim(start.manifest if start else None)
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(directory)))
        start = start or resume_run(
            *arguments, directory=directory, stored=stored, checkpoints=checkpoints
        )
        records = start.checkpoint.records
        previous_seconds = records[-1]["seconds"] if records else 0
        trainer = _Trainer(
            start=start,
            schedule=schedule,
            pipeline=pipeline,
            stepper=Stepper(start, pipeline, schedule.steps_per_dispatch),
            validator=Validator(start.network, pipeline, replicated_sharding),
            directory=directory,
            checkpoints=checkpoints,
            writer=stack.enter_context(contextlib.closing(MetricsWriter(directory, records))),
            monitor=stack.enter_context(monitor_signals(start_time - previous_seconds)),
            on_checkpoint=on_checkpoint,
        )
        trainer.run(show_progress=show_progress and directory.is_first_host)
    return records


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Trainer:
    """Sequences the parts of a run."""

    start: RunStart
    schedule: StepSchedule
    pipeline: InputPipeline
    stepper: Stepper
    validator: Validator
    directory: RunDirectory
    checkpoints: Checkpoints
    writer: MetricsWriter
    monitor: StopMonitor
    on_checkpoint: CheckpointCallback | None

    def run(self, *, show_progress: bool) -> None:
        stepper, schedule = self.stepper, self.schedule
        if stepper.step > (schedule.num_steps or math.inf):
            raise IRNetError(
                f"{self.directory.location} is already at step {stepper.step}; a run cannot be "
                f"shortened to {schedule.num_steps} steps."
            )
        self.directory.claim_bucket()
        if self.start.manifest != self.directory.read_manifest():
            self.directory.write_manifest(self.start.manifest)
        seconds, signal_number = self.monitor.sync_stop_state()
        if stepper.step and schedule.compute_progress(stepper.step, seconds) >= 1:
            self._write_outputs(self.validator.validate(stepper.state).preview)
            return

        batch_iterator = self.pipeline.iterate_training_batches(stepper.step)
        with (
            progress.track("Training", 1.0, show=show_progress) as report_progress,
            contextlib.closing(batch_iterator) as batches,
        ):
            while True:
                lr_multipliers = schedule.compute_lr_multipliers(stepper.step, seconds)
                stepper.run_steps(batches, lr_multipliers)
                seconds, signal_number = self.monitor.sync_stop_state()
                progress_fraction = schedule.compute_progress(stepper.step, seconds)
                is_finished = progress_fraction >= 1
                if is_finished or signal_number or schedule.should_checkpoint(stepper.step):
                    self._save_checkpoint(lr_multipliers[-1], validate=not signal_number)
                elif schedule.should_log(stepper.step):
                    self._log_metrics(lr_multipliers[-1], {})
                else:
                    continue
                report_progress(progress_fraction, self.writer.format_status())
                if is_finished:
                    return
                if signal_number:
                    message = f"Stopped and saved at step {stepper.step}. The same command resumes."
                    raise TrainingStopped(message, exit_status=128 + signal_number)

    def _log_metrics(self, lr_multiplier: float, validation_scalars: Record) -> None:
        config, step = self.start.config, self.stepper.step
        record = {
            "step": step,
            "images": step * config.batch,
            "loss": self.stepper.pop_mean_loss(),
            "learning_rate": lr_multiplier * config.learning_rate,
            **validation_scalars,
            "seconds": round(time.monotonic() - self.monitor.start_time, 3),
        }
        self._stop_unless_finite(all(map(math.isfinite, record.values())))
        self.writer.append(record)

    def _save_checkpoint(self, lr_multiplier: float, *, validate: bool) -> None:
        state = self.stepper.state
        self._stop_unless_finite(self.stepper.is_state_finite())
        scalars, preview = self.validator.validate(state) if validate else ({}, None)
        self._log_metrics(lr_multiplier, scalars)
        self.checkpoints.save(Checkpoint(state, self.writer.records))
        self._write_outputs(preview)
        if self.on_checkpoint:
            self.on_checkpoint(state.network(self.start.network), self.writer.records[-1])

    def _write_outputs(self, preview: Preview | None) -> None:
        checkpoint = Checkpoint(self.stepper.state, self.writer.records)
        write_artifacts(self.directory, self.start, checkpoint, self.pipeline.image_size, preview)
        self.writer.flush()

    def _stop_unless_finite(self, is_finite: bool) -> None:
        if not is_finite:
            raise TrainingStopped(
                f"The loss was no longer finite at step {self.stepper.step}. Any earlier "
                "checkpoint is intact; start a new run with a lower learning rate.",
                exit_status=1,
            )
