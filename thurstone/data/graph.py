"""The comparison graph, with a node per stimulus and an edge per compared pair."""

import numpy as np
from jaxtyping import Int
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from thurstone.data.indexing import mark_first_occurrences

Edges = Int[np.ndarray, " edges"]


def find_components(
    sources: Edges, targets: Edges, num_nodes: int, *, strong: bool = False
) -> Int[np.ndarray, " nodes"]:
    """Returns each node's component index. With `strong`, the edges are directed."""
    # One sort of all edges is several times faster than SciPy's conversion from coordinates.
    target_bits = int(num_nodes).bit_length()
    dtype = np.int32 if 2 * target_bits < 32 else np.int64
    keys = np.asarray(sources, dtype) << target_bits | np.asarray(targets, dtype)
    keys.sort()
    keys = keys[mark_first_occurrences(keys)]
    row_starts = np.searchsorted(keys, np.arange(num_nodes + 1, dtype=dtype) << target_bits)
    indices = (keys & (2**target_bits - 1)).astype(np.int32, copy=False)
    matrix = (np.ones(len(keys)), indices, row_starts.astype(np.int32))
    graph = csr_array(matrix, shape=(num_nodes, num_nodes))
    _, component_index = connected_components(graph, connection="strong" if strong else "weak")
    return component_index


def build_incidence_matrix(first: Edges, second: Edges, num_stimuli: int) -> csr_array:
    """Returns the matrix that maps `scale` to `scale[first] - scale[second]`."""
    num_edges = len(first)
    rows = np.tile(np.arange(num_edges), 2)
    columns = np.concatenate([first, second])
    signs = np.repeat([1.0, -1.0], num_edges)
    return csr_array((signs, (rows, columns)), shape=(num_edges, num_stimuli))
