"""Reads image files as linear luminance."""

from __future__ import annotations

__lazy_modules__ = ["irnet_jax.exr"]

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike
from PIL import Image

from irnet_jax.errors import IRNetError, check_choice
from irnet_jax.exr import IMAGE_PASSES, REFLECTANCE_PASSES, decode_exr
from renders.color import LUMINANCE_WEIGHTS
from thurstone.io import image_decoding
from thurstone.io.image_decoding import DecodedImage, Encoding, ImageError

MAX_PIXELS = 64_000_000
SUFFIXES = (*image_decoding.SUFFIXES, ".exr", ".npy")
MIN_OPAQUE_ALPHA = 0.999

Content = Literal["image", "reflectance", "mask"]
Mask = Bool[np.ndarray, "height width"]
type ImageLike = ArrayLike | str | os.PathLike[str]


class LuminanceImage(NamedTuple):
    """The result of `read_luminance`.

    Attributes:
        luminance: Upright linear luminance, as float32. An integer format's white is 1.
        reading: How the file was decoded, such as "8-bit colour, decoded from sRGB".
    """

    luminance: Float[np.ndarray, "height width"]
    reading: str


class GreyImage(NamedTuple):
    """A file as one linear channel, before any transparent or non-finite pixel is replaced.

    `alpha` is None for an opaque image, and `values` is not premultiplied by it. `channels` are
    the linear grey or RGB values from which `values` was computed.
    """

    path: Path
    values: Float[np.ndarray, "height width"]
    alpha: Float[np.ndarray, "height width"] | None
    reading: str
    channels: Float[np.ndarray, "height width channels"]

    def find_valid_pixels(self) -> Mask:
        """Returns the mask of the pixels that are opaque and finite."""
        is_finite = np.isfinite(self.values)
        return is_finite if self.alpha is None else is_finite & (self.alpha >= MIN_OPAQUE_ALPHA)


def read_luminance(file: str | os.PathLike[str], *, encoding: Encoding = "auto") -> LuminanceImage:
    """Reads an image file as linear Rec. 709 luminance.

    Transparent parts are filled with the mean luminance of the rest. Of a multilayer EXR file,
    the combined pass is read.

    Args:
        file: A PNG, JPEG, TIFF, WebP, BMP, GIF, EXR or npy file of up to 64 megapixels: grey or
            colour, with or without alpha.
        encoding: "auto" follows the file's colour tags or ICC profile; without any, integers are
            sRGB and floating-point numbers are linear. "srgb" and "linear" override that.

    Returns:
        The luminance, and a phrase that says how the file was decoded.

    Raises:
        IRNetError: The file is missing, damaged, too large or wholly transparent, or its values
            are not finite or are mostly negative.

    Example:
        >>> image = irnet_jax.read_luminance("photo.jpg")
        >>> reflectance = irnet_jax.load("irnet")(image.luminance)
    """
    return fill_missing_pixels(read_grey_image(Path(file), encoding=encoding))


def read_grey_image(
    path: Path,
    *,
    encoding: Encoding,
    content: Content = "image",
    channel_weights: Sequence[float] = LUMINANCE_WEIGHTS,
) -> GreyImage:
    """Decodes a file and sums its linear R, G and B with `channel_weights`.

    `content` selects the pass of a multilayer file, and lets a mask have any numeric dtype.
    """
    check_choice("encoding", encoding, get_args(Encoding))
    try:
        (pixels, alpha, report), layer_name = _decode_file(path, encoding, content)
    except ImageError as error:
        raise IRNetError(f"Cannot read {path}: {error.reason}.") from error
    except (ValueError, OSError, EOFError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise IRNetError(f"Cannot read {path}: {reason.rstrip('.')}.") from error
    values = pixels @ np.array(channel_weights, np.float32) if report.is_color else pixels[..., 0]
    if alpha is not None and alpha.min() == 1:
        alpha = None
    reading = f"layer {layer_name}, {report}" if layer_name else str(report)
    return GreyImage(path, np.ascontiguousarray(values), alpha, reading, pixels)


def fill_missing_pixels(image: GreyImage, *, required: Mask | bool = True) -> LuminanceImage:
    """Composites `image` over its own mean luminance.

    Non-finite pixels count as transparent, but are an error where `required` is true.
    """
    luminance, alpha, reading = image.values, image.alpha, image.reading
    is_missing = ~np.isfinite(luminance)
    if is_missing.any():
        is_visible = True if alpha is None else alpha > 0
        if (is_missing & is_visible & required).any():
            raise IRNetError(f"Cannot read {image.path}: it holds NaN or infinite values.")
        luminance = np.where(is_missing, 0, luminance)
        alpha = np.where(is_missing, np.float32(0), 1 if alpha is None else alpha)
    if alpha is not None:
        if not alpha.any():
            raise IRNetError(f"Cannot read {image.path}: it is wholly transparent.")
        premultiplied = luminance * alpha
        mean_luminance = premultiplied.sum() / alpha.sum()
        luminance = premultiplied + (1 - alpha) * mean_luminance
        reading += ", transparent parts filled with the mean"
    check_mostly_positive(image)
    return LuminanceImage(luminance.astype(np.float32, copy=False), reading)


def check_mostly_positive(image: GreyImage) -> None:
    """Rejects logarithms and signed data, but not the few negative pixels that noise leaves."""
    is_visible = True if image.alpha is None else image.alpha > 0
    num_negative = np.count_nonzero((image.values < 0) & is_visible)
    num_positive = np.count_nonzero((image.values > 0) & is_visible)
    if num_negative > num_positive:
        proportion = num_negative / (num_negative + num_positive)
        raise IRNetError(
            f"Cannot read {image.path}: {proportion:.0%} of its non-zero values are negative, "
            "so they are not linear light."
        )


def threshold_mask(mask: GreyImage) -> Mask:
    """Half of the maximum works for 0 and 1 in any dtype, and tolerates compression noise."""
    values = np.where(mask.find_valid_pixels(), mask.values, 0)
    is_inside = values > values.max() / 2
    if not is_inside.any():
        raise IRNetError(f"The mask {mask.path} is empty. Expected white on the selected pixels.")
    return is_inside


def check_same_shape(first: GreyImage, second: GreyImage) -> None:
    """Raises `IRNetError` unless the two files have the same height and width."""
    if first.values.shape != second.values.shape:
        raise IRNetError(
            f"{first.path} has shape {first.values.shape}, "
            f"but {second.path} has shape {second.values.shape}."
        )


def load_image(
    image: ImageLike, *, encoding: Encoding = "auto", parameter: str = "image"
) -> Float[np.ndarray, "height width"]:
    """Returns the luminance of a file, or validates an array of luminance."""
    if isinstance(image, str | os.PathLike):
        return read_luminance(image, encoding=encoding).luminance
    luminance = np.asarray(image, np.float32)
    if luminance.ndim != 2 or not luminance.size or not np.isfinite(luminance).all():
        raise IRNetError(
            f"{parameter} must give finite luminance of shape [height, width], got an array of "
            f"shape {luminance.shape}.",
            parameter=parameter,
        )
    return luminance


def load_mask(mask: ImageLike, shape: tuple[int, ...], *, parameter: str = "mask") -> Mask:
    """Returns a file's white pixels or an array's non-zero ones. `shape` is its image's."""
    if isinstance(mask, str | os.PathLike):
        name = f"The mask {mask}"
        is_inside = threshold_mask(read_grey_image(Path(mask), encoding="linear", content="mask"))
    else:
        name = parameter
        is_inside = np.asarray(mask, bool)
    if is_inside.shape != shape:
        raise IRNetError(f"{name} has shape {is_inside.shape}, but its image has shape {shape}.")
    if not is_inside.any():
        raise IRNetError(f"{name} selects no pixel.", parameter=parameter)
    return is_inside


def resize_image(image: np.ndarray, shape: Sequence[int]) -> Float[np.ndarray, "height width"]:
    """Resamples one channel with an antialiased linear kernel, as float32."""
    height, width = shape
    source = Image.fromarray(image.astype(np.float32, copy=False))
    return np.asarray(source.resize((width, height), Image.Resampling.BILINEAR))


def list_image_files(directory: Path) -> list[Path]:
    """Returns the sorted image files directly in `directory`, except hidden ones."""
    return [
        path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]


def _decode_file(path: Path, encoding: Encoding, content: Content) -> tuple[DecodedImage, str]:
    """Returns the image, and the name of its layer if the file has named layers."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"expected a name ending in {', '.join(SUFFIXES)}")
    if suffix == ".exr":
        passes = REFLECTANCE_PASSES if content == "reflectance" else IMAGE_PASSES
        return decode_exr(path, encoding=encoding, passes=passes, max_pixels=MAX_PIXELS)
    if suffix == ".npy":
        return _decode_npy(path, encoding, content), ""
    return image_decoding.decode_image(path, encoding=encoding, max_pixels=MAX_PIXELS), ""


def _decode_npy(path: Path, encoding: Encoding, content: Content) -> DecodedImage:
    samples: np.ndarray = np.lib.format.open_memmap(path, mode="r")
    num_pixels = math.prod(samples.shape[:2])
    if num_pixels > MAX_PIXELS:
        raise ValueError(f"{num_pixels:,} pixels is over the limit of {MAX_PIXELS:,}")
    if content == "mask" and samples.ndim == 2:
        samples = samples.astype(np.float32)
    return image_decoding.decode_array(samples, encoding=encoding)
