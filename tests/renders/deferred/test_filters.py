import functools
import io

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from renders.deferred import filters
from renders.deferred.camera_effects import compress_jpeg


def test_blur_image_matches_scipy_convolution():
    image = np.random.default_rng(0).uniform(size=(9, 9))
    kernel = np.array([0.2, 0.6, 0.2])
    expected = ndimage.convolve(image, np.outer(kernel, kernel), mode="nearest")
    np.testing.assert_allclose(jax.jit(filters.blur_image)(image, 0.2), expected, rtol=1e-5)


@pytest.mark.parametrize(("axis", "slope"), [(0, 2), (1, -3)])
def test_derivative_ignores_surface_boundaries_and_image_borders(axis, slope):
    rows, columns = np.indices((9, 9))
    surface_ids = ((abs(rows - 4) < 2) & (abs(columns - 4) < 2)).astype(np.int32)
    height = 2.0 * rows - 3.0 * columns + 100 * surface_ids
    differentiate = jax.jit(functools.partial(filters.differentiate_within_surfaces, axis=axis))
    np.testing.assert_allclose(differentiate(height, surface_ids), slope)


def test_compress_jpeg_matches_pillow():
    image = (255 * ndimage.gaussian_filter(np.random.default_rng(0).random((16, 16)), 0.5)).round()
    # The first step divides the level shift of 8 × 128, which `compress_jpeg` omits.
    table = 8 + 4 * np.add.outer(np.arange(8), np.arange(8))
    file = io.BytesIO()
    Image.fromarray(image.astype(np.uint8)).save(file, "JPEG", qtables=[table.ravel().tolist()])
    expected = np.array(Image.open(file))
    actual = 255 * np.array(jax.jit(compress_jpeg)(image / 255, 8.0))
    # libjpeg rounds twice, which moves a coefficient by one step in some blocks.
    assert np.median(np.abs(actual - expected)) < 1
    assert np.median(np.abs(image - expected)) > 5
