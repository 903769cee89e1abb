import numpy as np
import pytest

from irnet_jax import IRNetError, Model
from irnet_jax.models.batching import apply_model

IMAGES = np.random.default_rng(0).uniform(0.1, 1, (5, 8, 12)).astype(np.float32)


def create_recording_model(**attributes):
    input_shapes = []

    def record_shape(luminance):
        input_shapes.append(luminance.shape)
        return luminance

    return Model("identity", record_shape, **attributes), input_shapes


@pytest.mark.parametrize(
    ("takes_batches", "expected_shapes"), [(False, [(8, 12)] * 5), (True, [(3, 8, 12)] * 2)]
)
def test_apply_model_passes_one_shape_and_preserves_order(takes_batches, expected_shapes):
    model, input_shapes = create_recording_model(takes_batches=takes_batches)
    np.testing.assert_array_equal(apply_model(model, IMAGES, max_batch_size=3), IMAGES)
    assert input_shapes == expected_shapes


def test_apply_model_downsamples_images_over_max_pixels():
    model, input_shapes = create_recording_model(max_pixels=24)
    ramp = np.tile(np.arange(12, dtype=np.float32), (1, 8, 1))
    output = apply_model(model, ramp)
    assert input_shapes == [(4, 6)]
    np.testing.assert_allclose(output[..., 1:-1], ramp[..., 1:-1], rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda luminance: np.asarray(luminance)[1:], r"returned shape \(7, 12\)"),
        (lambda luminance: None, r"returned shape \(\)"),
        (lambda luminance: np.full(luminance.shape, np.inf), "NaN or infinite"),
    ],
)
def test_apply_model_rejects_invalid_output(function, message):
    with pytest.raises(IRNetError, match=message):
        apply_model(Model("broken", function), IMAGES)
