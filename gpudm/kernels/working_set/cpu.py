"""The working-set solve in Numba: two vector passes a step, one problem a thread."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import bare_kernel, inline
from gpudm.kernels._numba.simd import Vec, lanes, load, store, where_less
from gpudm.kernels._numba.simd_math import exp
from gpudm.kernels._numba.small_table import LANES
from gpudm.kernels.kernel_rows.small import LazyBlock, LazyRows
from gpudm.kernels.working_set import FLAT

_LEAST_THREADED_ROWS = 1024


@simd.intrinsic
def _load_float64(_: Any, array: Any, offset: Any) -> Any:
    """A float64 vector from an array of either float type."""
    wide = simd.VectorType(types.float64)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), wide.lanes)
        pointer = builder.bitcast(simd.address(context, builder, array, *values), stored.as_pointer())
        return builder.fpext(builder.load(pointer, align=1), context.get_value_type(wide))

    return wide(array, types.intp), generate


@inline
def _best(values: Vec, offsets: Vec, spill: Array) -> tuple[float, int]:
    """The highest lane, and its position given the offset at which each lane was seen."""
    width = lanes(spill)
    store(spill, 0, values)
    store(spill, width, offsets)
    highest, where = spill[0], 0
    for lane in range(1, width):
        if spill[lane] > highest:
            highest, where = spill[lane], lane
    return highest, int(spill[width + where]) + where


@inline
def _compute_row(block: Array, lazy: LazyRows, row: int) -> None:
    (count, d, _), width = lazy.panels.shape, lanes(block)
    own = row // width * d * width + row % width
    for panel in range(0 if lazy.is_known[row] else count):
        square = simd.splat(block, 0)
        for at in range(0, d * width, width):
            apart = load(lazy.panels, panel * d * width + at) - simd.load_splat(lazy.panels, own + at)
            square = simd.fma(apart, apart, square)
        store(block, (row * count + panel) * width, exp(square * -lazy.gamma))
    lazy.is_known[row] = True


@bare_kernel
def _solve(
    block: Array,
    lazy: LazyRows | None,
    diagonal: Array,
    spill: Array,
    coefficients: Array,
    residuals: Array,
    lower: Array,
    upper: Array,
    tolerance: float,
    reduction: float,
    limit: int,
) -> tuple[float, int]:
    q, width = len(residuals), lanes(residuals)
    first_gap, goal, length = 0.0, 0.0, 0.0
    i = j = steps = 0
    while True:
        # Apply the last step, and find the highest residual that can rise and the lowest that can fall.
        highest = deepest = simd.splat(spill, -math.inf)
        seen = simd.splat(spill, 0)
        for at in range(0, q, width):
            residual, now = load(residuals, at), load(coefficients, at)
            if steps:
                change = _load_float64(block, j * q + at) - _load_float64(block, i * q + at)
                residual = simd.fma(change, length, residual)
                store(residuals, at, residual)
            rising = where_less(now, load(upper, at), residual, -math.inf)
            seen = where_less(highest, rising, at, seen)
            highest = simd.maximum(highest, rising)
            deepest = simd.maximum(deepest, where_less(load(lower, at), now, 0 - residual, -math.inf))
        top, i = _best(highest, seen, spill)
        gap = top + _best(deepest, seen, spill)[0]
        if steps == 0:
            first_gap, goal = gap, reduction * gap if reduction and gap >= tolerance else tolerance
        if steps == limit or not gap >= goal:
            return first_gap, steps
        if lazy is not None:
            _compute_row(block, lazy, i)
        else:
            for row in range(q if steps == 0 else 0):
                diagonal[row] = block[row, row]
        # The partner that gains most: excess² / curvature, compared without dividing.
        squares, curvatures = simd.splat(spill, 0), simd.splat(spill, 1)
        for at in range(0, q, width):
            excess = simd.maximum(top - load(residuals, at), 0)
            square = where_less(load(lower, at), load(coefficients, at), excess * excess, 0)
            curvature = simd.fma(_load_float64(block, i * q + at), -2, load(diagonal, at) + diagonal[i])
            curvature = simd.maximum(curvature, FLAT)
            old, new = squares * curvature, square * curvatures
            seen = where_less(old, new, at, seen)
            squares, curvatures = (
                where_less(old, new, square, squares),
                where_less(old, new, curvature, curvatures),
            )
        j = _best(squares / curvatures, seen, spill)[1]
        if lazy is not None:
            _compute_row(block, lazy, j)
        room_i, room_j = upper[i] - coefficients[i], coefficients[j] - lower[j]
        ideal = (top - residuals[j]) / max(diagonal[i] + diagonal[j] - 2 * block[i, j], FLAT)
        length = min(ideal, room_i, room_j)
        coefficients[i] = upper[i] if length == room_i else coefficients[i] + length
        coefficients[j] = lower[j] if length == room_j else coefficients[j] - length
        steps += 1


def solve_working_set(
    block: Array, state: Array, tolerance: float, reduction: float, limit: int
) -> tuple[Array, Array]:
    (_, problems, q), state = state.shape, np.array(state, order="C")
    is_lazy = isinstance(block, LazyBlock)
    values = block.values if is_lazy else np.ascontiguousarray(block)

    def solve(p: int) -> Any:
        lazy, diagonal, spill = block.rows[p] if is_lazy else None, np.ones(q), np.empty(2 * LANES)
        return _solve(values[p], lazy, diagonal, spill, *state[:, p], tolerance, reduction, limit)

    is_brief = problems * q < _LEAST_THREADED_ROWS
    report = [solve(p) for p in range(problems)] if is_brief else parallel_map(solve, range(problems))
    return state[:2], np.array(report).T
