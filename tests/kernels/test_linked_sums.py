import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.kernels.linked_sums import linked_sums
from gpudm.neighbors import NeighborGraph
from tests.support.tables import make_table


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("k", [1, 6, 90])
def test_each_link_counts_once_however_ties_were_cut(engine, metric, k):
    table = make_table("ties", 200, 5) - 1
    table[7] = 0
    graph = NeighborGraph(engine.put(table), k, metric=metric)
    values = np.random.default_rng(0).lognormal(sigma=10, size=(graph.n_nodes, 2))
    linked = np.zeros((graph.n_nodes, graph.n_nodes), bool)
    np.put_along_axis(linked, to_host(graph.indices), True, axis=1)
    found = linked_sums(graph.distances, graph.indices, engine.put(values))
    assert_allclose(to_host(found), (linked | linked.T) @ values, rtol=1e-12)
