"""tables/ and leaderboard.csv, against pandas, SciPy and scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata
from sklearn import metrics

from gpudm.cluster import KMeans
from gpudm.experiment.store import finished
from gpudm.experiment.tasks._curves import curves_of
from gpudm.report.run import FACTS

pytestmark = pytest.mark.filterwarnings("error::gpudm.errors.GpudmWarning")
KMEANS = {"kmeans": {"n_clusters": {"sweep": [2, 3, 4]}}}
UNLABELLED = {"path": "shop.csv", "id": "code", "drop": "left"}


def saved(trial, name):
    return np.load(f"run/trials/{trial}/{name}.npy")


def test_clusters_are_the_users_rows_and_profiles_are_in_their_units(run, shop, table):
    shop.loc[::7, "age"] = np.nan
    shop["income"] += 1e12
    shop.to_csv("shop.csv", index=False)
    result = run("cluster", KMEANS)
    clusters, profiles = table("clusters"), table("cluster_profiles")
    assert list(clusters)[:3] == ["row", "code", "cluster"]
    pd.testing.assert_frame_equal(clusters[list(shop)], shop)
    assert_array_equal(clusters.cluster, saved(result["best"], "labels"))
    groups = clusters.groupby("cluster")
    assert_array_equal(profiles["size"], groups.size())
    assert_allclose(profiles[["mean income", "mean age"]], groups[["income", "age"]].mean(), rtol=1e-12)
    regions = groups.region.agg(lambda own: own.mode()[0]).tolist()
    assert profiles["commonest region"].tolist() == regions
    for region, text in zip(regions, profiles.set_apart_by, strict=True):
        assert text.startswith(f"region = {region} in 100.0% (all: 33.3%)")


def test_a_date_is_told_as_a_date(run, shop, table):
    shop.assign(joined=[f"20{10 + 5 * (row % 3)}-03-{1 + row % 2 * 2:02}" for row in shop.index]).to_csv(
        "shop.csv", index=False
    )
    run("cluster", KMEANS)
    assert sorted(table("cluster_profiles")["mean joined"]) == ["2010-03-02", "2015-03-02", "2020-03-02"]


def test_a_users_column_keeps_its_name(run, shop, table):
    shop.rename(columns={"age": "Cluster", "income": "row"}).to_csv("shop.csv", index=False)
    run("cluster", KMEANS)
    assert list(table("clusters"))[:5] == ["gpudm_row", "code", "gpudm_cluster", "row", "Cluster"]


def test_a_very_large_table_gives_ids_answers_and_target(run, table, page, monkeypatch):
    monkeypatch.setattr(finished, "MOST_CELLS", 100)
    run("cluster", KMEANS)
    assert list(table("clusters")) == ["row", "code", "cluster", "left"]
    assert "its columns are not copied" in page().text


def test_without_labels_the_first_orders_and_each_model_counts_once_in_the_mean_rank(run, table):
    result = run("outliers", {"lof": {"n_neighbors": {"sweep": [5, 10, 20]}}}, "odin", data=UNLABELLED)
    ranks = [rankdata(-saved(trial["id"], "scores")) for trial in result["trials"]]
    expected = (np.mean(ranks[:3], axis=0) + ranks[3]) / 2
    outliers = table("outliers")
    assert_allclose(outliers.mean_rank, expected[outliers.row - 1], atol=0.051)
    assert_array_equal(outliers.odin_rank, ranks[3][outliers.row - 1])
    assert result["best"] == result["trials"][0]["id"]
    assert_allclose(outliers.score, np.sort(saved(result["best"], "scores"))[::-1])
    assert_array_equal(outliers.flagged, saved(result["best"], "flags")[outliers.row - 1])


def test_with_labels_the_best_trial_orders(run, table):
    result = run("outliers", "lof", "knn_distance")
    outliers = table("outliers")
    assert_allclose(outliers.score, np.sort(saved(result["best"], "scores"))[::-1])
    assert_array_equal(outliers.flagged, saved(result["best"], "flags")[outliers.row - 1])


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("age", 140, "age = 140 (similar rows: 6"),
        ("age", 30, "age = 30 with "),  # usual, but not in its group
        ("region", "abroad", "region = abroad (similar rows: north)"),
    ],
)
def test_the_column_that_makes_a_row_unusual_is_named(run, shop, table, column, value, reason):
    shop.loc[42, column] = value
    shop.to_csv("shop.csv", index=False)
    run("outliers", "knn_distance", data=UNLABELLED)
    first = table("outliers").iloc[0]
    assert first.code == "00042" and reason in first.unusual_in and ";" not in first.unusual_in


def test_out_of_fold_predictions_give_the_runs_figures(run, table):
    best = run("classify", "logistic_regression")["trials"][0]
    rows = table("predictions")
    assert metrics.confusion_matrix(rows.left, rows.prediction).tolist() == best["confusion_matrix"]
    assert_array_equal(rows.correct, rows.left == rows.prediction)
    assert_array_equal(rows["probability yes"] > 0.5, rows.prediction == "yes")


def test_a_holdout_and_a_test_file_give_their_own_rows(run, shop, table):
    shop[::-4].to_csv("later.csv", index=False)
    data = {"path": "shop.csv", "id": "code", "target": "left", "test": "later.csv"}
    best = run("classify", "knn", data=data, validate="holdout")["trials"][0]
    held_out, test = table("predictions"), table("test_predictions")
    assert len(held_out) < 75 and held_out.code.tolist() == shop.code[held_out.row - 1].tolist()
    assert held_out.correct.mean() == best["metrics"]["accuracy"]
    assert test.code.tolist() == shop.code[::-4].tolist()
    assert (test.prediction == test.left).mean() == best["test_metrics"]["accuracy"]


def test_findings_get_row_numbers_and_ids(run, table, monkeypatch):
    findings = {"odd": {"row": np.array([7, 2]), "why": np.array(["a", "b"], object)}}
    monkeypatch.setattr(KMeans, "findings", lambda _: findings)
    run("cluster", KMEANS)
    assert table("odd").to_dict("list") == {"row": [8, 3], "code": ["00007", "00002"], "why": ["a", "b"]}


@pytest.mark.parametrize(("metric", "sign"), [("silhouette", -1), ("davies_bouldin", 1)])
def test_the_leaderboard_runs_from_best_to_degenerate_to_failed(run, metric, sign):
    result = run("cluster", {"kmeans": {"n_clusters": {"sweep": [999, 149, 2, 3, 4]}}}, metrics=[metric])
    board = pd.read_csv("run/leaderboard.csv")
    assert board.trial[board.best].tolist() == [result["best"]] == [board.trial[0]]
    assert (sign * board[metric][:3]).is_monotonic_increasing
    assert board.param_n_clusters[3:].tolist() == [149, 999] and board["rank"][3:].isna().all()


def test_several_data_sets_get_a_folder_each(run, page):
    run("cluster", KMEANS, data=[UNLABELLED, {"builtin": "iris"}])
    lengths = [len(pd.read_csv(path)) for path in sorted(Path("run/tables").glob("data-*/cluster_pro*"))]
    assert lengths == [3, 2]
    assert [name.strip() for name in page().by_tag["h1"]] == [
        f"The 150 rows fall into {k} groups." for k in lengths
    ]


def test_thinned_curves_keep_their_area():
    rng = np.random.default_rng(0)
    truth = rng.random(100_000) < 0.05
    scores = rng.normal(size=len(truth)) + 2 * truth
    curves = curves_of(truth, scores)
    recall, precision = curves["pr"]
    assert len(recall) < 5000
    assert metrics.auc(*curves["roc"]) == pytest.approx(metrics.roc_auc_score(truth, scores), abs=1e-3)
    area = -np.sum(np.diff(recall) * precision[:-1])
    assert area == pytest.approx(metrics.average_precision_score(truth, scores), abs=2e-3)


def test_the_view_of_the_clusters_is_not_swamped_by_rare_categories(run, shop):
    shop.assign(town=[f"town {row % 29}" for row in range(150)]).to_csv("shop.csv", index=False)
    run("cluster", {"kmeans": {"n_clusters": 3}})
    (facts,) = json.loads(Path("run", FACTS).read_text())["by_data"].values()
    points = np.column_stack([pd.get_dummies(shop["region"]), np.eye(29)[np.arange(150) % 29]])
    amounts = shop[["income", "age"]]
    points = np.hstack([points - points.mean(axis=0), (amounts - amounts.mean()) / amounts.std(ddof=0)])
    lengths = np.linalg.svd(points, compute_uv=False)
    assert f"{lengths[0] ** 2 / (lengths**2).sum():.0%} of" in facts["view"]["axes"][0]


@pytest.mark.parametrize(("groups", "axis"), [(3, "component 1"), (30, "UMAP 1")])
def test_the_view_is_a_map_only_where_two_components_mix_the_clusters(run, groups, axis):
    rng, truth = np.random.default_rng(0), np.arange(600) % groups
    rows = rng.normal(size=(600, 40)) + 2 * rng.normal(size=(groups, 40))[truth]
    pd.DataFrame(rows).add_prefix("x").to_csv("shop.csv", index=False)
    run("cluster", "hdbscan", data={"path": "shop.csv"})
    (facts,) = json.loads(Path("run", FACTS).read_text())["by_data"].values()
    assert facts["view"]["axes"][0].startswith(axis)
    assert metrics.silhouette_score(np.transpose(facts["view"]["xy"]), truth) > 0.7


@pytest.mark.figures
def test_a_dendrogram_numbers_its_rows_as_the_tables_do(run, page):
    Path("few.csv").write_text("x\n" + "0.5\n" * 8 + "0.25\n1.5\n")
    run("cluster", "agnes", data={"path": "few.csv"})
    assert {"10", "row, or (number of rows)"} <= set(page().by_tag["text"])
