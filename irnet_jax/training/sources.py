"""Scene sources: each turns scene indices into examples, sharded by rows over the devices."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import renders
from irnet_jax.training.augmentation import Example
from irnet_jax.training.config import TrainConfig
from renders import deferred
from renders.engines import check_family
from renders.families import MAX_INDEX
from renders.tracer import get_default_samples, map_batch

SHADINGS_PER_GBUFFER = 4
"""Rows of a deferred-shading batch that share one traced view, with different materials."""


class SceneSource(Protocol):
    """A supply of examples.

    Attributes:
        image_size: The images' side in pixels.
        num_training_scenes: None if unlimited.
        num_validation_scenes: The size of the validation split.
        is_preaugmented: Whether the examples already have camera effects.
    """

    image_size: int
    num_training_scenes: int | None
    num_validation_scenes: int
    is_preaugmented: bool

    def read(self, split: str, indices: np.ndarray) -> Any:
        """Does a batch's work on the host. It runs ahead of training, on other threads."""

    def load(self, request: Any, step: int) -> Example:
        """Dispatches the device work for a result of `read`, in the same order on every host."""


class StoreSource:
    """Reads a scene store. Each host reads only the rows of its own devices."""

    def __init__(self, store: renders.Store, sharding: NamedSharding) -> None:
        self.image_size = store.settings.size
        self.num_training_scenes: int | None = store.settings.counts["train"]
        self.num_validation_scenes = store.settings.counts["validation"]
        self.is_preaugmented = store.settings.family in deferred.DEFERRED_FAMILIES
        self._store = store
        self._sharding = sharding

    def read(self, split: str, indices: np.ndarray) -> list[Example]:
        """Returns the examples of each local device, already transferred to it."""
        rows_by_device = self._sharding.addressable_devices_indices_map(indices.shape)
        return [
            jax.device_put(self._read_examples(split, indices[rows]), device)
            for device, rows in rows_by_device.items()
        ]

    def load(self, request: list[Example], step: int) -> Example:
        """Assembles the local shards into global arrays."""
        num_rows = len(request[0].luminance) * self._sharding.num_devices
        shape = (num_rows, self.image_size, self.image_size)

        def assemble_field(*shards: jax.Array) -> jax.Array:
            return jax.make_array_from_single_device_arrays(shape, self._sharding, list(shards))

        return jax.tree.map(assemble_field, *request)

    def _read_examples(self, split: str, indices: np.ndarray) -> Example:
        examples = Example(*self._store.read_fields(split, indices, Example._fields))
        if self._store.settings.denoise:
            # The ambient image is not denoised, so relighting would mix its noise back in.
            return examples._replace(ambient=0 * examples.ambient)
        return examples


class TracedSource:
    """Renders a family on the devices, and keeps the last `cache_size` batches for reuse."""

    is_preaugmented = False

    def __init__(
        self, family: str, config: TrainConfig, sharding: NamedSharding, cache_size: int
    ) -> None:
        check_family(family, engine="jax", size=config.size)
        self.image_size = config.size
        self.num_training_scenes = config.count
        self.num_validation_scenes = MAX_INDEX
        self._family = family
        self._seed = config.seed
        self._sharding = sharding
        self._render_cached = functools.lru_cache(cache_size)(self._render)
        self._render_sharded = _shard_rows(self._render_rows, sharding)

    def read(self, split: str, indices: np.ndarray) -> tuple[str, tuple[int, ...]]:
        """Returns the render cache's key."""
        return split, tuple(indices.tolist())

    def load(self, request: tuple[str, tuple[int, ...]], step: int) -> Any:
        """Renders the scenes, unless they are in the cache."""
        split, indices = request
        return (self._render_cached if split == "train" else self._render)(split, indices)

    def _render(self, split: str, indices: tuple[int, ...]) -> Any:
        # The split is a traced argument, so that one compiled program serves every split.
        split_index = np.uint32(renders.SPLITS.index(split))
        return self._render_sharded(split_index, shard_indices(np.array(indices), self._sharding))

    def _render_rows(self, split_index: jax.Array, indices: jax.Array) -> Any:
        # Training gains more from twice the scenes than from a smoother sky.
        samples = get_default_samples(self.image_size) // 4
        images = renders.render_batch(
            self._family, split_index, self._seed, indices, size=self.image_size, samples=samples
        )
        return Example(images.luminance, images.ambient, images.reflectance)


class DeferredSource(TracedSource):
    """Caches G-buffers instead of images, and shades them differently at every step."""

    is_preaugmented = True

    def __init__(
        self, family: str, config: TrainConfig, sharding: NamedSharding, cache_size: int
    ) -> None:
        super().__init__(family, config, sharding, cache_size)
        # Sharing a view skips the other rows' scenes, which an epoch over a finite set must not.
        self._num_shadings = 1 if config.count else SHADINGS_PER_GBUFFER
        self._shade_sharded = _shard_rows(self._shade_rows, sharding)

    def load(self, request: tuple[str, tuple[int, ...]], step: int) -> Example:
        """Shades the batch's G-buffers with keys that depend on the split, `step` and row."""
        split, indices = request
        counters = np.array([renders.SPLITS.index(split), step], np.uint32)
        rows = shard_indices(np.arange(len(indices)), self._sharding)
        return self._shade_sharded(counters, (rows, super().load(request, step)))

    def _render_rows(self, split_index: jax.Array, indices: jax.Array) -> Any:
        size = deferred.get_gbuffer_size(self.image_size)
        render = functools.partial(
            deferred.render_gbuffer, split_index, self._seed, size=size, family=self._family
        )
        return map_batch(render, indices[:: self._num_shadings])

    def _shade_rows(self, counters: jax.Array, inputs: tuple[jax.Array, Any]) -> Example:
        rows, gbuffers = inputs
        split_key = jax.random.fold_in(jax.random.key(np.uint32(self._seed)), counters[0])
        step_key = jax.random.fold_in(split_key, counters[1])

        def shade_row(local_row: jax.Array) -> Example:
            gbuffer = jax.tree.map(lambda field: field[local_row // self._num_shadings], gbuffers)
            key = jax.random.fold_in(step_key, rows[local_row])
            luminance, reflectance = deferred.shade_gbuffer(key, gbuffer, size=self.image_size)
            return Example(luminance, 0 * luminance, reflectance)

        return map_batch(shade_row, jnp.arange(len(rows)))


def shard_indices(indices: np.ndarray, sharding: NamedSharding) -> jax.Array:
    """Returns `indices` as a global uint32 array."""
    values = indices.astype(np.uint32)
    return jax.make_array_from_callback(values.shape, sharding, values.__getitem__)


def _shard_rows(function: Callable[[Any, Any], Any], sharding: NamedSharding) -> Any:
    """Jits `function(replicated, rows)`, of which each device computes its own rows."""
    in_specs = (PartitionSpec(), sharding.spec)
    sharded = jax.shard_map(
        function, mesh=sharding.mesh, in_specs=in_specs, out_specs=sharding.spec, check_vma=False
    )
    return jax.jit(sharded)
