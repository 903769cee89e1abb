import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from thurstone.io.image_decoding import ImageError, decode_array, decode_image

LEVELS = np.array([[0, 51, 153, 255]], np.uint8)
LEVELS_AS_SRGB = [0, 0.033105, 0.318547, 1]
PRIMARIES = 255 * np.eye(3, dtype=np.uint8)[None]
REC709_WEIGHTS = [0.2126, 0.7152, 0.0722]
# The middle rows of the published RGB-to-XYZ matrices.
P3_LUMINANCES = [0.2290, 0.6917, 0.0793]
ADOBE_LUMINANCES = [0.2973, 0.6274, 0.0753]
REC2020_LUMINANCES = [0.2627, 0.6780, 0.0593]


def write_png(path, samples, icc_profile=None, **chunks):
    metadata = PngImagePlugin.PngInfo()
    for chunk_type, data in chunks.items():
        metadata.add(chunk_type.encode(), data)
    Image.fromarray(samples).save(path, pnginfo=metadata, icc_profile=icc_profile)
    return path


def pack_fixed_point(*values):
    return struct.pack(f">{len(values)}I", *(round(100_000 * value) for value in values))


@pytest.mark.parametrize(
    ("chunks", "expected", "source"),
    [
        ({}, LEVELS_AS_SRGB, "default"),
        ({"gAMA": pack_fixed_point(1)}, [0, 0.2, 0.6, 1], "gAMA"),
        ({"gAMA": pack_fixed_point(0.5)}, [0, 0.04, 0.36, 1], "gAMA"),
        ({"gAMA": pack_fixed_point(0.45455)}, LEVELS_AS_SRGB, "gAMA"),
        ({"gAMA": pack_fixed_point(1), "sRGB": b"\0"}, LEVELS_AS_SRGB, "sRGB"),
        ({"cICP": bytes([1, 8, 0, 1]), "sRGB": b"\0"}, [0, 0.2, 0.6, 1], "cICP"),
        ({"cICP": bytes([1, 4, 0, 1])}, [0, 0.2**2.2, 0.6**2.2, 1], "cICP"),
        ({"cICP": bytes([1, 1, 0, 1])}, [0, 0.055427, 0.365839, 1], "cICP"),
        ({"cICP": bytes([1, 8, 0, 0])}, [0, 35 / 219, 137 / 219, 1], "cICP"),
    ],
)
def test_png_chunks_determine_transfer_function(tmp_path, chunks, expected, source):
    image = decode_image(write_png(tmp_path / "a.png", LEVELS, **chunks))
    np.testing.assert_allclose(image.pixels.ravel(), expected, atol=1e-5)
    assert image.report.source == source


def test_encoding_argument_overrides_tags(tmp_path):
    path = write_png(tmp_path / "a.png", LEVELS, gAMA=pack_fixed_point(0.5))
    image = decode_image(path, encoding="linear")
    np.testing.assert_allclose(image.pixels.ravel(), [0, 0.2, 0.6, 1], atol=1e-7)
    assert str(image.report) == "8-bit grey, taken as linear"
    pixels = decode_image(path, encoding="srgb").pixels
    np.testing.assert_allclose(pixels.ravel(), LEVELS_AS_SRGB, atol=1e-6)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"cICP": bytes([12, 13, 0, 1])}, P3_LUMINANCES),
        ({"cICP": bytes([9, 13, 0, 1])}, REC2020_LUMINANCES),
        ({"icc_profile": imagecodecs.cms_profile("displayp3")}, P3_LUMINANCES),
        ({"icc_profile": imagecodecs.cms_profile("adobergb")}, ADOBE_LUMINANCES),
        (
            {"cHRM": pack_fixed_point(0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)},
            ADOBE_LUMINANCES,
        ),
    ],
)
def test_wide_gamut_primaries_have_published_luminances(tmp_path, tags, expected):
    pixels = decode_image(write_png(tmp_path / "a.png", PRIMARIES, **tags)).pixels
    np.testing.assert_allclose(pixels[0] @ REC709_WEIGHTS, expected, atol=3e-4)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize(
    ("profile", "gamma"),
    [
        (imagecodecs.cms_profile("gray", gamma=1.8), 1.8),
        (imagecodecs.cms_profile("adobergb"), 563 / 256),
    ],
    ids=["gray", "adobergb"],
)
def test_icc_profile_determines_transfer_function(tmp_path, suffix, mode, profile, gamma):
    path = tmp_path / f"a.{suffix}"
    Image.new("L", (8, 8), 51).convert(mode).save(path, icc_profile=profile, lossless=True)
    image = decode_image(path)
    np.testing.assert_allclose(image.pixels, 0.2**gamma, atol=1e-4)
    assert image.report.transfer == "icc"


def test_icc_lookup_tables_match_pillow_for_random_colors(tmp_path):
    samples = np.random.default_rng(0).integers(90, 170, (20, 20, 3), np.uint8)
    profile = imagecodecs.cms_profile("adobergb")
    (tmp_path / "a.icc").write_bytes(profile)
    converted = ImageCms.profileToProfile(
        Image.fromarray(samples), str(tmp_path / "a.icc"), ImageCms.createProfile("sRGB")
    )
    expected = decode_array(np.asarray(converted)).pixels
    pixels = decode_image(write_png(tmp_path / "a.png", samples, profile)).pixels
    np.testing.assert_allclose(pixels, expected, atol=4e-3)  # Pillow's result has 8 bits.


@pytest.mark.parametrize("bit_depth", [1, 4, 10, 12, 14, 16])
def test_tiff_white_follows_bits_per_sample(tmp_path, bit_depth):
    white = 2**bit_depth - 1
    samples = np.array([[0, white // 3, white]], np.min_scalar_type(white))
    tifffile.imwrite(tmp_path / "a.tif", samples, bitspersample=bit_depth)
    image = decode_image(tmp_path / "a.tif", encoding="linear")
    np.testing.assert_allclose(image.pixels.ravel(), samples.ravel() / white, rtol=1e-6)
    assert image.report.bit_depth == bit_depth


@pytest.mark.parametrize(
    ("extra_sample", "stored_level", "expected_alpha"),
    [("unassalpha", 153, 1 / 3), ("assocalpha", 51, 1 / 3), ("unspecified", 153, None)],
)
def test_tiff_extra_sample_has_its_declared_meaning(
    tmp_path, extra_sample, stored_level, expected_alpha
):
    samples = np.array([[[stored_level] * 3 + [85]]], np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=[extra_sample])
    pixels, alpha, report = decode_image(tmp_path / "a.tif")
    np.testing.assert_allclose(pixels, LEVELS_AS_SRGB[2], atol=1e-6)
    assert (None if alpha is None else alpha.item()) == pytest.approx(expected_alpha)
    assert report.num_ignored_channels == (expected_alpha is None)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("P", "tif"), ("CMYK", "tif"), ("LA", "tif"), ("P", "gif"), ("P", "png"), ("RGB", "bmp")],
)
def test_color_modes_give_the_same_light(tmp_path, mode, suffix):
    Image.fromarray(LEVELS).convert(mode).save(tmp_path / f"a.{suffix}")
    pixels = decode_image(tmp_path / f"a.{suffix}").pixels
    np.testing.assert_allclose(pixels.mean(axis=2)[0], LEVELS_AS_SRGB, atol=1e-6)


def test_min_is_white_tiff_is_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", 255 - LEVELS, photometric="miniswhite")
    pixels = decode_image(tmp_path / "a.tif").pixels
    np.testing.assert_allclose(pixels.ravel(), LEVELS_AS_SRGB, atol=1e-6)


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_png_transparent_color_becomes_alpha(tmp_path, mode):
    transparency = (51, 51, 51) if mode == "RGB" else 51
    Image.fromarray(LEVELS).convert(mode).save(tmp_path / "a.png", transparency=transparency)
    assert decode_image(tmp_path / "a.png").alpha.tolist() == [[1, 0, 1, 1]]


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(tmp_path, suffix, orientation):
    image = Image.fromarray(np.random.default_rng(0).integers(1, 256, (3, 5, 4), np.uint8))
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / f"a.{suffix}", exif=image.getexif(), lossless=True)
    pixels, alpha, _ = decode_image(tmp_path / f"a.{suffix}", encoding="linear")
    expected = np.asarray(ImageOps.exif_transpose(image)) / 255
    np.testing.assert_allclose(np.dstack([pixels, alpha]), expected, atol=1e-6)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "bmp", "gif"])
def test_large_and_truncated_files_are_rejected(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 50), dtype="u1")).save(path)
    with pytest.raises(ImageError, match="2,000 pixels is over the limit of 1,999"):
        decode_image(path, max_pixels=1999)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ImageError, match=f"a.{suffix} cannot be read"):
        decode_image(path)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits"])
def test_tiff_with_short_last_strip_is_rejected(tmp_path, compression):
    path = tmp_path / "a.tif"
    samples = np.random.default_rng(0).integers(2**16, size=(16, 24, 3), dtype="u2")
    tifffile.imwrite(path, samples, compression=compression)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ImageError, match="truncated"):
        decode_image(path)


@pytest.mark.parametrize("suffix", ["png", "tif", "gif", "webp"])
def test_multiple_frames_are_rejected_unless_allowed(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    first, second = (Image.new("L", (4, 4), level) for level in (255, 0))
    first.save(path, append_images=[second], save_all=True, lossless=True)
    with pytest.raises(ImageError, match="several frames"):
        decode_image(path)
    assert decode_image(path, allow_multiple_frames=True).pixels.min() == 1


def test_unsupported_color_tags_are_named(tmp_path):
    with pytest.raises(ImageError, match="PQ high dynamic range"):
        decode_image(write_png(tmp_path / "a.png", LEVELS, cICP=bytes([9, 16, 0, 1])))
    with pytest.raises(ImageError, match="ICC profile is damaged"):
        decode_image(write_png(tmp_path / "a.png", LEVELS, b"not a profile" * 20))


def test_decode_array_keeps_float_range_and_divides_by_associated_alpha():
    image = decode_array(np.array([[[3.0, 0.5], [np.nan, 1.0]]]), associated_alpha=True)
    np.testing.assert_array_equal(image.pixels.ravel(), [6, np.nan])
    with pytest.raises(ValueError, match="not int32"):
        decode_array(np.zeros((2, 2), np.int32))


def test_import_loads_neither_jax_nor_pandas():
    code = "import sys, thurstone.io.image_decoding; print({'jax', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
