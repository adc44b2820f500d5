import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudm.backend import to_host
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.grouped_sums import COUNT, grouped_sums
from tests.support.tables import KINDS, make_table


def exact_sums(table, labels, n_groups, origin, weights):
    """Correctly rounded sums, and the sums of magnitudes against which rounding is judged."""
    terms = np.column_stack([(table - origin) * weights[:, None], weights, weights > 0])
    groups = [terms[labels == group] for group in range(n_groups)]
    sums = [[math.fsum(column) for column in group.T] for group in groups]
    return np.array(sums), np.array([np.abs(group).sum(axis=0) for group in groups])


def check(engine, table, n_groups, weighted=False, moving=False):
    rng = np.random.default_rng(1)
    n, bounds = len(table), ColumnBounds.of(table)
    labels = rng.integers(n_groups, size=n, dtype=np.int32)
    previous = np.where(rng.random(n) < 0.8, labels, labels[::-1]) if moving else None
    weights = rng.integers(4, size=n) * rng.random(n) if weighted else np.ones(n)
    options = {
        "weights": engine.put(weights) if weighted else None,
        "previous": engine.put(previous),
        "memo": {},
    }
    first, again = (
        to_host(grouped_sums(engine.put(table), engine.put(labels), n_groups, bounds, **options))
        for _ in range(2)
    )
    expected, magnitude = exact_sums(table, labels, n_groups, bounds.origin, weights)
    if moving:
        before, magnitude_before = exact_sums(table, previous, n_groups, bounds.origin, weights)
        expected, magnitude = expected - before, magnitude + magnitude_before
    assert np.all(np.abs(first - expected) <= 1e-13 * magnitude)
    assert_array_equal(first[:, COUNT], expected[:, COUNT])
    assert_array_equal(first, again)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_tables(kernel_engine, kind):
    check(kernel_engine, make_table(kind, 45 if kernel_engine.interpreted else 3001, 7), 5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize(("d", "n_groups"), [(1, 1), (63, 4), (130, 60)])
def test_weights_moves_and_empty_groups(kernel_engine, weighted, moving, d, n_groups):
    check(kernel_engine, make_table("plain32", 45, d), n_groups, weighted, moving)


def test_many_blocks(engine):
    check(engine, make_table("plain32", 150_001, 7), 3, moving=True)
