"""Vector scans for the merging loops. Points are the columns of a (d, room) array."""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.simd import Vec, lanes, load, load_splat, minimum

# The most float64 lanes on any processor, so that a saved layout suits them all.
_WIDEST = 16


def room_for(count: int) -> int:
    """A length that whole vectors fill."""
    return -(-count // _WIDEST) * _WIDEST


def padded(values: Array, room: int = 0) -> Array:
    """A float64 copy whose last axis whole vectors fill. An infinite point is nobody's nearest."""
    result = np.full((*values.shape[:-1], room_for(max(room, values.shape[-1]))), math.inf)
    result[..., : values.shape[-1]] = values
    return result


@inline
def squares_at(columns: Array, at: int, point: Array) -> Vec:
    """Squared distances from `point` to one vector of columns; `at` is a flat offset."""
    squares = simd.splat(columns, 0)
    for feature in range(len(point)):
        difference = load(columns, at + feature * columns.shape[-1]) - load_splat(point, feature)
        squares = simd.fma(difference, difference, squares)
    return squares


@simd.intrinsic
def least_lane(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fmin.{simd.suffix(values[0].type)}"
        return simd.call_llvm(builder, name, values[0].type.element, list(values))

    return vector.dtype(vector), generate


@inline
def first_least(values: Array, count: int) -> int:
    """Where the least of the first `count` values first stands."""
    whole = count - count % lanes(values)
    lowest = simd.splat(values, math.inf)
    for at in range(0, whole, lanes(values)):
        lowest = minimum(load(values, at), lowest)
    least, where = least_lane(lowest), -1
    for at in range(whole, count):
        if values[at] < least:
            least, where = values[at], at
    at = 0
    while where < 0 and at < whole:
        hits = simd.at_most(load(values, at), least)
        if hits:
            where = at + trailing_zeros(hits)
        at += lanes(values)
    return max(where, 0)


@inline
def squares_to(columns: Array, count: int, point: Array, squares: Array) -> None:
    """Fill `squares` for the first `count` columns, and on to the end of their last vector."""
    for at in range(0, count, lanes(columns)):
        simd.store(squares, at, squares_at(columns, at, point))


@inline
def read_column(columns: Array, column: int, point: Array) -> None:
    for feature in range(len(point)):
        point[feature] = columns[feature, column]


@kernel
def nearest_columns(points: Array, columns: Array, nearest: Array) -> None:
    squares = np.empty(columns.shape[1])
    for at in range(len(points)):
        squares_to(columns, len(squares), points[at], squares)
        nearest[at] = first_least(squares, len(squares))
