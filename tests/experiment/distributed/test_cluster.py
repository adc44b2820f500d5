"""Runs on a real cluster of separate processes, beside the same runs in this one."""

import json
import os
import socket
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

import gpudm
from gpudm.backend import HOST, Placement
from gpudm.errors import InputError
from gpudm.experiment import runner
from gpudm.experiment.config.document import Document
from gpudm.experiment.distributed import cluster as clusters
from gpudm.experiment.distributed import local, session
from gpudm.experiment.distributed.dispatch import ClusterRun
from tests.experiment.toys import write_table

DATA = {"path": "table.csv", "target": "label"}
CONFIGS = {
    "cluster": {"models": [{"kmeans": {"n_clusters": {"sweep": [2, 3, 500]}}}, "gmm"], "seed": [0, 1]},
    "outliers": {
        "models": [{"lof": {"n_neighbors": {"sweep": [5, 9]}}}, "knn_distance", {"moody": {"mood": "crash"}}]
    },
    "classify": {"models": ["logistic_regression", "cart"], "validate": {"n_splits": 3}},
    "describe": {},
    "rules": {"data": {"path": "baskets.txt"}, "models": [{"apriori": {"min_support": 0.3}}]},
}
VARYING = ("seconds", "fit_seconds", "traceback", "cached")


def steady(result):
    trials = [{key: one[key] for key in one if key not in VARYING} for one in result["trials"]]
    return json.loads(json.dumps(result | {"trials": trials}))


def files_of(folder):
    kept = (path for part in ("trials", "arrays", "tables") for path in Path(folder, part).rglob("*.*"))
    return {
        str(path.relative_to(folder)): None if path.name == "trial.json" else path.read_bytes()
        for path in kept
    }


def witnesses(log, *settings):
    write_table()
    models = [{"witness": {"log": str(log), "number": at} | own} for at, own in enumerate(settings)]
    return {"task": "outliers", "data": DATA, "models": models}


def processes(log, what):
    return Path(log, what).read_text().split()


@pytest.mark.parametrize("task", CONFIGS)
def test_results_and_files_are_those_of_a_local_run(cluster, task):
    write_table(n=600)
    Path("baskets.txt").write_text("a,b,c\na,b\nb,c\na,c,d\n")
    config = {"task": task, "data": DATA} | CONFIGS[task]
    assert steady(gpudm.run(config, "spread", workers=2)) == steady(gpudm.run(config, "here"))
    assert files_of("spread") == files_of("here") != {}


def test_a_scheduler_is_joined_and_left_clean(cluster, address):
    write_table()
    config = {"task": "cluster", "data": DATA} | CONFIGS["cluster"]
    result = gpudm.run(config, scheduler=address)
    assert steady(result) == steady(gpudm.run(config))
    assert os.listdir() == ["table.csv"]  # noqa: PTH208
    assert max(cluster.client.run(lambda: len(session._sessions)).values()) < 2


def test_trials_run_side_by_side_and_teams_stay_together(cluster, log):
    first, second = {"team": 0, "waits_for": "team 1"}, {"team": 1, "waits_for": "team 0"}
    result = gpudm.run(witnesses(log, first, second, first, second), workers=2)
    assert [trial["warnings"] for trial in result["trials"]] == [[f"Number {n} was here."] for n in range(4)]
    assert processes(log, "team 0") == processes(log, "fit 0") == processes(log, "fit 2")
    assert processes(log, "team 1") == processes(log, "fit 1") == processes(log, "fit 3")
    assert len({*processes(log, "team 0"), *processes(log, "team 1"), str(os.getpid())}) == 3


def test_a_local_run_goes_on_in_a_cluster(cluster):
    write_table()
    config = {"task": "cluster", "data": DATA, "models": [{"kmeans": {"n_clusters": {"sweep": [2, 3]}}}]}
    gpudm.run(config | {"metrics": ["davies_bouldin"]}, "run")
    config |= {"models": [{"kmeans": {"n_clusters": {"sweep": [2, 3, 4]}}}], "metrics": ["silhouette"]}
    result = gpudm.run(config, "run", workers=2)
    assert [trial["cached"] for trial in result["trials"]] == [True, True, False]
    assert steady(result) == steady(gpudm.run(config))
    assert all(trial["cached"] for trial in gpudm.run(config, "run")["trials"])


def test_an_interrupt_keeps_a_batchs_finished_trials_and_stops_the_rest(cluster, log):
    config = witnesses(log, {"team": 0}, {"team": 0, "waits_for": "go"}, {"team": 0})

    def has_wanted_task(dask_worker):
        return any(task.state == "executing" for task in dask_worker.state.executing)

    def progress(done, *_):
        if done:
            raise KeyboardInterrupt

    with (
        pytest.raises(KeyboardInterrupt),
        runner.prepared_run(Document.open(config), "run", 2, None) as prepared,
    ):
        runner.execute(*prepared, progress=progress)
    while any(cluster.client.run(has_wanted_task).values()):
        pass
    (log / "go").touch()
    assert len(json.loads(Path("run/metrics.json").read_text())["trials"]) == 1
    assert [trial["cached"] for trial in gpudm.run(config, "run", workers=2)["trials"]] == [
        True,
        False,
        False,
    ]
    assert len(processes(log, "fit 2")) == 1


def test_fail_fast_ends_the_command(cluster, run_text, written):
    write_table()
    text = "task: outliers\ndata: {path: table.csv, target: label}\nmodels: [{moody: {mood: refuse}}]"
    outcome = run_text(text, "--workers", 2, "--fail-fast")
    assert outcome.code == 1
    assert written()["trials"][0]["error"] == "on request"


def test_workers_divide_the_memory_budget(cluster):
    write_table()
    models = [{"moody": {"size": {"sweep": [40_000_000, 60_000_000]}}}]
    result = gpudm.run(
        {"task": "outliers", "data": DATA, "models": models, "memory_limit": "100MB"}, workers=2
    )
    assert [trial["status"] for trial in result["trials"]] == ["ok", "failed"]
    assert "50 MB" in result["trials"][1]["error"]


def test_a_divided_budget_leaves_the_metrics_as_they_are(cluster, monkeypatch):
    monkeypatch.setattr("gpudm.experiment.tasks.cluster.task._MOST_PAIR_CELLS", 10)
    np.save("rows.npy", np.random.default_rng(0).normal(size=(500, 50)))  # 200 KB
    config = {"task": "cluster", "data": "rows.npy", "models": ["kmeans"], "memory_limit": "1MB"}
    alone, spread = gpudm.run(config), gpudm.run(config, workers=2)
    assert not alone["data"]["notes"] and "is streamed" in spread["data"]["notes"][0]
    assert spread["best_by"] == alone["best_by"]
    assert spread["trials"][0]["metrics"] == pytest.approx(alone["trials"][0]["metrics"], rel=1e-9)


def test_a_worker_refuses_other_data(cluster, log):
    with runner.prepared_run(Document.open(witnesses(log, {})), "run", 2, None) as prepared:
        write_table(seed=1)
        with pytest.raises(InputError, match=r"On the worker .*table\.csv holds other data"):
            runner.execute(*prepared)


def test_a_worker_with_another_version_is_refused(cluster, log, monkeypatch):
    monkeypatch.setattr(gpudm, "__version__", "99.0")
    with pytest.raises(InputError, match=r"has gpudm 0.*client has 99\.0"):
        gpudm.run(witnesses(log, {}), "run", workers=2)
    assert not Path("run").exists()


def test_a_worker_with_other_code_is_refused(cluster, log, monkeypatch):
    monkeypatch.setattr("gpudm.experiment.plan.fingerprint.SOURCE_DIGEST", "edited")
    with pytest.raises(InputError, match="has other code than the client"):
        gpudm.run(witnesses(log, {}), "run", workers=2)
    assert not Path("run/trials").exists()


def test_a_local_cluster_listens_on_loopback_alone_and_wants_its_keys(cluster):
    ours = [psutil.Process(), *(psutil.Process(one.pid) for one in cluster.local.processes)]
    listening = [one for process in ours for one in process.net_connections() if one.status == "LISTEN"]
    assert {one.laddr.ip for one in listening} == {"127.0.0.1"}
    assert all(one.startswith("tls://") for one in [cluster.address, *cluster.client.nthreads()])
    assert cluster.client.cluster.scheduler.http_application.applications == []


def test_an_unreachable_scheduler_is_named(cli, monkeypatch):
    assert clusters.CONNECT_SECONDS <= 10
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.3)
    write_table()
    Path("job.yaml").write_text("task: cluster\ndata: table.csv\nmodels: [kmeans]")
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    outcome = cli("run", "job.yaml", "--scheduler", address)
    assert outcome.code == 2
    assert f"No Dask scheduler answers at {address}" in outcome.err
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"workers": 0}, "workers"),
        ({"scheduler": " "}, "its address"),
        ({"workers": 1, "scheduler": ""}, "either"),
    ],
)
def test_bad_options(options, words):
    np.save("rows.npy", np.eye(9))
    with pytest.raises(InputError, match=words):
        gpudm.run({"task": "cluster", "data": "rows.npy", "models": ["kmeans"]}, **options)


def test_each_card_gets_one_worker_and_threads_are_divided(monkeypatch):
    monkeypatch.setattr(local, "count_gpus", lambda _: (2, ""))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")
    monkeypatch.setenv("GPUDM_THREADS", "12")

    def settings(*arguments):
        found = local.worker_settings(*arguments)
        return [(one.get("CUDA_VISIBLE_DEVICES"), one["GPUDM_THREADS"]) for one in found]

    assert settings(4, Placement("torch", "cuda:0"), True) == [("3", "6"), ("5", "6")]
    assert settings(3, Placement("torch", "cuda:1"), False) == settings(3, HOST, True) == [(None, "4")] * 3


def test_a_killed_worker_costs_no_results(cluster, log, monkeypatch):
    # A slow client, so that the first trial's news still waits when its worker dies.
    monkeypatch.setattr("gpudm.experiment.distributed.dispatch.POLL_SECONDS", 1.0)
    config = witnesses(log, {"team": 0}, {"team": 0, "deaths": 1}, {}, {})
    result = gpudm.run(config, "run", workers=2)
    assert len(set(processes(log, "fit 1"))) == 2
    assert steady(result) == steady(gpudm.run(config, "here"))
    assert files_of("run") == files_of("here")


def test_a_trial_that_kills_every_worker_fails_alone(cluster, log, monkeypatch):
    monkeypatch.setattr(cluster.client.cluster.scheduler, "allowed_failures", 0)
    result = gpudm.run(witnesses(log, {"deaths": 99}), "run", workers=2)
    assert "Each worker that ran it ended" in result["trials"][0]["error"]


def test_workers_that_die_after_their_last_news_are_not_waited_for(cluster, log, monkeypatch):
    conclude = ClusterRun._on_done

    def after_their_death(self, future, job):
        for pid in cluster.client.run(os.getpid).values():
            psutil.Process(pid).kill()
        while future.done() or cluster.client.nthreads():
            time.sleep(0.01)
        future.result = partial(future.result, timeout=5)  # to fail instead of hanging
        conclude(self, future, job)

    monkeypatch.setattr(ClusterRun, "_on_done", after_their_death)
    (trial,) = gpudm.run(witnesses(log, {}), "run", workers=2)["trials"]
    assert "Number 0 was here." in trial["warnings"]
    assert len(processes(log, "fit 0")) == 1
