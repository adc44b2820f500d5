"""CURE's merging, in Numba.

Representatives stand in columns, oldest cluster first. Each cluster knows its gap to the nearest
older one, which covers every pair. When that one is merged away the gap remains a floor, and is
measured again only if it comes up as the least.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.cluster.hierarchical._scans import first_least, padded, read_column, room_for, squares_at
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.simd import lanes, load, store
from gpudm.neighbors.spanning_tree import Edges

_CELLS_PER_CALL = 1 << 28


class _Slots(NamedTuple):
    columns: Array  # infinite where the cluster is gone
    owner: Array
    gaps: Array  # squared, at each cluster's first slot; infinite elsewhere


class _Clusters(NamedTuple):
    """By node of the merge tree."""

    start: Array
    count: Array  # of representatives; 0 once merged
    partner: Array
    head: Array  # its rows are a linked list, and the head's entry of `means` and `weights` is its own
    tail: Array
    following: Array  # by row
    means: Array
    weights: Array


@kernel
def _scatter(members: Array, size: int, mean: Array, shrink: float, nearness: Array, chosen: Array) -> int:
    """Fill `chosen` with shrunk, well-scattered ones of the first `size` columns; returns how many."""
    count = min(size, len(chosen))
    for index in range(count):
        last = chosen[index - 1] if index else mean
        for at in range(0, size, lanes(members)):
            negated = 0.0 - squares_at(members, at, last)
            store(nearness, at, simd.maximum(negated, load(nearness, at)) if index > 1 else negated)
        read_column(members, first_least(nearness, size), chosen[index])
    for index in range(count):
        for feature in range(len(mean)):
            chosen[index, feature] += shrink * (mean[feature] - chosen[index, feature])
    return count


def representatives(points: Array, weights: Array, most: int, shrink: float) -> Array:
    """Those of one cluster, from its distinct rows."""
    chosen, members = np.empty((min(most, len(points)), points.shape[1])), padded(points.T)
    mean = np.average(points, axis=0, weights=weights)
    _scatter(members, len(points), mean, shrink, np.empty(members.shape[1]), chosen)
    return chosen


@inline
def _find_partner(slots: _Slots, clusters: _Clusters, cluster: int, own: Array, squares: Array) -> None:
    start, count = clusters.start[cluster], clusters.count[cluster]
    for index in range(count):
        read_column(slots.columns, start + index, own[index])
    for at in range(0, start, lanes(squares)):
        least = squares_at(slots.columns, at, own[0])
        for index in range(1, count):
            least = simd.minimum(squares_at(slots.columns, at, own[index]), least)
        store(squares, at, least)
    nearest = first_least(squares, start)
    slots.gaps[start], clusters.partner[cluster] = (
        squares[nearest] if start else math.inf,
        slots.owner[nearest],
    )


@inline
def _compact(slots: _Slots, clusters: _Clusters, used: int) -> int:
    kept = 0
    for slot in range(used):
        owner = slots.owner[slot]
        if clusters.count[owner]:
            for feature in range(len(slots.columns)):
                slots.columns[feature, kept] = slots.columns[feature, slot]
            slots.owner[kept], slots.gaps[kept] = owner, slots.gaps[slot]
            clusters.start[owner] = min(clusters.start[owner], kept)
            kept += 1
    return kept


@kernel
def _merge(
    points: Array,
    slots: _Slots,
    clusters: _Clusters,
    shrink: float,
    scratch: tuple[Array, Array, Array],
    edges: Edges,
    steps: tuple[int, int],
    used: int,
) -> int:
    (members, squares, chosen), (n, d), dead = scratch, points.shape, used
    for step in range(steps[0], steps[1]):
        while True:
            slot = first_least(slots.gaps, used)
            one = slots.owner[slot]
            other = clusters.partner[one]
            if other >= 0 and clusters.count[other]:
                break
            _find_partner(slots, clusters, one, chosen, squares)
        head, second, new = clusters.head[one], clusters.head[other], n + step
        edges.first[step], edges.second[step], edges.length[step] = head, second, math.sqrt(slots.gaps[slot])
        for part in (one, other):
            for slot in range(clusters.start[part], clusters.start[part] + clusters.count[part]):
                slots.columns[0, slot] = slots.gaps[slot] = math.inf
            dead, clusters.count[part] = dead + clusters.count[part], 0
        clusters.following[clusters.tail[one]] = second
        clusters.head[new], clusters.tail[new] = head, clusters.tail[other]
        clusters.weights[head] += clusters.weights[second]
        mean, share = clusters.means[head], clusters.weights[second] / clusters.weights[head]
        for feature in range(d):
            mean[feature] += (clusters.means[second, feature] - mean[feature]) * share

        row, size = head, np.int64(0)
        while row >= 0:
            for feature in range(d):
                members[feature, size] = points[row, feature]
            row, size = clusters.following[row], size + 1
        count = _scatter(members, size, mean, shrink, squares, chosen)
        if 8 * dead > used or used + count > len(slots.owner):
            used, dead = _compact(slots, clusters, used), 0
        for index in range(count):
            for feature in range(d):
                slots.columns[feature, used + index] = chosen[index, feature]
            slots.owner[used + index], slots.gaps[used + index] = new, math.inf
        # A gap of 0 and no partner make it the next to be measured.
        clusters.start[new], clusters.count[new], clusters.partner[new], slots.gaps[used] = (
            used,
            count,
            -1,
            0.0,
        )
        used += count
    return used


def merge_all(points: Array, weights: Array, gaps: Array, partners: Array, most: int, shrink: float) -> Edges:
    """Every merge of distinct float64 host rows, in order, given each one's nearest other."""
    (n, d), most = points.shape, min(most, len(points))
    room = room_for(n + n // 8)
    slots = _Slots(padded(points.T, room=room), np.arange(room), padded(gaps * gaps, room=room))
    start, head, tail = (np.arange(2 * n) for _ in range(3))
    counts, following = np.ones(2 * n, np.int64), np.full(n, -1)
    clusters = _Clusters(
        start, counts, np.resize(partners, 2 * n), head, tail, following, points.copy(), weights.astype(float)
    )
    scratch = np.zeros((d, room)), np.empty(room), np.empty((most, d))
    edges, used = Edges(np.empty(n - 1, np.int64), np.empty(n - 1, np.int64), np.empty(n - 1)), n
    for steps in spans(n - 1, 1 + _CELLS_PER_CALL // (points.size * most)):
        used = _merge(points, slots, clusters, shrink, scratch, edges, steps, used)
    return edges
