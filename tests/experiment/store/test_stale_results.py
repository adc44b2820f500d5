"""A resumed run gives what a fresh one would."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudm
from gpudm.experiment.plan import fingerprint

OWN_METHOD = """
from dataclasses import dataclass
import helper
from gpudm.core import register
from gpudm.outlier.base import Detector

@register("own")
@dataclass(eq=False, repr=False, kw_only=True)
class Own(Detector):
    def _fit_scores(self, rows):
        return helper.scaled(rows.whole()[:, 0]) + ("a" in {"a", "b", "c"})
"""


@pytest.fixture(autouse=True)
def table(in_own_folder):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 2)) * [1000, 1], columns=["a", "b"])
    frame.assign(c=rng.choice(list("xyz"), 120)).to_csv("t.csv", index=False)


def run(out="run", **keys):
    return gpudm.run({"task": "outliers", "data": "t.csv", "models": ["lof"]} | keys, out)["trials"][0]


def test_steps_that_only_the_metrics_read_count():
    keys = {"task": "cluster", "models": [{"kmedoids": {"metric": "gower", "n_clusters": 3}}]}
    first = run(**keys)
    assert run(**keys, prepare=[])["metrics"] == run(None, **keys, prepare=[])["metrics"] != first["metrics"]


def test_a_change_of_gpudms_source_counts(monkeypatch, tmp_path):
    run()
    assert run()["cached"]
    (tmp_path / "method.py").write_text("k = 1")
    before = fingerprint._source_digest(tmp_path)
    (tmp_path / "method.py").write_text("k = 2")
    monkeypatch.setattr(fingerprint, "SOURCE_DIGEST", fingerprint._source_digest(tmp_path))
    assert before != fingerprint.SOURCE_DIGEST and not run()["cached"]


def test_the_library_of_an_adopted_method_counts_also_inside_another_method(monkeypatch):
    settings = [{"voting": {"estimators": ["xgboost", "knn"]}}, "xgboost", "lof"]
    before = list(map(fingerprint.fingerprint, settings))
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "99" if name == "XGBoost" else real(name))
    assert [old == fingerprint.fingerprint(one) for old, one in zip(before, settings, strict=True)] == [
        False,
        False,
        True,
    ]


def test_long_arrays_count_in_full():
    one, other = np.zeros(5000), np.zeros(5000)
    other[2500] = 1
    assert fingerprint.fingerprint({"init": [one]}) != fingerprint.fingerprint({"init": [other]})


def test_a_function_without_a_file_counts_by_its_code_and_what_it_calls():
    def of_cell(text):
        exec(f"{text}\ndef score(x): return helper(x)", cell := {"__name__": "notebook"})
        return fingerprint.fingerprint(cell["score"])

    assert of_cell("def helper(x): return x") == of_cell("def helper(x): return x")
    assert of_cell("def helper(x): return x + 1") != of_cell("def helper(x): return x + 2")
    assert of_cell("K = 1\ndef helper(x): return K") != of_cell("K = 2\ndef helper(x): return K")
    assert of_cell("K = [1]\ndef helper(x): return K") != of_cell("K = [2]\ndef helper(x): return K")


def test_an_own_method_resumes_until_a_module_that_it_uses_changes():
    Path("own.py").write_text(OWN_METHOD)
    config = {"task": "outliers", "data": "t.csv", "models": ["own"]}
    script = f"import gpudm, own; print(gpudm.run({config}, 'run')['trials'][0]['cached'])"
    cached = []
    for factor in (1, 1, -1):
        Path("helper.py").write_text(f"WEIGHTS = [{factor}]\ndef scaled(x): return WEIGHTS[0] * x")
        cached += subprocess.check_output([sys.executable, "-B", "-c", script], text=True).split()
    assert cached == ["False", "True", "False"]


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({}, "scores.npy"),
        ({"task": "cluster", "models": [{"agnes": {"n_clusters": 2}}]}, "labels.npy"),
        ({"task": "cluster", "models": [{"agnes": {"n_clusters": 2}}]}, "findings.npz"),
        (
            {
                "task": "rules",
                "models": ["apriori"],
                "data": {"path": "t.csv", "layout": "table", "keep": "c"},
            },
            "itemsets.parquet",
        ),
    ],
)
def test_a_damaged_answer_file_is_computed_again(keys, name):
    def tables():
        return {path: path.read_bytes() for path in Path("run/tables").iterdir()}

    path = Path("run/trials", run(**keys)["id"], name)
    whole, content = tables(), bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)
    assert not run(**keys)["cached"]
    assert tables() == whole and run(**keys)["cached"]
