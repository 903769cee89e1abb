"""A directory of images with true reflectance, as a source of square training examples."""

import dataclasses
import hashlib
import mmap
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import NamedSharding
from jaxtyping import Float, Int

from irnet_jax.datasets import open_directory
from irnet_jax.datasets.base import ExampleFiles
from irnet_jax.datasets.files import read_example
from irnet_jax.errors import IRNetError
from irnet_jax.images import resize_image
from irnet_jax.training.augmentation import Example
from irnet_jax.training.config import TrainConfig
from irnet_jax.training.sampler import permute_indices
from renders import progress

MAX_DECODER_THREADS = 8
MAX_ASPECT_RATIO = 32

Fields = Float[np.ndarray, "2 height width"]
"""Luminance, and reflectance with 0 at the pixels that are not scored."""


@dataclasses.dataclass(frozen=True)
class ImageSetSettings:
    """What identifies a directory's images in a run's manifest, wherever the directory is."""

    num_images: int
    sha256: str
    validation_names: list[str]


class _CachedImage(NamedTuple):
    """`crop_offsets` are those along the longer side whose square holds a scored pixel."""

    byte_offset: int
    shape: tuple[int, ...]
    crop_offsets: Int[np.ndarray, " crops"]


class ImageSource:
    """Decodes every image once, into a temporary file, with its shorter side at `config.size`.

    A training example is a random square crop, which depends only on the seed, step and row. A
    validation example is the middle one of the same crops.
    """

    is_preaugmented = False

    def __init__(
        self, directory: str, config: TrainConfig, sharding: NamedSharding, *, show_progress: bool
    ) -> None:
        examples = open_directory(Path(directory), config.encoding).examples
        if len(examples) < 2:
            raise IRNetError(
                f"Training needs at least 2 images with true reflectance, such as a.png with "
                f"a_reflectance.png; {directory} has {len(examples)}."
            )
        order = permute_indices(np.arange(len(examples)), len(examples), config.seed)
        num_held_out = round(config.validation_fraction * len(examples))
        self.image_size = config.size
        self.num_validation_scenes = int(np.clip(num_held_out, 1, len(examples) - 1))
        self.num_training_scenes: int | None = len(examples) - self.num_validation_scenes
        validation, train = np.split(order, [self.num_validation_scenes])
        self._splits = {"train": train, "validation": validation}
        self._seed = config.seed
        self._sharding = sharding
        self._buffer, self._images, digest = _cache_images(examples, config.size, show_progress)
        validation_names = sorted(examples[index].name for index in validation)
        self.settings = ImageSetSettings(len(examples), digest, validation_names)

    def read(self, split: str, indices: np.ndarray) -> tuple[str, np.ndarray]:
        """Returns its arguments: the crops depend on the step, which only `load` receives."""
        return split, indices

    def load(self, request: tuple[str, np.ndarray], step: int) -> Example:
        """Crops the images. Their ambient light is unknown, so augmentation does not relight."""
        split, indices = request
        random_words = np.random.SeedSequence([self._seed, step]).generate_state(len(indices))
        fractions = random_words / 2**32 if split == "train" else np.full(len(indices), 0.5)
        crops = map(self._crop_image, self._splits[split][indices], fractions)
        luminance, reflectance = np.stack(list(crops), axis=1)
        return Example(
            *(
                jax.make_array_from_callback(field.shape, self._sharding, field.__getitem__)
                for field in (luminance, np.zeros_like(luminance), reflectance)
            )
        )

    def _crop_image(self, index: int, fraction: float) -> Fields:
        byte_offset, shape, crop_offsets = self._images[index]
        fields: Fields = np.ndarray(shape, np.float32, self._buffer, byte_offset)
        start = crop_offsets[int(fraction * len(crop_offsets))]
        window = slice(start, start + self.image_size)
        return fields[:, window] if shape[1] > shape[2] else fields[:, :, window]


def _cache_images(
    examples: Sequence[ExampleFiles], size: int, show_progress: bool
) -> tuple[mmap.mmap, list[_CachedImage], str]:
    """Returns the mapped pixels, each image's location in them, and a digest of all files."""
    images: list[_CachedImage] = []
    digest = hashlib.sha256()
    with (
        tempfile.TemporaryFile() as file,
        ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_DECODER_THREADS)) as executor,
        progress.track("Reading", len(examples), show=show_progress) as report_progress,
    ):
        for fields, file_digests in executor.map(
            _prepare_example, examples, [size] * len(examples)
        ):
            images.append(_CachedImage(file.tell(), fields.shape, _find_crop_offsets(fields)))
            file.write(fields.tobytes())
            digest.update(file_digests)
            report_progress(len(images), f"{len(images)}/{len(examples)} images")
        file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), images, digest.hexdigest()


def _prepare_example(example: ExampleFiles, size: int) -> tuple[Fields, bytes]:
    batch = read_example(example)
    assert batch.reflectance is not None
    luminance, reflectance = batch.luminance[0], batch.reflectance[0]
    if max(luminance.shape) > MAX_ASPECT_RATIO * min(luminance.shape):
        raise IRNetError(
            f"{example.paths['image']} has shape {luminance.shape}; the limit of the aspect ratio "
            f"is {MAX_ASPECT_RATIO}."
        )
    shape = [round(side * size / min(luminance.shape)) for side in luminance.shape]
    coverage = resize_image(reflectance > 0, shape)
    is_scored = coverage > coverage.max() / 2
    truth = np.where(is_scored, resize_image(reflectance, shape) / np.maximum(coverage, 1e-12), 0)
    fields = np.stack([np.maximum(resize_image(luminance, shape), 0), truth], dtype=np.float32)
    digests = (
        hashlib.sha256(path.read_bytes()).digest() for _, path in sorted(example.paths.items())
    )
    return fields, b"".join(digests)


def _find_crop_offsets(fields: Fields) -> Int[np.ndarray, " crops"]:
    _, height, width = fields.shape
    has_scored_pixel = fields[1].any(axis=1 if height > width else 0)
    windows = np.lib.stride_tricks.sliding_window_view(has_scored_pixel, min(height, width))
    return np.flatnonzero(windows.any(axis=1)).astype(np.int32)
