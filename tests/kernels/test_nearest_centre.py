from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from gpudm.backend import HOST, to_host
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import use_body
from gpudm.kernels.nearest_centre import nearest_centre, squares_to_own_centre
from tests.support import oracles
from tests.support.engines import Engine
from tests.support.tables import KINDS, WIDTHS, make_table


def check(engine, table, centres, memo=None, bounds=None):
    bounds = bounds or ColumnBounds.of(table).covering(ColumnBounds.of(centres))
    labels = nearest_centre(engine.put(table), engine.put(centres), bounds, memo)
    matrix = oracles.distances(table, centres)
    assert to_host(labels).dtype == np.int32
    assert_array_equal(to_host(labels), matrix.argmin(axis=1))
    squares = squares_to_own_centre(engine.put(table), engine.put(centres), labels)
    assert_allclose(to_host(squares), matrix.min(axis=1) ** 2, rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_tables(kernel_engine, kind):
    table = make_table(kind, 23 if kernel_engine.interpreted else 2777, 7)
    check(kernel_engine, table, table[-9:].astype(np.float64))


@pytest.mark.parametrize("d", WIDTHS)
def test_any_width(kernel_engine, d):
    check(kernel_engine, make_table("plain32", 131, d), make_table("plain64", 13, d, seed=1))


@pytest.mark.parametrize("k", [1, 2, 128, 129, 700])
def test_any_number_of_centres(kernel_engine, k):
    check(kernel_engine, make_table("plain32", 131, 7), make_table("plain64", k, 7, seed=1))


@pytest.mark.parametrize("d", [7, 100])
def test_rows_at_every_distance_from_a_boundary(kernel_engine, d):
    rng = np.random.default_rng(0)
    n = 40 if kernel_engine.interpreted else 20_000
    centres = rng.normal(size=(6, d))
    normal = (centres[0] - centres[1]) / np.linalg.norm(centres[0] - centres[1])
    along = rng.normal(size=(n, d)) * 0.2
    across = rng.choice([-1, 1], n) * 10 ** rng.uniform(-10, -1, n) - along @ normal
    check(kernel_engine, centres[:2].mean(axis=0) + along + across[:, None] * normal, centres)


def test_a_memo_stays_right_as_centres_drift_and_jump(kernel_engine):
    rng = np.random.default_rng(0)
    table = make_table("plain32", 100 if kernel_engine.interpreted else 5000, 7)
    bounds = ColumnBounds.of(table).covering(ColumnBounds.of(np.array([[-20.0] * 7, [20.0] * 7])))
    centres, memo = rng.normal(size=(11, 7)), {}
    for step in (0, 1e-7, 1e-3, 0.02, 0.02, 2, 0.02):
        centres = centres + step * rng.normal(size=centres.shape) * (rng.random((11, 1)) < 0.5)
        check(kernel_engine, table, centres, memo, bounds)


@pytest.mark.parametrize("kind", ["far_groups32", "heavy_tails", "equal_rows", "one_huge_value", "blobs"])
def test_skipping_far_centres_changes_no_label(kind):
    rng = np.random.default_rng(0)
    table = (
        make_blobs(6400, 48, centers=25, random_state=0)[0] if kind == "blobs" else make_table(kind, 6400, 48)
    )
    centres, memo = table[:99].astype(np.float64), {}
    with use_body("cpu"):
        for step in (0, 0.3, 0.01, 0.3, 0.01, 0.9, 0.1):
            centres = centres + step * (table[rng.integers(6400, size=99)] - centres) * (
                rng.random((99, 1)) < 0.2
            )
            check(Engine(HOST, "cpu"), table, centres, memo, ColumnBounds.of(table))


def test_wide_rows_on_a_card_with_little_shared_memory(kernel_engine):
    if kernel_engine.body != "gpu":
        pytest.skip("only the Triton body asks")
    table, launcher = make_table("plain32", 150, 200), pytest.importorskip("gpudm.kernels._triton.launcher")
    centres, placed = table[:9] + np.float64(0.1), kernel_engine.put(table)
    bounds = ColumnBounds.of(table).covering(ColumnBounds.of(centres))
    with mock.patch.object(launcher, "card", lambda _: launcher.Card(2, 99 << 10)):
        labels = nearest_centre(placed, kernel_engine.put(centres), bounds)
    assert_array_equal(to_host(labels), oracles.distances(table, centres).argmin(axis=1))
