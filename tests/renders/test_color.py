import numpy as np
import pytest

from renders import color
from thurstone.io.color import decode_srgb


def test_srgb_round_trip_preserves_every_code():
    codes = np.arange(256)
    np.testing.assert_array_equal(color.encode_srgb(decode_srgb(codes / 255)), codes)


def test_encode_srgb_clips_and_maps_middle_gray_to_118():
    assert color.encode_srgb(np.array([-1, 0.18, 0.5, 2])).tolist() == [0, 118, 188, 255]


def test_normalize_exposure_is_invariant_to_gain():
    image = np.random.default_rng(0).uniform(size=(20, 20))
    dim, bright, black = color.normalize_exposure(np.stack([1e-4 * image, 1e4 * image, 0 * image]))
    np.testing.assert_allclose(dim, bright)
    assert np.percentile(dim, 99.5) == pytest.approx(1)
    assert not black.any()


def test_stretch_contrast_displays_ramp_uniformly():
    ramp = np.linspace(-30, 70, 400).reshape(20, 20)
    displayed = color.encode_gamma(color.stretch_contrast(ramp))
    np.testing.assert_allclose(displayed.ravel(), np.linspace(0, 1, 400), atol=0.006)
