"""Sequential merging in Numba: the nearest-neighbour chain, and Prim's tree for small tables."""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.cluster.hierarchical._scans import first_least, padded, read_column, room_for, squares_at
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.simd import lanes, load, store, where_less
from gpudm.neighbors.spanning_tree import Edges

COMPLETE, AVERAGE, WARD = range(3)


class Chain(NamedTuple):
    """Follows nearest neighbours until two clusters choose each other, and merges them.

    `cells` is the matrix of distances, or for Ward the centroids as padded columns. A merge rewrites one
    row of the matrix and no column: each other row catches up on the merges when it is next read.
    """

    cells: Array
    sizes: Array  # 0 once merged away
    levels: Array  # the height at which each cluster was formed
    caught_up: Array  # the merges that each row has seen
    links: Array
    merged: Array  # (merges, 2): the cluster that went, and the one that took it in
    merged_sizes: Array
    heights: Array

    @classmethod
    def start(cls, cells: Array, sizes: Array, levels: Array) -> "Chain":
        n = len(sizes)
        log = np.empty((n, 2), np.int64), np.empty((n, 2)), np.empty(n)
        return cls(cells, sizes, levels, np.zeros(n, np.int64), np.empty(2 * n, np.int64), *log)

    def edges(self, count: int) -> Edges:
        return Edges(self.merged[:count, 0], self.merged[:count, 1], self.heights[:count])


@inline
def _combined(linkage: int, one: float, other: float, one_size: float, other_size: float) -> float:
    if linkage == COMPLETE:
        return max(one, other)
    return (one_size * one + other_size * other) / (one_size + other_size)


@inline
def _catch_up(chain: Chain, linkage: int, cluster: int, done: int) -> None:
    row = chain.cells[cluster]
    for merge in range(chain.caught_up[cluster], done):
        at = np.uint64(merge)
        gone, kept = np.uint64(chain.merged[at, 0]), np.uint64(chain.merged[at, 1])
        row[kept] = _combined(
            linkage, row[gone], row[kept], chain.merged_sizes[at, 0], chain.merged_sizes[at, 1]
        )
        row[gone] = math.inf
    chain.caught_up[cluster], row[cluster] = done, math.inf


@inline
def _ward_row(chain: Chain, cluster: int, lightness: Array, point: Array, row: Array) -> None:
    read_column(chain.cells, cluster, point)
    for at in range(0, len(row), lanes(row)):
        store(row, at, squares_at(chain.cells, at, point) / (load(lightness, at) + lightness[cluster]))
    row[cluster] = math.inf


@kernel
def follow(chain: Chain, linkage: int, done: int, stop: int, length: int) -> int:
    """Make merges `done` up to `stop`, from a chain of `length` links. Returns its new length."""
    cells, sizes, links, n = chain.cells, chain.sizes, chain.links, len(chain.sizes)
    point, scratch, lightness = np.empty(len(cells)), np.empty(cells.shape[1]), np.empty(cells.shape[1])
    for cluster in range(len(lightness)):
        lightness[cluster] = 0.5 / sizes[cluster] if cluster < n and sizes[cluster] else 1.0
    first_alive = 0
    while done < stop:
        while not sizes[first_alive]:
            first_alive += 1
        if not length:
            links[0], length = first_alive, 1
        top = links[length - 1]
        if linkage == WARD:
            _ward_row(chain, top, lightness, point, scratch)
        else:
            _catch_up(chain, linkage, top, done)
        row = scratch if linkage == WARD else cells[top]
        nearest = first_least(row, n)
        if length == 1 or row[nearest] < row[links[length - 2]]:
            links[length], length = nearest, length + 1
            continue
        gone, kept = min(top, links[length - 2]), max(top, links[length - 2])
        height, total = row[links[length - 2]], sizes[gone] + sizes[kept]
        if linkage == WARD:
            height, lightness[kept] = math.sqrt(height), 0.5 / total
            for feature in range(len(cells)):
                cells[feature, kept] += (cells[feature, gone] - cells[feature, kept]) * (sizes[gone] / total)
            cells[0, gone] = math.inf
        else:
            _catch_up(chain, linkage, links[length - 2], done)
            one, other, one_size, other_size = cells[gone], cells[kept], sizes[gone], sizes[kept]
            for column in range(n):
                other[column] = _combined(linkage, one[column], other[column], one_size, other_size)
            chain.caught_up[kept] = done + 1
        chain.merged[done, 0], chain.merged_sizes[done, 0] = gone, sizes[gone]
        chain.merged[done, 1], chain.merged_sizes[done, 1] = kept, sizes[kept]
        # Rounding may put a merge just under its parts, or bring the chain back to an earlier link.
        chain.heights[done] = chain.levels[kept] = max(height, chain.levels[gone], chain.levels[kept])
        sizes[gone], sizes[kept], done, length = 0, total, done + 1, 0
        while links[length] != gone and links[length] != kept:
            length += 1
    return length


@kernel
def _prim(columns: Array, squares: Array, source: Array, edges: Edges) -> None:
    """Rows outside the tree stay at the front of the columns."""
    point, row = np.empty(len(columns)), np.arange(len(edges.first) + 1)
    joining = 0
    for outside in range(len(edges.first), 0, -1):
        read_column(columns, joining, point)
        joined = row[joining]
        for feature in range(len(columns)):
            columns[feature, joining] = columns[feature, outside]
        row[joining], squares[joining], source[joining] = row[outside], squares[outside], source[outside]
        for at in range(0, outside, lanes(columns)):
            new, old = squares_at(columns, at, point), load(squares, at)
            store(source, at, where_less(new, old, joined, load(source, at)))
            store(squares, at, where_less(new, old, new, old))
        joining, edge = first_least(squares, outside), len(edges.first) - outside
        edges.first[edge], edges.second[edge] = source[joining], row[joining]
        edges.length[edge] = math.sqrt(squares[joining])


def prim(points: Array) -> Edges:
    """The Euclidean minimum spanning tree of a small host table, shortest edge first."""
    n = len(points)
    edges = Edges(np.empty(n - 1, np.int64), np.empty(n - 1, np.int64), np.empty(n - 1))
    _prim(padded(points.T), np.full(room_for(n), math.inf), np.zeros(room_for(n)), edges)
    return edges.shortest_first()
