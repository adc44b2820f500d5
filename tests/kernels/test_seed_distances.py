import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.kernels.seed_distances import CHUNK, seed_distances
from tests.support import oracles
from tests.support.tables import make_table


@pytest.mark.parametrize(
    ("kind", "d", "count", "weighted"),
    [
        ("plain32", 1, 1, False),
        ("offset", 17, 4, True),
        ("far_groups64", 7, 5, False),
        ("huge32", 7, 9, True),
        ("one_huge_value", 3, 4, False),
        ("epoch_seconds", 70, 17, False),
        ("ties", 5, 4, False),
    ],
)
def test_against_brute_force(kernel_engine, kind, d, count, weighted):
    rng, n = np.random.default_rng(1), CHUNK + 37
    table = make_table(kind, n, d)
    candidates = table[:count].astype(np.float64)
    closest = np.zeros(2 * CHUNK)
    closest[:n] = oracles.distances(table, table[-1:])[:, 0] ** 2
    weights = rng.random(2 * CHUNK) if weighted else None
    lowered, sums = map(
        to_host, seed_distances(*map(kernel_engine.put, (table, candidates, closest, weights)))
    )
    expected = np.zeros((count, 2 * CHUNK))
    expected[:, :n] = np.minimum(oracles.distances(candidates, table) ** 2, closest[:n])
    assert_allclose(lowered, expected, rtol=1e-12)
    assert_allclose(
        sums, (expected * (weights if weighted else 1)).reshape(count, 2, CHUNK).sum(axis=2), rtol=1e-12
    )
