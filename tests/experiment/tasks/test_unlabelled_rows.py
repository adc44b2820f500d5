"""For clusters and outliers, every row gets an answer, and the labelled ones measure it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import gpudm


def write(path, names=(0, 1), n_rows=600):
    rng = np.random.default_rng(0)
    is_odd = rng.random(n_rows) < 0.2
    frame = pd.DataFrame(rng.normal(size=(n_rows, 3)) * (1 + is_odd[:, None])).add_prefix("x")
    frame["y"] = (
        pd.Series(np.take(names, is_odd.astype(int))).convert_dtypes().where(rng.random(n_rows) < 0.3)
    )
    frame.to_csv(path, index=False) if path.endswith("csv") else frame.to_parquet(path)
    return frame, is_odd


def run(task, path, model, **keys):
    result = gpudm.run({"task": task, "data": {"path": path, "target": "y"}, "models": [model]} | keys, "run")
    answers = pd.read_csv(f"run/tables/{task.removesuffix('s')}s.csv").sort_values("row")
    return result["trials"][0]["metrics"], answers


@pytest.mark.parametrize("path", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("names", [(0, 1), ("fine", "fraud"), (False, True)])
def test_outliers(path, names):
    frame, is_odd = write(path, names)
    found, answers = run("outliers", path, "knn_distance")
    labelled = frame.y.notna().to_numpy()
    assert (len(answers), found["n_flagged"]) == (600, answers.flagged.sum())
    assert answers.y.notna().tolist() == labelled.tolist()
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(is_odd[labelled], answers.score[labelled]))
    facts = json.loads(Path("run/report.json").read_text())["by_data"][path]
    (curves,) = facts["curves"].values()
    assert metrics.auc(*curves["roc"]) == pytest.approx(found["roc_auc"], abs=1e-4)
    assert facts["known"]["all"] == is_odd[labelled].sum()


@pytest.mark.parametrize("prepare", [[], [{"select": {"where": "x0 > -1"}}]])
def test_clusters_also_where_a_step_drops_rows(prepare):
    write("t.csv", ("a", "b"))
    found, answers = run("cluster", "t.csv", {"kmeans": {"n_clusters": 3}}, prepare=prepare)
    known = answers.dropna(subset="y")
    assert len(answers) == ((pd.read_csv("t.csv").x0 > -1).sum() if prepare else 600)
    assert found["ari"] == pytest.approx(metrics.adjusted_rand_score(known.y, known.cluster))
    assert found["silhouette"] == pytest.approx(
        metrics.silhouette_score(answers[["x0", "x1", "x2"]], answers.cluster), rel=1e-5
    )


def test_a_target_beside_a_matrix_and_which_rows_have_one_counts_for_resuming():
    table = np.random.default_rng(0).normal(size=(100, 2))
    for shift in (0, 50):
        np.savez("t.npz", X=table, y=np.roll(np.r_[np.arange(50) % 5 == 0, [np.nan] * 50], shift))
        found, answers = run("outliers", "t.npz", "knn_distance")
        known = answers.dropna(subset="y")
        assert len(answers) == 100
        assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(known.y, known.score))


def test_a_detector_that_learns_takes_them_as_ordinary():
    write("t.csv")
    found, answers = run("outliers", "t.csv", {"devnet": {"epochs": 1, "batch_size": 32}})
    known = answers.dropna(subset="y")
    assert len(answers) == 600
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(known.y, known.score))
