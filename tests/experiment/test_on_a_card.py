"""Whole runs and `apply` with --device cuda, against the same on the CPU.

On the stand-ins all is as on a card, except that Numba does the arithmetic of the Triton bodies.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
import yaml

from gpudm.classify import LogisticRegression
from gpudm.kernels import dispatch

CONFIGS = Path(__file__).parents[2] / "configs"
MAIN_JOB = {
    "cluster": {"models": [{"kmeans": {"n_clusters": 7}}], "metrics": ["davies_bouldin", "nmi"]},
    "outliers": {"models": [{"lof": {"n_neighbors": 20}}], "metrics": ["roc_auc", "average_precision"]},
}


@pytest.fixture
def tuned_kernels(monkeypatch):
    """The kernels whose Triton bodies were asked for."""
    asked, tuned_fault = set(), dispatch.tuned_fault
    monkeypatch.setattr(dispatch, "tuned_fault", lambda *given: asked.add(given[0]) or tuned_fault(*given))
    return asked


def on_card_and_cpu(card):
    return {"card": ["--device", "cuda", "--backend", card.backend], "cpu": ["--device", "cpu"]}.items()


def check_run(card, cli, config, tolerance=1e-5):
    if isinstance(config, dict):
        Path("job.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
        config = "job.yaml"
    trials = {}
    for name, options in on_card_and_cpu(card):
        outcome = cli("run", config, "--out", name, *options)
        assert outcome.code == 0, outcome.out + outcome.err
        trials[name] = json.loads(Path(name, "metrics.json").read_bytes())["trials"]
    for found, wanted in zip(trials["card"], trials["cpu"], strict=True):
        assert (found["backend"], found["device"], found["status"]) == (card.backend, "cuda:0", "ok")
        assert found["metrics"] == pytest.approx(wanted["metrics"], rel=tolerance)
        assert found["warnings"] == wanted["warnings"]


def check_apply(card, cli, data):
    """Each model on each device."""
    answers = []
    for run in ("cpu", "card"):
        for name, options in on_card_and_cpu(card):
            outcome = cli("apply", run, data, "--out", f"{run}-on-{name}.csv", *options)
            assert outcome.code == 0, outcome.out + outcome.err
            answers.append(pd.read_csv(f"{run}-on-{name}.csv"))
    for found in answers[1:]:
        pd.testing.assert_frame_equal(found, answers[0], rtol=1e-5, atol=1e-7)


def write_csv(path, table, labels):
    pyarrow.csv.write_csv(pa.table({f"x{at}": one for at, one in enumerate(table.T)} | {"y": labels}), path)


def check_main_job(card, cli, tuned_kernels, task, data):
    check_run(card, cli, {"task": task, "data": {"path": str(data), "target": "y"}, **MAIN_JOB[task]})
    assert ("nearest_centre" if task == "cluster" else "k_nearest") in tuned_kernels


def generated(n=3000):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(n, 10)) + 4 * rng.normal(size=(7, 10))[np.arange(n) % 7] + 1000
    is_outlier = rng.random(n) < 0.05
    return table + 2 * is_outlier[:, None] * rng.normal(size=(n, 10)), is_outlier.astype(int)


@pytest.mark.parametrize("kind", ["npz", "csv"])
@pytest.mark.parametrize("task", MAIN_JOB)
def test_the_main_job_on_a_generated_table(card, cli, tuned_kernels, task, kind):
    table, labels = generated()
    np.savez("table.npz", X=table.astype(np.float32), y=labels)
    write_csv("table.csv", table, labels)
    check_main_job(card, cli, tuned_kernels, task, f"table.{kind}")
    check_apply(card, cli, f"table.{kind}")


@pytest.mark.parametrize("kind", ["npz", "csv"])
@pytest.mark.parametrize("task", MAIN_JOB)
def test_the_main_job_on_all_of_cover(card, cli, tuned_kernels, reference_data, task, kind):
    path = reference_data / "outliers/cover.npz"
    if kind == "csv":
        with np.load(path) as arrays:
            write_csv(path := "cover.csv", arrays["X"], arrays["y"].ravel())
    check_main_job(card, cli, tuned_kernels, task, path)


@pytest.mark.parametrize(
    "name", ["gmm_iris", "kmeans_digits", "logistic_regression_breast_cancer", "describe_wine", "rules_shop"]
)
def test_example_configs(card, cli, name):
    check_run(card, cli, CONFIGS / f"{name}.yaml")


def test_a_table_larger_than_the_budget_is_streamed(card, cli):
    np.save("table.npy", generated(20_000)[0])
    job = {"task": "cluster", "data": "table.npy", "memory_limit": "2MB", "metrics": ["davies_bouldin"]}
    check_run(card, cli, job | {"models": [{"kmeans": {"n_clusters": 7}}]})


def test_a_saved_ensembles_members_answer_on_the_card(card, cli, monkeypatch):
    write_csv("table.csv", *generated(300))
    models = [{"voting": {"estimators": ["logistic_regression", "svm", "cart"]}}]
    check_run(card, cli, {"task": "classify", "data": {"path": "table.csv", "target": "y"}, "models": models})
    places, scores = [], LogisticRegression._class_scores
    monkeypatch.setattr(
        LogisticRegression,
        "_class_scores",
        lambda model, rows: places.append(rows.place) or scores(model, rows),
    )
    check_apply(card, cli, "table.csv")
    assert [place.is_gpu for place in places[:1] + places[-1:]] == [True, False]
    assert sum(place.is_gpu for place in places) == len(places) / 2
