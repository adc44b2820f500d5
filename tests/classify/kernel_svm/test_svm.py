from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_digits, load_svmlight_file
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import pairwise_kernels

from gpudm import use_precision
from gpudm.backend import to_host
from gpudm.backend.memory import memory_limit
from gpudm.backend.threads import use_threads
from gpudm.classify.kernel_svm import _dual, _one_vs_one
from gpudm.classify.kernel_svm.svm import SVC
from gpudm.core.sharing import share_work
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.dispatch import use_body
from gpudm.kernels.kernel_rows.cache import RowCache
from gpudm.kernels.working_set import PATIENCE
from tests.support.reference import expected

pytestmark = [pytest.mark.filterwarnings("error::gpudm.errors.GpudmWarning"), pytest.mark.small_bodies]


def sample(n=150, d=4, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=n)
    return rng.normal(size=(n, d)) + 2 * np.eye(d)[labels % d] + labels[:, None] // d, labels


def fitted(engine, table, labels, weights=None, **parameters):
    return SVC(**parameters).fit(engine.put(table), engine.put(labels), engine.put(weights))


def decisions(engine, model, table):
    return to_host(model.decision_function(engine.put(table)))


def duality_gap(model, table, labels):
    """Primal less dual objective, relatively, from the definitions. No solver can fake a small one."""
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    settings = {"gamma": model.gamma_, "degree": model.degree, "coef0": model.coef0}
    kernel = pairwise_kernels(table, vectors, model.kernel, filter_params=True, **settings)
    assert abs(beta.sum()) < 1e-9 * np.abs(beta).sum()
    assert np.abs(beta).max() <= model.C
    norm, values = beta @ kernel[model.support_] @ beta, kernel @ beta + model.intercept_
    primal = norm / 2 + model.C * np.maximum(1 - (2 * labels - 1) * values, 0).sum()
    return 1 - (np.abs(beta).sum() - norm / 2) / primal


@pytest.fixture
def small_working_sets():
    """Tables of a few hundred rows then take the path of large ones."""

    def size(body, width):
        return min(width, 64)

    with (
        mock.patch.object(_dual, "working_set_size", size),
        mock.patch.object(_one_vs_one, "working_set_size", size),
    ):
        yield


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "parameters",
    [
        {"gamma": "scale", "class_weight": "balanced"},
        {"kernel": "linear", "C": 0.3, "class_weight": {0: 3}},
        {"kernel": "poly", "gamma": "auto", "degree": 2, "coef0": 1},
    ],
    ids=["rbf", "linear", "poly"],
)
def test_it_matches_libsvm(engine, parameters, classes):
    table, labels = sample(100, classes=classes)
    parameters |= {"tol": 1e-6, "decision_function_shape": "ovo"}
    model, oracle = fitted(engine, table, labels, **parameters), svm.SVC(**parameters).fit(table, labels)
    new = sample(classes=classes, seed=1)[0]
    assert_allclose(decisions(engine, model, new), oracle.decision_function(new), atol=2e-4)
    for name in ("support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_", "coef_"):
        if hasattr(oracle, name):
            assert_allclose(to_host(getattr(model, name)), getattr(oracle, name), atol=1e-3, err_msg=name)
    for both in (model, oracle):
        both.set_params(decision_function_shape="ovr")
    assert_allclose(decisions(engine, model, new), oracle.decision_function(new), atol=2e-4)
    assert_array_equal(
        to_host(model.predict(engine.put(new))), oracle.set_params(break_ties=True).predict(new)
    )


@pytest.mark.parametrize(("kernel", "dtype", "classes"), [("rbf", np.float32, 3), ("linear", np.float64, 2)])
def test_working_sets_reach_the_same_optimum(engine, small_working_sets, kernel, dtype, classes):
    table, labels = sample(200, 30, classes)
    weights = np.random.default_rng(0).uniform(0.01, 0.3, 200)
    parameters = {"kernel": kernel, "gamma": 0.03, "tol": 1e-4, "decision_function_shape": "ovo"}
    model = fitted(engine, table.astype(dtype), labels, weights, **parameters)
    oracle = svm.SVC(**parameters).fit(table, labels, weights)
    assert_allclose(decisions(engine, model, table.astype(dtype)), oracle.decision_function(table), atol=1e-3)


def test_rounds_among_the_active_rows_reach_the_same_optimum(engine, small_working_sets):
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 2
    # Random labels leave many rows free; the two tight groups need few.
    table = rng.normal(size=(600, 6))
    table[150:] = table[150:] / 20 + 9 * labels[150:, None] - 4
    batch = _dual.DualBatch
    with mock.patch.object(batch, "_solve_active", autospec=True, side_effect=batch._solve_active) as spy:
        model = fitted(engine, table, labels, C=100, gamma=0.2)
    assert spy.called
    oracle = svm.SVC(C=100, gamma=0.2, tol=1e-6).fit(table, labels)
    assert_allclose(decisions(engine, model, table), oracle.decision_function(table), atol=2e-3)


def test_a_whole_fit_on_every_body(kernel_engine):
    table, labels = sample(24, 6, 3)
    model = fitted(kernel_engine, table.astype(np.float32), labels, gamma=0.1, decision_function_shape="ovo")
    oracle = svm.SVC(gamma=0.1, decision_function_shape="ovo").fit(table, labels)
    found = decisions(kernel_engine, model, table.astype(np.float32))
    assert_allclose(found, oracle.decision_function(table), atol=3e-3)


@pytest.mark.parametrize(
    ("offset", "gap", "unit", "in_float32"),
    [(1.7e9, 0, 1.0, True), (0, 0, 1e-20, True), (1e3, 30, 1e-3, True), (0, 1e6, 1.0, False)],
)
def test_float64_rows_are_rounded_where_the_bound_allows(engine, offset, gap, unit, in_float32):
    table, labels = sample(d=9)
    table[::3] += gap
    table = offset + unit * table
    model = fitted(engine, table, labels, gamma=0.1 / unit**2)
    vectors, placed = to_host(model.support_vectors_), engine.put(table)
    kernel = np.exp(-model.gamma_ * ((table[:, None] - vectors) ** 2).sum(axis=2))
    exact = kernel @ to_host(model.dual_coef_)[0] + to_host(model.intercept_)
    assert model._machine.space.allows_float32(placed, placed) == (
        in_float32 and engine.body in ("cpu", "gpu")
    )
    assert_allclose(decisions(engine, model, table), exact, rtol=0, atol=1e-5)
    with use_precision("float64"):
        assert_allclose(decisions(engine, model, table), exact, rtol=0, atol=1e-9)


def test_a_large_table(engine):
    if engine.body == "portable":
        pytest.skip("small_working_sets covers its path")
    table, labels = sample(5000, 200)
    table = table.astype(np.float32)
    model = fitted(engine, table, labels)
    for name in ("support_", "support_vectors_", "dual_coef_", "intercept_"):
        setattr(model, name, to_host(getattr(model, name)))
    assert duality_gap(model, table.astype(float), labels) < 2e-4


def test_weights_are_copies_and_zero_is_absence():
    table, labels = sample(classes=3)
    counts = np.random.default_rng(0).integers(4, size=150)
    weighed = SVC(tol=1e-9).fit(table, labels, counts)
    repeated = SVC(tol=1e-9).fit(table.repeat(counts, axis=0), labels.repeat(counts))
    assert_allclose(weighed.decision_function(table), repeated.decision_function(table), atol=1e-7)
    assert counts[weighed.support_].all()


def test_spread_is_scale_on_standardised_columns_whatever_the_class_weights():
    table, labels = sample()
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    assert SVC(class_weight={0: 9}).fit(table + np.arange(4) * 1e6, labels).gamma_ == pytest.approx(1 / 4)


def trap_table():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(1000, 3))
    return table[:, :2], 2 * table[:, 0] - table[:, 1] + rng.logistic(size=1000) > 0


@pytest.mark.parametrize(
    ("shift", "parameters", "accuracy"),
    [(1.7e9, {"gamma": 0.5}, 0.804), (1e4, {"kernel": "linear"}, 0.803), ([0, 1000], {}, 0.804)],
)
@pytest.mark.parametrize("body", ["portable", "cpu"])
def test_a_shift_changes_nothing(body, shift, parameters, accuracy):
    table, labels = trap_table()
    with use_body(body):
        plain, shifted = (SVC(**parameters).fit(rows, labels) for rows in (table, table + shift))
        assert shifted.score(table + shift, labels) == pytest.approx(accuracy, abs=0.0011)
        assert_allclose(shifted.decision_function(table + shift), plain.decision_function(table), atol=5e-3)


@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-90), ("f8", 1e90)])
def test_units_change_nothing(engine, dtype, unit):
    table, labels = sample(60)
    scaled = np.c_[table * unit, np.full(60, 1e30)].astype(dtype)
    found = decisions(engine, fitted(engine, scaled, labels, tol=1e-5), scaled)
    oracle = svm.SVC(gamma=1 / table.var(axis=0).sum(), tol=1e-5).fit(table, labels)
    assert_allclose(found, oracle.decision_function(table), atol=1e-4)


def test_a_row_far_from_everything_gets_the_intercept(engine):
    table, labels = sample(60, 6)
    model = fitted(engine, table.astype(np.float32) / 100, labels)
    far = np.full((2, 6), [[3e38], [-1e20]], np.float32)
    assert_allclose(decisions(engine, model, far), to_host(model.intercept_)[0], atol=1e-12)


@pytest.mark.parametrize("parameters", [{"kernel": "linear"}, {"kernel": "linear", "C": 100}, {"C": 1e6}])
def test_unscaled_columns_and_hard_margins_reach_the_optimum(parameters):
    table, labels = load_breast_cancer(return_X_y=True)
    model = SVC(**parameters).fit(table, labels)
    assert duality_gap(model, table, labels) < 1e-3
    # LIBSVM takes millions of steps. Here an interior-point solve ends them once patience runs out.
    assert model.n_iter_[0] < (PATIENCE["small"] + 5) * len(table)


def test_stuck_working_sets_are_by_interior_point_too(small_working_sets):
    table, labels = sample(300)
    table *= [1, 10, 100, 1000]
    assert duality_gap(SVC(kernel="linear").fit(table, labels), table, labels) < 1e-3


def test_the_textbook_hard_margin():
    model = SVC(kernel="linear", C=1e10).fit([[1, 1], [2, 3], [0, -1], [4, 4]], ["no", "yes", "no", "yes"])
    assert_allclose([*model.coef_[0], *model.intercept_], [0.4, 0.8, -2.2], atol=1e-3)


@pytest.mark.parametrize("classes", [2, 6])
def test_probabilities_agree_with_predictions(engine, classes):
    table, labels = sample(90, classes=classes)
    model, new = fitted(engine, table, labels, probability=True), engine.put(3 * sample(2000, seed=1)[0])
    probabilities = to_host(model.predict_proba(new))
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), to_host(model.predict(new)))
    assert_array_equal(to_host(model.predict(new)), to_host(fitted(engine, table, labels).predict(new)))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_probabilities_are_as_good_as_platts():
    for table, labels in (trap_table(), load_digits(return_X_y=True)):
        ours, theirs = (
            log_loss(labels[1::2], model.fit(table[::2], labels[::2]).predict_proba(table[1::2]))
            for model in (SVC(probability=True), svm.SVC(probability=True, random_state=0))
        )
        assert ours < 1.02 * theirs


def test_a_rare_class_is_as_unlikely_as_it_is_rare():
    table, labels = sample(1500, classes=3)
    labels[:8] = 3
    probabilities = SVC(probability=True).fit(table, labels).predict_proba(sample(1500, classes=3, seed=1)[0])
    assert probabilities[:, 3].mean() == pytest.approx(8 / 1500, abs=0.003)


def test_a_class_of_one_row_or_of_no_weight():
    table, labels = sample(40, classes=3)
    labels[0] = 3
    model = SVC(probability=True).fit(table, labels, labels != 1)
    assert 1 not in model.predict(table)
    assert np.isfinite(model.predict_log_proba(table)[:, [0, 2, 3]]).all()
    assert not model.predict_proba(table)[:, 1].any()
    without = SVC(probability=True).fit(table[labels != 1], labels[labels != 1])
    assert_allclose(model.predict_proba(table)[:, [0, 2, 3]], without.predict_proba(table), atol=5e-3)
    with pytest.raises(InputError, match="Only one class, 2, has any weight"):
        SVC().fit(table, labels, labels == 2)


def test_what_cannot_be_solved_is_said():
    table, labels = sample()
    with pytest.warns(GpudmWarning, match="did not converge.*after 5 steps.*raise max_iter"):
        SVC(max_iter=5).fit(table, labels)
    long, long_labels = sample(3000)
    with pytest.raises(InputError, match=r"Column 3 .* Standardize"):
        SVC(kernel="linear").fit(long * [1, 1, 1, 1e7], long_labels)
    apart = 1e7 * (table + 9 * labels[:, None])
    assert SVC(kernel="linear").fit(apart, labels).score(apart, labels) == 1
    with pytest.raises(InputError, match="poly kernel's values would pass"):
        SVC(kernel="poly", gamma=1, degree=30).fit(table, labels)
    assert not hasattr(SVC(), "predict_proba")


def test_a_sweep_over_c_shares_kernel_rows_and_changes_no_bit(small_working_sets):
    table, labels = sample(400, 30)
    computed, look_up = [], RowCache.look_up

    def counting(*arguments):
        found = look_up(*arguments)
        if found[0].shape[2] >= len(table):  # whole rows, not those among the active ones
            computed.append(found[2].sum())
        return found

    with use_body("cpu"), mock.patch.object(RowCache, "look_up", counting):
        models = [SVC(C=C) for C in (0.5, 1, 4)]
        with share_work(models):
            together = [model.fit(table, labels).decision_function(table) for model in models]
        assert 0 < sum(computed) <= len(table)
        with memory_limit(1 << 16), use_threads(1):  # too little for any cache
            alone = [SVC(C=model.C, gamma=model.gamma_).fit(table, labels) for model in models]
        assert sum(computed) <= len(table)
        assert_array_equal(together, [model.decision_function(table) for model in alone])


def test_shared_rows_are_not_used_for_other_labels_or_weights():
    table, labels = sample()
    variants = [(labels, None), (labels[::-1], None), (labels[::-1], np.arange(150) % 3)]
    models = [SVC() for _ in variants]
    with share_work(models):
        for model, variant in zip(models, variants, strict=True):
            model.fit(table, *variant)
    for model, variant in zip(models, variants, strict=True):
        assert_array_equal(model.dual_coef_, SVC().fit(table, *variant).dual_coef_)


def test_published_accuracy_on_a9a(reference_data):
    train, test = (
        load_svmlight_file(reference_data / "classes" / name, n_features=123, dtype=np.float32)
        for name in ("a9a.gz", "a9a.t.gz")
    )
    accuracy = SVC(C=5, gamma="auto").fit(*train).score(*test)
    expected(reference_data, "classes/a9a.gz", "svm", "accuracy", C=5).check(accuracy)
