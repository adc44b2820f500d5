import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gpudm
from gpudm.cluster import KMeans
from tests.experiment.toys import write_table

ROOT = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")


def job(*moods, more=""):
    write_table()
    models = [{"moody": {"mood": mood, "size": size}} for size, mood in enumerate(moods)]
    return f"task: outliers\ndata: {{path: table.csv, target: label}}\nmodels: {json.dumps(models)}\n{more}"


def statuses(result):
    return [trial["status"] for trial in result["trials"]]


def test_a_failure_is_recorded_the_others_go_on_and_only_it_is_tried_again(run_text, written, calls):
    text = job("fine", "crash", "refuse", "fine")
    outcome = run_text(text)
    assert outcome.code == 1 and "ZeroDivisionError: on request" in outcome.out
    assert statuses(written()) == ["ok", "failed", "failed", "ok"]
    assert "_fit_scores" in written()["trials"][1]["traceback"]
    calls.clear()
    assert run_text(text).code == 1
    assert calls == [("crash", 1), ("refuse", 2)]


def test_fail_fast_stops_and_keeps_what_finished(run_text, written, calls):
    outcome = run_text(job("fine", "crash", "fine"), "--fail-fast")
    assert (outcome.code, len(calls), written()["complete"]) == (1, 2, False)
    assert statuses(written()) == ["ok", "failed"] and "1 trial(s) were not run" in outcome.out


@pytest.mark.parametrize(
    ("task", "model"), [("outliers", "lof: {n_neighbors"), ("cluster", "kmeans: {n_clusters")]
)
def test_a_value_too_large_for_the_table_fails_alone(run_text, written, task, model):
    outcome = run_text(f"task: {task}\ndata: {{builtin: iris}}\nmodels:\n- {model}: {{sweep: [3, 999, 5]}}}}")
    assert outcome.code == 1 and statuses(written()) == ["ok", "failed", "ok"]


def test_running_out_of_memory_retries_with_smaller_tiles(run_text, written, calls):
    run_text(job("greedy", "hopeless", more="memory_limit: 1GB"))
    greedy, hopeless = written()["trials"]
    assert greedy["status"] == "ok" and "1/16 of the budget" in greedy["warnings"][0]
    assert hopeless["status"] == "failed" and "also with smaller tiles" in hopeless["error"]
    assert [mood for mood, _ in calls] == ["greedy"] * 3 + ["hopeless"] * 4


def test_a_trial_beyond_the_budget_is_refused_before_it_starts(run_text, written, calls):
    run_text(job("fine", "fine", more="memory_limit: 2GB"), "--set", "models.1.moody.size=3000000000")
    assert calls == [("fine", 0)]
    assert "would take 3 GB" in (error := written()["trials"][1]["error"]) and "is 2 GB" in error


@pytest.mark.usefixtures("calls")
def test_ctrl_c_keeps_what_finished(run_text, written):
    outcome = run_text(job("fine", "interrupt", "fine"))
    assert outcome.code == 130 and "Stopped" in outcome.err
    assert (statuses(written()), written()["complete"]) == (["ok"], False)
    run_text(job("fine", "fine", "fine"))
    assert [trial["cached"] for trial in written()["trials"]] == [True, False, False]


def test_fits_that_wait_for_their_silhouette_are_kept_and_get_the_same_bits(monkeypatch):
    models = [{"kmeans": {"n_clusters": {"sweep": [2, 3, 4, 5]}}}]
    config = {"task": "cluster", "data": {"builtin": "wine"}, "models": models}
    unbroken, fitted, fit = gpudm.run(config), [], KMeans.fit

    def interrupted_once(model, X):
        fitted.append(model.n_clusters)
        if fitted == [2, 3, 4]:
            raise KeyboardInterrupt
        return fit(model, X)

    monkeypatch.setattr(KMeans, "fit", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        gpudm.run(config, "run")
    resumed = gpudm.run(config, "run")
    assert fitted == [2, 3, 4, 4, 5]
    assert [trial["cached"] for trial in resumed["trials"]] == [True, True, False, False]
    assert [one["metrics"] for one in resumed["trials"]] == [one["metrics"] for one in unbroken["trials"]]
    config["models"] = [{"kmeans": {"n_clusters": {"sweep": [6, 999, 7]}}}]
    assert statuses(gpudm.run(config, fail_fast=True)) == ["ok", "failed"]


@posix_only
def test_ctrl_c_ends_work_that_does_not_listen():
    program = """
import os, signal, time
from gpudm.cli.interrupts import stopping_promptly
with stopping_promptly():
    try:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)
    except KeyboardInterrupt:
        time.sleep(60)
"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=ROOT,
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    assert done.returncode == 130 and "Stopped" in done.stderr


@posix_only
@pytest.mark.slow
def test_a_run_killed_at_twenty_random_moments_resumes_to_the_same_metrics(tmp_path):
    write_table(n=200)
    models = [{"kmeans": {"n_clusters": {"sweep": [2, 3, 4, 5]}, "max_iter": 3}}]
    config = {"task": "cluster", "data": {"path": "table.csv", "target": "label"}, "models": models}
    Path("job.yaml").write_text(json.dumps(config | {"device": "cpu"}))
    subprocess.run([sys.executable, "-m", "tests.experiment.kill_runs", tmp_path, "20"], cwd=ROOT, check=True)
    unbroken = gpudm.run("job.yaml", "unbroken")
    for number in range(20):
        for path in Path(f"killed{number}").rglob("*.json"):
            json.loads(path.read_text())
        resumed = gpudm.run("job.yaml", f"killed{number}")
        assert [one["metrics"] for one in resumed["trials"]] == [one["metrics"] for one in unbroken["trials"]]
        files = (
            {path.relative_to(folder) for path in Path(folder).rglob("*")}
            for folder in (f"killed{number}", "unbroken")
        )
        assert next(files) == next(files)
