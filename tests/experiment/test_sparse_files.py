"""Runs on libsvm and npz files, which must never be made dense."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import gpudm
from gpudm.data import Source, dataset_of, load
from gpudm.data.describing.dataset import load_to_describe
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply

TOPICS = np.arange(600) % 3


@pytest.fixture(autouse=True)
def table(in_own_folder, monkeypatch):
    rng = np.random.default_rng(0)
    own = (np.arange(90) // 30 == TOPICS[:, None]) & (rng.random((600, 90)) < 0.5)
    table = sparse.hstack([own, sparse.random_array((600, 4000), density=0.001, rng=0)], format="csr")
    dump_svmlight_file(table, TOPICS, "t.svm")
    dump_svmlight_file(table[:30, :200], TOPICS[:30], "new.svm")
    sparse.save_npz("t.npz", table.tocoo())

    def toarray(self, *arguments, original=sparse.csr_array.toarray, **options):
        assert self.shape[0] < 100 or self.shape[1] < 4000
        return original(self, *arguments, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", toarray)
    return table


def run(task, models, data=None, **keys):
    config = {"task": task, "data": data or {"path": "t.svm", "target": "y"}, "models": models} | keys
    trials = gpudm.run(config, out="run")["trials"]
    assert [trial.get("error") for trial in trials] == [None] * len(trials)
    assert "could not be made" not in Path("run/report.html").read_text()
    return trials


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ({"kmeans": {"n_clusters": 3}}, {}),
        ({"kmeans": {"n_clusters": 3}}, {"backend": "torch", "prepare": ["normalize"]}),
        ({"gmm": {"n_components": 3}}, {"prepare": [{"svd": {"n_components": 4}}]}),
    ],
)
def test_cluster_and_apply_to_a_narrower_file(model, keys):
    assert run("cluster", [model], **keys)[0]["metrics"]["ari"] == 1
    apply("run", "new.svm", "new.csv")
    assert pd.read_csv("new.csv")["cluster"].equals(pd.read_csv("run/tables/clusters.csv")["cluster"][:30])
    for columns in pd.read_csv("run/tables/cluster_profiles.csv")["distinctive_columns"]:
        assert len({int(column) // 30 for column in columns.split(", ")}) == 1


def test_classify():
    trials = run("classify", ["logistic_regression", {"knn": {"metric": "cosine"}}])
    assert [trial["metrics"]["accuracy"] for trial in trials] == [1, 1]


def test_outliers_from_npz(table):
    run("outliers", [{"lof": {"metric": "cosine"}}], {"path": "t.npz"})
    assert "look like the training rows" in " ".join(apply("run", "t.npz", "again.csv").notes)
    sparse.save_npz("narrow.npz", table[:, :2000])
    with pytest.raises(InputError, match="has 2,000 columns, and the training data 4,090"):
        apply("run", "narrow.npz", "new.csv")


@pytest.mark.parametrize("task", ["cluster", "outliers", "classify"])
def test_a_draft_runs(task, cli, run_text):
    target = ["--target", "y"] * (task != "outliers")
    drafted = cli("init", "t.npz" if task == "outliers" else "t.svm", "--task", task, *target)
    assert drafted.code == 0, drafted.err
    assert run_text(drafted.out).code == 0
    assert "could not be made" not in Path("results/job/report.html").read_text()


def test_a_narrow_file_has_ordinary_columns(table):
    sparse.save_npz("narrow.npz", table[:, :90])
    assert np.array_equal(dataset_of("narrow.npz").features, table[:, :90].toarray())


def test_damage_is_refused(table):
    table.data[table.indptr[7]] = np.nan
    sparse.save_npz("nan.npz", table)
    with pytest.raises(InputError, match="data row 8, column 'X': the vector holds nan"):
        dataset_of("nan.npz")
    table.indices[0] = 10**6
    sparse.save_npz("beyond.npz", table)
    with pytest.raises(InputError, match="beyond"):
        dataset_of("beyond.npz")


def test_describe_reads_the_columns_one_by_one(table):
    sparse.save_npz("few.npz", table[:20])
    dataset = load_to_describe(Source(path="few.npz"), load)
    assert np.array_equal(dataset.features, table[:20].toarray())


def test_the_default_silhouette_of_many_rows_is_of_a_small_sample(table, monkeypatch):
    monkeypatch.setattr("gpudm.experiment.tasks.cluster.task._SPARSE_SAMPLE", 200)
    metrics = run("cluster", [{"kmeans": {"n_clusters": 3}}])[0]["metrics"]
    expected = gpudm.metrics.silhouette(table, TOPICS, sample_size=200, random_state=0)
    assert metrics["sampled_silhouette"] == pytest.approx(expected)
    assert "silhouette" not in metrics


def test_a_step_names_a_column_as_in_a_narrow_file(table):
    dump_svmlight_file(table[:, :2000], TOPICS, "t.svm")  # `select` makes it dense
    prepare = [{"select": {"columns": [str(at) for at in range(90)]}}]
    assert run("cluster", [{"kmeans": {"n_clusters": 3}}], prepare=prepare)[0]["metrics"]["ari"] == 1


def test_a_model_that_is_too_large_for_so_many_columns_is_sent_to_svd():
    with pytest.raises(InputError, match=r"gmm .* Put `svd: "):
        run("cluster", [{"gmm": {"n_components": 3}}], memory_limit="200MB")
