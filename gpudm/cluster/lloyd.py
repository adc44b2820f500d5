"""Lloyd's iteration for k-means."""

import math
from collections import defaultdict
from typing import NamedTuple

from gpudm.backend import Array, read_later
from gpudm.backend.ops import as_float64, gather, scatter, smallest
from gpudm.core import Rows
from gpudm.core.rows import join, part_of
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.frame import Frame
from gpudm.kernels.grouped_sums import COUNT, WEIGHT, grouped_sums
from gpudm.kernels.nearest_centre import nearest_centre, squares_to_own_centre


class Solution(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    n_iter: int
    converged: bool


class Lloyd:
    """Runs from any number of starts on one table. Sums follow only the rows that change cluster."""

    def __init__(self, rows: Rows, weights: Array | None, frame: Frame) -> None:
        self._rows, self._weights, self._frame = rows, weights, frame
        self._sum_frame = frame.for_sums()
        self._origin = rows.place.put(self._sum_frame.origin)
        # A huge value that left a cluster would take the small ones' digits with it.
        self._sums_can_follow = frame.spread < 1e12 * frame.resolution
        self._memos: dict[int, Memo] = defaultdict(dict)
        self._mean_variance: float | None = None

    def run(self, centres: Array, max_iter: int, tol: float) -> Solution:
        """Stops when the centres' squared moves add up to `tol` times the mean column variance, or less."""
        xp = self._rows.place.xp
        labels, sums = self._assign(centres, None)
        tolerance = tol * self._variance(sums) if tol else 0.0
        n_iter, converged = 0, False
        while n_iter < max_iter and not converged:
            n_iter += 1
            moved = self._means(sums, centres)
            status = read_later(xp.stack([xp.sum((moved - centres) ** 2), xp.min(sums[:, COUNT])]))
            # The next assignment is needed whether or not this was the last move, so it starts at once.
            new_labels, change = self._assign(moved, labels if self._sums_can_follow else None)
            shift, smallest_cluster = status()
            if smallest_cluster == 0:
                moved = self._refill(centres, labels, sums)
                shift = float(xp.sum((moved - centres) ** 2))
                new_labels, sums = self._assign(moved, None)
            else:
                sums = sums + change if self._sums_can_follow else change
            centres, labels, converged = moved, new_labels, bool(shift <= tolerance)
        squares = self._squares(centres, labels)
        inertia = xp.sum(squares if self._weights is None else squares * self._weights)
        return Solution(centres, join(list(labels.values())), float(inertia), n_iter, converged)

    def _assign(self, centres: Array, previous: dict[int, Array] | None) -> tuple[dict[int, Array], Array]:
        """Labels by block offset, and the clusters' sums or, given `previous`, the change in them."""
        labels = {}

        def statistics(offset: int, block: Array) -> Array:
            memo, weights = self._memos[offset], part_of(self._weights, offset, block)
            labels[offset] = nearest_centre(block, centres, self._frame, memo)
            before = None if previous is None else previous[offset]
            k = centres.shape[0]
            return grouped_sums(
                block, labels[offset], k, self._sum_frame, weights=weights, previous=before, memo=memo
            )

        return labels, self._rows.add_up(statistics)

    def _means(self, sums: Array, fallback: Array) -> Array:
        xp = self._rows.place.xp
        filled = sums[:, COUNT:] > 0
        weights = xp.where(filled, sums[:, WEIGHT:COUNT], 1.0)
        return xp.where(filled, self._origin + sums[:, :WEIGHT] / weights, fallback)

    def _squares(self, centres: Array, labels: dict[int, Array]) -> Array:
        return self._rows.collect(lambda offset, block: squares_to_own_centre(block, centres, labels[offset]))

    def _variance(self, sums: Array) -> float:
        if self._mean_variance is None:
            xp = self._rows.place.xp
            total = xp.sum(sums, axis=0, keepdims=True)
            mean = self._origin + total[:, :WEIGHT] / total[0, WEIGHT]
            everyone = {offset: xp.zeros_like(block[:, 0], dtype=xp.int32) for offset, block in self._rows}
            squares = self._squares(mean, everyone)
            weighted = xp.sum(squares if self._weights is None else squares * self._weights)
            self._mean_variance = float(weighted / total[0, WEIGHT]) / self._rows.shape[1]
        return self._mean_variance

    def _refill(self, centres: Array, labels: dict[int, Array], sums: Array) -> Array:
        """The means after each empty cluster takes one of the rows furthest from their centres."""
        xp = self._rows.place.xp
        empty = xp.nonzero(sums[:, COUNT] == 0)[0]
        squares = self._squares(centres, labels)
        if self._weights is not None:
            squares = xp.where(self._weights > 0, squares, 0.0)
        far = smallest(-squares[None, :], empty.shape[0])[0, :]
        # `smallest` cuts ties anywhere; settle them by index, so that every backend agrees.
        far = xp.nonzero(squares >= xp.min(gather(squares, far)))[0]
        far = gather(far, xp.argsort(-gather(squares, far), stable=True))[: empty.shape[0]]
        # A row that sits on its centre, up to the rounding of a mean, would only duplicate that centre.
        points = as_float64(self._rows.take(far))
        noise = math.ulp(1.0) * (xp.abs(points) + 1e3 * xp.abs(points - self._origin))
        far = gather(far, xp.nonzero(gather(squares, far) > xp.sum(noise * noise, axis=1))[0])
        if far.shape[0] == 0:
            return self._means(sums, centres)
        everyone = join(list(labels.values()))
        relabelled = scatter(xp.asarray(everyone, copy=True), far, xp.astype(empty[: far.shape[0]], xp.int32))

        def statistics(offset: int, block: Array) -> Array:
            own, weights = part_of(relabelled, offset, block), part_of(self._weights, offset, block)
            return grouped_sums(block, own, centres.shape[0], self._sum_frame, weights=weights)

        return self._means(self._rows.add_up(statistics), centres)
