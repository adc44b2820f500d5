import numpy as np
import pytest
import sklearn.impute
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import to_host
from gpudm.core import ArrayRows
from gpudm.errors import InputError
from gpudm.preprocessing import SimpleImputer, StandardScaler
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
