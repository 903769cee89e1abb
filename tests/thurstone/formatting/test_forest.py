import math

import numpy as np
import pytest

from thurstone.formatting.forest import ForestEntry, build_forest
from thurstone.formatting.records import Interval


@pytest.mark.parametrize("seed", range(20))
def test_marks_and_ticks_share_one_linear_axis(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.normal(size=3)) * 10 ** rng.uniform(-2, 2)
    low, estimate, high = values
    forest = build_forest([ForestEntry("a", Interval(estimate, low, high))], reference=low / 2)
    (row,) = forest.rows
    values = [estimate, low, high, low / 2, *map(float, forest.ticks)]
    positions = [row.position, *row.limit_positions, forest.reference_position]
    positions += forest.ticks.values()
    line = np.polyfit(values, positions, 1)
    np.testing.assert_allclose(np.polyval(line, values), positions, atol=0.01)
    assert line[0] > 0
    assert 0 < min(positions) < max(positions) < 100
    assert 2 <= len(forest.ticks) <= 5


def test_infinite_limit_reaches_the_edge():
    (row,) = build_forest([ForestEntry("a", Interval(2, 1, math.inf))]).rows
    assert (row.limit_positions[1], row.is_unbounded) == (100, True)
