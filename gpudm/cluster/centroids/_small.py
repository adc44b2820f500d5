"""k-means on a small NumPy table, where array calls would cost more than the arithmetic."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from gpudm.backend import Array
from gpudm.cluster.centroids._lloyd import Lloyd
from gpudm.core import Rows
from gpudm.kernels._numba.jit import bare_kernel
from gpudm.kernels._numba.panels import read_only
from gpudm.kernels._numba.simd import lanes, load, minimum, splat, store, where_less
from gpudm.kernels._numba.small_table import SmallTable
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.grouped_sums import COUNT

_tables: WeakKeyDictionary[Rows, SmallTable] = WeakKeyDictionary()


def _laid_out(rows: Rows) -> SmallTable:
    """Once for all starts and iterations."""
    if rows not in _tables:
        _tables[rows] = SmallTable(rows.whole())
    return _tables[rows]


@bare_kernel
def _relabel(
    squares: Array, table: Array, origin: Array, weights: Array, nearest: Array, labels: Array, sums: Array
) -> None:
    """Move each row whose label changes between the clusters' sums. A label of -1 is in no cluster yet.

    `nearest` receives each row's least square, then the centre that gives it.
    """
    (k, length), d, width = squares.shape, len(origin), lanes(squares)
    for at in range(0, length, width):
        best, label = load(squares, at), splat(squares, 0)
        for centre in range(1, k):
            square = load(squares, centre * length + at)
            label, best = where_less(square, best, centre, label), minimum(square, best)
        store(nearest, at, best)
        store(nearest, length + at, label)
    for row in range(len(labels)):
        old, new = np.int64(labels[row]), int(nearest[1, row])
        if old != new:
            labels[row], weight = new, weights[row]
            for side in range(1 + (old >= 0)):
                cluster, sign = (old, -1.0) if side else (new, 1.0)
                for feature in range(d):
                    sums[cluster, feature] += sign * weight * (table[row, feature] - origin[feature])
                sums[cluster, d] += sign * weight
                sums[cluster, d + 1] += sign * (weight > 0)


class SmallLloyd(Lloyd):
    """Every row meets every centre in each iteration, by direct differences."""

    def __init__(self, rows: Rows, weights: Array | None, bounds: ColumnBounds) -> None:
        super().__init__(rows, weights, bounds)
        self._table = _laid_out(rows)
        self._values = read_only(rows.whole())
        self._all_weights = np.ones(self._table.n) if weights is None else np.array(weights)
        self._least = np.empty((2, self._table.length))

    def _assign(self, centres: Array, is_fresh: bool) -> Array:
        return self._assign_by(self._table.squares(centres), is_fresh)

    def _nearest(self, centres: Array) -> list[Array]:
        self._assign(centres, is_fresh=True)
        return [self._labels, self._least[0, : self._table.n].copy()]

    def _sums_by(self, labels: Array, centres: Array) -> Array:
        squares = np.ones((len(centres), self._table.length))
        squares[labels, np.arange(len(labels))] = 0
        return self._assign_by(squares, is_fresh=True)

    def _assign_by(self, squares: Array, is_fresh: bool) -> Array:
        if is_fresh:
            self._labels = np.full(self._table.n, -1, np.int32)
            self._sums = np.zeros((len(squares), len(self._origin) + 2))
        _relabel(
            squares, self._values, self._origin, self._all_weights, self._least, self._labels, self._sums
        )
        return self._sums.copy()

    def _status(self, moves: Array, sums: Array) -> Callable[[], Array]:
        return lambda: (np.einsum("ij,ij", moves, moves), min(sums[:, COUNT].tolist()))

    def _latest_labels(self, centres: Array) -> Array:
        return self._labels

    def _inertia(self, centres: Array, labels: Array | None) -> Array:
        squares = self._table.squares(centres) if labels is None else self._least
        return (squares[0, : self._table.n] * self._all_weights).sum()


def small_kmeans_plus_plus(rows: Rows, first: Array, shares: Array, weights: Array | None) -> Array:
    """The centres after `first`, from (steps, candidates) shares of the total cost at which to draw."""
    table, small, centres = rows.whole(), _laid_out(rows), [first[0]]
    closest = costs = small.squares(first)[0, : small.n]
    costs = costs if weights is None else costs * weights
    for of_step in shares:
        running = costs.cumsum()
        candidates = table.take(running.searchsorted(of_step * running[-1]), axis=0)
        lowered = np.minimum(small.squares(candidates)[:, : small.n], closest)
        weighted = lowered if weights is None else lowered * weights
        best = weighted.sum(axis=1).argmin()
        closest, costs = lowered[best], weighted[best]
        centres.append(candidates[best])
    return np.array(centres)
