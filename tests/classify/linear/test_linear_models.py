import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn import datasets, linear_model, svm
from threadpoolctl import threadpool_limits

from gpudm.backend import placement_of, to_host
from gpudm.backend.memory import memory_limit
from gpudm.backend.threads import use_threads
from gpudm.classify.linear.linear_svm import LinearSVC
from gpudm.classify.linear.logistic_regression import LogisticRegression
from gpudm.core import ArrayRows
from gpudm.errors import GpudmWarning, InputError
from tests.support.reference import expected, read_letter
from tests.support.tables import KINDS, make_table

pytestmark = [pytest.mark.filterwarnings("error::gpudm.errors.GpudmWarning"), pytest.mark.small_bodies]


@pytest.fixture(autouse=True, scope="module")
def quick_oracles():
    with threadpool_limits(1):  # on tables this small, threads only wait for each other
        yield


def labelled(n, d, k=2, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    table = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1))) * (rng.random((n, d)) < density)
    scores = table @ rng.normal(size=(d, k)) / np.sqrt(d * density)
    return table, np.argmax(2 * scores + rng.gumbel(size=(n, k)), axis=1)


def objective(model, table, classes, weights=1.0, l1_ratio=0.0):
    """Of our model or of scikit-learn's."""
    coefficients, intercepts = to_host(model.coef_), np.atleast_1d(to_host(model.intercept_))
    scores = table @ coefficients.T + intercepts
    own = classes[:, None] == np.arange(classes.max() + 1)
    if loss := getattr(model, "loss", None):
        shortfalls = np.maximum(0, 1 - np.where(own[:, -len(coefficients) :], scores, -scores))
        losses = np.sum(shortfalls if loss == "hinge" else shortfalls**2, axis=1)
        coefficients = np.append(coefficients, intercepts / model.intercept_scaling)
    else:
        both = scores if len(coefficients) > 1 else np.column_stack([0 * scores, scores])
        losses = -special.log_softmax(both, axis=1)[own]
    penalty = l1_ratio * np.abs(coefficients).sum() + (1 - l1_ratio) * np.sum(coefficients**2) / 2
    return model.C * np.sum(weights * losses) + penalty


def by_newton(table, classes, **parameters):
    return linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **parameters).fit(table, classes)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"C": 0.02, "class_weight": "balanced"}, {"fit_intercept": False, "class_weight": {1: 3}}],
)
def test_logistic_regression_matches_scikit_learn(engine, k, parameters):
    table, classes = labelled(300, 6, k)
    weights = np.random.default_rng(1).integers(4, size=300) / 2
    reference = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **parameters)
    reference.fit(table, classes, weights)
    model = LogisticRegression(**parameters).fit(*map(engine.put, (table, classes, weights)))
    assert placement_of(model.coef_) == engine.place
    assert_allclose(to_host(model.coef_), reference.coef_, atol=1e-6)
    assert_allclose(
        to_host(model.predict_proba(engine.put(table))), reference.predict_proba(table), atol=1e-6
    )
    assert_array_equal(to_host(model.predict(engine.put(table))), reference.predict(table))


@pytest.mark.parametrize(("k", "l1_ratio"), [(2, 1.0), (2, 0.5), (3, 1.0), (3, 0.3)])
def test_l1_penalties_match_saga_with_exact_zeros(engine, k, l1_ratio):
    table, classes = labelled(200, 12, k)
    parameters = {"C": 0.1, "l1_ratio": l1_ratio}
    reference = linear_model.LogisticRegression(solver="saga", tol=1e-10, max_iter=10_000, **parameters)
    reference.fit(table, classes)
    found = to_host(LogisticRegression(**parameters).fit(engine.put(table), engine.put(classes)).coef_)
    assert_allclose(found, reference.coef_, atol=1e-5)
    assert_array_equal(found == 0, reference.coef_ == 0)
    assert (found == 0).any()


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"penalty": "l1", "C": 0.05},
        {"intercept_scaling": 5.0},
        {"fit_intercept": False},
        {"loss": "hinge"},
    ],
)
def test_linear_svc_reaches_liblinears_optimum(engine, k, parameters):
    table, classes = labelled(150, 5, k)
    weights = 0.5 + np.random.default_rng(1).random(150)
    reference = svm.LinearSVC(tol=1e-8, max_iter=10**6, **parameters).fit(table + 1, classes, weights)
    model = LinearSVC(**parameters).fit(*map(engine.put, (table + 1, classes, weights)))
    problem = table + 1, classes, weights, float(model.penalty == "l1")
    closeness = model.tol if model.loss == "hinge" else 1e-9
    assert objective(model, *problem) == pytest.approx(objective(reference, *problem), rel=closeness)


@pytest.mark.parametrize(("n", "d", "k"), [(300, 1500, 2), (600, 120, 8), (200, 900, 4), (60_000, 20, 2)])
def test_every_shape_reaches_the_optimum(engine, n, d, k):
    table, classes = labelled(n, d, k)
    model = LogisticRegression().fit(engine.put(table), engine.put(classes))
    assert objective(model, table, classes) < objective(by_newton(table, classes), table, classes) * (
        1 + 1e-6
    )


@pytest.mark.parametrize("k", [2, 3])
def test_a_wide_l1_fit_meets_the_optimality_conditions(k):
    table, classes = labelled(400, 6000, k, density=0.02)
    model = LogisticRegression(l1_ratio=0.9, tol=1e-6).fit(sparse.csr_array(table), classes)
    residuals = (model.predict_proba(table) - np.eye(k)[classes])[:, -len(model.coef_) :]
    gradient = residuals.T @ table + 0.1 * model.coef_
    assert_allclose(gradient[model.coef_ != 0], -0.9 * np.sign(model.coef_[model.coef_ != 0]), atol=1e-3)
    assert np.abs(gradient).max() < 0.901
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size / 5


def timestamped():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(1000, 3))
    classes = (2 * table[:, 0] - table[:, 1] + rng.logistic(size=1000) > 0).astype(int)
    table[:, 2] = 1.7e9 + rng.uniform(0, 3e7, 1000)
    return table, classes


def test_an_unscaled_timestamp_does_not_stop_the_fit(engine):
    table, classes = timestamped()
    model = LogisticRegression().fit(engine.put(table), engine.put(classes))
    assert objective(model, table, classes) == pytest.approx(430.8969, abs=5e-5)
    assert model.score(engine.put(table), classes) == 0.804
    assert_allclose(to_host(model.coef_)[0, :2], [2.03871, -0.93564], atol=5e-6)
    assert to_host(model.coef_)[0, 2] == pytest.approx(-6.52e-9, abs=5e-12)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("d", "k", "l1_ratio"), [(4, 2, 0.0), (4, 3, 0.0), (4, 2, 1.0), (1200, 2, 0.0)])
def test_a_shift_changes_no_probability(layout, d, k, l1_ratio):
    table, classes = labelled(300, d, k)
    shifted = table + 1.7e9 * (np.arange(d) < 2)
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-6)
    plain = model.fit(table, classes).predict_proba(table)
    assert_allclose(model.fit(layout(shifted), classes).predict_proba(layout(shifted)), plain, atol=1e-4)


def test_without_a_penalty_units_change_no_probability():
    table, classes = labelled(300, 4, 3)
    plain = by_newton(table, classes, C=np.inf).predict_proba(table)
    table *= [1e-80, 1, 1e12, 1e200]
    assert_allclose(
        LogisticRegression(penalty=None).fit(table, classes).predict_proba(table), plain, atol=1e-6
    )


def test_a_duration_is_found_between_two_timestamps():
    table, classes = timestamped()
    table[:, 0] = table[:, 2] + 1000 * table[:, 0]
    assert LogisticRegression().fit(table, classes).score(table, classes) == pytest.approx(0.804, abs=0.003)
    assert LinearSVC().fit(table, classes).score(table, classes) == pytest.approx(0.804, abs=0.005)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=["logistic", "svm"])
@pytest.mark.parametrize("wild", [999_999_999, 1e20])
def test_one_wild_value_does_not_hide_its_column(model, wild):
    table, classes = timestamped()
    table = table[:, :2]
    row = np.argmax(classes)
    others = model.fit(np.delete(table, row, axis=0), np.delete(classes, row)).coef_
    table[row, 0] = wild  # on its own class's side, so that at the optimum it costs nothing
    assert_allclose(model.fit(table, classes).coef_, others, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_no_nearby_model_is_better_on_awkward_tables(kind):
    table = make_table(kind, 200, 3)
    wide = table.astype(np.float64)
    spread = np.where(np.ptp(wide, axis=0) > 0, np.median(abs(wide - np.median(wide, axis=0)), axis=0), 1)
    design = np.column_stack([(wide - np.median(wide, axis=0)) / spread, np.ones(200)])
    signs = np.sign(design[:, :3].sum(axis=1).clip(-3, 3) + np.random.default_rng(1).logistic(size=200))
    model = LogisticRegression().fit(table, signs)
    scores = model.decision_function(table)

    def after(move):
        coefficients = model.coef_[0] + move[:3] / spread
        return np.logaddexp(0, -signs * (scores + design @ move)).sum() + coefficients @ coefficients / 2

    best = optimize.minimize(after, np.zeros(4), method="Nelder-Mead").fun
    assert after(np.zeros(4)) <= best * (1 + 1e-7)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=["logistic", "svm"])
def test_sparse_input_stays_sparse_and_unchanged(model):
    table, classes = labelled(300, 400, 3, density=0.05)
    dense = objective(model.fit(table, classes), table, classes)
    halves = sparse.csr_array(table / 2)
    doubled = sparse.csr_array(
        (halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr), table.shape
    )
    with memory_limit(table.nbytes // 2):
        model.fit(doubled, classes)
        assert_allclose(
            model.decision_function(doubled), table @ model.coef_.T + model.intercept_, atol=1e-12
        )
    assert objective(model, table, classes) == pytest.approx(dense, rel=1e-6)
    assert doubled.nnz == 2 * halves.nnz


@pytest.mark.parametrize("unit", [1, 1e4])
@pytest.mark.parametrize("parameters", [{"fit_intercept": False}, {"intercept_scaling": 2.0, "C": 0.3}])
def test_a_long_sparse_hinge_fit_matches_the_dense_one(unit, parameters):
    table, classes = labelled(3000, 60, density=0.05)
    table[:, 0] *= unit
    weights = np.arange(3000) % 3
    dense = LinearSVC(loss="hinge", tol=1e-7, **parameters).fit(table, classes, weights)
    model = LinearSVC(loss="hinge", **parameters).fit(sparse.csr_array(table), classes, weights)
    found, best = (objective(fitted, table, classes, weights) for fitted in (model, dense))
    assert found == pytest.approx(best, rel=model.tol)


@pytest.mark.parametrize(("loss", "closeness"), [("hinge", 1e-4), ("squared_hinge", 1e-6)])
def test_word_counts_reach_liblinears_optimum(loss, closeness):
    rng = np.random.default_rng(0)
    words = (8000 ** rng.random(20_000)).astype(np.int32)
    counts = sparse.csr_matrix((np.ones(20_000), (np.arange(20_000) // 20, words)), (1000, 8000))
    classes, weights = (counts @ rng.normal(size=8000) > 0).astype(int), np.arange(1000) % 3
    reference = svm.LinearSVC(loss=loss, tol=1e-8, max_iter=10**6).fit(counts, classes, weights)
    model = LinearSVC(loss=loss).fit(counts, classes, weights)
    found, best = (objective(fitted, counts, classes, weights) for fitted in (model, reference))
    assert found == pytest.approx(best, rel=closeness)


def test_a_bad_sparse_cell_is_named():
    table, classes = labelled(30, 8, density=0.2)
    table[17, 2] = np.nan
    with pytest.raises(InputError, match="NaN at row 17, column 2"):
        LogisticRegression().fit(sparse.coo_matrix(table), classes)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC(loss="hinge")], ids=["logistic", "svm"])
def test_blocks_give_the_whole_tables_fit(model):
    table, classes = labelled(400, 5, 3)
    weights = np.arange(400) % 3
    whole = model.fit(table, classes, weights).coef_
    assert_allclose(model.fit(ArrayRows(table, 150), classes, weights).coef_, whole, atol=1e-6)


def test_rare_classes_and_columns_in_a_long_sorted_table():
    table, classes = labelled(150_000, 6, 2)
    table, classes = table[np.argsort(classes)], np.sort(classes)
    table[:, 0], classes[70_000:70_009] = 0, 2
    table[[5, 149_000, 149_001], 0] = 300, 200, -100
    with use_threads(1):
        alone = LogisticRegression().fit(table, classes)
    with use_threads(3):
        assert_array_equal(LogisticRegression().fit(table, classes).coef_, alone.coef_)
    reference = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(table, classes)
    assert objective(alone, table, classes) < objective(reference, table, classes) * (1 + 1e-6)


@pytest.mark.parametrize("model", [LogisticRegression(max_iter=1), LinearSVC(loss="hinge", max_iter=3)])
def test_stopping_early_is_reported(model):
    with pytest.warns(GpudmWarning, match="did not converge.*Raise max_iter"):
        model.fit(*labelled(200, 4))


def test_separable_classes_without_a_penalty_are_reported():
    with pytest.warns(GpudmWarning, match="separable"):
        model = LogisticRegression(penalty=None).fit([[0.0], [1.0], [2.0], [3.0]], list("aabb"))
    assert model.predict([[1.4], [1.6]]).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(penalty="l2", l1_ratio=0.5), "l1_ratio is 0.5, but penalty is 'l2'"),
        (LinearSVC(penalty="l1", loss="hinge"), "needs loss 'squared_hinge'"),
        (LogisticRegression(class_weight={0: 0}), "only class 1"),
    ],
)
def test_contradictions_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*labelled(50, 2))


def test_the_reference_accuracy_on_a9a(reference_data):
    files = [reference_data / "classes" / name for name in ("a9a.gz", "a9a.t.gz")]
    table, classes, *held_out = datasets.load_svmlight_files(files)
    found = LogisticRegression(penalty="l2").fit(table, classes).score(*held_out)
    expected(reference_data, "classes/a9a.gz", "logistic_regression", "accuracy").check(found)


def test_the_published_error_on_letter(reference_data):
    table, classes = read_letter(reference_data)
    error = 1 - LogisticRegression().fit(table[:16000], classes[:16000]).score(table[16000:], classes[16000:])
    expected(reference_data, "classes/letter.arff", "logistic_regression", "error_rate").check(error)


@pytest.mark.parametrize("settings", [{}, {"loss": "hinge"}, {"penalty": "l1"}])
def test_an_offset_that_costs_the_fit_is_named(settings):
    table = np.random.default_rng(0).normal(size=(600, 3))
    classes = table[:, 1] + table[:, 0] / 2 > 0
    with pytest.warns(GpudmWarning, match="column 1 .* Centre the columns, or raise intercept_scaling"):
        LinearSVC(**settings).fit(table + np.array([0, 2000, 0]), classes)
    for offsets, scaling in (([0, 2000, 0], 2000), ([0, 0, 2000], 1)):
        model = LinearSVC(intercept_scaling=scaling, **settings).fit(table + offsets, classes)
        assert model.score(table + offsets, classes) > 0.98


@pytest.mark.parametrize("wild", [1e12, 1e20, 3e38])
@pytest.mark.parametrize("own", [0, 1, 2])
def test_a_softmax_converges_beside_one_wild_cell(engine, wild, own):
    """The wild row only forbids any class a larger coefficient than its own, so 1e6 gives the same fit."""
    table, classes = labelled(200, 3, k=3)
    table[0, 0], classes[0] = 1e6, own
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(table, classes)
    table[0, 0] = wild
    ours = LogisticRegression(tol=1e-6).fit(engine.put(table), engine.put(classes))
    assert_allclose(to_host(ours.coef_), theirs.coef_, atol=1e-3)
