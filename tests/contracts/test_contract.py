"""What every registered estimator promises."""

import pickle
import pkgutil
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from gpudm.backend import placement_of, to_host
from gpudm.core.parameters import parameters_of
from gpudm.errors import InputError
from gpudm.experiment.config.catalogue import METHODS
from gpudm.kernels.dispatch import use_body
from gpudm.metrics import roc_auc
from tests.support.contract import Terms

pytestmark = pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")
ON_TABLES = ("classify", "cluster", "outliers", "prepare")
DECLARED = {
    name: terms
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("settings"))])
    for name, terms in import_module(f"tests.contracts.settings.{module.name}").TERMS.items()
}
TERMS = {name: DECLARED.get(name, Terms()) for name in METHODS}
NAMES = sorted(
    name
    for name, method in METHODS.items()
    if method.task in ON_TABLES and hasattr(method.estimator, "fit") and find_spec(TERMS[name].needs)
)
every_method = pytest.mark.parametrize("name", NAMES)


def build(name, **overrides):
    estimator = METHODS[name].estimator
    wanted = {"random_state": 0, "n_neighbors": 3} | overrides | TERMS[name].settings
    return estimator(**{key: value for key, value in wanted.items() if key in parameters_of(estimator)})


def sample(name, dtype=np.float64):
    rng = np.random.default_rng(0)
    classes = np.arange(240) % 2
    table = rng.normal(size=(240, 7)) + 2 * classes[:, None]
    table[:12] *= 4
    return TERMS[name].table(table).astype(dtype), classes


def way_to_apply(model):
    ways = ("decision_function", "predict_proba", "transform", "predict")
    return next((getattr(model, way) for way in ways if hasattr(model, way)), None)


def apply(model, table):
    """The model's most detailed answer for new rows, or for its training rows if it takes no others."""
    if way := way_to_apply(model):
        return way(table)
    return model.decision_scores_ if model.task == "outliers" else model.labels_


@every_method
def test_scikit_learns_checks(name):
    results = check_estimator(
        build(name, n_clusters=3),
        expected_failed_checks=TERMS[name].excused,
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
@pytest.mark.stand_ins
def test_backends_agree_and_answer_in_the_inputs_type(engine, name):
    table, classes = sample(name)
    answer = apply(build(name).fit(engine.put(table), engine.put(classes)), engine.put(table))
    assert placement_of(answer) == engine.place
    with use_body("portable"):
        expected = apply(build(name).fit(table, classes), table)
    if TERMS[name].is_network:
        truth = classes if METHODS[name].task == "classify" else np.arange(240) < 12
        ours, reference = (
            roc_auc(truth, scores.reshape(240, -1)[:, -1]) for scores in (to_host(answer), expected)
        )
        assert ours == pytest.approx(reference, abs=0.01)
    else:
        assert_allclose(to_host(answer), expected, rtol=1e-4, atol=1e-4 * np.abs(expected).max())


@every_method
def test_the_same_seed_gives_the_same_bits_and_the_input_is_left_alone(engine, name):
    table, classes = sample(name, np.float32)
    given = engine.put(table.copy())
    first, second = (to_host(apply(build(name).fit(given, engine.put(classes)), given)) for _ in range(2))
    assert_array_equal(first, second)
    assert_array_equal(to_host(given), table)


@pytest.mark.parametrize("name", [name for name in NAMES if way_to_apply(build(name))])
def test_a_rows_answer_does_not_depend_on_its_batch(engine, name):
    table, classes = sample(name)
    model = build(name).fit(engine.put(table[:200]), engine.put(classes[:200]))
    together, alone = (to_host(apply(model, engine.put(rows))) for rows in (table[200:], table[-1:]))
    assert_allclose(alone[0], together[-1], rtol=1e-5 if TERMS[name].is_network else 1e-9)


@every_method
def test_a_fitted_model_owns_its_state(name):
    table, classes = sample(name)
    given = table.copy()
    model = build(name).fit(given, classes)
    before = apply(model, table)
    given[:] = 0
    assert_array_equal(apply(pickle.loads(pickle.dumps(model)), table), before)


@every_method
def test_data_frames_and_fortran_order(name):
    table, classes = sample(name)
    frame = pd.DataFrame(table, columns=list("abcdefg")[: table.shape[1]])
    expected = apply(build(name).fit(table, classes), table)
    assert_array_equal(apply(build(name).fit(np.asfortranarray(table), classes), table), expected)
    model = build(name).fit(frame, pd.Series(classes))
    assert_array_equal(apply(model, frame), expected)
    if way_to_apply(model):
        with pytest.raises(ValueError, match="feature names"):
            apply(model, frame.rename(columns=str.upper))


@every_method
def test_infinity_is_refused_by_row_and_column(name):
    table, classes = sample(name)
    table[17, -1] = np.inf
    with pytest.raises(InputError, match=f"inf at row 17, column {table.shape[1] - 1}"):
        build(name).fit(table, classes)
