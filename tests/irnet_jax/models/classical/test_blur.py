import jax
import numpy as np
import pytest
from scipy import ndimage

from irnet_jax.models.classical.blur import blur_gaussian


@pytest.mark.parametrize(("side", "sigma"), [(451, 4.0), (451, 40.0), (500, 128.0), (33, 9.0)])
def test_blur_is_accurate_at_every_pixel_over_six_decades(side, sigma):
    image = (
        np.random.default_rng(0).uniform(size=(side, 5))
        * np.where(np.arange(side) < 30, 1, 1e-6)[:, None]
    )
    expected = image
    for axis, length in enumerate(image.shape):
        taps = np.exp(-(((np.arange(length) - (length - 1) / 2) / sigma) ** 2) / 2)
        expected = ndimage.convolve1d(expected, taps / taps.sum(), axis, mode="constant")
    actual = jax.jit(blur_gaussian, static_argnums=1)(image.astype(np.float32), sigma)
    np.testing.assert_allclose(actual, expected, rtol=3e-5)
