import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.backend.memory import memory_limit
from gpudm.kernels.distance_sums import distance_sums
from gpudm.kernels.precision import current_precision, use_precision
from tests.support import oracles
from tests.support.tables import KINDS, WIDTHS, make_table


def check(engine, table, sizes, p=2):
    weights = np.random.default_rng(1).integers(1, 4, len(table)).astype(np.float64)
    tiles = list(distance_sums(engine.put(table), engine.put(weights), np.array(sizes), p))
    assert [start for start, _ in tiles] == [0, *np.cumsum([sums.shape[0] for _, sums in tiles])[:-1]]
    expected = np.add.reduceat(oracles.distances(table, table, p) * weights, np.cumsum(sizes) - sizes, axis=1)
    tolerance = 1e-5 if current_precision() == "auto" else 1e-9
    assert_allclose(np.vstack([to_host(sums) for _, sums in tiles]), expected, rtol=tolerance, atol=0)
    return len(tiles)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_tables(kernel_engine, kind):
    table = make_table(kind, 261, 7)
    check(kernel_engine, table[np.argsort(table[:, 0])], [1, 97, 163])


@pytest.mark.parametrize(
    "kind", [kind for kind, (dtype, _) in KINDS.items() if dtype == np.float64] + ["offset"]
)
@use_precision("float64")
def test_hard_tables_in_float64(kernel_engine, kind):
    table = make_table(kind, 261, 7)
    check(kernel_engine, table[np.argsort(table[:, 0])], [1, 97, 163])


@pytest.mark.parametrize(("d", "p"), [(2, 2), (8, 2), (8, 1), (100, np.inf)])
@pytest.mark.parametrize("order", [1, -1])
def test_float64_groups_of_every_size_inside_and_far_from_each_other(kernel_engine, d, p, order):
    """Each is a speck beside the next, and the last has a stray row inside the first."""
    rng = np.random.default_rng(0)
    groups = [
        1.7e9 + gap + scale * rng.normal(size=(70, d))
        for gap, scale in [(0, 1e-4), (1e-3, 1), (1e7, 1e-2), (1e5, 1e3)]
    ]
    groups[-1][0] = groups[0][0] + 1e-5
    check(kernel_engine, np.vstack(groups[::order]), [70] * 4, p)


@pytest.mark.parametrize(
    "kind", ["plain32", "offset", "far_groups64", "epoch_seconds", "equal_rows", "heavy_tails"]
)
def test_wide_rows_in_long_labels(engine, kind):
    """Products serve these, apart from the copies and near copies that the labels share."""
    table = make_table(kind, 450, 200)
    table[200:203], table[400] = table[:3], table[7] * (1 + 1e-6)
    check(engine, table, [150, 170, 130])


def test_distances_whose_float32_squares_would_vanish(kernel_engine):
    table = make_table("plain64", 140, 7)
    table[:73] *= 1e-40
    check(kernel_engine, table, [73, 67])


@pytest.mark.parametrize("d", WIDTHS)
def test_any_width(kernel_engine, d):
    check(kernel_engine, make_table("plain32" if d % 2 else "epoch_seconds", 140, d), [73, 67])


@pytest.mark.parametrize("d", [7, 32, 64])
@pytest.mark.parametrize("noise", [1e-3, 0.03, 0.3])
def test_labels_made_of_tight_clumps(kernel_engine, d, noise):
    rng = np.random.default_rng(0)
    n = 200 if kernel_engine.interpreted else 3000
    table = rng.normal(size=(4, d)).repeat(n // 4, axis=0) + noise * rng.normal(size=(n, d))
    check(kernel_engine, table.astype(np.float32), [n // 4 + 1, 3 * n // 4 - 1])


@pytest.mark.parametrize("p", [1, np.inf, 3, 40])
def test_other_norms(kernel_engine, p):
    check(kernel_engine, make_table("plain32", 140, 7), [73, 67], p)


def test_many_small_labels(engine):
    check(engine, make_table("plain32", 600, 7), [1, 2, 3] * 100)


def test_a_small_budget_gives_tiles(kernel_engine):
    with memory_limit(30_000):
        assert check(kernel_engine, make_table("plain32", 261, 7), [130, 131]) > 1
