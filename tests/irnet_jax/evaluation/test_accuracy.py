import json

import numpy as np
import pytest
from scipy import stats

import irnet_jax
from irnet_jax import Evaluation, IRNetError, Model
from renders import Render

REFLECTANCE = np.random.default_rng(0).uniform(0.1, 0.9, (1, 32, 32)).astype(np.float32)


def create_render(luminance, reflectance=REFLECTANCE):
    return Render(luminance, None, reflectance, None)


def test_evaluate_scores_the_test_split_one_image_at_a_time(store):
    luminance, _, truth, _ = store.read("test")
    estimate = luminance / luminance.max((1, 2), keepdims=True)
    expected = np.sqrt(((estimate - truth) ** 2).mean((1, 2)))
    result = irnet_jax.evaluate(lambda x: x / np.asarray(x).max(), store.address)
    np.testing.assert_allclose(result.errors["rms"], expected, rtol=1e-5)
    assert result.to_dict()["mean_rms"] == pytest.approx(expected.mean(), rel=1e-5)
    assert result.median_rms == pytest.approx(np.median(expected), rel=1e-5)
    assert result.image_names[:2] == ("test 0", "test 1")
    assert irnet_jax.evaluate("luminance", store, split="all").to_dict()["n_images"] == 78


@pytest.mark.parametrize("count", [5, 6, 20, 501])
def test_median_interval_equals_that_of_the_sign_test(count):
    errors = np.random.default_rng(count).uniform(size=count)
    expected = tuple(stats.quantile_test(errors).confidence_interval()) if count > 5 else None
    assert Evaluation("", "", {"rms": errors}).interval() == expected


@pytest.mark.parametrize("exposure", [1e-25, 1e-4, 1e25])
def test_scale_invariant_errors_are_zero_at_any_exposure(exposure):
    result = irnet_jax.evaluate(np.asarray, create_render(np.float32(exposure) * REFLECTANCE))
    for metric in ("rms_affine", "si_mse", "lmse"):
        assert result.median(metric) == pytest.approx(0, abs=1e-6)


def test_log10_output_is_exponentiated_for_scale_invariant_errors():
    model = Model("log", lambda x: np.log10(x) + 50, output_scale="log10")
    result = irnet_jax.evaluate(model, create_render(REFLECTANCE))
    assert [result.median("si_mse"), result.median("lmse")] == pytest.approx([0, 0], abs=1e-6)
    assert irnet_jax.load("retinex").output_scale == "log10"


@pytest.mark.parametrize("model", ["highpass", np.log, lambda x: x - np.mean(x)])
def test_scale_invariant_errors_are_omitted_for_signed_output(model):
    result = irnet_jax.evaluate(model, create_render(REFLECTANCE))
    summary = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert [summary["median_si_mse"], summary["mean_lmse"]] == [None, None]
    assert summary["median_rms_affine"] < 0.1
    assert "needs a linear output" in str(result)


def test_nan_reflectance_of_a_render_is_not_scored():
    reflectance = np.where(np.arange(32) < 8, np.nan, REFLECTANCE)
    result = irnet_jax.evaluate(np.asarray, create_render(REFLECTANCE, reflectance))
    assert np.array(list(result.errors.values())) == pytest.approx(0, abs=1e-6)
    assert result.scored_fraction == 0.75


def test_render_without_ground_truth_is_rejected():
    with pytest.raises(IRNetError, match="Image 0 has no positive true reflectance"):
        irnet_jax.evaluate(np.asarray, create_render(REFLECTANCE, 0 * REFLECTANCE))


def test_downsampling_is_reported():
    model = Model("identity", np.asarray, max_pixels=256)
    result = irnet_jax.evaluate(model, create_render(REFLECTANCE))
    assert result.to_dict()["n_downsampled"] == 1
    assert "size limit: 1" in str(result)


def test_option_that_does_not_apply_to_the_data_is_rejected(store, tmp_path):
    cases = [
        (store, {"encoding": "srgb"}),
        (store, {"split": "testing"}),
        (create_render(REFLECTANCE), {"split": "test"}),
        (tmp_path, {"split": "test"}),
    ]
    for data, option in cases:
        with pytest.raises(IRNetError) as raised:
            irnet_jax.evaluate("luminance", data, **option)
        assert raised.value.parameter in option
