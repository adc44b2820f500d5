"""Calibration and lift, by deciles of the held-out scores."""

import numpy as np

from gpudm.backend import Array

_GROUPS = 10


def by_score(is_positive: Array, scores: Array) -> dict[str, Array]:
    """From the highest scores down. Rows of equal score share a group, so there may be fewer than ten."""
    edges = np.unique(np.quantile(scores, np.arange(_GROUPS) / _GROUPS, method="higher"))
    groups: Array = len(edges) - np.searchsorted(edges, scores, side="right")
    rows, positives = np.bincount(groups), np.bincount(groups[is_positive], minlength=len(edges))
    share_of_rows, share_found = rows.cumsum() / rows.sum(), positives.cumsum() / max(positives.sum(), 1)
    return {
        "score_from": edges[::-1],
        "rows": rows,
        "positives": positives,
        "mean_score": np.bincount(groups, scores) / rows,
        "positive_rate": positives / rows,
        "share_of_rows": share_of_rows,
        "share_found": share_found,
        "lift": share_found / share_of_rows,
    }
