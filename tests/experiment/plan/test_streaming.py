"""A streamed run gives the results of a run in memory."""

import tracemalloc
from contextlib import nullcontext
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet
from sklearn.metrics import silhouette_samples

import gpudm
from gpudm.core.streaming import MappedRows, StreamedRows
from gpudm.data import Source, load
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply
from gpudm.experiment.plan.tables import streaming_within
from gpudm.metrics import silhouette

ROWS, WIDTH = 1200, 40
LIMIT = "350KB"  # less than the table


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=ROWS))  # so that no block is like the table
    table = rng.normal(size=(ROWS, WIDTH)) + rng.normal(size=(3, WIDTH))[y] * 0.5 + 100
    table[700:710] = table[5]
    np.save(folder / "plain.npy", np.column_stack([table, y == 1]))
    columns = {f"x{at}": values for at, values in enumerate(table.T)}
    columns |= {
        "key": [f"k{at}" for at in range(ROWS)],
        "gaps": pa.array(table[:, 0] * 2, mask=rng.random(ROWS) < 0.1),
        "late": np.r_[np.zeros(ROWS - 3), 1, 2, 3],
        "same": np.ones(ROWS),
        "town": pa.array([*rng.choice(["Oslo", "oslo ", "Lund"], ROWS - 1), "Turku"]).dictionary_encode(),
        "y": pa.array(np.array(["low", "mid", "top"])[y], mask=np.arange(ROWS) % 97 == 5),
    }
    parquet.write_table(pa.table(columns), folder / "mixed.parquet", row_group_size=500)
    csv.write_csv(pa.table(columns | {"town": columns["town"].cast(pa.string())}), folder / "mixed.csv")
    return {
        "npy": {"path": str(folder / "plain.npy"), "target": WIDTH},
        "csv": {"path": str(folder / "mixed.csv"), "target": "y", "id": "key", "positive": "mid"},
        "parquet": {"path": str(folder / "mixed.parquet"), "target": "y", "id": "key", "positive": "mid"},
    }


def assert_same_tables(ours, theirs):
    assert ours.column_names == theirs.column_names
    for name in ours.column_names:
        if pa.types.is_floating(ours[name].type):
            np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-6, atol=1e-9)
        else:
            assert ours[name].equals(theirs[name]), name


SMALL_NETWORK = {"autoencoder": {"hidden_neuron_list": [4], "epoch_num": 2}}
MIXTURE = {"gmm": {"n_components": 3, "covariance_type": "diag"}}
JOBS = {
    "cluster": ({"models": [{"kmeans": {"n_clusters": 5}}, MIXTURE]}, "clusters"),
    "classify": (
        {"models": ["logistic_regression", "linear_svm", "gaussian_nb"], "validate": {"n_splits": 2}},
        "predictions",
    ),
    "outliers": (
        {
            "models": ["knn_distance", SMALL_NETWORK],
            "prepare": ["impute", "one_hot", {"pca": {"n_components": 30}}],
        },
        "outliers",
    ),
}


@pytest.mark.parametrize(("task", "kind"), [("cluster", "npy"), ("classify", "parquet"), ("outliers", "csv")])
def test_a_streamed_run_and_apply_answer_as_in_memory(task, kind, files, tmp_path, monkeypatch):
    job, table = JOBS[task]
    config = {"task": task, "data": files[kind], "device": "cpu"} | job
    usual = gpudm.run(config, tmp_path / "usual")
    monkeypatch.setattr(StreamedRows, "whole", None)
    streamed = gpudm.run(config | {"memory_limit": LIMIT}, tmp_path / "streamed")
    assert "is streamed" in streamed["data"]["notes"].pop(0)
    assert streamed["data"] == usual["data"]
    for ours, theirs in zip(streamed["trials"], usual["trials"], strict=True):
        assert (ours["id"], ours["status"], ours["warnings"]) == (theirs["id"], "ok", theirs["warnings"]), (
            ours
        )
        assert ours["metrics"] == pytest.approx(theirs["metrics"], rel=1e-6)
    runs = [tmp_path / "streamed", tmp_path / "usual"]
    assert_same_tables(*(csv.read_csv(run / "tables" / f"{table}.csv") for run in runs))
    notes = [apply(run, files[kind]["path"], run / "new.parquet").notes for run in runs]
    assert "is streamed" in notes[0].pop(0) and notes[0] == notes[1]
    assert_same_tables(*(parquet.read_table(run / "new.parquet") for run in runs))


def test_a_folder_of_parquet_files_keeps_the_columns_in_its_names(files, tmp_path):
    table = parquet.read_table(files["parquet"]["path"]).append_column("year", [np.arange(ROWS) % 2 + 2020])
    parquet.write_to_dataset(table, tmp_path, partition_cols=["year"])
    source = Source(path=str(tmp_path), target="y")
    with streaming_within(350_000):
        streamed = load(source)
    usual = load(source)
    assert streamed.layout == usual.layout and "year" in usual.feature_names
    np.testing.assert_array_equal(streamed.features, usual.features)


def test_resuming_looks_at_the_last_row_too(tmp_path):
    table = np.random.default_rng(0).normal(size=(600, 50))
    config = {"task": "cluster", "data": str(tmp_path / "x.npy"), "models": ["kmeans"], "metrics": ["sse"]}
    cached = []
    for last in (0, 0, 1):
        table[-1, -1] = last
        np.save(tmp_path / "x.npy", table)
        cached.append(gpudm.run(config | {"memory_limit": "800KB"}, tmp_path / "run")["trials"][0]["cached"])
    assert cached == [False, True, False]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"models": ["dbscan"]}, "dbscan needs the whole table at once.* streams: gmm, kmeans"),
        (
            {"metrics": [{"silhouette": {"metric": "cosine"}}]},
            r"silhouette cannot stream.* 384 KB.* 350 KB.*sample_size",
        ),
        ({"prepare": ["drop_missing"]}, r"drop_missing cannot stream.* 384 KB"),
        ({"memory_limit": "30KB"}, r"would take .* bytes for each row"),
    ],
)
def test_what_needs_the_whole_table_is_refused(change, words, files):
    config = {"task": "cluster", "data": files["npy"], "models": ["kmeans"], "memory_limit": LIMIT}
    with pytest.raises(InputError, match=words):
        gpudm.run(config | {"prepare": []} | change)


def test_a_method_that_cannot_stream_still_runs_if_one_copy_fits(files):
    config = {"task": "cluster", "data": files["npy"], "models": [{"dbscan": {"eps": 7}}], "metrics": ["nmi"]}
    usual, streamed = gpudm.run(config), gpudm.run(config | {"memory_limit": "1.5MB"})
    assert "is streamed" in streamed["data"]["notes"][0]
    assert streamed["trials"][0]["metrics"] == pytest.approx(usual["trials"][0]["metrics"])


def test_a_run_holds_less_than_its_limit(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(5000, 200)))  # 8 MB
    models = [{"kmeans": {"n_clusters": 2, "tol": 9}}]
    config = {"task": "cluster", "data": str(tmp_path / "x.npy"), "models": models, "memory_limit": "4MB"}
    config["metrics"] = ["sse", {"sampled_silhouette": {"sample_size": 30}}]
    gpudm.run(config)  # so that imports are not counted
    tracemalloc.start()
    try:
        gpudm.run(config)
        assert tracemalloc.get_traced_memory()[1] < 4e6
    finally:
        tracemalloc.stop()


def test_a_silhouettes_sample_follows_the_seed(files):
    metrics = [{"silhouette": {"sample_size": 50}}]
    config = {"task": "cluster", "data": files["npy"], "models": ["kmeans"], "metrics": metrics}
    usual, streamed = (gpudm.run(config | {"memory_limit": one})["trials"][0] for one in (None, LIMIT))
    assert streamed["metrics"] == pytest.approx(usual["metrics"], rel=1e-9)


@pytest.mark.parametrize("limit", [None, "1.5MB"])
def test_a_silhouette_that_is_not_exact_has_another_name(limit, tmp_path, monkeypatch):
    monkeypatch.setattr("gpudm.experiment.tasks.cluster.task._MOST_PAIR_CELLS", 1e9)
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(9, size=(20_001, 3)).astype(float))
    config = {"task": "cluster", "data": str(tmp_path / "x.npy"), "models": ["kmeans"], "memory_limit": limit}
    result = gpudm.run(config)
    assert result["best"] and result["best_by"]["metric"] == "sampled_silhouette"
    assert "silhouette" not in result["trials"][0]["metrics"]
    assert any("of 20,000 random rows" in note for note in result["data"]["notes"])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_streamed_silhouette_is_exact(metric):
    rng = np.random.default_rng(0)
    table, labels = rng.integers(4, size=(200, 3)) + 1e9, np.r_[np.sort(rng.integers(-1, 3, size=199)), 7]
    with streaming_within(100_000):
        streamed = silhouette(MappedRows(table), labels, metric=metric)
    widths = silhouette_samples(table[labels >= 0] - 1e9, labels[labels >= 0], metric=metric)
    assert streamed == pytest.approx(widths.sum() / 200, rel=1e-9)


@pytest.mark.parametrize("order", "CF")
def test_a_streamed_npy_may_be_overwritten_once_it_is_read(order, tmp_path):
    table = np.random.default_rng(0).normal(size=(600, 50))
    np.save(tmp_path / "x.npy", np.asarray(table, order=order))
    with streaming_within(100_000):
        dataset = load(Source(path=str(tmp_path / "x.npy")))
    np.save(tmp_path / "x.npy", np.zeros(table.shape))
    np.testing.assert_array_equal(dataset.features, table)


@pytest.mark.parametrize(("delimiter", "sign"), [(",", "."), (";", ",")])
def test_a_csv_whose_types_change_near_its_end_streams_as_it_reads(delimiter, sign, tmp_path):
    lines = [f"{at % 97},{at % 89},{at % 83}.25,{at % 7},{'ab'[at % 2] * 99}" for at in range(25_000)]
    text = "\n".join(["whole,later,part,remark,y", *lines, " 7,0.5,NA,refused,c", lines[0]])
    (tmp_path / "x.csv").write_text(text.replace(",", delimiter).replace(".", sign))
    source = Source(path=str(tmp_path / "x.csv"), target="y")
    with streaming_within(4_000_000):
        streamed = load(source)
    usual = load(source)
    assert streamed.rows.equals(usual.rows) and streamed.notes == usual.notes
    np.testing.assert_array_equal(streamed.features[-2], [7, 0.5, np.nan, np.nan])
    assert streamed.target.tolist() == usual.target.tolist() and usual.target.itemsize == 8


@pytest.mark.parametrize("reading", [nullcontext, partial(streaming_within, 100_000)])
def test_a_folder_has_the_columns_and_types_of_all_its_files(reading, tmp_path):
    parquet.write_table(pa.table({"a": [1, 2, 4], "b": [None] * 3}), tmp_path / "1.parquet")
    parquet.write_table(pa.table({"a": [0.5, 7], "b": [3, 4], "c": [5, 6]}), tmp_path / "2.parquet")
    with reading():
        features = load(Source(path=str(tmp_path))).features
    gaps = [np.nan] * 3
    np.testing.assert_array_equal(features.T, [[1, 2, 4, 0.5, 7], [*gaps, 3, 4], [*gaps, 5, 6]])


def test_a_bad_cell_is_named_by_its_row_in_the_file(tmp_path):
    table = np.ones((600, 50))
    table[555, 7] = np.inf
    np.save(tmp_path / "x.npy", table)
    with pytest.raises(InputError, match="data row 556, column '7'"):
        gpudm.run(
            {"task": "cluster", "data": str(tmp_path / "x.npy"), "models": ["kmeans"], "memory_limit": LIMIT}
        )
