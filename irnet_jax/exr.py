"""Decodes OpenEXR files, including the multilayer files of Blender and other renderers."""

from __future__ import annotations

__lazy_modules__ = ["OpenEXR"]

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import OpenEXR

from thurstone.io import color
from thurstone.io.image_decoding import DecodedImage, Encoding, decode_array

IMAGE_PASSES = ("", "Composite.Combined", "Combined")
"""The passes that hold the final image, in order of preference. "" is the unnamed layer."""

REFLECTANCE_PASSES = ("Diffuse Color", "DiffCol", "Denoising Albedo", "albedo", "")
"""Blender calls the first of these "DiffCol" before version 5."""

_ACES_WHITE = (0.32168, 0.33767)
# Blender 5 declares its colour space by the header's colorInteropID, mostly without chromaticities.
_INTEROP_CHROMATICITIES = {
    "unknown": color.REC709,
    "data": color.REC709,
    "lin_rec709": color.REC709,
    "lin_rec2020": color.REC2020,
    "lin_p3d65": color.DISPLAY_P3,
    "lin_ap0": (*_ACES_WHITE, 0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077),
    "lin_ap1": (*_ACES_WHITE, 0.713, 0.293, 0.165, 0.830, 0.128, 0.044),
}


class _Layer(NamedTuple):
    """`channel_names` are the full names of 1 or 3 colour channels, then of alpha if present."""

    part_index: int
    channel_names: list[str]


def decode_exr(
    path: Path, *, encoding: Encoding, passes: Sequence[str], max_pixels: int
) -> tuple[DecodedImage, str]:
    """Returns one layer of the file within its display window, and that layer's name.

    The layer is the first of `passes` that the file has, or else its only colour layer.

    Raises:
        ValueError: The file is too large, or its layers are ambiguous or unsupported.
        RuntimeError: The file is damaged.
    """
    headers = [part.header for part in OpenEXR.File(str(path), header_only=True).parts]
    for header in headers:
        _check_header(header, max_pixels)
    layers = _find_color_layers(headers)
    layer_name = _select_layer(list(layers), passes)
    part_index, channel_names = layers[layer_name]
    header = headers[part_index]

    parts = OpenEXR.File(str(path), separate_channels=True).parts
    if len(parts) < len(headers):
        raise ValueError("its pixel data is damaged")
    samples = np.dstack([parts[part_index].channels[name].pixels for name in channel_names])
    image = decode_array(samples, encoding=encoding, associated_alpha=True)
    if encoding == "auto" and image.report.is_color:
        image = _convert_primaries(image, header)
    return _crop_to_display_window(image, header), layer_name


def _check_header(header: Mapping[str, Any], max_pixels: int) -> None:
    if header["type"] in (OpenEXR.deepscanline, OpenEXR.deeptile):
        raise ValueError("it holds deep data, which is unsupported")
    for window_name in ("dataWindow", "displayWindow"):
        first_corner, last_corner = header[window_name]
        width, height = (last_corner.astype(int) - first_corner + 1).tolist()
        if width * height > max_pixels:
            raise ValueError(f"{width * height:,} pixels is over the limit of {max_pixels:,}")


def _find_color_layers(headers: Sequence[Mapping[str, Any]]) -> dict[str, _Layer]:
    """Groups channels named LAYER.R, LAYER.G and so on. A file's only channel counts as grey."""
    layers = {}
    all_names: list[str] = []
    for part_index, header in enumerate(headers):
        names = [channel.name for channel in header["channels"]]
        all_names += names
        for layer_name in dict.fromkeys(name.rpartition(".")[0] for name in names):
            channel_names = _find_color_channels(names, layer_name)
            if channel_names:
                # Some renderers write a part per pass, each with unprefixed channels.
                key = layer_name or (header["name"] if part_index else "")
                layers[key] = _Layer(part_index, channel_names)
    if len(all_names) == 1:
        return {all_names[0].rpartition(".")[0]: _Layer(0, all_names)}
    if not layers:
        raise ValueError(f"expected RGB or Y channels, not {', '.join(all_names)}")
    return layers


def _find_color_channels(names: Sequence[str], layer_name: str) -> list[str]:
    prefix = f"{layer_name}." if layer_name else ""
    suffixes = {suffix for suffix in "RGBAXY" if prefix + suffix in names}
    if suffixes >= set("RGB"):
        selected = ["R", "G", "B"]
    elif "Y" in suffixes and "X" not in suffixes:  # With X, it is a vector such as a normal.
        selected = ["Y"]
    else:
        return []
    if "A" in suffixes:
        selected.append("A")
    return [prefix + suffix for suffix in selected]


def _select_layer(layer_names: list[str], passes: Sequence[str]) -> str:
    candidates = layer_names
    for pass_name in passes:
        matches = [name for name in layer_names if f".{name}".endswith(f".{pass_name}")]
        if matches:
            candidates = matches
            break
    if len(candidates) > 1:
        raise ValueError(f"it has several layers ({', '.join(candidates)}); save one by itself")
    return candidates[0]


def _convert_primaries(image: DecodedImage, header: Mapping[str, Any]) -> DecodedImage:
    if "chromaticities" in header:
        *primaries, white_x, white_y = header["chromaticities"]
        chromaticities = (white_x, white_y, *primaries)
    else:
        interop_id = header.get("colorInteropID", "unknown")
        color_space = interop_id.removesuffix("_scene").removesuffix("_display")
        if color_space not in _INTEROP_CHROMATICITIES:
            raise ValueError(f"its colour space {interop_id!r} is unsupported")
        chromaticities = _INTEROP_CHROMATICITIES[color_space]
    if np.allclose(chromaticities, color.REC709, atol=1e-3):
        return image
    return image._replace(pixels=image.pixels @ color.compute_conversion_matrix(chromaticities))


def _crop_to_display_window(image: DecodedImage, header: Mapping[str, Any]) -> DecodedImage:
    """Pixels of the display window that are outside the data window become transparent."""
    data_first, data_last = np.array(header["dataWindow"], int)
    display_first, display_last = np.array(header["displayWindow"], int)
    if (data_first == display_first).all() and (data_last == display_last).all():
        return image
    columns, rows = (
        np.arange(first, last + 1) - origin
        for first, last, origin in zip(display_first, display_last, data_first, strict=True)
    )
    height, width = image.pixels.shape[:2]
    has_data = np.outer((rows >= 0) & (rows < height), (columns >= 0) & (columns < width))
    indices = np.ix_(rows.clip(0, height - 1), columns.clip(0, width - 1))
    alpha = has_data.astype(np.float32)
    if image.alpha is not None:
        alpha *= image.alpha[indices]
    return image._replace(pixels=image.pixels[indices], alpha=alpha)
