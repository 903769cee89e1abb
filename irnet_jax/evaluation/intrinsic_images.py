"""Colour albedo and shading from a model's output, and the files that `predict` writes of them."""

from __future__ import annotations

__lazy_modules__ = ["OpenEXR"]

import io
import math
from typing import Literal, NamedTuple

import numpy as np
import OpenEXR
from jaxtyping import Float
from PIL import Image, ImageDraw

from irnet_jax.images import Mask
from irnet_jax.models.batching import downsample
from irnet_jax.models.model import Model
from renders.color import compute_white_level, encode_srgb, stretch_contrast

ImageFormat = Literal["png", "exr", "none"]
GreyPixels = Float[np.ndarray, "height width"]
Pixels = Float[np.ndarray, "height width channels"]

MIN_REFLECTANCE = 1e-3
MAX_EXPOSURE_SAMPLES = 20_000
MAX_PANEL_SIDE = 640
TARGET_PANEL_SIDE = 256
MIN_PANEL_WIDTH = 90
PANEL_GAP = 6
TITLE_HEIGHT = 22


class IntrinsicImages(NamedTuple):
    """Linear images whose product is the input. Both are 0 where the input is masked."""

    albedo: Pixels
    shading: Pixels


def has_intrinsic_images(model: Model) -> bool:
    """Returns whether the model's output is known to be reflectance or its logarithm."""
    return model.gives_reflectance or model.output_scale == "log10"


def decompose_image(
    channels: Pixels, luminance: GreyPixels, response: GreyPixels, model: Model, mask: Mask
) -> IntrinsicImages:
    """Divides the image by the grey shading that the model's `response` implies."""
    reflectance = response
    if model.output_scale == "log10":
        reflectance = 10 ** np.minimum(response - response[mask].max(), 0)
    reflectance = np.maximum(reflectance, MIN_REFLECTANCE)[..., None]
    shading = np.where(mask, np.maximum(luminance, 0), 0)[..., None] / reflectance
    # A black pixel has no hue, so its albedo is grey.
    albedo = np.repeat(reflectance * mask[..., None], channels.shape[-1], axis=-1)
    np.divide(channels, shading, out=albedo, where=shading > 0)
    return IntrinsicImages(albedo, shading)


def encode_intrinsic_images(
    images: IntrinsicImages, mask: Mask, image_format: ImageFormat
) -> list[bytes]:
    """Returns the files of albedo and shading. They have alpha only if a pixel is masked."""
    alpha = None if mask.all() else mask.astype(np.float32)
    if image_format == "exr":
        return [_encode_exr(pixels, alpha) for pixels in images]
    shading = _expose_pixels(images.shading, mask)
    return [_encode_png(pixels, alpha) for pixels in (images.albedo, shading)]


def encode_preview(
    channels: Pixels, response: GreyPixels, images: IntrinsicImages | None, mask: Mask
) -> bytes:
    """Returns a PNG of the input beside either its intrinsic images or the model's response."""
    factor = math.ceil(max(mask.shape) / MAX_PANEL_SIDE)

    def reduce_pixels(pixels: Pixels) -> Pixels:
        return np.dstack([downsample(plane, factor) for plane in np.moveaxis(pixels, -1, 0)])

    small_mask = downsample(mask, factor) > 0
    visible_channels = np.where(mask[..., None], channels, 0)
    panels = {"input": _expose_pixels(reduce_pixels(visible_channels), small_mask)}
    if images is None:
        panels["response"] = stretch_contrast(downsample(response, factor))[..., None]
    else:
        panels["reflectance"] = reduce_pixels(images.albedo)
        panels["shading"] = _expose_pixels(reduce_pixels(images.shading), small_mask)

    height, width = small_mask.shape
    zoom = max(1, TARGET_PANEL_SIDE // max(height, width))
    stride = max(width * zoom, MIN_PANEL_WIDTH) + PANEL_GAP
    preview_size = (stride * len(panels) - PANEL_GAP, height * zoom + TITLE_HEIGHT)
    preview = Image.new("L" if channels.shape[-1] == 1 else "RGB", preview_size, "white")
    for index, (title, panel) in enumerate(panels.items()):
        codes = encode_srgb(panel).repeat(zoom, axis=0).repeat(zoom, axis=1)
        preview.paste(_create_image(codes), (index * stride, TITLE_HEIGHT))
        ImageDraw.Draw(preview).text((index * stride + 2, 2), title, fill="black", font_size=14)
    return _save_png(preview)


def _expose_pixels(pixels: Pixels, mask: Mask) -> Pixels:
    """Scales `pixels` for display, by the values within `mask`."""
    indices = np.flatnonzero(mask)
    sample = indices[:: math.ceil(len(indices) / MAX_EXPOSURE_SAMPLES)]
    return pixels / compute_white_level(pixels[np.unravel_index(sample, mask.shape)])


def _encode_png(pixels: Pixels, alpha: GreyPixels | None) -> bytes:
    codes = encode_srgb(pixels)
    if alpha is not None:
        codes = np.dstack([codes, encode_srgb(alpha)])
    return _save_png(_create_image(codes))


def _create_image(codes: np.ndarray) -> Image.Image:
    return Image.fromarray(codes[..., 0] if codes.shape[-1] == 1 else codes)


def _save_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    # Stronger compression would take longer than the network.
    image.save(buffer, format="PNG", compress_level=1)
    return buffer.getvalue()


def _encode_exr(pixels: Pixels, alpha: GreyPixels | None) -> bytes:
    names = "RGB" if pixels.shape[-1] == 3 else "Y"
    channels = {name: np.ascontiguousarray(pixels[..., i]) for i, name in enumerate(names)}
    if alpha is not None:
        channels["A"] = alpha
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    buffer = io.BytesIO()
    OpenEXR.File(header, channels).write(buffer)
    return buffer.getvalue()
