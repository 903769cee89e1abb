"""The operations that sort packed integers, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from thurstone.data.graph import find_components
from thurstone.data.indexing import compact_codes


@pytest.mark.parametrize("num_codes", [3, 500, 2**40, 2**55 - 1, 2**62])
def test_compact_codes_equals_unique(num_codes):
    rng = np.random.default_rng(0)
    codes = rng.choice(np.append(rng.integers(num_codes, size=50), num_codes - 1), (2, 100))
    expected = np.unique(codes, return_inverse=True)
    for actual, values in zip(compact_codes(codes, num_codes), expected, strict=True):
        np.testing.assert_array_equal(actual, values)


@pytest.mark.parametrize("connection", ["weak", "strong"])
@pytest.mark.parametrize(
    ("num_nodes", "num_edges"), [(5, 0), (8, 30), (2**15 - 1, 50_000), (2**15, 50_000)]
)
def test_components_equal_those_of_a_coordinate_matrix(connection, num_nodes, num_edges):
    edges = np.random.default_rng(0).integers(num_nodes, size=(2, num_edges))
    graph = coo_array((np.ones(num_edges), edges), shape=(num_nodes, num_nodes))
    actual = find_components(*edges, num_nodes, strong=connection == "strong")
    np.testing.assert_array_equal(actual, connected_components(graph, connection=connection)[1])
