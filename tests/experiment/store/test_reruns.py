"""What `apply` finds in a folder that has seen several runs."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply
from gpudm.experiment.execution import StageRun
from tests.experiment.toys import write_table

DATA = {"path": "table.csv", "drop": "label"}


def run(force=False, **keys):
    config = {"task": "outliers", "data": DATA, "models": ["lof"], "device": "cpu"} | keys
    return gpudm.run(config, "run", force=force)["trials"][0]


def applied(trial=None):
    return apply("run", "table.csv", "out.csv", trial, device="cpu").trial


def test_an_unfinished_run_needs_a_named_trial_and_a_finished_one_gives_its_own(monkeypatch):
    write_table()
    old = run()["id"]
    write_table(seed=1)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(StageRun, "run", lambda _: sys.exit())
        run()
    with pytest.raises(InputError, match="has not finished"):
        applied()
    assert applied(old) == old
    assert run()["id"] == applied() != old


def test_a_cached_trial_reads_files_as_the_latest_run_did():
    table = write_table(txn=[f"T{row}" for row in range(120)]).round(3)
    table.to_csv("table.csv", index=False)
    run()
    table.to_csv("table.csv", index=False, sep=";", decimal=",")
    assert run(data=DATA | {"id": "txn", "decimal": ","})["cached"]
    applied()
    assert pd.read_csv("out.csv").txn.tolist() == table.txn.tolist()


@pytest.mark.parametrize("lost", ["trials/*/model.json", "arrays/*", None])
def test_a_rerun_mends_a_lost_or_damaged_model(lost):
    write_table(n=600)
    run()
    applied()
    answers = Path("out.csv").read_bytes()
    for path in Path("run").glob(lost or "arrays/*"):
        path.unlink() if lost else path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert not run()["cached"]
    applied()
    assert Path("out.csv").read_bytes() == answers


def test_byte_string_classes_are_saved_as_text():
    labels = np.repeat([b"cat", b"dog"], 10)
    np.savez("t.npz", X=np.repeat([[0.0], [9.0]], 10, axis=0), y=labels)
    run(task="classify", data={"path": "t.npz", "target": "y"}, models=["knn"])
    apply("run", "t.npz", "out.csv", device="cpu")
    assert pd.read_csv("out.csv").prediction.tolist() == labels.astype(str).tolist()
