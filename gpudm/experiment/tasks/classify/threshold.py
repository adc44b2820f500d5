"""The score from which a row is given the positive class, and its tuning on held-out predictions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.experiment.measures import MetricSpec
from gpudm.metrics.ranking import roc_curve

_MOST_CANDIDATES = 100_000  # from each class


class Counts(NamedTuple):
    """The confusion matrix at each candidate threshold."""

    true_positives: Array
    false_positives: Array
    positives: int
    negatives: int


def _fbeta(at: Counts, beta: float = 1) -> Array:
    return (
        (1 + beta**2) * at.true_positives / (beta**2 * at.positives + at.true_positives + at.false_positives)
    )


# Each rises and falls with its metric. Precision or recall alone would be best at one end.
GOALS: dict[str, Callable[..., Array]] = {
    "f1": _fbeta,
    "fbeta": _fbeta,
    "balanced_accuracy": lambda at: at.true_positives / at.positives - at.false_positives / at.negatives,
    "accuracy": lambda at: at.true_positives - at.false_positives,
}


def best_threshold(is_positive: Array, scores: Array, goal: MetricSpec, otherwise: float) -> float:
    """Midway between the two scores where a cut serves `goal` best. Of equal cuts, the highest."""
    positives = int(is_positive.sum())
    if not 0 < positives < len(scores):
        return otherwise
    negatives = len(scores) - positives
    false_rate, true_rate, falling = roc_curve(is_positive, scores, most_per_class=_MOST_CANDIDATES)
    counts = Counts(np.rint(true_rate * positives), np.rint(false_rate * negatives), positives, negatives)
    at = int(np.argmax(GOALS[goal.name](counts, **goal.params)))
    if at == len(falling) - 1:
        return float(falling[at])
    just_above = np.nextafter(falling[at + 1], np.inf)
    return float(just_above if at == 0 else max(just_above, (falling[at] + falling[at + 1]) / 2))


def cross_fitted_thresholds(
    is_positive: Array, scores: Array, parts: Array, periods: Array | None, goal: MetricSpec, otherwise: float
) -> Array:
    """For each part of the rows, the threshold that the other parts' rows give, but for later periods'."""
    is_in = (parts == part for part in range(int(parts.max()) + 1))
    others = (~own if periods is None else ~own & (periods <= periods[own.argmax()]) for own in is_in)
    return np.array([best_threshold(is_positive[rows], scores[rows], goal, otherwise) for rows in others])


def decided(scores: Array, threshold: Array | float, positive: int) -> Array:
    """The code of one of two classes for each row, from (n, 2) scores."""
    return np.where(scores[:, positive] >= threshold, positive, 1 - positive)
