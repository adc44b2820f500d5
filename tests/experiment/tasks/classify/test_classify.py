import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpudm
from gpudm.errors import InputError
from gpudm.metrics.splits import PROTOCOLS
from tests.experiment.toys import write_table

pytestmark = pytest.mark.usefixtures("calls")
DATA = {"path": "table.csv", "target": "label"}
FEATURES = ["a", "b", "c"]


def classify(**keys):
    return gpudm.run({"task": "classify", "data": DATA, "models": ["nearest_mean"]} | keys)


def predicted_by_peer(train, test):
    peer = make_pipeline(StandardScaler(), NearestCentroid()).fit(train[FEATURES], train.label)
    return peer.predict(test[FEATURES])


@pytest.mark.parametrize(
    ("method", "params", "column"),
    [
        ("cross_validation", {}, None),
        ("cross_validation", {"n_splits": 3}, "group"),
        ("cross_validation", {"n_splits": 3}, "time"),
        ("holdout", {"n_repeats": 2}, None),
        ("bootstrap", {"n_repeats": 6}, None),
    ],
)
def test_metrics_are_the_mean_and_spread_of_a_peer_over_the_same_folds(method, params, column):
    extra = {column: 100 + np.arange(120) // 4} if column else {}
    frame = write_table(**extra)
    result = classify(validate={"method": method, **params, **{name: name for name in extra}}, seed=3)
    splits = PROTOCOLS[method](frame.label.to_numpy(str), random_state=3, **params, **extra)
    folds = [(frame.iloc[train], frame.iloc[test]) for train, test in splits]
    pairs = [(test.label, predicted_by_peer(train, test)) for train, test in folds]
    trial = result["trials"][0]
    for name, values in {
        "accuracy": [metrics.accuracy_score(*pair) for pair in pairs],
        "f1": [metrics.f1_score(*pair, pos_label="yes") for pair in pairs],
    }.items():
        assert trial["metrics_by_fold"][name] == pytest.approx(values)
        assert trial["metrics"][name] == pytest.approx(np.mean(values))
        assert trial["metrics_std"][name] == pytest.approx(np.std(values))
    assert trial["metrics"]["roc_auc"] > 0.8
    assert result["data"]["features"] == 3
    baseline = result["data"]["baseline"]["metrics"]
    shares = [np.mean(test.label == train.label.mode()[0]) for train, test in folds]
    assert (baseline["accuracy"], baseline["roc_auc"]) == pytest.approx((np.mean(shares), 0.5))


def test_leave_one_out_pools_its_predictions():
    frame = write_table(n=24, classes=("x", "y", "z"))
    trial = classify(validate="leave_one_out")["trials"][0]
    guesses = [predicted_by_peer(frame.drop(row), frame.loc[[row]])[0] for row in frame.index]
    assert trial["metrics"]["f1"] == pytest.approx(metrics.f1_score(frame.label, guesses, average="macro"))
    assert trial["metrics_std"]["f1"] is None


def test_the_baseline_of_leave_one_out_is_not_tipped_by_the_row_left_out():
    write_table(n=6, label=["x", "y"] * 3)
    assert classify(validate="leave_one_out")["data"]["baseline"]["metrics"]["accuracy"] == 0.5


def test_a_test_file_replaces_the_default_protocol_or_joins_a_named_one():
    train, test = write_table(), write_table("later.csv", n=50, seed=1)
    accuracy = metrics.accuracy_score(test.label, predicted_by_peer(train, test))
    alone = classify(data=DATA | {"test": "later.csv"})
    assert alone["trials"][0]["metrics"]["accuracy"] == pytest.approx(accuracy)
    assert alone["data"]["baseline"]["metrics"]["accuracy"] == pytest.approx(np.mean(test.label == "no"))
    both = classify(data=DATA | {"test": "later.csv"}, validate="cross_validation")["trials"][0]
    assert both["test_metrics"]["accuracy"] == pytest.approx(accuracy)
    assert both["metrics"] == classify()["trials"][0]["metrics"]


def test_preparation_sees_only_each_folds_training_rows(calls):
    """Fitted on all rows, it would leave no fold's training rows with exactly mean 0 and variance 1."""
    write_table(a=np.where(np.arange(120) % 7, np.arange(120.0) ** 3, np.nan))
    classify()
    tables = [table for _, table in calls]
    assert [len(table) for table in tables] == [96] * 5 + [120]
    for table in tables:
        np.testing.assert_allclose(table.mean(axis=0), 0, atol=1e-12)
        np.testing.assert_allclose(table.std(axis=0), 1)
        np.testing.assert_allclose(np.sort(np.abs(table[:, 0]))[:8], 0, atol=1e-12)  # filled with their mean


def test_each_fold_shares_its_work_and_a_failure_names_its_fold(calls):
    write_table(n=121)
    sweep = {"nearest_mean": {"size": {"sweep": [2, 9, 4]}}}
    trials = classify(models=[sweep, {"nearest_mean": {"size": 1, "fail_at_rows": 97}}])["trials"]
    assert [size for kind, size in calls if kind == "shared"] == [9] * 6  # the last is on all rows
    assert [trial["status"] for trial in trials] == ["ok", "ok", "ok", "failed"]
    assert "in fold 2 of 5" in trials[3]["error"]


def test_a_category_that_only_one_fold_holds_is_no_failure():
    write_table(shop=["rare"] + ["north", "south"] * 59 + ["north"], code=np.arange(120) % 3)
    result = classify(data=DATA | {"types": {"code": "nominal"}})
    assert (result["trials"][0]["status"], result["data"]["features"]) == ("ok", 9)


def test_parameters_may_be_mappings_and_metrics_may_have_parameters():
    write_table()
    model = {"nearest_mean": {"class_weight": {"yes": 2.0}}}
    values = classify(models=[model], metrics=[{"fbeta": {"beta": 1e6}}, "recall"])["trials"][0]["metrics"]
    assert values["fbeta"] == pytest.approx(values["recall"])


@pytest.mark.parametrize(
    ("label", "validate", "words"),
    [
        (["ok"] * 120, None, "only one class, 'ok'"),
        (
            ["ok"] * 100 + ["late"] * 20,
            {"time": "a"},
            "fold 1 of 5 hold only the class 'ok', and none of 'late'",
        ),
        (np.linspace(0, 1, 120), None, "fractions"),
    ],
)
def test_a_target_that_cannot_be_learnt_is_refused_by_name(label, validate, words):
    write_table(label=label, a=np.arange(120))
    with pytest.raises(InputError, match=words):
        classify(validate=validate)


def test_a_class_missing_from_a_fold_is_named():
    write_table(label=["x", "y"] * 59 + ["x", "rare"])
    trial = classify()["trials"][0]
    assert trial["status"] == "ok"
    assert any("'rare' has no training rows in fold" in text for text in trial["warnings"])
    assert any("'rare' has no test rows in fold" in text for text in trial["warnings"])


def test_a_test_file_with_other_classes_is_reported():
    write_table()
    write_table("later.csv", classes=("no", "yes", "maybe"))
    assert any("maybe" in note for note in classify(data=DATA | {"test": "later.csv"})["data"]["notes"])
    write_table("later.csv", classes=("kept", "lost"))
    with pytest.raises(InputError, match="not among the training classes"):
        classify(data=DATA | {"test": "later.csv"})


def test_a_narrow_terminal_loses_columns_rather_than_digits(run_text, monkeypatch):
    write_table()
    for name, value in {"FORCE_COLOR": "1", "COLUMNS": "70", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    outcome = run_text("task: classify\ndata: {path: table.csv, target: label}\nmodels: [nearest_mean]")
    assert re.search(r"nearest_mean .*0\.\d{4} ±0\.\d{3}", outcome.out)
    assert re.search(r"Also measured: [^.]*recall", outcome.out)


def test_the_closing_table_shows_the_spread_and_the_baseline(run_text):
    write_table()
    outcome = run_text("task: classify\ndata: {path: table.csv, target: label}\nmodels: [nearest_mean]")
    assert outcome.code == 0, outcome.err
    assert "±" in outcome.out and "majority class" in outcome.out
    assert "n_splits: 5" in Path("results/job/config.resolved.yaml").read_text()


def test_the_confusion_matrix_pools_the_folds():
    table, test = (
        write_table(classes=("b", "c", "a")),
        write_table("test.csv", seed=1, classes=("b", "c", "a")),
    )
    trial = classify(data=DATA | {"test": "test.csv"}, validate="cross_validation")["trials"][0]
    pooled = sum(
        metrics.confusion_matrix(table.label[held], predicted_by_peer(table.iloc[train], table.iloc[held]))
        for train, held in PROTOCOLS["cross_validation"](table.label.to_numpy(str), random_state=0)
    )
    assert trial["confusion_matrix"] == pooled.tolist()
    on_test = metrics.confusion_matrix(test.label, predicted_by_peer(table, test))
    assert trial["test_confusion_matrix"] == on_test.tolist()


def test_a_test_file_of_the_training_rows_is_warned_of():
    write_table()
    assert "holds the training rows" in str(classify(data=DATA | {"test": "table.csv"})["data"]["notes"])


def test_max_categories_sets_how_many_are_kept():
    write_table(n=600, shop=[f"s{row % 150}" for row in range(600)])
    assert classify(prepare=[{"one_hot": {"max_categories": 200}}])["data"]["features"] == 153


def test_values_that_mean_the_same_give_one_trial():
    write_table()

    def trial_id(c, no):
        models = [{"logistic_regression": {"C": c, "fit_intercept": no}}]
        return classify(models=models, validate={"stratify": no})["trials"][0]["id"]

    assert trial_id(1, "no") == trial_id(1.0, False)
