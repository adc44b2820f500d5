"""Sparse rows give the dense rows' answers, and are never made dense."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics as reference
from sklearn import preprocessing

from gpudm import metrics
from gpudm.classify import KNeighborsClassifier
from gpudm.cluster import DBSCAN, KMeans
from gpudm.errors import InputError
from gpudm.neighbors import NeighborGraph
from gpudm.outlier import LOF, KNNDistance
from gpudm.preprocessing import MinMaxScaler, Normalizer, StandardScaler, TruncatedSVD


def documents(n=240, d=1200, seed=0):
    """Three topics with words of their own, one empty row and one repeat."""
    rng = np.random.default_rng(seed)
    table = (rng.random((n, d)) < 0.01 + 0.3 * (np.arange(d) // 30 == np.arange(n)[:, None] % 3)) * 1.0
    table *= rng.random((n, d))
    table[5], table[7] = 0, table[4]
    return table


DENSE = documents()
SPARSE = sparse.csr_array(DENSE)
TOPICS = np.arange(len(DENSE)) % 3


def too_wide_to_be_dense():
    """The same rows 200 times, among a million empty columns: 384 GB."""
    return sparse.hstack([sparse.vstack([SPARSE] * 200), sparse.csr_array((48_000, 10**6))], format="csr")


@pytest.mark.parametrize("init", ["k-means++", "random", np.vstack([DENSE[:3], DENSE[0] + 50])])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_kmeans(init, offset):
    """An offset that one row lacks cancels every digit of a dot product. One start empties a cluster."""
    dense, weights = DENSE.copy(), np.arange(len(DENSE)) % 4
    dense[1:, -1] += offset
    ours, theirs = (
        KMeans(4, init=init, n_init=1, tol=0, random_state=1).fit(X, sample_weight=weights)
        for X in (sparse.coo_matrix(dense), dense)
    )
    assert np.array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-6)
    assert np.array_equal(ours.predict(sparse.csr_array(dense)), ours.labels_)
    distances = ours.transform(sparse.csr_array(dense))
    np.testing.assert_allclose(distances, ours.transform(dense), rtol=1e-10, atol=np.spacing(offset + 50.0))


@pytest.mark.parametrize("shape", [(100, 1200), (1300, 200), (600, 1200), (1200, 600)])
@pytest.mark.parametrize("rank", [None, 3])
def test_svd_equals_lapack(shape, rank):
    dense = documents(*shape)
    dense = dense if rank is None else dense[np.arange(len(dense)) % rank]
    model, (_, values, vectors) = TruncatedSVD(n_components=6), np.linalg.svd(dense, full_matrices=False)
    scores, k = model.fit_transform(sparse.csr_array(dense)), rank or 6
    np.testing.assert_allclose(model.singular_values_, values[:6], rtol=1e-10, atol=1e-9)
    np.testing.assert_allclose(abs(scores[:, :k]), abs(dense @ vectors[:k].T), atol=1e-5)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(6), atol=1e-7)
    shares = scores.var(axis=0) / dense.var(axis=0).sum()
    np.testing.assert_allclose(model.explained_variance_ratio_, shares, atol=1e-12)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (StandardScaler(with_mean=False), preprocessing.StandardScaler(with_mean=False)),
        (MinMaxScaler(), preprocessing.MaxAbsScaler()),
        *((Normalizer(norm=norm), preprocessing.Normalizer(norm)) for norm in ("l1", "l2", "max")),
    ],
)
def test_scalers(ours, theirs):
    np.testing.assert_allclose(ours.fit_transform(SPARSE).toarray(), theirs.fit_transform(DENSE))


def test_centring_fills_the_zeros_in():
    np.testing.assert_allclose(StandardScaler().fit_transform(SPARSE), preprocessing.scale(DENSE), atol=1e-12)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_neighbours(metric):
    exact = reference.pairwise_distances(DENSE, metric=metric) + np.diag(np.full(len(DENSE), np.inf))
    distances, indices = NeighborGraph(SPARSE, 4, metric=metric).row_neighbors()
    np.testing.assert_allclose(distances, np.sort(exact, axis=1)[:, :4], atol=1e-7)
    np.testing.assert_allclose(distances, np.take_along_axis(exact, indices, axis=1), atol=1e-7)
    new = documents(30, seed=1)
    expected = KNNDistance(4, metric=metric).fit(DENSE).decision_function(new)
    for fitted, asked in [(SPARSE, sparse.csr_array(new)), (SPARSE, new), (DENSE, sparse.csr_array(new))]:
        np.testing.assert_allclose(
            KNNDistance(4, metric=metric).fit(fitted).decision_function(asked), expected
        )


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_metrics(metric):
    labels = np.where(np.arange(len(DENSE)) % 50 == 1, -1, TOPICS)
    widths = metrics.silhouette_samples(DENSE, labels, metric=metric)
    np.testing.assert_allclose(metrics.silhouette_samples(SPARSE, labels, metric=metric), widths, atol=1e-5)
    assert metrics.silhouette(SPARSE, TOPICS) == pytest.approx(reference.silhouette_score(DENSE, TOPICS))
    assert metrics.davies_bouldin(SPARSE, TOPICS) == pytest.approx(
        reference.davies_bouldin_score(DENSE, TOPICS)
    )


def test_a_table_too_wide_to_be_dense():
    table, topics = too_wide_to_be_dense(), np.tile(TOPICS, 200)
    assert reference.adjusted_rand_score(KMeans(3, random_state=0).fit(table).labels_, topics) > 0.95
    assert len(LOF(5, metric="cosine").fit(table).decision_scores_) == len(topics)
    assert KNeighborsClassifier(metric="cosine").fit(table, topics).predict(table[:3]).tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="`svd"):
        DBSCAN().fit(table)
