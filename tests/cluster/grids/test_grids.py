import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

import gpudm
from gpudm.cluster.grids._grid import cell_keys
from gpudm.cluster.grids.clique import CLIQUE
from gpudm.cluster.grids.sting import STING
from gpudm.errors import GpudmWarning, InputError
from tests.support.reference import expected, read_elki


def blobs(n=600, d=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) + 6 * rng.integers(2, size=(4, d))[rng.integers(4, size=n)]


def intervals_of(table, count):
    edges = np.linspace(table.min(axis=0), table.max(axis=0), count + 1)[1:-1]
    return (table[:, None, :] >= edges).sum(axis=1)


def dense_regions(intervals, count, least):
    """Each row's face-connected region of a full grid, from 0; -1 in a sparse cell."""
    cells = np.zeros((count,) * intervals.shape[1], int)
    np.add.at(cells, tuple(intervals.T), 1)
    return ndimage.label(cells >= least)[0][tuple(intervals.T)] - 1


@pytest.mark.parametrize(
    ("d", "n_levels", "start_level"), [(1, 7, 1), (2, 5, 3), (3, 4, 4), (4, 3, 1), (2, 1, 1)]
)
def test_sting_finds_the_dense_regions(d, n_levels, start_level):
    table, count = blobs(d=d), 2 ** (n_levels - 1)
    model = STING(n_levels=n_levels, start_level=start_level).fit(table)
    assert_array_equal(model.labels_, dense_regions(intervals_of(table, count), count, 5))
    assert_array_equal(model.predict(table), model.labels_)
    assert model.predict(table[:1] + 100).tolist() == [-1]


def test_stings_statistics_hold_at_every_level_despite_an_offset():
    table = blobs(d=2) + 1e9
    for level, cells in enumerate(STING().fit(table).levels_):
        groups = pd.DataFrame(table - 1e9).groupby(list(intervals_of(table, 2**level).T))
        assert_array_equal(cells.position, groups.size().index.tolist())
        assert_array_equal(cells.count, groups.size())
        assert_allclose(cells.variance, groups.var(ddof=0), atol=1e-6)
        for ours, theirs in [(cells.mean, "mean"), (cells.minimum, "min"), (cells.maximum, "max")]:
            assert_allclose(ours - 1e9, groups.agg(theirs), atol=1e-5)


def test_sting_keeps_to_its_region():
    table = np.repeat([0.0, 1, 2, 5, 6, 8], 5)[:, None]
    labels = STING(n_levels=4, region=[[1.5, 5.5]]).fit(table).labels_
    assert labels[::5].tolist() == [-1, 0, 0, 1, -1, -1]
    with pytest.raises(InputError, match="each of the 1 columns"):
        STING(region=[[0, 1], [0, 1]]).fit(table)


def test_a_wide_table_is_all_noise_to_sting_and_it_says_so():
    with pytest.warns(GpudmWarning, match="fewer columns"):
        assert set(STING().fit(blobs(d=200)).labels_) == {-1}


def test_keys_sort_as_rows_do_however_wide():
    cells = np.random.default_rng(0).integers(-1, 3, size=(50, 90))
    cells[:, :70] = cells[np.arange(50) % 3, :70]
    assert_array_equal(np.argsort(cell_keys(cells), kind="stable"), np.lexsort(cells.T[::-1]))


@pytest.mark.parametrize(("seed", "max_dim"), [(0, None), (1, None), (2, 2)])
def test_clique_finds_every_cluster_of_every_subspace(seed, max_dim):
    table, wanted = blobs(d=4, seed=seed), []
    for size in range(max_dim or 4, 0, -1):
        for subspace in itertools.combinations(range(4), size):
            regions = dense_regions(intervals_of(table[:, subspace], 6), 6, 13)
            wanted += [
                (subspace, np.flatnonzero(regions == one).tolist()) for one in range(regions.max() + 1)
            ]
    model = CLIQUE(n_intervals=6, max_dim=max_dim).fit(table)
    found = [(subspace, members.tolist()) for subspace, members in model.subspace_clusters_]
    assert sorted(found) == sorted(wanted)
    ranks = [(len(subspace), len(members)) for subspace, members in found]
    assert ranks == sorted(ranks, reverse=True)

    first = np.full(len(table), -1)
    for number, (_, members) in reversed(list(enumerate(found))):
        first[members] = number
    assert adjusted_rand_score(first, model.labels_) == 1
    assert_array_equal(model.predict(table), model.labels_)


def test_a_unit_exactly_at_tau_is_not_dense():
    table = np.repeat([0.0, 9.0], [29, 71])[:, None]  # 0.29 * 100 is under 29 in floats
    assert [len(members) for _, members in CLIQUE(tau=0.29).fit(table).subspace_clusters_] == [71]


def test_cliques_tables_name_the_columns_and_leave_out_constant_ones():
    frame = pd.DataFrame({"age": [0.0, 0, 0, 10], "same": 1.0, "pay": [4.0, 4, 0, 2]})
    tables = CLIQUE(n_intervals=2, tau=0.25).fit(frame).findings()
    clusters = pd.DataFrame(tables["subspace_clusters"])[["subspace", "size", "bounds", "label"]]
    assert clusters.to_numpy().tolist() == [
        ["age, pay", 2, "[0, 5], [2, 4]", 0],
        ["age", 3, "[0, 5]", 1],
        ["pay", 3, "[2, 4]", 2],
    ]
    assert tables["subspace_members"]["row"].tolist() == [0, 1, 0, 1, 2, 0, 1, 3]


def test_clique_without_a_dense_unit():
    with pytest.warns(GpudmWarning, match="Lower tau"):
        model = CLIQUE(tau=0.9).fit(blobs())
    assert set(model.labels_) == set(model.predict(blobs())) == {-1}
    assert model.subspace_clusters_ == list(model.findings()["subspace_clusters"]["size"]) == []


@pytest.mark.parametrize(
    ("table", "remedy"), [(blobs(100, 1000), "to 1,"), (np.tile(blobs(100, 1), 60), "to 2,")]
)
def test_clique_refuses_an_explosion_of_subspaces(table, remedy):
    with pytest.raises(InputError, match=f"Set max_dim {remedy}"):
        CLIQUE().fit(table)


def test_elkis_clique(reference_data):
    file = "clusters/subspace-simple.csv"
    clusters = CLIQUE(n_intervals=20, tau=0.1).fit(read_elki(reference_data / file)[0]).subspace_clusters_
    sizes = sorted(len(members) for _, members in clusters)
    assert sizes == expected(reference_data, file, "clique", "cluster_sizes").value


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_moves_no_value_off_its_boundary(dtype):
    rng = np.random.default_rng(0)
    for _ in range(10):
        ratings = rng.integers(11, size=(300, 1))
        scaled = ((ratings - ratings.mean()) / ratings.std()).astype(dtype)
        assert CLIQUE().fit(scaled).findings()["subspace_clusters"]["units"].tolist() == [10]
        assert len(STING(n_levels=4).fit(scaled[ratings[:, 0] <= 8]).levels_[-1].count) == 8


def test_a_run_speaks_in_the_files_own_units(tmp_path):
    ages = np.r_[np.arange(31), np.arange(70, 81)].repeat(5)
    pd.DataFrame({"age": ages}).to_csv(tmp_path / "people.csv", index=False)
    models = [{"sting": {"region": [[61, 90]]}}, "clique"]
    config = {"task": "cluster", "data": {"path": str(tmp_path / "people.csv")}, "models": models}
    gpudm.run(config, out=tmp_path / "run")
    cells = pd.read_csv(next(tmp_path.glob("run/tables/*dense_cells.csv")))
    assert_allclose(cells[["count", "age minimum", "age mean"]], [[25, 70, 72], [30, 75, 77.5]])
    boxes = pd.read_csv(next(tmp_path.glob("run/tables/*subspace_clusters.csv")))
    assert boxes["bounds"].tolist() == ["[0, 32]", "[64, 80]"]
