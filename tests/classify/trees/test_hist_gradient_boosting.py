"""Boosted trees give their library's answers, with categories, missing values and class weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.model_selection import train_test_split

from gpudm.classify import HistGradientBoostingClassifier, XGBClassifier


def mixed_table(n, n_classes, seed, n_shops=70):
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(n_shops, size=n), rng.normal(size=n)
    is_gap = rng.random(n) < 0.1
    frame = pd.DataFrame(
        {
            "size": np.where(is_gap, np.nan, size),
            "shop": pd.Categorical(np.where(rng.random(n) < 0.1, None, [f"s{one:03}" for one in shop])),
            "second": 1.7e9 + rng.integers(50, size=n),
            "paid": pd.Categorical(rng.choice(["card", "cash"], n)),
        }
    )
    signal = size + 2 * is_gap + shop % 3 + (frame.second % 50 > 25) + rng.normal(size=n)
    return frame, np.digitize(signal, [2, 3][: n_classes - 1])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("params", [{}, {"class_weight": "balanced", "early_stopping": True}])
def test_as_in_scikit_learn(n_classes, params):
    (table, classes), (new, _) = mixed_table(2000, n_classes, 0), mixed_table(500, n_classes, 1, n_shops=80)
    params = params | {"max_iter": 15, "max_leaf_nodes": 8, "random_state": 0}
    ours = HistGradientBoostingClassifier(**params).fit(table, classes)
    theirs = ensemble.HistGradientBoostingClassifier(**params).fit(table, classes)
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-9)


def test_categories_beyond_the_bins_count_as_missing():
    shops = np.r_[np.repeat(["a", "b"], 100), [f"rare{one}" for one in range(300)]]
    table, classes = pd.DataFrame({"shop": shops}), shops == "a"
    model = HistGradientBoostingClassifier(max_iter=20, max_bins=2).fit(table, classes)
    assert model.score(table, classes) == 1


@pytest.mark.parametrize(
    "model",
    [HistGradientBoostingClassifier(max_iter=3, early_stopping=True), XGBClassifier(early_stopping_rounds=2)],
)
def test_an_empty_column_and_a_class_of_one_row_are_no_failure(model):
    table, classes = np.c_[np.arange(100.0), np.full(100, np.nan)], np.r_[[0] * 50, [1] * 49, 2]
    assert model.fit(table, classes).predict(table[[0, 70]]).tolist() == [0, 1]


def test_xgboost_weighs_classes_and_keeps_its_best_round():
    xgboost = pytest.importorskip("xgboost")
    frame, classes = mixed_table(1000, 2, 0)
    table, weights = frame[["size"]].to_numpy(), np.where(classes, 3.0, 1.0)
    ours = XGBClassifier(class_weight={1: 3}, early_stopping_rounds=5, random_state=0).fit(table, classes)
    train, held = train_test_split(np.arange(1000), test_size=0.1, stratify=classes, random_state=0)
    theirs = xgboost.XGBClassifier(early_stopping_rounds=5).fit(
        table[train],
        classes[train],
        sample_weight=weights[train],
        eval_set=[(table[held], classes[held])],
        sample_weight_eval_set=[weights[held]],
        verbose=False,
    )
    assert ours.n_iter_ == theirs.best_iteration + 1 < 50
    assert_allclose(ours.predict_proba(table), theirs.predict_proba(table), atol=1e-6)
