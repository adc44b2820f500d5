"""One fit, spread by rows over the workers."""

import os
from pathlib import Path

import numpy as np
import pytest

import gpudm
from gpudm.core.rows import ArrayRows, part_of
from gpudm.experiment.distributed import shipping, spreading
from tests.distributed import preload

N_ROWS = 2400


@pytest.fixture
def shares(cluster, monkeypatch, tmp_path):
    """Lets small tables spread, and gives the file in which workers log each share that they are sent."""
    monkeypatch.setattr(spreading, "LEAST_CELLS", dict.fromkeys(spreading.LEAST_CELLS, 0))
    monkeypatch.setattr(spreading, "LEAST_SEARCHED", 0)
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=N_ROWS)
    rows = rng.normal(size=(N_ROWS, 6)) + 2 * np.eye(6)[groups] + 1000
    rows[-300:] = rows[:300]
    np.savez("rows.npz", X=rows, y=groups)
    np.save("rows.npy", rows)
    cluster.client.run(preload.watch_shares, log := tmp_path / "shares")
    yield log
    cluster.client.run(preload.watch_shares, None)


def assert_same_answers(config, **options):
    spread, here = gpudm.run(config, "spread", workers=2), gpudm.run(config | options, "here")
    for ours, theirs in zip(spread["trials"], here["trials"], strict=True):
        assert (ours["status"], ours["id"], ours["warnings"]) == ("ok", theirs["id"], theirs["warnings"])
        assert ours["metrics"] == pytest.approx(theirs["metrics"], rel=1e-9)
    answers = list(Path("here").glob("trials/*/*.npy"))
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
        ("classify", ["logistic_regression"], {"validate": {"n_splits": 2}}),
        ("outliers", ["lof", "knn_distance", "cof", "abod"], {"data": "rows.npz"}),
        ("outliers", [{"lof": {"metric": "cosine"}}], {"data": "rows.npz"}),
    ],
)
def test_a_spread_fit_gives_the_in_memory_result(shares, task, models, more):
    assert_same_answers({"task": task, "data": {"path": "rows.npz", "target": "y"}, "models": models} | more)
    assert set(shares.read_text().splitlines()) == {f"{N_ROWS // 2} {N_ROWS}"} | (
        {f"{N_ROWS // 4} {N_ROWS // 2}"} if task == "classify" else set()
    )


def test_a_streamed_table_spreads_too(shares):
    config = {"task": "cluster", "data": "rows.npy", "models": ["kmeans"], "metrics": ["davies_bouldin"]}
    result = assert_same_answers(config | {"memory_limit": "800KB"}, memory_limit=None)
    assert "streamed" in result["data"]["notes"][0]
    assert shares.exists()


def test_a_pass_travels_without_its_rows_and_other_shares():
    rows, weights = ArrayRows(np.ones((100_000, 2))), np.arange(100_000.0)
    memos = shipping.NamedMemos(rows.memos(), True)
    memos[0]["large"] = os.urandom(10**5)

    def statistics(offset, block):
        return rows.shape, memos[0], part_of(weights, offset, block).tolist()

    packed, per_row = shipping.pack(statistics, rows)
    assert len(packed) < 5000
    stretches = [shipping.Stretch(7, array[7:20]) for array in per_row]
    there = shipping.unpack(packed, ArrayRows(np.ones((5, 5))), {}, stretches)
    assert there(9, np.ones((2, 2))) == ((5, 5), {}, [9.0, 10.0])


def test_a_helper_killed_between_passes_costs_no_result(shares):
    Path(f"{shares}.fatal").write_text("4")
    config = {"task": "classify", "data": {"path": "rows.npz", "target": "y"}, "validate": "holdout"}
    assert_same_answers(config | {"models": ["logistic_regression"]})
    assert not Path(f"{shares}.fatal").exists()
