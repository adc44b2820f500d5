"""Euclidean neighbours in a small table: all squares, then a sorted list of those under a limit."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.kernels._numba.jit import bare_kernel
from gpudm.kernels._numba.simd import at_most, lanes, load, minimum, store
from gpudm.kernels._numba.small_table import LANES, SmallTable
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo


@bare_kernel
def _select(squares: Array, n: int, limits: Array, own: Array, distances: Array, indices: Array) -> None:
    (m, length), k = squares.shape, distances.shape[1]
    for query in range(m):
        count = 0
        for at in range(0, length, lanes(squares)):
            within = at_most(load(squares, query * length + at), limits[query])
            while within:
                row = at + trailing_zeros(within)
                within &= within - 1
                distance = math.sqrt(squares[query, row])
                if row >= n or row == own[query] or (count == k and distance >= distances[query, k - 1]):
                    continue
                count += count < k
                rank = count - 1
                while rank and distance < distances[query, rank - 1]:
                    distances[query, rank] = distances[query, rank - 1]
                    indices[query, rank] = indices[query, rank - 1]
                    rank -= 1
                distances[query, rank], indices[query, rank] = distance, row


@bare_kernel
def _bucket_minima(squares: Array, n: int, minima: Array) -> None:
    (m, length), buckets, width = squares.shape, minima.shape[1], lanes(squares)
    for query in range(m):
        for first in range(0, buckets, width):
            least = load(squares, query * length + first)
            for at in range(first + buckets, n - width + 1, buckets):
                least = minimum(least, load(squares, query * length + at))
            store(minima, query * buckets + first, least)


def _limits(squares: Array, n: int, count: int) -> Array:
    """Limits that `count` of each row's first n squares are within, and few more."""
    buckets = min(n, max(3 * count, 64)) // LANES * LANES
    if buckets < count:
        return np.full(len(squares), math.inf)
    minima = np.empty((len(squares), buckets))
    _bucket_minima(squares, n, minima)
    minima.partition(count - 1)
    return minima[:, count - 1] * (1 + 1e-15)  # squares this close may have one root


def k_nearest(
    queries: Array, references: Array, own: Array | None, k: int, p: float, bounds: ColumnBounds, memo: Memo
) -> tuple[Array, Array]:
    if "small" not in memo:
        memo["small"] = SmallTable(references)
    table, m = memo["small"], len(queries)
    left_out = np.full(m, -1) if own is None else own.astype(np.int64)
    distances, indices = np.empty((m, k)), np.empty((m, k), np.int64)

    def search(tile: tuple[int, int]) -> None:
        rows = slice(*tile)
        squares = table.squares(queries[rows])
        limits = _limits(squares, table.n, k + 1)
        _select(squares, table.n, limits, left_out[rows], distances[rows], indices[rows])

    parallel_map(search, table.tiles(m))
    return distances, indices
