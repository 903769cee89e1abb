"""Reads an image file and the files of its ground truth as one batch."""

from collections.abc import Sequence

import numpy as np

from irnet_jax.datasets.base import Batch, Dataset, ExampleFiles
from irnet_jax.errors import IRNetError
from irnet_jax.images import (
    GreyImage,
    check_mostly_positive,
    check_same_shape,
    fill_missing_pixels,
    read_grey_image,
    threshold_mask,
)

MAX_REFLECTANCE = 1.001


def create_file_dataset(description: str, examples: Sequence[ExampleFiles]) -> Dataset:
    """Returns a dataset that reads one example per batch."""
    return Dataset(description, len(examples), map(read_example, examples), examples=examples)


def read_example(example: ExampleFiles) -> Batch:
    """Reads an example's files.

    A pixel is scored if it is opaque in every file, is inside the mask, and has a finite and
    positive true reflectance.
    """
    name, paths, encoding, channel_weights = example
    files = {
        role: read_grey_image(
            path,
            encoding="linear" if role == "mask" else encoding,
            content=role if role in ("reflectance", "mask") else "image",  # type: ignore[arg-type]
            channel_weights=channel_weights,
        )
        for role, path in paths.items()
    }
    image, reflectance = files["image"], files["reflectance"]
    for file in files.values():
        check_same_shape(image, file)

    is_scored = reflectance.find_valid_pixels()
    if "mask" in files:
        is_scored &= threshold_mask(files["mask"])
    luminance, image_reading = fill_missing_pixels(
        image, required=is_scored & (reflectance.values > 0)
    )
    is_scored &= image.find_valid_pixels()
    truth = np.where(is_scored, reflectance.values, 0)
    _check_reflectance(reflectance._replace(values=truth))

    shading = None
    if "shading" in files:
        has_shading = (truth > 0) & files["shading"].find_valid_pixels()
        shading = np.where(has_shading, files["shading"].values, 0)[None]
    readings = {"image": image_reading}
    readings |= {role: files[role].reading for role in ("reflectance", "shading") if role in files}
    return Batch([name], luminance[None], truth[None], shading, readings=readings)


def _check_reflectance(reflectance: GreyImage) -> None:
    check_mostly_positive(reflectance)
    maximum = reflectance.values.max()
    if not 0 < maximum <= MAX_REFLECTANCE:
        raise IRNetError(
            f"The maximum of {reflectance.path} over its opaque, unmasked pixels is {maximum:g}. "
            "Expected reflectance above 0 and at most 1."
        )
