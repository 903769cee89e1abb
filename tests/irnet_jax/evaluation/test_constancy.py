import numpy as np
import pytest

import irnet_jax
from irnet_jax import IRNetError, plots
from irnet_jax.evaluation.probe_stimuli import render_probe_components

SIZE = 64


def measure_ratios(model, **options):
    return list(irnet_jax.thouless(model, size=SIZE, **options).ratios.values())


@pytest.mark.parametrize("engine", ["jax", pytest.param("blender", marks=pytest.mark.blender)])
@pytest.mark.parametrize("exponent", [1, 0.6])
def test_ratio_equals_the_exponent_of_discounted_shading(
    exponent, engine, create_discounting_model
):
    model = create_discounting_model(exponent, engine)
    assert measure_ratios(model, engine=engine) == pytest.approx([exponent] * 3, abs=0.02)


@pytest.mark.parametrize("model", ["luminance", np.log, lambda x: x ** (1 / 2.2), np.negative])
def test_pointwise_function_of_luminance_has_ratio_zero(model):
    assert measure_ratios(model) == pytest.approx([0, 0, 0], abs=0.02)


def test_quantized_luminance_has_ratio_zero_although_responses_tie():
    def quantize_log_luminance(luminance):
        return np.floor(np.log2(luminance) / 2)

    # A match is where the first pixel of the face crosses a threshold, so it is less exact.
    assert measure_ratios(quantize_log_luminance) == pytest.approx([0, 0, 0], abs=0.06)


def test_interpolate_method_overestimates_ratio_for_log_luminance():
    assert measure_ratios(lambda x: np.log(x + 1e-9), method="interpolate")[0] > 0.8
    assert measure_ratios("luminance", method="interpolate") == pytest.approx([0, 0, 0], abs=0.02)


def test_missing_matches_are_reported(create_discounting_model):
    oracle = create_discounting_model(1)
    reference_mask = render_probe_components("jax", SIZE).masks.reference
    result = irnet_jax.thouless(lambda x: oracle(x) + 0.7 * reference_mask, size=SIZE)
    np.testing.assert_allclose(result.matches[:2].T, [[0.8, 0.9]] * 7, rtol=1e-3)
    assert result.to_dict()["ratios"]["0.4"] is None
    assert result.to_dict()["n_unmatched"] == 7
    assert str(result).splitlines()[-1].split() == ["0.4", "none", "0", "of", "7"]
    assert [text.get_text() for text in plots.matches(result).texts] == ["1.00", "1.00"]


@pytest.mark.parametrize("method", ["root", "interpolate"])
def test_constant_model_has_no_matches(method):
    result = irnet_jax.thouless("constant", size=SIZE, method=method)
    assert np.isnan(result.matches).all()


@pytest.mark.parametrize("option", [{"method": "newton"}, {"condition": "dark"}, {"size": 8}])
def test_thouless_names_the_invalid_parameter(option):
    with pytest.raises(IRNetError) as raised:
        irnet_jax.thouless("luminance", **option)
    assert raised.value.parameter in option
