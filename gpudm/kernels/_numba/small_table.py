"""What the small bodies share: a table in float64 panels, and its squared distances to any points.

They are short loops that allocate nothing and have one signature each, so they compile in a moment.
"""

import numpy as np

from gpudm.backend import HOST, Array
from gpudm.backend.memory import tile_rows
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import bare_kernel
from gpudm.kernels._numba.panels import lane_count, vectors
from gpudm.kernels._numba.simd import fma, lanes, load, load_splat, splat, store

LANES = lane_count(np.float64)
# Fewer differences than this do not repay waking a thread.
_TASK_CELLS = 1 << 22
# Narrow rows often tie, and rounding each square gives the ties that NumPy and scikit-learn find.
_LEAST_FUSED_COLUMNS = 8


@bare_kernel
def _fill_squares(panels: Array, start: int, stop: int, points: Array, squares: Array) -> None:
    (m, d), width, length = points.shape, lanes(panels), squares.shape[1]
    for panel in range(start, stop):
        for p0 in range(0, m, 4):  # the last point stands in for any that are missing
            p1 = p0 + (p0 + 1 < m)
            p2 = p1 + (p1 + 1 < m)
            p3 = p2 + (p2 + 1 < m)
            s0 = s1 = s2 = s3 = splat(panels, 0)
            for feature in range(d):
                values = load(panels, (panel * d + feature) * width)
                d0 = values - load_splat(points, p0 * d + feature)
                d1 = values - load_splat(points, p1 * d + feature)
                d2 = values - load_splat(points, p2 * d + feature)
                d3 = values - load_splat(points, p3 * d + feature)
                if d < _LEAST_FUSED_COLUMNS:
                    s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
                else:
                    s0, s1, s2, s3 = fma(d0, d0, s0), fma(d1, d1, s1), fma(d2, d2, s2), fma(d3, d3, s3)
            store(squares, p0 * length + panel * width, s0)
            store(squares, p1 * length + panel * width, s1)
            store(squares, p2 * length + panel * width, s2)
            store(squares, p3 * length + panel * width, s3)


class SmallTable:
    """Rows as (count, d, LANES) panels. Copies of the last row fill the last one, up to `length` rows."""

    def __init__(self, table: Array) -> None:
        self.n, d = table.shape
        whole, rest = divmod(self.n, LANES)
        self.panels = vectors((whole + (rest > 0)) * d, np.float64).reshape(-1, d, LANES)
        self.length = len(self.panels) * LANES
        by_row = self.panels.transpose(0, 2, 1)
        by_row[:whole] = table[: self.n - rest].reshape(whole, LANES, d)
        by_row[whole:, :rest], by_row[whole:, rest:] = table[self.n - rest :], table[-1]

    def squares(self, points: Array, out: Array | None = None) -> Array:
        """(m, length) squared distances by direct differences. Each depends on its own pair alone."""
        points, count = np.array(points, np.float64, order="C"), len(self.panels)
        squares = np.empty((len(points), self.length)) if out is None else out
        if (n_tasks := points.size * self.length // _TASK_CELLS) < 2:
            _fill_squares(self.panels, 0, count, points, squares)
        else:
            tasks = spans(count, -(-count // n_tasks))
            parallel_map(lambda task: _fill_squares(self.panels, *task, points, squares), tasks)
        return squares

    def tiles(self, n_points: int) -> list[tuple[int, int]]:
        """Runs of points whose squares stay in the cache."""
        return spans(n_points, tile_rows(HOST, 32 * self.length, at_least=64))
