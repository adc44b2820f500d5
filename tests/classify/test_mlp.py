import numpy as np
import pytest
import sklearn.neural_network
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from gpudm.backend import to_host
from gpudm.classify.mlp import MLPClassifier
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.dispatch import use_body
from gpudm.network import training

pytestmark = pytest.mark.filterwarnings("ignore:.*converged")


def moons(n=300):
    return make_moons(n, noise=0.1, random_state=0)


@pytest.mark.parametrize("body", ["portable", "cpu"])
def test_digits_are_told_apart_as_well_as_by_scikit_learn(body):
    table, digits = load_digits(return_X_y=True)
    train, test, known, truth = train_test_split(scale(table), digits, random_state=0)
    with use_body(body):
        ours = MLPClassifier(random_state=0).fit(train, known)
    theirs = sklearn.neural_network.MLPClassifier(random_state=0).fit(train, known)
    assert ours.score(test, truth) == pytest.approx(theirs.score(test, truth), abs=0.01)
    assert ours.n_iter_ < 200


@pytest.mark.parametrize("weighted", [False, True])
def test_alpha_and_weights_mean_what_they_do_in_scikit_learn(weighted):
    """Without a hidden layer and with one batch the problem is convex, so both reach the same optimum."""
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=150)
    table, weights = (
        scale(rng.normal(size=(150, 4)) + classes[:, None]),
        6 * rng.random(150) if weighted else None,
    )
    settings = {"alpha": 20.0, "learning_rate_init": 0.02, "max_iter": 500, "n_iter_no_change": 500}
    theirs = sklearn.neural_network.MLPClassifier((), random_state=0, **settings)
    ours = MLPClassifier((), random_state=0, **settings).fit(table, classes, weights)
    assert_allclose(
        ours.predict_proba(table), theirs.fit(table, classes, weights).predict_proba(table), atol=1e-3
    )


def test_a_curved_border_is_learnt_and_labels_follow_probabilities(engine):
    table, classes = moons()
    model = MLPClassifier([16, 16], learning_rate_init=0.02, max_iter=40, random_state=0)
    labels = to_host(model.fit(engine.put(table), engine.put(classes)).predict(engine.put(table)))
    probabilities = to_host(model.predict_proba(engine.put(table)))
    assert np.mean(labels == classes) > 0.98
    assert_array_equal(labels, probabilities.argmax(axis=1))
    assert_allclose(probabilities.sum(axis=1), 1)


def test_epoch_seconds_and_tiny_units_are_learnt_like_any_column():
    table, classes = moons()
    moved = table * [600, 1e-12] + [1.7e9, 0]
    plain, other = (
        MLPClassifier(max_iter=20, random_state=0).fit(rows, classes).predict_proba(rows)
        for rows in (table, moved)
    )
    assert_allclose(other, plain, atol=1e-3)


def test_probabilities_stay_finite_far_from_the_training_rows():
    model = MLPClassifier(20, max_iter=50, random_state=0).fit(*moons())
    assert_allclose(model.predict_proba([[1e300, -1e300], [0, 1e40]]).sum(axis=1), 1)


def test_class_weights_move_the_probabilities():
    table, classes = np.zeros((100, 1)), np.arange(100) < 10
    for class_weight, expected in [(None, 0.1), ("balanced", 0.5), ({True: 27}, 0.75)]:
        model = MLPClassifier(class_weight=class_weight, random_state=0)
        with pytest.warns(GpudmWarning, match="learnt nothing"):
            model.fit(table, classes)
        assert model.predict_proba([[0.0]])[0, 1] == pytest.approx(expected, abs=0.02)
    with pytest.raises(InputError, match="weigh"):
        MLPClassifier(class_weight={False: 0, True: 0}).fit(table, classes)


def test_it_stops_at_the_first_long_plateau_however_epochs_are_grouped(monkeypatch):
    def fit():
        return MLPClassifier(tol=1e-2, n_iter_no_change=3, batch_size=32, random_state=0).fit(*moons())

    curve = fit().loss_curve_
    gains = np.minimum.accumulate(curve)[:-1] - curve[1:]
    plateaus = np.convolve(gains < 1e-2, np.ones(4), "valid") == 4
    assert np.flatnonzero(plateaus).tolist() == [len(plateaus) - 1]
    monkeypatch.setattr(training, "_ROUND_ROWS", 1)
    assert fit().loss_curve_ == curve


def test_stopping_short_and_diverging_are_reported(engine):
    table, classes = map(engine.put, moons())
    with pytest.warns(GpudmWarning, match="not converged.*max_iter=10"):
        MLPClassifier(max_iter=10, random_state=0).fit(table, classes)
    with pytest.raises(InputError, match=r"diverged.*Lower learning_rate_init from 1e\+06"):
        MLPClassifier(learning_rate_init=1e6, random_state=0).fit(table, classes)


def test_rows_of_no_weight_change_nothing(engine):
    table, classes = moons(100)
    table[0], weights = 1e20, np.minimum(np.arange(100.0), 1)
    curves = [
        MLPClassifier(8, max_iter=30, learning_rate_init=0.02, random_state=0)
        .fit(*(engine.put(part[first:]) for part in (table, classes, weights)))
        .loss_curve_
        for first in (0, 1)
    ]
    assert_allclose(*curves, rtol=1e-5)
