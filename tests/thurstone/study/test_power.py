import numpy as np
import pytest
from scipy.stats import norm

import thurstone
from thurstone.study.populations import build_populations


def compute_observer_sd(ndl):
    """The delta-method SD of one observer's estimate, from 10 trials on one pair."""
    return np.sqrt(norm.cdf(ndl) * norm.cdf(-ndl) / 10) / norm.pdf(ndl)


@pytest.fixture(scope="module")
def pilot(simulate_study):
    table = simulate_study(np.linspace(0, 2, 6) * np.sqrt(1.5), 20, observers=150, omega=0.5)
    return thurstone.read(table)


def test_plan_matches_delta_method(monkeypatch):
    # Each further size of the observer dimension costs a compilation.
    monkeypatch.setattr("thurstone.study.power._OBSERVER_COUNTS", (48, 64, 96, 128))
    arguments = {"stimuli": 2, "ndl": 1, "spread": 0, "repeats": [10]}
    # The interval's margins make it a tenth wider than 1.96 standard errors.
    critical_value = 2.15
    result = thurstone.plan(**arguments, width=0.25, studies=25)
    expected_observers = (2 * critical_value * compute_observer_sd(1) / 0.25) ** 2
    assert result.needed.observers[0] == pytest.approx(expected_observers, rel=0.15)
    assert result.curve.width.is_monotonic_decreasing
    assert result.curve.width.iloc[-1] <= 0.25 < result.curve.width.iloc[-2]

    (power,) = thurstone.plan(**arguments, versus=0.75, observers=[48], studies=100).curve.power
    standard_error = np.hypot(compute_observer_sd(1), compute_observer_sd(0.75)) / np.sqrt(48)
    assert power == pytest.approx(norm.cdf(0.25 / standard_error - critical_value), abs=0.13)


def test_plan_from_pilot_matches_plan_from_its_true_parameters(pilot):
    design = {"observers": [12], "repeats": [2], "studies": 40}
    result = thurstone.plan(pilot, **design)
    expected = thurstone.plan(stimuli=6, ndl=2, spread=0.5, **design)
    assert result.curve.width[0] == pytest.approx(expected.curve.width[0], rel=0.1)
    assert result.assumptions[0].random_effect_sd == pytest.approx(0.5, abs=0.05)


def test_seed_reaches_pilot_bootstrap(pilot):
    def estimate_ndl(seed):
        (population,) = build_populations(
            pilot, stimuli=None, ndl=None, versus=None, spread=0.5, seed=seed
        )
        return population.assumption.ndl

    assert estimate_ndl(1) == thurstone.bootstrap(pilot, seed=1).ndl.corrected != estimate_ndl(0)
