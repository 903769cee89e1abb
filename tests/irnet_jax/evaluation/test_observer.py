import numpy as np
import pytest

import irnet_jax
import thurstone
from irnet_jax import IRNetError

SIZE = 64


def test_fitted_scale_equals_responses_over_noise(create_discounting_model):
    result = irnet_jax.observe(create_discounting_model(1), noise=0.3, repeats=4000, size=SIZE)
    scale = thurstone.fit(thurstone.read(result.trials)).scale
    for light in ("sun", "shadow"):
        for reflectance in (0.1, 0.2, 0.4, 0.8):
            expected = (reflectance - 0.375) / (0.7 * 0.3 * np.sqrt(2))
            assert scale[f"{light}-{reflectance}"] == pytest.approx(expected, abs=0.04)
    assert str(result).splitlines()[-1].split() == ["sun-0.8", f"{0.8 / (0.7 * 0.3):.2f}"]


def test_export_writes_all_stimuli_at_one_exposure(tmp_path):
    result = irnet_jax.observe(np.asarray, size=SIZE)
    result.export(tmp_path)
    gains = []
    for label, image in result.images.items():
        exported = irnet_jax.read_luminance(tmp_path / f"{label}.png").luminance[:SIZE]
        gains.append(np.median(exported / image))
    assert gains == pytest.approx([gains[0]] * 8, rel=0.01)


@pytest.mark.parametrize(
    "option",
    [
        {"noise": 0},
        {"noise": np.nan},
        {"repeats": 0},
        {"repeats": 2.5},
        {"seed": -1},
        {"greys": [0.5, 0.5]},
        {"greys": [0.5, 2]},
        {"greys": [0.5, 0.5 + 1e-9]},
    ],
)
def test_observe_names_the_invalid_parameter(option):
    with pytest.raises(IRNetError) as raised:
        irnet_jax.observe("luminance", **option)
    assert raised.value.parameter in option


def test_observe_rejects_model_with_constant_response():
    with pytest.raises(IRNetError, match="same response"):
        irnet_jax.observe(np.ones_like, size=SIZE)
