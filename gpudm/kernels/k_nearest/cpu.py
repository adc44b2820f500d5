"""Nearest neighbours in Numba: a panel of nearby queries walks the tree together.

From its k best screened scores each lane has a *limit* that no true neighbour's score can pass.
Boxes beyond every limit are skipped, and scores within one are logged. Only logged rows still within
the final limit are measured in float64, so ties and a loose screen cost time, never the answer.

Of the arguments `best` and `counts`, one is None, so that only the code for few neighbours or that
for many is compiled.

Wide rows that the tree would skip few of go to `scan.py` instead.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import exact_distance, read_only, root, vectors
from gpudm.kernels._numba.simd import at_most, lanes, load, store
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest.coded import coded_pair, scan_pays
from gpudm.kernels.k_nearest.kth_score import drop_beyond, kth_by_counts, kth_by_lists
from gpudm.kernels.k_nearest.lists import Lists, empty_lists, keep_nearest
from gpudm.kernels.k_nearest.scan import MOST_NEIGHBORS, nearest_by_scan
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

_LOG_LENGTH = 2048
_FEW = 64


@kernel
def _search(
    tables: tuple[Array, Array],
    order: Array,
    own: Array,
    frame: Array,
    tree: Tree,
    p: float | None,
    bounds: Bounds,
    longest_log: int,
    walk: Walk,
    best: Array | None,
    counts: bool | None,
    lists: Lists,
    found: tuple[Array, Array],
) -> None:
    d, k, width = tables[0].shape[1], found[0].shape[1], lanes(walk.panel)
    keep, (distances, indices, filled, _) = k + (own.size > 0), lists
    for first in range(0, len(order), width):
        rows = order[first : first + width]
        for query in range(width):
            filled[query] = 0
        slack = begin(tables[0], rows, frame, p, bounds, walk)
        kth = limit = simd.splat(slack, bounds.no_limit)
        if best is not None:
            for rank in range(keep):
                store(best, rank * width, limit)
        depth, length, due = np.int64(1), np.int64(0), keep
        while depth:
            depth, before = depth - 1, length
            node = walk.pending[depth]
            if at_most(load(walk.gaps, depth * width), limit):
                if tree.child[node]:
                    push_children(tree, tree.child[node], d, p, walk, depth)
                    depth += 2
                else:
                    length = log_leaf(tree, node, d, p, limit, walk, length)
            if best is not None:  # noqa: SIM102 (Numba prunes only a bare test)
                if length > before:
                    kth, due = kth_by_lists(tree, walk, best, before, length, keep), length
                    limit = limit_of(root(kth + bounds.underflow, p), slack, bounds, p)
            if counts is not None:  # noqa: SIM102
                if length >= (due if depth else keep):
                    kth = kth_by_counts(tree, walk, length, keep, kth, 0.2 if depth else 0.05)
                    limit = limit_of(root(kth + bounds.underflow, p), slack, bounds, p)
                    length = drop_beyond(limit, walk, length)
                    due = max(keep, length + length // 2)
            if due <= longest_log and depth:
                continue
            for entry in range(length):
                wanted = at_most(load(walk.log, entry * width), limit) & ((1 << len(rows)) - 1)
                index = tree.rows[walk.logged[entry]] if wanted else 0
                while wanted:
                    lane = np.uint64(trailing_zeros(wanted))
                    wanted &= wanted - 1
                    if own.size == 0 or own[rows[lane]] != index:
                        at = np.uint64(filled[lane])
                        distances[lane, at] = exact_distance(tables[0], rows[lane], tables[1], index, p)
                        indices[lane, at] = index
                        filled[lane] += 1
                        if filled[lane] == distances.shape[1]:
                            keep_nearest(lists, np.int64(lane), k, best, counts)
            length, due = np.int64(0), keep
        for query in range(len(rows)):
            keep_nearest(lists, query, k, best, counts)
            for rank in range(k):
                found[0][rows[query], rank] = distances[query, rank]
                found[1][rows[query], rank] = indices[query, rank]


def k_nearest(
    queries: Array, references: Array, own: Array | None, k: int, p: float, bounds: ColumnBounds, memo: Memo
) -> tuple[Array, Array]:
    if k <= MOST_NEIGHBORS and scan_pays(queries, references, p, bounds, memo, k=k):
        return nearest_by_scan(coded_pair(queries, references, bounds, memo), own, k)
    prepared = prepared_for(queries, references, p, bounds, memo)
    tables = read_only(queries), read_only(references)
    longest_log = _LOG_LENGTH if k <= _FEW else _LOG_LENGTH + 12 * k
    inputs = (
        read_only(np.empty(0, np.int64) if own is None else own),
        prepared.shift,
        prepared.tree,
        None if p == 2 else float(p),
        prepared.bounds,
        longest_log,
    )
    found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

    def search(rows: Array, walk: Walk) -> None:
        way = (vectors(k + 1, prepared.dtype), None) if k <= _FEW else (None, True)
        _search(tables, rows, *inputs, walk, *way, empty_lists(len(walk.rows), k), found)

    map_panels(search, prepared, longest_log)
    return found
