"""`gpudm init`, then `gpudm run`, with no edit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import gpudm
from gpudm.cli.draft import draft_config
from gpudm.experiment.apply.answering import apply
from gpudm.experiment.tasks.cluster.candidates import KMEANS, candidates
from gpudm.experiment.tasks.cluster.evidence import structureless
from gpudm.report.conclusion import conclusion_of
from gpudm.report.run import read_runs


def answer(folder, table):
    pd.DataFrame(table).rename(columns=lambda name: f"x{name}" if isinstance(name, int) else name).to_csv(
        folder / "rows.csv", index=False
    )
    (folder / "job.yaml").write_text(draft_config(folder / "rows.csv", "cluster"))
    gpudm.run(folder / "job.yaml", folder / "run")
    (run,) = read_runs(folder / "run")
    assert not run.facts["failures"]
    return pd.read_csv(folder / "run/tables/clusters.csv")["cluster"], conclusion_of(run)


def applied(folder, path):
    assert not apply(folder / "run", path, folder / "applied.csv").drift
    return pd.read_csv(folder / "applied.csv")["cluster"]


@pytest.mark.parametrize(
    ("X", "truth"),
    [
        make_blobs(600, centers=[[0, 0], [9, 0], [4, 9], [50, 50], [59, 50]], random_state=0),
        make_blobs(1200, 6, centers=31, center_box=(-20, 20), random_state=0),
        make_moons(600, noise=0.06, random_state=0),
    ],
    ids=["five in two families", "thirty-one", "moons"],
)
def test_finds_the_count_and_the_shape(tmp_path, X, truth):
    labels, verdict = answer(tmp_path, X)
    assert adjusted_rand_score(truth, labels) > 0.99
    assert verdict == (f"The {len(X):,} rows fall into {len(set(truth))} distinct groups.", [])
    assert applied(tmp_path, tmp_path / "rows.csv").equals(labels)


@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_one_cloud_is_called_a_cut(tmp_path, draw):
    labels, verdict = answer(tmp_path, getattr(np.random.default_rng(0), draw)(size=(800, 4)))
    assert "no natural groups" in verdict.headline
    assert "a choice" in verdict.doubts[0]
    assert labels.nunique() <= 10


@pytest.mark.parametrize(
    ("draw", "n", "seed"), [("normal", 150, 1), ("uniform", 150, 4), ("uniform", 50, 0), ("uniform", 50, 4)]
)
def test_the_chance_gaps_of_one_short_column_are_no_groups(tmp_path, draw, n, seed):
    _, verdict = answer(tmp_path, getattr(np.random.default_rng(seed), draw)(size=(n, 1)))
    assert "distinct" not in verdict.headline


def test_two_groups_in_one_short_column_are_distinct(tmp_path):
    _, verdict = answer(tmp_path, np.random.default_rng(0).normal(size=100) + 9 * (np.arange(100) % 2))
    assert "2 distinct groups" in verdict.headline


def test_a_dozen_rows_are_too_few_to_judge(tmp_path):
    assert "too few" in answer(tmp_path, np.random.default_rng(0).normal(size=(12, 2)))[1].doubts[0]


def test_a_wide_tables_references_have_its_spread():
    table = np.random.default_rng(0).normal(size=(60, 200)) * np.geomspace(1, 100, 200)
    spread = np.mean([other.var(axis=0) for other in structureless(table, 40)], axis=0)
    np.testing.assert_allclose(spread, table.var(axis=0), rtol=0.15)


def test_money_makes_no_segment_of_one_and_is_profiled_by_medians(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(5, 2, (600, 2)).round(2), columns=["revenue: net", "units"])
    labels, _ = answer(tmp_path, table)
    assert labels.value_counts().min() > 0.02 * len(table)
    profiles = pd.read_csv(tmp_path / "run/tables/cluster_profiles.csv")
    np.testing.assert_allclose(profiles["median units"], table["units"].groupby(labels).median())


def test_an_idle_customer_changes_segment_in_a_later_file(tmp_path):
    rng = np.random.default_rng(0)
    idle_days = np.r_[rng.integers(0, 30, 150), rng.integers(150, 180, 150)]
    table = pd.DataFrame({"last_order": pd.Timestamp("2024-10-31") - pd.to_timedelta(idle_days, "D")})
    labels, _ = answer(tmp_path, table)
    table.loc[1:, "last_order"] += pd.Timedelta(days=150)
    table.to_csv(tmp_path / "later.csv", index=False)
    later = applied(tmp_path, tmp_path / "later.csv")
    assert later[1:].equals(labels[1:])
    assert later[0] == labels[299] != labels[0]


def test_a_few_far_rows_are_called_strays_and_not_groups(tmp_path):
    table = np.random.default_rng(0).normal(size=(600, 2)) + 10 * (np.arange(600) % 2)[:, None]
    table[:2] = [[300, 0], [0, 300]]
    config = {"task": "cluster", "data": table, "models": [{"kmeans": {"n_clusters": 4}}], "prepare": []}
    gpudm.run(config, tmp_path / "run")
    headline = conclusion_of(read_runs(tmp_path / "run")[0]).headline
    assert headline == "The 600 rows fall into 2 groups, apart from 2 strays in 2 tiny clusters."


def test_rows_on_a_surface_are_not_drafted_dozens_of_clusters():
    rng = np.random.default_rng(0)
    count, price = rng.geometric(0.4, 600), rng.lognormal(size=600)
    table = np.log(np.c_[count, price, count * price])
    assert max(candidates(table / table.std(axis=0), 600, has_shapes=False).values[KMEANS]) == 10
