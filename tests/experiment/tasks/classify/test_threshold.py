"""`threshold`: tuned on held-out predictions, measured honestly, saved and applied."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification

import gpudm
from gpudm.core.registry import METRICS
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply
from gpudm.experiment.measures import MetricSpec
from gpudm.experiment.tasks.classify.threshold import best_threshold
from gpudm.metrics import cross_validation

DATA = {"path": "rare.csv", "target": "y"}


def write_rare(path="rare.csv", n=600, seed=0, n_classes=2):
    table, codes = make_classification(
        n, 4, n_informative=3, n_redundant=0, n_classes=n_classes, weights=[0.1, 0.8][: n_classes - 1],
        class_sep=0.7, random_state=seed,
    )  # fmt: skip
    frame = pd.DataFrame(table, columns=list("abcd")).assign(y=np.array(["bad", "ok", "so-so"])[codes])
    frame.to_csv(path, index=False)
    return frame


def classify(**keys):
    return gpudm.run({"task": "classify", "data": DATA, "models": ["logistic_regression"]} | keys, "out")


def best_cut_by_search(is_positive, scores, measure):
    ordered = np.unique(scores)[::-1]
    cuts = np.r_[np.nextafter(ordered[0], np.inf), (ordered[1:] + ordered[:-1]) / 2, ordered[-1]]
    return cuts[np.argmax([round(measure(is_positive, scores >= cut), 12) for cut in cuts])]


def plain_f1(is_positive, picked):
    return 2 * (is_positive & picked).sum() / (is_positive.sum() + picked.sum())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "params"), [("f1", {}), ("fbeta", {"beta": 3}), ("accuracy", {}), ("balanced_accuracy", {})]
)
def test_no_cut_is_better_than_the_tuned_one(name, params, seed):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(60) < 0.2
    scores = (rng.normal(size=60) + seed * is_positive).round(1)

    def measure(truth, picked):
        return getattr(metrics, f"{name}_score")(truth, picked, **params)

    found = best_threshold(is_positive, scores, MetricSpec(METRICS[name], params, True), 0.5)
    searched = best_cut_by_search(is_positive, scores, measure)
    assert measure(is_positive, scores >= found) == pytest.approx(measure(is_positive, scores >= searched))


def test_each_fold_is_decided_by_the_other_folds_threshold_and_apply_by_all_of_them():
    frame = write_rare()
    trial = classify(threshold="f1")["trials"][0]
    table = pd.read_csv("out/tables/predictions.csv")
    is_bad, scores = (frame.y == "bad").to_numpy(), table["probability bad"].to_numpy()
    for number, (others, own) in enumerate(cross_validation(frame.y.to_numpy(str), random_state=0)):
        picked = scores[own] >= best_cut_by_search(is_bad[others], scores[others], plain_f1)
        assert (table.prediction[own] == "bad").tolist() == picked.tolist()
        assert trial["metrics_by_fold"]["f1"][number] == pytest.approx(plain_f1(is_bad[own], picked))
    assert trial["threshold"] == pytest.approx(best_cut_by_search(is_bad, scores, plain_f1))
    apply("out", "rare.csv", "new.csv")
    new = pd.read_csv("new.csv")
    assert list(new) == ["row", "prediction", "probability bad"]
    assert ((new.prediction == "bad") == (new["probability bad"] >= trial["threshold"])).all()
    assert ((new.prediction == "bad") != (new["probability bad"] >= 0.5)).any()


@pytest.mark.parametrize(
    "validate", ["holdout", {"method": "bootstrap", "n_repeats": 3}, "leave_one_out", {"nested": True}]
)
def test_tuning_gains_nothing_on_noise_under_any_protocol(validate):
    """Tuned and measured on the same rows, balanced accuracy would be above one half every time."""
    values = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        pd.DataFrame({"a": rng.normal(size=40), "y": np.arange(40) % 2}).to_csv("rare.csv", index=False)
        config = {"task": "classify", "data": DATA, "models": ["gaussian_nb"], "validate": validate}
        values.append(gpudm.run(config | {"threshold": "balanced_accuracy"})["trials"][0]["metrics"])
    assert min(one["balanced_accuracy"] for one in values) < 0.5


def test_no_period_is_decided_by_a_later_ones_labels():
    frame = write_rare().assign(day=np.arange(600))
    tables = []
    for labels in (frame.y, frame.y.where(frame.day < 400, frame.y.map({"bad": "ok", "ok": "bad"}))):
        frame.assign(y=labels).to_csv("rare.csv", index=False)
        validate = {"method": "cross_validation", "n_splits": 5, "time": "day"}
        result = classify(threshold="f1", validate=validate, data=DATA | {"positive": "bad"})
        tables.append(result.tables["predictions"].sort_index())
    table, changed = tables
    assert table.prediction.loc[:399].tolist() == changed.prediction.loc[:399].tolist()
    earlier, own = table.loc[:299], table.loc[300:399]
    cut = best_cut_by_search(frame.y[earlier.index] == "bad", earlier["probability bad"], plain_f1)
    assert ((own.prediction == "bad") == (own["probability bad"] >= cut)).all()


def test_a_test_file_takes_no_part_in_the_tuning():
    write_rare()
    test = write_rare("later.csv", seed=1)
    alone = classify(threshold={"fbeta": {"beta": 2}})["trials"][0]
    trial = classify(threshold={"fbeta": {"beta": 2}}, data=DATA | {"test": "later.csv"})["trials"][0]
    picked = pd.read_csv("out/tables/test_predictions.csv")["probability bad"] >= alone["threshold"]
    assert trial["threshold"] == alone["threshold"]
    assert trial["test_metrics"]["f1"] == pytest.approx(metrics.f1_score(test.y == "bad", picked))


def test_a_number_is_used_as_it_is_and_makes_another_trial():
    frame = write_rare()
    usual = classify()["trials"][0]
    trial = classify(threshold=0.2, metrics=["log_loss", "brier", "recall"])["trials"][0]
    scores, is_bad = pd.read_csv("out/tables/predictions.csv")["probability bad"], frame.y == "bad"
    assert trial["id"] != usual["id"] and trial["threshold"] == 0.2 and "threshold" not in usual
    assert trial["metrics"] == pytest.approx(
        {
            "log_loss": metrics.log_loss(is_bad, scores),
            "brier": metrics.brier_score_loss(is_bad, scores),
            "recall": metrics.recall_score(is_bad, scores >= 0.2),
        },
        rel=0.02,  # the folds differ a little in their positive rows
    )
    assert gpudm.run("out/config.resolved.yaml", "again")["best"] == trial["id"]


def test_apply_gives_each_of_several_classes_its_probability():
    write_rare(n_classes=3)
    classify()
    apply("out", "rare.csv", "new.csv")
    new = pd.read_csv("new.csv").set_index(["row", "prediction"])
    assert list(new) == ["probability bad", "probability ok", "probability so-so"]
    assert new.idxmax(axis=1).tolist() == [f"probability {name}" for _, name in new.index]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"threshold": 1.5}, "at most 1"),
        ({"threshold": "recall"}, "cannot be tuned for 'recall'"),
        ({"threshold": {"fbeta": {"bta": 2}}}, "beta"),
        ({"threshold": 0.3, "models": ["linear_svm"]}, "no probabilities"),
        ({"threshold": 0.3, "task": "cluster", "models": ["kmeans"]}, "takes no `threshold`"),
        ({"threshold": "f1", "data": DATA | {"path": "three.csv"}}, "two classes, and there are 3"),
    ],
)
def test_a_threshold_that_cannot_apply_is_refused(keys, words):
    write_rare()
    write_rare("three.csv", n_classes=3)
    with pytest.raises(InputError, match=words):
        classify(**keys)
