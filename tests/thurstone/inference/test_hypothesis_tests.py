import numpy as np
import pytest
from scipy import stats

import thurstone
from experiments.scaling.sparse_studies import SparseCell, simulate_sparse_study
from thurstone.inference.hypothesis_tests import run_score_test


def test_p_all_equal_of_pooled_trials_matches_davids_test(simulate_study):
    data = thurstone.read(simulate_study(np.linspace(-1, 1, 7) / 20, 30))
    scores = data.wins().sum(axis=1)
    statistic = 4 * ((scores - scores.mean()) ** 2).sum() / (30 * 7)
    p_value, _ = run_score_test(data, by_observer=False, position=False)
    assert p_value == pytest.approx(stats.chi2.sf(statistic, 6))


def test_p_all_equal_of_observers_matches_the_t_test(simulate_study):
    table = simulate_study(np.array([0, 0.5]), 30, observers=8, omega=1)
    p_value, _ = run_score_test(thurstone.read(table), by_observer=True, position=False)
    assert p_value == pytest.approx(stats.ttest_1samp(table.first_wins, 15).pvalue)


def test_score_test_keeps_its_size_under_adaptive_pairing_of_few_stimuli():
    rng = np.random.default_rng(0)
    cell = SparseCell(10, 30, "swiss", "even", 0, "unnamed")
    studies = [simulate_sparse_study(cell, rng).data for _ in range(100)]
    tests = [run_score_test(data, by_observer=False, position=False) for data in studies]
    assert sum(test.p_value < 0.05 for test in tests) <= 7


@pytest.mark.parametrize("observers", [0, 4])
def test_interval_contains_the_estimate_and_agrees_with_the_test(simulate_study, observers):
    conclusions = set()
    for seed, ndl in enumerate(np.linspace(0, 1.5, 25)):
        table = simulate_study(np.linspace(0, ndl, 7), 4, seed=seed, observers=observers, omega=0.3)
        result = thurstone.bootstrap(thurstone.read(table), num_resamples=100)
        assert result.ndl.low <= result.ndl.estimate <= result.ndl.high
        assert (result.ndl.low > 0) == (result.p_all_equal < 0.05)
        conclusions.add(result.ndl.low > 0)
    assert conclusions == {False, True}


def test_case5_is_rejected_for_unequal_sigma_but_not_for_differing_observers(simulate_study):
    def count_rejections(num_studies, repeats, **parameters):
        tables = [
            simulate_study(np.linspace(0, 7, 7), repeats, seed=seed, observers=12, **parameters)
            for seed in range(num_studies)
        ]
        fits = [thurstone.fit(thurstone.read(table), model="case3") for table in tables]
        return sum(fit.p_no_spread < 0.05 for fit in fits)

    assert count_rejections(30, 12, omega=1.2) <= 3
    assert count_rejections(3, 30, sigma=np.array([1, 1, 1, 3, 1, 1, 1])) == 3
