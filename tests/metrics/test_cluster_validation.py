import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.metrics as theirs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

import gpudm
from gpudm import use_precision
from gpudm.backend import to_host
from gpudm.cluster import KMeans
from gpudm.errors import InputError, UndefinedMetricError
from gpudm.metrics.agreement import (
    conditional_entropy,
    fowlkes_mallows,
    mutual_information,
    pair_counts,
    pair_jaccard,
    rand,
)
from gpudm.metrics.dunn_index import dunn
from gpudm.metrics.resampling import stability
from gpudm.metrics.scatter import sse
from gpudm.metrics.separation import silhouette, silhouette_samples
from tests.support import oracles
from tests.support.reference import expected, read_clusters
from tests.support.tables import make_table

FPC = json.loads((Path(__file__).parents[1] / "oracles/validation.json").read_text())


def test_the_worked_example():
    pair = list("AAABBCCCBC"), [0] * 5 + [1] * 3 + [2] * 2
    assert pair_counts(*pair) == (7, 7, 5, 26)
    measures = pair_jaccard, rand, fowlkes_mallows, conditional_entropy, mutual_information
    assert [measure(*pair) for measure in measures] == pytest.approx(
        [0.3684, 0.7333, 0.5401, 0.4751, 0.6138], abs=1e-4
    )
    assert conditional_entropy(*pair, base=2) == pytest.approx(0.4751 / math.log(2), abs=1e-4)


@pytest.mark.parametrize(
    ("truth", "labels"),
    [
        np.random.default_rng(0).integers(-1, [[4], [30]], (2, 400)),
        (np.arange(300_000, dtype=np.int32) % 2, np.arange(300_000) % 10 < 3),
        ([1, 1, 1], [4, 4, 4]),
        ([0, 1, 2], [5, 4, 3]),
        ([1, 1, 1], [0, 1, 2]),
        ([7], [7]),
    ],
)
def test_agreement_as_in_scikit_learn(truth, labels):
    (tn, fp), (fn, tp) = theirs.cluster.pair_confusion_matrix(truth, labels) // 2
    assert pair_counts(truth, labels) == (tp, fp, fn, tn)
    assert rand(truth, labels) == pytest.approx(theirs.rand_score(truth, labels))
    assert fowlkes_mallows(truth, labels) == pytest.approx(theirs.fowlkes_mallows_score(truth, labels))
    information = theirs.mutual_info_score(truth, labels)
    assert mutual_information(truth, labels) == pytest.approx(information)
    assert conditional_entropy(truth, labels) == pytest.approx(
        theirs.mutual_info_score(truth, truth) - information
    )


def test_sse_is_inertia_in_any_units_and_leaves_noise_out(engine):
    table = make_table("plain64", 300, 7)
    fit = sklearn.cluster.KMeans(4, tol=0, random_state=0).fit(table)
    noisy, labels = np.vstack([table, table[:9] + 50]), np.append(fit.labels_, [-1] * 9)
    assert sse(engine.put(noisy + 1e6), labels) == pytest.approx(fit.inertia_, rel=1e-8)
    assert sse(engine.put(noisy * 1e120), labels) == pytest.approx(fit.inertia_ * 1e240)
    assert sse(engine.put(table), np.zeros(300, int)) == pytest.approx(table.var(axis=0).sum() * 300)


def test_sse_of_the_published_partition(reference_data):
    table, _ = read_clusters(reference_data / "clusters/s1.data.gz")
    published = expected(reference_data, "clusters/s1.data.gz", "kmeans", "sse")
    labels = KMeans(15, n_init=10, random_state=0).fit(table).labels_
    assert sse(table, labels) == pytest.approx(published.value, abs=published.tolerance)


def brute_dunn(table, labels, metric="euclidean", **options):
    table, labels = table[labels != -1].astype(np.float64), labels[labels != -1]
    distances, together = cdist(table, table, metric, **options), labels[:, None] == labels
    return distances[~together].min() / distances[together].max()


def by_nearest_row(table, k):
    labels = cdist(table, table[:: len(table) // k][:k]).argmin(axis=1)
    return np.where(np.arange(len(table)) % 11 == 0, -1, labels)


@pytest.mark.parametrize("kind", ["plain32", "offset", "far_groups32", "far_groups64", "ties", "huge32"])
def test_dunn_against_brute_force(engine, kind):
    table = make_table(kind, 500, 7)
    labels = by_nearest_row(table, 6)
    assert dunn(engine.put(table), engine.put(labels)) == pytest.approx(brute_dunn(table, labels), rel=1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_dunn_prunes_nothing_that_matters(seed):
    rng = np.random.default_rng(seed)
    table = rng.standard_t(3, size=(700, rng.choice([2, 3, 20])))
    if seed % 4 == 0:  # every row is as far from the centre as any
        table /= np.linalg.norm(table, axis=1, keepdims=True)
    k = rng.choice([2, 7, 300])
    labels = rng.integers(k, size=700) if seed % 3 == 0 else by_nearest_row(table, k)
    metric = ["euclidean", "chebyshev", "cosine", "minkowski", "euclidean"][seed % 5]
    options = {"p": 3} if metric == "minkowski" else {}
    assert dunn(table, labels, metric=metric, **options) == pytest.approx(
        brute_dunn(table, labels, metric, **options), rel=1e-10, abs=1e-15
    )


def test_dunn_between_centroids():
    table = make_table("plain64", 400, 3)
    labels = by_nearest_row(table, 5)
    groups = [table[labels == label] for label in range(5)]
    ratio = pdist([rows.mean(axis=0) for rows in groups]).min() / max(pdist(rows).max() for rows in groups)
    assert dunn(table * 1e-150, labels, between="centroid") == pytest.approx(ratio)


def test_dunn_at_its_limits():
    assert dunn([[0], [1], [1], [3]], [0, 0, 1, 1]) == 0
    for labels, reason in ([0, 0, -1], "1 cluster"), ([0, 0, 1], "single point"):
        with pytest.raises(UndefinedMetricError, match=reason):
            dunn([[0.1], [0.1], [5]], labels)


def one_clear_group_and_a_cloud():
    rng = np.random.default_rng(0)
    return np.vstack([rng.normal(size=(40, 2)) / 10 + 30, rng.normal(size=(120, 2))])


def test_stability_tells_a_real_cluster_from_a_cut_cloud(engine):
    model = KMeans(4, random_state=0)
    found = stability(engine.put(one_clear_group_and_a_cloud()), model, n_bootstrap=4, random_state=0)
    assert found.jaccard.shape == (4, 4)
    assert found.sizes[np.argmax(found.means)] == 40
    assert np.sort(found.means)[-1] == 1 > np.sort(found.means)[-2]
    assert not hasattr(model, "labels_")


def test_stability_takes_frames_lists_names_and_square_matrices():
    table, options = one_clear_group_and_a_cloud(), {"n_bootstrap": 5, "random_state": 1}
    first = stability(table, KMeans(4), **options)
    for given in (pd.DataFrame(table, index=np.arange(160)[::-1]), table.tolist()):
        assert_array_equal(stability(given, {"kmeans": {"n_clusters": 4}}, **options).jaccard, first.jaccard)
    direct = stability(table, sklearn.cluster.DBSCAN(0.4), **options)
    square = stability(cdist(table, table), sklearn.cluster.DBSCAN(0.4, metric="precomputed"), **options)
    assert -1 not in direct.clusters
    assert_allclose(square.jaccard, direct.jaccard)


def test_stability_says_why_it_has_no_value():
    table = one_clear_group_and_a_cloud()[:10]
    with pytest.raises(UndefinedMetricError, match="distinct rows could not be clustered"):
        stability(table, KMeans(10), random_state=0)
    with pytest.raises(UndefinedMetricError, match="Every row is noise"):
        stability(table, sklearn.cluster.DBSCAN(1e-9))
    with pytest.raises(InputError, match="n_bootstrap is 0"):
        stability(table, KMeans(2), n_bootstrap=0)


def test_dunn_and_sse_as_in_fpc():
    for metric, found in FPC["indices"].items():
        assert dunn(FPC["rows"], FPC["labels"], metric=metric) == pytest.approx(found["dunn"], rel=1e-12)
    assert sse(FPC["rows"], FPC["labels"]) == pytest.approx(FPC["indices"]["euclidean"]["within.cluster.ss"])


def test_stability_as_in_fpc_on_its_own_draws():
    samples = iter(FPC["samples"])

    class Replay(np.random.Generator):
        def integers(self, high, size):
            return np.array(next(samples)) if high == size else super().integers(high, size=size)

    model = sklearn.cluster.AgglomerativeClustering(5, linkage="average")
    found = stability(
        FPC["rows"], model, n_bootstrap=20, labels=FPC["partition"], random_state=Replay(np.random.PCG64(0))
    )
    assert_allclose(found.jaccard, FPC["jaccard"], atol=1e-12)
    assert (found.jaccard == 0).any()  # a cluster was absent from a sample
    table = found.findings()["stability"]
    assert_allclose([20 * table["dissolved"], 20 * table["recovered"]], [FPC["dissolved"], FPC["recovered"]])


@pytest.mark.parametrize("k", [4, 90])
@pytest.mark.parametrize("metric", ["precomputed", "jaccard", "interval_distance"])
@use_precision("float64")
def test_silhouette_and_dunn_on_any_proximity(engine, metric, k):
    rng = np.random.default_rng(0)
    flags, labels = (rng.random((300, 30)) < 0.3) * 1.0, rng.integers(-1, k, 300)
    scaled = flags / flags.std(axis=0)
    distances = cdist(scaled, scaled) if metric == "interval_distance" else cdist(flags, flags, "jaccard")
    given = engine.put(distances if metric == "precomputed" else flags)
    widths = to_host(silhouette_samples(given, labels, metric=metric))
    assert_allclose(widths, oracles.silhouette_samples(distances, labels), atol=1e-9)
    together, kept = labels[:, None] == labels, np.outer(labels >= 0, labels >= 0)
    ratio = distances[kept & ~together].min() / distances[kept & together].max()
    assert dunn(given, labels, metric=metric) == pytest.approx(ratio)


def test_a_sample_of_a_precomputed_matrix_takes_rows_and_columns():
    table = make_table("plain64", 200, 3)
    labels, options = table[:, 0] > 0, {"sample_size": 40, "random_state": 3}
    assert silhouette(cdist(table, table), labels, metric="precomputed", **options) == pytest.approx(
        silhouette(table, labels, **options)
    )


def test_measures_from_a_config(tmp_path):
    rng = np.random.default_rng(0)
    kind = np.repeat(["a", "b"], 30)
    frame = pd.DataFrame(
        {"x": rng.normal(size=60) + 20 * (kind == "a"), "shade": rng.choice(list("rgb"), 60)}
    )
    frame.assign(kind=kind).to_csv(tmp_path / "t.csv", index=False)
    asked = [{"stability": {"n_bootstrap": 3}}, {"silhouette": {"metric": "gower"}}, "dunn", "pair_counts"]
    (trial,) = gpudm.run(
        {
            "task": "cluster",
            "data": {"path": tmp_path / "t.csv", "target": "kind"},
            "prepare": ["one_hot"],
            "models": [{"kmeans": {"n_clusters": 2}}],
            "metrics": asked,
        }
    )["trials"]
    x, shade = frame["x"].to_numpy(), frame["shade"].to_numpy(str)
    gower = (abs(x[:, None] - x) / np.ptp(x) + (shade[:, None] != shade)) / 2
    expected = theirs.silhouette_score(gower, kind, metric="precomputed")
    assert trial["metrics"]["silhouette"] == pytest.approx(expected)
    assert silhouette(frame, kind, metric="gower") == pytest.approx(expected)
    assert (trial["metrics"]["stability"], trial["metrics"]["pair_counts_tp"]) == (1, 870)
    assert trial["metric_details"]["stability"]["size"] == [30, 30]
