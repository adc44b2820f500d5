import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import to_host
from gpudm.kernels.neighbor_pairs import NO_PAIR, angle_variances, chaining_distances
from tests.support import oracles
from tests.support.neighbor_oracles import angle_variance, chaining_distance
from tests.support.tables import make_table

SHAPES = [
    ("plain32", 3, 5),
    ("ties", 4, 12),
    ("offset", 17, 9),
    ("far_groups64", 1, 4),
    ("epoch_seconds", 100, 20),
    ("huge32", 9, 3),
    ("tiny32", 2, 33),
    ("plain64", 5, 70),
]


def neighborhoods(engine, kind, d, k, p=2):
    """Queries, references and lists; the first query is a reference too."""
    m = 2 if engine.interpreted else 37
    table = make_table(kind, 100 + m, d)
    queries, references = table[99:-1], table[:100]
    return queries, references, oracles.nearest(oracles.distances(queries, references, p), k)[1]


@pytest.mark.parametrize(("kind", "d", "k"), SHAPES)
def test_chaining_distances(kernel_engine, kind, d, k):
    queries, references, lists = neighborhoods(kernel_engine, kind, d, k)
    found = chaining_distances(*map(kernel_engine.put, (queries, references, lists)))
    assert_allclose(to_host(found), list(map(chaining_distance, queries, references[lists])), rtol=1e-12)


@pytest.mark.parametrize("p", [1, 3, np.inf])
def test_chaining_under_other_norms(kernel_engine, p):
    queries, references, lists = neighborhoods(kernel_engine, "plain32", 19, 7, p)
    found = chaining_distances(*map(kernel_engine.put, (queries, references, lists)), p)
    expected = [chaining_distance(x, references[near], p) for x, near in zip(queries, lists, strict=True)]
    assert_allclose(to_host(found), expected, rtol=1e-12)


@pytest.mark.parametrize(("squared", "edges"), [(False, [2, 1, 2]), (True, [4, 1, 4])])
def test_rounding_does_not_break_a_tie_between_edges(kernel_engine, squared, edges):
    references = np.array([[2.0], [-2 + 1e-14], [3]])
    arguments = map(kernel_engine.put, (np.zeros((1, 1)), references, [[0, 1, 2]]))
    assert to_host(chaining_distances(*arguments, 2, squared)) == pytest.approx(
        [np.dot(edges, [3, 2, 1]) / 6]
    )


@pytest.mark.parametrize(("kind", "d", "k"), SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
def test_angle_variances(kernel_engine, kind, d, k, weighted):
    queries, references, lists = neighborhoods(kernel_engine, kind, d, k + 1)
    copies = np.arange(100) % 3 + 1 if k % 2 else np.ones(100, int)
    arrays = (queries, references, lists, copies.astype(float) if k % 2 else None)
    expected = [
        angle_variance(x, references[near.repeat(copies[near])], weighted)
        for x, near in zip(queries, lists, strict=True)
    ]
    assert_allclose(to_host(angle_variances(*map(kernel_engine.put, arrays), weighted)), expected, rtol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_far_querys_variance_keeps_its_digits(kernel_engine, weighted):
    references, query = make_table("plain64", 6, 3), np.full((1, 3), 1e8)
    found = angle_variances(*map(kernel_engine.put, (query, references, [range(6)])), None, weighted)
    assert_allclose(to_host(found), [angle_variance(query[0], references, weighted)], rtol=1e-6)


def test_a_list_without_a_pair(kernel_engine):
    references = np.array([[1.0, 2], [3, 5]])
    arrays = (np.array([[1.0, 2], [0, 0]]), references, [[0, 1], [0, 1]])
    found = to_host(angle_variances(*map(kernel_engine.put, arrays), None, True))
    assert_array_equal(found, [NO_PAIR, 0])


def test_lists_cut_from_longer_ones_give_the_same_bits(kernel_engine):
    queries, references, lists = neighborhoods(kernel_engine, "plain32", 3, 9)
    tables = kernel_engine.put(queries), kernel_engine.put(references)
    cut, copied = kernel_engine.put(lists)[:, :4], kernel_engine.put(lists[:, :4].copy())
    assert_array_equal(
        to_host(chaining_distances(*tables, cut)), to_host(chaining_distances(*tables, copied))
    )
