import numpy as np
import pytest
from sklearn.preprocessing import normalize

from gpudm.core.columns import Column, vector_columns
from gpudm.preprocessing import MinMaxScaler, Normalizer, Preparation, SimpleImputer, StandardScaler

VECTORS = np.random.default_rng(0).normal(size=(300, 5)) * [9, 1, 1, 0.1, 2] + 3
SIZES = np.random.default_rng(1).normal(50, 20, size=(300, 1))
MIXED = [Column("size"), *vector_columns("e", 5)]


def prepared(step, columns=MIXED, table=None):
    table = np.hstack([SIZES, VECTORS]) if table is None else table
    return Preparation([SimpleImputer(), step], columns).fit(table).features


@pytest.mark.parametrize("step", [StandardScaler(), MinMaxScaler()])
def test_a_lone_vector_is_handed_on_uncopied(step):
    assert prepared(step, MIXED[1:], VECTORS) is VECTORS


@pytest.mark.parametrize("weight", [1, 2.5])
def test_beside_columns_a_vector_is_scaled_as_a_whole(weight):
    found, centred = prepared(StandardScaler(vector_weight=weight)), VECTORS - VECTORS.mean(axis=0)
    strongest = np.linalg.svd(centred, compute_uv=False)[0] / np.sqrt(300)
    np.testing.assert_allclose(found[:, 1:], weight * centred / strongest, atol=1e-9)
    assert found[:, 0].std() == pytest.approx(1)


def test_a_named_vector_is_scaled_by_column():
    np.testing.assert_allclose(prepared(StandardScaler(columns="e"))[:, 1:].std(axis=0), 1)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_normalize_equals_scikit_learn_in_any_units(norm):
    table = np.vstack([VECTORS, np.zeros(5)])
    for unit in (1, 1e-200, 1e200):
        np.testing.assert_allclose(Normalizer(norm=norm).fit_transform(table * unit), normalize(table, norm))


def test_normalize_takes_each_vector_by_itself():
    columns = [Column("size"), *vector_columns("a", 2), *vector_columns("b", 3)]
    expected = np.hstack([SIZES, normalize(VECTORS[:, :2]), normalize(VECTORS[:, 2:])])
    np.testing.assert_allclose(prepared(Normalizer(), columns), expected)
