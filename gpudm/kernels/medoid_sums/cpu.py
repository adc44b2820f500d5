"""Swap sums and nearest medoids in Numba, with one candidate or row in each lane."""

import math
from functools import reduce

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import QUAD, lane_count, read_only, vectors
from gpudm.kernels._numba.simd import Vec, lanes, load, load_splat, minimum, store, where_less
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_tiles import Form
from gpudm.kernels.distance_tiles.cpu import form_arguments, panels_of, quad_distances, quads_of
from gpudm.kernels.medoid_sums import Terms

_TASK_CELLS = 1 << 22
_CACHED_CELLS = 1 << 15  # of quads, which stay in the second cache while the panels go by
_STRETCH = 1024  # columns of a matrix: their sums stay in cache, and each read is still a long one
_WIDTH = lane_count(np.float64)


@inline
def _add_term(found: Vec, term: int, groups: Array, limits: Array, sums: Array, at: int, stride: int) -> Vec:
    """Add to the groups' sums, and return what the last sum gains."""
    near, was_near = minimum(found, load_splat(limits, 4 * term)), minimum(found, limits[term, 2])
    if limits[term, 0] < limits[term, 1]:
        own = at + groups[term, 0] * stride
        store(sums, own, load(sums, own) + (minimum(found, limits[term, 1]) - near))
    if limits[term, 2] < limits[term, 3]:
        own = at + groups[term, 1] * stride
        store(sums, own, load(sums, own) - (minimum(found, limits[term, 3]) - was_near))
    return near - was_near


@kernel
def _sum_points(
    quads: Array,
    panels: Array,
    d: int,
    p: float,
    flags: int,
    groups: Array,
    limits: Array,
    task: tuple[int, int, int, int],
    sums: Array,
) -> None:
    start, stop, low, high = task
    last, stride = (sums.shape[0] - 1) * sums.shape[1], sums.shape[1]
    height = max(4, _CACHED_CELLS // (QUAD * (d + 6))) * QUAD
    for top in range(start, stop, height):
        for column in range(low, high, lanes(panels)):
            total = load(sums, last + column)
            for first in range(top, min(top + height, stop), QUAD):
                found = quad_distances(panels, column * d, quads, first // QUAD, d, p, flags)
                total += _add_term(found[0], first, groups, limits, sums, column, stride)
                if first + 1 < stop:
                    total += _add_term(found[1], first + 1, groups, limits, sums, column, stride)
                if first + 2 < stop:
                    total += _add_term(found[2], first + 2, groups, limits, sums, column, stride)
                if first + 3 < stop:
                    total += _add_term(found[3], first + 3, groups, limits, sums, column, stride)
            store(sums, last + column, total)


@kernel
def _sum_matrix(
    matrix: Array, rows: Array, groups: Array, limits: Array, task: tuple[int, int, int, int], sums: Array
) -> None:
    start, stop, low, high = task
    last, stride = (sums.shape[0] - 1) * sums.shape[1], sums.shape[1]
    n, width = matrix.shape[1], lanes(sums)
    spare = np.zeros(width)
    for term in range(start, stop):
        row, upcoming = rows[term], rows[min(term + 1, stop - 1)] * n
        for column in range(low, high, width):
            for line in range(0, width, 8):
                simd.prefetch(matrix, upcoming + column + line)
            if column + width <= n:
                found = load(matrix, row * n + column)
            else:
                for lane in range(n - column):
                    spare[lane] = matrix[row, column + lane]
                found = load(spare, 0)
            gain = _add_term(found, term, groups, limits, sums, column, stride)
            store(sums, last + column, load(sums, last + column) + gain)


def _zeros(terms: Terms, count: int) -> Array:
    """An odd number of vectors to a row keeps the groups' sums out of one cache set."""
    flat = vectors((terms.n_groups + 1) * (-(-count // _WIDTH) | 1), np.float64)
    flat[:] = 0
    return flat.reshape(terms.n_groups + 1, -1)


def sums_of_matrix(matrix: Array, terms: Terms) -> Array:
    matrix, m, count = read_only(matrix), len(terms.rows), matrix.shape[1]
    sums, arguments = _zeros(terms, count), (matrix, terms.rows, terms.groups, terms.limits)
    width = _STRETCH * max(1, _TASK_CELLS // (16 * _STRETCH * m))
    parallel_map(lambda columns: _sum_matrix(*arguments, (0, m, *columns), sums), spans(count, width))
    return sums[:, :count]


def sums_of_points(points: Array, form: Form, terms: Terms, candidates: Array | None, memo: Memo) -> Array:
    panels = panels_of(points, memo) if candidates is None else panels_of(points[candidates], {})
    if "quads" not in terms.memo:
        terms.memo["quads"] = quads_of(points.take(terms.rows, axis=0))
    m, d, count = len(terms.rows), points.shape[1], len(points if candidates is None else candidates)
    arguments = (terms.memo["quads"], panels, d, *form_arguments(form), terms.groups, terms.limits)
    pairs = _TASK_CELLS // (d + 8)
    # Few candidates leave the threads nothing to share but the rows.
    heights = spans(m, m if count > 8 * _WIDTH else max(m // 16, pairs // count) // QUAD * QUAD + QUAD)
    widths = spans(count, max(4, pairs // (heights[0][1] * _WIDTH)) * _WIDTH)
    parts = [_zeros(terms, count) for _ in heights]
    tasks = [
        ((*rows, *columns), sums) for rows, sums in zip(heights, parts, strict=True) for columns in widths
    ]
    parallel_map(lambda task: _sum_points(*arguments, *task), tasks)
    return reduce(np.add, parts)[:, :count]


@kernel
def _find_two(
    quads: Array, k: int, panels: Array, d: int, p: float, flags: int, low: int, high: int, found: Array
) -> None:
    for column in range(low, high, lanes(panels)):
        labels = simd.splat(panels, 0)
        near = far = simd.splat(panels, math.inf)
        for first in range(0, k, QUAD):
            distances = quad_distances(panels, column * d, quads, first // QUAD, d, p, flags)
            for member in range(QUAD):
                if first + member < k:
                    labels = where_less(distances[member], near, first + member, labels)
                    far = minimum(far, simd.maximum(distances[member], near))
                    near = minimum(distances[member], near)
        store(found, column, labels)
        store(found, found.shape[1] + column, near)
        store(found, 2 * found.shape[1] + column, far)


def nearest_two(
    points: Array, form: Form, medoids: Array, rows: Array | None, memo: Memo
) -> tuple[Array, Array, Array]:
    panels = panels_of(points, memo) if rows is None else panels_of(points.take(rows, axis=0), {})
    k, d, count = len(medoids), points.shape[1], len(points if rows is None else rows)
    found = np.empty((3, count + _WIDTH))
    arguments = (quads_of(points[medoids]), k, panels, d, *form_arguments(form))
    tasks = spans(count, (_TASK_CELLS // (k * (d + 8) * _WIDTH) + 1) * _WIDTH)
    parallel_map(lambda task: _find_two(*arguments, *task, found), tasks)
    return found[0, :count].astype(np.int64), found[1, :count], found[2, :count]
