"""scikit-learn without acceleration is the oracle."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.cluster import DBSCAN, HDBSCAN, KMeans
from sklearn.datasets import make_blobs
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor, NearestNeighbors
from sklearn.svm import SVC

from gpudm import accel
from gpudm.accel import _calls
from gpudm.kernels.dispatch import use_body

X, Y = make_blobs(600, n_features=4, centers=3, cluster_std=2.5, random_state=0)
NEW = X[:250] + 0.3
RNG = np.random.default_rng(0)
WEIGHTS = RNG.uniform(0.5, 2, len(X))
TABLES = {
    "plain": X,
    "duplicates": X[np.minimum(np.arange(600), RNG.choice([0, 1, 2, *range(3, 600, 9), *[600] * 200], 600))],
    "grid": np.round(X),
}
METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "kneighbors")


def outcomes(model, table, new=NEW, **fit_options):
    model = clone(model).fit(table, Y, **fit_options)
    found = {
        name: value for name, value in vars(model).items() if name.endswith("_") and "estimator" not in name
    }
    return model, found | {name: getattr(model, name)(new) for name in METHODS if hasattr(model, name)}


def both_ways(work):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Duplicate values")
        theirs = work()
        accel.install(force=True)
        return work(), theirs


def assert_same(ours, theirs, tolerance=1e-7):
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        assert type(ours[name]) is type(expected), name
        assert np.asarray(ours[name]).dtype == np.asarray(expected).dtype, name
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(ours[name], expected, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(ours[name], expected, err_msg=name)


def declined():
    usual = "its own draws grow the trees", "not covered"
    return {route.reason for route in accel.summary().routes if route.reason not in ("", *usual)}


def assert_accelerated():
    assert not declined()
    assert any(route.ran_on.startswith("gpudm") for route in accel.summary().routes)


MODELS = [
    KMeans(7, random_state=0),
    KMeans(5, init="random", n_init=3, random_state=1, algorithm="elkan"),
    KMeans(5, max_iter=1, random_state=1),
    *(
        GaussianMixture(3, covariance_type=kind, random_state=0)
        for kind in ("full", "tied", "diag", "spherical")
    ),
    GaussianMixture(3, init_params="random", n_init=2, random_state=0),
    DBSCAN(2, min_samples=8),
    DBSCAN(3, min_samples=6, metric="manhattan"),
    NearestNeighbors(n_neighbors=4),
    NearestNeighbors(n_neighbors=4, p=3),
    KNeighborsClassifier(4),
    KNeighborsClassifier(weights="distance", metric="chebyshev"),
    LocalOutlierFactor(10, contamination=0.05),
    LocalOutlierFactor(10, novelty=True),
    IsolationForest(n_estimators=8, random_state=0, contamination=0.1),
    IsolationForest(n_estimators=8, random_state=0, max_features=2, max_samples=20),
    LogisticRegression(C=0.01),
    LogisticRegression(C=0.01, fit_intercept=False, class_weight={0: 3}),
]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_attributes_and_answers_are_scikit_learns(model, table):
    (fitted, ours), (plain, theirs) = both_ways(lambda: outcomes(model, TABLES[table]))
    assert_accelerated()
    assert_same(ours, theirs)
    assert vars(fitted).keys() == vars(plain).keys()
    assert b"gpudm" not in pickle.dumps(fitted)


@pytest.mark.parametrize("model", MODELS[::3], ids=repr)
def test_on_the_compiled_kernels(model):
    with use_body("cpu"):
        (_, ours), (_, theirs) = both_ways(lambda: outcomes(model, X))
    assert_accelerated()
    assert_same(ours, theirs)


@pytest.mark.parametrize("model", [*MODELS[::3], HDBSCAN(copy=True), SVC(tol=1e-8)], ids=repr)
def test_on_a_card(model, card, monkeypatch):
    monkeypatch.setattr(_calls, "HOST", card)
    (_, ours), (_, theirs) = both_ways(lambda: outcomes(model, X))
    assert_accelerated()
    assert_allclose(*(found.get("predict", found.get("labels_", 0)) for found in (ours, theirs)))


@pytest.mark.parametrize("model", [KMeans(6, random_state=3), DBSCAN(2, min_samples=9), MODELS[-2]], ids=repr)
def test_weights_and_frames(model):
    frame, new = (pd.DataFrame(table, columns=list("abcd")) for table in (X, NEW))
    (_, ours), (_, theirs) = both_ways(lambda: outcomes(model, frame, new, sample_weight=WEIGHTS))
    assert_accelerated()
    assert_same(ours, theirs)


@pytest.mark.parametrize("model", [MODELS[at] for at in (0, 3, 8, 10, 14, 16)], ids=repr)
def test_float32_stays_float32(model):
    (_, ours), (_, theirs) = both_ways(lambda: outcomes(model, X.astype(np.float32), NEW.astype(np.float32)))
    assert_same(ours, theirs, 1e-3)


@pytest.mark.parametrize("table", ["plain", "duplicates"])
def test_hdbscan(table):
    (_, ours), (_, theirs) = both_ways(
        lambda: outcomes(HDBSCAN(8, store_centers="both", copy=True), TABLES[table])
    )
    assert_accelerated()
    assert_same(ours, theirs)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_svc_reaches_libsvms_optimum(kernel, n_classes):
    def work():
        model = SVC(kernel=kernel, C=0.3, tol=1e-7, class_weight="balanced")
        model.fit(X / 3 + 1, np.minimum(Y, n_classes - 1), sample_weight=WEIGHTS)
        names = "support_", "n_support_", "dual_coef_", "intercept_", "support_vectors_"
        answers = {name: getattr(model, name)(NEW / 3 + 1) for name in ("predict", "decision_function")}
        return model, answers | {name: getattr(model, name) for name in names}

    (model, ours), (_, theirs) = both_ways(work)
    assert_accelerated()
    assert_same(ours, theirs, 2e-3)
    accel.uninstall()
    assert_allclose(
        pickle.loads(pickle.dumps(model)).decision_function(NEW / 3 + 1), ours["decision_function"]
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "l1"])
def test_silhouette_counts_minus_one_as_a_cluster(metric):
    ours, theirs = both_ways(
        lambda: {
            "each": metrics.silhouette_samples(X, Y - 1, metric=metric),
            "mean": metrics.silhouette_score(X, Y - 1, metric=metric, sample_size=99, random_state=0),
        }
    )
    assert_accelerated()
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("model", "table", "reason"),
    [
        (DBSCAN(0.3, min_samples=3), np.round(X[:, :2], 1), "rounding decides rows at exactly eps"),
        (HDBSCAN(copy=True), TABLES["grid"], "many tied distances, which its own walk settles"),
        (KMeans(3, random_state=0), sparse.csr_array(X), "sparse input"),
        (LogisticRegression(solver="newton-cholesky"), X, "solver 'newton-cholesky'"),
        (NearestNeighbors(metric="canberra"), X, "metric 'canberra'"),
        (SVC(kernel="sigmoid"), X, "kernel 'sigmoid'"),
    ],
)
def test_what_is_not_covered_goes_to_scikit_learn(model, table, reason):
    (_, ours), (_, theirs) = both_ways(lambda: outcomes(model, table))
    assert declined() == {reason}
    assert_same(ours, theirs, 1e-12)


@pytest.mark.parametrize(
    "work",
    [
        lambda: DBSCAN(eps=-1).fit(X),
        lambda: DBSCAN().fit([[np.nan]]),
        lambda: GaussianMixture().predict(X),
        lambda: GaussianMixture(2, reg_covar=0).fit(np.ones((9, 2)) * np.arange(9)[:, None] // 8),
        lambda: NearestNeighbors().fit(X).kneighbors(X[:, :2]),
        lambda: NearestNeighbors().fit(X).kneighbors(X, 601),
        lambda: KNeighborsClassifier().predict_proba(X),
        lambda: metrics.silhouette_score(X, Y * 0),
        lambda: SVC().fit(X, Y).predict(X * np.nan),
    ],
)
def test_errors_are_scikit_learns(work):
    def error():
        with pytest.raises(ValueError) as caught:
            work()
        return caught.type, str(caught.value)

    ours, theirs = both_ways(error)
    assert ours == theirs
