import numpy as np
from scipy import stats

from renders.random import BLOCK_LENGTH, CounterRng


def compute_reference_pcg3d(words):
    words = [(word * 1664525 + 1013904223) % 2**32 for word in words]
    for is_first_round in (True, False):
        for i in range(3):
            words[i] = (words[i] + words[(i + 1) % 3] * words[(i + 2) % 3]) % 2**32
        if is_first_round:
            words = [word ^ word >> 16 for word in words]
    return words


def test_uniform_matches_reference_pcg3d_across_block_boundaries():
    rng = CounterRng(7, 11)
    actual = np.concatenate([rng.uniform(0, 1, n) for n in (5, BLOCK_LENGTH, 5, 5)])
    expected = [
        (compute_reference_pcg3d(compute_reference_pcg3d([7, 11, counter]))[0] >> 8) / 2**24
        for counter in range(len(actual))
    ]
    assert actual.tolist() == expected


def test_normal_has_standard_normal_distribution():
    assert stats.kstest(CounterRng(7, 11).normal(BLOCK_LENGTH), "norm").pvalue > 0.01


def test_fold_in_gives_uncorrelated_generators():
    rng = CounterRng(7, 11)
    values = [each.uniform(0, 1, BLOCK_LENGTH) for each in (rng.fold_in(0), rng.fold_in(1), rng)]
    assert np.abs(np.corrcoef(values) - np.eye(3)).max() < 0.1
