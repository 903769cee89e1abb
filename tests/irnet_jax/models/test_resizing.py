import jax
import jax.numpy as jnp
import numpy as np
import pytest

from irnet_jax.models.resizing import (
    SIZE_TOLERANCE,
    apply_at_training_scale,
    compute_working_shape,
)


def apply_identity_network(luminance, size):
    """Returns the network's input and the resampled output, from one compilation."""

    def apply_and_record(images):
        inputs = []

        def record_input(batch):
            inputs.append(batch)
            return batch

        output = apply_at_training_scale(record_input, images, size)
        return inputs[0], output

    return jax.device_get(jax.jit(apply_and_record)(luminance))


def draw_ramp_with_step(side):
    y, x = (np.indices((side, side)) + 0.5) / side
    return (1 + x + 2 * y + 9 * (x > 0.5))[None]


@pytest.mark.parametrize("aspect_ratio", [1, 3])
def test_working_shape_is_within_tolerance_of_training_size(aspect_ratio):
    for height in range(8, 600):
        shape = compute_working_shape(height, aspect_ratio * height, 256)
        assert 1 / SIZE_TOLERANCE <= np.sqrt(np.prod(shape)) / 256 <= SIZE_TOLERANCE


@pytest.mark.parametrize("side", [171, 204])
def test_network_input_is_upsampled_just_outside_the_tolerance(side):
    def check_shape(batch):
        assert batch.shape == (1, 256, 256)
        return batch

    luminance = jax.ShapeDtypeStruct((1, side, side), jnp.float32)
    output = jax.eval_shape(lambda x: apply_at_training_scale(check_shape, x, 256), luminance)
    assert output.shape == luminance.shape


def test_downsampling_keeps_fine_texture_and_removes_a_shadow_edge():
    columns = np.arange(256)
    expected = np.tile(np.where(columns % 2, 0.45, 0.55), (1, 256, 1))
    luminance = expected * np.where(columns < 101, 0.2, 1.0)

    def predict_constant(batch):
        assert batch.shape == (1, 32, 32)
        return jnp.full_like(batch, 0.5)

    estimate = jax.jit(lambda x: apply_at_training_scale(predict_constant, x, 32))(luminance)
    errors = np.abs(np.asarray(estimate) - expected)
    assert errors.mean() < 0.005
    assert errors.max() < 0.05


@pytest.mark.parametrize("size", [24, 32, 48])
def test_upsampling_keeps_gradients_smooth_and_steps_sharp(size):
    luminance = draw_ramp_with_step(16)
    network_input, output = apply_identity_network(luminance, size)
    # Minmod gives the border pixels no slope.
    interior = np.s_[:, 3:-3, 3:-3]
    expected = draw_ramp_with_step(size)
    np.testing.assert_allclose(network_input[interior], expected[interior], rtol=1e-5)
    # With a fractional factor, the samples of a pixel are off its centre by up to 1/6.
    np.testing.assert_allclose(output, luminance, atol=3 / 16 / 6 + 1e-5 if size % 16 else 1e-5)


def test_upsampling_preserves_the_minimum_and_maximum():
    luminance = np.random.default_rng(0).uniform(size=(1, 16, 16)).astype(np.float32) ** 8
    network_input, _ = apply_identity_network(luminance, 64)
    assert (network_input.min(), network_input.max()) == (luminance.min(), luminance.max())
