import numpy as np

from thurstone.inference.intervals import compute_credible_range


def test_credible_range_covers_when_several_stimuli_share_each_end():
    rng = np.random.default_rng(0)
    truth = np.repeat([0.0, 20.0], 4)
    posteriors = truth + rng.normal(size=(100, 1, 8)) + rng.normal(size=(100, 500, 8))
    percentile_lows = np.quantile(np.ptp(posteriors, axis=2), 0.025, axis=1)
    assert np.mean(percentile_lows <= 20) < 0.6
    assert np.mean([compute_credible_range(draws).low <= 20 for draws in posteriors]) >= 0.93


def test_credible_range_of_equal_stimuli_starts_at_exactly_zero():
    assert compute_credible_range(np.random.default_rng(0).normal(size=(4000, 8))).low == 0
