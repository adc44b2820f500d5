import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import naive_bayes

from gpudm.backend import to_host
from gpudm.backend.memory import memory_limit
from gpudm.classify.bayes.naive_bayes import CategoricalNB, GaussianNB
from gpudm.core.columns import Column
from gpudm.core.rows import ArrayRows
from gpudm.errors import InputError

COLUMNS = [Column("a"), Column("b"), Column("c", "nominal", ("x", "y", "z"))]


def sample(seed=0, n=300):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=n)
    table = rng.normal(size=(n, 2)) * (1 + labels[:, None]) + labels[:, None]
    return np.c_[table, (labels + (rng.random(n) < 0.4)) % 3], labels, rng.uniform(0, 2, n)


@pytest.mark.parametrize(
    "settings", [{}, {"alpha": 0.1, "fit_prior": False}, {"class_prior": [0.7, 0.2, 0.1]}]
)
def test_codes_give_scikit_learns_model(settings):
    table, labels, weights = sample()
    codes = np.abs(20 * table).astype(int)
    for given in None, weights:
        ours, theirs = (
            k(**settings).fit(codes, labels, given) for k in (CategoricalNB, naive_bayes.CategoricalNB)
        )
        new = np.minimum(codes + 1, codes.max(axis=0))
        assert_allclose(ours.predict_log_proba(new), theirs.predict_log_proba(new), atol=1e-10)
        assert_allclose(ours.category_count_[0], theirs.category_count_[0])


def test_standardised_numbers_give_scikit_learns_model():
    table, labels, weights = sample()
    table = stats.zscore(table)
    for given, smoothing in (None, 0.01), (weights, 0):
        ours, theirs = (
            k(var_smoothing=smoothing).fit(table, labels, given) for k in (GaussianNB, naive_bayes.GaussianNB)
        )
        assert_allclose(ours.theta_, theirs.theta_)
        assert_allclose(ours.var_, theirs.var_)
        assert_allclose(ours.predict_log_proba(table), theirs.predict_log_proba(table), atol=1e-10)


def test_a_mixed_table_with_gaps_in_blocks(engine):
    table, labels, weights = sample()
    table[labels == 0, 1] = 50 + 1e-3 * table[labels == 0, 1]  # a narrow curve, far from the others
    table[np.random.default_rng(1).random(table.shape) < 0.2] = np.nan
    logs = np.tile(np.log(np.bincount(labels, weights)), (300, 1))
    for label in range(3):
        for at, values in enumerate(table.T):
            known = ~np.isnan(values)
            x, w = values[known & (labels == label)], weights[known & (labels == label)]
            if at == 2:
                counts = np.bincount(x.astype(int), w, 3) + 1
                logs[known, label] += np.log(counts / counts.sum())[values[known].astype(int)]
            else:
                mean = np.average(x, weights=w)
                deviation = np.average((x - mean) ** 2, weights=w) ** 0.5
                logs[known, label] += stats.norm.logpdf(values[known], mean, deviation)
    rows = ArrayRows(engine.put(table), block_rows=110)
    with memory_limit(100_000):
        model = CategoricalNB(var_smoothing=0).with_columns(COLUMNS)
        found = model.fit(rows, engine.put(labels), engine.put(weights)).predict_log_proba(rows)
    assert_allclose(to_host(found), special.log_softmax(logs, axis=1), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1.7e9), (1e9, 0), (1e-200, 0), (1e200, 0)])
def test_a_columns_units_change_nothing(scale, shift):
    table, labels, _ = sample()
    table = np.round(table * 1024) / 1024
    moved = table * [scale, 1, 1] + [shift, 0, 0]
    first, second = (GaussianNB().fit(rows, labels).predict_proba(rows) for rows in (table, moved))
    assert_allclose(second, first, atol=1e-10)


def test_constant_and_empty_columns_say_nothing_and_far_rows_stay_finite():
    table, labels, _ = sample()
    wider = np.c_[table, np.full(300, 0.1), np.full(300, np.nan)]
    model = GaussianNB().fit(wider, labels)
    wider[:, 3:] = 7
    assert_allclose(model.predict_proba(wider), GaussianNB().fit(table, labels).predict_proba(table))
    assert_allclose(model.predict_proba(np.full((1, 5), 1e250)).sum(), 1)


def test_which_columns_are_counted():
    _, labels, weights = sample()
    frame = pd.DataFrame({"town": np.array(list("xyz"))[labels], "rooms": labels + 1, "rent": 900 + labels})
    frame["area"] = weights
    assert_array_equal(CategoricalNB().fit(frame, labels).is_counted_, [True, True, False, False])
    assert_array_equal(
        CategoricalNB(numeric="codes").fit(frame, labels).is_counted_, [True, True, True, False]
    )
    assert_array_equal(GaussianNB().fit(frame, labels).is_counted_, [True, False, False, False])


def test_an_unseen_value_is_left_out():
    model = CategoricalNB().fit([["a", 0], ["a", 1], ["b", 1]], ["x", "x", "y"])
    assert_allclose(model.predict_proba([["c", 7], [None, 0.5]]), [[2 / 3, 1 / 3]] * 2)


def test_bad_input():
    table, labels, _ = sample()
    with pytest.raises(InputError, match="one for each of the classes"):
        GaussianNB(priors=[0.5, 0.5]).fit(table, labels)
    with pytest.raises(InputError, match="counts of categories would take"):
        CategoricalNB(numeric="codes").fit(1e15 * labels[:, None], labels)
    with pytest.raises(InputError, match="inf at row 0, column 1"):
        GaussianNB().fit(table, labels).predict([[np.nan, np.inf, 0]])
