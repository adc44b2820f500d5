"""Exit 2, one message with the place and the remedy, and nothing written."""

import copy
from pathlib import Path

import numpy as np
import pytest

import gpudm
from gpudm.backend import devices
from gpudm.errors import InputError
from tests.experiment.toys import write_table

JOB = "task: outliers\ndata: {path: table.csv, target: label}\nmodels:\n  - lof: {n_neighbors: 5}\n"


def assert_refused(outcome, *words):
    assert (outcome.code, outcome.out) == (2, "")
    assert outcome.err.startswith("error: ") and outcome.err.count("\n") == 1
    assert all(word in outcome.err for word in words), outcome.err
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (": 5", ": 500", ["line 4", "n_neighbors is 500", "at most 119"]),
        (": 5", ": 0", ["line 4", "at least 1"]),
        (": 5", ": [5, 10]", ["line 4", "{sweep: [2, 5]}"]),
        (": 5", ": {sweep: {from: 9, to: 2}}", ["line 4", "Swap them"]),
        (": 5", ": {sweep: {from: 1, to: 999999999999}}", ["line 4", "may have 10,000"]),
        ("table.csv", "tabel.csv", ["line 2", "Did you mean 'table.csv'"]),
        ("n_neighbors", "n_neighbours", ["line 4", "Did you mean 'n_neighbors'"]),
        ("models", "modles", ["line 3", "Did you mean 'models'"]),
        ("path", "pth", ["line 2", "Did you mean 'path'"]),
        ("lof", "kmeans", ["line 4", "belongs under 'cluster'"]),
        ("label", "lable", ["line 2", "Did you mean 'label'"]),
        ("outliers", "outlier", ["line 1", "Did you mean 'outliers'"]),
        ("outliers", "outliers\ndevice: cuda", ["line 2", "needs a GPU", "'auto' or 'cpu'"]),
        ("outliers", "outliers\nmetrics: [silhouette]", ["line 2", "roc_auc"]),
        ("outliers", "outliers\nvalidate: holdout", ["line 2", "Remove `validate`"]),
        ("outliers", "outliers\nmemory_limit: 8", ["line 2", "8GB"]),
        ("outliers", "outliers\nmemory_limit: 1kB", ["would take", "budget"]),
        ("outliers", "outliers\ntask: outliers", ["line 2", "also set on line 1"]),
        ("  - lof", "\t- lof", ["line 4", "indentation"]),
        ("outliers", "!!python/object/apply:os.getcwd []", ["line 1"]),
    ],
)
def test_a_slip_in_the_config(run_text, monkeypatch, old, new, words):
    monkeypatch.setattr(devices, "count_gpus", lambda _: (0, "no NVIDIA driver is installed"))
    write_table()
    assert_refused(run_text(JOB.replace(old, new)), "job.yaml", *words)


@pytest.mark.parametrize(("value", "words"), [(np.nan, ["NaN", "impute"]), (np.inf, ["inf", "Replace"])])
def test_an_unusable_cell(run_text, value, words):
    write_table(b=np.where(np.arange(120) == 6, value, np.arange(120)))
    assert_refused(run_text(JOB + "prepare: []"), "table.csv", "row 7", "column 'b'", *words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,label\n1,2\n3,4,5\n6,7\n", ["as many values as the header"]),
        ("x,label,label\n1,2,0\n", ["Did you mean 'label ("]),
    ],
)
def test_ragged_rows_and_repeated_headers(run_text, text, words):
    Path("table.csv").write_text(text)
    assert_refused(run_text(JOB), "table.csv", *words)


def test_a_table_too_large_for_the_device(run_text, monkeypatch):
    write_table()
    monkeypatch.setattr(
        "gpudm.experiment.tasks._features.fit_preparation", lambda *_: np.empty(2**60, np.uint8)
    )
    assert_refused(run_text(JOB), "table.csv does not fit in memory", "fewer rows")


def test_a_config_that_is_missing_or_is_no_config(cli, run_text):
    write_table()
    assert_refused(cli("run", "nowhere.yaml"), "nowhere.yaml", "Check the path")
    assert_refused(cli("run", "table.csv"), "not a config")
    assert_refused(run_text(""), "not a config")
    assert_refused(run_text(JOB, "--set", "seed"), "key=value")
    assert_refused(run_text(JOB, "--set", "models.3.lof=1"), "list of 1")


def test_limits_on_size_aliases_and_nesting(run_text):
    assert_refused(run_text(JOB + "#" * 2**20), "1 MB")
    laughs = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    assert_refused(run_text(JOB + laughs), "30,000 values")
    assert_refused(run_text(JOB + "seed: &me [*me]"), "alias contains itself")
    assert_refused(run_text(JOB + "seed: " + "[" * 600), "nests too deeply")
    write_table()
    grid = JOB.replace(": 5", ": {sweep: {from: 1, to: 100}}") + "seed: {sweep: {from: 0, to: 100}}"
    assert_refused(run_text(grid), "10,100 trials")


def test_every_problem_is_reported_at_once_in_line_order(run_text):
    text = """task: outliers
data: {path: gone.csv}
models:
  - lof: {n_neighbors: -1, metrik: cosine}
  - knn_distanse
metrics: [roc_auc]
seed: many
seed: 2
"""
    outcome = run_text(text, command="check")
    first, *problems = outcome.err.splitlines()
    assert (outcome.code, first) == (2, "error: The config has 7 problems.")
    assert [problem.split(", ")[1].split(":")[0] for problem in problems] == [f"line {n}" for n in "2445678"]


def paths_in(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


@pytest.mark.usefixtures("calls")
def test_junk_at_any_key_is_accepted_or_refused_but_never_crashes():
    write_table(n=20)
    config = {
        "task": "classify",
        "data": {
            "path": "table.csv",
            "target": "label",
            "drop": ["c"],
            "positive": "yes",
            "test": "table.csv",
        },
        "prepare": [{"standardize": {"with_mean": True}}],
        "models": [{"nearest_mean": {"size": {"sweep": {"from": 0, "to": 0}}}}],
        "validate": {"method": "holdout", "test_size": 0.5, "group": "a"},
        "metrics": [{"fbeta": {"beta": 2}}],
        "seed": [0],
        "device": "cpu",
        "backend": "numpy",
        "memory_limit": "1GB",
    }
    refused = 0
    for *parents, last in paths_in(config):
        for junk in (None, -1, 1e400, True, "", "\0", [], [[]], {}, {1: {}}, {"sweep": None}):
            changed = holder = copy.deepcopy(config)
            for key in parents:
                holder = holder[key]
            holder[last] = junk
            try:
                gpudm.run(changed)
            except InputError:
                refused += 1
    assert refused > 250


def test_outliers_that_are_the_majority_need_naming():
    write_table(classes=(1, -1))
    data = {"path": "table.csv", "target": "label"}
    config = {"task": "outliers", "data": data, "models": ["lof"]}
    with pytest.raises(InputError, match="positive: -1"):
        gpudm.run(config)
    assert "most rows have it" in gpudm.run(config | {"data": data | {"positive": 1}})["data"]["notes"][0]
    with pytest.raises(InputError, match=r"would take [\d.]+ KB, .* is 1 KB"):
        gpudm.run(config | {"data": data | {"positive": -1}, "memory_limit": "1KB"})
