import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from irnet_jax import IRNetError
from irnet_jax.networks import unet
from irnet_jax.networks.registry import (
    ARCHITECTURES,
    NetworkSpec,
    create_abstract_network,
    create_network,
)
from irnet_jax.networks.state import flatten_state


def test_paper_network_has_published_parameter_count():
    parameters, _ = flatten_state(create_abstract_network(NetworkSpec("paper", 32, 4)))
    assert sum(math.prod(tensor.shape) for tensor in parameters.values()) == 16_509_409
    kernels = [tensor.shape for name, tensor in parameters.items() if name.endswith("kernel")]
    assert len(kernels) == 30 + 4  # Each skip connection has a convolution.
    assert sum(map(math.prod, kernels)) == 16_497_504


@pytest.mark.parametrize("name", ["paper", "unet"])
def test_network_preserves_odd_shapes(name):
    def apply_network(luminance):
        return ARCHITECTURES[name](width=4, depth=2, rngs=nnx.Rngs(0))(luminance)

    assert jax.eval_shape(apply_network, np.ones((2, 37, 19), np.float32)).shape == (2, 37, 19)


def test_paper_network_has_seeded_he_normal_kernels():
    spec = NetworkSpec("paper", 4, 1)
    networks = (create_network(spec, jax.random.key(np.uint32(s)), jnp.float32) for s in (0, 0, 1))
    first, repeated, other = (flatten_state(net)[0]["middle/0/conv/kernel"] for net in networks)
    assert np.std(np.array(first)) == pytest.approx((2 / (3 * 3 * 8)) ** 0.5, rel=0.1)
    np.testing.assert_array_equal(first, repeated)
    assert not np.isin(first, other).any()


def test_network_spec_refuses_oversized_paper_network():
    with pytest.raises(IRNetError, match="2,097,152 channels"):
        NetworkSpec("paper", 32, 16)


def test_paper_network_starts_with_bilinear_upsampling_of_full_rank():
    network = create_network(NetworkSpec("paper", 4, 1), jax.random.key(np.uint32(0)), jnp.float32)
    kernel = np.array(flatten_state(network)[0]["decoder/0/0/conv/kernel"])
    np.testing.assert_allclose(kernel[0, 1], kernel[1, 1] / 2)
    np.testing.assert_allclose(kernel[0, 0], kernel[1, 1] / 4)
    assert np.linalg.matrix_rank(kernel[1, 1]) == 4


def test_unet_input_ignores_exposure_a_black_background_and_a_lamp():
    image = np.random.default_rng(0).uniform(0.05, 1, (1, 64, 64)).astype(np.float32)
    expected = unet._compute_log_luminance(image)
    on_black = np.pad(1e4 * image, ((0, 0), (0, 192), (0, 192)))
    np.testing.assert_allclose(
        unet._compute_log_luminance(on_black)[:, :64, :64], expected, atol=0.05
    )
    with_lamp = np.tile(image, (1, 4, 4))
    with_lamp[:, -4:, -4:] = 1e5
    np.testing.assert_allclose(
        unet._compute_log_luminance(with_lamp)[:, :64, :64], expected, atol=0.05
    )
