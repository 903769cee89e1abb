import math

import numpy as np
import pytest

import thurstone
from thurstone import InputError, Prior
from thurstone.inference import validation


@pytest.mark.parametrize(
    ("options", "parameter", "message"),
    [
        ({"model": "case4"}, "model", "must be one of case5"),
        ({"model": "observers"}, None, "two or more named observers"),
        ({"model": "observers", "pool_observers": True}, "model", "cannot be combined"),
        ({"model": "psychometric"}, "cap", "one trial per pair"),
        ({"model": "psychometric", "position": True}, "model", "no tie threshold"),
        ({"model": "psychometric", "cap": 1e-300}, "cap", "must be a number in"),
        ({"position": True}, "position", "both orders"),
        ({"lapse": True, "prior": "none"}, "lapse", "needs a prior"),
        ({"anchor": "z"}, "anchor", "'z' is not among"),
        ({"cap": 0.1}, "cap", "psychometric"),
    ],
)
def test_fit_names_the_invalid_option(read_counts, options, parameter, message):
    with pytest.raises(InputError, match=message) as error_info:
        thurstone.fit(read_counts(("a", "b", 1, 0)), **options)
    assert error_info.value.parameter == parameter


@pytest.mark.parametrize("name", Prior._fields)
@pytest.mark.parametrize("value", [0, -1, 1e-300, 1e300, 10**400, -math.inf, math.nan, "wide"])
def test_prior_scale_out_of_range_is_refused(name, value):
    with pytest.raises(InputError, match=f"prior: {name} must be a number in"):
        thurstone.Settings(prior=Prior(**{name: value}))


@pytest.mark.parametrize("scale_sd", [1e-6, 1e6])
def test_prior_scale_at_its_limit_gives_the_limiting_fit(simulate_study, scale_sd):
    data = thurstone.read(simulate_study(np.linspace(-1, 1, 7), 4, observers=6))
    result = thurstone.bootstrap(data, prior=Prior(scale_sd=scale_sd), num_resamples=100)
    expected = thurstone.fit(data, prior="none").ndl if scale_sd > 1 else 0
    assert result.ndl.estimate == pytest.approx(expected, abs=1e-6)
    assert np.isfinite(result.ndl[:4]).all()


def test_bootstrap_refuses_too_many_stimuli(read_counts, monkeypatch):
    monkeypatch.setattr(validation, "MAX_DENSE_STIMULI", 2)
    with pytest.raises(InputError, match="up to 2 stimuli"):
        thurstone.bootstrap(read_counts(("a", "b", 7, 3), ("b", "c", 8, 2)))
