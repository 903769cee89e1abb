import numpy as np
import pytest

import irnet_jax
from irnet_jax import IRNetError, plots
from irnet_jax.evaluation.illusion_sets import load_illusion_set


def test_highpass_predicts_contrast_but_not_assimilation():
    results = irnet_jax.illusions("highpass", "luminance", sets=["murray2020"])
    effects = results.effects.set_index(["model", "illusion"]).effect
    assert effects["highpass", "simcon"] > 0 > effects["highpass", "white"]
    assert not effects["luminance"].any()
    assert list(results.scores.seen) == [8, 8]
    assert results.scores.agrees[1] == 0
    assert results.to_dict()["scores"][1]["correlation"] is None
    assert plots.illusion_grid(results).images[0].get_array().shape == (2, 12)


def test_murray2020_luminance_has_its_original_range():
    illusions = {illusion.name: illusion for illusion in load_illusion_set("murray2020")}
    assert illusions["simcon"].luminance.min() == pytest.approx(35 / 3)


@pytest.mark.parametrize(
    "name", ["WE_thick", "WE_thin_wide", "grating_induction", "sbc_large", "corrugated_mondrian"]
)
def test_odog_predicts_its_published_illusions(name):
    illusion = {illusion.name: illusion for illusion in load_illusion_set("RHS2007")}[name]
    subsample = np.s_[::4, ::4]
    output = np.asarray(irnet_jax.load("odog", pixels_per_degree=8)(illusion.luminance[subsample]))
    assert output[illusion.lighter[subsample]].mean() > output[illusion.darker[subsample]].mean()


def test_illusions_requires_a_model():
    with pytest.raises(IRNetError, match="at least one model"):
        irnet_jax.illusions()


def test_own_displays_are_scored_without_the_published_sets():
    luminance = np.tile(np.float32([1, 2, 3, 4]), (4, 1))
    brightest, darkest = luminance == 4, luminance == 1
    displays = [
        irnet_jax.Illusion("agrees", luminance, brightest, darkest),
        irnet_jax.Illusion("differs", luminance, darkest, brightest),
    ]
    results = irnet_jax.illusions(np.asarray, displays=displays)
    assert list(results.effects.effect) == pytest.approx([3 / 1.25**0.5, -3 / 1.25**0.5])
    assert str(results).splitlines()[-1].split()[:5] == ["asarray", "own", "1", "of", "2"]
