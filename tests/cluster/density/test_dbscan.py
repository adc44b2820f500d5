import json
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from gpudm.backend import to_host
from gpudm.cluster.density.dbscan import DBSCAN
from gpudm.cluster.density.optics import OPTICS
from gpudm.core.sharing import share_work
from gpudm.kernels.dispatch import use_body
from gpudm.kernels.radius_search import RadiusIndex
from tests.support.reference import expected, read_clusters, read_elki
from tests.support.tables import make_table


def blobs(n=300, d=2, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) + 3.5 * rng.integers(3, size=(n, 1))


def joined(distances, cores, core_labels, eps):
    to_cores = distances[:, cores]
    return np.where(to_cores.min(axis=1) <= eps, core_labels[to_cores.argmin(axis=1)], -1)


def check(model, distances, weights=None):
    """scikit-learn's core rows and their clusters; every other row goes with its nearest core row."""
    peer = sklearn.cluster.DBSCAN(model.eps, min_samples=model.min_samples, metric="precomputed")
    cores = peer.fit(distances, sample_weight=weights).core_sample_indices_
    assert 0 < len(cores) < len(distances)
    assert_array_equal(to_host(model.core_sample_indices_), cores)
    assert_array_equal(to_host(model.labels_), joined(distances, cores, peer.labels_[cores], model.eps))


@pytest.mark.parametrize("kind", ["offset", "far_groups32", "epoch_seconds", "equal_rows", "ties"])
def test_hard_tables(engine, kind):
    table = make_table(kind, 300, 5)
    distances = cdist(table, table)
    eps = float(np.quantile(np.sort(distances, axis=1)[:, 9], 0.6)) * (1 + 1e-9)
    check(DBSCAN(eps, min_samples=12).fit(engine.put(table)), distances)


@pytest.mark.parametrize(
    ("metric", "theirs", "eps"),
    [
        ("manhattan", "cityblock", 1.0),
        ("cosine", "cosine", 0.002),
        ("matching", "hamming", 0.2),
        ("jaccard", "jaccard", 0.25),
        ("precomputed", "euclidean", 0.6),
    ],
)
def test_other_metrics_and_new_rows(engine, metric, theirs, eps):
    table = blobs(260, 3) if metric not in ("matching", "jaccard") else (blobs(260, 9) % 3 > 1.5) * 1.0
    table = table.astype(np.float32)
    distances = cdist(table, table[:200], theirs)
    given = distances if metric == "precomputed" else table
    model = DBSCAN(eps, metric=metric).fit(engine.put(given[:200]))
    check(model, distances[:200])
    cores, labels = to_host(model.core_sample_indices_), to_host(model.labels_)
    assert_array_equal(
        to_host(model.predict(engine.put(given))), joined(distances, cores, labels[cores], eps)
    )


def test_a_mixed_frame_with_missing_values():
    frame = pd.DataFrame({"colour": [*"rrrrbbbb", "g"], "size": [1, 1.1, None, 1.2, 9, 9.1, 9.2, 9, 5]})
    assert DBSCAN(0.1, min_samples=3, metric="gower").fit(frame).labels_.tolist() == [0] * 4 + [1] * 4 + [-1]


def test_a_new_row_of_zeros_is_at_cosine_distance_one():
    model = DBSCAN(0.6, metric="cosine").fit(blobs(50) + 10)
    assert model.predict(np.array([[0.0, 0.0], [1.0, 1.0]])).tolist() == [-1, 0]


def test_weights(engine):
    table, weights = blobs(), np.random.default_rng(1).integers(4, size=300) * 0.75
    model = DBSCAN(0.4).fit(engine.put(table), sample_weight=engine.put(weights))
    check(model, cdist(table, table), weights)


def test_a_border_row_joins_the_nearer_cluster_in_any_order():
    line = np.array([0, 0.1, 0.2, 0.3, 1.25, 2.1, 2.3, 2.4, 2.5])[:, None]
    assert DBSCAN(1, min_samples=4).fit(line).labels_.tolist() == [0] * 4 + [1] * 5
    assert DBSCAN(1, min_samples=4).fit(line[::-1]).labels_.tolist() == [0] * 5 + [1] * 4


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_change_nothing(unit):
    assert_array_equal(DBSCAN(0.4 * unit).fit(blobs() * unit).labels_, DBSCAN(0.4).fit(blobs()).labels_)


def test_all_noise():
    model = DBSCAN(1e-9).fit(blobs())
    assert set(model.labels_) == set(model.predict(blobs())) == {-1}


def test_a_sweep_counts_once():
    table, settings = blobs(), [(eps, least) for eps in (0.5, 0.35, 0.4) for least in (3, 8)]
    models = [DBSCAN(eps, min_samples=least) for eps, least in settings]
    spy = mock.patch.object(RadiusIndex, "counts", autospec=True, side_effect=RadiusIndex.counts)
    with spy as counts, share_work(models) as work:
        for model in models:
            check(model.fit(table), cdist(table, table))
            work.done(model)
    assert counts.call_count == 1


def test_no_neighbour_lists_are_stored():
    table = np.random.default_rng(0).random((10000, 2))
    DBSCAN(0.01).fit(table)
    tracemalloc.start()
    labels = DBSCAN(1).fit(table).labels_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(labels) == {0}
    assert peak < 20 * table.nbytes


def test_r_agrees():
    stored = json.loads((Path(__file__).parents[2] / "oracles/density.json").read_text(encoding="utf-8"))
    table, labels, is_core = (np.array(stored[key]) for key in ("table", "labels", "is_core"))
    model = DBSCAN(stored["eps"], min_samples=stored["min_samples"]).fit(table)
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(is_core))
    assert_array_equal(model.labels_[is_core], labels[is_core])
    assert_array_equal(model.labels_ == -1, labels == -1)
    assert_allclose(OPTICS().fit(table).core_distances_, stored["core_distances"], rtol=1e-12)


@pytest.mark.parametrize("file", ["clusters/3clusters-and-noise-2d.csv", "clusters/single-link-effect.ascii"])
def test_elkis_values(reference_data, file):
    table, truth = read_elki(reference_data / file)
    eps, least = (0.04, 20) if "noise" in file else (11.5, 120)
    labels = DBSCAN(eps, min_samples=least).fit(table).labels_
    cells = contingency_matrix(truth, labels)
    assert sorted(cells.sum(axis=0)) == expected(reference_data, file, "dbscan", "cluster_sizes").value
    margins = (cells.sum(axis=0) ** 2).sum() + (cells.sum(axis=1) ** 2).sum()
    expected(reference_data, file, "dbscan", "pair_f1").check(2 * (cells**2).sum() / margins)


def test_the_shapes_of_chameleon(reference_data):
    file = "clusters/chameleon_t4_8k.data.gz"
    table, truth = read_clusters(reference_data / file)
    with use_body("cpu"):
        model = DBSCAN(10, min_samples=20).fit(table)
    found = [model.labels_.max() + 1, len(model.core_sample_indices_), np.sum(model.labels_ == -1)]
    assert found == expected(reference_data, file, "dbscan", "[n_clusters, n_core, n_noise]").value
    expected(reference_data, file, "dbscan", "ari").check(adjusted_rand_score(truth, model.labels_))
