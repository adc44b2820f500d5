"""KDE, DB outliers and ROF."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KernelDensity

from gpudm.backend import to_host
from gpudm.core.sharing import share_work
from gpudm.errors import GpudmWarning, InputError
from gpudm.neighbors.radius import RadiusSearch
from gpudm.outlier.distance.db_outlier import DBOutlier
from gpudm.outlier.distance.rof import ROF
from gpudm.outlier.statistical.kde import KDE
from tests.support import distance_oracles as oracles
from tests.support.reference import expected, read_outliers


def with_duplicates(n=200, d=3, seed=0):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(n, d)) * rng.choice([0.3, 1, 3], size=(n, 1))
    return table[rng.integers(n, size=n + 50)]


def test_kde_is_scikit_learns():
    table = with_duplicates()
    theirs = -KernelDensity(bandwidth=0.7).fit(table).score_samples(table)
    assert_allclose(KDE(0.7).fit(table).decision_scores_, theirs, rtol=1e-9)


@pytest.mark.parametrize("d", [2, 12])
def test_kde_far_from_the_origin_and_from_all_rows(engine, d):
    table = with_duplicates(d=d)
    table[:100] += 1e3
    table[:, 0] += 1.7e9
    new = table[:7] + np.array([0, 1, 3, 6, 50, 1e7, 1e100])[:, None]
    model = KDE(0.8).fit(engine.put(table))
    assert_allclose(to_host(model.decision_scores_), oracles.kde(table, table, 0.8), rtol=1e-9)
    assert_allclose(
        to_host(model.decision_function(engine.put(new))), oracles.kde(table, new, 0.8), rtol=1e-9
    )


def test_kde_keeps_the_true_order_where_rounding_would_hide_it(engine):
    table = np.random.default_rng(0).normal(size=(300, 100))
    exponents = -cdist(table, table, "sqeuclidean") / 2
    np.fill_diagonal(exponents, -np.inf)
    model = KDE().fit(engine.put(table))
    assert_allclose(to_host(model.decision_scores_), oracles.kde(table, table, 1), rtol=1e-11)
    assert set(np.flatnonzero(to_host(model.labels_))) == set(np.argsort(logsumexp(exponents, axis=1))[:30])
    with pytest.warns(GpudmWarning, match="100% of the training rows.*Widen"):
        model.predict(engine.put(table[:2] / 2))


@pytest.mark.filterwarnings("error")
def test_kde_by_the_tail_neither_flags_nor_doubts_ordinary_new_rows():
    seen, new = np.random.default_rng(0).normal(size=(2, 1000, 20))
    assert KDE(contamination="auto").fit(seen).predict(new).mean() < 0.01


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_kde_only_shifts_with_the_units(unit):
    table = with_duplicates()
    scores = KDE(unit).fit(table * unit).decision_scores_
    assert_allclose(scores - 3 * np.log(unit), KDE().fit(table).decision_scores_, rtol=1e-9)


@pytest.mark.parametrize("bandwidth", [1e-300, 1, 1e300])
def test_kde_stays_finite(bandwidth):
    for table in (with_duplicates(), np.ones((5, 3))):
        model = KDE(bandwidth).fit(table)
        new = model.decision_function(np.array([[1.0] * 3, [1e299] * 3]))
        assert np.isfinite(model.decision_scores_).all()
        assert np.isfinite(new).all()
        assert new[1] >= new[0]


@pytest.mark.parametrize(("metric", "name"), [("euclidean", "euclidean"), ("manhattan", "cityblock")])
def test_db_counts_within_an_inclusive_radius(engine, metric, name):
    table = np.round(2 * with_duplicates()) + 1e9
    model = DBOutlier(3, metric=metric).fit(engine.put(table[:200]))
    shares = np.mean(cdist(table, table[:200], name) <= 3, axis=1)
    assert_allclose(to_host(model.decision_scores_), 1 - shares[:200])
    assert_allclose(to_host(model.decision_function(engine.put(table[200:]))), 1 - shares[200:])
    assert_array_equal(to_host(model.labels_), shares[:200] <= 0.05)


@pytest.mark.parametrize(("pi", "size"), [(0.07, 7), (0.29, 29), (0.289, 28)])
def test_db_flags_a_share_of_exactly_pi(pi, size):
    table = np.repeat([0.0, 10, 20], [size, size + 1, 99 - 2 * size])[:, None]
    model = DBOutlier(1, pi=pi).fit(table)
    assert_array_equal(model.labels_, table[:, 0] == 0)
    assert_array_equal(model.predict(table), model.labels_)


def test_dbs_own_radius_flags_about_a_tenth_in_any_units():
    table = np.random.default_rng(0).normal(size=(1500, 4))
    flags = DBOutlier().fit(table).labels_
    assert 0.07 < flags.mean() < 0.13
    assert_array_equal(DBOutlier().fit(table * 2.0**-40).labels_, flags)


def test_a_sweep_over_eps_counts_once(monkeypatch):
    table, calls, counts = with_duplicates(), [], RadiusSearch.counts
    models = [DBOutlier(0.5), DBOutlier(2, pi=0.2), DBOutlier()]
    alone = [model.fit(table).decision_scores_ for model in models]
    monkeypatch.setattr(RadiusSearch, "counts", lambda *given: calls.append(1) or counts(*given))
    with share_work(models):
        assert_array_equal([model.fit(table).decision_scores_ for model in models], alone)
    assert len(calls) == 1


def test_dbs_reference_value(reference_data):
    file = "outliers/outlier-3d-3clusters.ascii"
    table, is_outlier = read_outliers(reference_data / file)
    found = roc_auc_score(is_outlier, DBOutlier(1.0).fit(table).decision_scores_)
    expected(reference_data, file, "db_outlier_score", "roc_auc").check(found)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_rof_follows_its_definition(metric):
    table = np.round(8 * with_duplicates()) + 1e9
    distances = cdist(table, table)
    given = distances if metric == "precomputed" else table
    model = ROF(metric=metric).fit(given)
    edges = minimum_spanning_tree(cdist(*[np.unique(table, axis=0)] * 2)).data
    assert_allclose(model.radii_, np.geomspace(edges.min(), edges.max(), 20))
    assert_allclose(model.decision_scores_, oracles.rof(distances, model.radii_))
    scores = ROF([9, 0, 3, 5], metric=metric).fit(given).decision_scores_
    assert_allclose(scores, oracles.rof(distances, [0, 3, 5, 9]))


def test_rof_on_a_chain_and_on_equal_rows():
    chain = np.cumsum(1.02 ** np.arange(300))[:, None]
    model = ROF(n_resolutions=4).fit(chain)
    assert_allclose(model.decision_scores_, oracles.rof(cdist(chain, chain), model.radii_))
    assert not ROF().fit(np.ones((6, 2))).labels_.any()


def test_what_rof_refuses():
    with pytest.raises(InputError, match="use db_outlier"):
        ROF([1.0]).fit(with_duplicates())
    with pytest.raises(AttributeError, match="cannot score new rows"):
        ROF().fit(with_duplicates()).predict(with_duplicates())
