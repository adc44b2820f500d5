import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_wine
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import StandardScaler, scale

import gpudm
from gpudm.cluster import KMeans
from gpudm.core.registry import METHODS, METRICS
from gpudm.kernels.dispatch import use_body
from tests.experiment.toys import write_table


def test_a_cluster_run_gives_the_peers_metrics_in_the_documented_shape(written):
    models = [{"kmeans": {"n_clusters": {"sweep": [2, 3, 6]}}}]
    config = {"task": "cluster", "data": {"builtin": "wine", "target": "target"}, "models": models, "seed": 4}
    result = gpudm.run(config | {"device": "cpu"}, "run")
    assert result == written("run")
    assert (result["format"], result["data"]["rows"], result["data"]["features"]) == (2, 178, 13)
    wine = load_wine()
    table = scale(wine.data)
    for trial in result["trials"]:
        labels = KMeans(**trial["params"]).fit(table).labels_
        assert trial["params"]["random_state"] == 4
        assert (trial["status"], trial["cached"], trial["backend"]) == ("ok", False, "numpy")
        expected = {
            "silhouette": metrics.silhouette_score(table, labels),
            "davies_bouldin": metrics.davies_bouldin_score(table, labels),
            "nmi": metrics.normalized_mutual_info_score(wine.target, labels),
        }
        assert {name: trial["metrics"][name] for name in expected} == pytest.approx(expected)
    assert result["best"] == result["trials"][1]["id"]


def test_an_outlier_run_gives_the_peers_auc():
    frame = write_table()
    config = {"task": "outliers", "data": {"path": "table.csv", "target": "label"}, "models": ["lof"]}
    trial = gpudm.run(config)["trials"][0]
    scores = -LocalOutlierFactor().fit(scale(frame[["a", "b", "c"]])).negative_outlier_factor_
    assert trial["metrics"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(frame.label == "yes", scores))
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("task", "model"),
    [
        ("cluster", "kmeans: {n_clusters"),
        ("outliers", "knn_distance: {n_neighbors"),
        ("classify", "knn: {n_neighbors"),
    ],
)
def test_a_run_gives_the_same_metrics_on_every_backend(run_text, written, monkeypatch, engine, task, model):
    write_table()
    write_table("other.csv", n=60, seed=1)
    data = "[{path: table.csv, target: label}, {path: other.csv, target: label}]"
    job = f"task: {task}\ndata: {data}\nmodels:\n- {model}: {{sweep: [3, 4]}}}}"
    with use_body("portable"):
        run_text(job, "--device", "cpu", "--out", "host")
    monkeypatch.setattr("gpudm.experiment.config.resolve.choose_placement", lambda *_: (engine.place, ""))
    outcome = run_text(job)
    assert outcome.code == 0, outcome.out
    for trial, on_host in zip(written()["trials"], written("host")["trials"], strict=True):
        assert (trial["backend"], trial["warnings"]) == (engine.place.backend, on_host["warnings"])
        assert trial["metrics"] == pytest.approx(on_host["metrics"])


def test_an_undefined_metric_is_null_with_its_reason(run_text, written):
    run_text("task: cluster\ndata: {builtin: iris}\nmodels: [{kmeans: {n_clusters: {sweep: [1, 2, 3]}}}]")
    alone, two, _ = written()["trials"]
    assert (alone["status"], alone["metrics"]["silhouette"]) == ("ok", None)
    assert any("silhouette is undefined" in text for text in alone["warnings"])
    assert written()["best"] == two["id"]


@pytest.mark.usefixtures("calls")
def test_a_models_own_figure_is_reported_where_it_has_one():
    models = ["kmeans", {"halves": {"cost": {"sweep": [5.0, 2.0]}}}]
    config = {"task": "cluster", "data": {"builtin": "iris"}, "models": models}
    assert [trial["metrics"].get("bic", "absent") for trial in gpudm.run(config)["trials"]] == [
        "absent",
        155,
        152,
    ]
    asked = gpudm.run(config | {"metrics": ["bic"]})
    assert asked["trials"][0]["metrics"]["bic"] is None
    assert asked["best"] == asked["trials"][2]["id"]


def test_several_data_sets_and_seeds(run_text, written):
    outcome = run_text(
        "task: cluster\ndata: [{builtin: iris}, {builtin: wine}]\nseed: [0, 1, 2]\n"
        "models: [{kmeans: {n_clusters: {sweep: [2, 3, 7]}}}]\nmetrics: [silhouette]"
    )
    result = written()
    trials = {trial["id"]: trial for trial in result["trials"]}
    assert (len(trials), len(result["across_seeds"]), result["best"]) == (18, 6, None)
    for summary in result["across_seeds"]:
        members = [trials[identifier] for identifier in summary["trials"]]
        assert [member["params"]["random_state"] for member in members] == [0, 1, 2]
        values = [member["metrics"]["silhouette"] for member in members]
        found = summary["metrics"]["silhouette"], summary["metrics_std"]["silhouette"]
        assert found == pytest.approx((np.mean(values), np.std(values)))
    best = [trials[data["best"]] for data in result["datasets"]]
    assert [(trial["data"], trial["params"]["n_clusters"]) for trial in best] == [("iris", 2), ("wine", 3)]
    assert "±" in outcome.out


def test_users_text_is_not_terminal_markup(run_text):
    write_table("[bold]t.csv", classes=("[/red]", ":smile:"))
    outcome = run_text("task: outliers\ndata: {path: '[bold]t.csv', target: label}\nmodels: [lof]")
    assert "[bold]t.csv" in outcome.out and ":smile:" in outcome.out


@pytest.mark.parametrize(
    ("task", "model", "column"),
    [("outliers", "lof", "score"), ("cluster", "kmeans", "cluster"), ("classify", "knn", "prediction")],
)
def test_a_runs_best_model_applies_to_new_rows(run_text, cli, task, model, column):
    old, new = write_table(), write_table("new.csv", n=30, seed=1)
    assert run_text(f"task: {task}\ndata: {{path: table.csv, target: label}}\nmodels: [{model}]").code == 0
    outcome = cli("apply", "results/job", "new.csv", "--out", "answers.csv")
    assert outcome.code == 0, outcome.err
    direct = METHODS[model].estimator(**({"random_state": 0} if model == "kmeans" else {}))
    scaler = StandardScaler().fit(old[["a", "b", "c"]])
    direct.fit(scaler.transform(old[["a", "b", "c"]]), old.label.to_numpy(str))
    answer = direct.decision_function if column == "score" else direct.predict
    expected = answer(scaler.transform(new[["a", "b", "c"]])).tolist()
    assert pd.read_csv("answers.csv")[column].tolist() == pytest.approx(expected)


@pytest.mark.usefixtures("calls")
def test_check_names_a_method_that_cannot_score_new_rows(run_text):
    outcome = run_text("task: cluster\ndata: {builtin: iris}\nmodels: [halves, kmeans]", command="check")
    assert "will refuse halves" in outcome.out and "will refuse kmeans" not in outcome.out


def test_list_names_everything_registered(cli):
    entries = json.loads(cli("list", "--json").out)
    assert {entry["name"] for entry in entries} == {*METHODS, *METRICS}
    table = cli("list").out
    for entry in entries:
        assert entry["summary"] and entry["name"] in table
        assert entry["python"] in cli("list", entry["name"]).out
    assert "n_neighbors" in cli("list", "lof").out
    assert cli("list", "lfo").code == 2


def test_doctor_names_the_device_that_auto_takes(cli):
    outcome = cli("doctor")
    assert outcome.code == 0
    assert "device: auto" in outcome.out and gpudm.__version__ in outcome.out


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpudm", "--help"]
    done = subprocess.run(
        command, capture_output=True, text=True, check=True, cwd=Path(gpudm.__file__).parents[1]
    )
    assert "check" in done.stdout
    assert "numpy" not in done.stderr


def test_cover_through_lof(reference_data):
    data = {"path": reference_data / "outliers/cover.npz", "target": "y"}
    result = gpudm.run({"task": "outliers", "data": data, "models": ["lof"]})
    assert result["data"]["rows"] == 286_048
    assert result["trials"][0]["metrics"]["roc_auc"] == pytest.approx(0.521217, abs=1e-5)  # scikit-learn's


def test_cover_through_kmeans(reference_data):
    path = reference_data / "outliers/cover.npz"
    trial = gpudm.run({"task": "cluster", "data": {"path": path, "target": "y"}, "models": ["kmeans"]})[
        "trials"
    ][0]
    with np.load(path) as arrays:
        table, truth = scale(arrays["X"].astype(float)), arrays["y"].ravel()
    labels = KMeans(**trial["params"]).fit(table).labels_
    values = trial["metrics"]
    assert values["nmi"] == pytest.approx(metrics.normalized_mutual_info_score(truth, labels), abs=1e-5)
    assert values["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(table, labels), abs=1e-4)
    sampled = metrics.silhouette_score(table, labels, sample_size=4000, random_state=0)
    assert values["sampled_silhouette"] == pytest.approx(sampled, abs=0.01)
