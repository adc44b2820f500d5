"""Each lane's verified rows. They are sorted only when their buffer fills, and at the end."""

from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline
from gpudm.kernels._numba.panels import lane_count
from gpudm.kernels._numba.simd import lanes, load, load_splat, store, where_less

_SHORT_RUN = 16  # left to insertion


class Lists(NamedTuple):
    distances: Array  # (lanes + 2, room); the last two rows are for sorting
    indices: Array
    filled: Array
    ends: Array  # of buckets


def empty_lists(n_lanes: int, k: int) -> Lists:
    width = lane_count(np.float64)
    shape = n_lanes + 2, (2 * k // width + 1) * width
    return Lists(np.zeros(shape), *(np.empty(size, np.int64) for size in (shape, n_lanes, shape[1] + 1)))


@inline
def _order_by_ranks(distances: Array, indices: Array, lists: Lists) -> None:
    """Count the distances under each, which takes no branch. Equal ones stay in the order that they had."""
    size, ranks, taken = len(distances), lists.distances[-2], lists.ends
    for first in range(0, size, lanes(ranks)):
        own, below = load(distances, first), simd.splat(ranks, 0)
        for other in range(size):
            below = where_less(load_splat(distances, other), own, below + 1, below)
        store(ranks, first, below)
    dealt_distances, dealt_indices = lists.distances[-1], lists.indices[-1]
    for at in range(size):
        dealt_distances[at], dealt_indices[at], taken[at] = distances[at], indices[at], at
    for at in range(size):
        rank = np.uint64(np.int64(ranks[at]))
        place = np.uint64(taken[rank])
        distances[place], indices[place] = dealt_distances[at], dealt_indices[at]
        taken[rank] += 1


@inline
def _deal(keys: Array, distances: Array, indices: Array, lists: Lists) -> bool:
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
def _order_by_buckets(distances: Array, indices: Array, lists: Lists) -> None:
    """Full buckets are dealt again, by index if their distances are equal."""
    runs, depth = lists.indices[-2], 2  # a stack of starts and stops
    runs[0], runs[1] = 0, len(distances)
    while depth:
        depth -= 2
        start, stop = runs[depth], runs[depth + 1]
        run = distances[start:stop], indices[start:stop]
        if _deal(run[0], run[0], run[1], lists) or _deal(run[1], run[0], run[1], lists):
            previous = 0
            for end in lists.ends[: stop - start]:
                if end - previous > _SHORT_RUN:
                    runs[depth], runs[depth + 1] = start + previous, start + end
                    depth += 2
                previous = end


@inline
def _insert(distances: Array, indices: Array) -> None:
    """Sort by distance, then index, what is nearly in order."""
    for at in range(1, len(distances)):
        distance, index, rank = distances[np.uint64(at)], indices[np.uint64(at)], at
        while rank > 0:
            ahead = np.uint64(rank - 1)
            if distances[ahead] < distance or (distances[ahead] == distance and indices[ahead] < index):
                break
            distances[np.uint64(rank)], indices[np.uint64(rank)] = distances[ahead], indices[ahead]
            rank -= 1
        distances[np.uint64(rank)], indices[np.uint64(rank)] = distance, index


@inline
def keep_nearest(lists: Lists, lane: int, k: int, if_few: object, if_many: object) -> None:
    """Sort a lane's rows, and keep the first k. The way whose argument is None is not compiled."""
    run = lists.distances[lane, : lists.filled[lane]], lists.indices[lane, : lists.filled[lane]]
    if if_few is not None:
        _order_by_ranks(run[0], run[1], lists)
    if if_many is not None:
        _order_by_buckets(run[0], run[1], lists)
    _insert(run[0], run[1])
    lists.filled[lane] = k
