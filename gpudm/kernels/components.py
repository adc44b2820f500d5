"""Connected components of a list of edges, on the host and with no compiler to wait for."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpudm.backend import Array


def components(n: int, first: Array, second: Array) -> Array:
    """For each of n nodes, the lowest node that the edges (first[i], second[i]) connect it to."""
    edges = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(n, n))
    count, labels = connected_components(edges, directed=False)
    lowest = np.full(count, n)
    np.minimum.at(lowest, labels, np.arange(n))
    return lowest[labels]
