import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import HOST, to_host
from gpudm.backend.memory import memory_limit
from gpudm.errors import InputError
from gpudm.kernels import dispatch
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.k_nearest import NearestIndex, cpu, portable, walk
from tests.support import oracles
from tests.support.engines import Engine
from tests.support.tables import KINDS, WIDTHS, make_table

pytestmark = pytest.mark.small_bodies


def check(engine, references, k, p=2, queries=None):
    """Without `queries`, the references search for their nearest others."""
    few = 5 if engine.interpreted else None  # it takes a program for each query
    own = np.arange(len(references))[:few] if queries is None else None
    index = NearestIndex(engine.put(references), p)
    asked = index.references[:few, :] if queries is None else engine.put(queries[:few])
    with dispatch.use_body(engine.body):  # or a small table would take the portable body
        distances, indices = map(to_host, index.search(asked, k, engine.put(own)))
    expected_distances, expected_indices = oracles.nearest(
        oracles.distances(to_host(asked), references, p), k, own
    )
    assert_allclose(distances, expected_distances, rtol=1e-12, atol=0)
    assert_array_equal(indices, expected_indices)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_tables(kernel_engine, kind):
    check(kernel_engine, make_table(kind, 333, 7), k=6)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_wide_tables(engine, kind):
    check(engine, make_table(kind, 900, 50), k=6)


@pytest.mark.parametrize("d", WIDTHS)
def test_any_width(kernel_engine, d):
    check(kernel_engine, make_table("plain32", 601, d), k=9)


@pytest.mark.parametrize(("n", "k"), [(2, 1), (5, 4), (130, 1), (130, 129), (1100, 70), (1100, 1099)])
def test_any_k(kernel_engine, n, k):
    check(kernel_engine, make_table("plain64", n, 7), k)


@pytest.mark.parametrize("kind", KINDS)
def test_long_lists_on_hard_tables(kind):
    check(Engine(HOST, "cpu"), make_table(kind, 900, 7), 150)


@pytest.mark.parametrize("p", [2, 1])
def test_long_lists_among_more_ties_than_a_buffer_holds(p):
    rng = np.random.default_rng(0)
    corners = rng.integers(2, size=(9000, 2)) * np.array([1.0, 1e-6])
    check(Engine(HOST, "cpu"), corners, 70, p, queries=corners[:40])


def test_long_lists_for_queries_so_far_apart_that_the_log_fills():
    references = make_table("plain64", 40_000, 3)
    check(Engine(HOST, "cpu"), references, 300, queries=references[:33] * 1.5)


@pytest.mark.parametrize("kind", ["ties", "offset", "far_groups64"])
@pytest.mark.parametrize("p", [1, np.inf])
def test_manhattan_and_chebyshev(kernel_engine, kind, p):
    check(kernel_engine, make_table(kind, 333, 7), 6, p)


@pytest.mark.parametrize("kind", ["plain32", "tiny32", "huge64", "heavy_tails"])
@pytest.mark.parametrize("p", [1.5, 3, 20])
def test_minkowski(engine, kind, p):
    check(engine, make_table(kind, 200, 7), 6, p)


@pytest.mark.parametrize("k", [1, 64, 70, 129])
@pytest.mark.parametrize("p", [1.5, 3, 7])
def test_minkowski_under_a_float64_screen(k, p):
    """The root of a huge power errs by far more than one rounding."""
    rng = np.random.default_rng(0)
    table = np.concatenate([rng.normal(size=(120, 2)) * 1e-30, rng.normal(size=(10, 2))])
    assert walk.prepare(table, ColumnBounds.of(table), p).dtype is np.float64
    distances = cpu.k_nearest(table, table, np.arange(130), k, p, ColumnBounds.of(table), {})[0]
    expected = np.sort(np.linalg.norm(table[:, None] - table, p, axis=2))[:, 1 : k + 1]
    assert_allclose(distances, expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize("stretch", [1, 50, 1e3, 1e7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_new_rows_near_and_far(kernel_engine, stretch, dtype):
    queries = (make_table("plain64", 77, 7, seed=1) * stretch).astype(dtype)
    check(kernel_engine, make_table("plain32", 333, 7), 6, queries=queries)


@pytest.mark.parametrize(("offset", "unit"), [(1e6, 1), (59.33, 0.01), (0, 1e-30)])
@pytest.mark.parametrize("dtypes", [(np.float64, np.float32), (np.float32, np.float64)])
def test_queries_in_another_precision(kernel_engine, offset, unit, dtypes):
    references, queries = (make_table("plain64", 700, 3, seed) * unit + offset for seed in (0, 1))
    check(kernel_engine, references.astype(dtypes[0]), 5, queries=queries.astype(dtypes[1]))


def test_one_far_query_leaves_the_others_on_the_tuned_body(monkeypatch):
    asked, search = [], portable.k_nearest
    monkeypatch.setattr(dispatch, "_load", dispatch._load.__wrapped__)
    monkeypatch.setattr(
        portable, "k_nearest", lambda rows, *rest: asked.append(len(rows)) or search(rows, *rest)
    )
    queries = make_table("plain64", 3000, 3, seed=1)
    queries[17, 0] = 99999
    check(Engine(HOST, "cpu"), make_table("plain64", 300, 3), 5, queries=queries)
    assert asked == [1]


@pytest.mark.parametrize(("value", "p"), [(-3.4e38, 2), (1e30, 2), (3.0, 50)])
def test_the_screen_widens_where_float32_would_underflow(value, p):
    table = make_table("plain32", 3000, 3)
    table[0, 0] = value
    assert walk.prepare(table, ColumnBounds.of(table), p).dtype is np.float64


def test_a_fill_value(kernel_engine):
    table = make_table("plain32", 333, 7)
    table[100, 0] = -3.4e38
    check(kernel_engine, table, 6)


def test_near_ties_beneath_the_screens_precision(kernel_engine):
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(400, 64))
    shell = directions / np.linalg.norm(directions, axis=1, keepdims=True) * (1 + 1e-9 * rng.random((400, 1)))
    check(kernel_engine, shell + 5, 6, queries=np.full((1, 64), 5.0))


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes(engine, seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(list(KINDS))
    check(engine, make_table(kind, int(rng.integers(40, 3000)), 7, seed), int(rng.integers(1, 30)))


def test_tile_size_changes_nothing(engine):
    with memory_limit(200_000):
        check(engine, make_table("ties", 500, 7), 6)


def test_a_result_beyond_the_budget_is_refused():
    table = make_table("plain32", 500, 3)
    with memory_limit(100_000), pytest.raises(InputError, match="fewer neighbours"):
        NearestIndex(table).search(table, 400)
