"""Decodes image files to linear light, as their tags say. Imports neither JAX nor pandas."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import UnidentifiedImageError

from thurstone.errors import InputError, check_choice
from thurstone.io import color
from thurstone.io.image_formats import ColorTags, StoredImage, read_stored_image, split_channels

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".gif")
MAX_PIXELS = 80_000_000

Encoding = Literal["auto", "srgb", "linear"]
Transfer = Literal["srgb", "linear", "gamma", "bt709", "icc"]
TransferSource = Literal["default", "argument", "cICP", "ICC", "sRGB", "gAMA", "cHRM"]

# Code points of ITU-T H.273, which PNG's cICP chunk holds.
_CICP_PRIMARIES = {1: color.REC709, 9: color.REC2020, 12: color.DISPLAY_P3}
_CICP_TRANSFERS: dict[int, tuple[Transfer, float | None]] = {
    1: ("bt709", None),
    4: ("gamma", 2.2),
    5: ("gamma", 2.8),
    6: ("bt709", None),
    8: ("linear", None),
    13: ("srgb", None),
    14: ("bt709", None),
    15: ("bt709", None),
}
_CICP_HDR_NAMES = {16: "PQ", 18: "HLG"}
# The PNG specification prescribes this gAMA for sRGB images, and some writers give no other tag.
_SRGB_FILE_GAMMA = 0.45455


class ImageError(InputError):
    """An image file cannot be decoded.

    Attributes:
        path: The file.
        reason: The cause, without the path.
    """

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} cannot be read as an image: {reason}.")
        self.path = path
        self.reason = reason


@dataclass(frozen=True)
class DecodingReport:
    """How stored samples became linear light. `str` gives a phrase for users.

    Attributes:
        bit_depth: The significant bits per sample.
        is_float: Whether the samples were floating-point numbers.
        is_color: Whether there was more than one colour channel.
        transfer: The transfer function that was inverted.
        source: What determined `transfer`: a tag of the file, the `encoding` argument or neither.
        gamma: The decoding exponent, if `transfer` is `"gamma"`.
        orientation: The EXIF orientation that was applied; 1 leaves the image unchanged.
        associated_alpha: Whether the colours were stored premultiplied by alpha.
        num_ignored_channels: Extra channels that the file does not declare as alpha.
    """

    bit_depth: int
    is_float: bool
    is_color: bool
    transfer: Transfer
    source: TransferSource
    gamma: float | None = None
    orientation: int = 1
    associated_alpha: bool = False
    num_ignored_channels: int = 0

    def __str__(self) -> str:
        number_type = "float " if self.is_float else ""
        channels = "colour" if self.is_color else "grey"
        conversion = {
            "srgb": "decoded from sRGB",
            "linear": "taken as linear",
            "gamma": f"decoded with gamma {self.gamma or 1:.3g}",
            "bt709": "decoded from BT.709",
            "icc": "decoded with its ICC profile",
        }[self.transfer]
        if self.source in ("cICP", "gAMA"):
            conversion += f" ({self.source} chunk)"
        phrases = [f"{self.bit_depth}-bit {number_type}{channels}", conversion]
        if count := self.num_ignored_channels:
            phrases.append(f"{count} unspecified channel{'s' if count > 1 else ''} ignored")
        if self.orientation != 1:
            phrases.append("turned upright")
        return ", ".join(phrases)


class DecodedImage(NamedTuple):
    """An upright image in linear light.

    Attributes:
        pixels: float32 [height, width, 1 or 3], with the Rec. 709 primaries and white at 1. Not
            premultiplied and not clipped: colours of a wider gamut have negative components.
        alpha: float32 [height, width] in [0, 1], or `None` if the file has no alpha channel.
        report: How the file was decoded.
    """

    pixels: np.ndarray
    alpha: np.ndarray | None
    report: DecodingReport


class _ColorEncoding(NamedTuple):
    transfer: Transfer
    source: TransferSource
    gamma: float | None = None
    chromaticities: tuple[float, ...] = color.REC709
    is_narrow_range: bool = False


def decode_image(
    path: str | os.PathLike,
    *,
    encoding: Encoding = "auto",
    max_pixels: int = MAX_PIXELS,
    allow_multiple_frames: bool = False,
) -> DecodedImage:
    """Decodes a PNG, JPEG, TIFF, WebP, BMP or GIF file to linear light.

    The first tag present determines the colour space: cICP, an ICC profile, PNG's sRGB chunk, then
    gAMA and cHRM. Without any, integers are sRGB and floating-point numbers are linear.

    Args:
        path: The file.
        encoding: `"srgb"` or `"linear"` overrides the colour tags.
        max_pixels: Larger images are rejected before their pixels are read.
        allow_multiple_frames: Whether to take the first frame of an animation or a stack.

    Returns:
        The pixels, the alpha channel and a report of the decoding.

    Raises:
        ImageError: If the file is missing, damaged, too large or in an unsupported encoding.

    Example:
        >>> pixels, alpha, report = decode_image("scan.tif")
        >>> str(report)
        '12-bit grey, decoded from sRGB'
    """
    check_choice("encoding", encoding, Encoding)
    path = Path(path)
    try:
        stored = read_stored_image(path, max_pixels)
        if stored.has_multiple_frames and not allow_multiple_frames:
            raise ValueError("it has several frames, and only still images are supported")
        return _decode_stored_image(stored, encoding)
    except UnidentifiedImageError as error:
        raise ImageError(path, "its header is damaged or of an unsupported format") from error
    except ImportError:
        raise
    # Each codec has its own exception types for damaged data.
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ImageError(path, reason.rstrip(".")) from error


def decode_array(
    samples: np.ndarray, *, encoding: Encoding = "auto", associated_alpha: bool = False
) -> DecodedImage:
    """Decodes an array as `decode_image` decodes a file without colour tags.

    Args:
        samples: uint8, uint16 or floats, [height, width] or [height, width, 1 to 4 channels].
            The second of 2 channels and the fourth of 4 are alpha.
        encoding: As for `decode_image`.
        associated_alpha: Whether the colours are premultiplied by alpha.

    Returns:
        The pixels, the alpha channel and a report of the decoding.

    Raises:
        ValueError: If the shape or dtype is unsupported.

    Example:
        >>> decode_array(np.array([[0, 255]], np.uint8)).pixels.ravel().tolist()
        [0.0, 1.0]
    """
    check_choice("encoding", encoding, Encoding)
    stored = replace(split_channels(samples), associated_alpha=associated_alpha)
    return _decode_stored_image(stored, encoding)


def _decode_stored_image(stored: StoredImage, encoding: Encoding) -> DecodedImage:
    orientation = stored.orientation if stored.orientation in range(1, 9) else 1
    samples = _apply_orientation(stored.color, orientation)
    is_float = samples.dtype.kind == "f"
    if not is_float and (samples.dtype.kind != "u" or stored.bit_depth > 16):
        raise ValueError(f"expected 8-bit, 16-bit or floating-point values, not {samples.dtype}")
    max_value = 1 if is_float else 2**stored.bit_depth - 1

    alpha = None
    if stored.alpha is not None:
        alpha = _apply_orientation(stored.alpha, orientation)
        alpha = color.normalize_samples(alpha, max_value).clip(0, 1)
        if stored.associated_alpha:
            # The stored values were multiplied after encoding, so they are divided before decoding.
            samples = color.normalize_samples(samples, max_value)
            samples /= np.where(alpha > 0, alpha, np.inf)[..., None]
            max_value = 1

    color_encoding = _select_color_encoding(stored.tags, encoding, is_float)
    if color_encoding.transfer == "icc":
        pixels = color.apply_profile(samples, max_value, stored.tags.icc_profile or b"")
    else:
        pixels = _linearize_samples(samples, max_value, color_encoding)

    report = DecodingReport(
        bit_depth=stored.bit_depth,
        is_float=is_float,
        is_color=pixels.shape[2] > 1,
        transfer=color_encoding.transfer,
        source=color_encoding.source,
        gamma=color_encoding.gamma,
        orientation=orientation,
        associated_alpha=stored.associated_alpha and alpha is not None,
        num_ignored_channels=stored.num_ignored_channels,
    )
    return DecodedImage(pixels, alpha, report)


def _select_color_encoding(tags: ColorTags, encoding: Encoding, is_float: bool) -> _ColorEncoding:
    """Applies the PNG specification's order of precedence, which covers the other formats too."""
    if encoding != "auto":
        return _ColorEncoding(encoding, "argument")
    if tags.cicp:
        return _parse_cicp(tags.cicp)
    if tags.icc_profile:
        try:
            is_srgb = color.is_srgb_profile(tags.icc_profile)
        except RuntimeError as error:
            raise ValueError("its ICC profile is damaged") from error
        return _ColorEncoding("srgb" if is_srgb else "icc", "ICC")
    if tags.has_srgb_chunk:
        return _ColorEncoding("srgb", "sRGB")

    chromaticities = tags.chromaticities or color.REC709
    if not tags.gamma:
        source: TransferSource = "cHRM" if tags.chromaticities else "default"
        return _ColorEncoding("linear" if is_float else "srgb", source, None, chromaticities)
    if math.isclose(tags.gamma, _SRGB_FILE_GAMMA, abs_tol=1e-4):
        return _ColorEncoding("srgb", "gAMA", None, chromaticities)
    if tags.gamma == 1:
        return _ColorEncoding("linear", "gAMA", None, chromaticities)
    return _ColorEncoding("gamma", "gAMA", 1 / tags.gamma, chromaticities)


def _parse_cicp(chunk: bytes) -> _ColorEncoding:
    primaries_code, transfer_code, _, is_full_range = chunk
    if transfer_code in _CICP_HDR_NAMES:
        name = _CICP_HDR_NAMES[transfer_code]
        raise ValueError(f"its cICP chunk declares {name} high dynamic range, which is unsupported")
    if primaries_code not in _CICP_PRIMARIES or transfer_code not in _CICP_TRANSFERS:
        raise ValueError(
            f"its cICP chunk declares the unsupported combination of primaries {primaries_code} "
            f"and transfer function {transfer_code}"
        )
    transfer, gamma = _CICP_TRANSFERS[transfer_code]
    chromaticities = _CICP_PRIMARIES[primaries_code]
    return _ColorEncoding(transfer, "cICP", gamma, chromaticities, not is_full_range)


def _linearize_samples(samples: np.ndarray, max_value: int, encoding: _ColorEncoding) -> np.ndarray:
    def invert_transfer(values: np.ndarray) -> np.ndarray:
        if encoding.is_narrow_range:
            step = (max_value + 1) / 256
            values = np.clip((values * max_value - 16 * step) / (219 * step), 0, 1)
        match encoding.transfer:
            case "srgb":
                return color.decode_srgb(values)
            case "bt709":
                return color.decode_bt709(values)
            case "gamma":
                return values ** (encoding.gamma or 1)
            case _:
                return values

    if samples.shape[2] == 4:
        # CMYK without a profile: each ink absorbs its complementary colour, and black absorbs all.
        transmittance = 1 - color.normalize_samples(samples, max_value)
        samples = transmittance[..., :3] * transmittance[..., 3:]
        max_value = 1
    pixels = color.apply_curve(samples, max_value, invert_transfer)
    if pixels.shape[2] == 1 or np.allclose(encoding.chromaticities, color.REC709, atol=1e-3):
        return pixels
    return pixels @ color.compute_conversion_matrix(encoding.chromaticities)


def _apply_orientation(array: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        array = array.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        array = array[::-1]
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    return np.ascontiguousarray(array)
