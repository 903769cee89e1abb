"""Luminance weights, the sRGB transfer function, and tone mapping for display."""

import numpy as np
from jaxtyping import Float, UInt8

LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)
"""The Rec. 709 luminance of linear red, green and blue."""

DISPLAY_GAMMA = 2.2

Image = Float[np.ndarray, "height width"]
Images = Float[np.ndarray, "scenes height width"]


def encode_srgb(linear: Float[np.ndarray, "..."]) -> UInt8[np.ndarray, "..."]:
    """Converts linear values, clipped to [0, 1], to 8-bit sRGB."""
    clipped = np.clip(linear, 0, 1)
    power_segment = 1.055 * clipped ** (1 / 2.4) - 0.055
    encoded = np.where(clipped <= 0.0031308, 12.92 * clipped, power_segment)
    return np.round(255 * encoded).astype(np.uint8)


def encode_gamma(linear: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    """Converts linear values, clipped to [0, 1], to display values in [0, 1]."""
    return np.clip(linear, 0, 1) ** (1 / DISPLAY_GAMMA)


def compute_white_level(values: Float[np.ndarray, "..."]) -> float:
    """Returns the positive value to display as white: the 99.5th percentile."""
    return max(float(np.percentile(values, 99.5)), 1e-30)


def normalize_exposure(images: Images) -> Images:
    """Scales each image so that its white level is 1."""
    return np.stack([image / compute_white_level(image) for image in images])


def stretch_contrast(image: Image) -> Image:
    """Maps an image in arbitrary units to linear values in [0, 1].

    After `encode_gamma`, the range from the 0.5th to the 99.5th percentile covers the display
    values uniformly.
    """
    low, high = np.percentile(image, [0.5, 99.5])
    value_range = high - low or 1
    display_values = np.clip((image - low) / value_range, 0, 1)
    return display_values**DISPLAY_GAMMA
