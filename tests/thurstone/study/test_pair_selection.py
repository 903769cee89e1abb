import numpy as np
import pandas as pd
import pytest

import thurstone
from thurstone.core import Pairs, Prior
from thurstone.solvers.approximation import approximate_posterior
from thurstone.study.pair_selection import select_pairs

LABELS = list("abcdefgh")


@pytest.mark.parametrize("seed", range(6))
def test_next_pairs_respects_mask_and_connects_stimuli_first(seed, read_counts):
    rng = np.random.default_rng(seed)
    allowed = np.triu(rng.random((8, 8)) < 0.3, 1) | np.eye(8, k=1, dtype=bool)
    previous_rows = [("a", "b", 5, 0), ("e", "h", 2, 2)]
    frame = pd.DataFrame(allowed | allowed.T, LABELS, LABELS).iloc[::-1]
    batches = [
        thurstone.next_pairs(LABELS, read_counts(*previous_rows), count=40, allowed=mask, seed=seed)
        for mask in (allowed, frame)
    ]
    pd.testing.assert_frame_equal(*batches)
    pairs = batches[0].to_numpy().tolist()
    assert all(frame.loc[first, second] for first, second in pairs)
    assert len(set(map(frozenset, pairs[: allowed.sum()]))) == allowed.sum()
    (group,) = read_counts(*previous_rows, *((*pair, 1, 0) for pair in pairs[:5])).groups()
    assert list(group.labels) == LABELS


def test_next_pairs_prefers_the_most_uncertain_stimulus(read_counts):
    data = read_counts(
        ("a", "b", 300, 200), ("b", "c", 300, 200), ("a", "c", 350, 150), ("c", "d", 1, 1)
    )
    assert (thurstone.next_pairs(list("abcd"), data, count=3) == "d").any(axis=1).all()


def simulate_squared_error(scale, rng, *, is_adaptive):
    """Returns the mean squared error of a fit to 20 batches of responses."""
    size = len(scale)
    wins = np.zeros((size, size))
    all_pairs = np.stack(np.triu_indices(size, 1), axis=1)
    for _ in range(20):
        pairs = select_pairs(wins, size, rng) if is_adaptive else rng.choice(all_pairs, size)
        for first, second in pairs:
            first_wins = scale[first] - scale[second] > rng.standard_normal()
            wins[(first, second) if first_wins else (second, first)] += 1
    first, second = all_pairs.T
    counts = Pairs(first, second, wins[first, second], np.zeros(len(first)), wins[second, first])
    estimate, _ = approximate_posterior(counts, size, Prior().fixed_scale_sd ** 2)
    return np.mean((estimate - (scale - scale.mean())) ** 2)


def test_adaptive_pairs_have_lower_error_than_random_pairs():
    rng = np.random.default_rng(0)
    scale = np.linspace(0, 8, 24)
    random_errors = [simulate_squared_error(scale, rng, is_adaptive=False) for _ in range(40)]
    adaptive_errors = [simulate_squared_error(scale, rng, is_adaptive=True) for _ in range(20)]
    # The ratio is about 0.6. Single adaptive studies have a long upper tail.
    assert np.mean(adaptive_errors) < 0.8 * np.mean(random_errors)


@pytest.mark.parametrize(
    ("labels", "allowed", "message"),
    [
        ("aab", None, "has 'a' twice"),
        ("abc", np.eye(3), "cannot connect"),
        ("abc", np.ones((2, 2)), "3 × 3"),
        ("abc", [[0, 1, 1], [0, 0, 1], [1, 1, 0]], "permits 'a' with 'b'"),
        ("bcd", None, "labels lacks: 'a'"),
    ],
)
def test_next_pairs_names_invalid_argument(read_counts, labels, allowed, message):
    with pytest.raises(thurstone.InputError, match=message):
        thurstone.next_pairs(list(labels), read_counts(("a", "b", 1, 1)), allowed=allowed)
