import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import to_host
from gpudm.kernels.kernel_rows import KernelFunction, KernelRows
from gpudm.kernels.kernel_rows.cache import RowCache
from tests.support.oracles import distances
from tests.support.tables import make_table

# Well inside the contract's worst case.
ERROR = {np.dtype("float32"): 1e-5, np.dtype("float64"): 1e-9}


def true_values(function, sources, targets):
    if function.name == "rbf":
        return np.exp(-function.gamma * distances(sources, targets) ** 2)
    return (function.gamma * sources @ targets.T + function.coef0) ** function.degree


def check(engine, function, table):
    rng = np.random.default_rng(1)
    queries, references = table[:150], table[110:]
    targets, sources = rng.integers(150, size=(2, 133)), rng.integers(len(references), size=(2, 70))
    weights = rng.normal(size=(2, 70)) * (rng.random((2, 70)) < [[0.97], [0.3]])
    expected = np.stack(
        [true_values(function, references[s], queries[t]) for s, t in zip(sources, targets, strict=True)]
    )
    kernel = KernelRows(function, engine.put(queries), engine.put(references))
    error = ERROR[table.dtype] * np.abs(expected).max()
    assert_allclose(
        to_host(kernel.rows(engine.put(targets), engine.put(sources))), expected, rtol=0, atol=error
    )
    sums = to_host(kernel.sums(*map(engine.put, (targets, sources, weights))))
    assert_allclose(sums, np.einsum("pq,pqm->pm", weights, expected), rtol=0, atol=10 * error)


@pytest.mark.parametrize(
    ("kind", "d", "gamma"),
    [
        ("plain32", 3, 0.3),
        ("plain32", 17, 0.05),
        ("plain32", 130, 0.005),
        ("plain64", 6, 0.2),
        ("offset", 6, 0.2),
        ("heavy_tails", 6, 0.05),
        ("far_groups32", 6, 1e3),
        ("far_groups64", 6, 1e3),
        ("epoch_seconds", 3, 0.01),
    ],
)
def test_rbf_values_and_sums(kernel_engine, kind, d, gamma):
    check(kernel_engine, KernelFunction("rbf", gamma), make_table(kind, 200, d))


@pytest.mark.parametrize("function", [KernelFunction("linear"), KernelFunction("poly", 0.3, 3, -0.5)])
def test_product_kernels(kernel_engine, function):
    check(kernel_engine, function, make_table("plain64", 200, 5))


def test_a_cache_that_keeps_evicting_changes_no_bit(kernel_engine):
    rng, put = np.random.default_rng(0), kernel_engine.put
    table, function = make_table("plain32", 40, 5), KernelFunction("rbf", 0.2)
    placed, targets = put(table), rng.integers(40, size=(2, 32))
    kernel, cache = KernelRows(function, placed, placed), RowCache(2, 12, 32, placed)
    for _ in range(6):
        sources = np.stack([rng.permutation(20)[:10] for _ in range(2)])
        weights = rng.normal(size=(2, 10)) * (rng.random((2, 10)) < 0.8)
        found, fresh = (
            to_host(kernel.sums(put(targets), put(sources), put(weights), kept))
            for kept in (cache, RowCache(2, 10, 32, placed))
        )
        assert_array_equal(found, fresh)
        expected = [
            w @ true_values(function, table[s], table[t])
            for w, s, t in zip(weights, sources, targets, strict=True)
        ]
        assert_allclose(found, expected, atol=1e-5)


def test_the_row_unused_for_longest_gives_way():
    cache = RowCache(1, 3, 32, np.zeros((9, 1)))

    def missing(*sources):
        _, _, counts, wanted, _ = cache.look_up(np.array([sources]), np.array([len(sources)]))
        return wanted[0, : counts[0]].tolist()

    assert [missing(0, 1), missing(2, 0), missing(3), missing(0, 1, 2)] == [[0, 1], [2], [3], [1]]
