"""Orbax checkpoints with checksums. The state is replicated: one host saves, and each restores."""

import contextlib
import logging
import shutil
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

from irnet_jax.errors import IRNetError
from irnet_jax.networks.checksum import compute_checksum
from irnet_jax.training.run_directory import RunDirectory
from irnet_jax.training.run_layout import CHECKPOINT_DIRECTORY_NAME
from irnet_jax.training.step import TrainState
from renders.key_value_store import summarize_error

Record = dict[str, float]
"""One line of metrics.jsonl."""


class Checkpoint(NamedTuple):
    """The training state, and the metrics recorded up to its step."""

    state: TrainState
    records: list[Record]


class Checkpoints:
    """The last two checkpoints of a run."""

    def __init__(self, directory: RunDirectory) -> None:
        host = jax.process_index()
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2,
            create=False,
            cleanup_tmp_directories=directory.is_first_host,
            enable_async_checkpointing=False,
            multiprocessing_options=ocp.options.MultiprocessingOptions(
                primary_host=host, active_processes={host}
            ),
        )
        self._directory = directory
        self._path = directory.path / CHECKPOINT_DIRECTORY_NAME
        self._location = f"{directory.location}/{CHECKPOINT_DIRECTORY_NAME}"
        self._path.mkdir(parents=True, exist_ok=True)
        with _silence_orbax():
            self._manager = ocp.CheckpointManager(self._path, options=options)

    def list_steps(self) -> list[int]:
        """Returns the steps that have a checkpoint, newest first."""
        return sorted(self._manager.all_steps(), reverse=True)

    def save(self, checkpoint: Checkpoint) -> None:
        """Saves atomically."""
        if not self._directory.is_first_host:
            return
        step = int(checkpoint.state.step)
        leaves = _name_leaves(checkpoint.state)
        checksum = compute_checksum(leaves, checkpoint.records)
        contents = ocp.args.Composite(
            state=ocp.args.StandardSave(leaves),
            log=ocp.args.JsonSave({"records": checkpoint.records, "sha256": checksum}),
        )
        try:
            with _silence_orbax():
                self._manager.save(step, args=contents, force=True)
        except (OSError, ValueError) as error:
            raise IRNetError(
                f"Cannot save step {step} in {self._location}: {_summarize_root_cause(error)}. Any "
                "earlier checkpoint is intact, and the same command resumes from it."
            ) from error

    def restore_latest(self, template: TrainState) -> Checkpoint:
        """Restores the newest intact checkpoint with the structure and sharding of `template`.

        Newer, damaged checkpoints are renamed to `damaged-STEP`, with a warning.
        """
        failures = {}
        for step in self.list_steps():
            try:
                with _silence_orbax():
                    checkpoint = self._restore_step(step, template)
            # Orbax raises many exception types for unreadable files, including bare `Exception`.
            except Exception as error:
                failures[step] = _summarize_root_cause(error)
                continue
            for damaged_step, reason in failures.items():
                self._set_aside(damaged_step)
                message = "Checkpoint %d is damaged (%s). Resuming from %d."
                logging.getLogger(__name__).warning(message, damaged_step, reason, step)
            return checkpoint
        reasons = "; ".join(f"step {step}: {reason}" for step, reason in failures.items())
        raise IRNetError(
            f"No checkpoint in {self._location} can be restored ({reasons}). They are damaged, or "
            "the network's layers have changed. Start a new run with this one as init.",
            parameter="init",
        )

    def close(self) -> None:
        """Releases Orbax's resources."""
        self._manager.close()

    def _restore_step(self, step: int, template: TrainState) -> Checkpoint:
        template_leaves = _name_leaves(template)
        request = ocp.args.Composite(
            state=ocp.args.StandardRestore(template_leaves), log=ocp.args.JsonRestore()
        )
        restored = self._manager.restore(step, args=request)
        leaves = {name: restored["state"][name] for name in template_leaves}
        log = restored["log"]
        if "sha256" in log and log["sha256"] != compute_checksum(leaves, log["records"]):
            raise ValueError("its checksum does not match")
        state = jax.tree.unflatten(jax.tree.structure(template), leaves.values())
        return Checkpoint(jax.device_put(state, template.step.sharding), log["records"])

    def _set_aside(self, step: int) -> None:
        multihost_utils.sync_global_devices("checkpoint restored")
        if self._directory.is_first_host:
            destination = self._path / f"damaged-{step}"
            shutil.rmtree(destination, ignore_errors=True)
            (self._path / str(step)).rename(destination)
        multihost_utils.sync_global_devices("damaged checkpoint renamed")
        self._manager.reload()


def _name_leaves(state: TrainState) -> dict[str, Any]:
    """Names the leaves by position, which keeps Optax's class and field names out of the format."""
    leaves = jax.device_get(jax.tree.leaves(state))
    return {f"{index:05}": leaf for index, leaf in enumerate(leaves)}


def _summarize_root_cause(error: BaseException) -> str:
    """Returns the reason of the first exception in the chain, without a final period."""
    while error.__cause__:
        error = error.__cause__
    return summarize_error(error).rstrip(".")


@contextlib.contextmanager
def _silence_orbax() -> Iterator[None]:
    """Disables the loggers through which Orbax repeats each exception, once per tensor."""
    loggers = [logging.getLogger(name) for name in ("absl", "asyncio")]
    previous_levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    previous_hook = sys.unraisablehook

    def report_unraisable(unraisable: Any) -> None:
        frames = traceback.walk_tb(unraisable.exc_traceback)
        if not any(frame.f_code.co_name == "call_soon_threadsafe" for frame, _ in frames):
            previous_hook(unraisable)

    sys.unraisablehook = report_unraisable
    try:
        yield
        # After a failure the hook stays: reads in flight later call Orbax's closed event loop.
        sys.unraisablehook = previous_hook
    finally:
        for logger, level in zip(loggers, previous_levels, strict=True):
            logger.setLevel(level)
