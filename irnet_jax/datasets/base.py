"""The records that every dataset yields."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from irnet_jax.metrics import Judgements
from renders.color import LUMINANCE_WEIGHTS
from thurstone.io.image_decoding import Encoding

Images = Float[np.ndarray, "images height width"]


@dataclasses.dataclass(frozen=True)
class Batch:
    """Images of one size, with either `reflectance` or `judgements` as their ground truth.

    Attributes:
        names: A name for each image.
        luminance: The model's input.
        reflectance: True reflectance, which is 0 at the pixels that are not scored.
        shading: True shading, up to a gain, if it was measured.
        judgements: People's judgements of the batch's single image.
        readings: By the role of each file, such as "image", how it was decoded.
    """

    names: Sequence[str]
    luminance: Images
    reflectance: Images | None = None
    shading: Images | None = None
    judgements: Judgements | None = None
    readings: Mapping[str, str] = dataclasses.field(default_factory=dict)


class ExampleFiles(NamedTuple):
    """`paths` has the keys "image" and "reflectance", and optionally "mask" and "shading"."""

    name: str
    paths: Mapping[str, Path]
    encoding: Encoding
    channel_weights: Sequence[float] = LUMINANCE_WEIGHTS


@dataclasses.dataclass(frozen=True)
class Dataset:
    """`batches` can be iterated once, and reads each batch when it is needed.

    `examples` gives random access to the same images, if they are files with true reflectance.
    """

    description: str
    num_images: int
    batches: Iterable[Batch]
    max_batch_size: int = 1
    examples: Sequence[ExampleFiles] = ()
