"""How well scores rank the positive class above the rest."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpudm.backend import HOST, Array, namespace, placement_of, to_host
from gpudm.backend.ops import as_float64
from gpudm.core import register_metric
from gpudm.core.inputs import as_vector
from gpudm.core.labels import encode, positive_code
from gpudm.errors import InputError, UndefinedMetricError


def _sorted_by_class(truth: Any, scores: Any, pos_label: Any) -> tuple[Array, Array]:
    """The positives' scores and the others', each ascending."""
    classes = encode(truth, "truth")
    scores = as_float64(as_vector(scores, "scores", classes.codes.shape[0]))
    place = placement_of(scores)
    xp = place.xp
    if (missing := xp.nonzero(xp.isnan(scores))[0]).shape[0]:
        raise InputError(f"scores is NaN at row {int(missing[0])}. Every row needs a score.")
    if len(classes.names) == 1:
        raise UndefinedMetricError(
            f"Every row has the class {classes.names.tolist()[0]!r}, and two classes are needed."
        )
    if len(classes.names) > 2 and pos_label is None:
        raise InputError(
            f"truth has {len(classes.names)} classes. Name the positive one with pos_label, "
            "or give a column of scores for each."
        )
    positive = place.put(classes.codes) == positive_code(classes, pos_label)
    return xp.sort(scores[positive], stable=False), xp.sort(scores[~positive], stable=False)


def _as_array(values: Any) -> Array:
    return np.asanyarray(values) if placement_of(values) == HOST else values


def _one_against_rest(truth: Any, scores: Array, pos_label: Any) -> Iterator[tuple[Array, Array]]:
    """Each class's members and its column of scores."""
    truth, width = _as_array(truth), scores.shape[1]
    if tuple(truth.shape) == tuple(scores.shape):
        yield from (
            (truth[:, c], scores[:, c]) for c in range(width) if bool(namespace(truth).any(truth[:, c]))
        )
        return
    classes = encode(truth, "truth", scores.shape[0])
    if len(classes.names) != width:
        raise InputError(
            f"scores has {width} columns for {len(classes.names)} classes. Give one for each class, in order."
        )
    wanted = [positive_code(classes, pos_label)] if width == 2 or pos_label is not None else range(width)
    yield from ((classes.codes == code, scores[:, code]) for code in wanted)


def _over_classes(measure: Callable[[Array, Array], float], truth: Any, scores: Any, pos_label: Any) -> float:
    if scores is None:
        raise UndefinedMetricError("The model gives no scores.")
    scores = _as_array(scores)
    with placement_of(scores).activate():
        if scores.ndim != 2 or scores.shape[1] == 1:
            return measure(*_sorted_by_class(truth, scores, pos_label))
        values = [
            measure(*_sorted_by_class(*pair, None)) for pair in _one_against_rest(truth, scores, pos_label)
        ]
    if not values:
        raise UndefinedMetricError("No row belongs to any class.")
    return math.fsum(values) / len(values)


def _share_of_wins(positives: Array, negatives: Array) -> float:
    xp = namespace(positives)
    doubled = sum(int(xp.sum(xp.searchsorted(negatives, positives, side=side))) for side in ("left", "right"))
    return doubled / (2 * int(positives.shape[0]) * int(negatives.shape[0]))


def _at_least(ascending: Array, thresholds: Array) -> Array:
    return as_float64(ascending.shape[0] - namespace(ascending).searchsorted(ascending, thresholds))


def _mean_precision(positives: Array, negatives: Array) -> float:
    hits, misses = _at_least(positives, positives), _at_least(negatives, positives)
    return float(namespace(hits).mean(hits / (hits + misses)))


@register_metric("outliers", "classify", inputs=("is_positive", "scores"))
def roc_auc(truth: Any, scores: Any, *, pos_label: Any = None) -> float:
    """The chance that a positive row outscores a negative one, with ties counting one half.

    The positive class is `pos_label`, else 1 or true, else the rarer. With three or more classes and a
    column of scores for each, it is the plain mean of each class against the rest; `truth` may then also
    be a matrix that marks each row's class, and classes with no rows are left out.
    """
    return _over_classes(_share_of_wins, truth, scores, pos_label)


@register_metric("outliers", "classify", inputs=("is_positive", "scores"))
def average_precision(truth: Any, scores: Any, *, pos_label: Any = None) -> float:
    """The mean, over positive rows, of the precision among rows that score at least as high.

    Classes are treated as in `roc_auc`.
    """
    return _over_classes(_mean_precision, truth, scores, pos_label)


def _counts_by_threshold(
    truth: Any, scores: Any, pos_label: Any, most: int | None
) -> tuple[Array, Array, Array]:
    """The distinct scores, ascending, and how many positives and others reach each."""
    with placement_of(scores).activate():
        positives, negatives = map(to_host, _sorted_by_class(truth, scores, pos_label))
    thresholds = np.union1d(*(_spread_over(side, most) for side in (positives, negatives)))
    return thresholds, _at_least(positives, thresholds), _at_least(negatives, thresholds)


def _spread_over(ascending: Array, most: int | None) -> Array:
    if most is None or len(ascending) <= most:
        return ascending
    return ascending[np.linspace(0, len(ascending) - 1, most, dtype=np.int64)]


def roc_curve(
    truth: Any, scores: Any, *, pos_label: Any = None, most_per_class: int | None = None
) -> tuple[Array, Array, Array]:
    """False positive rates, true positive rates and falling thresholds, from (0, 0), as NumPy arrays.

    `most_per_class` takes only so many thresholds from each class, evenly by rank. Each point stays exact.
    """
    thresholds, hits, misses = _counts_by_threshold(truth, scores, pos_label, most_per_class)
    return np.r_[0, misses[::-1] / misses[0]], np.r_[0, hits[::-1] / hits[0]], np.r_[np.inf, thresholds[::-1]]


def pr_curve(
    truth: Any, scores: Any, *, pos_label: Any = None, most_per_class: int | None = None
) -> tuple[Array, Array, Array]:
    """Precisions, recalls and rising thresholds, as NumPy arrays. The last point has no threshold."""
    thresholds, hits, misses = _counts_by_threshold(truth, scores, pos_label, most_per_class)
    return np.r_[hits / (hits + misses), 1], np.r_[hits / hits[0], 0], thresholds
