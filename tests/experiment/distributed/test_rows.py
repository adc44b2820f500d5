"""One fit, spread by rows over the workers."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import gpudm
from gpudm.classify import LogisticRegression
from gpudm.cluster import GaussianMixture, KMeans
from gpudm.core.rows import ArrayRows, part_of
from gpudm.experiment.config.document import Document
from gpudm.experiment.config.resolve import resolve
from gpudm.experiment.distributed import session, shipping, spreading
from gpudm.experiment.distributed.shards import Lineage
from gpudm.experiment.plan.stages import make_plan
from tests.experiment.distributed import preload

N_ROWS = 2400


@pytest.fixture
def shares(cluster, monkeypatch, tmp_path):
    """Lets small tables spread, and gives the file in which workers log each share that they are sent."""
    for kind in KMeans, GaussianMixture, LogisticRegression:
        monkeypatch.setattr(kind, "least_cells_to_distribute", 0)
    monkeypatch.setattr(spreading, "LEAST_SEARCHED", 0)
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=N_ROWS)
    rows = rng.normal(size=(N_ROWS, 6)) + 2 * np.eye(6)[groups] + 1000
    np.savez("distinct.npz", X=rows, y=groups)  # copies stay together, which makes folds unequal
    rows[-300:] = rows[:300]
    np.savez("rows.npz", X=rows, y=groups)
    cluster.client.run(preload.watch_partitions, log := tmp_path / "shares")
    yield log
    cluster.client.run(preload.watch_partitions, None)


def assert_same_answers(config, **options):
    spread, here = gpudm.run(config, "spread", workers=2), gpudm.run(config | options, "here")
    for ours, theirs in zip(spread["trials"], here["trials"], strict=True):
        assert ours["status"] == "ok", ours["error"]
        assert (ours["id"], ours["warnings"]) == (theirs["id"], theirs["warnings"])
        assert ours["metrics"] == pytest.approx(theirs["metrics"], rel=1e-9)
    answers = list(Path("here").glob("trials/*/*.npy"))
    if "memory_limit" in options:  # the columns' importance is estimated on as many rows as the budget holds
        answers = [path for path in answers if path.stem != "importance"]
    assert answers
    for path in answers:
        np.testing.assert_allclose(np.load(Path("spread", *path.parts[1:])), np.load(path), rtol=0, atol=1e-7)
    return spread


@pytest.mark.parametrize(
    ("task", "models", "more"),
    [
        ("cluster", [{"kmeans": {"n_clusters": 4}}], {}),
        ("cluster", [{"kmeans": {"n_clusters": 3}}], {"backend": "torch"}),
        ("cluster", [{"gmm": {"n_components": 3}}], {}),
        (
            "classify",
            ["logistic_regression"],
            {"validate": {"n_splits": 2}, "data": {"path": "distinct.npz", "target": "y"}},
        ),
        ("outliers", ["lof", "knn_distance", "cof", "abod"], {"data": "rows.npz"}),
        ("outliers", [{"lof": {"metric": "cosine"}}], {"data": "rows.npz"}),
    ],
)
def test_a_spread_fit_gives_the_in_memory_result(shares, task, models, more):
    assert_same_answers({"task": task, "data": {"path": "rows.npz", "target": "y"}, "models": models} | more)
    assert set(shares.read_text().splitlines()) == {f"{N_ROWS // 2} {N_ROWS}"} | (
        {f"{N_ROWS // 4} {N_ROWS // 2}"} if task == "classify" else set()
    )


@pytest.fixture
def openings(cluster, tmp_path):
    cluster.client.run(preload.watch_opening, log := tmp_path / "openings")
    yield lambda: len(log.read_text().split())
    cluster.client.run(preload.watch_opening, None)


def write_long_tables(n_rows=12_000, width=40):
    """Of several hashed pieces. The second half alone would be read and prepared otherwise."""
    rng = np.random.default_rng(0)
    groups = np.sort(rng.integers(3, size=n_rows))
    rows = rng.normal(size=(n_rows, width)) + 3 * np.eye(width)[groups] + 1000
    np.save("long.npy", np.column_stack([rows, groups]))
    is_early = np.arange(n_rows) < n_rows // 4
    columns = {f"x{at}": values for at, values in enumerate(rows.T)} | {
        "Gaps ": pa.array(rng.integers(9, size=n_rows), mask=rng.random(n_rows) < 0.1),
        "early": is_early * rng.random(n_rows),
        "town": np.where(is_early, "Turku", rng.choice(["Oslo", "oslo ", "Lund"], n_rows)),
        "day": np.datetime64("2020-01-01") + rng.integers(900, size=n_rows),
        "y": pa.array(rng.permutation(groups), mask=np.arange(n_rows) % 97 == 5),
    }
    parquet.write_table(table := pa.table(columns), "long.parquet", row_group_size=1700)
    parquet.write_to_dataset(table, "long", ["town"], row_group_size=1700)


STREAMED = {"memory_limit": "14MB"}
CLUSTER = STREAMED | {
    "task": "cluster",
    "models": [{"kmeans": {"n_clusters": 3, "max_iter": 4}}],
    "metrics": ["sse"],
}
CLASSIFY = STREAMED | {"task": "classify", "models": ["logistic_regression"], "validate": {"n_splits": 2}}
MIXTURE = {
    "models": [{"gmm": {"n_components": 2}}],
    "prepare": ["impute", "one_hot", "standardize", {"pca": {"n_components": 3}}],
}


@pytest.mark.parametrize(
    ("job", "data"),
    [
        (CLUSTER | {"metrics": ["silhouette"], "precision": "float64"}, {"path": "long.npy", "target": 40}),
        (CLUSTER | {"prepare": [], "backend": "torch"}, "long.npy"),
        (CLUSTER | MIXTURE, {"path": "long", "target": "y"}),
        (CLASSIFY, {"path": "long.parquet", "target": "y"}),
    ],
)
def test_only_the_leader_opens_all_of_a_streamed_table(shares, openings, job, data):
    write_long_tables()
    result = assert_same_answers(job | {"data": data}, memory_limit=None)
    assert "streamed" in result["data"]["notes"][0]
    assert shares.exists()
    assert openings() == 1


def test_a_table_beside_a_streamed_one_stays_in_memory(cluster):
    def streamed_there():
        latest = list(session._sessions.values())[-1:]
        return [[table.dataset.is_mapped for table in one.plan.tables] for one in latest]

    write_long_tables()
    np.save("short.npy", np.load("long.npy")[:100])
    gpudm.run(CLUSTER | {"data": ["long.npy", "short.npy"]}, workers=2)
    assert [[True, False]] in cluster.client.run(streamed_there).values()


def test_a_helper_refuses_a_share_with_other_values():
    write_long_tables()
    config = resolve(Document.open(CLUSTER | {"data": "long.npy"}))
    (stage,) = make_plan(config).stages
    shard = Lineage.of(stage.training.features, stage.table).shard(7000, 9000)
    assert shard.span == range(6392, 9588)  # the 1 MB piece around it
    (block,) = shard.read(config).blocks([(7000, 9000)])
    np.testing.assert_array_equal(block, stage.training.features.table[7000:9000])
    np.load("long.npy", mmap_mode="r+")[8000, 3] += 1e-9
    assert shard.read(config) is None


def test_a_killed_helpers_share_of_a_file_is_read_again(shares):
    write_long_tables()
    Path(f"{shares}.fatal").write_text("3")
    assert_same_answers(CLUSTER | {"data": "long.parquet"}, memory_limit=None)
    assert not Path(f"{shares}.fatal").exists()


def test_a_pass_travels_without_its_rows_and_other_shares():
    rows, weights = ArrayRows(np.ones((100_000, 2))), np.arange(100_000.0)
    memos = shipping.NamedMemos(rows.memos(), True)
    memos[0]["large"] = os.urandom(10**5)

    def statistics(offset, block):
        return rows.shape, memos[0], part_of(weights, offset, block).tolist()

    packed, per_row = shipping.pack(statistics, rows)
    assert len(packed) < 5000
    slices = [shipping.ArraySlice(7, array[7:20]) for array in per_row]
    there = shipping.unpack(packed, ArrayRows(np.ones((5, 5))), {}, slices)
    assert there(9, np.ones((2, 2))) == ((5, 5), {}, [9.0, 10.0])


def test_a_helper_killed_between_passes_costs_no_result(shares):
    Path(f"{shares}.fatal").write_text("4")
    config = {"task": "classify", "data": {"path": "rows.npz", "target": "y"}, "validate": "holdout"}
    assert_same_answers(config | {"models": ["logistic_regression"]})
    assert not Path(f"{shares}.fatal").exists()
