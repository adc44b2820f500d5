import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from gpudm import use_precision
from gpudm.backend import to_host
from gpudm.cluster import GaussianMixture
from gpudm.cluster.mixture._covariance import public_shape
from gpudm.core import ArrayRows
from gpudm.errors import GpudmWarning, InputError
from gpudm.outlier import MixtureOutlier
from tests.support.reference import expected, read_clusters

every_kind = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
pytestmark = [
    pytest.mark.small_bodies,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("error::gpudm.errors.GpudmWarning"),
]


def groups(n=600, d=4, gap=2.5, noise=1.0):
    rng = np.random.default_rng(0)
    labels = np.arange(n) % 3
    shear = np.eye(d) + 0.2 * rng.normal(size=(d, d))
    return noise * rng.normal(size=(n, d)) @ shear + gap * rng.normal(size=(3, d))[labels], labels


def same_start(kind, table, iterations=6):
    d = table.shape[1]
    precisions = np.broadcast_to(np.eye(d) if kind in ("full", "tied") else 1.0, public_shape(kind, 3, d))
    start = {"weights_init": [0.2, 0.3, 0.5], "means_init": table[:3], "precisions_init": 0.5 * precisions}
    return {"n_components": 3, "covariance_type": kind, "max_iter": iterations, "tol": 0, **start}


@every_kind
@pytest.mark.parametrize(
    ("dtype", "precision", "tolerance"),
    [(np.float64, "float64", 1e-8), (np.float64, "auto", 1e-4), (np.float32, "auto", 1e-4)],
)
def test_it_follows_scikit_learn_from_the_same_start(engine, kind, dtype, precision, tolerance):
    with use_precision(precision):
        follow_scikit_learn(engine, kind, dtype, tolerance)


def follow_scikit_learn(engine, kind, dtype, tolerance):
    table = groups(gap=1)[0].astype(dtype)
    wide, given = table.astype(np.float64), engine.put(table)
    theirs = sklearn.mixture.GaussianMixture(**same_start(kind, wide)).fit(wide)
    ours = GaussianMixture(**same_start(kind, wide)).fit(given)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bound_"):
        assert_allclose(to_host(getattr(ours, name)), getattr(theirs, name), atol=tolerance, strict=True)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(
            to_host(getattr(ours, name)(given)), getattr(theirs, name)(wide), tolerance, tolerance
        )
    assert_array_equal(to_host(ours.labels_), theirs.predict(wide))


@every_kind
@use_precision("float64")
def test_blocks_give_the_whole_tables_fit(engine, kind):
    table = engine.put(groups()[0])
    whole, blocks = (
        GaussianMixture(3, covariance_type=kind, means_init=table[:3, :]).fit(rows)
        for rows in (table, ArrayRows(table, 97))
    )
    assert_allclose(to_host(blocks.covariances_), to_host(whole.covariances_), atol=1e-10)
    assert_array_equal(to_host(blocks.labels_), to_host(whole.labels_))


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_start_climbs_to_the_groups(start):
    table, truth = groups(gap=4)
    options = {"init_params": start, "n_init": 5, "tol": 1e-6, "max_iter": 500, "random_state": 0}
    model = GaussianMixture(3, **options).fit(table)
    assert model.converged_
    assert np.diff(model.lower_bounds_).min() > -1e-9
    assert adjusted_rand_score(truth, model.labels_) > 0.99


@every_kind
def test_an_offset_and_odd_units_keep_densities_within_the_bound(engine, kind):
    table = groups()[0] * [1e-3, 1, 1e5, 30] + [1.7e9, 0, -1e12, 5]
    settings = {"covariance_type": kind, "means_init": table[:3], "max_iter": 4, "tol": 0}
    found = GaussianMixture(3, **settings).fit(engine.put(table)).score_samples(engine.put(table))
    with use_precision("float64"):
        exact = GaussianMixture(3, **settings).fit(table).score_samples(table)
    assert_allclose(to_host(found), exact, rtol=1e-5)


def test_a_tol_finer_than_float32_is_reached(engine):
    assert (
        GaussianMixture(3, tol=1e-12, max_iter=2000, random_state=0)
        .fit(engine.put(groups(gap=1)[0]))
        .converged_
    )


def test_a_warm_start_carries_on():
    table = groups(gap=1)[0]
    stepped = GaussianMixture(**same_start("full", table, 3), warm_start=True).fit(table).fit(table)
    assert_allclose(stepped.means_, GaussianMixture(**same_start("full", table, 6)).fit(table).means_)


@pytest.mark.parametrize("kind", ["tied", "spherical"])
def test_samples_come_from_the_fitted_mixture(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(groups()[0])
    rows, labels = model.sample(30_000)
    covariance = model.covariances_ if kind == "tied" else model.covariances_[1] * np.eye(4)
    assert_allclose(rows[labels == 1].mean(axis=0), model.means_[1], atol=0.05)
    assert_allclose(np.cov(rows[labels == 1].T), covariance, atol=0.06)


def collinear(scale=1):
    pair = np.round(np.random.default_rng(0).normal(size=(2000, 2)) * 100)
    pair[1000:] += 1000
    return scale * np.column_stack([pair, pair.sum(axis=1), pair[:, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_collinear_columns(engine, dtype):
    table = engine.put(collinear().astype(dtype))
    assert GaussianMixture(2, random_state=0).fit(table).score(table) == pytest.approx(-1.56356, abs=2e-5)


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_collinear_columns_that_dwarf_the_ridge(engine, kind):
    with pytest.warns(GpudmWarning, match="lost in rounding"):
        model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(engine.put(collinear(1e6)))
    assert model.converged_
    assert adjusted_rand_score(np.arange(2000) // 1000, to_host(model.labels_)) == 1


@every_kind
@pytest.mark.parametrize(("dtype", "gap", "offset"), [(np.float32, 300, 1000), (np.float64, 1e8, 1.7e9)])
def test_tight_groups_far_apart_and_far_from_zero(engine, kind, dtype, gap, offset):
    table, truth = groups(gap=gap, noise=0.01)
    table = (table + offset).astype(dtype)
    exact = np.stack(
        [np.cov(table[truth == group] - table[group], rowvar=False, ddof=0) for group in range(3)]
    )
    exact += 1e-6 * np.eye(4)
    diagonals = np.diagonal(exact, axis1=1, axis2=2)
    wanted = {"full": exact, "tied": exact.mean(0), "diag": diagonals, "spherical": diagonals.mean(1)}[kind]
    # From means this far off, a single pass would lose the variances to cancellation.
    options = same_start(kind, table.astype(np.float64) + gap / 20, iterations=1)
    model = GaussianMixture(**options).fit(engine.put(table))
    assert_allclose(to_host(model.covariances_), wanted, atol=1e-9)
    assert_array_equal(to_host(model.labels_), truth)


@every_kind
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_without_a_ridge_units_change_nothing(engine, kind, unit):
    table = groups()[0].astype(np.float32)
    plain, scaled = (
        GaussianMixture(3, covariance_type=kind, reg_covar=0, random_state=0).fit(engine.put(rows))
        for rows in (table, table * np.float32(unit))
    )
    assert scaled.lower_bound_ + 4 * np.log(unit) == pytest.approx(plain.lower_bound_, abs=1e-4)


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
def test_a_component_that_collapses_keeps_the_ridge(engine, kind):
    table = np.vstack([groups()[0], np.full((30, 4), 40.1)]).astype(np.float32)
    with pytest.warns(GpudmWarning, match="1 of 4 components shrank to a point"):
        model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(engine.put(table))
    at_the_point = np.log(30 / 630) - 2 * np.log(2 * np.pi * 1e-6)
    assert_allclose(to_host(model.score_samples(engine.put(table)))[-30:], at_the_point, rtol=1e-6)
    with pytest.raises(InputError, match="Raise reg_covar"):
        GaussianMixture(4, covariance_type=kind, reg_covar=0, random_state=0).fit(engine.put(table))


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fill_value_in_most_rows_leaves_the_others_their_digits(engine, kind, dtype):
    table = groups()[0].astype(dtype)
    table[200:, 1] = 9.97e36
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(engine.put(table))
    theirs = sklearn.mixture.GaussianMixture(covariance_type=kind).fit(table[:200].astype(np.float64))
    ordinary = int(model.labels_[0])
    assert_allclose(to_host(model.covariances_)[ordinary], theirs.covariances_[0], atol=1e-8)
    narrow = table[:200].astype(np.float32)
    densities = theirs.score_samples(narrow.astype(np.float64)) + np.log(1 / 3)
    assert_allclose(to_host(model.score_samples(engine.put(narrow))), densities, rtol=1e-5)


def test_fewer_distinct_rows_than_components(engine):
    table = engine.put(np.repeat([[1.0, 1.0], [5.0, 1.0], [1.0, 9.0]], 100, axis=0))
    with pytest.warns(GpudmWarning) as caught:
        model = GaussianMixture(5, random_state=0).fit(table)
    assert any("Only 3 of 5 components have rows" in str(warning.message) for warning in caught)
    assert model.score(table) == pytest.approx(np.log(1 / 3) - np.log(2 * np.pi * 1e-6))


def test_it_says_when_it_stops_early_or_the_ridge_hides_a_column():
    table = groups(gap=1)[0]
    with pytest.warns(GpudmWarning, match="still improving after 2 iterations"):
        assert not GaussianMixture(3, max_iter=2, tol=1e-9, random_state=0).fit(table).converged_
    with pytest.warns(GpudmWarning, match="larger than the variance of column 2"):
        GaussianMixture(3, random_state=0).fit(table * [1, 1, 1e-5, 1])


def test_remote_rows_get_finite_scores_or_a_refusal(engine):
    table = groups()[0].astype(np.float32)
    model = GaussianMixture(3, random_state=0).fit(engine.put(table))
    table[5, 0] = 1e25
    assert -1e52 < to_host(model.score_samples(engine.put(table)))[5] < -1e48
    assert_allclose(to_host(model.predict_proba(engine.put(table))).sum(axis=1), 1)
    with pytest.raises(InputError, match="standard deviations"):
        model.predict(engine.put(np.full((1, 4), 1e200)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 601}, "there are 600 rows"),
        ({"weights_init": [0.5, 0.6]}, "add up to 1"),
        ({"means_init": [[0.0, 1.0], [1.0]]}, "means_init must be an array"),
        ({"means_init": np.zeros((2, 3))}, r"shape \(2, 4\)"),
        ({"precisions_init": -np.ones((2, 4, 4))}, "positive definite"),
        ({"covariance_type": "diagonal"}, "Did you mean 'diag'"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(**{"n_components": 2} | options).fit(groups()[0])


def test_the_published_partition_of_s1(reference_data):
    table, truth = read_clusters(reference_data / "clusters/s1.data.gz")
    labels = GaussianMixture(15, n_init=3, random_state=0).fit_predict(table)
    expected(reference_data, "clusters/s1.data.gz", "em", "ari").check(adjusted_rand_score(truth, labels))


def test_outlier_scores_follow_scikit_learns_mixture(engine):
    table = groups(gap=4)[0][np.r_[0:600:3, 1:400:3, 2:200:3]]
    new = table[:50] + 3
    theirs = sklearn.mixture.GaussianMixture(3, tol=1e-10, random_state=0).fit(table)
    posterior = lambda rows: 1 - theirs.predict_proba(rows)[:, theirs.weights_.argmax()]  # noqa: E731
    for scoring, oracle in {
        "density": lambda rows: -theirs.score_samples(rows),
        "posterior": posterior,
    }.items():
        ours = MixtureOutlier(3, scoring=scoring, tol=1e-10, random_state=0).fit(engine.put(table))
        assert_allclose(to_host(ours.decision_scores_), oracle(table), 1e-4, 1e-4)
        assert_allclose(to_host(ours.decision_function(engine.put(new))), oracle(new), 1e-4, 1e-4)


@pytest.mark.parametrize(("kind", "count"), [("full", 1), ("full", 3), ("diag", 1)])
def test_outliers_that_take_a_component_for_themselves_still_rank_first(engine, kind, count):
    table = np.random.default_rng(0).normal(size=(300, 4))
    table[:count] += 100
    with pytest.warns(GpudmWarning) as caught:
        detector = MixtureOutlier(covariance_type=kind, top_n=count, random_state=0).fit(engine.put(table))
    assert any("small and flat" in str(warning.message) for warning in caught)
    assert_array_equal(np.flatnonzero(to_host(detector.labels_)), np.arange(count))


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("columns", [1, 5])
def test_rows_that_share_a_fill_value_rank_first(covariance_type, columns):
    table = np.random.default_rng(0).normal(size=(2000, 5))
    table[:10, :columns] = -9999
    with pytest.warns(GpudmWarning) as caught:
        scores = MixtureOutlier(covariance_type=covariance_type, random_state=0).fit(table).decision_scores_
    assert any("small and flat" in str(warning.message) for warning in caught)
    assert scores[:10].min() > scores[10:].max()
