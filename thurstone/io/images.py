"""Finds stimulus images, and prepares them for a study's page and for thumbnails."""

__lazy_modules__ = ["imagecodecs", "scipy.sparse"]

import math
import os
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import Image
from scipy.sparse import csr_array

from thurstone.errors import InputError
from thurstone.io import color
from thurstone.io.image_decoding import SUFFIXES, DecodedImage, decode_image

_THUMBNAIL_SUFFIXES = (*SUFFIXES, ".jfif", ".avif", ".jp2", ".pbm", ".pgm", ".ppm", ".tga")


class EncodedStimulus(NamedTuple):
    """A PNG, and the upright width and height of the file that it was made from."""

    png: bytes
    source_size: tuple[int, int]


def list_directory(directory: Path) -> list[Path]:
    """Returns the sorted entries of `directory`, without hidden ones."""
    try:
        return sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"The directory {directory} cannot be read: {error.strerror}.") from None


def list_stimuli(directory: Path) -> dict[str, Path]:
    """Returns the image files in `directory` by label, which is the file name without suffix."""
    stimuli: dict[str, Path] = {}
    for path in list_directory(directory):
        if path.suffix.lower() not in SUFFIXES or not path.is_file():
            continue
        label = path.stem.strip() or path.name
        if label in stimuli:
            raise InputError(f"{stimuli[label]} and {path.name} would share a label. Rename one.")
        stimuli[label] = path
    return stimuli


def find_stimulus_images(directory: str | os.PathLike, labels: Iterable[str]) -> dict[str, Path]:
    """Returns, by label, the images in `directory` whose file name or stem is that label.

    A label that is a path is matched by its last component.
    """
    if not Path(directory).is_dir():
        raise InputError(f"{directory} is not a directory of stimuli.")
    entries = list_directory(Path(directory))
    files = [path for path in entries if path.suffix.lower() in _THUMBNAIL_SUFFIXES]
    # Labels are in Unicode's composed form, and macOS may store file names decomposed.
    by_name = {unicodedata.normalize("NFC", path.stem): path for path in files}
    by_name |= {unicodedata.normalize("NFC", path.name): path for path in files}
    images = {}
    for label in labels:
        name = label.replace("\\", "/").rpartition("/")[2]
        if name in by_name:
            images[label] = by_name[name]
    return images


def encode_stimulus(path: Path, max_width: int) -> EncodedStimulus:
    """Converts an image file to an upright, lossless PNG without the file's metadata.

    The PNG is sRGB, unless its colours need the gamut of Display P3 or Rec. 2020. An image wider
    than `max_width` pixels is reduced to that width.
    """
    image = decode_image(path)
    if image.report.is_float:
        _check_display_range(image, path)
    height, width = image.pixels.shape[:2]
    if width > max_width:
        image = _resize_image(image, max_width, max(1, round(height * max_width / width)))
    return EncodedStimulus(_encode_png(image), (width, height))


def resize_stimulus(png: bytes, width: int, height: int) -> bytes:
    """Resizes a PNG of `encode_stimulus` in linear light, and keeps its bit depth and colours."""
    with _write_temporary_png(png) as path:
        return _encode_png(_resize_image(decode_image(path), width, height))


def read_thumbnail(path: Path, max_width: int, max_height: int) -> np.ndarray:
    """Returns an image scaled to fit the given size, as 8-bit sRGB [height, width, 4]."""
    image = decode_image(path, allow_multiple_frames=True)
    height, width = image.pixels.shape[:2]
    factor = min(max_width / width, max_height / height)
    image = _resize_image(image, max(1, round(width * factor)), max(1, round(height * factor)))
    image = image._replace(pixels=np.nan_to_num(image.pixels))
    return np.asarray(Image.fromarray(_quantize_image(image, np.uint8)).convert("RGBA"))


def encode_thumbnail(image: Path | bytes, max_width: int, max_height: int) -> bytes:
    """Returns `read_thumbnail` of a file, or of a file's content, as a PNG."""
    if isinstance(image, Path):
        return bytes(imagecodecs.png_encode(read_thumbnail(image, max_width, max_height)))
    with _write_temporary_png(image) as path:
        return encode_thumbnail(path, max_width, max_height)


@contextmanager
def _write_temporary_png(png: bytes) -> Iterator[Path]:
    """Yields a path for the decoder, which applies colour profiles and reads only files."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "stimulus.png")
        path.write_bytes(png)
        yield path


def _encode_png(image: DecodedImage) -> bytes:
    chromaticities, image = _convert_to_smallest_gamut(image)
    samples = _quantize_image(image, np.uint16 if image.report.bit_depth > 8 else np.uint8)
    is_srgb = chromaticities == color.REC709
    profile = None if is_srgb else color.create_profile(chromaticities, linear=False)
    return bytes(imagecodecs.png_encode(samples, level=3, iccprofile=profile))


def _check_display_range(image: DecodedImage, path: Path) -> None:
    minimum, maximum = image.pixels.min(), image.pixels.max()
    if not (minimum >= -color.SRGB_TOLERANCE and maximum <= 1 + color.SRGB_TOLERANCE):
        raise InputError(
            f"{path} has floating-point values from {minimum:g} to {maximum:g}, and a screen "
            "shows 0 to 1. Save it with 8 or 16 bits."
        )


def _convert_to_smallest_gamut(image: DecodedImage) -> tuple[tuple[float, ...], DecodedImage]:
    """Returns the smallest standard gamut that holds the colours, and the image in that gamut."""
    gamut, pixels = color.REC709, image.pixels
    for wider_gamut in (color.DISPLAY_P3, color.REC2020):
        if not image.report.is_color or pixels.min() >= -color.SRGB_TOLERANCE:
            break
        gamut = wider_gamut
        pixels = image.pixels @ np.linalg.inv(color.compute_conversion_matrix(gamut))
    return gamut, image._replace(pixels=pixels)


def _resize_image(image: DecodedImage, width: int, height: int) -> DecodedImage:
    """Resamples premultiplied linear light, which preserves the mean luminance."""
    if image.alpha is None:
        return image._replace(pixels=_resize_array(image.pixels, width, height))
    alpha = _resize_array(image.alpha[..., None], width, height).clip(0, 1)
    premultiplied = _resize_array(image.pixels * image.alpha[..., None], width, height)
    pixels = premultiplied / np.where(alpha > 0, alpha, np.inf)
    return image._replace(pixels=pixels, alpha=alpha[..., 0])


def _resize_array(array: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resizes [height, width, channels]. Pillow needs a copy per channel, and is slower."""
    transposed = _resize_rows(array, height).swapaxes(0, 1)
    return _resize_rows(transposed, width).swapaxes(0, 1)


def _resize_rows(array: np.ndarray, new_size: int) -> np.ndarray:
    """Resamples axis 0 with a Hamming-windowed sinc, cut off before its first negative lobe.

    The overshoot of a negative lobe would be clipped, which changes the luminance.
    """
    size = len(array)
    ratio = size / new_size
    radius = max(ratio, 1)
    centers = (np.arange(new_size)[:, None] + 0.5) * ratio - 0.5
    sources = np.ceil(centers - radius).astype(int) + np.arange(math.ceil(2 * radius))
    distances = (sources - centers) / radius
    weights = np.sinc(distances) * (0.54 + 0.46 * np.cos(np.pi * distances))
    is_used = (np.abs(distances) < 1) & (sources >= 0) & (sources < size)
    weights /= weights.sum(axis=1, keepdims=True, where=is_used)
    targets, _ = np.nonzero(is_used)
    matrix = csr_array(
        (weights[is_used], (targets, sources[is_used])), shape=(new_size, size), dtype=np.float32
    )
    return (matrix @ array.reshape(size, -1)).reshape(new_size, *array.shape[1:])


def _quantize_image(image: DecodedImage, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """Returns integer samples with the sRGB transfer function, and alpha as the last channel."""
    values = color.encode_srgb(image.pixels)
    if image.alpha is not None:
        values = np.dstack([values, image.alpha])
    samples = np.rint(values * np.iinfo(dtype).max).astype(dtype, order="C")
    return samples[..., 0] if samples.shape[2] == 1 else samples
