import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

import gpudm
from gpudm.errors import InputError
from tests.experiment.toys import write_table

JOB = """task: outliers
data: {path: table.csv, target: label}
models: [{lof: {n_neighbors: {sweep: [3, 6]}}}]
"""


def cached(result):
    return [trial["cached"] for trial in result["trials"]]


def contents(folder):
    return {
        path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"
    }


@pytest.fixture(autouse=True)
def first_run(run_text, written):
    write_table()
    assert run_text(JOB).code == 0
    return written()


def test_only_new_trials_are_computed_and_earlier_ones_stay(run_text, written, first_run):
    earlier = contents("results/job/trials")
    run_text("# a comment\n" + JOB.replace("[3, 6]", "[6, 9], ").replace("n_neighbors", "p: 2, n_neighbors"))
    assert cached(written()) == [True, False]
    assert written()["trials"][0] == first_run["trials"][1] | {"cached": True}
    assert earlier.items() <= contents("results/job/trials").items()
    run_text(JOB)
    assert cached(written()) == [True, True]
    run_text(JOB, "--force")
    assert cached(written()) == [False, False]


@pytest.mark.parametrize("setting", ["seed=1", "prepare=[]", "data.positive=no", "data.drop=c"])
def test_whatever_shapes_a_result_changes_the_id(run_text, written, setting):
    run_text(JOB, "--set", setting)
    assert cached(written()) == [False, False]


@pytest.mark.parametrize(("column", "value"), [("a", 0.5), ("label", "yes")])
def test_one_changed_cell_changes_everything(run_text, written, column, value):
    frame = write_table()
    frame.loc[frame.label.eq("no").idxmax(), column] = value
    frame.to_csv("table.csv", index=False)
    run_text(JOB)
    assert cached(written()) == [False, False]


def test_a_new_version_changes_the_id(run_text, written, monkeypatch):
    monkeypatch.setattr(gpudm, "__version__", "99")
    run_text(JOB)
    assert cached(written()) == [False, False]


def test_the_data_and_the_folder_may_move(run_text, written):
    shutil.move("results/job", "elsewhere")
    shutil.move("table.csv", "renamed.csv")
    run_text(JOB.replace("table", "renamed"), "--out", "elsewhere")
    assert cached(written("elsewhere")) == [True, True]


def test_a_new_metric_is_taken_and_none_is_lost(run_text, written, first_run):
    for names, was_cached in [
        ("roc_auc", False),
        ("average_precision", False),
        ("average_precision, roc_auc", True),
    ]:
        run_text(JOB + f"metrics: [{names}]", "--out", "other")
        assert cached(written("other")) == [was_cached] * 2
    assert written("other")["trials"][0]["metrics"] == first_run["trials"][0]["metrics"]
    run_text(JOB + "metrics: [roc_auc]", "--out", "other")
    assert list(written("other")["trials"][0]["metrics"]) == ["roc_auc", "n_flagged"]


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"trial": 3}'])
def test_a_damaged_record_is_computed_again(run_text, written, first_run, damage):
    Path("results/job/trials", first_run["best"], "trial.json").write_text(damage)
    assert run_text(JOB).code == 0
    assert sorted(cached(written())) == [False, True]


@pytest.mark.parametrize("name", ["thesis.tex", ".env", "metrics.json"])
def test_someone_elses_folder_is_refused_untouched(run_text, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("keep")
    outcome = run_text(JOB, "--out", "mine")
    assert outcome.code == 2 and "not a gpudm run" in outcome.err
    assert [path.name for path in Path("mine").iterdir()] == [name]
    assert run_text(JOB, "--out", Path("mine", name)).code == 2


def test_a_second_run_on_a_busy_folder_is_refused(run_text):
    earlier = contents("results")
    with FileLock("results/job/.lock"):
        outcome = run_text(JOB, "--force")
    assert outcome.code == 2 and "Another run" in outcome.err
    assert contents("results") == earlier


def test_bad_input_leaves_an_earlier_run_whole(run_text):
    earlier = contents("results")
    assert run_text(JOB.replace("3, 6", "300")).code == 2
    assert contents("results") == earlier


def test_a_disk_that_fills_at_any_write_leaves_earlier_results_whole(monkeypatch):
    Path("job.yaml").write_text(JOB.replace("3, 6", "3, 6, 9"))
    whole = gpudm.run("job.yaml", "whole")
    for room in itertools.count():
        folder = shutil.copytree("results/job", f"copy{room}")
        earlier, writes = contents(folder), itertools.count()

        def fsync(_, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                gpudm.run("job.yaml", folder)
                break
            except InputError as error:
                assert "No space left" in str(error) and folder in str(error)
        now = contents(folder)
        assert all(
            now[path] == text for path, text in earlier.items() if {"trials", "arrays"} & {*path.parts}
        )
        assert not [path for path in now if path.suffix == ".draft"]
        metrics = Path(folder, "metrics.json")
        if Path(folder, ".unfinished") in now:
            assert now[metrics] == earlier[metrics]
        else:  # only what is made from the new results is missing, and nothing of the old ones is left
            assert len(json.loads(now[metrics])["trials"]) == 3
            assert not [
                path for path in now if path.suffix in (".csv", ".html") and now[path] == earlier[path]
            ]
        resumed = gpudm.run("job.yaml", folder)
        assert [one["metrics"] for one in resumed["trials"]] == [one["metrics"] for one in whole["trials"]]
    assert room >= 3
