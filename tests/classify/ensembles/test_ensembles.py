"""Adopted classifiers give their library's answers, from what gpudm keeps of them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import gpudm
from gpudm import classify
from gpudm.core.columns import Column
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply
from gpudm.experiment.config.catalogue import entries

OURS = [{"logistic_regression": {"tol": 1e-9}}, "gaussian_nb", {"knn": {"n_neighbors": 7}}]
THEIRS = [("a", LogisticRegression(tol=1e-10)), ("b", GaussianNB()), ("c", KNeighborsClassifier(7))]


def split(n_classes):
    table, classes = make_classification(400, 6, n_informative=4, n_classes=n_classes, random_state=0)
    return table[:300], np.array(list("xyz"))[classes[:300]], table[300:]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (classify.VotingClassifier(OURS), ensemble.VotingClassifier(THEIRS)),
        (
            classify.VotingClassifier(OURS, "soft", [1, 2, 3]),
            ensemble.VotingClassifier(THEIRS, voting="soft", weights=[1, 2, 3]),
        ),
        (classify.StackingClassifier(OURS, OURS[0]), ensemble.StackingClassifier(THEIRS, THEIRS[0][1])),
        (
            classify.BaggingClassifier(OURS[2], random_state=0),
            ensemble.BaggingClassifier(THEIRS[2][1], random_state=0),
        ),
        (
            classify.AdaBoostClassifier(n_estimators=20),
            ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=20),
        ),
        (
            classify.GradientBoostingClassifier(n_estimators=20, random_state=0),
            ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_as_in_scikit_learn(ours, theirs, n_classes):
    table, classes, new = split(n_classes)
    assert_array_equal(ours.fit(table, classes).predict(new), theirs.fit(table, classes).predict(new))
    if hasattr(theirs, "predict_proba"):
        assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_as_in_xgboost(n_classes):
    xgboost = pytest.importorskip("xgboost")
    table, classes, new = split(n_classes)
    table[::7, 0] = np.nan
    theirs = xgboost.XGBClassifier(n_estimators=10).fit(table, np.unique(classes, return_inverse=True)[1])
    ours = classify.XGBClassifier(n_estimators=10).fit(table, classes)
    assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-6)


@pytest.mark.parametrize("kind", [classify.GradientBoostingClassifier, classify.XGBClassifier])
@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-60)])
def test_boosted_trees_see_epoch_seconds_and_tiny_units(kind, offset, unit):
    seconds = np.random.default_rng(0).integers(20, size=(200, 1))
    table, is_late = offset + unit * seconds, seconds[:, 0] > 9
    assert kind(n_estimators=5).fit(table, is_late).score(table, is_late) == 1


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (classify.VotingClassifier(["svm"], "soft"), "svm gives no probabilities"),
        (classify.VotingClassifier(["svm"], weights=[1, 2]), "one for each member"),
        (classify.AdaBoostClassifier("knn"), "knn takes no weights"),
        (classify.BaggingClassifier({"knn": {"n_neighbors": {"sweep": [1]}}}), "Sweep that parameter"),
        (classify.BaggingClassifier("kmeans"), "no 'kmeans' for 'classify'"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_members_that_do_not_suit_are_refused(model, words):
    with pytest.raises(InputError, match=words):
        model.check_parameters()


@pytest.mark.parametrize("names", [[1, 2], ["no", "yes"]])
def test_a_members_class_weight_names_the_targets_classes(names):
    table, classes, new = split(2)
    classes, member = np.where(classes == "x", *names), {"class_weight": {names[0]: 20}}
    expected = classify.LogisticRegression(**member).fit(table, classes).predict(new)
    inner = {"voting": {"estimators": [{"logistic_regression": member}]}}
    assert_array_equal(classify.VotingClassifier([inner]).fit(table, classes).predict(new), expected)


@pytest.mark.parametrize("member", ["knn", "logistic_regression"])
def test_bagging_outlasts_draws_that_miss_a_rare_class(member):
    table, _, new = split(2)
    model = classify.BaggingClassifier(member, random_state=0).fit(table, np.arange(300) == 7)
    assert 0 < len(model.estimators_) < 10 and not model.predict(new).any()


def test_bayes_still_counts_categories_that_were_encoded_for_another_member():
    flags = np.array([[0.0], [0], [0], [1], [0], [0]])
    model = classify.VotingClassifier(["gaussian_nb", "logistic_regression"], "soft", [1, 0])
    model.with_columns([Column("town=Ayr", "asymmetric_binary")]).fit(flags, [0, 0, 0, 1, 1, 1])
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [3 / 7, 2 / 3])


@pytest.mark.parametrize(
    ("model", "classes", "words"),
    [
        (classify.StackingClassifier(["svm"]), [0] * 9 + [1], "2 rows of every class"),
        (classify.AdaBoostClassifier(), [0, 1] * 5, "no better than chance"),
        (classify.BaggingClassifier(max_samples=1), [0, 1] * 5, "only one class"),
        (classify.BaggingClassifier(max_samples=11, bootstrap=False), [0, 1] * 5, "there are 10 rows"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_rows_that_do_not_suit_are_refused(model, classes, words):
    with pytest.raises(InputError, match=words):
        model.fit(np.ones((10, 2)), classes)


def test_nested_in_yaml_on_categories_they_resume_and_apply(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"town": rng.choice(list("pqrs"), 120), "age": rng.normal(size=120)})
    frame["buys"] = np.where(frame["town"].isin(["p", "r"]), "yes", "no")
    frame.loc[::9, "age"] = np.nan
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    models = [
        {"voting": {"estimators": [{"bagging": {"n_estimators": 2}}, "naive_bayes", "c45"]}},
        {"stacking": {"estimators": ["svm", "cart"], "cv": 2}},
        {"adaboost": {"n_estimators": 2}},
        {"gradient_boosting": {"n_estimators": 5}},
        {"xgboost": {"n_estimators": 5}},
    ]
    config = {
        "task": "classify",
        "data": {"path": path, "target": "buys"},
        "models": models,
        "validate": "holdout",
    }
    gpudm.run(config, tmp_path / "out")
    for trial in gpudm.run(config, tmp_path / "out")["trials"]:
        assert trial["cached"] and trial["metrics"]["accuracy"] == 1 and not trial["warnings"]
        apply(tmp_path / "out", path, answers := tmp_path / f"{trial['id']}.csv", trial["id"])
        assert pd.read_csv(answers)["prediction"].tolist() == frame["buys"].tolist()
        assert entries(trial["model"])[0]["adopted_from"]
