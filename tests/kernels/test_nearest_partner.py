import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from gpudm.kernels._numba.int8_dot import INSTRUCTIONS
from gpudm.kernels.components import components
from gpudm.kernels.dispatch import use_body
from gpudm.kernels.nearest_partner import PartnerIndex
from gpudm.neighbors.spanning_tree import spanning_tree

pytestmark = pytest.mark.small_bodies


def brute(table, groups, lightness, p):
    apart = cdist(table, table, "minkowski", p=p) / np.sqrt(lightness[:, None] + lightness)
    apart[groups[:, None] == groups] = np.inf
    return apart.min(axis=1), apart.argmin(axis=1)


@pytest.mark.parametrize(("d", "p"), [(2, 2), (19, 2), (3, 1), (3, 3), (2, np.inf)])
def test_partners_are_those_of_brute_force(kernel_engine, d, p):
    rng, engine = np.random.default_rng(d), kernel_engine
    n, m = (140, 40) if engine.interpreted else (331, 200)
    is_split = d < 19 or not engine.interpreted  # groups far apart would keep it off the tensor cores
    table = rng.normal(size=(n, d)) * 0.01 + 1e6 * (rng.integers(2, size=(n, 1)) if is_split else 1)
    groups = np.argsort(np.argsort(table[:, 0])) // (n // 5)
    lightness = 0.5 / rng.integers(1, 50, n) if p == 2 else np.full(n, 0.5)
    asking = rng.permutation(n)[:m]
    apart, partners = (part[asking] for part in brute(table, groups, lightness, p))
    index = PartnerIndex(kernel_engine.put(table), p)
    found = index.search(asking, groups, lightness=lightness)
    assert_allclose(found[0], apart, rtol=1e-12)
    assert_array_equal(found[1], partners)

    limits = np.full(m, np.median(apart))
    found = index.search(asking, groups, limits, lightness)
    assert np.all((found[1] == partners) | ((found[1] == -1) & (apart > limits) & (found[0] == limits)))


@pytest.mark.parametrize("p", [2, 1])
def test_no_partner_is_nearer_than_its_core_distance(kernel_engine, p):
    rng = np.random.default_rng(0)
    table, cores, rows = rng.normal(size=(150, 3)), rng.uniform(0, 2, 150), np.arange(150)
    apart = np.maximum(cdist(table, table, "minkowski", p=p), cores)
    apart[rows[:, None] % 4 == rows % 4] = np.inf
    found = PartnerIndex(kernel_engine.put(table), p).search(rows[:40], rows % 4, cores=cores)
    assert_allclose(found[0], apart.min(axis=1)[:40], rtol=1e-12)
    assert_array_equal(found[1], apart.argmin(axis=1)[:40])


@pytest.mark.parametrize("kind", ["plain", "ties", "huge column"])
def test_the_scan_of_wide_rows_finds_the_same_partners(monkeypatch, kind):
    if INSTRUCTIONS is None:
        pytest.skip("this processor has no 8-bit dot product")
    monkeypatch.setattr("gpudm.kernels.nearest_partner.cpu.scan_pays", lambda *_, **__: True)
    rng, rows = np.random.default_rng(0), np.arange(701)
    table = rng.integers(2, size=(701, 45)) * 1.0 if kind == "ties" else rng.normal(size=(701, 45))
    table[:, 0] *= 1e4 if kind == "huge column" else 1
    distances = cdist(table, table)
    cores = np.sort(distances, axis=1)[:, 5]
    apart = np.where(rows[:, None] % 3 == rows % 3, np.inf, np.maximum(distances, cores))
    limits = np.where(rows % 2, np.inf, np.median(apart.min(axis=1)) * (1 + 1e-9))
    with use_body("cpu"):
        found = PartnerIndex(table).search(rows, rows % 3, limits, cores=cores)
    assert_allclose(found[0], np.minimum(apart.min(axis=1), limits), rtol=1e-12)
    assert_array_equal(found[1], np.where(apart.min(axis=1) <= limits, apart.argmin(axis=1), -1))


def test_ties_go_to_the_lower_index(kernel_engine):
    table = np.random.default_rng(0).integers(6, size=(300, 2)).astype(np.float32)
    rows = np.arange(300)
    found = PartnerIndex(kernel_engine.put(table)).search(rows, rows % 7)
    assert_array_equal(found[1], brute(table, rows % 7, np.full(300, 0.5), 2)[1])


@pytest.mark.parametrize("body", ["portable", "cpu"])
@pytest.mark.parametrize("seed", range(4))
def test_the_spanning_tree_is_a_tree_of_least_length(body, seed):
    rng = np.random.default_rng(seed)
    table = (
        rng.normal(size=(400, 2 + seed)) * 2
        + 30 * rng.normal(size=(12, 2 + seed))[rng.integers(12, size=400)]
    )
    table = np.unique(table.round() if seed % 2 else table, axis=0)
    with use_body(body):
        first, second, length = spanning_tree(table)
    assert_allclose(length, np.sort(minimum_spanning_tree(cdist(table, table)).data), rtol=1e-12)
    assert_allclose(length, np.linalg.norm(table[first] - table[second], axis=1), rtol=1e-12)
    assert not components(len(table), first, second).any()


def test_a_few_rows_find_far_partners_on_either_side(kernel_engine):
    rng = np.random.default_rng(0)
    table, asking = rng.normal(size=(700, 2)) * [9, 1], np.arange(20)
    groups = (np.abs(table[:, 0]) > 15).astype(np.int64)
    found = PartnerIndex(kernel_engine.put(table)).search(asking, groups)
    assert_array_equal(found[1], brute(table, groups, np.full(700, 0.5), 2)[1][asking])
