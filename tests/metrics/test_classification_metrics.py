import numpy as np
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from gpudm import metrics
from gpudm.core.registry import METRICS
from gpudm.errors import GpudmWarning, InputError, UndefinedMetricError
from gpudm.metrics.classification import trial_inputs


def guesses(n_classes, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.minimum(rng.geometric(0.4, 300), n_classes) - 1
    scores = softmax(np.round(rng.normal(size=(300, n_classes)) + np.eye(n_classes)[truth]), axis=1)
    return truth, scores.argmax(axis=1), scores


@pytest.mark.parametrize(
    ("n_classes", "average"), [(2, "binary"), (4, "macro"), (4, "weighted"), (4, "micro")]
)
def test_counts_as_in_scikit_learn(engine, n_classes, average):
    truth, predictions, _ = guesses(n_classes)
    given = engine.put(truth), engine.put(predictions)
    assert_array_equal(metrics.confusion_matrix(*given), sk.confusion_matrix(truth, predictions))
    assert metrics.accuracy(*given) == sk.accuracy_score(truth, predictions)
    for name, extra in {"precision": {}, "recall": {}, "f1": {}, "fbeta": {"beta": 2}}.items():
        expected = getattr(sk, f"{name}_score")(truth, predictions, average=average, **extra)
        assert getattr(metrics, name)(*given, average=average, **extra) == pytest.approx(expected, rel=1e-12)


def test_text_labels_and_a_chosen_order():
    truth, predictions = ["ham", "spam", "ham", "ham"], ["spam", "spam", "ham", "ham"]
    assert metrics.precision(truth, predictions) == 0.5
    assert metrics.precision(truth, predictions, pos_label="ham") == 1
    found = metrics.confusion_matrix(truth, predictions, labels=["spam", "eggs", "ham"])
    assert found.tolist() == [[1, 0, 0], [0, 0, 0], [1, 0, 2]]


def test_curves_as_in_scikit_learn(engine):
    truth, _, scores = guesses(2)
    given = engine.put(truth), engine.put(scores[:, 1].copy())
    for ours, expected in [
        (metrics.roc_curve(*given), sk.roc_curve(truth, scores[:, 1], drop_intermediate=False)),
        (metrics.pr_curve(*given), sk.precision_recall_curve(truth, scores[:, 1])),
    ]:
        for found, wanted in zip(ours, expected, strict=True):
            assert_allclose(found, wanted)


def test_a_column_of_scores_for_each_class(engine):
    truth, _, scores = guesses(4)
    given = engine.put(truth), engine.put(scores)
    assert metrics.roc_auc(*given) == pytest.approx(sk.roc_auc_score(truth, scores, multi_class="ovr"))
    assert metrics.average_precision(*given) == pytest.approx(sk.average_precision_score(truth, scores))
    assert metrics.roc_auc(*given, pos_label=2) == pytest.approx(sk.roc_auc_score(truth == 2, scores[:, 2]))


def test_a_trial_scores_the_positive_of_two_classes(engine):
    truth, predictions, scores = guesses(2)
    inputs = trial_inputs(*map(engine.put, (truth, predictions, scores)), n_classes=2, positive=0)
    assert METRICS["f1"].measure(inputs) == pytest.approx(sk.f1_score(truth, predictions, pos_label=0))
    assert METRICS["average_precision"].measure(inputs) == pytest.approx(
        sk.average_precision_score(truth == 0, scores[:, 0])
    )
    assert METRICS["fbeta"].measure(inputs, beta=3) == pytest.approx(
        sk.fbeta_score(truth, predictions, beta=3, pos_label=0)
    )


def test_a_fold_that_lacks_a_class_is_still_averaged(engine):
    truth, predictions, scores = guesses(3)
    kept = (truth != 1) & (predictions != 1)
    truth, predictions, scores = truth[kept], predictions[kept], scores[kept]
    inputs = trial_inputs(*map(engine.put, (truth, predictions, scores)), n_classes=3, positive=0)
    assert METRICS["f1"].measure(inputs) == pytest.approx(sk.f1_score(truth, predictions, average="macro"))
    each = [sk.roc_auc_score(truth == code, scores[:, code]) for code in (0, 2)]
    assert METRICS["roc_auc"].measure(inputs) == pytest.approx(np.mean(each))


def test_a_class_that_is_never_predicted_counts_as_zero():
    with pytest.warns(GpudmWarning, match="never predicted"):
        assert metrics.precision([0, 1], [0, 0]) == 0
    assert metrics.f1([0, 1], [0, 0]) == 0


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: metrics.recall([0, 0], [0, 1]), UndefinedMetricError, "No row is of the positive"),
        (lambda: metrics.f1([0, 0], [0, 0]), UndefinedMetricError, "No row is of the positive"),
        (lambda: metrics.f1([0, 1, 2], [0, 1, 2]), InputError, "Set average"),
        (lambda: metrics.accuracy(["0", "1"], [0, 1]), InputError, "text and the other numbers"),
        (lambda: metrics.accuracy([0, 1], [0.2, 0.9]), InputError, "fractions"),
        (lambda: metrics.accuracy([0, 1], [0]), InputError, "1 values for 2 rows"),
        (lambda: metrics.roc_auc([0, 1], np.eye(2, 3)), InputError, "3 columns for 2 classes"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
