import numpy as np
import pytest
import sklearn.impute
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import to_host
from gpudm.core import ArrayRows
from gpudm.core.columns import Column
from gpudm.errors import InputError
from gpudm.preprocessing import OneHotEncoder, Preparation, SimpleImputer, StandardScaler
from tests.support.tables import make_table


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e6, 1), (0, 1e-200), (0, 1e200)])
def test_standardize_ignores_shifts_and_units(engine, offset, unit):
    table = make_table("plain64", 300, 4)
    scaled = StandardScaler().fit_transform(ArrayRows(engine.put(table * unit + offset), block_rows=128))
    assert_allclose(to_host(scaled), sklearn.preprocessing.scale(table), atol=1e-8)


def test_impute_as_in_scikit_learn(engine):
    table = make_table("plain64", 300, 4)
    table[table > 1] = np.nan
    assert_allclose(
        to_host(SimpleImputer().fit_transform(engine.put(table))),
        sklearn.impute.SimpleImputer().fit_transform(table),
    )


def test_constant_and_empty_columns_become_zero(engine):
    table = np.tile([0.1, np.nan], (301, 1))
    table[5, 0] = np.nan
    assert_array_equal(
        to_host(StandardScaler().fit_transform(SimpleImputer().fit_transform(engine.put(table)))), 0
    )


def test_infinity_is_not_a_missing_value():
    with pytest.raises(InputError, match="inf at row 1, column 0"):
        SimpleImputer().fit([[np.nan], [np.inf]])


def test_one_hot_as_in_scikit_learn(engine):
    table = np.random.default_rng(0).integers(5, size=(200, 3)).astype(np.float32)
    new = table[:50] * 2
    expected = sklearn.preprocessing.OneHotEncoder(handle_unknown="ignore").fit(table).transform(new)
    found = OneHotEncoder().fit(ArrayRows(engine.put(table), block_rows=64)).transform(engine.put(new))
    assert_array_equal(to_host(found), expected.toarray())


def test_one_hot_keeps_the_commonest_and_leaves_other_columns_in_place():
    table = [[0.5, 7, 9], [0.6, 3, 9], [0.7, 7, 9], [0.8, 1, 9], [0.9, 3, 9]]
    encoder = OneHotEncoder(columns=[1], max_categories=2).fit(table)
    assert encoder.transform(table[2:]).tolist() == [[0.7, 0, 1, 9], [0.8, 0, 0, 9], [0.9, 1, 0, 9]]


def test_a_preparation_encodes_the_nominal_columns_alone():
    table = np.array([[0.5, 0], [0.6, 1]])
    assert Preparation([OneHotEncoder()]).fit_transform(table) is table
    columns = [Column("rate"), Column("town", "nominal", ("Ayr", "Ely"))]
    assert Preparation([OneHotEncoder()], columns).fit_transform(table).tolist() == [
        [0.5, 1, 0],
        [0.6, 0, 1],
    ]
    scaled = Preparation([StandardScaler()], columns)
    assert_allclose(scaled.fit_transform(table), [[-1, 0], [1, 1]])
    with pytest.raises(InputError, match="'town' holds categories"):
        scaled.require_numbers()


def test_a_gap_becomes_a_category_of_its_own_or_the_commonest_rank():
    columns = [Column("town", "nominal", ("Ayr", "Ely")), Column("size", "ordinal", ("S", "M", "L"))]
    preparation = Preparation([SimpleImputer(), OneHotEncoder()], columns)
    table = np.array([[0, 2], [np.nan, 2], [1, 0], [1, np.nan]])
    assert preparation.fit_transform(table).tolist() == [
        [1, 0, 0, 2],
        [0, 0, 1, 2],
        [0, 1, 0, 0],
        [0, 1, 0, 2],
    ]
    assert [column.name for column in preparation.columns] == [
        "town=Ayr",
        "town=Ely",
        "town=(missing)",
        "size",
    ]


def test_a_column_that_varies_by_rounding_alone_becomes_exactly_zero(engine):
    table = np.where(np.arange(50) % 3, 0.1 + 0.2, 0.3)[:, None]
    assert_array_equal(to_host(StandardScaler().fit_transform(engine.put(table))), 0)
