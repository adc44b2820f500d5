"""Steps in a run: sweeps, dropped and merged rows, several sources, and what must not leak."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import gpudm
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply
from gpudm.metrics import cross_validation

DATA = {"path": "table.csv", "id": "id", "target": "kind"}
KMEANS = [{"kmeans": {"n_clusters": 3}}]


def write_blobs(gaps=()):
    table, kinds = make_blobs(90, 3, cluster_std=0.5, random_state=1)
    frame = pd.DataFrame(table, columns=list("abc")).assign(id=[f"r{row}" for row in range(90)], kind=kinds)
    frame.loc[list(gaps), "a"] = np.nan
    frame.to_csv("table.csv", index=False)
    return frame


def run(task, prepare, models, **keys):
    return gpudm.run({"task": task, "data": DATA, "prepare": prepare, "models": models} | keys, "out")


def test_a_swept_step_makes_a_trial_for_each_value_and_resumes():
    write_blobs()
    for cached in (False, True):
        trials = run("cluster", [{"pca": {"n_components": {"sweep": [1, 2]}}}], KMEANS)["trials"]
        assert [(one["prepare"], one["cached"]) for one in trials] == [
            ({"pca.n_components": count}, cached) for count in (1, 2)
        ]
    assert trials[0]["metrics"]["silhouette"] != trials[1]["metrics"]["silhouette"]


def test_dropped_rows_leave_ids_and_targets_aligned():
    frame = write_blobs(gaps=[0, 5, 40])
    result = run("cluster", ["drop_missing", {"select": {"where": "b < 4.6"}}], KMEANS)
    left = frame.dropna().query("b < 4.6")
    assert result["data"]["rows"] == len(left) < 87 and result["trials"][0]["metrics"]["ari"] == 1
    assert "dropped the data row(s) 1, " in " ".join(result["data"]["notes"])
    table = pd.read_csv("out/tables/clusters.csv")
    assert (
        table["id"].tolist() == left["id"].tolist() and table.groupby("kind")["cluster"].nunique().max() == 1
    )
    assert apply(Path("out"), Path("table.csv"), Path("new.csv")).rows == 90


def test_every_row_gets_its_centroids_answer_and_is_measured():
    frame = write_blobs()
    metrics = run("cluster", ["standardize", {"cluster_reduction": {"n_clusters": 12}}], KMEANS)["trials"][0][
        "metrics"
    ]
    assert metrics["ari"] == 1
    assert metrics["silhouette"] == pytest.approx(silhouette_score(scale(frame[list("abc")]), frame["kind"]))


@pytest.mark.parametrize("step", ["drop_missing", {"cluster_reduction": {"n_clusters": 9}}])
def test_no_held_out_row_is_dropped(step):
    write_blobs(gaps=range(0, 90, 9) if step == "drop_missing" else ())
    (trial,) = run("classify", [step], ["logistic_regression"])["trials"]
    assert np.sum(trial["confusion_matrix"]) == 90 and trial["metrics"]["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("task", "prepare", "words"),
    [
        ("cluster", ["tree_selection"], "learns from the classes"),
        ("outliers", [{"cluster_denoise": {"clusterer": "kmeans"}}], "would drop the very rows"),
        (
            "cluster",
            [{"select": {"where": {"sweep": ["b < 0", "b < 4.6"]}}}, "impute"],
            "drop different rows",
        ),
        ("cluster", [{"select": {"where": "b > 0", "columns": ["c", "a"]}}], "column 'a'.*missing"),
        ("cluster", ["impute", {"integrate": {"sources": ["table.csv"]}}], "must come first"),
    ],
)
def test_steps_that_would_mislead_are_refused(task, prepare, words):
    write_blobs(gaps=range(0, 90, 2))
    with pytest.raises(InputError, match=words):
        run(task, prepare, KMEANS if task == "cluster" else ["lof"])


def test_selection_on_pure_noise_scores_about_a_half():
    noise = np.random.default_rng(0).normal(size=(100, 2000))
    np.savez("noise.npz", X=noise, y=np.arange(100) % 2)
    config = {"task": "classify", "data": {"path": "noise.npz", "target": "y"}, "prepare": ["tree_selection"]}
    (trial,) = gpudm.run(config | {"models": ["logistic_regression"]})["trials"]
    kept = gpudm.preprocessing.TreeFeatureSelector().fit_transform(noise, np.arange(100) % 2)
    leaked = cross_val_score(LogisticRegression(), kept, np.arange(100) % 2).mean()
    assert abs(trial["metrics"]["accuracy"] - 0.5) < 0.1 and leaked > 0.65


def test_nested_validation_as_scikit_learns_search_within_folds():
    table, kinds = make_blobs(120, 2, centers=2, cluster_std=6, random_state=1)
    np.savez("table.npz", X=table, y=kinds)
    sizes = [1, 5, 25]
    result = gpudm.run(
        {
            "task": "classify",
            "data": {"path": "table.npz", "target": "y"},
            "prepare": [],
            "models": [{"knn": {"n_neighbors": {"sweep": sizes}}}],
            "validate": {"n_splits": 3, "nested": True},
        }
    )
    expected = []
    for train, test in cross_validation(kinds, n_splits=3, random_state=0):
        inner = list(cross_validation(kinds[train], n_splits=3, random_state=0))
        search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": sizes}, cv=inner, scoring="roc_auc")
        expected.append(search.fit(table[train], kinds[train]).score(table[test], kinds[test]))
    assert result["data"]["nested"]["metrics"]["roc_auc"] == pytest.approx(np.mean(expected))


def test_joined_files_give_the_whole_files_result():
    frame = write_blobs()
    expected = gpudm.run({"task": "cluster", "data": DATA, "models": KMEANS})["trials"][0]["metrics"]
    frame[["id", "a", "b"]].to_csv("table.csv", index=False)
    other = frame[["id", "b", "c", "kind"]].rename(columns={"id": "key"})[::-1]
    other.loc[3, "b"] = 99.0
    other.to_csv("more.csv", index=False, sep=";")
    step = {"sources": ["more.csv"], "on": "id", "rename": {"key": "id"}}
    result = run("cluster", [{"integrate": step}], KMEANS)
    assert result["trials"][0]["metrics"] == pytest.approx(expected)
    assert any("disagree 1 time(s)" in note and "r3" in note for note in result["data"]["notes"])
    assert gpudm.run("out/config.resolved.yaml", "out")["trials"][0]["cached"]


def test_each_source_has_its_own_gaps_and_dropped_columns():
    Path("table.csv").write_text("id,kind,a\nr1,x,1\nr2,y,NA\nr3,x,3\nr4,y,8\n")
    Path("more.csv").write_text("id,a,b,c\nr1,1,-99,5\nr2,2,7,6\nr3,3,9,7\n")
    more = {"path": "more.csv", "missing": [-99], "drop": ["c"]}
    data = run("cluster", [{"integrate": {"sources": [more], "on": "id"}}], KMEANS)["data"]
    assert data["features"] == 2 and data["notes"][1:] == [
        "1 of the joined rows have no match in more.csv.",
        "Column 'b': 2 missing value(s) were filled in.",
    ]
    with pytest.raises(InputError, match="`decimal` acts on the joined table"):
        run("cluster", [{"integrate": {"sources": [more | {"decimal": ","}], "on": "id"}}], KMEANS)


def test_a_degenerate_clustering_is_never_the_best():
    frame = write_blobs()
    frame.loc[0, "a"] = 1e4
    frame.to_csv("table.csv", index=False)
    result = run("cluster", [], [{"kmeans": {"n_clusters": {"sweep": [2, 4]}}}])
    lone, useful = result["trials"]
    assert lone["metrics"]["silhouette"] > useful["metrics"]["silhouette"]
    assert "all but 1" in lone["degenerate"] and result["best"] == useful["id"]
