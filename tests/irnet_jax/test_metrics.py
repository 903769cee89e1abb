import jax
import numpy as np
import pytest

from irnet_jax import metrics

ESTIMATE, TRUTH = np.random.default_rng(3).uniform(0.1, 0.9, (2, 30, 41)).astype(np.float32)


@jax.jit
def compute_errors(estimate, truth):
    names = ("rms", "rms_affine", "si_mse", "lmse")
    return {name: getattr(metrics, name)(estimate, truth) for name in names}


def test_scale_invariant_errors_match_reference_implementation(shared):
    data = np.load(shared / "lightness/golden/metrics.npz")
    estimate, truth, mask = data["estimate"], data["truth"], data["mask"] > 0
    assert compute_errors(estimate, truth)["lmse"] == pytest.approx(data["lmse_unmasked"], rel=1e-3)
    errors = compute_errors(estimate, truth * mask)
    assert errors["lmse"] == pytest.approx(data["lmse"], rel=1e-3)
    assert errors["si_mse"] == pytest.approx(data["sse"] / mask.sum(), rel=1e-3)


@pytest.mark.parametrize("masked_value", [0, np.nan])
def test_errors_match_least_squares_over_unmasked_pixels(masked_value):
    truth = TRUTH.copy()
    truth[:2] = masked_value
    x, y = ESTIMATE[2:].ravel(), TRUTH[2:].ravel()
    fitted = np.polyval(np.polyfit(x, y, 1), x)
    _, (residual_sum,), _, _ = np.linalg.lstsq(x[:, None], y)
    errors = compute_errors(ESTIMATE, truth)
    assert errors["rms"] == pytest.approx(np.sqrt(np.mean((x - y) ** 2)), rel=1e-5)
    assert errors["rms_affine"] == pytest.approx(np.sqrt(np.mean((fitted - y) ** 2)), rel=1e-5)
    assert errors["si_mse"] == pytest.approx(residual_sum / len(y), rel=1e-5)
    assert 0 < errors["lmse"] < 1
    constant_errors = compute_errors(np.ones_like(truth), truth)
    assert constant_errors["rms_affine"] == pytest.approx(y.std(), rel=1e-5)


@pytest.mark.parametrize("gain", [1e-30, 1e-4, 1e30])
def test_scale_invariant_errors_ignore_gain(gain):
    expected = compute_errors(ESTIMATE, TRUTH)
    errors = compute_errors(ESTIMATE * np.float32(gain), TRUTH)
    for name in ("rms_affine", "si_mse", "lmse"):
        assert errors[name] == pytest.approx(float(expected[name]), rel=1e-4)


def test_lmse_fits_the_gain_of_a_very_dark_window():
    truth = TRUTH.copy()
    truth[:, 10:30] = 0  # No window contains pixels from both sides of this band.
    estimate = truth * np.where(np.arange(41) < 20, np.float32(1e-8), 1)
    assert compute_errors(estimate, truth)["lmse"] == pytest.approx(0, abs=1e-6)


def test_lmse_of_black_estimate_is_one():
    assert compute_errors(np.zeros_like(TRUTH), TRUTH)["lmse"] == pytest.approx(1)


@pytest.mark.parametrize("whdr_fn", [metrics.whdr, jax.jit(metrics.whdr)])
def test_whdr_is_the_weighted_proportion_of_contradicted_judgements(whdr_fn):
    estimate = np.array([[0.5, 0.54, 0.56], [0.0, 0.0, 0.1]])
    cases = [
        # The two points as (x, y), the darker one, and the weight.
        (((0.1, 0.1), (0.5, 0.1)), 0, 1),  # A ratio of 1.08 is about equal.
        (((0.1, 0.1), (0.9, 0.1)), 0, 2),  # Contradicted: the ratio is 1.12.
        (((0.1, 0.1), (0.9, 0.1)), 1, 4),
        (((0.1, 0.1), (1.0, 1.0)), 2, 8),
        (((0.1, 0.1), (0.1, 0.9)), 1, 16),  # Contradicted: the second point is black.
        (((0.1, 0.9), (0.5, 0.9)), 0, 32),
    ]
    judgements = metrics.Judgements(*map(np.array, zip(*cases, strict=True)))
    assert whdr_fn(estimate, judgements) == pytest.approx((2 + 16) / 63)
