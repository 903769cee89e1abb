import numpy as np
import pandas as pd

from experiments.benchmark.peers import count_wins


def test_count_wins_sums_per_observer_and_splits_ties():
    rows = [("x", "a", "b", 2, 1, 0), ("x", "b", "a", 1, 0, 3), ("y", "c", "b", 4, 2, 1)]
    columns = ["observer", "first", "second", "first_wins", "ties", "second_wins"]
    counts = count_wins(pd.DataFrame(rows, columns=columns), by_observer=True)
    ordered_pairs = counts.labels[counts.winner] + counts.labels[counts.loser]
    assert ordered_pairs.tolist() == ["ab", "bc", "ba", "cb"]
    np.testing.assert_array_equal(counts.wins, [[5.5, 0, 1.5, 0], [0, 2, 0, 5]])
