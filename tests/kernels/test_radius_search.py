import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gpudm.backend import HOST, to_host
from gpudm.backend.memory import memory_limit
from gpudm.kernels.k_nearest import splits
from gpudm.kernels.radius_search import RadiusIndex
from tests.support.engines import Engine
from tests.support.tables import KINDS, make_table


def distances_of(queries, table, p):
    metric = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}[p]
    return cdist(queries.astype(np.float64), table.astype(np.float64), metric)


def radii_for(distances, shares=(0.01, 0.2, 0.9)):
    """Just beside real distances: far beneath a screen's precision, yet clear of float64's."""
    picked = np.quantile(distances, shares, method="nearest")
    return [float(radius * (1 + side * 1e-11)) for radius, side in zip(picked, (1, -1, 1), strict=False)]


def lowest_connected(adjacent, members):
    labels = connected_components(adjacent & members & members[:, None], directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def check(engine, table, p=2, radii=None):
    distances = distances_of(table, table, p)
    radii = radii or radii_for(distances)
    index, members = RadiusIndex(engine.put(table), p), np.arange(len(table)) % 5 > 0
    expected = (distances[:, :, None] <= radii).sum(axis=1)
    assert_array_equal(to_host(index.counts(index.references, radii)), expected, strict=True)
    assert_array_equal(to_host(index.counts(index.references, radii, enough=9)), np.minimum(expected, 9))
    roots = index.components(radii[0], engine.put(members))
    assert_array_equal(to_host(roots), lowest_connected(distances <= radii[0], members))


@pytest.mark.parametrize("kind", KINDS)
def test_hard_tables(engine, kind):
    check(engine, make_table(kind, 400, 3))


@pytest.mark.parametrize(("kind", "d"), [("offset", 40), ("far_groups32", 20), ("epoch_seconds", 2)])
def test_each_screen(kernel_engine, kind, d):
    table = make_table(kind, 130, d)
    check(kernel_engine, table, radii=radii_for(distances_of(table, table, 2), (0.02, 0.2)))


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_radii_are_inclusive(kernel_engine, p):
    check(kernel_engine, make_table("ties", 100, 4), p, radii=[1.0, 0.0, 1e300])


def test_new_rows_weights_and_a_cut_off(kernel_engine):
    table, queries = make_table("plain32", 150, 3), make_table("plain32", 70, 3, seed=1)
    queries[5, 0] = 1e7
    rng, radii = np.random.default_rng(0), [1.5, 0.5, 2e7]
    within = distances_of(queries, table, 2)[:, :, None] <= radii
    index, asked = RadiusIndex(kernel_engine.put(table)), kernel_engine.put(queries)

    copies, values = rng.integers(1, 4, 150), rng.random((150, 3))
    found = to_host(index.counts(asked, radii, kernel_engine.put(copies), enough=20))
    assert_array_equal(found, np.minimum(np.einsum("qrk,r->qk", within, copies), 20), strict=True)
    found = to_host(index.counts(asked, radii, kernel_engine.put(values)))
    assert_allclose(found, np.einsum("qrk,rk->qk", within, values), rtol=1e-13)


def test_more_radii_than_one_pass_holds(engine):
    table, radii = make_table("plain32", 60, 2), np.linspace(0.1, 4, 70)
    values = np.random.default_rng(0).integers(9, size=(60, 70))
    found = RadiusIndex(engine.put(table)).counts(engine.put(table), radii, engine.put(values))
    within = distances_of(table, table, 2)[:, :, None] <= radii
    assert_array_equal(to_host(found), np.einsum("qrk,rk->qk", within, values))


@pytest.mark.parametrize(("kind", "step"), [("plain32", 3), ("ties", 3), ("ties", 5)])
def test_the_nearest_member(engine, kind, step):
    table, queries = make_table(kind, 300, 5), make_table(kind, 90, 5, seed=1)
    members = np.arange(300) % step == 1
    distances = np.where(members, distances_of(queries, table, 2), np.inf)
    found = RadiusIndex(engine.put(table)).nearest_member(engine.put(queries), 1.0, engine.put(members))
    assert_array_equal(to_host(found), np.where(distances.min(axis=1) <= 1, distances.argmin(axis=1), -1))


@pytest.mark.parametrize(("d", "share"), [(2, 0.002), (2, 0.3), (24, 0.001)])
def test_a_deep_tree(d, share):
    table, engine = make_table("plain32", 2000, d), Engine(HOST, "cpu")
    with engine.running():
        check(engine, table, radii=radii_for(distances_of(table[:200], table, 2), [share]))


def test_splits_do_not_depend_on_how_they_are_shared_out(monkeypatch):
    table = make_table("heavy_tails", 3000, 3)
    whole = splits.split_rows(table, 32)
    monkeypatch.setattr(splits, "_TASK_ROWS", 100)
    for ours, theirs in zip(splits.split_rows(table, 32), whole, strict=True):
        assert_array_equal(ours, theirs)


def test_tile_size_changes_nothing(engine):
    with memory_limit(200_000):
        check(engine, make_table("equal_rows", 300, 2))
