import math
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import entropy
from sklearn.metrics.pairwise import cosine_similarity, haversine_distances
from sklearn.preprocessing import OneHotEncoder, minmax_scale, scale

from gpudm import proximity
from gpudm.backend import placement_of, to_host
from gpudm.backend.memory import memory_limit
from gpudm.core import ArrayRows
from gpudm.errors import InputError
from gpudm.proximity import MetricName, Space, dissimilarity_matrix, gower
from tests.support.medoid_oracles import SIZES, R, mixed_frame

rng = np.random.default_rng(0)
NUMBERS, CODES = rng.normal(size=(40, 5)) * [1, 10, 100, 1, 1], rng.integers(4, size=(40, 5))
FLAGS = (rng.random((40, 5)) < 0.25) * 1.0
PLACES = rng.uniform([-90, -180], [90, 180], size=(40, 2))


def angles(degrees):
    return squareform(haversine_distances(np.radians(degrees)), checks=False)


ORACLES = {
    "haversine": (np.radians(PLACES), lambda _: angles(PLACES)),
    "haversine_km": (PLACES, lambda table: 6371.0088 * angles(table)),
    "euclidean": (NUMBERS, pdist),
    "manhattan": (NUMBERS, lambda table: pdist(table, "cityblock")),
    "chebyshev": (NUMBERS, lambda table: pdist(table, "chebyshev")),
    "minkowski": (NUMBERS, pdist),
    "cosine": (NUMBERS, lambda table: pdist(table, "cosine")),
    "interval_distance": (NUMBERS, lambda table: pdist(scale(table))),
    "ordinal_distance": (CODES**2, lambda table: pdist(np.sqrt(table) / 3)),
    "one_hot_distance": (CODES, lambda table: pdist(OneHotEncoder().fit_transform(table).toarray())),
    "matching": (CODES / 7, lambda table: pdist(table, "hamming")),
    "binary_symmetric": (FLAGS, lambda table: pdist(table, "hamming")),
    "binary_asymmetric": (FLAGS, lambda table: pdist(table > 0, "jaccard")),
    "jaccard": (FLAGS, lambda table: pdist(table > 0, "jaccard")),
    "gower": (NUMBERS, lambda table: pdist(minmax_scale(table), "cityblock") / 5),
}


@pytest.mark.parametrize("name", [name for name in get_args(MetricName) if name != "precomputed"])
def test_every_distance_in_every_shape(engine, name):
    table, oracle = ORACLES[name]
    given, function = engine.put(table), getattr(proximity, name)
    matrix = dissimilarity_matrix(given, name)
    assert placement_of(matrix) == engine.place
    matrix = to_host(matrix)
    assert_allclose(squareform(matrix), oracle(table), rtol=1e-11)  # which refuses an asymmetric one
    assert_array_equal(to_host(dissimilarity_matrix(given, name, condensed=True)), squareform(matrix))
    assert_array_equal(to_host(function(given)), matrix)
    assert_array_equal(to_host(function(given[:7, :], given[7:, :])), matrix[:7, 7:])
    assert_array_equal(to_host(function(given[0, :], given[1:, :])), matrix[0, 1:])
    space = Space.fit(name, 2, ArrayRows(engine.put(table * 1.0)))
    chosen = np.array([30, 2, 11])
    assert_array_equal(to_host(space.subset(chosen).tile()), matrix[chosen][:, chosen])
    assert_array_equal(
        to_host(space.references(chosen).distances(engine.put(table * 1.0))), matrix[:, chosen]
    )


@pytest.mark.parametrize("p", [1, 1.5, 400, math.inf])
def test_exponents(p):
    small = NUMBERS / 300  # so that SciPy's powers do not overflow
    peer = {"metric": "minkowski", "p": p} if p != 400 else {"metric": "chebyshev"}
    rtol = 1e-12 if p != 400 else 5e-3
    assert_allclose(proximity.minkowski(NUMBERS, p=p), 300 * cdist(small, small, **peer), rtol=rtol)
    by_range = proximity.interval_distance(NUMBERS, scale="min_max", p=p)
    assert_allclose(by_range, squareform(pdist(minmax_scale(NUMBERS), **peer)), rtol=rtol)


def test_two_rows_give_one_number():
    jack, mary = [1, 0, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0]
    assert proximity.binary_asymmetric(jack, mary) == 1 / 3
    assert proximity.binary_symmetric(jack, mary) == 1 / 6
    assert proximity.jaccard_similarity(jack, mary) == pytest.approx(2 / 3)
    assert proximity.jaccard([0, 0], [0, 0]) == 0
    assert proximity.matching(["red", "S", 3], ["red", "M", 3]) == 1 / 3
    assert proximity.ordinal_distance(["S", "L"], ["M", "L"], levels=SIZES) == pytest.approx(1 / 3)
    assert proximity.ordinal_distance([1, 5], [2, 3], [1, 2, 3, 4, 5], p=1) == 0.75
    assert proximity.euclidean([1.7e9, 1e-3], [1.7e9, 0]) == 1e-3
    assert proximity.euclidean([3e200, 0], [0, 4e200]) == pytest.approx(5e200)


def test_cosine_similarity_of_sparse_rows():
    assert_allclose(
        proximity.cosine_similarity(sparse.csr_array(NUMBERS)), cosine_similarity(NUMBERS), atol=1e-14
    )


def test_kl_divergence(engine):
    counts = CODES[CODES.any(axis=1)]
    found = to_host(proximity.kl_divergence(engine.put(counts), base=2))
    assert_allclose(found, entropy(counts[:, None], counts[None], base=2, axis=2), atol=1e-14)
    assert np.isinf(found).any()
    assert not found.diagonal().any()


def test_gower_is_daisys():
    frame, kinds = mixed_frame(), {"fever": "asymmetric_binary"}
    assert_allclose(dissimilarity_matrix(frame, "gower", condensed=True, kinds=kinds), R["gower"], rtol=1e-12)
    as_text = frame.astype({"size": object})
    found = gower(as_text[:9], as_text[9:], kinds, {"size": SIZES})
    assert_allclose(found, squareform(R["gower"])[:9, 9:], rtol=1e-12)


def test_missing_cells():
    frame = pd.DataFrame({"a": ["x", "x", None, None, None], "b": ["u", None, "v", None, None]})
    assert_array_equal(squareform(gower(frame)), [0, 1, 1, 1, 1, 1, 1, 1, 1, 0])
    assert_array_equal(proximity.matching(frame)[1], [0.5, 0, 1, 0.5, 0.5])
    assert_array_equal(proximity.jaccard(frame)[1], [0.5, 0, 1, 1, 1])


def test_text_is_items_unless_declared_binary():
    tests = pd.DataFrame([list("YNPN"), list("YPPN"), list("NNNP")])
    assert proximity.jaccard(tests)[0, 1] == 2 / 5
    present = {0: ["N", "Y"]} | {column: ["N", "P"] for column in (1, 2, 3)}
    assert proximity.jaccard(tests, kinds="asymmetric_binary", levels=present)[0, 1] == 1 / 3


def test_a_precomputed_matrix_may_be_off_by_rounding_only():
    matrix = cdist(NUMBERS, NUMBERS)
    rounded = matrix * (1 + 1e-15 * np.tri(40))
    assert_allclose(squareform(dissimilarity_matrix(rounded, "precomputed")), squareform(matrix))
    faults = {"square": matrix[:5], "similarities": matrix + 1, "symmetric": np.triu(matrix), "Neg": -matrix}
    for words, wrong in faults.items():
        with pytest.raises(InputError, match=words):
            dissimilarity_matrix(wrong, "precomputed")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: proximity.minkowski(NUMBERS, p=0.5), "p is 0.5"),
        (lambda: proximity.euclidean(NUMBERS, NUMBERS[:, :2]), "5 columns, but Y has 2"),
        (lambda: proximity.euclidean([[1, 2]], [[0, 0], [1, np.nan]]), "Y holds NaN at row 1, column 1"),
        (lambda: proximity.euclidean(mixed_frame().dropna()), "'colour' is text.*'gower'"),
        (lambda: gower([[1.0, np.inf]]), "inf at row 0, column 1"),
        (lambda: proximity.jaccard(CODES), "absent .* or present"),
        (lambda: proximity.binary_symmetric(CODES), "4 values"),
        (lambda: proximity.binary_asymmetric([["y"], ["n"]]), "which value means present"),
        (lambda: proximity.ordinal_distance([["S"], ["M"], ["L"]]), "no known order"),
        (lambda: proximity.ordinal_distance([["S"], ["XS"]], levels=SIZES), "'XS', which is not in"),
        (lambda: proximity.ordinal_distance(CODES, levels=4), "List the values"),
        (lambda: gower(mixed_frame(), kinds={"fevr": "nominal"}), "Did you mean 'fever'"),
        (lambda: gower(mixed_frame(), kinds={"colour": "ordinal"}), "give its levels"),
        (lambda: proximity.kl_divergence([[1, 2]], [[1, 1], [0, 0]]), "Row 1 of Y"),
        (lambda: dissimilarity_matrix(NUMBERS, "manhatan"), "Did you mean 'manhattan'"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_a_matrix_past_the_budget_is_refused():
    with memory_limit(10_000):
        assert len(dissimilarity_matrix(NUMBERS, condensed=True)) == 780
        for function in (dissimilarity_matrix, proximity.manhattan):
            with pytest.raises(InputError, match=r"12\.8 KB"):
                function(NUMBERS)
