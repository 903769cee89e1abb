import numpy as np
import pytest

import thurstone
from experiments.scaling.translucency_data import simulate_experiments


@pytest.fixture(scope="module")
def simulation():
    return simulate_experiments(np.random.default_rng(0))


def test_lab_experiment_has_published_design(simulation):
    groups = thurstone.read(simulation.lab_trials, by="set").groups()
    assert [group.num_trials // 12 for group in groups] == [180, 144, 180, 180]
    ndls = [np.ptp(simulation.true_scales[name]) for name in ("Small", "Large")]
    assert ndls == pytest.approx([1.6, 3.9])


def test_screening_excludes_inattentive_observers(simulation):
    data = thurstone.read(simulation.online_trials, by=["set", "attribute"])
    screened = data.screen(min_rt_ms=400)
    assert (len(screened.excluded), screened.num_observers) == (9, 231)
