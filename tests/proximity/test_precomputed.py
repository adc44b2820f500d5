"""Given distances, dense or as a sparse graph, give what the rows themselves give."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import LocalOutlierFactor, kneighbors_graph

import gpudm
from gpudm import cluster, metrics, outlier
from gpudm.backend import to_host
from gpudm.classify import KNeighborsClassifier
from gpudm.errors import InputError
from gpudm.experiment.apply.answering import apply
from gpudm.proximity import dissimilarity_matrix

RNG = np.random.default_rng(0)
CLASSES = np.arange(120) % 3
DISTINCT = RNG.normal(size=(120, 2)) + 5 * np.eye(3, 2)[CLASSES]
TABLE = np.r_[DISTINCT[:114], DISTINCT[:3], DISTINCT[:3]]
NEW = np.r_[RNG.normal(size=(20, 2)) * 2, TABLE[:2]]


def graph(rows, radius):
    distances = cdist(rows, TABLE)
    return sparse.coo_array(
        (distances[distances <= radius], np.nonzero(distances <= radius)), distances.shape
    )


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, lambda full: sparse.triu(full, 1)])
@pytest.mark.parametrize(
    "build",
    [
        lambda **more: cluster.DBSCAN(0.6, **more),
        lambda **more: cluster.OPTICS(max_eps=0.9, **more),
        lambda **more: cluster.OPTICS(max_eps=0.6, cluster_method="dbscan", **more),
        lambda **more: outlier.DBOutlier(0.6, **more),
    ],
)
def test_an_absent_pair_is_far(build, form):
    ours, plain = build(metric="precomputed").fit(form(graph(TABLE, 1))), build().fit(TABLE)
    assert len(set(plain.labels_)) > 1
    assert_array_equal(ours.labels_, plain.labels_)
    if hasattr(plain, "predict"):
        assert_array_equal(ours.predict(graph(NEW, 1)), plain.predict(NEW))
        assert_array_equal(ours.predict(cdist(NEW, TABLE)), plain.predict(NEW))


def test_dbscan_weighs_the_rows_of_a_graph():
    weights = RNG.uniform(0, 2, len(TABLE))
    found = cluster.DBSCAN(0.6, metric="precomputed").fit(graph(TABLE, 1), sample_weight=weights)
    assert_array_equal(found.labels_, cluster.DBSCAN(0.6).fit(TABLE, sample_weight=weights).labels_)


def test_a_graph_that_was_made_dense_is_refused_but_many_duplicates_are_not():
    with pytest.raises(InputError, match="filled in"):
        cluster.DBSCAN(metric="precomputed").fit(graph(TABLE, 1).toarray())
    rows = np.r_[np.zeros((90, 2)), TABLE[:5]]
    assert_array_equal(cluster.DBSCAN(metric="precomputed").fit(cdist(rows, rows)).labels_[:90], 0)


def test_a_graph_without_edges_is_all_noise():
    assert_array_equal(cluster.DBSCAN(metric="precomputed").fit(sparse.csr_array((9, 9))).labels_, -1)


@pytest.mark.filterwarnings("ignore:ROCK stopped")
def test_rock_reads_a_graph():
    dense = cluster.ROCK(3, theta=0.2, metric="precomputed").fit(cdist(TABLE, TABLE))
    ours = cluster.ROCK(3, theta=0.2, metric="precomputed").fit(graph(TABLE, 1))
    assert_array_equal(ours.labels_, dense.labels_)
    assert_array_equal(ours.predict(graph(NEW, 1)), dense.predict(cdist(NEW, TABLE)))


@pytest.mark.parametrize(
    "use",
    [
        *(
            lambda X, kind=kind: kind(metric="precomputed").fit(X).labels_
            for kind in (
                *(cluster.AgglomerativeClustering, cluster.DIANA, cluster.PAM, cluster.Chameleon),
                *(outlier.LOCI, outlier.ROF, outlier.DBOutlier),
            )
        ),
        lambda X: metrics.silhouette(X, CLASSES, metric="precomputed"),
        lambda X: metrics.dunn(X, CLASSES, metric="precomputed"),
        lambda X: dissimilarity_matrix(X, "precomputed"),
    ],
)
def test_what_needs_every_pair_refuses_a_graph_that_lacks_one(use):
    with pytest.raises(InputError, match="every pair"):
        use(graph(TABLE, 3))
    assert_array_equal(use(graph(TABLE, np.inf)), use(cdist(TABLE, TABLE)))


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [((0, 1), -1, "Negative"), ((2, 2), 1, "similarities"), ((0, 3), 9, "symmetric")],
)
def test_a_graph_must_hold_distances(cell, value, message):
    given = graph(TABLE, np.inf).tocsr()
    given[cell] = value
    with pytest.raises(InputError, match=message):
        cluster.DBSCAN(metric="precomputed").fit(given)


@pytest.mark.parametrize("measure", [lambda rows: cdist(rows, TABLE), lambda rows: graph(rows, 6)])
@pytest.mark.parametrize("kind", [outlier.LOF, outlier.KNNDistance, outlier.INFLO, outlier.ODIN])
def test_neighbour_detectors(kind, measure):
    ours, plain = kind(5, metric="precomputed").fit(measure(TABLE)), kind(5).fit(TABLE)
    assert_allclose(ours.decision_scores_, plain.decision_scores_)
    assert_allclose(ours.decision_function(measure(NEW)), plain.decision_function(NEW))


def test_dense_distances_on_each_library(engine):
    given, new = engine.put(cdist(TABLE, TABLE)), engine.put(cdist(NEW, TABLE))
    ours, plain = outlier.INFLO(5, metric="precomputed").fit(given), outlier.INFLO(5).fit(TABLE)
    assert_allclose(to_host(ours.decision_function(new)), plain.decision_function(NEW))
    assert to_host(cluster.DBSCAN(0.6, metric="precomputed").fit(given).labels_).max() > 0


def test_a_run_scores_saves_and_applies_on_distances(tmp_path):
    np.save(tmp_path / "given.npy", cdist(TABLE, TABLE))
    np.save(tmp_path / "new.npy", cdist(NEW, TABLE))
    models = [{"lof": {"metric": "precomputed"}}]
    gpudm.run({"task": "outliers", "data": str(tmp_path / "given.npy"), "models": models}, tmp_path / "run")
    apply(tmp_path / "run", tmp_path / "new.npy", tmp_path / "out.csv")
    assert_allclose(
        pd.read_csv(tmp_path / "out.csv")["score"], outlier.LOF().fit(TABLE).decision_function(NEW)
    )


def test_lof_on_a_neighbour_graph_is_scikit_learns():
    given = kneighbors_graph(DISTINCT, 10, mode="distance")
    theirs = -LocalOutlierFactor(10).fit(DISTINCT).negative_outlier_factor_
    assert_allclose(outlier.LOF(10, metric="precomputed").fit(given).decision_scores_, theirs)
    with pytest.raises(InputError, match="11 neighbours are needed"):
        outlier.LOF(11, metric="precomputed").fit(given)


@pytest.mark.parametrize("given", [cdist(TABLE, TABLE), graph(TABLE, 6).tocsr()])
def test_the_classifier_cross_validates_on_distances(given):
    def predicted(X, **more):
        model = KNeighborsClassifier(weights="distance", **more)
        return cross_val_predict(model, X, CLASSES, cv=3, method="predict_proba")

    assert_allclose(predicted(given, metric="precomputed"), predicted(TABLE))


@pytest.mark.parametrize("kind", [outlier.COF, outlier.ABOD, outlier.ORCA])
def test_detectors_that_read_the_rows_take_no_distances(kind):
    with pytest.raises(InputError, match="metric"):
        kind(metric="precomputed").fit(cdist(TABLE, TABLE))
