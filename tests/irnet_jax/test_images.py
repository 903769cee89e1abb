import struct

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from irnet_jax import IRNetError, images, read_luminance

BLOCKS = np.random.default_rng(0).uniform(0.01, 1, (2, 3))
LINEAR = np.kron(BLOCKS, np.ones((8, 8))).astype(np.float32)
ENCODED = 1.055 * LINEAR ** (1 / 2.4) - 0.055
SRGB8 = np.round(255 * ENCODED).astype(np.uint8)
SRGB16 = np.round(65535 * ENCODED).astype(np.uint16)


def to_rgb(grey):
    return np.dstack([grey] * 3)


def write_exr(path, channels):
    OpenEXR.File({}, channels).write(str(path))


def write_png_with_linear_gamma(path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    Image.fromarray(np.round(65535 * LINEAR).astype(np.uint16)).save(path, pnginfo=chunks)


def write_planar_tiff(path):
    tifffile.imwrite(path, np.stack([LINEAR] * 3), photometric="rgb", planarconfig="separate")


def write_12_bit_tiff(path):
    tifffile.imwrite(path, np.round(4095 * ENCODED).astype(np.uint16), bitspersample=12)


def write_tiff_with_unspecified_channel(path):
    samples = np.dstack([to_rgb(SRGB16), SRGB16[::-1]])
    tifffile.imwrite(path, samples, photometric="rgb", extrasamples=["unspecified"])


def write_tiff_with_linear_profile(path):
    samples = to_rgb(np.round(65535 * LINEAR).astype(np.uint16))
    tifffile.imwrite(path, samples, iccprofile=imagecodecs.cms_profile("linearrgb"))


# By file name, a function that writes LINEAR, and the absolute tolerance of its format.
WRITERS = {
    "grey.png": (lambda path: Image.fromarray(SRGB8).save(path), 5e-3),
    "palette.PNG": (lambda path: Image.fromarray(to_rgb(SRGB8)).quantize().save(path), 5e-3),
    "opaque.png": (lambda path: Image.fromarray(SRGB8).convert("RGBA").save(path), 5e-3),
    "grey_alpha.png": (lambda path: Image.fromarray(SRGB8).convert("LA").save(path), 5e-3),
    "grey16.png": (lambda path: Image.fromarray(SRGB16).save(path), 3e-5),
    "color16.png": (lambda path: path.write_bytes(imagecodecs.png_encode(to_rgb(SRGB16))), 3e-5),
    "gamma.png": (write_png_with_linear_gamma, 3e-5),
    "photo.JPG": (lambda path: Image.fromarray(to_rgb(SRGB8)).save(path, quality=98), 1e-2),
    "cmyk.jpeg": (lambda path: Image.fromarray(SRGB8).convert("CMYK").save(path, quality=98), 1e-2),
    "lzw16.tif": (lambda path: tifffile.imwrite(path, to_rgb(SRGB16), compression="lzw"), 3e-5),
    "planar.tiff": (write_planar_tiff, 1e-6),
    "twelve_bit.tif": (write_12_bit_tiff, 5e-4),
    "extra_channel.tif": (write_tiff_with_unspecified_channel, 3e-5),
    "profile.tif": (write_tiff_with_linear_profile, 1e-3),
    "color.exr": (lambda path: write_exr(path, {"RGB": to_rgb(LINEAR)}), 1e-6),
    "half.exr": (lambda path: write_exr(path, {"Y": LINEAR.astype(np.float16)}), 5e-4),
    "one_channel.exr": (lambda path: write_exr(path, {"V": LINEAR}), 1e-6),
    "double.npy": (lambda path: np.save(path, LINEAR.astype(float)), 1e-6),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_luminance(name, tmp_path):
    write_fn, tolerance = WRITERS[name]
    write_fn(tmp_path / name)
    luminance = read_luminance(tmp_path / name).luminance
    assert luminance.dtype == np.float32
    np.testing.assert_allclose(luminance, LINEAR, atol=tolerance)


def test_float_colors_give_unclipped_rec709_luminance(tmp_path):
    np.save(tmp_path / "a.npy", 500 * np.eye(3)[None])
    luminance = read_luminance(tmp_path / "a.npy").luminance
    np.testing.assert_allclose(luminance, [[106.3, 357.6, 36.1]], rtol=1e-6)


def test_encoding_overrides_the_default(tmp_path):
    Image.fromarray(SRGB8).save(tmp_path / "a.png")
    luminance, reading = read_luminance(tmp_path / "a.png", encoding="linear")
    np.testing.assert_allclose(luminance, SRGB8 / 255, rtol=1e-6)
    assert reading == "8-bit grey, taken as linear"


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_matches_pillow(orientation, suffix, tmp_path):
    image = Image.fromarray(SRGB8)
    image.getexif()[0x0112] = orientation
    path = tmp_path / f"a.{suffix}"
    image.save(path, exif=image.getexif(), quality=98 if suffix == "jpg" else None)
    expected = np.asarray(ImageOps.exif_transpose(image)) / 255
    luminance = read_luminance(path, encoding="linear").luminance
    np.testing.assert_allclose(luminance, expected, atol=0.01)


def test_transparent_pixels_are_filled_with_the_mean_of_the_rest(tmp_path):
    alpha = np.full_like(SRGB8, 255)
    alpha[:, :8] = 0
    Image.fromarray(np.dstack([SRGB8, alpha])).save(tmp_path / "a.png")
    luminance = read_luminance(tmp_path / "a.png").luminance
    np.testing.assert_allclose(luminance[:, :8], LINEAR[:, 8:].mean(), atol=5e-3)


def test_associated_alpha_gives_the_same_luminance_as_unassociated(tmp_path):
    alpha = np.tile(np.linspace(0, 1, 24, dtype=np.float32), (16, 1))
    write_exr(tmp_path / "a.exr", {"Y": LINEAR * alpha, "A": alpha})
    mean = np.average(LINEAR, weights=alpha)
    expected = alpha * LINEAR + (1 - alpha) * mean
    np.testing.assert_allclose(read_luminance(tmp_path / "a.exr").luminance, expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["grey.png", "photo.JPG", "lzw16.tif", "color.exr", "double.npy"])
def test_oversized_file_is_rejected(name, tmp_path, monkeypatch):
    write_fn, _ = WRITERS[name]
    write_fn(tmp_path / name)
    monkeypatch.setattr(images, "MAX_PIXELS", 383)
    with pytest.raises(IRNetError, match="384 pixels is over the limit"):
        read_luminance(tmp_path / name)


@pytest.mark.parametrize("name", ["grey.png", "photo.JPG", "lzw16.tif", "color.exr", "double.npy"])
@pytest.mark.parametrize("length", [0, 60, -40])
def test_truncated_file_is_rejected(name, length, tmp_path):
    path = tmp_path / name
    write_fn, _ = WRITERS[name]
    write_fn(path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(IRNetError, match=name):
        read_luminance(path)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.log(LINEAR), "100% of its non-zero values are negative"),
        (np.where(LINEAR > 0.5, np.nan, LINEAR), "NaN or infinite"),
        (np.zeros((4, 4, 4)), "wholly transparent"),
        (np.ones((4, 4), np.int64), "not int64"),
        (np.ones((2, 8, 8)), r"\(2, 8, 8\)"),
    ],
)
def test_array_that_is_not_luminance_is_rejected(samples, message, tmp_path):
    np.save(tmp_path / "a.npy", samples)
    with pytest.raises(IRNetError, match=message):
        read_luminance(tmp_path / "a.npy")


def test_a_few_negative_pixels_are_accepted(tmp_path):
    samples = LINEAR - LINEAR.min() - 1e-3
    np.save(tmp_path / "a.npy", samples)
    np.testing.assert_array_equal(read_luminance(tmp_path / "a.npy").luminance, samples)
