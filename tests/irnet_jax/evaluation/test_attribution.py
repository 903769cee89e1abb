import numpy as np
import pytest

import irnet_jax
from irnet_jax import IRNetError
from irnet_jax.evaluation import attribution

LUMINANCE = np.random.default_rng(0).uniform(0.2, 1, (48, 64)).astype(np.float32)
BOX = (4, 8, 4, 4)
PATCH = np.s_[8:12, 4:8]
CONTEXT = np.s_[24:, 32:]


def discount_context(luminance):
    return luminance / luminance[CONTEXT].mean()


def test_gradient_equals_the_closed_form():
    result = irnet_jax.explain(discount_context, LUMINANCE, box=BOX)
    response = LUMINANCE[PATCH].mean() / LUMINANCE[CONTEXT].mean()
    expected = np.zeros_like(LUMINANCE)
    expected[PATCH] = response * LUMINANCE[PATCH] / LUMINANCE[PATCH].sum()
    expected[CONTEXT] = -response * LUMINANCE[CONTEXT] / LUMINANCE[CONTEXT].sum()
    assert (result.method, result.response) == ("gradient", pytest.approx(response))
    np.testing.assert_allclose(result.sensitivity, expected, rtol=1e-4)
    assert result.regions == pytest.approx(
        {"patch": response, "surround": 0, "rest": -response}, rel=1e-4
    )


def test_numpy_model_is_perturbed_and_agrees_with_the_gradient():
    def apply_in_numpy(luminance):
        return discount_context(np.asarray(luminance))

    result = irnet_jax.explain(apply_in_numpy, LUMINANCE, box=BOX)
    expected = irnet_jax.explain(discount_context, LUMINANCE, box=BOX)
    assert result.method == "perturbation"
    assert result.regions == pytest.approx(expected.regions, rel=0.02)
    assert result.sensitivity[CONTEXT].sum() == pytest.approx(-expected.response, rel=0.15)
    with pytest.raises(IRNetError, match="cannot differentiate"):
        irnet_jax.explain(apply_in_numpy, LUMINANCE, box=BOX, method="gradient")


def test_large_image_is_downsampled_with_its_patch(monkeypatch):
    monkeypatch.setattr(attribution, "MAX_PIXELS", LUMINANCE.size)
    result = irnet_jax.explain(
        discount_context, np.kron(LUMINANCE, np.ones((2, 2))), box=np.multiply(BOX, 2)
    )
    assert result.downsampling_factor == 2
    assert result.patch[PATCH].sum() == result.patch.sum() == 16


@pytest.mark.parametrize(
    "patch",
    [
        {},
        {"box": (62, 0, 4, 4)},
        {"box": (0, 0, 0, 4)},
        {"mask": np.ones((3, 3))},
        {"mask": 0 * LUMINANCE},
    ],
)
def test_invalid_patch_is_rejected(patch):
    with pytest.raises(IRNetError, match=r"mask|box"):
        irnet_jax.explain(discount_context, LUMINANCE, **patch)
