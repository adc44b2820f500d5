"""How well scores rank the positive class above the rest."""

from typing import Any

from gpudm.backend import Array, namespace, placement_of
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
        raise InputError(f"truth has {len(classes.names)} classes. Name the positive one with pos_label.")
    positive = place.put(classes.codes) == positive_code(classes, pos_label)
    return xp.sort(scores[positive], stable=False), xp.sort(scores[~positive], stable=False)


@register_metric("outliers", inputs=("is_positive", "scores"))
def roc_auc(truth: Any, scores: Any, *, pos_label: Any = None) -> float:
    """The chance that a positive row outscores a negative one, with ties counting one half.

    The positive class is `pos_label`, else 1 or true, else the rarer.
    """
    with placement_of(scores).activate():
        positives, negatives = _sorted_by_class(truth, scores, pos_label)
        xp = namespace(positives)
        doubled_wins = sum(
            int(xp.sum(xp.searchsorted(negatives, positives, side=side))) for side in ("left", "right")
        )
    return doubled_wins / (2 * int(positives.shape[0]) * int(negatives.shape[0]))


@register_metric("outliers", inputs=("is_positive", "scores"))
def average_precision(truth: Any, scores: Any, *, pos_label: Any = None) -> float:
    """The mean, over positive rows, of the precision among rows that score at least as high."""
    with placement_of(scores).activate():
        positives, negatives = _sorted_by_class(truth, scores, pos_label)
        xp = namespace(positives)
        hits, misses = (
            as_float64(side.shape[0] - xp.searchsorted(side, positives)) for side in (positives, negatives)
        )
        return float(xp.mean(hits / (hits + misses)))
