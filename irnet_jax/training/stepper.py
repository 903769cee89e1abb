"""Dispatches training steps to the devices, and collects their losses."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from irnet_jax.training.initialization import RunStart
from irnet_jax.training.input_pipeline import InputPipeline, TrainingBatch
from irnet_jax.training.step import StepOptions, make_multi_step


class Stepper:
    """Owns the training state. `steps_per_dispatch` steps run as one program."""

    def __init__(self, start: RunStart, pipeline: InputPipeline, steps_per_dispatch: int) -> None:
        self.state = start.checkpoint.state
        self.step = int(self.state.step)
        self._start = start
        self._pipeline = pipeline
        self._steps_per_dispatch = steps_per_dispatch
        self._program: Future[Any] | None = None
        self._losses: list[tuple[jax.Array, int]] = []

    def run_steps(self, batches: Iterator[TrainingBatch], lr_multipliers: Sequence[float]) -> None:
        """Runs one step per multiplier, and returns once the previous dispatch has finished."""
        # The step compiles on another thread while the first batches compile the renderer.
        self._program = self._program or self._start_compilation()
        num_steps = len(lr_multipliers)
        active = list(itertools.islice(batches, num_steps))
        padded = active + active[-1:] * (self._steps_per_dispatch - num_steps)
        options = self._create_options(lr_multipliers, [batch.is_augmented for batch in active])
        examples = [batch.examples for batch in padded]
        self.state, losses = self._program.result()(self.state, examples, options)
        self.step += num_steps
        self._losses.append((losses, num_steps))
        # Waiting for the previous dispatch keeps the devices busy and the clock accurate.
        previous_losses, _ = self._losses[-2:][0]
        previous_losses.block_until_ready()

    def pop_mean_loss(self) -> float:
        """Returns the mean loss of the steps since the last call."""
        losses = [np.asarray(values)[:num_steps] for values, num_steps in self._losses]
        self._losses = []
        return float(np.concatenate(losses).mean())

    def is_state_finite(self) -> bool:
        """Returns whether every number in the state is finite."""
        return bool(_is_finite(self.state))

    def _start_compilation(self) -> Future[Any]:
        run_steps = make_multi_step(
            self._start.network,
            self._start.config,
            mixed_augmentation=self._pipeline.has_preaugmented_source,
        )
        batches = [self._pipeline.get_abstract_batch()] * self._steps_per_dispatch
        lowered = run_steps.lower(self.state, batches, self._create_options([], []))
        executor = ThreadPoolExecutor(1)
        program = executor.submit(lowered.compile)
        executor.shutdown(wait=False)
        return program

    def _create_options(
        self, lr_multipliers: Sequence[float], is_augmented: Sequence[bool]
    ) -> StepOptions:
        padding = (0, self._steps_per_dispatch - len(lr_multipliers))
        return StepOptions(
            lr_multiplier=np.pad(np.array(lr_multipliers, np.float32), padding),
            is_augmented=np.pad(np.array(is_augmented, bool), padding),
            is_active=np.arange(self._steps_per_dispatch) < len(lr_multipliers),
        )


@jax.jit
def _is_finite(tree: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
