"""Reads the stored samples of an image file, and the tags that say what they mean."""

from __future__ import annotations

__lazy_modules__ = ["imagecodecs", "tifffile"]

import io
import itertools
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

_PILLOW_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "AVIF", "JPEG2000", "PPM", "TGA")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_SIGNATURE_BYTES = 8
_PNG_CRC_BYTES = 4


@dataclass(frozen=True)
class ColorTags:
    """A file's colour metadata. All but `icc_profile` are chunks of PNG."""

    icc_profile: bytes | None = None
    cicp: bytes | None = None
    has_srgb_chunk: bool = False
    gamma: float | None = None
    chromaticities: tuple[float, ...] | None = None


@dataclass(frozen=True)
class StoredImage:
    """Samples as the file encodes them.

    Attributes:
        color: [height, width, channels], with 1 channel for grey, 3 for RGB and 4 for CMYK.
        alpha: [height, width], if the file has an alpha channel.
        bit_depth: The significant bits per sample. Integer white is `2**bit_depth - 1`.
        associated_alpha: Whether `color` is premultiplied by `alpha`.
        orientation: The EXIF orientation, from 1 to 8.
        num_ignored_channels: Extra channels that the file does not declare as alpha.
    """

    color: np.ndarray
    alpha: np.ndarray | None
    bit_depth: int
    associated_alpha: bool = False
    orientation: int = 1
    num_ignored_channels: int = 0
    has_multiple_frames: bool = False
    tags: ColorTags = ColorTags()


def split_channels(samples: np.ndarray) -> StoredImage:
    """Interprets an array's 1 to 4 channels as grey, grey and alpha, RGB, or RGB and alpha."""
    channels = np.atleast_3d(samples)
    if samples.ndim not in (2, 3) or channels.shape[2] > 4 or not samples.size:
        raise ValueError(f"expected [height, width] or up to 4 channels, not {samples.shape}")
    bit_depth = 8 * samples.dtype.itemsize
    if channels.shape[2] in (2, 4):
        return StoredImage(channels[..., :-1], channels[..., -1], bit_depth)
    return StoredImage(channels, None, bit_depth)


def read_stored_image(path: Path, max_pixels: int) -> StoredImage:
    """Reads the first frame of a file, whose content determines its format."""
    with path.open("rb") as file:
        signature = file.read(4)
    if signature in _TIFF_SIGNATURES:
        return _read_tiff(path, max_pixels)
    # Pillow warns of large images, which `max_pixels` governs here.
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(path, formats=_PILLOW_FORMATS)
    with image:
        _check_pixel_count(image.width * image.height, max_pixels)
        stored = _read_png(path, image) if image.format == "PNG" else _read_with_pillow(image)
        # PNG's override of `getexif` would decode the pixels a second time.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        # The further frames of a phone's JPEG (MPO) are previews or gain maps.
        is_animated = image.format != "MPO" and getattr(image, "is_animated", False)
    return replace(stored, orientation=orientation, has_multiple_frames=is_animated)


def _check_pixel_count(num_pixels: int, max_pixels: int) -> None:
    if num_pixels > max_pixels:
        raise ValueError(f"{num_pixels:,} pixels is over the limit of {max_pixels:,}")


def _read_with_pillow(image: Image.Image) -> StoredImage:
    tags = ColorTags(icc_profile=image.info.get("icc_profile"))
    if image.mode == "CMYK":
        return StoredImage(np.asarray(image), None, 8, tags=tags)
    if image.mode.startswith("I"):
        samples = np.asarray(image).astype(np.uint16)
    elif image.has_transparency_data:
        samples = np.asarray(image.convert("RGBA"))
    elif image.mode in ("L", "RGB", "F"):
        samples = np.asarray(image)
    else:
        samples = np.asarray(image.convert("RGB"))
    return replace(split_channels(samples), tags=tags)


def _read_png(path: Path, image: Image.Image) -> StoredImage:
    content = path.read_bytes()
    # Pillow drops the low byte of 16-bit colour, and does not report cICP.
    samples = imagecodecs.png_decode(content)
    chunks = _read_png_chunks(content, (b"cICP", b"eXIf"))
    if b"eXIf" in chunks:
        image.info["exif"] = chunks[b"eXIf"]
    tags = ColorTags(
        icc_profile=image.info.get("icc_profile"),
        cicp=chunks.get(b"cICP"),
        has_srgb_chunk="srgb" in image.info,
        gamma=image.info.get("gamma"),
        chromaticities=image.info.get("chromaticity"),
    )
    return replace(split_channels(samples), tags=tags)


def _read_png_chunks(content: bytes, chunk_types: tuple[bytes, ...]) -> dict[bytes, bytes]:
    file = io.BytesIO(content)
    file.seek(_PNG_SIGNATURE_BYTES)
    stream = PngImagePlugin.ChunkStream(file)
    chunks = {}
    while file.tell() < len(content):
        chunk_type, offset, length = stream.read()
        if chunk_type == b"IEND":
            break
        if chunk_type in chunk_types:
            chunks[chunk_type] = content[offset : offset + length]
        file.seek(offset + length + _PNG_CRC_BYTES)
    return chunks


def _read_tiff(path: Path, max_pixels: int) -> StoredImage:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        _check_pixel_count(page.imagelength * page.imagewidth, max_pixels)
        if page.imagedepth > 1 or page.samplesperpixel > 16:
            raise ValueError(f"expected one grey or colour image, not the shape {page.shape}")
        # tifffile pads a short strip with zeros.
        strips = zip(page.dataoffsets, page.databytecounts, strict=True)
        if any(offset + num_bytes > file.filehandle.size for offset, num_bytes in strips):
            raise ValueError("the file is truncated")
        # A page of another shape is a preview. ImageJ can store a whole stack under one page.
        has_second_frame = any(
            other.shape == page.shape for other in itertools.islice(file.pages, 1, 3)
        )
        is_stack = file.series[0].size > page.size
        return replace(
            _read_tiff_page(page),
            orientation=int(page.tags.valueof("Orientation", 1)),
            has_multiple_frames=has_second_frame or is_stack,
            tags=ColorTags(icc_profile=page.iccprofile),
        )


def _read_tiff_page(page: Any) -> StoredImage:
    photometric = tifffile.PHOTOMETRIC(page.photometric).name
    if photometric == "YCBCR" and page.compression == tifffile.COMPRESSION.JPEG:
        photometric = "RGB"  # The JPEG decoder converts it.
    channel_counts = {"MINISBLACK": 1, "MINISWHITE": 1, "PALETTE": 1, "RGB": 3, "SEPARATED": 4}
    if photometric not in channel_counts:
        raise ValueError(f"expected a grey, palette, RGB or CMYK TIFF, not {photometric}")
    num_colors = channel_counts[photometric]

    samples = page.asarray()
    if page.axes == "SYX":
        samples = np.moveaxis(samples, 0, -1)
    samples = samples.reshape(page.imagelength, page.imagewidth, -1)
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    # tifffile rescales channels of unequal depth, such as RGB565, to the range of their dtype.
    has_uniform_depth = isinstance(page.bitspersample, int)
    bit_depth = page.bitspersample if has_uniform_depth else 8 * samples.dtype.itemsize

    color = samples[..., :num_colors]
    alpha = None
    associated_alpha = False
    for index, meaning in enumerate(page.extrasamples, num_colors):
        if alpha is None and meaning != tifffile.EXTRASAMPLE.UNSPECIFIED:
            alpha = samples[..., index]
            associated_alpha = meaning == tifffile.EXTRASAMPLE.ASSOCALPHA
    num_ignored_channels = samples.shape[2] - num_colors - (alpha is not None)

    max_value = 1 if samples.dtype.kind == "f" else 2**bit_depth - 1
    if photometric == "MINISWHITE":
        color = max_value - color
    elif photometric == "PALETTE":
        # Pillow scales 8-bit entries by 256, other writers by 257, and some not at all.
        palette = page.colormap.T
        palette = palette if palette.max() < 256 else palette >> 8
        color = palette.astype(np.uint8)[color[..., 0]]
        alpha = None if alpha is None else np.rint(alpha * (255 / max_value)).astype(np.uint8)
        bit_depth = 8
    return StoredImage(
        color, alpha, bit_depth, associated_alpha, num_ignored_channels=num_ignored_channels
    )
