import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpudm.backend import to_host
from gpudm.core import ArrayRows
from gpudm.kernels.common_neighbors import common_neighbors
from gpudm.kernels.medoid_sums import Terms, nearest_two, swap_sums
from gpudm.proximity import Space


@pytest.fixture(params=["manhattan", "precomputed"])
def measured(request, kernel_engine):
    table = np.random.default_rng(0).integers(9, size=(149, 3)).astype(float)
    distances = cdist(table, table, "cityblock")
    given = kernel_engine.put(distances if request.param == "precomputed" else table)
    return Space.fit(request.param, 2, ArrayRows(given)), distances


@pytest.mark.parametrize("candidates", [None, np.array([148, 3, 3, 70, 0])])
def test_swap_sums_follow_their_definition(measured, candidates):
    space, distances = measured
    rng = np.random.default_rng(1)
    rows, groups = rng.permutation(149)[:37], rng.integers(4, size=(37, 2))
    limits = np.sort(rng.integers(12, size=(37, 2, 2)), axis=2).reshape(37, 4).astype(float)
    limits[0, :2], limits[1, 1] = np.inf, np.inf
    expected = np.zeros((5, 149))
    for row, (new, old), caps in zip(rows, groups, limits, strict=True):
        near, far, was_near, was_far = np.minimum(distances[row], caps[:, None])
        expected[new] += far - near
        expected[old] -= was_far - was_near
        expected[4] += near - was_near
    found = to_host(swap_sums(space, Terms(rows, groups, limits, 4), candidates))
    assert_allclose(found, expected if candidates is None else expected[:, candidates], atol=1e-12)


@pytest.mark.parametrize("medoids", [[7], [148, 5, 60, 61, 9]])
def test_nearest_two_gives_ties_to_the_first(measured, medoids):
    space, distances = measured
    for rows in (None, np.arange(3, 149, 7)):
        block = distances[:, medoids] if rows is None else distances[rows][:, medoids]
        ordered = np.sort(np.column_stack([block, np.full(len(block), np.inf)]), axis=1)
        assert_array_equal(nearest_two(space, np.array(medoids), rows), [block.argmin(1), *ordered.T[:2]])


@pytest.mark.parametrize(("n", "share"), [(1, 1.0), (67, 0.9), (601, 0.004)])
def test_common_neighbors_is_the_matrixs_square(engine, n, share):
    upper = np.triu(np.random.default_rng(0).random((n, n)) < share, 1)
    adjacent = upper | upper.T
    with engine.place.activate():
        assert_array_equal(to_host(common_neighbors(engine.put(adjacent))), (1.0 * adjacent) @ adjacent)
