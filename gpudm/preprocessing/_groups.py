"""Column values and group means that skip missing values."""

import math

from gpudm.backend import Array, namespace
from gpudm.backend.ops import as_float64, bincount, gather, segment_sums


def without_missing(cells: Array) -> Array:
    xp = namespace(cells)
    is_missing = xp.isnan(cells)
    return cells[~is_missing] if bool(xp.any(is_missing)) else cells


def group_means(table: Array, labels: Array, n_groups: int) -> Array:
    """(n_groups, d) means of the values that are there; NaN where a group has none."""
    xp = namespace(table)
    labels = xp.astype(labels, xp.int64)
    ordered, sizes = as_float64(gather(table, xp.argsort(labels, stable=True))), bincount(labels, n_groups)
    known = ~xp.isnan(ordered)
    counts = segment_sums(as_float64(known), sizes)
    return segment_sums(xp.where(known, ordered, 0.0), sizes) / xp.where(counts > 0, counts, math.nan)
