"""The tables and the page stay true to metrics.json, and cost nobody a file or a result."""

import json
import shutil
from pathlib import Path

import pytest

from gpudm.cluster import KMeans
from gpudm.errors import GpudmWarning, InputError
from gpudm.experiment.trial import Trial
from gpudm.report import write_report

KMEANS = {"kmeans": {"n_clusters": {"sweep": [2, 3]}}}


def tables():
    return {path.name: path.read_bytes() for path in Path("run/tables").glob("*")}


@pytest.mark.parametrize(("task", "model"), [("cluster", KMEANS), ("outliers", "lof"), ("classify", "knn")])
def test_a_cached_run_writes_the_same_tables_and_mends_lost_answers(run, task, model):
    run(task, model)
    first = tables()
    shutil.rmtree("run/tables")
    assert all(trial["cached"] for trial in run(task, model)["trials"])
    assert tables() == first != {}
    for path in Path("run/trials").glob("*/*.npy"):
        path.unlink()
    assert not any(trial["cached"] for trial in run(task, model)["trials"])
    assert tables() == first


def test_nothing_of_an_earlier_config_stays(run, page):
    run("cluster", KMEANS)
    run("outliers", "lof")
    assert list(tables()) == ["outliers.csv"]
    assert "kmeans" not in page().text + Path("run/leaderboard.csv").read_text()


def test_ctrl_c_leaves_no_report_of_other_results(run, page, monkeypatch):
    run("outliers", "lof")
    whole = Trial.fit

    def fit(trial, *given):
        if trial.choice.params["n_clusters"] == 3:
            raise KeyboardInterrupt
        return whole(trial, *given)

    monkeypatch.setattr(Trial, "fit", fit)
    with pytest.raises(KeyboardInterrupt):
        run("cluster", KMEANS, metrics=["ari"])
    assert not [*Path("run").rglob("*.csv"), *Path("run").glob("report.*")]
    write_report("run")
    assert "stopped early" in page().text and "fall into 2 groups" in page().text


def test_the_users_files_and_edits_are_kept(run):
    run("cluster", KMEANS)
    mine = {"notes.csv": b"mine", "clusters.csv": b"annotated", "outliers.csv": b"also mine"}
    for name, content in mine.items():
        Path("run/tables", name).write_bytes(content)
    with pytest.warns(GpudmWarning, match="is kept as (clusters|outliers).yours-1.csv"):
        run("outliers", "lof")
    now = tables()
    assert now.pop("outliers.csv").startswith(b'"row"')
    assert {name.replace(".yours-1", ""): content for name, content in now.items()} == mine


def test_a_run_does_not_replace_its_own_input(run):
    run("cluster", KMEANS)
    before = tables()
    with pytest.raises(InputError, match="which this run would replace"):
        run("outliers", "lof", data={"path": "run/tables/clusters.csv", "id": "code"})
    assert tables() == before


def test_the_page_is_rebuilt_from_the_moved_folder_alone(run):
    run("outliers", "lof", "odin")
    first = Path("run/report.html").read_bytes()
    Path("shop.csv").unlink()
    shutil.move("run", "moved")
    Path("moved/report.html").unlink()
    assert write_report("moved").read_bytes() == first == write_report("moved").read_bytes()
    assert not list(Path("moved").glob("*.yours-*"))


@pytest.mark.parametrize(
    ("content", "message"), [(None, "has no metrics.json"), ("{", "cannot be read"), ("[]", "cannot be read")]
)
def test_a_folder_without_results_is_refused(content, message):
    if content:
        Path("metrics.json").write_text(content)
    with pytest.raises(InputError, match=message):
        write_report(".")


@pytest.mark.parametrize(
    "broken", ["gpudm.report.page.svg_of", "gpudm.experiment.tasks.cluster.task.answers"]
)
def test_a_fault_costs_one_part_and_is_told(run, page, monkeypatch, broken):
    monkeypatch.setattr(broken, lambda _: 1 / 0)
    with pytest.warns(GpudmWarning, match="ZeroDivisionError"):
        result = run("cluster", KMEANS)
    assert json.loads(Path("run/metrics.json").read_text()) == result
    assert "ZeroDivisionError" in page().text and "What was tried" in page().by_tag["h2"]


def test_a_fault_in_findings_keeps_the_trial(run, monkeypatch):
    monkeypatch.setattr(KMeans, "findings", lambda _: 1 / 0)
    trial = run("cluster", KMEANS)["trials"][0]
    assert trial["status"] == "ok" and "findings were not saved" in trial["warnings"][0]
    assert "clusters.csv" in tables()
