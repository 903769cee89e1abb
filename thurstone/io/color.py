"""Transfer functions, primaries and ICC profiles. Little CMS does the colour management.

"Linear RGB" has the Rec. 709 primaries and white at 1. Colours outside that gamut have negative
components.
"""

__lazy_modules__ = ["imagecodecs"]

from collections.abc import Callable, Sequence
from functools import cache

import imagecodecs
import numpy as np

# Tuples of the white point and the red, green and blue primaries, each as CIE x, y.
_D65 = (0.3127, 0.3290)
REC709 = (*_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060)
DISPLAY_P3 = (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
REC2020 = (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046)

# The sRGB profiles of different vendors agree within this, in linear RGB.
SRGB_TOLERANCE = 1e-3
_ADDITIVITY_TOLERANCE = 1e-5


def decode_srgb(values: np.ndarray) -> np.ndarray:
    """Converts sRGB-encoded values to linear light (IEC 61966-2-1)."""
    power_segment = ((np.maximum(values, 0) + 0.055) / 1.055) ** 2.4
    return np.where(values <= 0.04045, values / 12.92, power_segment)


def encode_srgb(linear: np.ndarray) -> np.ndarray:
    """Converts linear light to sRGB-encoded values, clipped to [0, 1]."""
    clipped = np.clip(linear, 0, 1)
    power_segment = 1.055 * clipped ** (1 / 2.4) - 0.055
    return np.where(clipped <= 0.0031308, 12.92 * clipped, power_segment)


def decode_bt709(values: np.ndarray) -> np.ndarray:
    """Inverts the opto-electronic transfer function of ITU-R BT.709."""
    power_segment = ((np.maximum(values, 0) + 0.099) / 1.099) ** (1 / 0.45)
    return np.where(values < 0.081, values / 4.5, power_segment)


def normalize_samples(samples: np.ndarray, max_value: int) -> np.ndarray:
    """Returns `samples / max_value` in float32."""
    return np.divide(samples, max_value, dtype=np.float32)


def apply_curve(
    samples: np.ndarray, max_value: int, curve_fn: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Returns `curve_fn(samples / max_value)` in float32, by lookup table for integer samples."""
    if samples.dtype.kind == "f":
        return curve_fn(normalize_samples(samples, max_value))
    table = curve_fn(np.linspace(0, 1, max_value + 1))
    return table.astype(np.float32)[samples]


def create_profile(chromaticities: Sequence[float], *, linear: bool) -> bytes:
    """Creates an RGB ICC profile whose transfer function is linear or that of sRGB."""
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=chromaticities[:2],
        primaries=chromaticities[2:],
        gamma=1.0 if linear else None,
        transferfunction=None if linear else "srgb",
    )


@cache
def compute_conversion_matrix(chromaticities: tuple[float, ...]) -> np.ndarray:
    """Returns the matrix `m` such that `pixels @ m` converts these primaries to linear RGB."""
    profile = create_profile(chromaticities, linear=True)
    return _transform_colors(np.eye(3, dtype=np.float32), profile, "rgb")


def is_srgb_profile(profile: bytes) -> bool:
    """Returns whether `profile` is sRGB, or a grey profile with its curve, but for rounding."""
    color_space = _get_color_space(profile)
    if color_space not in ("gray", "rgb"):
        return False
    colors = _create_color_grid(1 if color_space == "gray" else 3)
    linear = _transform_colors(colors, profile, color_space)
    return np.allclose(linear, decode_srgb(colors), rtol=0, atol=SRGB_TOLERANCE)


def apply_profile(samples: np.ndarray, max_value: int, profile: bytes) -> np.ndarray:
    """Converts grey, RGB or CMYK samples [height, width, channels] to linear grey or RGB.

    Raises:
        ValueError: If the colour space of `profile` does not fit the number of channels.
    """
    color_space = _get_color_space(profile)
    num_channels = samples.shape[-1]
    if color_space not in (("cmyk",) if num_channels == 4 else ("gray", "rgb")):
        raise ValueError(f"its ICC profile is for {color_space}, not for {num_channels} channels")

    if color_space == "cmyk":
        inks = np.rint(65535 * normalize_samples(samples, max_value)).astype(np.uint16)
        return _transform_colors(inks, profile, "cmyk")

    if color_space == "gray" or num_channels == 1:
        # Converters leave RGB profiles on grey images and the reverse; the neutral axis applies.
        def transform_neutral(levels: np.ndarray) -> np.ndarray:
            colors = np.repeat(levels[..., None], 1 if color_space == "gray" else 3, axis=-1)
            return _transform_colors(colors.astype(np.float32), profile, color_space)[..., 1]

        return apply_curve(samples, max_value, transform_neutral)

    if samples.dtype.kind == "f" or not _is_additive(profile):
        return _transform_colors(normalize_samples(samples, max_value), profile, "rgb")

    # Little CMS evaluates three power functions per pixel; a table per channel gives the same sum.
    levels = np.linspace(0, 1, max_value + 1, dtype=np.float32)
    ramps = np.eye(3, dtype=np.float32)[:, None, :] * levels[:, None]
    tables = _transform_colors(ramps, profile, "rgb")
    pixels = np.empty(samples.shape, np.float32)
    # A row's temporary arrays stay in the processor's cache.
    for row, output in zip(samples, pixels, strict=True):
        output[:] = sum(tables[channel].take(row[:, channel], axis=0) for channel in range(3))
    return pixels


def _get_color_space(profile: bytes) -> str:
    return imagecodecs.cms_info(profile)["colorspace"]


def _create_color_grid(num_channels: int) -> np.ndarray:
    levels = np.linspace(0, 1, 12, dtype=np.float32)
    return np.stack(np.meshgrid(*[levels] * num_channels), axis=-1).reshape(-1, num_channels)


def _is_additive(profile: bytes) -> bool:
    """Returns whether the output of an RGB profile is the sum of its outputs for each channel."""
    colors = _create_color_grid(3)
    single_channels = np.eye(3, dtype=np.float32)[:, None, :] * colors
    summed = _transform_colors(single_channels, profile, "rgb").sum(axis=0)
    direct = _transform_colors(colors, profile, "rgb")
    return np.allclose(summed, direct, rtol=0, atol=_ADDITIVITY_TOLERANCE)


def _transform_colors(colors: np.ndarray, profile: bytes, color_space: str) -> np.ndarray:
    """Converts colours [..., channels] to linear RGB [..., 3], relative to the media white."""
    row = np.ascontiguousarray(colors).reshape(1, -1, colors.shape[-1])
    linear = imagecodecs.cms_transform(
        row[..., 0] if color_space == "gray" else row,
        profile,
        imagecodecs.cms_profile("linearrgb"),
        colorspace=color_space,
        planar=False,
        outcolorspace="rgb",
        outdtype=np.float32,
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
    )
    return linear.reshape(*colors.shape[:-1], 3)
