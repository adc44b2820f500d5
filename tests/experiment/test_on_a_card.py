"""Whole runs and `apply` with --device cuda, against the same on the CPU.

On the stand-ins all is as on a card, except that Numba does the arithmetic of the Triton bodies.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
import yaml

import gpudm
from gpudm.backend import memory
from gpudm.classify import LogisticRegression
from gpudm.cluster import KMeans
from gpudm.core import workload
from gpudm.errors import DeviceLostError
from gpudm.experiment.apply.device import placement_for
from gpudm.experiment.config.document import Document
from gpudm.experiment.plan.device import read_and_place, resolve_for_reading
from gpudm.experiment.plan.folds import Folds
from gpudm.kernels import dispatch
from tests.support.engines import ON_CUDA
from tests.support.stand_ins import torch_on_card

CONFIGS = Path(__file__).parents[2] / "configs"
MAIN_JOB = {
    "cluster": {"models": [{"kmeans": {"n_clusters": 7}}], "metrics": ["davies_bouldin", "nmi"]},
    "outliers": {"models": [{"lof": {"n_neighbors": 20}}], "metrics": ["roc_auc", "average_precision"]},
}

only_on_stand_ins = pytest.mark.skipif(ON_CUDA, reason="it needs a card that does as it is told")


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


def test_a_small_job_says_why_it_stays_on_the_cpu_and_imports_no_gpu_library():
    write_csv("table.csv", *generated(500))
    Path("job.yaml").write_text("{task: cluster, data: table.csv, models: [kmeans]}", encoding="utf-8")
    program = """
import sys, numpy, gpudm, gpudm.backend.devices
from gpudm.experiment.apply.answering import apply
gpudm.backend.devices.driver_version = lambda: "a driver"
print(gpudm.run("job.yaml", "run")["device_note"])
apply("run", "table.csv", "answers.csv")
gpudm.cluster.KMeans(2, device="auto").fit(numpy.eye(9))
print(sorted({"torch", "triton", "cupy"} & set(sys.modules)))
"""
    note, imported = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert "the CPU should finish this job within" in note
    assert imported == "[]"


@pytest.mark.parametrize(
    ("job", "device"),
    [
        ({"task": "cluster", "models": ["kmeans"], "metrics": ["davies_bouldin"]}, "cpu"),
        ({"task": "cluster", "models": ["kmeans"], "metrics": ["silhouette"]}, "cuda:0"),
        ({"task": "cluster", "models": ["kmeans"], "metrics": ["nmi"], "seed": list(range(200))}, "cuda:0"),
        ({"task": "cluster", "models": [{"kmeans": {"n_clusters": 4096}}], "metrics": ["nmi"]}, "cuda:0"),
        ({"task": "cluster", "models": [{"gmm": {"n_components": 8}}], "metrics": ["nmi"]}, "cpu"),
        ({"task": "cluster", "models": [{"gmm": {"n_components": 2048}}], "metrics": ["nmi"]}, "cuda:0"),
        ({"task": "cluster", "prepare": ["umap"], "models": ["kmeans"], "metrics": ["nmi"]}, "cuda:0"),
        ({"task": "outliers", "models": ["autoencoder"]}, "cpu"),
        ({"task": "outliers", "models": [{"autoencoder": {"epoch_num": 500}}]}, "cuda:0"),
        ({"task": "outliers", "models": ["zscore"]}, "cpu"),
        ({"task": "outliers", "models": ["lof"]}, "cuda:0"),
        ({"task": "classify", "models": ["random_forest", "logistic_regression"]}, "cpu"),
        ({"task": "classify", "models": ["svm"]}, "cuda:0"),
    ],
    ids=str,
)
def test_auto_weighs_the_methods_metrics_and_repeats(card, monkeypatch, job, device):
    monkeypatch.setattr(workload, "thread_count", lambda: 2)
    table, labels = generated(200_000)
    np.savez("table.npz", X=table[:, :3].astype(np.float32), y=labels)
    document = Document.open(job | {"data": {"path": "table.npz", "target": "y"}})
    config, _ = read_and_place(resolve_for_reading(document))
    assert (config.place.device, bool(config.why_no_gpu)) == (device, device == "cpu")


def test_auto_keeps_a_search_of_baskets_that_no_card_would_serve(card):
    baskets = "".join(f"a{at % 3000},b{at % 7}\n" for at in range(100_000))
    Path("baskets.txt").write_text(baskets, encoding="utf-8")
    document = Document.open(
        {"task": "rules", "data": {"path": "baskets.txt", "layout": "lines"}, "models": ["apriori"]}
    )
    assert read_and_place(resolve_for_reading(document))[0].place.device == "cpu"


@only_on_stand_ins
def test_a_job_that_moves_to_a_smaller_card_is_streamed_there(card, monkeypatch):
    monkeypatch.setattr(workload, "_CELL_SECONDS", 1.0)
    monkeypatch.setattr(torch_on_card.torch.cuda.get_device_properties(0), "total_memory", 4 << 20)
    memory.capacity.cache_clear()
    np.save("table.npy", generated(20_000)[0])
    result = gpudm.run(
        {"task": "cluster", "data": "table.npy", "models": ["kmeans"], "metrics": ["davies_bouldin"]}, "run"
    )
    assert [(trial["device"], trial["status"]) for trial in result["trials"]] == [("cuda:0", "ok")]
    assert "streamed" in json.dumps(result["data"])
    (best,) = (trial["id"] for trial in result["trials"])
    assert placement_for(Path("run"), best, Path("table.npy"), "auto", "auto").is_gpu


def sweep_on(card):
    np.save("table.npy", generated(300)[0])
    job = {"task": "cluster", "data": "table.npy", "device": "cuda", "backend": card.backend}
    models = [{"kmeans": {"n_clusters": {"sweep": [2, 3, 4]}}}]
    Path("job.yaml").write_text(yaml.safe_dump(job | {"models": models, "metrics": ["davies_bouldin"]}))
    return "job.yaml"


@only_on_stand_ins
def test_the_retry_after_memory_runs_out_frees_both_pools(card, cli, monkeypatch):
    fit, pools = KMeans.fit, 2 if card.backend == "cupy" else 1

    def fit_once_pools_are_free(model, table):
        if torch_on_card.state.pool_releases < pools:
            raise RuntimeError("CUDA out of memory.")
        return fit(model, table)

    monkeypatch.setattr(KMeans, "fit", fit_once_pools_are_free)
    first, *_ = gpudm.run(sweep_on(card))["trials"]
    assert first["warnings"] == ["Memory ran out on cuda:0; it then ran with 1/4 of the budget."]


@only_on_stand_ins
def test_a_dead_context_ends_the_run_which_then_resumes(card, cli, written, monkeypatch):
    fit, started = KMeans.fit, []

    def fit_and_break_the_second(model, table):
        started.append(model.n_clusters)
        torch_on_card.state.is_dead = len(started) == 2
        return fit(model, table)

    monkeypatch.setattr(KMeans, "fit", fit_and_break_the_second)
    outcome = cli("run", sweep_on(card))
    assert outcome.code == 1
    assert "cuda:0 failed during kmeans n_clusters=3" in outcome.err
    assert (started, written()["complete"]) == ([2, 3], False)
    torch_on_card.state.is_dead = False
    assert cli("run", "job.yaml").code == 0
    assert started == [2, 3, 3, 4]


@only_on_stand_ins
def test_a_context_that_dies_in_a_folds_preparation_ends_the_run(card, monkeypatch):
    prepared = Folds.prepared

    def prepare_on_a_dead_card(*given):
        torch_on_card.state.is_dead = True
        yield from prepared(*given)

    monkeypatch.setattr(Folds, "prepared", prepare_on_a_dead_card)
    write_csv("table.csv", *generated(100))
    job = {"task": "classify", "data": {"path": "table.csv", "target": "y"}, "models": ["naive_bayes"]}
    with pytest.raises(DeviceLostError, match="preparation of a fold"):
        gpudm.run(job | {"device": "cuda", "backend": card.backend})
