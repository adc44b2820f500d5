from unittest import mock

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import gpudm
from gpudm import plots
from gpudm.backend import to_host
from gpudm.cluster.density import optics
from gpudm.cluster.density.dbscan import DBSCAN
from gpudm.cluster.density.optics import OPTICS
from gpudm.core.sharing import share_work
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.dispatch import use_body
from tests.support.reference import expected, read_clusters, read_elki
from tests.support.tables import make_table


def blobs(n=150, d=2, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(4, size=(n, 1))
    return rng.normal(size=(n, d)) * (0.2 + groups / 3) + 4 * groups


def assert_same(model, other, unit=1.0):
    for name in ("ordering_", "predecessor_", "labels_"):
        assert_array_equal(to_host(getattr(model, name)), getattr(other, name), err_msg=name)
    for name in ("reachability_", "core_distances_"):
        assert_allclose(to_host(getattr(model, name)) / unit, getattr(other, name), rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("body", ["portable", "cpu"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"min_samples": 0.1, "max_eps": 1.0, "xi": 0.1},
        {"cluster_method": "dbscan", "eps": 0.5, "max_eps": np.inf},
    ],
    ids=str,
)
def test_scikit_learn_agrees(body, settings):
    with use_body(body):
        assert_same(OPTICS(**settings).fit(blobs()), sklearn.cluster.OPTICS(**settings).fit(blobs()))


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_ties_and_equal_rows(engine):
    table = np.round(blobs() * 2)
    assert_same(OPTICS().fit(engine.put(table)), sklearn.cluster.OPTICS().fit(table))


@pytest.mark.parametrize(
    ("kind", "d", "settings"),
    [
        ("plain64", 2, {}),
        ("offset", 30, {}),
        ("epoch_seconds", 4, {"max_eps": 3.0}),
        ("equal_rows", 3, {"min_samples": 12}),
        ("ties", 6, {"metric": "manhattan"}),
        ("plain64", 3, {"metric": "cosine", "max_eps": 0.01}),
    ],
)
def test_skipping_boxes_changes_nothing(kind, d, settings):
    table = make_table(kind, 1200, d)
    with use_body("cpu"):
        model = OPTICS(**settings).fit(table)
    assert_same(model, OPTICS(**settings).fit(table))


@pytest.mark.parametrize("seed", range(8))
def test_valleys_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    settings = {"xi": float(rng.choice([0.005, 0.03, 0.2])), "min_samples": int(rng.integers(2, 9))}
    settings |= {"predecessor_correction": seed % 3 > 0, "min_cluster_size": [None, 3, 0.05][seed % 3]}
    model = OPTICS(max_eps=0.6 if seed % 2 else None, **settings).fit(blobs(400, seed=seed))
    labels, valleys = sklearn.cluster.cluster_optics_xi(
        reachability=model.reachability_, predecessor=model.predecessor_, ordering=model.ordering_, **settings
    )
    assert_array_equal(model.cluster_hierarchy_, valleys)
    assert_array_equal(model.labels_, labels)


def test_another_power():
    """From a matrix, where scikit-learn's core distances have the bits of its other distances."""
    peer = sklearn.cluster.OPTICS(metric="precomputed").fit(cdist(blobs(), blobs(), "minkowski", p=3))
    assert_same(OPTICS(metric="minkowski", p=3).fit(blobs()), peer)


def test_a_precomputed_matrix_and_tiny_units():
    model = OPTICS().fit(blobs())
    assert_same(OPTICS(metric="precomputed").fit(cdist(blobs(), blobs())), model)
    assert_same(OPTICS().fit(blobs() * 2.0**-700), model, unit=2.0**-700)


def test_a_sweep_over_xi_and_eps_orders_once():
    table, models = blobs(), [OPTICS(xi=0.1), OPTICS(xi=0.2), OPTICS(cluster_method="dbscan", eps=0.5)]
    with mock.patch.object(optics, "order_rows", side_effect=optics.order_rows) as spy, share_work(models):
        for model in models:
            model.fit(table)
    assert spy.call_count == 1
    cores = DBSCAN(0.5).fit(table).core_sample_indices_
    assert adjusted_rand_score(models[2].labels_[cores], DBSCAN(0.5).fit(table).labels_[cores]) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cluster_method": "dbscan"}, "Set eps"),
        ({"cluster_method": "dbscan", "eps": 2, "max_eps": 1}, "beyond max_eps"),
        ({"eps": 2}, "does not read"),
        ({"min_samples": 151}, "only 150 rows"),
        ({"max_eps": np.nan}, "max_eps is nan"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        OPTICS(**settings).fit(blobs())


def test_a_config_says_no_limit_with_null():
    config = {"task": "cluster", "data": {"builtin": "iris"}, "models": [{"optics": {"max_eps": np.inf}}]}
    with pytest.raises(InputError, match="or null"):
        gpudm.run(config)


def test_too_small_a_limit_is_reported():
    with pytest.warns(GpudmWarning, match="Raise max_eps"):
        assert set(OPTICS(max_eps=1e-9).fit(blobs()).labels_) == {-1}


def test_the_plot_shows_reachability_in_order():
    model = OPTICS().fit(blobs())
    (axes,) = plots.reachability_plot(model).axes
    bars = [path.vertices[1, 1] for path in axes.collections[0].get_paths()]
    assert_allclose(bars, np.minimum(model.reachability_[model.ordering_], axes.get_ylim()[1]))
    with pytest.raises(InputError, match="fitted OPTICS"):
        plots.reachability_plot(OPTICS())


def test_a_long_plot_keeps_its_walls():
    heights = np.ones(1_000_000)
    heights[123_457] = 3
    (axes,) = plots.reachability_plot({"reachability": heights, "cluster": np.zeros(len(heights), int)}).axes
    bars = [path.vertices[1, 1] for path in axes.collections[0].get_paths()]
    assert (len(bars), max(bars)) == (2000, 3)


def test_reference_values(reference_data):
    file = "clusters/hierarchical-2d.ascii"
    core = OPTICS(min_samples=20, max_eps=0.15).fit(read_elki(reference_data / file)[0]).core_distances_
    expected(reference_data, file, "optics", "sum_finite_core_distances").check(core[np.isfinite(core)].sum())

    table, truth = read_clusters(reference_data / "clusters/chameleon_t4_8k.data.gz")
    labels = OPTICS(min_samples=20, cluster_method="dbscan", eps=10).fit(table).labels_
    assert labels.max() + 1 == 6
    assert adjusted_rand_score(truth, labels) > 0.95


def test_chebyshev_through_the_tree_with_many_duplicates():
    table = np.random.default_rng(0).integers(4, size=(300, 2)) ** 2 + np.arange(300)[:, None] // 250
    with use_body("cpu"):
        found = OPTICS(metric="chebyshev").fit(table)
    expected = OPTICS(metric="precomputed").fit(np.abs(table[:, None] - table).max(axis=2))
    assert_array_equal(found.reachability_, expected.reachability_)
    assert_array_equal(found.predecessor_, expected.predecessor_)
