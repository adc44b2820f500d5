import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, squareform

from gpudm.backend import to_host
from gpudm.kernels.distance_tiles import Form, condensed_distances, distance_tile


def mismatch(a, b, flags):
    counts = ~np.isnan(a + b)[:-1] & ((np.arange(len(a) - 1) >= flags) | (a + b > 0)[:-1])
    return np.minimum(abs(a - b), 1)[:-1][counts].mean() if counts.any() else 1 - a[-1] * b[-1]


def sample(form, n):
    rng = np.random.default_rng(0)
    if form.flags is None:
        return rng.normal(size=(n, 5)) + 1.7e9
    table = np.column_stack([rng.integers(2, size=(n, 2)), rng.integers(4, size=n), rng.random(n)])
    table[rng.random(table.shape) < 0.5] = np.nan
    return np.column_stack([table, np.isnan(table[:, 2:]).all(1) & ~(table[:, :2] == 1).any(1)])


@pytest.mark.parametrize(
    "form", [Form(1), Form(2), Form(3), Form(np.inf), Form(flags=2), Form(cosine=True)], ids=str
)
def test_tiles_and_condensed_distances_are_exact_and_agree(kernel_engine, form):
    table, body = sample(form, 133), kernel_engine.body
    points = kernel_engine.put(table)
    whole = to_host(distance_tile(points, points, form, body))
    if form.cosine:
        expected = cdist(table[:21], table, "sqeuclidean") / 2
    elif form.flags is None:
        expected = cdist(table[:21], table, "minkowski", p=form.p)
    else:
        expected = cdist(table[:21], table, mismatch, flags=form.flags)
    assert_allclose(whole[:21], expected, rtol=1e-14)
    assert_array_equal(to_host(distance_tile(points[5:8, :], points[2:19, :], form, body)), whole[5:8, 2:19])
    assert_array_equal(squareform(to_host(condensed_distances(points, form, body))), whole)


def test_wide_rows_of_a_small_table_have_one_distance_in_any_tile():
    table = np.random.default_rng(0).normal(size=(70, 90)) + 1.7e9
    whole = distance_tile(table, table, Form())
    assert_allclose(whole, cdist(table, table), rtol=1e-14)
    assert_array_equal(whole, squareform(condensed_distances(table, Form(), "portable")))
    assert_array_equal(whole[3:6, 21:], distance_tile(table[3:6], table[21:], Form()))
