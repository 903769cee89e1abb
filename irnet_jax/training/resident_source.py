"""A finite set of scenes, rendered once and kept on the devices in half precision."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from irnet_jax.training.augmentation import Example
from irnet_jax.training.config import TrainConfig
from irnet_jax.training.sources import SceneSource

RENDER_PIXELS_PER_DEVICE = 32 * 256**2
MAX_MEMORY_FRACTION = 0.7
"""The fraction of a device's memory that resident scenes may take."""
SCENES_PER_MINUTE = 30_000
"""An accelerator's approximate tracing rate. A shorter run would not finish one pass."""


def should_keep_resident(config: TrainConfig) -> bool:
    """Returns whether the run passes over `config.count` scenes more than once, and they fit."""
    statistics = jax.local_devices()[0].memory_stats()  # None on a CPU.
    if not (config.count and statistics):
        return False
    num_families = len(set(config.source_names))
    num_scenes = num_families * (config.count + config.validation_count)
    num_bytes = 2 * len(_get_stored_fields(config)) * num_scenes * config.size**2
    if config.steps:
        num_passes = config.steps * config.batch / config.reuse / num_scenes
    else:
        num_passes = config.epochs or (config.minutes or 0) * SCENES_PER_MINUTE / num_scenes
    return num_passes > 1 and num_bytes < MAX_MEMORY_FRACTION * statistics["bytes_limit"]


def _get_stored_fields(config: TrainConfig) -> tuple[str, ...]:
    """Only augmentation reads the ambient image."""
    return ("luminance", "reflectance") if config.augment == "none" else Example._fields


class ResidentSource:
    """Renders a whole split of `source` on first use. Every device holds a copy."""

    is_preaugmented = False

    def __init__(self, source: SceneSource, config: TrainConfig, sharding: NamedSharding) -> None:
        self.image_size = source.image_size
        self.num_training_scenes = source.num_training_scenes
        self.num_validation_scenes = config.validation_count
        self._source = source
        self._fields = _get_stored_fields(config)
        self._replicated_sharding = NamedSharding(sharding.mesh, PartitionSpec())
        rows_per_device = max(1, RENDER_PIXELS_PER_DEVICE // self.image_size**2)
        self._chunk_length = sharding.num_devices * rows_per_device
        self._get_split = functools.cache(self._render_split)
        self._gather = jax.jit(_gather_rows, out_shardings=sharding)
        self._write = jax.jit(
            _write_rows, donate_argnums=0, out_shardings=self._replicated_sharding
        )

    def read(self, split: str, indices: np.ndarray) -> tuple[str, np.ndarray]:
        """Returns its arguments: there is no work for the host."""
        return split, indices.astype(np.int32)

    def load(self, request: tuple[str, np.ndarray], step: int) -> Example:
        """Gathers the scenes as float32."""
        split, indices = request
        return self._gather(self._get_split(split), indices)

    def _render_split(self, split: str) -> dict[str, jax.Array]:
        num_scenes = self.num_training_scenes if split == "train" else self.num_validation_scenes
        starts = range(0, num_scenes or 0, self._chunk_length)
        shape = (len(starts) * self._chunk_length, self.image_size, self.image_size)
        images = {
            name: jnp.zeros(shape, jnp.float16, device=self._replicated_sharding)
            for name in self._fields
        }
        for start in starts:
            request = self._source.read(split, start + np.arange(self._chunk_length))
            examples = self._source.load(request, 0)
            # Waiting for the previous write bounds the number of chunks in flight.
            images = self._write(jax.block_until_ready(images), examples, start)
        return images


def _write_rows(images: dict[str, jax.Array], examples: Example, start: Any) -> Any:
    updated = {}
    for name, stored in images.items():
        rows = jnp.minimum(getattr(examples, name), jnp.finfo(stored.dtype).max)
        updated[name] = jax.lax.dynamic_update_slice_in_dim(
            stored, rows.astype(stored.dtype), start, 0
        )
    return updated


def _gather_rows(images: dict[str, jax.Array], indices: jax.Array) -> Example:
    rows = {name: stored[indices].astype(jnp.float32) for name, stored in images.items()}
    rows.setdefault("ambient", jnp.zeros_like(rows["luminance"]))
    return Example(**rows)
