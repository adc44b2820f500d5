"""Pair reductions in Numba. Each lane takes a query, so panel j holds the j-th member of every list."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import (
    accumulate,
    lane_count,
    pack,
    packing,
    panel_length,
    read_only,
    root,
    vectors,
)
from gpudm.kernels._numba.simd import Vec, fma, lanes, load, minimum, splat, store, where_less
from gpudm.kernels.neighbor_pairs import NO_PAIR, TIE

_TASK_WORK = 1 << 24
_MOST_PANELS = 64


class _Scratch(NamedTuple):
    rows: Array  # one index for each lane
    anchor: Array  # a panel: the queries, or the members that joined last
    members: Array  # k panels, d vectors apart
    first: Array  # two vectors for each member
    second: Array
    spare: Array


@inline
def _pack_lists(
    tables: tuple[Array, Array], lists: Array, start: int, frame: Array, scratch: _Scratch
) -> None:
    """Spare lanes repeat the last query."""
    (m, d), width = tables[0].shape, lanes(scratch.anchor)
    for lane in range(width):
        scratch.rows[lane] = min(start + lane, m - 1)
    pack(tables[0], scratch.rows, 0, frame, scratch.anchor)
    for member in range(lists.shape[1]):
        for lane in range(width):
            scratch.rows[lane] = lists[min(start + lane, m - 1), member]
        pack(tables[1], scratch.rows, 0, frame, scratch.members[member * d * width :])


@inline
def _chain(scratch: _Scratch, k: int, d: int, p: float | None, squared: bool) -> Vec:
    """The last waiting member takes the place of the one that joins, which halves the work."""
    anchor, members, reach, keys = scratch.anchor, scratch.members, scratch.first, scratch.second
    width, summed = lanes(anchor), splat(anchor, 0)
    for place in range(k):
        store(reach, place * width, splat(anchor, math.inf))
        store(keys, place * width, splat(anchor, (place << 24) + place))  # rank in the list, then place
    for last in range(k - 1, -1, -1):
        edge = splat(anchor, math.inf)
        for place in range(last + 1):
            length = splat(anchor, 0)
            for feature in range(d):
                difference = load(members, (place * d + feature) * width) - load(anchor, feature * width)
                length = accumulate(length, difference, p)
            length = minimum(length, load(reach, place * width))
            store(reach, place * width, length)
            edge = minimum(edge, length)
        summed = fma(edge if squared else root(edge, p), last + 1, summed)
        key = splat(anchor, math.inf)
        for place in range(last + 1):
            nearer = minimum(key, load(keys, place * width))
            key = where_less(edge * TIE, load(reach, place * width), key, nearer)
        store(scratch.spare, 0, key)
        for lane in range(width):
            place = int(scratch.spare[lane]) & ((1 << 24) - 1)
            to, source = np.uint64(place * width + lane), np.uint64(last * width + lane)
            reach[to], keys[to] = reach[source], keys[source] + (place - last)
            for feature in range(d):
                to = np.uint64((place * d + feature) * width + lane)
                anchor[np.uint64(feature * width + lane)] = members[to]
                members[to] = members[np.uint64((last * d + feature) * width + lane)]
    return summed * (2 / (k * (k + 1)))


@kernel
def _chain_lists(
    tables: tuple[Array, Array],
    lists: Array,
    frame: Array,
    scratch: _Scratch,
    found: Array,
    p: float | None,
    squared: bool,
) -> None:
    for start in range(0, len(lists), lanes(found)):
        _pack_lists(tables, lists, start, frame, scratch)
        store(found, start, _chain(scratch, lists.shape[1], tables[0].shape[1], p, squared))


@inline
def _invert(scratch: _Scratch, k: int, d: int, weighted: bool) -> None:
    """Turn the members into a / |a|², and put their weights in `first`."""
    members, width = scratch.members, lanes(scratch.members)
    furthest = splat(members, 0)
    for member in range(k - 1, -1, -1):
        square = splat(members, 0)
        for feature in range(d):
            at = (member * d + feature) * width
            difference = load(members, at) - load(scratch.anchor, feature * width)
            store(members, at, difference)
            square = fma(difference, difference, square)
        furthest = square if member == k - 1 else furthest
        inverse = where_less(0, square, 1 / square, 0)
        for at in range(member * d * width, (member + 1) * d * width, width):
            store(members, at, load(members, at) * inverse)
        weight = simd.sqrt(inverse * furthest) if weighted else where_less(0, square, 1, 0)
        store(scratch.first, member * width, weight)


@inline
def _variance(scratch: _Scratch, k: int, d: int) -> Vec:
    """Sums are taken about the first pair that counts, which is near the mean or else weighs little."""
    members, weights, multiplicity = scratch.members, scratch.first, scratch.second
    width = lanes(members)
    shift = total = linear = quadratic = splat(members, 0)
    for right in range(k):
        one, count = load(weights, right * width), load(multiplicity, right * width)
        store(weights, right * width, one * (count - 1) * 0.5)  # as the partner of its own duplicates
        for left in range(right + 1):
            value = splat(members, 0)
            for feature in range(d):
                value = fma(
                    load(members, (left * d + feature) * width),
                    load(members, (right * d + feature) * width),
                    value,
                )
            shift = where_less(0, total, shift, value)
            weight, offset = load(weights, left * width) * (one * count), value - shift
            total += weight
            linear = fma(weight, offset, linear)
            quadratic = fma(weight * offset, offset, quadratic)
        store(weights, right * width, one * count)
    mean = linear / total
    return where_less(0, total, simd.maximum(0, quadratic / total - mean * mean), NO_PAIR)


@kernel
def _vary_lists(
    tables: tuple[Array, Array],
    lists: Array,
    frame: Array,
    scratch: _Scratch,
    found: Array,
    multiplicity: Array,
    weighted: bool,
) -> None:
    (m, k), d, width = lists.shape, tables[0].shape[1], lanes(found)
    scratch.second[:] = 1
    for start in range(0, m, width):
        _pack_lists(tables, lists, start, frame, scratch)
        for lane in range(width if multiplicity.size else 0):
            for member in range(k):
                scratch.second[member * width + lane] = multiplicity[lists[min(start + lane, m - 1), member]]
        _invert(scratch, k, d, weighted)
        store(found, start, _variance(scratch, k, d))


def _reduce(
    reduction: Callable[..., None], queries: Array, references: Array, indices: Array, *settings: object
) -> Array:
    (m, k), d, width = indices.shape, queries.shape[1], lane_count(np.float64)
    references, frame, found = read_only(references), packing(references), np.empty(m + width)
    lengths = (panel_length(d), k * d + panel_length(d), k, k, 1)

    def reduce(task: tuple[int, int]) -> None:
        part = slice(*task)
        scratch = _Scratch(np.empty(width, np.int64), *(vectors(count, np.float64) for count in lengths))
        tables = read_only(queries[part]), references
        reduction(tables, read_only(indices[part]), frame, scratch, found[task[0] :], *settings)

    panels = min(1 + _TASK_WORK // (k * k * d), _MOST_PANELS)
    parallel_map(reduce, spans(m, width * panels))
    return found[:m]


def chaining_distances(queries: Array, references: Array, indices: Array, p: float, squared: bool) -> Array:
    return _reduce(_chain_lists, queries, references, indices, None if p == 2 else float(p), bool(squared))


def angle_variances(
    queries: Array, references: Array, indices: Array, multiplicity: Array | None, weighted: bool
) -> Array:
    multiplicity = read_only(np.empty(0) if multiplicity is None else multiplicity)
    return _reduce(_vary_lists, queries, references, indices, multiplicity, bool(weighted))
