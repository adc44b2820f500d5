"""Distance tiles in Numba."""

import math
from typing import Any

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import QUAD, lane_count, quad_differences, to_quads, vectors
from gpudm.kernels._numba.simd import Vec, lanes, load, load_splat, store, where_less
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_tiles import Form, pairs_before

_TASK_CELLS = 1 << 21
_TASK_ROWS = 64
_NORM, _COSINE = -1, -2  # in the place of a count of flags
_CACHED_CELLS = 4096  # of panels, which stay in the first cache while the quads go by


@inline
def _mismatch(panels: Array, at: int, quads: Array, first: int, d: int, flags: int) -> Vec:
    """The mean mismatch between a panel and the row of a quad whose first value is at `first`."""
    summed = compared = simd.splat(panels, 0)
    for feature in range(flags):
        values, value = load(panels, at + feature * lanes(panels)), load_splat(quads, first + feature * QUAD)
        summed += simd.maximum(simd.absolute(values - value), 0.0)  # of NaN, this gives 0
        compared += where_less(0.0, values + value, 1.0, 0.0)
    for feature in range(flags, d - 1):
        values, value = load(panels, at + feature * lanes(panels)), load_splat(quads, first + feature * QUAD)
        size = simd.absolute(values - value)
        known = where_less(-1.0, size, 1.0, 0.0)
        summed += simd.minimum(size, known)
        compared += known
    alike = load(panels, at + (d - 1) * lanes(panels)) * load_splat(quads, first + (d - 1) * QUAD)
    return where_less(0.0, compared, summed / compared, 1.0 - alike)


@inline
def quad_distances(panels: Array, at: int, quads: Array, quad: int, d: int, p: float, flags: int) -> Any:
    """Between the panel at offset `at` and a quad's four rows."""
    if flags >= 0:
        first = quad * d * QUAD
        return (
            _mismatch(panels, at, quads, first, d, flags),
            _mismatch(panels, at, quads, first + 1, d, flags),
            _mismatch(panels, at, quads, first + 2, d, flags),
            _mismatch(panels, at, quads, first + 3, d, flags),
        )
    if p == 1:
        return quad_differences(panels, at, quads, quad, d, 1.0)
    if p == math.inf:
        return quad_differences(panels, at, quads, quad, d, math.inf)
    a0, a1, a2, a3 = quad_differences(panels, at, quads, quad, d, None)
    a0, a1, a2, a3 = simd.sqrt(a0), simd.sqrt(a1), simd.sqrt(a2), simd.sqrt(a3)
    if flags == _COSINE:
        return a0 * a0 * 0.5, a1 * a1 * 0.5, a2 * a2 * 0.5, a3 * a3 * 0.5
    return a0, a1, a2, a3


@kernel
def _fill(
    quads: Array,
    panels: Array,
    d: int,
    p: float,
    flags: int,
    starts: Array,
    firsts: Array,
    low: int,
    high: int,
    out: Array,
) -> None:
    """out[starts[i] + j] for references j from `low` to `high`, and not before the ascending firsts[i]."""
    width = lanes(panels)
    spare = np.empty(width)
    stretch = max(8, _CACHED_CELLS // (d * width)) * width
    for begin in range(max(low, firsts[0]) // width * width, high, stretch):
        for quad in range(-(-len(starts) // QUAD)):
            for column in range(begin, min(begin + stretch, high), width):
                found = quad_distances(panels, column * d, quads, quad, d, p, flags)
                for member in range(QUAD):
                    row = quad * QUAD + member
                    if row >= len(starts):
                        break
                    if firsts[row] <= column and column + width <= high:
                        store(out, starts[row] + column, found[member])
                    else:
                        store(spare, 0, found[member])
                        for other in range(max(column, firsts[row]), min(column + width, high)):
                            out[starts[row] + other] = spare[other - column]


def quads_of(rows: Array) -> Array:
    return to_quads(rows.astype(np.float64, copy=False))


def panels_of(rows: Array, memo: Memo) -> Array:
    """(n, d) rows as flat float64 panels, the last one padded with zeros."""
    if "panels" in memo:
        return memo["panels"]
    (n, d), width = rows.shape, lane_count(np.float64)
    whole, rest = divmod(n, width)
    flat = vectors(-(-n // width) * d, np.float64)
    by_row = flat.reshape(-1, d, width).transpose(0, 2, 1)
    by_row[:whole] = rows[: n - rest].reshape(whole, width, d)
    by_row[whole:, :rest], by_row[whole:, rest:] = rows[n - rest :], 0.0
    return memo.setdefault("panels", flat)


def form_arguments(form: Form) -> tuple[float, int]:
    return float(form.p), form.flags if form.flags is not None else _COSINE if form.cosine else _NORM


def _fill_all(
    queries: Array, panels: Array, n: int, form: Form, starts: Array, firsts: Array, out: Array
) -> None:
    m, d = queries.shape
    cost = d + 8
    height = max(_TASK_ROWS, _TASK_CELLS // (max(n, 1) * cost) // QUAD * QUAD)
    width = max(1, 8 * _TASK_CELLS // (min(height, m + 1) * cost) // 1024) * 1024

    def fill(task: tuple[int, int, int, int]) -> None:
        rows = slice(*task[:2])
        quads = quads_of(queries[rows])
        _fill(quads, panels, d, *form_arguments(form), starts[rows], firsts[rows], *task[2:], out)

    parallel_map(fill, [(*rows, *columns) for rows in spans(m, height) for columns in spans(n, width)])


def distance_tile(queries: Array, references: Array, form: Form, memo: Memo) -> Array:
    m, n = len(queries), len(references)
    out = np.empty(m * n)
    _fill_all(queries, panels_of(references, memo), n, form, np.arange(m) * n, np.zeros(m, np.int64), out)
    return out.reshape(m, n)


def condensed_distances(points: Array, form: Form) -> Array:
    n = len(points)
    rows, out = np.arange(n), np.empty(n * (n - 1) // 2)
    _fill_all(points, panels_of(points, {}), n, form, pairs_before(rows, n) - rows - 1, rows + 1, out)
    return out
