from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.neighbors import kneighbors_graph

from gpudm.cluster import Chameleon
from gpudm.cluster.hierarchical._bisection import bisect
from gpudm.metrics import ari
from tests.support.reference import read_clusters


def weights(table, k):
    distances = kneighbors_graph(table, k, mode="distance").toarray()
    return np.where(distances + distances.T > 0, 1 / (1 + np.maximum(distances, distances.T)), 0)


def is_connected(graph, nodes):
    return connected_components(graph[nodes][:, nodes])[0] == 1


@pytest.mark.parametrize("seed", range(6))
def test_a_small_graphs_cut_is_the_least_of_all(seed):
    graph = weights(np.random.default_rng(seed).normal(size=(14, 2)), 5)
    sides = (np.arange(2**13)[:, None] >> np.arange(14)) & 1
    sides = sides[(sides.sum(axis=1) >= 3.5) & (sides.sum(axis=1) <= 10.5)]
    by_weight = sides[np.argsort(((sides @ graph) * (1 - sides)).sum(axis=1))].astype(bool)
    best = next(side for side in by_weight if is_connected(graph, side) and is_connected(graph, ~side))
    side = bisect(sparse.csr_array(graph))
    assert_array_equal(side != side[-1], best)


def test_a_long_strip_is_cut_across_into_connected_quarters_or_more():
    def path(n):
        return sparse.diags_array([np.ones(n - 1)] * 2, offsets=[1, -1])

    graph = sparse.csr_array(sparse.kronsum(path(9), path(120)))
    side = bisect(graph)
    assert graph[side][:, ~side].sum() == 9
    assert 0.25 <= side.mean() <= 0.75
    assert is_connected(graph, side)
    assert is_connected(graph, ~side)


@pytest.mark.parametrize("alpha", [0.5, 2])
def test_merges_follow_the_definition_on_its_own_parts(alpha):
    table = np.random.default_rng(0).normal(size=(260, 2)) ** 3
    model = Chameleon(n_neighbors=7, n_partitions=9, alpha=alpha, distance_unit=1, scraps_first=False)
    graph, model = weights(table, 7), model.fit(table)
    clusters = {part: model.partitions_ == part for part in range(9)}

    def inner_cut(rows):
        own = graph[rows][:, rows]
        side = bisect(sparse.csr_array(own))
        return own[side][:, ~side][own[side][:, ~side] > 0]

    def score(pair):
        one, other = (clusters[each] for each in pair)
        between = graph[one][:, other][graph[one][:, other] > 0]
        if not len(between):
            return 0
        cuts = inner_cut(one), inner_cut(other)
        interconnectivity = between.sum() / np.mean([cut.sum() for cut in cuts])
        closeness = between.mean() / np.average(
            [cut.mean() for cut in cuts], weights=[one.sum(), other.sum()]
        )
        return interconnectivity * closeness**alpha

    for step, children in enumerate(model.tree_.children):
        assert tuple(children) == max(combinations(clusters, 2), key=score)
        clusters[9 + step] = clusters.pop(children[0]) | clusters.pop(children[1])


def test_it_follows_curved_shapes_under_any_form_of_the_metric():
    for table, truth in (
        make_moons(600, noise=0.09, random_state=0),
        make_circles(600, noise=0.06, factor=0.5, random_state=0),
    ):
        table = np.vstack([table, table[:20]])
        labels = Chameleon(n_partitions=12).fit_predict(table)
        assert ari(truth, labels[:600]) > 0.95
        assert_array_equal(
            Chameleon(n_partitions=12, metric="precomputed").fit_predict(cdist(table, table)), labels
        )


def test_pieces_that_no_edge_joins_merge_nearest_first():
    table = np.random.default_rng(0).normal(size=(160, 1)) * 0.1 + np.repeat([0, 100, 10, 130], 40)[:, None]
    for k, groups in [(2, [0, 1, 0, 1]), (3, [0, 1, 0, 2]), (4, [0, 1, 2, 3])]:
        assert_array_equal(Chameleon(k, n_partitions=8).fit_predict(table), np.repeat(groups, 40))


def test_units_change_nothing():
    table = np.random.default_rng(0).normal(size=(300, 2)) ** 3
    small, large = (Chameleon(4).fit_predict(table * unit) for unit in (2.0**-40, 2.0**40))
    assert_array_equal(small, large)


def test_a_small_cluster_amid_noise_is_no_scrap():
    centres, spreads = [[0, 0], [8, 0], [3, 6]], [1, 1, 0.4]
    table, truth = make_blobs([1500, 700, 80], centers=centres, cluster_std=spreads, random_state=0)
    noise = np.random.default_rng(0).uniform(-5, 12, (150, 2))
    assert ari(truth, Chameleon(3).fit_predict(np.vstack([table, noise]))[: len(truth)]) > 0.99


@pytest.mark.parametrize("n_partitions", [30, 60])
@pytest.mark.parametrize("standardised", [False, True])
def test_it_recovers_the_shapes_of_its_paper(reference_data, standardised, n_partitions):
    table, truth = read_clusters(reference_data / "clusters/chameleon_t4_8k.data.gz")
    table = table / table.std(axis=0) if standardised else table
    labels = Chameleon(6, n_partitions=n_partitions).fit_predict(table)
    assert ari(truth[truth > 0], labels[truth > 0]) > 0.99
