import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import to_host
from gpudm.core import ArrayRows
from gpudm.errors import InputError
from gpudm.neighbors import NeighborGraph
from gpudm.neighbors.search import Search
from tests.support import oracles
from tests.support.tables import make_table


def assert_lists(found, expected):
    assert_allclose(to_host(found.distances), expected[0], rtol=1e-9, atol=0)
    assert_array_equal(to_host(found.indices), expected[1])


def check_rows(engine, table, k):
    found = NeighborGraph(engine.put(table), k).row_neighbors()
    assert_lists(found, oracles.nearest(oracles.distances(table, table), k, np.arange(len(table))))
    return to_host(found.distances)


def test_a_common_offset(engine):
    table = (np.random.default_rng(0).normal(size=(2000, 64)) + 1000).astype(np.float32)
    assert check_rows(engine, table, 10)[:, -1].mean() == pytest.approx(9.08576, abs=1e-5)


def test_tight_groups_far_apart(engine):
    table = np.random.default_rng(0).normal(size=(2000, 2)) * 0.01
    table = (table + np.repeat([[59.33, 18.07], [-33.87, 151.21]], 1000, axis=0)).astype(np.float32)
    assert check_rows(engine, (table - table.mean(axis=0, dtype=np.float64)).astype(np.float32), 10)[
        :, -1
    ].mean() == pytest.approx(0.00254969, abs=1e-8)


def test_epoch_seconds(engine):
    table = make_table("epoch_seconds", 1000, 16)
    assert check_rows(engine, table, 10)[:, -1].mean() == pytest.approx(6.35448, abs=1e-5)


@pytest.mark.parametrize("batch", [1, 25, 26])
def test_the_batch_changes_no_distance(engine, batch):
    table = (np.random.default_rng(0).normal(size=(2000, 64)) + 1000).astype(np.float32)
    found = NeighborGraph(engine.put(table[:26]), 25).query(engine.put(table[:batch]))
    distances, indices = to_host(found.distances), to_host(found.indices)
    assert_array_equal(distances[:, 0], 0)
    assert distances[0][indices[0] == 1] == pytest.approx([11.64886], abs=1e-5)


def test_duplicates_are_at_zero_and_a_row_never_finds_itself(engine):
    table = np.random.default_rng(0).normal(size=(50, 4)).repeat(8, axis=0).astype(np.float32)
    assert not check_rows(engine, table, 6).any()


@pytest.mark.parametrize("kind", ["ties", "equal_rows", "constant"])
@pytest.mark.parametrize("k", [1, 7, 60])
def test_row_lists_with_equal_rows(engine, kind, k):
    table, new = make_table(kind, 150, 3), make_table("ties", 20, 3, seed=1)
    check_rows(engine, table, k)
    found = NeighborGraph(engine.put(table), k).row_neighbors(engine.put(new))
    assert_lists(found, oracles.nearest(oracles.distances(new, table), k))


def test_one_huge_value_keeps_its_distance(engine):
    table = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    table[0, 0] = 1e20
    assert check_rows(engine, table, 3)[0] == pytest.approx([1e20] * 3)


@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_units_whose_squares_leave_float64(engine, unit):
    table = make_table("plain64", 100, 3)
    distances, indices = oracles.nearest(oracles.distances(table, table), 4, np.arange(100))
    assert_lists(NeighborGraph(engine.put(table * unit), 4), (distances * unit, indices))


@pytest.mark.parametrize(
    ("metric", "p"), [("cosine", "cosine"), ("manhattan", 1), ("chebyshev", np.inf), ("minkowski", 3)]
)
def test_metrics(engine, metric, p):
    table, new = make_table("plain32", 200, 7), make_table("plain32", 30, 7, seed=1)
    graph = NeighborGraph(engine.put(table), 5, metric=metric, p=3)
    assert_lists(graph, oracles.nearest(oracles.distances(table, table, p), 5, np.arange(200)))
    assert_lists(graph.query(engine.put(new)), oracles.nearest(oracles.distances(new, table, p), 5))


def test_cosine_joins_multiples_and_keeps_zero_rows_at_one(engine):
    table = np.array([[1.0, 3], [7, 21], [-3, 1], [0, 0]])
    graph = NeighborGraph(engine.put(table), 2, metric="cosine")
    assert_array_equal(to_host(graph.multiplicity), [2, 1, 1])
    assert_allclose(to_host(graph.distances), 1)
    without_zeros = NeighborGraph(engine.put(table[:3]), 2, metric="cosine")
    assert_allclose(to_host(without_zeros.query(engine.put(table[3:])).distances), 1)


@pytest.mark.parametrize("block_rows", [3, 6, 64])
def test_blocks_merge_to_the_whole_search(engine, block_rows):
    table = make_table("ties", 67 if block_rows > 10 else 20, 3)
    rows = ArrayRows(engine.put(table), block_rows)
    found = Search(rows, 2).nearest(rows, 6, exclude_self=True)
    assert_lists(found, oracles.nearest(oracles.distances(table, table), 6, np.arange(len(table))))


def test_a_truncated_graph_is_the_smaller_graph():
    table = make_table("equal_rows", 300, 3)
    assert_lists(
        NeighborGraph(table, 20).truncated(4).row_neighbors(), NeighborGraph(table, 4).row_neighbors()
    )


def test_nan_is_refused_by_row_and_column(engine):
    table = make_table("plain32", 3000, 3)
    table[2017, 1] = np.nan
    with pytest.raises(InputError, match="NaN at row 2017, column 1"):
        NeighborGraph(engine.put(table), 3)


def test_too_many_neighbours_are_refused():
    with pytest.raises(InputError, match=r"n_neighbors is 40.*at most 29"):
        NeighborGraph(make_table("plain32", 30, 3), 40)
