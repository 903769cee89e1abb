import jax
import numpy as np
import pytest

from irnet_jax.models.classical.blur import NEGLIGIBLE_WEIGHT, blur_gaussian


@pytest.mark.parametrize("shape", [(400, 451), (451, 40)])
def test_factorized_blur_of_an_impulse_is_the_kernel_down_to_negligible_weights(shape):
    sigma, index = 12.0, 3
    image = np.zeros(shape, np.float32)
    image[index, index] = 1
    profiles = []
    for side in shape:
        taps = np.exp(-(((np.arange(side) - (side - 1) / 2) / sigma) ** 2) / 2)
        profiles.append(np.pad(taps / taps.sum(), (0, side))[side // 2 - index :][:side])
    expected = np.outer(*profiles)
    actual = jax.jit(blur_gaussian, static_argnums=1)(image, sigma)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=NEGLIGIBLE_WEIGHT * expected.max())
