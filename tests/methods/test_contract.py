"""What every registered estimator promises."""

import pickle
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from gpudm.backend import placement_of, to_host
from gpudm.errors import InputError
from gpudm.experiment.catalogue import METHODS
from gpudm.kernels.dispatch import use_body
from gpudm.metrics import roc_auc

pytestmark = pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")
every_method = pytest.mark.parametrize("name", sorted(METHODS))

# Training a network amplifies rounding, so backends agree in how rows rank, not in digits.
NETWORKS = {"autoencoder", "mlp"}
# Random starts and batches are drawn by row, so repeating a row is not the same draw as weighing it.
DRAWN_BY_ROW = {"kmeans", "gmm", "mlp"}
# Two SVM solves agree only as far as their tolerance. The networks' defaults would make these checks slow.
SETTINGS = {
    "svm": {"tol": 1e-10},
    "autoencoder": {"epoch_num": 5},
    "mlp": {"max_iter": 20, "learning_rate_init": 0.01},
}


def build(name, **overrides):
    model = METHODS[name].estimator()
    wanted = {"random_state": 0, "n_neighbors": 3} | SETTINGS.get(name, {}) | overrides
    return model.set_params(**{key: value for key, value in wanted.items() if key in model.get_params()})


def sample(dtype=np.float64):
    rng = np.random.default_rng(0)
    classes = np.arange(240) % 2
    table = rng.normal(size=(240, 7)) + 2 * classes[:, None]
    table[:12] *= 4
    return table.astype(dtype), classes


def apply(model, table):
    """The model's most detailed answer for new rows."""
    method = next(
        name for name in ("decision_function", "predict_proba", "transform") if hasattr(model, name)
    )
    return getattr(model, method)(table)


@every_method
def test_scikit_learns_checks(name):
    reason = "random draws are made by row"
    excused = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    results = check_estimator(
        build(name, n_clusters=3),
        expected_failed_checks=excused if name in DRAWN_BY_ROW else None,
        on_fail=None,
        on_skip=None,
    )
    assert {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    } == {}


@every_method
def test_it_is_exported_and_documented(name):
    estimator = METHODS[name].estimator
    package = import_module(".".join(estimator.__module__.split(".")[:2]))
    assert estimator.__name__ in package.__all__
    assert not estimator.__doc__.startswith(estimator.__name__ + "(")


@every_method
def test_backends_agree_and_answer_in_the_inputs_type(engine, name):
    table, classes = sample()
    answer = apply(build(name).fit(engine.put(table), engine.put(classes)), engine.put(table))
    assert placement_of(answer) == engine.place
    with use_body("portable"):
        expected = apply(build(name).fit(table, classes), table)
    if name in NETWORKS:
        truth = classes if METHODS[name].task == "classify" else np.arange(240) < 12
        ours, reference = (
            roc_auc(truth, scores.reshape(240, -1)[:, -1]) for scores in (to_host(answer), expected)
        )
        assert ours == pytest.approx(reference, abs=0.01)
    else:
        assert_allclose(to_host(answer), expected, rtol=1e-4, atol=1e-4 * np.abs(expected).max())


@every_method
def test_the_same_seed_gives_the_same_bits_and_the_input_is_left_alone(engine, name):
    table, classes = sample(np.float32)
    given = engine.put(table.copy())
    first, second = (to_host(apply(build(name).fit(given, engine.put(classes)), given)) for _ in range(2))
    assert_array_equal(first, second)
    assert_array_equal(to_host(given), table)


@every_method
def test_a_rows_answer_does_not_depend_on_its_batch(engine, name):
    table, classes = sample()
    model = build(name).fit(engine.put(table[:200]), engine.put(classes[:200]))
    together, alone = (to_host(apply(model, engine.put(rows))) for rows in (table[200:], table[-1:]))
    assert_allclose(alone[0], together[-1], rtol=1e-5 if name in NETWORKS else 1e-9)


@every_method
def test_a_fitted_model_owns_its_state(name):
    table, classes = sample()
    given = table.copy()
    model = build(name).fit(given, classes)
    before = apply(model, table)
    given[:] = 0
    assert_array_equal(apply(pickle.loads(pickle.dumps(model)), table), before)


@every_method
def test_data_frames_and_fortran_order(name):
    table, classes = sample()
    frame = pd.DataFrame(table, columns=list("abcdefg"))
    expected = apply(build(name).fit(table, classes), table)
    assert_array_equal(apply(build(name).fit(np.asfortranarray(table), classes), table), expected)
    model = build(name).fit(frame, pd.Series(classes))
    assert_array_equal(apply(model, frame), expected)
    with pytest.raises(ValueError, match="feature names"):
        apply(model, frame[list("gfedcba")])


@every_method
def test_infinity_is_refused_by_row_and_column(name):
    table, classes = sample()
    table[17, 2] = np.inf
    with pytest.raises(InputError, match="inf at row 17, column 2"):
        build(name).fit(table, classes)
