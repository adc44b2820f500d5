"""ROC and precision-recall curves, with few enough points for a page."""

import numpy as np

from gpudm.backend import Array
from gpudm.metrics.ranking import pr_curve, roc_curve

MOST_CURVES = 6
_STEP = 1 / 500  # of an axis
_MANY_ROWS, _THRESHOLDS_PER_CLASS = 1_000_000, 5000  # beyond these rows, so many thresholds are drawn


def curves_of(is_positive: Array, scores: Array) -> dict[str, tuple[Array, Array]] | None:
    if is_positive.all() or not is_positive.any():
        return None
    most = _THRESHOLDS_PER_CLASS if len(scores) > _MANY_ROWS else None
    false_rate, true_rate, _ = roc_curve(is_positive, scores, most_per_class=most)
    precision, recall, _ = pr_curve(is_positive, scores, most_per_class=most)
    return {"roc": _thinned(false_rate, true_rate), "pr": _thinned(recall, precision)}


def _thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """Keeps both ends of every move into another cell of a fine grid."""
    moves = (np.diff(x // _STEP) != 0) | (np.diff(y // _STEP) != 0)
    kept = np.r_[True, moves] | np.r_[moves, True]
    return x[kept].round(5), y[kept].round(5)
