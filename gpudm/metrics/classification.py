"""How well predicted classes match the true ones."""

import warnings
from functools import partial
from typing import Any, Literal

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import arange, bincount, gather
from gpudm.core import register_metric
from gpudm.core.labels import Labels, encode, positive_code
from gpudm.core.parameters import Positive, check_value
from gpudm.errors import GpudmWarning, InputError, UndefinedMetricError

Average = Literal["binary", "macro", "weighted", "micro"]

_PAIR = ("truth", "predictions")
_AVERAGING = ("average", "pos_label")


def trial_inputs(
    truth: Array,
    predictions: Array,
    scores: Array | None,
    n_classes: int,
    positive: int,
    are_probabilities: bool = False,
) -> dict[str, Any]:
    """What `Metric.measure` takes for a classifier, from class codes and (n, n_classes) scores.

    Two classes are scored for the positive one; more are averaged with equal weight.
    """
    inputs = {"truth": truth, "predictions": predictions}
    if n_classes > 2:
        inputs |= {"average": "macro", "is_positive": truth[:, None] == arange(n_classes, truth)}
    else:
        inputs |= {"pos_label": positive, "is_positive": truth == positive}
        scores = None if scores is None else scores[:, positive]
    return inputs | {"scores": scores, "probabilities": scores if are_probabilities else None}


def _in_common_terms(truth: Any, predictions: Any) -> tuple[Labels, Array]:
    """Both as codes among the labels that occur in either."""
    actual = encode(truth, "truth")
    predicted = encode(predictions, "predictions", actual.codes.shape[0])
    if isinstance(actual.names[0], str) != isinstance(predicted.names[0], str):
        raise InputError("One of truth and predictions holds text and the other numbers. Convert one.")
    names, place = np.union1d(actual.names, predicted.names), placement_of(predicted.codes)
    if names.dtype.kind == "f" and np.any(names != np.round(names)):
        raise InputError("truth or predictions holds fractions. Give classes here, and scores to roc_auc.")
    true_codes, predicted_codes = (
        map_tiles(partial(gather, place.put(np.searchsorted(names, side.names))), place.put(side.codes))
        for side in (actual, predicted)
    )
    return Labels(names, true_codes, to_host(bincount(true_codes, len(names)))), predicted_codes


def confusion_matrix(truth: Any, predictions: Any, *, labels: Any = None) -> Array:
    """NumPy counts with a row for each actual class and a column for each predicted one.

    Classes are sorted, which gives [[TN, FP], [FN, TP]], unless `labels` lists them.
    """
    with placement_of(predictions).activate():
        actual, predicted = _in_common_terms(truth, predictions)
        k = len(actual.names)
        counts = to_host(bincount(actual.codes * k + predicted, k * k)).reshape(k, k)
    if labels is None:
        return counts
    code_of = {name: code for code, name in enumerate(actual.names.tolist())}
    codes = [code_of.get(label, k) for label in to_host(labels).tolist()]
    if min(codes, default=k) == k:
        raise InputError(f"None of `labels` occurs. The classes are {list(code_of)[:20]}.")
    return np.pad(counts, (0, 1))[np.ix_(codes, codes)]


def _tallies(truth: Any, predictions: Any) -> tuple[Labels, Array, Array]:
    """The true classes, and for each the rows rightly given to it and all rows given to it."""
    with placement_of(predictions).activate():
        actual, predicted = _in_common_terms(truth, predictions)
        k, xp = len(actual.names), placement_of(predicted).xp
        cells = map_tiles(lambda own, true: xp.where(own == true, own, own + k), predicted, actual.codes)
        hits, misses = to_host(bincount(cells, 2 * k)).reshape(2, k)
    return actual, hits, hits + misses


def _harmonic_mean(truth: Any, predictions: Any, recall_share: float, average: str, pos_label: Any) -> float:
    """Precision and recall in one, with `recall_share` of the weight on recall."""
    check_value("average", average, Average)
    actual, hits, chosen = _tallies(truth, predictions)
    if average == "micro":
        return float(hits.sum() / chosen.sum())
    weights = actual.sizes if average == "weighted" else np.ones(len(hits))
    if average == "binary":
        weights = np.arange(len(hits)) == _positive(actual, pos_label)
    totals = recall_share * actual.sizes + (1 - recall_share) * chosen
    if np.any((totals == 0) & (weights > 0)):
        if average == "binary" and recall_share == 1:
            raise UndefinedMetricError("No row is of the positive class.")
        measure, reason = ("recall", "have no rows") if recall_share else ("precision", "are never predicted")
        warnings.warn(f"Some classes {reason}; their {measure} counts as 0.", GpudmWarning, 3)
    return float(np.average(hits / np.where(totals > 0, totals, 1), weights=weights))


def _positive(actual: Labels, pos_label: Any) -> int:
    if len(actual.names) > 2:
        raise InputError(
            f"There are {len(actual.names)} classes. Set average to 'macro', 'weighted' or 'micro'."
        )
    if len(actual.names) == 1 and actual.names.tolist()[0] != (1 if pos_label is None else pos_label):
        raise UndefinedMetricError("No row is of the positive class, and none is predicted to be.")
    return positive_code(actual, pos_label)


@register_metric("classify", inputs=_PAIR)
def accuracy(truth: Any, predictions: Any) -> float:
    """The share of rows predicted rightly."""
    _, hits, chosen = _tallies(truth, predictions)
    return float(hits.sum() / chosen.sum())


@register_metric("classify", inputs=_PAIR)
def balanced_accuracy(truth: Any, predictions: Any) -> float:
    """The mean recall of the classes that occur, so that a rare one counts as much as a common one."""
    actual, hits, _ = _tallies(truth, predictions)
    return float(np.mean(hits[actual.sizes > 0] / actual.sizes[actual.sizes > 0]))


@register_metric("classify", inputs=_PAIR, options=_AVERAGING)
def precision(truth: Any, predictions: Any, *, average: Average = "binary", pos_label: Any = None) -> float:
    """The share of rows predicted positive that are positive.

    The positive class is `pos_label`, else 1 or true, else the rarer.
    """
    return _harmonic_mean(truth, predictions, 0, average, pos_label)


@register_metric("classify", inputs=_PAIR, options=_AVERAGING)
def recall(truth: Any, predictions: Any, *, average: Average = "binary", pos_label: Any = None) -> float:
    """The share of positive rows that are predicted so."""
    return _harmonic_mean(truth, predictions, 1, average, pos_label)


@register_metric("classify", inputs=_PAIR, options=_AVERAGING)
def f1(truth: Any, predictions: Any, *, average: Average = "binary", pos_label: Any = None) -> float:
    """The harmonic mean of precision and recall."""
    return _harmonic_mean(truth, predictions, 0.5, average, pos_label)


@register_metric("classify", inputs=_PAIR, options=_AVERAGING, by_default=False)
def fbeta(
    truth: Any, predictions: Any, *, beta: Positive = 1, average: Average = "binary", pos_label: Any = None
) -> float:
    """As f1, with recall counting `beta` times as much as precision."""
    check_value("beta", beta, Positive)
    return _harmonic_mean(truth, predictions, beta**2 / (1 + beta**2), average, pos_label)
