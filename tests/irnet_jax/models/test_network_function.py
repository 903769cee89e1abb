import jax
import numpy as np
import pytest
from flax import nnx

import irnet_jax
from irnet_jax import IRNetError
from irnet_jax.models.loading import share_shapes
from irnet_jax.models.resizing import MAX_STRETCH, apply_at_shape, compute_shared_shape
from irnet_jax.networks.registry import ARCHITECTURES, NetworkSpec, create_abstract_network

LUMINANCE = np.random.default_rng(0).uniform(0.1, 1, (8, 8)).astype(np.float32)


class Doubler(nnx.Module):
    """Calls one layer twice, and sows a value."""

    def __init__(self):
        double = nnx.initializers.constant(2)
        self.layers = nnx.List([nnx.Linear(1, 1, kernel_init=double, rngs=nnx.Rngs(0))])

    def __call__(self, luminance):
        self.sow(nnx.Intermediate, "square", luminance**2)
        return self.layers[0](self.layers[0](luminance[..., None]))[..., 0] / 8


def test_activations_are_named_by_path_and_work_under_jit_and_grad():
    model = irnet_jax.from_network(Doubler())
    activations = model.compute_activations(LUMINANCE)
    expected = {
        "layers/0:0": 2 * LUMINANCE,
        "layers/0:1": 4 * LUMINANCE,
        "network_input": LUMINANCE,
        "network_output": LUMINANCE / 2,
        "square": LUMINANCE**2,
    }
    np.testing.assert_equal(
        {name: np.squeeze(value) for name, value in jax.device_get(activations).items()}, expected
    )
    gradient = jax.jit(jax.grad(lambda x: model.compute_activations(x, "square")["square"].sum()))
    np.testing.assert_allclose(gradient(LUMINANCE), 2 * LUMINANCE)
    with pytest.raises(IRNetError, match="one of layers/0:0"):
        model.compute_activations(LUMINANCE, ["layers/1"])


@pytest.mark.filterwarnings("ignore:Using .Module.sow")
def test_network_is_a_copy_that_can_be_edited():
    model = irnet_jax.from_network(Doubler())
    network = model.network
    network.layers[0].kernel[...] = np.ones((1, 1), np.float32)
    np.testing.assert_allclose(irnet_jax.from_network(network)(LUMINANCE), LUMINANCE / 8)
    np.testing.assert_allclose(model(LUMINANCE), LUMINANCE / 2)
    with pytest.raises(IRNetError, match="not a network"):
        _ = irnet_jax.load("constant").network


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_layer_with_weights_has_an_activation(architecture):
    network = create_abstract_network(NetworkSpec(architecture, 4, 1))
    names = irnet_jax.from_network(network).function.list_activations(np.ones((16, 16), np.float32))
    layers = {
        "/".join(map(str, path[:-1]))
        for path, _ in nnx.to_flat_state(nnx.state(network, nnx.Param))
    }
    assert layers <= {name.partition(":")[0] for name in names}


def test_shared_shapes_are_few_and_bound_the_stretch():
    shapes = set()
    for height, width in np.random.default_rng(0).integers(100, 500, (500, 2)).tolist():
        rows, columns = compute_shared_shape(height, width, 256)
        shapes.add((rows, columns))
        assert abs(np.log(columns / rows * height / width)) < np.log(1.01 * MAX_STRETCH)
    assert len(shapes) == 3
    assert compute_shared_shape(1080, 1920, 256) == compute_shared_shape(4, 3, 256) == (256, 256)


@pytest.mark.parametrize("shape", [(5, 7), (12, 20), (300, 270)])
def test_host_resampling_equals_traced_resampling(shape):
    luminance = np.random.default_rng(0).uniform(0.1, 1, (1, *shape)).astype(np.float32)

    def resample(images):
        return apply_at_shape(lambda x: 0.8 * x**0.3, images, (16, 16))

    actual = resample(luminance)
    assert isinstance(actual, np.ndarray)
    np.testing.assert_allclose(actual, jax.jit(resample)(luminance), rtol=1e-4)


def test_images_of_many_sizes_trace_the_network_once():
    input_shapes = []

    class Recorder(nnx.Module):
        def __call__(self, luminance):
            input_shapes.append(luminance.shape)
            return luminance / 2

    model = share_shapes(irnet_jax.from_network(Recorder(), size=16))
    for shape in [(9, 12), (12, 20), (40, 30), (50, 50)]:
        np.testing.assert_allclose(model(np.full(shape, 0.6)), np.full(shape, 0.3), rtol=1e-5)
    assert input_shapes == [(1, 16, 16)]
