"""The Numba search for many neighbours, in time linear in k where sorted insertion takes k squared.

The walk and its limits are those of `cpu.py`. A lane's limit comes from counting the log's scores
under trial values, and its verified rows are sorted only when their buffer fills, and at the end.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.kernels import simd
from gpudm.kernels.jit import inline, kernel
from gpudm.kernels.k_nearest.tree import Tree
from gpudm.kernels.k_nearest.walk import (
    Bounds,
    Prepared,
    Walk,
    begin,
    limit_of,
    log_leaf,
    map_panels,
    push_children,
)
from gpudm.kernels.panels import exact_distance, root
from gpudm.kernels.simd import Vec, at_most, lanes, load, load_splat, maximum, minimum, store, where_less

_MOST_PASSES = 8
_SHORT_RUN = 16  # left to insertion


class _Lists(NamedTuple):
    distances: Array  # (lanes + 1, room); the last row is for sorting
    indices: Array
    filled: Array
    ends: Array  # of buckets
    runs: Array  # a stack of (start, stop)


@inline
def _upper(tree: Tree, walk: Walk, entry: int) -> Vec:
    return load(walk.log, entry * lanes(walk.log)) + load_splat(tree.margins, walk.logged[np.uint64(entry)])


@inline
def _tighten(tree: Tree, walk: Walk, length: int, keep: int, high: Vec, excess: float) -> Vec:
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
def _drop_beyond(limit: Vec, walk: Walk, length: int) -> int:
    kept = 0
    for entry in range(length):
        scores = load(walk.log, entry * lanes(walk.log))
        store(walk.log, kept * lanes(walk.log), scores)
        walk.logged[np.uint64(kept)] = walk.logged[np.uint64(entry)]
        kept += at_most(scores, limit) != 0
    return kept


@inline
def _deal(keys: Array, distances: Array, indices: Array, lists: _Lists) -> bool:
    """Order a run by bucket, one for each entry, of equal width in `keys`. False if all keys are equal."""
    low = high = keys[0]
    for key in keys:
        low, high = min(low, key), max(high, key)
    if low == high:
        return False
    ends, size = lists.ends, len(keys)
    ends[: size + 1] = 0
    for key in keys:
        ends[np.uint64((key - low) / (high - low) * (size - 1)) + np.uint64(1)] += 1
    for bucket in range(size):
        ends[np.uint64(bucket + 1)] += ends[np.uint64(bucket)]
    dealt_distances, dealt_indices = lists.distances[-1], lists.indices[-1]
    for at in range(size):
        own = np.uint64((keys[np.uint64(at)] - low) / (high - low) * (size - 1))
        place = np.uint64(ends[own])
        dealt_distances[place], dealt_indices[place] = distances[np.uint64(at)], indices[np.uint64(at)]
        ends[own] += 1
    for at in range(size):
        distances[at], indices[at] = dealt_distances[at], dealt_indices[at]
    return True


@inline
def _sort(distances: Array, indices: Array, lists: _Lists) -> None:
    """By distance, then index. Full buckets are dealt again, so that insertion has little left to move."""
    runs, depth = lists.runs, 1
    runs[0, 0], runs[0, 1] = 0, len(distances)
    while depth:
        depth -= 1
        start, stop = runs[depth, 0], runs[depth, 1]
        run = distances[start:stop], indices[start:stop]
        if _deal(run[0], run[0], run[1], lists) or _deal(run[1], run[0], run[1], lists):
            previous = 0
            for end in lists.ends[: stop - start]:
                if end - previous > _SHORT_RUN:
                    runs[depth, 0], runs[depth, 1] = start + previous, start + end
                    depth += 1
                previous = end
    for at in range(1, len(distances)):
        distance, index, rank = distances[np.uint64(at)], indices[np.uint64(at)], at
        while rank > 0:
            ahead = np.uint64(rank - 1)
            if distances[ahead] < distance or (distances[ahead] == distance and indices[ahead] < index):
                break
            distances[np.uint64(rank)], indices[np.uint64(rank)] = distances[ahead], indices[ahead]
            rank -= 1
        distances[np.uint64(rank)], indices[np.uint64(rank)] = distance, index


@kernel
def _keep_nearest(lists: _Lists, lane: int, k: int) -> None:
    filled = lists.filled[lane]
    _sort(lists.distances[lane, :filled], lists.indices[lane, :filled], lists)
    lists.filled[lane] = min(filled, k)


@kernel
def _search(
    tables: tuple[Array, Array],
    order: Array,
    own: Array,
    frame: Array,
    tree: Tree,
    p: float | None,
    bounds: Bounds,
    walk: Walk,
    lists: _Lists,
    found: tuple[Array, Array],
    longest_log: int,
) -> None:
    d, k, width = tables[0].shape[1], found[0].shape[1], lanes(walk.panel)
    keep, (distances, indices, filled) = k + (own.size > 0), lists[:3]
    for first in range(0, len(order), width):
        rows = order[first : first + width]
        filled[:] = 0
        slack = begin(tables[0], rows, frame, p, bounds, walk)
        kth = limit = simd.splat(slack, bounds.no_limit)
        depth, length, due = np.int64(1), np.int64(0), keep
        while depth:
            depth -= 1
            node = walk.pending[depth]
            if at_most(load(walk.gaps, depth * width), limit):
                if tree.child[node]:
                    push_children(tree, tree.child[node], d, p, walk, depth)
                    depth += 2
                else:
                    length = log_leaf(tree, node, d, p, limit, walk, length)
            if length >= (due if depth else keep):
                kth = _tighten(tree, walk, length, keep, kth, 0.2 if depth else 0.05)
                limit = limit_of(root(kth + bounds.underflow, p), slack, bounds, p)
                length = _drop_beyond(limit, walk, length)
                due = max(keep, length + length // 2)
            if due <= longest_log and depth:
                continue
            for entry in range(length):
                wanted = at_most(load(walk.log, entry * width), limit) & ((1 << len(rows)) - 1)
                index = tree.rows[walk.logged[entry]]
                while wanted:
                    lane = np.uint64(trailing_zeros(wanted))
                    wanted &= wanted - 1
                    if own.size == 0 or own[rows[lane]] != index:
                        at = np.uint64(filled[lane])
                        distances[lane, at] = exact_distance(tables[0], rows[lane], tables[1], index, p)
                        indices[lane, at] = index
                        filled[lane] += 1
                        if filled[lane] == distances.shape[1]:
                            _keep_nearest(lists, np.int64(lane), k)
            length, due = np.int64(0), keep
        for query, row in enumerate(rows):
            _keep_nearest(lists, query, k)
            for rank in range(k):
                found[0][row, rank], found[1][row, rank] = distances[query, rank], indices[query, rank]


def search_into(
    found: tuple[Array, Array], tables: tuple[Array, Array], inputs: tuple[Any, ...], prepared: Prepared
) -> None:
    k = found[0].shape[1]
    longest_log, room = 2048 + 12 * k, 2 * k + 8

    def search(rows: Array, walk: Walk) -> None:
        shape = len(walk.rows) + 1, room
        counts = (np.empty(size, np.int64) for size in (shape, len(walk.rows), room + 1, (room, 2)))
        _search(tables, rows, *inputs, walk, _Lists(np.empty(shape), *counts), found, longest_log)

    map_panels(search, prepared, longest_log)
