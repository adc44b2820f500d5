import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.outlier import ECOD

RNG = np.random.default_rng(0)
TABLE = np.c_[RNG.normal(size=120), -RNG.lognormal(size=120), RNG.poisson(1, 120), np.arange(120) % 3]


def by_counting(rows, table):
    left, right = (
        -np.log(test(table, rows[:, None]).mean(axis=1)) for test in (np.less_equal, np.greater_equal)
    )
    return np.maximum(left, right)[:, :3].sum(axis=1) + (left + right)[:, 3]  # the last column has no skew


def test_training_rows_and_each_new_row_by_counting(engine):
    model, new = ECOD().fit(engine.put(TABLE)), np.r_[TABLE[:3], 5 * RNG.normal(size=(4, 4))]
    assert_allclose(to_host(model.decision_scores_), by_counting(TABLE, TABLE), rtol=1e-12)
    expected = [by_counting(row[None], np.vstack([TABLE, row]))[0] for row in new]
    assert_allclose(to_host(model.decision_function(engine.put(new))), expected, rtol=1e-12)


def test_scores_and_probabilities_are_pyods():
    theirs = pytest.importorskip("pyod.models.ecod").ECOD().fit(TABLE)
    ours, row = ECOD().fit(TABLE), np.array([[2.0, -3.0, 2.0, 1.0]])
    assert_allclose(ours.decision_scores_, theirs.decision_scores_, rtol=1e-12)
    for method in ("linear", "unify"):
        assert_allclose(ours.predict_proba(row, method), theirs.predict_proba(row, method), rtol=1e-9)
