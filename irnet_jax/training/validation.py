"""The validation error and diagnostics at a checkpoint."""

from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax.sharding import NamedSharding

from irnet_jax import metrics
from irnet_jax.networks.inference import predict_reflectance
from irnet_jax.training.augmentation import Example
from irnet_jax.training.input_pipeline import InputPipeline
from irnet_jax.training.step import TrainState

NUM_PREVIEW_IMAGES = 4
DEAD_CHANNEL_SCALE = 1e-3
"""A channel whose batch-norm scale is smaller than this passes almost no signal."""


class Preview(NamedTuple):
    """The first validation scenes, each field `[images, height, width]`."""

    luminance: Any
    truth: Any
    estimate: Any


class ValidationResult(NamedTuple):
    """The scalars to log, by name, and the images for samples.png."""

    scalars: dict[str, float]
    preview: Preview


class Validator:
    """Scores a state on the validation scenes of a pipeline's first source."""

    def __init__(
        self, network: nnx.Module, pipeline: InputPipeline, replicated_sharding: NamedSharding
    ) -> None:
        def eval_step(state: TrainState, batch: Example) -> tuple[jax.Array, Preview]:
            estimate = predict_reflectance(state.network(network), batch.luminance)
            images = (batch.luminance, batch.reflectance, estimate)
            preview = Preview(*(field[:NUM_PREVIEW_IMAGES] for field in images))
            return metrics.rms(estimate, batch.reflectance), preview

        self._network = network
        self._pipeline = pipeline
        self._eval_step = jax.jit(eval_step, out_shardings=replicated_sharding)

    def validate(self, state: TrainState) -> ValidationResult:
        """Returns the median RMS error and, with batch normalisation, the dead channel fraction."""
        num_scenes = self._pipeline.num_validation_scenes
        errors = []
        previews: list[np.ndarray] = []
        for batch in self._pipeline.iterate_validation_batches():
            batch_errors, preview = jax.device_get(self._eval_step(state, batch))
            errors.append(batch_errors)
            previews = previews or [images[:num_scenes] for images in preview]
        scalars = {"validation_rms": float(np.median(np.concatenate(errors)[:num_scenes]))}
        if scales := _get_batch_norm_scales(state.network(self._network)):
            is_dead = np.abs(np.concatenate(scales)) < DEAD_CHANNEL_SCALE
            scalars["dead_channel_fraction"] = float(is_dead.mean())
        return ValidationResult(scalars, Preview(*previews))


def _get_batch_norm_scales(network: nnx.Module) -> list[np.ndarray]:
    return [
        np.asarray(module.scale.get_value(), np.float32)
        for _, module in nnx.iter_graph(network)
        if isinstance(module, nnx.BatchNorm) and module.scale is not None
    ]
