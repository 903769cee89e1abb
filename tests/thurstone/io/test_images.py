import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from thurstone.errors import InputError
from thurstone.io.image_decoding import decode_image
from thurstone.io.images import encode_stimulus, find_stimulus_images, read_thumbnail

HALF_LUMINANCE_LEVEL = 187.5


def encode_and_read(path, max_width=1200):
    return imagecodecs.png_decode(encode_stimulus(path, max_width).png)


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("a.png", (256, 256), "u2"),
        ("a.tif", (5, 7), ">u2"),
        ("a.bmp", (16, 16, 3), "u1"),
        ("a.png", (16, 16, 4), "u1"),
        ("a.png", (16, 16, 2), "u1"),
    ],
)
def test_srgb_samples_are_unchanged(tmp_path, name, shape, dtype):
    values = np.random.default_rng(0).permutation(np.iinfo(dtype).max + 1)
    samples = np.resize(values, shape).astype(dtype)
    Image.fromarray(samples).save(tmp_path / name)
    np.testing.assert_array_equal(encode_and_read(tmp_path / name), samples)


def test_16_bit_color_with_srgb_profile_is_unchanged(tmp_path):
    samples = np.random.default_rng(0).integers(2**16, size=(9, 9, 3), dtype="u2")
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tifffile.imwrite(tmp_path / "a.tif", samples, iccprofile=profile)
    np.testing.assert_array_equal(encode_and_read(tmp_path / "a.tif"), samples)


@pytest.mark.parametrize("mode", ["RGB", "I;16", "P"])
def test_stimulus_is_upright_reduced_and_without_metadata(tmp_path, mode):
    exif = Image.Exif()
    exif[274] = 6
    Image.new(mode, (400, 300)).save(tmp_path / "a.png", exif=exif)
    image = Image.open(io.BytesIO(encode_stimulus(tmp_path / "a.png", 60).png))
    assert (image.size, image.info) == ((60, 80), {})


@pytest.mark.parametrize("profile", ["displayp3", "adobergb"])
def test_wide_gamut_colors_survive(tmp_path, profile):
    samples = np.random.default_rng(0).integers(2**16, size=(9, 9, 3), dtype="u2")
    tifffile.imwrite(tmp_path / "a.tif", samples, iccprofile=imagecodecs.cms_profile(profile))
    (tmp_path / "served.png").write_bytes(encode_stimulus(tmp_path / "a.tif", 100).png)
    expected = decode_image(tmp_path / "a.tif").pixels
    assert expected.min() < -0.05
    np.testing.assert_allclose(decode_image(tmp_path / "served.png").pixels, expected, atol=1e-3)


def test_12_bit_white_is_served_and_drawn_white(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), 4095, "u2"), bitspersample=12)
    assert encode_and_read(tmp_path / "a.tif").min() == 65535
    assert read_thumbnail(tmp_path / "a.tif", 8, 8).min() == 255


def test_float_stimulus_is_linear_and_must_fit_the_display_range(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), 0.5, "f4"))
    np.testing.assert_allclose(encode_and_read(tmp_path / "a.tif") / 257, 187.5, atol=0.1)
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), 80, "f4"))
    with pytest.raises(InputError, match="values from 80 to 80"):
        encode_stimulus(tmp_path / "a.tif", 100)


def test_reduction_preserves_luminance_of_checkerboard(tmp_path):
    checkerboard = 255 * (np.indices((400, 400)).sum(axis=0) % 2)
    Image.fromarray(checkerboard.astype("u1")).save(tmp_path / "a.png")
    stimulus = encode_and_read(tmp_path / "a.png", 70)
    thumbnail = read_thumbnail(tmp_path / "a.png", 70, 70)[..., :3]
    np.testing.assert_allclose(stimulus, HALF_LUMINANCE_LEVEL, atol=1)
    np.testing.assert_allclose(thumbnail, HALF_LUMINANCE_LEVEL, atol=1)


def test_reduction_ignores_color_of_transparent_pixels(tmp_path):
    samples = np.tile(np.array([[255, 0, 0, 0], [0, 0, 255, 255]], "u1"), (8, 16, 1))
    Image.fromarray(samples).save(tmp_path / "a.png")
    assert (encode_and_read(tmp_path / "a.png", 4)[..., :3] == [0, 0, 255]).all()


def test_find_stimulus_images_matches_stems_names_and_paths(tmp_path):
    for name in ("a.png", "b.JPG", "cafe\u0301.tif", "c.txt"):
        (tmp_path / name).touch()
    images = find_stimulus_images(tmp_path, ["a", "stimuli\\b.JPG", "caf\xe9", "c"])
    assert [path.suffix for path in images.values()] == [".png", ".JPG", ".tif"]
