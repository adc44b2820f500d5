import pandas as pd
import pytest
from sklearn.datasets import load_iris
from typer.testing import CliRunner

import gpudm
from gpudm.cli.commands import app
from gpudm.errors import InputError
from gpudm.experiment.trial import Trial
from gpudm.experiment.trial_report import report_trial


def other_trial(folder, task, model):
    load_iris(as_frame=True).frame.to_csv(folder / "rows.csv", index=False)
    source = {"path": str(folder / "rows.csv"), "target": "target"}
    result = gpudm.run({"task": task, "data": source, "models": [model]}, folder / "run")
    return next(trial for trial in result["trials"] if trial["id"] != result["best"])


def test_another_k_is_shown_without_a_fit_and_the_best_stays(tmp_path, monkeypatch):
    trial = other_trial(tmp_path, "cluster", {"kmeans": {"n_clusters": {"sweep": [2, 5]}}})
    run = tmp_path / "run"
    before = {path: path.read_bytes() for path in run.rglob("[!.]*") if path.is_file()}
    monkeypatch.delattr(Trial, "fit")
    shown = CliRunner().invoke(app, ["report", str(run), "--trial", trial["id"]])
    assert shown.stdout.strip() == str(page := run / f"report-{trial['id']}.html")
    assert "fall into 5 groups" in page.read_text("utf-8")
    assert pd.read_csv(run / "tables" / trial["id"] / "clusters.csv")["cluster"].nunique() == 5
    assert {path: path.read_bytes() for path in before} == before


def test_any_task_has_it(tmp_path):
    trial = other_trial(tmp_path, "classify", {"knn": {"n_neighbors": {"sweep": [5, 100]}}})
    page, notes = report_trial(tmp_path / "run", trial["id"])
    rows = pd.read_csv(tmp_path / "run/tables" / trial["id"] / "predictions.csv")
    assert (rows["prediction"] == rows["target"]).mean() == pytest.approx(trial["metrics"]["accuracy"])
    assert trial["id"] in page.read_text("utf-8") and not notes


def test_a_wrong_id_and_changed_data_are_refused(tmp_path):
    trial = other_trial(tmp_path, "cluster", {"kmeans": {"n_clusters": {"sweep": [2, 5]}}})
    with pytest.raises(InputError, match="No trial 'kmeans'"):
        report_trial(tmp_path / "run", "kmeans")
    pd.read_csv(tmp_path / "rows.csv")[::-1].to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="changed since the run"):
        report_trial(tmp_path / "run", trial["id"])
