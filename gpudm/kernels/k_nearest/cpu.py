"""Nearest neighbours in Numba: a panel of nearby queries walks the tree together.

Each lane keeps its k best screened scores, and from them a *limit* that no true neighbour's score
can pass. Boxes beyond every limit are skipped, and scores within one are logged. Only logged rows
still within the final limit are measured in float64, so ties and a loose screen cost time, never
the answer.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.kernels import simd
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.frame import Frame
from gpudm.kernels.jit import inline, kernel
from gpudm.kernels.k_nearest.long_lists import search_into
from gpudm.kernels.k_nearest.tree import Tree
from gpudm.kernels.k_nearest.walk import (
    Bounds,
    Walk,
    begin,
    limit_of,
    log_leaf,
    map_panels,
    prepared_for,
    push_children,
)
from gpudm.kernels.panels import exact_distance, read_only, root, vectors
from gpudm.kernels.simd import Vec, at_most, lanes, load, load_splat, maximum, minimum, store

_LOG_LENGTH = 2048
_MOST_BY_INSERTION = 64


class _Scratch(NamedTuple):
    walk: Walk
    best: Array  # each lane's least upper bounds, ascending
    distances: Array  # (lanes, k) verified so far
    indices: Array


@inline
def _tighten(tree: Tree, scratch: _Scratch, first: int, last: int, keep: int) -> Vec:
    """Sort log entries into every lane's best list at once; returns the worst that is kept."""
    width = lanes(scratch.best)
    for entry in range(first, last):
        upper = load(scratch.walk.log, entry * width) + load_splat(
            tree.margins, scratch.walk.logged[np.uint64(entry)]
        )
        if at_most(upper, load(scratch.best, (keep - 1) * width)):
            previous = simd.splat(upper, 0)
            for rank in range(keep):
                held = load(scratch.best, rank * width)
                store(scratch.best, rank * width, maximum(previous, minimum(held, upper)))
                previous = held
    return load(scratch.best, (keep - 1) * width)


@inline
def _verify(
    tables: tuple[Array, Array],
    rows: Array,
    own: Array,
    tree: Tree,
    p: float | None,
    limit: Vec,
    scratch: _Scratch,
    length: int,
) -> None:
    """Measure the logged rows that are within the limit, and sort them into the exact lists."""
    distances, indices = scratch.distances, scratch.indices
    last = distances.shape[1] - 1
    for entry in range(length):
        wanted = at_most(load(scratch.walk.log, entry * lanes(scratch.walk.log)), limit) & (
            (1 << len(rows)) - 1
        )
        index = tree.rows[scratch.walk.logged[entry]] if wanted else 0
        while wanted:
            lane = np.uint64(trailing_zeros(wanted))
            wanted &= wanted - 1
            if own.size and own[rows[lane]] == index:
                continue
            distance = exact_distance(tables[0], rows[lane], tables[1], index, p)
            # The spare last column counts the entries, and takes what falls off the end.
            rank = filled = indices[lane, last]
            while rank > 0:
                ahead = np.uint64(rank - 1)
                held = distances[lane, ahead]
                if held < distance or (held == distance and indices[lane, ahead] < index):
                    break
                distances[lane, np.uint64(rank)], indices[lane, np.uint64(rank)] = held, indices[lane, ahead]
                rank -= 1
            distances[lane, np.uint64(rank)], indices[lane, np.uint64(rank)] = distance, index
            indices[lane, last] = min(filled + 1, last)


@kernel
def _search(
    tables: tuple[Array, Array],
    order: Array,
    own: Array,
    frame: Array,
    tree: Tree,
    p: float | None,
    bounds: Bounds,
    scratch: _Scratch,
    found: tuple[Array, Array],
) -> None:
    walk = scratch.walk
    d, k, width = tables[0].shape[1], found[0].shape[1], lanes(walk.panel)
    keep = k + (own.size > 0)
    for first in range(0, len(order), width):
        rows = order[first : first + width]
        for lane in range(width):
            scratch.indices[lane, k] = 0
        slack = begin(tables[0], rows, frame, p, bounds, walk)
        limit = simd.splat(slack, bounds.no_limit)
        for rank in range(keep):
            store(scratch.best, rank * width, limit)
        depth, length = np.int64(1), np.int64(0)
        while depth:
            depth -= 1
            node = walk.pending[depth]
            if at_most(load(walk.gaps, depth * width), limit):
                if tree.child[node]:
                    push_children(tree, tree.child[node], d, p, walk, depth)
                    depth += 2
                else:
                    before, length = length, log_leaf(tree, node, d, p, limit, walk, length)
                    if length > before:
                        kth = _tighten(tree, scratch, before, length, keep)
                        limit = limit_of(root(kth + bounds.underflow, p), slack, bounds, p)
            if length >= _LOG_LENGTH or depth == 0:
                _verify(tables, rows, own, tree, p, limit, scratch, length)
                length = np.int64(0)
        for lane in range(len(rows)):
            for rank in range(k):
                found[0][rows[lane], rank] = scratch.distances[lane, rank]
                found[1][rows[lane], rank] = scratch.indices[lane, rank]


def k_nearest(
    queries: Array, references: Array, own: Array | None, k: int, p: float, frame: Frame, memo: Memo
) -> tuple[Array, Array]:
    prepared = prepared_for(queries, references, p, frame, memo)
    tables = read_only(queries), read_only(references)
    inputs = (
        read_only(np.empty(0, np.int64) if own is None else own),
        prepared.shift,
        prepared.tree,
        None if p == 2 else float(p),
        prepared.bounds,
    )
    found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

    def search(rows: Array, walk: Walk) -> None:
        lists = (len(walk.rows), k + 1)
        scratch = _Scratch(walk, vectors(k + 1, prepared.dtype), np.empty(lists), np.empty(lists, np.int64))
        _search(tables, rows, *inputs, scratch, found)

    if k > _MOST_BY_INSERTION:
        search_into(found, tables, inputs, prepared)
    else:
        map_panels(search, prepared, _LOG_LENGTH)
    return found
