"""The default answer of a classifier: its draft, what it relies on, lift, and the doubts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import gpudm
from gpudm.cli.draft import draft_config
from gpudm.experiment.config.yaml_text import read_yaml
from gpudm.experiment.tasks.classify import tables
from gpudm.experiment.tasks.classify.calibration import by_score
from gpudm.experiment.trial_report import report_trial
from gpudm.report.run import read_runs
from gpudm.report.sections import classify as section


def write(n=1000, share=0.5, **columns):
    rng = np.random.default_rng(0)
    y = rng.random(n) < share
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=n),
            "size": rng.normal(size=n) + 1.5 * y,
            "town": rng.choice(list("pqrs"), n),
            "y": y.astype(int),
        }
    ).assign(**columns)
    frame.to_csv("t.csv", index=False)
    return frame


def classify(data=None, **keys):
    source = {"path": "t.csv", "target": "y"} | (data or {})
    return gpudm.run({"task": "classify", "data": source, "models": ["logistic_regression"]} | keys, "out")


@pytest.mark.parametrize(
    ("n", "share", "threshold"),
    [
        (1000, 0.45, None),
        (1000, 0.1, "f1"),
        (300, 0.05, "balanced_accuracy"),
        (1000, 0.9, "balanced_accuracy"),
    ],
)
def test_the_draft_has_boosted_trees_and_tunes_for_a_rare_class(n, share, threshold):
    write(n, share)
    config = read_yaml(draft_config("t.csv", "classify", target="y"), "").values
    assert config.get("threshold") == threshold and "hist_gradient_boosting" in str(config["models"])


@pytest.mark.parametrize("model", ["logistic_regression", "gaussian_nb", "linear_svm"])
@pytest.mark.parametrize("keys", [{}, {"data": {"test": "t.csv"}}])
def test_importance_is_the_auc_that_a_column_of_the_file_brings(model, keys):
    write(3000)
    classify(models=[model], **keys)
    lost = pd.read_csv("out/tables/column_importance.csv").set_index("column").roc_auc_lost
    assert lost.to_dict() == pytest.approx(
        {"size": norm.cdf(1.5 / 2**0.5) - 0.5, "noise": 0, "town": 0}, abs=0.03
    )
    assert "It relies most on &#39;size&#39;." in Path("out/report.html").read_text()


def test_importance_is_held_out_and_is_not_measured_twice(monkeypatch):
    write(size=np.random.default_rng(1).normal(size=1000))
    classify(models=["cart"])  # which is right on all its training rows
    first = Path("out/tables/column_importance.csv").read_text()
    assert pd.read_csv("out/tables/column_importance.csv").roc_auc_lost.abs().max() < 0.06
    monkeypatch.setattr(tables, "permutation_importance", lambda *_: None)
    assert classify(models=["cart"])["trials"][0]["cached"]
    assert Path("out/tables/column_importance.csv").read_text() == first


def test_lift_counts_the_positive_rows_among_the_highest_scores():
    scores = np.arange(100) / 100
    groups = by_score((scores >= 0.95) | (scores < 0.05), scores)
    assert groups["rows"].tolist() == [10] * 10 and groups["positives"].tolist() == [5, *[0] * 8, 5]
    assert groups["lift"][[0, 1, -1]] == pytest.approx([5, 2.5, 1])
    assert groups["mean_score"][0] == pytest.approx(0.945)
    assert by_score(scores > 0.5, scores.round())["rows"].tolist() == [49, 51]


def test_a_sound_result_has_no_doubts():
    write()
    assert classify()["data"]["doubts"] == []
    page = Path("out/report.html").read_text()
    assert "Calibration" in page and "Lift" in page and "The report lacks" not in page


@pytest.mark.parametrize(
    "leak",
    [
        lambda frame: frame.y * (5 + frame.noise.abs()),
        lambda frame: np.where(frame.y, np.nan, frame.noise),
        lambda frame: np.where(frame.y, "refunded", frame.town),
    ],
    ids=["amount", "missing", "category"],
)
def test_a_column_that_gives_the_target_away_is_named(leak):
    write(share=0.05, later=leak)
    doubt = classify()["data"]["doubts"][0]
    assert "gives the target away" in doubt and "'later'" in doubt and "'size'" not in doubt
    assert "gives the target away" in draft_config("t.csv", "classify", target="y")


def test_a_file_sorted_by_its_target_is_no_leak():
    write().sort_values("y").to_csv("t.csv", index=False)
    assert classify()["data"]["doubts"] == []


@pytest.mark.parametrize("metrics", [None, ["accuracy"], ["log_loss"]])
def test_a_winner_that_is_no_better_than_the_baseline_is_doubted(metrics):
    write(size=np.random.default_rng(1).normal(size=1000))
    (doubt,) = classify(metrics=metrics)["data"]["doubts"]
    assert "the baseline" in doubt and doubt in Path("out/report.html").read_text()


def test_a_rare_class_that_is_seldom_found_points_to_the_threshold():
    write(3000, share=0.02)
    assert "threshold: f1" in str(classify()["data"]["doubts"])
    assert classify(threshold="f1")["data"]["doubts"] == []


def test_an_amount_is_told_from_many_numbered_classes():
    write(y=lambda frame: (200 + 20 * frame["size"]).round().astype(int))
    result = classify(models=["gaussian_nb"])
    assert "looks like an amount" in result["data"]["doubts"][0] and len(result["trials"][0]["warnings"]) < 15
    write(y=lambda frame: frame["size"].rank().astype(int) % 40)
    assert "amount" not in str(classify(models=["gaussian_nb"])["data"]["doubts"])


def test_an_amount_is_drafted_one_quick_model():
    write(y=lambda frame: (200 + 80 * frame["size"]).round())
    config = read_yaml(draft_config("t.csv", "classify", target="y"), "").values
    assert config["models"] == ["gaussian_nb"]
    assert "looks like an amount" in gpudm.run(config, "out")["data"]["doubts"][0]
    assert "since the target has more than 100 classes" in Path("out/report.html").read_text()


def test_a_class_of_three_rows_is_measured_in_every_fold_and_doubted():
    write(200, y=np.arange(200) < 3)
    config = read_yaml(draft_config("t.csv", "classify", target="y"), "").values
    (trial,) = classify(validate=config["validate"])["trials"]
    assert None not in trial["metrics_by_fold"]["roc_auc"]
    assert "Only 3 held-out rows had the class" in Path("out/report.html").read_text()


@pytest.mark.parametrize("strength", [0, 1.5])
def test_another_trials_page_has_its_own_doubts(strength):
    write(size=lambda frame: frame.noise.to_numpy()[::-1] + strength * frame.y)
    result = classify(models=["gaussian_nb", {"cart": {"min_samples_leaf": 600}}])
    other = next(trial["id"] for trial in result["trials"] if trial["id"] != result["best"])
    page = report_trial(Path("out"), other)[0].read_text()
    assert "This model predicts" in page and "The best model" not in page
    assert "This model does not beat" in page or "This model barely beats" in page


def test_no_column_is_named_whose_loss_chance_matches():
    write()
    classify()
    (run,) = read_runs(Path("out"))
    run.facts["importance"] = {"column": ["a", "b", "c"], "roc_auc_lost": [0.13, 0.05, -0.08]}
    run.facts["least_importance"] = -0.08
    assert "It relies most on 'a'." in next(section.answer(run)).text
