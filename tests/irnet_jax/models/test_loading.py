import numpy as np
import pytest
from flax import nnx

from irnet_jax import IRNetError, Model, from_network, load
from irnet_jax.models.loading import load_models


@pytest.mark.parametrize(
    ("name", "options", "message", "parameter"),
    [
        ("odog", {"ppd": 3}, "It has: pixels_per_degree, pad_value", "ppd"),
        ("odog", {"pixels_per_degree": 0}, "at least 0.001, got 0", "pixels_per_degree"),
        ("odog", {"pad_value": "mean"}, "finite number, got 'mean'", "pad_value"),
        ("retinex", {"iterations": 2.5}, "integer of at least 1, got 2.5", "iterations"),
        ("retinex", {"network": dict}, "not to retinex", "network"),
        ("numpy:sqrt", {"network": dict}, "not to numpy:sqrt", "network"),
        ("irnet", {"box": 3}, "It has: rescale", "box"),
    ],
)
def test_load_rejects_invalid_option(name, options, message, parameter):
    with pytest.raises(IRNetError, match=message) as raised:
        load(name, **options)
    assert raised.value.parameter == parameter


@pytest.mark.parametrize(
    ("name", "message"),
    [("odgo", "'odgo'"), ("no_such_module:f", "Cannot import"), ("math:pi", "not callable")],
)
def test_load_rejects_unknown_model(name, message):
    with pytest.raises(IRNetError, match=message):
        load(name)


def test_load_models_rejects_network_that_applies_to_no_model():
    with pytest.raises(IRNetError, match="not to odog, irnet"):
        load_models(["odog", "irnet"], network=dict)


def test_load_passes_options_to_imported_function():
    model = load("numpy:full_like", fill_value=0.25)
    np.testing.assert_array_equal(model(np.ones((2, 3))), np.full((2, 3), 0.25))


@pytest.mark.parametrize(("shape", "message"), [((32, 32, 3), "colour"), ((8,), r"got \(8,\)")])
def test_model_rejects_array_that_is_not_luminance(shape, message):
    with pytest.raises(IRNetError, match=message):
        load("Retinex")(np.ones(shape))


def test_model_rejects_unknown_output_scale():
    with pytest.raises(IRNetError, match="output_scale must be one of linear, log10, interval"):
        Model("log", np.log, output_scale="log")


def test_from_network_clips_output_and_disables_dropout():
    network = nnx.Dropout(0.5, rngs=nnx.Rngs(0))
    luminance = np.linspace(-1, 2, 24, dtype=np.float32).reshape(2, 3, 4)
    np.testing.assert_array_equal(from_network(network)(luminance), luminance.clip(0, 1))
