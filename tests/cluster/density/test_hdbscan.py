import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

from gpudm.backend import to_host
from gpudm.cluster import HDBSCAN
from gpudm.cluster.density import _mutual_reachability
from gpudm.core.sharing import share_work
from gpudm.errors import InputError
from gpudm.kernels.dispatch import use_body


def blobs(seed, n=500, d=2):
    rng = np.random.default_rng(seed)
    which = rng.integers(6, size=n)
    table = (
        rng.normal(size=(n, d)) * rng.uniform(0.3, 1.5, (6, 1))[which] + rng.normal(size=(6, d))[which] * 5
    )
    table[: n // 10] = rng.uniform(-12, 12, (n // 10, d))
    return rng.permutation(table)


def theirs(table, **settings):
    return cluster.HDBSCAN(copy=True, **settings).fit(table)


@pytest.mark.parametrize("body", ["portable", "cpu"])
@pytest.mark.parametrize(
    ("d", "settings"),
    [
        (2, {}),
        (20, {"min_cluster_size": 8}),
        (2, {"min_cluster_size": 30, "min_samples": 4}),
        (3, {"min_cluster_size": 2, "min_samples": 1}),
        (2, {"min_cluster_size": 4, "min_samples": 25}),
        (2, {"cluster_selection_method": "leaf"}),
        (2, {"max_cluster_size": 60}),
        (2, {"min_cluster_size": 240, "min_samples": 5, "allow_single_cluster": True}),
        (3, {"metric": "manhattan"}),
    ],
)
def test_labels_and_probabilities_are_scikit_learns(body, d, settings):
    for seed in range(3):
        table = blobs(seed, d=d)
        with use_body(body):
            model = HDBSCAN(**settings).fit(table)
        expected = theirs(table, **settings)
        assert_array_equal(model.labels_, expected.labels_)
        assert_allclose(model.probabilities_, expected.probabilities_, rtol=1e-9)


@pytest.mark.parametrize("body", ["portable", "cpu"])
@pytest.mark.parametrize(
    ("metric", "p"), [("euclidean", 2), ("cosine", 2), ("chebyshev", 2), ("minkowski", 3), ("precomputed", 2)]
)
def test_the_tree_is_the_shortest_among_ties_and_duplicates(body, metric, p):
    table = blobs(1, 400, 3).round() + 0.5
    named = "euclidean" if metric == "precomputed" else metric
    distances = cdist(table, table, named, **({"p": p} if p != 2 else {}))
    cores = np.sort(distances, axis=1)[:, 3]
    reach = np.maximum(distances, np.maximum.outer(cores, cores))
    with use_body(body):
        model = HDBSCAN(4, metric=metric, p=p)
        with model._fitting(distances if metric == "precomputed" else table) as job:
            tree = model._spanning_tree(job.rows)
    assert len(tree.multiplicity) < len(table)
    lengths = np.concatenate([tree.edges.length, np.repeat(tree.cores, tree.multiplicity - 1)])
    assert_allclose(np.sort(lengths), np.sort(minimum_spanning_tree(reach + 1).data) - 1, atol=1e-12)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize(
    ("epsilon", "single", "groups"),
    [(1, False, [0, 1, 2, 3]), (4, False, [0, 0, 1, 2]), (99, False, [0, 0, 0, 1]), (99, True, [0, 0, 0, 0])],
)
def test_clusters_within_epsilon_stay_together(method, epsilon, single, groups):
    table = (np.array([[0], [3], [12], [60]]) + np.linspace(0, 1, 20) ** 1.1).reshape(-1, 1)
    settings = {"cluster_selection_method": method, "allow_single_cluster": single}
    model = HDBSCAN(12, min_samples=2, cluster_selection_epsilon=epsilon, **settings).fit(table)
    assert adjusted_rand_score(model.labels_, np.repeat(groups, 20)) == 1
    assert model.labels_.min() == 0


def test_every_library_gives_the_same_answer(engine):
    table, new = blobs(0, 300), blobs(1, 50)
    expected = HDBSCAN(8, noise="nearest").fit(table)
    model = HDBSCAN(8, noise="nearest").fit(engine.put(table))
    assert_array_equal(to_host(model.labels_), expected.labels_)
    assert_array_equal(to_host(model.predict(engine.put(new))), expected.predict(new))


@pytest.mark.parametrize("seed", range(3))
def test_equal_rows_share_a_label_on_either_body(seed):
    table = blobs(seed, 900).round()
    model = HDBSCAN(6).fit(table)
    _, first, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(model.labels_, model.labels_[first][inverse])
    assert np.bincount(model.labels_[model.labels_ >= 0]).min() >= 6
    assert np.all((model.probabilities_ >= 0) & (model.probabilities_ <= 1))
    with use_body("cpu"):
        assert_array_equal(HDBSCAN(6).fit(table).labels_, model.labels_)


def test_tables_of_few_distinct_rows():
    table = np.repeat([[0.0], [10.0], [30.0]], [20, 20, 2], axis=0)
    model = HDBSCAN().fit(table)
    assert_array_equal(model.labels_, [0] * 20 + [1] * 20 + [-1] * 2)
    assert adjusted_rand_score(model.labels_, theirs(table).labels_) == 1
    assert_array_equal(HDBSCAN().fit(table[:20]).labels_, -1)
    assert_array_equal(HDBSCAN(allow_single_cluster=True).fit(table[:20]).labels_, 0)
    assert_array_equal(HDBSCAN(noise="nearest").fit(table[:20]).predict(table), 0)


@pytest.mark.parametrize("noise", ["keep", "nearest"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "gower"])
def test_fitted_rows_are_predicted_as_they_were_fitted(metric, noise):
    table = blobs(2, 300, 3).round(1)
    model = HDBSCAN(10, metric=metric, noise=noise).fit(table)
    labels, probabilities = model.predict_membership(table)
    assert_array_equal(labels, model.labels_)
    assert_array_equal(probabilities, model.probabilities_)


def test_new_rows_join_their_cluster_or_are_noise():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(400, 2)) + np.repeat([[0, 0], [20, 0]], 200, axis=0)
    new = np.array([[0.1, 0.1], [20.1, 0], [23.5, 0], [90, 0], [-60, 5]])
    labels, probabilities = HDBSCAN(30).fit(table).predict_membership(new)
    assert labels.tolist() == [0, 1, 1, -1, -1]
    assert probabilities[1] > 0.8 > probabilities[2] > 0 == probabilities[3]
    assert HDBSCAN(30, noise="nearest").fit(table).predict(new).tolist() == [0, 1, 1, 1, 0]


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_noise_joins_the_nearest_clustered_row(metric):
    table = blobs(3)
    given = cdist(table, table) if metric == "precomputed" else table
    kept = theirs(table, min_cluster_size=15, min_samples=10).labels_
    assert (kept < 0).any()
    nearest = cdist(table, table[kept >= 0]).argmin(axis=1)
    assert_array_equal(
        HDBSCAN(0.03, noise="nearest", metric=metric).fit(given).labels_, kept[kept >= 0][nearest]
    )


def test_a_sweep_of_sizes_builds_one_tree(monkeypatch):
    table, built, build = blobs(0), [], _mutual_reachability.tree_of_graph
    monkeypatch.setattr(
        _mutual_reachability, "tree_of_graph", lambda *given: built.append(1) or build(*given)
    )
    models = [HDBSCAN(size, min_samples=7) for size in (5, 20, 60)]
    with share_work(models):
        for model in models:
            expected = theirs(table, min_cluster_size=model.min_cluster_size, min_samples=7)
            assert_array_equal(model.fit(table).labels_, expected.labels_)
    assert len(built) == 1


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="min_cluster_size is 5, but there are only 3 rows"):
        HDBSCAN().fit(np.eye(3))
