"""Lloyd's iteration for k-means."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpudm.backend import HOST, Array, read_later
from gpudm.backend.memory import budget
from gpudm.backend.ops import as_float64, gather, scatter, smallest
from gpudm.backend.progress import tracked
from gpudm.core import Rows
from gpudm.core.rows import ArrayRows, part_of
from gpudm.core.sparse_tables import densified
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import SMALL_ROWS, runs_small
from gpudm.kernels.grouped_sums import COUNT, WEIGHT, grouped_sums
from gpudm.kernels.nearest_centre import MAY_COPY, has_room_for_codes, nearest_centre, squares_to_own_centre

# Up to so many differences in an iteration, bounds save less than they cost, in a table of any length.
_FEW_DIFFERENCES = 2_000_000
_MOST_SMALL_PAIRS = 1_000_000


class LloydSolution(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    n_iter: int
    converged: bool


class Lloyd:
    """Runs from any number of starts on one table. Sums follow only the rows that change cluster."""

    def __init__(self, rows: Rows, weights: Array | None, bounds: ColumnBounds) -> None:
        self._rows, self._weights, self._bounds = rows, weights, bounds
        self._sum_frame = bounds.for_sums()
        self._origin = rows.place.put(self._sum_frame.origin)
        # A huge value that left a cluster would take the small ones' digits with it.
        self._sums_can_follow = bounds.spread < 1e12 * bounds.resolution
        self._memos, self._assignments = rows.memos(), 0
        self._may_copy = has_room_for_codes(rows.shape, rows.place)
        self._mean_variance: float | None = None

    def run(self, centres: Array, max_iter: int, tol: float) -> LloydSolution:
        """Stops when the centres' squared moves add up to `tol` times the mean column variance, or less."""
        xp = self._rows.place.xp
        sums = self._assign(centres, is_fresh=True)
        tolerance = tol * self._variance(sums) if tol else 0.0
        n_iter, converged = 0, False
        for _ in tracked(range(max_iter), "iteration", may_end_early=True):
            n_iter += 1
            moved = self._means(sums, centres)
            status = self._status(moved - centres, sums)
            # The next assignment is needed whether or not this was the last move, so it starts at once.
            new_sums = self._assign(moved, is_fresh=not self._sums_can_follow)
            shift, smallest_cluster = status()
            if smallest_cluster == 0:
                moved = self._refill(centres, sums)
                shift = float(xp.sum((moved - centres) ** 2))
                new_sums = self._assign(moved, is_fresh=True)
            centres, sums, converged = moved, new_sums, bool(shift <= tolerance)
            if converged:
                break
        labels = self._latest_labels(centres)
        return LloydSolution(centres, labels, float(self._inertia(centres, labels)), n_iter, converged)

    def _status(self, moves: Array, sums: Array) -> Callable[[], Array]:
        """Starts to read the sum of the squared moves, and the size of the smallest cluster."""
        xp = self._rows.place.xp
        return read_later(xp.stack([xp.sum(moves**2), xp.min(sums[:, COUNT])]))

    def _assign(self, centres: Array, is_fresh: bool) -> Array:
        """The clusters' sums. A block that remembers its last ones reads only the rows that moved."""
        self._assignments += 1
        number, k = self._assignments, centres.shape[0]

        def statistics(offset: int, block: Array) -> Array:
            memo, weights = self._memos[offset], part_of(self._weights, offset, block)
            memo[MAY_COPY] = self._may_copy
            labels = nearest_centre(block, centres, self._bounds, memo)
            _, before, sums = memo.pop("assigned", (0, None, None))
            before = None if is_fresh or sums is None else before
            change = grouped_sums(
                block, labels, k, self._sum_frame, weights=weights, previous=before, memo=memo
            )
            sums = change if before is None else sums + change
            # Kept for each of many blocks, the sums must not outweigh the labels.
            is_light = block.shape[0] == self._rows.shape[0] or math.prod(sums.shape) <= block.shape[0]
            memo["assigned"] = number, labels, sums if is_light else None
            return sums

        return self._rows.add_up(statistics)

    def _latest_labels(self, centres: Array) -> Array:
        number = self._assignments

        def of_block(offset: int, block: Array) -> Array:
            latest, labels, _ = self._memos[offset].get("assigned", (0, None, None))
            return labels if latest == number else nearest_centre(block, centres, self._bounds)

        return self._rows.collect(of_block)

    def _means(self, sums: Array, fallback: Array) -> Array:
        xp = self._rows.place.xp
        if isinstance(sums, np.ndarray) and np.count_nonzero(sums[:, COUNT]) == len(sums):  # no device waits
            means = sums[:, :WEIGHT] / sums[:, WEIGHT:COUNT]
            means += self._origin
            return means
        filled = sums[:, COUNT:] > 0
        means = sums[:, :WEIGHT] / xp.where(filled, sums[:, WEIGHT:COUNT], 1.0)
        return xp.where(filled, means + self._origin, fallback)

    def _inertia(self, centres: Array, labels: Array | None) -> Array:
        """Without labels, about the first centre."""
        xp = self._rows.place.xp

        def of_block(offset: int, block: Array) -> Array:
            own, weights = part_of(labels, offset, block), part_of(self._weights, offset, block)
            own = xp.zeros(block.shape[0], dtype=xp.int32, device=centres.device) if own is None else own
            squares = squares_to_own_centre(block, centres, own)
            return xp.sum(squares if weights is None else squares * weights)

        return self._rows.add_up(of_block)

    def _variance(self, sums: Array) -> float:
        if self._mean_variance is None:
            xp = self._rows.place.xp
            total = xp.sum(sums, axis=0, keepdims=True)
            mean = self._origin + total[:, :WEIGHT] / total[0, WEIGHT]
            self._mean_variance = float(self._inertia(mean, None) / total[0, WEIGHT]) / self._rows.shape[1]
        return self._mean_variance

    def _refill(self, centres: Array, sums: Array) -> Array:
        """The means after each empty cluster takes one of the rows furthest from their centres."""
        xp = self._rows.place.xp
        empty = xp.nonzero(sums[:, COUNT] == 0)[0]
        labels, squares = self._nearest(centres)
        if self._weights is not None:
            squares = xp.where(self._weights > 0, squares, 0.0)
        far = smallest(-squares[None, :], empty.shape[0])[0, :]
        # `smallest` cuts ties anywhere; settle them by index, so that every backend agrees.
        far = xp.nonzero(squares >= xp.min(gather(squares, far)))[0]
        far = gather(far, xp.argsort(-gather(squares, far), stable=True))[: empty.shape[0]]
        # A row that sits on its centre, up to the rounding of a mean, would only duplicate that centre.
        points = as_float64(densified(self._rows.take(far)))
        noise = math.ulp(1.0) * (xp.abs(points) + 1e3 * xp.abs(points - self._origin))
        far = gather(far, xp.nonzero(gather(squares, far) > xp.sum(noise * noise, axis=1))[0])
        if far.shape[0] == 0:
            return self._means(sums, centres)
        relabelled = scatter(labels, far, xp.astype(empty[: far.shape[0]], xp.int32))
        return self._means(self._sums_by(relabelled, centres), centres)

    def _nearest(self, centres: Array) -> list[Array]:
        """Each row's label, and its squared distance."""

        def nearest(_: int, block: Array) -> tuple[Array, Array]:
            own = nearest_centre(block, centres, self._bounds)
            return own, squares_to_own_centre(block, centres, own)

        return self._rows.collect_each(nearest)

    def _sums_by(self, labels: Array, centres: Array) -> Array:
        def statistics(offset: int, block: Array) -> Array:
            own, weights = part_of(labels, offset, block), part_of(self._weights, offset, block)
            return grouped_sums(block, own, centres.shape[0], self._sum_frame, weights=weights)

        return self._rows.add_up(statistics)


def is_small(rows: Rows, k: int) -> bool:
    """Whether the loops of `_small.py` serve k centres on these rows."""
    n, d = rows.shape
    if type(rows) is not ArrayRows or rows.place != HOST or n * k > _MOST_SMALL_PAIRS:
        return False
    most_rows = max(SMALL_ROWS, _FEW_DIFFERENCES // (k * (d + 4)))
    has_room = 8 * n * (d + 3 * k) <= budget(HOST) // 4
    return has_room and runs_small(rows.whole(), most_rows)


def lloyd_for(rows: Rows, k: int, weights: Array | None, bounds: ColumnBounds) -> Lloyd:
    if not is_small(rows, k):
        return Lloyd(rows, weights, bounds)
    from gpudm.cluster.centroids._small import SmallLloyd  # Numba is slow to import

    return SmallLloyd(rows, weights, bounds)
