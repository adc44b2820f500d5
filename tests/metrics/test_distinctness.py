import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.metrics import silhouette_score

from gpudm.errors import UndefinedMetricError
from gpudm.metrics import distinctness


def five_groups():
    labels = np.repeat(range(5), 300)
    centres = np.array([[0, 0], [12, 0], [6, 12], [90, 90], [102, 90]])
    return centres[labels] + np.random.default_rng(0).normal(size=(1500, 2)), labels


def test_separate_groups_score_their_entropy_and_a_quarter_of_the_silhouette():
    X, labels = five_groups()
    assert distinctness(X, labels) == pytest.approx(np.log(5) + silhouette_score(X, labels) / 4, abs=0.05)


def test_merging_cutting_and_noise_all_cost():
    X, labels = five_groups()
    merged, cut = labels >= 3, np.where((labels == 0) & (X[:, 0] > 0), 5, labels)
    assert silhouette_score(X, merged) > silhouette_score(X, labels)
    for worse in (merged, cut, np.where(labels == 0, -1, labels)):
        assert distinctness(X, worse) < distinctness(X, labels) - 0.1


def test_rings_beat_their_halves():
    X, rings = make_circles(800, noise=0.04, factor=0.4, random_state=0)
    assert distinctness(X, rings) > 3 * distinctness(X, X[:, 0] > 0)


def test_the_steps_of_a_rating_are_no_gaps():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(5, size=2000), rng.uniform(0, 5, 2000)]
    assert distinctness(X, X[:, 0].astype(int)) < 0.2


def test_names_and_units_do_not_matter():
    X, labels = five_groups()
    assert distinctness(1e-9 * X, np.array(list("edcba"))[labels]) == pytest.approx(distinctness(X, labels))


def test_one_cluster_has_none():
    with pytest.raises(UndefinedMetricError):
        distinctness(five_groups()[0], np.zeros(1500, int))
