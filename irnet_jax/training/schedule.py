"""When a run logs, saves and ends, and how many steps one dispatch holds."""

import dataclasses
import math

import jax

from irnet_jax.errors import IRNetError
from irnet_jax.training.config import TrainConfig
from irnet_jax.training.optimizer import compute_lr_multiplier
from irnet_jax.training.sampler import Sampler

LOG_INTERVAL = 20
MAX_DISPATCH_PIXELS = 100 * 256**2
"""Bounds the input of one dispatch per device, and so the delay before a signal is noticed."""


@dataclasses.dataclass(frozen=True)
class StepSchedule:
    """A run's length and intervals. `num_steps` is None for a run that is limited by time."""

    config: TrainConfig
    num_steps: int | None
    steps_per_dispatch: int

    def compute_progress(self, step: int, elapsed_seconds: float) -> float:
        """Returns the completed fraction of the run, which is at least 1 at its end."""
        if self.num_steps:
            return step / self.num_steps
        return elapsed_seconds / (60 * (self.config.minutes or 0))

    def compute_lr_multipliers(self, step: int, elapsed_seconds: float) -> list[float]:
        """Returns the learning rate's multiplier for each step of the dispatch from `step`."""
        stop = step - step % self.steps_per_dispatch + self.steps_per_dispatch
        return [
            compute_lr_multiplier(self.config, index, self.compute_progress(index, elapsed_seconds))
            for index in range(step, min(stop, self.num_steps or stop))
        ]

    def should_log(self, step: int) -> bool:
        """Returns whether the mean loss is recorded after `step` steps."""
        return step % LOG_INTERVAL == 0

    def should_checkpoint(self, step: int) -> bool:
        """Returns whether a validation and a checkpoint follow `step` steps."""
        return step % self.config.checkpoint_every == 0


def create_schedule(config: TrainConfig, sampler: Sampler, image_size: int) -> StepSchedule:
    """Converts the settings to a number of steps, and groups them into dispatches."""
    num_steps = sampler.count_steps(config.epochs) if config.epochs else config.steps
    if not (num_steps or config.minutes):
        names = ("steps", "minutes", "epochs")
        raise IRNetError("Give one of steps, minutes and epochs.", parameter=names)
    step_pixels = sampler.num_rows // jax.device_count() * image_size**2
    return StepSchedule(config, num_steps, choose_steps_per_dispatch(config, step_pixels))


def choose_steps_per_dispatch(config: TrainConfig, step_pixels: int) -> int:
    """Returns a divisor of both intervals. It is 1 on a CPU, where dispatch costs little."""
    if jax.default_backend() == "cpu":
        return 1
    interval = math.gcd(LOG_INTERVAL, config.checkpoint_every)
    limit = max(1, MAX_DISPATCH_PIXELS // step_pixels)
    return max(length for length in range(1, min(interval, limit) + 1) if interval % length == 0)
