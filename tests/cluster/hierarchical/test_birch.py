import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster

from gpudm.cluster import Birch, KMeans
from gpudm.cluster.hierarchical._cf_tree import FeatureTree
from gpudm.errors import InputError
from gpudm.metrics import ari


def blobs(n=900, d=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) + 4 * rng.normal(size=(6, d))[rng.integers(6, size=n)]


def ordered(centres):
    return centres[np.argsort(centres[:, 0])]


@pytest.mark.parametrize(("threshold", "branching"), [(0.5, 50), (0.3, 3), (0.9, 16), (0.01, 7)])
def test_it_finds_scikit_learns_subclusters_and_labels(threshold, branching):
    table, settings = blobs(), {"threshold": threshold, "branching_factor": branching, "n_clusters": 6}
    ours, theirs = Birch(**settings).fit(table), cluster.Birch(**settings).fit(table)
    assert_allclose(ordered(ours.subcluster_centers_), ordered(theirs.subcluster_centers_), atol=1e-12)
    assert ari(ours.labels_, theirs.labels_) == 1
    assert ari(ours.predict(table + 0.5), theirs.predict(table + 0.5)) == 1
    assert_allclose(ours.transform(table[:5]), cdist(table[:5], ours.subcluster_centers_))
    assert ours.findings()["merges"]["size"][0] == len(table)


def test_batches_build_the_tree_of_one_fit():
    table, model = blobs(), Birch(branching_factor=8)
    for batch in np.split(table, [200, 201, 650]):
        model.partial_fit(batch)
    whole = Birch(branching_factor=8).fit(table)
    assert_allclose(model.subcluster_centers_, whole.subcluster_centers_, atol=1e-12)
    assert_array_equal(model.labels_, whole.labels_[650:])
    model.set_params(n_clusters=5).partial_fit()
    assert_array_equal(model.predict(table), whole.set_params(n_clusters=5).fit_predict(table))
    with pytest.raises(InputError, match="cannot change between batches"):
        model.set_params(leaf_size=200).partial_fit(table)


def test_leaves_have_their_own_capacity():
    tree = FeatureTree(*Birch(threshold=0.2, branching_factor=4, leaf_size=20).fit(blobs()).summary_.arrays)
    is_leaf = tree.below[:, 0] < 0
    assert (tree.filled[is_leaf].max(), tree.filled[~is_leaf].max()) == (20, 4)
    assert tree.subclusters()[1].sum() == 900


def test_offsets_and_units_change_nothing():
    table = np.round(blobs() * 2**20) / 2**20  # so that the shift is exact
    plain = Birch().fit(table)
    for moved, threshold in [
        (table + 1.7e9, 0.5),
        (table * 2.0**-700, 2.0**-701),
        (table * 2.0**700, 2.0**699),
    ]:
        model = Birch(threshold=threshold).fit(moved)
        assert_array_equal(model.summary_.counts, plain.summary_.counts)
        assert_array_equal(model.labels_, plain.labels_)


def test_any_last_step():
    table = blobs()
    bare = Birch(n_clusters=None).fit(table)
    assert_array_equal(bare.labels_, cdist(table, bare.subcluster_centers_).argmin(axis=1))
    for given, same in [
        ({"kmeans": {"n_clusters": 4}}, KMeans(4, random_state=3)),
        (cluster.DBSCAN(1.0), cluster.DBSCAN(1.0)),
    ]:
        labels = Birch(n_clusters=given, random_state=3).fit_predict(table)
        assert_array_equal(labels, same.fit_predict(bare.subcluster_centers_)[bare.labels_])
    with pytest.raises(InputError, match="lower threshold"):
        Birch(threshold=100, n_clusters="kmeans").fit(table)
