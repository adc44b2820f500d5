import numpy as np
import pytest
from sklearn import metrics

from gpudm.errors import InputError
from gpudm.metrics import balanced_accuracy, brier, log_loss


@pytest.mark.parametrize("n_classes", [2, 4])
def test_as_in_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(n_classes), 200)
    truth, predictions = rng.integers(n_classes, size=200), probabilities.argmax(axis=1)
    by_class = [metrics.brier_score_loss(truth == at, probabilities[:, at]) for at in range(n_classes)]
    assert log_loss(truth, probabilities) == pytest.approx(metrics.log_loss(truth, probabilities))
    assert brier(truth, probabilities) == pytest.approx(by_class[1] if n_classes == 2 else sum(by_class))
    assert balanced_accuracy(truth, predictions) == pytest.approx(
        metrics.balanced_accuracy_score(truth, predictions)
    )


def test_one_column_is_the_positive_classes():
    assert brier(["ok", "ok", "bad"], [0.1, 0.2, 0.7]) == pytest.approx((0.01 + 0.04 + 0.09) / 3)
    assert log_loss([False, False], [0.5, 0.75]) == pytest.approx(np.log(8) / 2)
    assert log_loss([0, 1], [1.0, 1.0]) == pytest.approx(26 * np.log(2))


def test_a_class_that_is_only_predicted_has_no_recall_to_average():
    assert balanced_accuracy([0, 0, 1, 1], [0, 2, 1, 1]) == 0.75


def test_scores_that_are_no_probabilities_are_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        log_loss([0, 1], [-2.0, 3.0])
