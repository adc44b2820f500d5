import dataclasses
import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.utils import all_estimators

from gpudm import classify, cluster, outlier, preprocessing
from gpudm.core.registry import METHODS
from gpudm.errors import suggest
from gpudm.experiment.config.catalogue import config_parameters

THEIRS = dict(all_estimators())
OURS = [
    getattr(package, name)
    for package in (classify, cluster, outlier, preprocessing)
    for name in package.__all__
    if name in THEIRS and dataclasses.is_dataclass(getattr(package, name))
]


@pytest.mark.parametrize("kind", OURS, ids=lambda kind: kind.__name__)
def test_the_first_parameter_and_the_seed_are_the_namesakes(kind):
    ours, theirs = (inspect.signature(one).parameters for one in (kind, THEIRS[kind.__name__]))
    first = next(iter(theirs.values()))
    if first.kind is first.POSITIONAL_OR_KEYWORD and first.name in ours:
        assert getattr(kind("given"), first.name) == "given"
    assert "random_state" in ours or "random_state" not in theirs


def test_a_seed_that_changes_nothing_stays_out_of_runs():
    assert "random_state" not in config_parameters(METHODS["pca"])
    assert "random_state" in config_parameters(METHODS["kmeans"])


@pytest.mark.parametrize(
    ("kind", "argument", "words"),
    [
        (classify.LogisticRegression, "solver", "scikit-learn's LogisticRegression has.*gpudm.accel"),
        (outlier.LOF, "novelty", "LocalOutlierFactor has.*gpudm.accel"),
        (cluster.KMeans, "n_cluster", "Did you mean 'n_clusters'"),
        (classify.XGBClassifier, "leaf_weight", "Choose from"),
    ],
)
def test_an_unknown_argument(kind, argument, words):
    with pytest.raises(TypeError, match=f"no parameter '{argument}'.*{words}"):
        kind(**{argument: 1})


@pytest.mark.parametrize(
    ("word", "name", "is_offered"),
    [
        ("class_weight", "min_child_weight", False),
        ("max_samples", "min_samples", False),
        ("n_jobs", "n_bins", False),
        ("max_iter", "max_features", False),
        ("n_neighbours", "n_neighbors", True),
        ("num_clusters", "n_clusters", True),
        ("maxiter", "max_iter", True),
        ("diagonal", "diag", True),
        ("lfo", "lof", True),
        ("kmn", "knn", True),
    ],
)
def test_only_near_spellings_are_offered(word, name, is_offered):
    assert suggest(word, [name]).startswith("Did you mean") == is_offered


def test_whitening_is_scikit_learns():
    X = np.random.default_rng(0).normal(size=(50, 4)) * [1, 5, 0.2, 30]
    ours, theirs = (kind(3, whiten=True).fit(X) for kind in (preprocessing.PCA, decomposition.PCA))
    assert_allclose(Z := ours.transform(X), theirs.transform(X), atol=1e-9)
    assert_allclose(ours.inverse_transform(Z), theirs.inverse_transform(Z), atol=1e-9)


def test_whitening_keeps_a_small_column_and_does_not_magnify_rounding():
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    Z = preprocessing.PCA(whiten=True).fit_transform(
        np.column_stack([1e7 * a, 0.01 * b, 0.03 * b, 0 * a + 1])
    )
    assert_allclose(Z.std(axis=0, ddof=1), [1, 1, 0, 0], atol=1e-6)
