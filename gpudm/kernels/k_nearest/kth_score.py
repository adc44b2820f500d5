"""Two ways to bound each lane's k-th score from the log: sorted lists for few neighbours, counts for many."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline
from gpudm.kernels._numba.simd import (
    Vec,
    at_most,
    lanes,
    load,
    load_splat,
    maximum,
    minimum,
    store,
    where_less,
)
from gpudm.kernels.k_nearest.tree import Tree
from gpudm.kernels.k_nearest.walk import Walk

_MOST_PASSES = 8


@inline
def _upper(tree: Tree, walk: Walk, entry: int) -> Vec:
    return load(walk.log, entry * lanes(walk.log)) + load_splat(tree.margins, walk.logged[np.uint64(entry)])


@inline
def kth_by_lists(tree: Tree, walk: Walk, best: Array, first: int, last: int, keep: int) -> Vec:
    """Sort log entries into every lane's list of least upper bounds at once; returns the worst kept."""
    width = lanes(best)
    for entry in range(first, last):
        upper = _upper(tree, walk, entry)
        if at_most(upper, load(best, (keep - 1) * width)):
            previous = simd.splat(upper, 0)
            for rank in range(keep):
                held = load(best, rank * width)
                store(best, rank * width, maximum(previous, minimum(held, upper)))
                previous = held
    return load(best, (keep - 1) * width)


@inline
def kth_by_counts(tree: Tree, walk: Walk, length: int, keep: int, high: Vec, excess: float) -> Vec:
    """Lower `high` as far as `keep` of the log's upper bounds stay at or under it. The log has that many."""
    low = top = _upper(tree, walk, 0)
    for entry in range(1, length):
        upper = _upper(tree, walk, entry)
        low, top = minimum(low, upper), maximum(top, upper)
    high, under_high = minimum(high, top), simd.splat(high, length)
    for _ in range(_MOST_PASSES):
        step = maximum(high - low, 0) * 0.25
        first, second, third = high - step * 3, high - step * 2, high - step
        under_first = under_second = under_third = simd.splat(high, 0)
        for entry in range(length):
            upper = _upper(tree, walk, entry)
            under_first = where_less(first, upper, under_first, under_first + 1)
            under_second = where_less(second, upper, under_second, under_second + 1)
            under_third = where_less(third, upper, under_third, under_third + 1)
        for trial, under in ((third, under_third), (second, under_second), (first, under_first)):
            low = where_less(under, keep, maximum(low, trial), low)
            high, under_high = (
                where_less(under, keep, high, trial),
                where_less(under, keep, under_high, under),
            )
        if not at_most(simd.splat(high, keep * (1 + excess) + 2), under_high):
            break
    return high


@inline
def drop_beyond(limit: Vec, walk: Walk, length: int) -> int:
    kept = 0
    for entry in range(length):
        scores = load(walk.log, entry * lanes(walk.log))
        store(walk.log, kept * lanes(walk.log), scores)
        walk.logged[np.uint64(kept)] = walk.logged[np.uint64(entry)]
        kept += at_most(scores, limit) != 0
    return kept
