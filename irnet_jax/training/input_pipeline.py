"""Creates a run's scene sources, and prefetches their batches in the sampler's order."""

import collections
import itertools
import math
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import NamedSharding

import renders
from irnet_jax.errors import IRNetError
from irnet_jax.training.augmentation import Example
from irnet_jax.training.config import TrainConfig, is_store_name
from irnet_jax.training.image_source import ImageSource
from irnet_jax.training.manifest import SourceSettings
from irnet_jax.training.resident_source import ResidentSource, should_keep_resident
from irnet_jax.training.sampler import Sampler, get_block_length
from irnet_jax.training.sources import DeferredSource, SceneSource, StoreSource, TracedSource
from renders import deferred

PREFETCH_LENGTH = 4
NUM_READER_THREADS = 2
MAX_CACHED_VALIDATION_PIXELS = 512 * 256**2


class TrainingBatch(NamedTuple):
    """One step's examples, and whether the step augments them."""

    examples: Example
    is_augmented: bool


class InputPipeline:
    """A run's batches. Rows past `config.batch` pad a batch to a multiple of the device count."""

    def __init__(
        self, config: TrainConfig, sharding: NamedSharding, *, show_progress: bool = False
    ) -> None:
        names = list(dict.fromkeys(config.source_names))
        self._config = config
        self._sharding = sharding
        self._show_progress = show_progress
        self.store_settings: dict[str, SourceSettings] = {}
        self._sources = {name: self._create_source(name) for name in names}
        self._validation_source = self._sources[names[0]]
        self._validation_batches: list[Example] = []

        self.image_size = self._validation_source.image_size
        self.has_preaugmented_source = any(s.is_preaugmented for s in self._sources.values())
        available = self._validation_source.num_validation_scenes
        self.num_validation_scenes = min(config.validation_count, available)
        num_rows = math.ceil(config.batch / sharding.num_devices) * sharding.num_devices
        counts = {name: source.num_training_scenes for name, source in self._sources.items()}
        self.sampler = Sampler(config, counts, num_rows)

    def get_abstract_batch(self) -> Example:
        """Returns the shape, dtype and sharding of every batch."""
        shape = (self.sampler.num_rows, self.image_size, self.image_size)
        field: Any = jax.ShapeDtypeStruct(shape, np.float32, sharding=self._sharding)
        return Example(field, field, field)

    def iterate_training_batches(self, first_step: int) -> Generator[TrainingBatch]:
        """Yields the batch of each step from `first_step`, without end."""

        def read_batch(step: int) -> tuple[SceneSource, Any]:
            name, indices = self.sampler.get_batch(step)
            return self._sources[name], self._sources[name].read("train", indices)

        with ThreadPoolExecutor(NUM_READER_THREADS) as executor:
            steps = range(first_step, first_step + PREFETCH_LENGTH)
            prefetch_queue = collections.deque(executor.submit(read_batch, step) for step in steps)
            for step in itertools.count(first_step):
                prefetch_queue.append(executor.submit(read_batch, step + PREFETCH_LENGTH))
                source, request = prefetch_queue.popleft().result()
                yield TrainingBatch(source.load(request, step), not source.is_preaugmented)

    def iterate_validation_batches(self) -> Iterator[Example]:
        """Yields the first validation scenes of the first source, the last batch padded."""
        source, num_rows = self._validation_source, self.sampler.num_rows
        is_cached = self.num_validation_scenes * self.image_size**2 <= MAX_CACHED_VALIDATION_PIXELS
        yield from self._validation_batches
        first_scene = len(self._validation_batches) * num_rows
        for start in range(first_scene, self.num_validation_scenes, num_rows):
            indices = np.minimum(start + np.arange(num_rows), self.num_validation_scenes - 1)
            batch = source.load(source.read("validation", indices), start)
            if is_cached:
                self._validation_batches.append(batch)
            yield batch

    def _create_source(self, name: str) -> SceneSource:
        config = self._config
        if name in config.find_image_directories():
            images = ImageSource(name, config, self._sharding, show_progress=self._show_progress)
            self.store_settings[name] = images.settings
            return images
        if config.data or is_store_name(name):
            store = renders.open_store(name)
            self.store_settings[name] = store.settings
            if not config.data and store.settings.size != config.size:
                raise IRNetError(
                    f"The scenes of {name} are {store.settings.size} pixels; size is "
                    f"{config.size}.",
                    parameter="size",
                )
            return StoreSource(store, self._sharding)
        if name in deferred.DEFERRED_FAMILIES:
            return DeferredSource(name, config, self._sharding, self._compute_cache_size(name))
        if should_keep_resident(config):
            source = TracedSource(name, config, self._sharding, cache_size=0)
            return ResidentSource(source, config, self._sharding)
        return TracedSource(name, config, self._sharding, self._compute_cache_size(name))

    def _compute_cache_size(self, name: str) -> int:
        """Returns the most batches that the source `name` has in one block of the sampler."""
        config, names = self._config, self._config.source_names
        if config.reuse == 1:
            return 0
        num_cycles, remainder = divmod(get_block_length(config), len(names))
        return num_cycles * names.count(name) + min(remainder, names.count(name))
