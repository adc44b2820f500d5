import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from gpudm.backend import Placement, to_host
from gpudm.backend.threads import use_threads
from gpudm.cluster import KMeans
from gpudm.cluster.centroids._seeding import kmeans_plus_plus
from gpudm.core import ArrayRows
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.dispatch import use_body
from tests.support import oracles
from tests.support.engines import ON_CUDA, Engine
from tests.support.tables import make_table, with_fill_values

pytestmark = pytest.mark.small_bodies


@pytest.mark.parametrize(
    "kind", ["plain32", "offset", "far_groups32", "epoch_seconds", "one_huge_value", "tiny32", "huge64"]
)
def test_iterations_match_float64_lloyd(engine, kind):
    table = make_table(kind, 1500, 7)
    centres, labels, inertia = oracles.lloyd(table, table[:9], 12)
    model = KMeans(9, init=engine.put(table[:9]), max_iter=12, tol=0).fit(engine.put(table))
    assert_array_equal(to_host(model.labels_), labels)
    assert_allclose(to_host(model.cluster_centers_), centres, rtol=1e-10)
    assert model.inertia_ == pytest.approx(inertia, rel=1e-9, abs=0)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_it_stops_where_scikit_learn_does(engine, tol):
    table = make_table("plain64", 1500, 7)
    theirs = sklearn.cluster.KMeans(6, init=table[:6], tol=tol).fit(table)
    ours = KMeans(6, init=table[:6], tol=tol).fit(engine.put(table))
    assert ours.n_iter_ == theirs.n_iter_
    assert_array_equal(to_host(ours.labels_), theirs.labels_)
    assert_allclose(to_host(ours.transform(engine.put(table))), theirs.transform(table))
    assert_array_equal(to_host(ours.predict(engine.put(table))), theirs.labels_)
    assert ours.score(engine.put(table)) == pytest.approx(theirs.score(table))


@pytest.mark.parametrize("value", [1e20, 1.7e18, 1e99])
def test_huge_values_in_most_rows_spoil_no_other_rows_centre(engine, value):
    table = with_fill_values(1000, 5, value, np.float64)
    table[0, 0] *= 1.3
    # The second centre starts with nearly every row, then loses the huge ones.
    start = np.vstack([table[0], table[1] * [0.9, 1, 1, 1, 1]])
    model = KMeans(2, init=start).fit(engine.put(table))
    assert_allclose(to_host(model.cluster_centers_)[1], table[600:].mean(axis=0), rtol=1e-10)


def test_one_huge_new_row_changes_no_other_rows_label(engine):
    table = make_table("plain64", 500, 7)
    model = KMeans(4, random_state=0).fit(engine.put(table))
    table[-1, 0] = 1e200
    assert_array_equal(to_host(model.predict(engine.put(table)))[:-1], to_host(model.labels_)[:-1])


def test_a_weight_is_a_number_of_copies(engine):
    table, weights = make_table("plain64", 400, 7), np.random.default_rng(1).integers(4, size=400)
    centres, _, inertia = oracles.lloyd(table.repeat(weights, axis=0), table[:5], 8)
    model = KMeans(5, init=table[:5], max_iter=8, tol=0).fit(engine.put(table), sample_weight=weights)
    assert_allclose(to_host(model.cluster_centers_), centres)
    assert model.inertia_ == pytest.approx(inertia)


def test_an_empty_cluster_takes_the_furthest_row(engine):
    table = make_table("plain64", 300, 7)
    start = np.vstack([table[:2], np.full(7, 100.0)])
    theirs = sklearn.cluster.KMeans(3, init=start).fit(table)
    assert_allclose(
        to_host(KMeans(3, init=start).fit(engine.put(table)).cluster_centers_), theirs.cluster_centers_
    )


@pytest.mark.parametrize("unit", [1, 0.1])
def test_fewer_distinct_rows_than_clusters(engine, unit):
    table = np.repeat([[1, 1], [5, 1], [1, 9]], 100, axis=0).astype(np.float32) * np.float32(unit)
    with pytest.warns(GpudmWarning, match="Only 3 of 5 clusters"):
        model = KMeans(5, random_state=0).fit(engine.put(table))
    assert model.inertia_ == 0
    assert {tuple(centre) for centre in to_host(model.cluster_centers_).tolist()} == set(
        map(tuple, table.tolist())
    )


def test_a_cluster_of_more_than_two_to_the_24_rows(engine):
    if engine.body == "portable":
        pytest.skip("twenty million rows are for the tuned bodies")
    table = np.random.default_rng(0).random((20_000_000, 1), np.float32)
    table[-1000:] += 100
    model = KMeans(2, init=[[0.5], [100.5]], max_iter=1, tol=0).fit(engine.put(table))
    assert to_host(model.cluster_centers_)[0, 0] == pytest.approx(0.499962, abs=1e-6)
    assert model.inertia_ == pytest.approx(1666299, abs=1)


def test_the_thread_count_changes_no_bit():
    table = np.random.default_rng(0).normal(size=(200_000, 8)).astype(np.float32)
    fits = []
    for threads in (1, 2, 7):
        with use_threads(threads):
            fits.append(KMeans(30, random_state=0, max_iter=20, tol=0).fit(table))
    for other in fits[1:]:
        assert other.inertia_ == fits[0].inertia_
        assert_array_equal(other.cluster_centers_, fits[0].cluster_centers_)


def test_every_backend_draws_the_same_start(engine):
    table = make_table("plain32", 1500, 7)
    ours = KMeans(7, random_state=3).fit(engine.put(table))
    with use_body("portable"):
        assert_array_equal(to_host(ours.labels_), KMeans(7, random_state=3).fit(table).labels_)


@pytest.mark.parametrize("unit", [1e-200, 1e-12, 1e140])
def test_units_change_no_label(engine, unit):
    table = make_table("plain64", 500, 7)
    plain, scaled = (KMeans(4, random_state=0).fit(engine.put(values)) for values in (table, table * unit))
    assert_array_equal(to_host(scaled.labels_), to_host(plain.labels_))
    assert_allclose(to_host(scaled.cluster_centers_), to_host(plain.cluster_centers_) * unit)


def test_blocks_give_the_whole_tables_fit(engine):
    table, weights = engine.put(make_table("plain32", 1500, 7)), np.random.default_rng(1).random(1500)
    whole = KMeans(6, random_state=0).fit(table, sample_weight=weights)
    in_blocks = KMeans(6, random_state=0).fit(ArrayRows(table, block_rows=700), sample_weight=weights)
    assert_array_equal(to_host(in_blocks.labels_), to_host(whole.labels_))
    assert in_blocks.inertia_ == pytest.approx(whole.inertia_, rel=1e-12)


def test_seeding_is_as_good_as_scikit_learns():
    table = make_blobs(1500, 5, centers=25, random_state=0)[0]

    def mean_cost(draw):
        return np.mean([np.sum(oracles.distances(table, draw(seed)).min(axis=1) ** 2) for seed in range(40)])

    ours = mean_cost(lambda seed: kmeans_plus_plus(ArrayRows(table), 25, None, np.random.default_rng(seed)))
    assert ours == pytest.approx(
        mean_cost(lambda seed: sklearn.cluster.kmeans_plusplus(table, 25, random_state=seed)[0]), rel=0.06
    )


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_rows_of_no_weight_never_start_a_cluster(init):
    table, weights = np.arange(20.0)[:, None], np.isin(np.arange(20), [3, 11, 19])
    model = KMeans(3, init=init, random_state=0).fit(table, sample_weight=weights)
    assert sorted(model.cluster_centers_[:, 0]) == [3, 11, 19]


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("weight", [1.0, 0.25])
def test_equal_weights_change_nothing(init, weight):
    table = make_table("plain64", 300, 3)
    plain, weighed = (
        KMeans(9, init=init, random_state=0).fit(table, None, w) for w in (None, np.full(300, weight))
    )
    assert_array_equal(weighed.labels_, plain.labels_)


@pytest.mark.parametrize("kind", ["plain32", "far_groups64"])
def test_every_body_draws_the_same_seeds(kernel_engine, kind):
    table = make_table(kind, 600, 5)
    found = kmeans_plus_plus(ArrayRows(kernel_engine.put(table)), 7, None, np.random.default_rng(0))
    with use_body("portable"):
        assert_array_equal(
            to_host(found), kmeans_plus_plus(ArrayRows(table), 7, None, np.random.default_rng(0))
        )


@pytest.mark.skipif(ON_CUDA, reason="there the test above captures a real graph")
def test_a_replayed_graph_draws_the_same_seeds():
    table, card = make_table("plain64", 600, 5), Engine(Placement("torch", "cuda:0"), "gpu", True)
    with card.running():
        found = to_host(kmeans_plus_plus(ArrayRows(card.put(table)), 9, None, np.random.default_rng(0)))
    assert_array_equal(found, kmeans_plus_plus(ArrayRows(table), 9, None, np.random.default_rng(0)))


def test_more_starts_find_a_better_fit():
    table = make_blobs(600, 2, centers=20, random_state=0)[0]
    one, many = (KMeans(20, init="random", n_init=count, random_state=0).fit(table) for count in (1, 20))
    assert many.inertia_ < one.inertia_


def test_stopping_early_is_reported():
    with pytest.warns(GpudmWarning, match="Raise max_iter"):
        KMeans(8, max_iter=2, random_state=0).fit(make_table("plain32", 500, 7))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": 31}, "at most 30"),
        ({"n_clusters": 2.5}, "n_clusters is 2.5, but must be a whole number, at least 1"),
        ({"n_clusters": True}, "n_clusters is True"),
        ({"init": "kmeans++"}, r"Did you mean 'k-means\+\+'"),
        ({"init": [[0.0, 0.0]]}, r"init has shape \(1, 2\)"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(InputError, match=message):
        KMeans(**parameters).fit(make_table("plain32", 30, 2))
