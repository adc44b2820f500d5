"""Vector operations that cross lanes."""

import math
from typing import Any

from llvmlite import ir
from numba import types

from gpudm.kernels._numba import simd
from gpudm.kernels._numba.simd import I32


@simd.intrinsic
def least(_: Any, vector: Any) -> Any:
    """The least of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (rest,) = values
        while half := rest.type.count // 2:
            low, high = (
                builder.shuffle_vector(rest, rest, ir.VectorType(I32, half)(list(range(at, at + half))))
                for at in (0, half)
            )
            rest = builder.select(builder.fcmp_ordered("<", low, high), low, high)
        return builder.extract_element(rest, I32(0))

    return vector.dtype(vector), generate


@simd.intrinsic
def shift_in(_: Any, first: Any, vector: Any) -> Any:
    """`first`, then all lanes but the last."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = ir.VectorType(I32, vector.lanes)(list(range(vector.lanes - 1, 2 * vector.lanes - 1)))
        return builder.shuffle_vector(simd.broadcast(builder, values[0], vector.lanes), values[1], order)

    return vector(vector.dtype, vector), generate


@simd.intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@simd.intrinsic
def without_lane(_: Any, vector: Any, lane: Any) -> Any:
    """The vector with infinity in that lane, if it has such a lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = ir.VectorType(I32, vector.lanes)(list(range(vector.lanes)))
        chosen = builder.icmp_signed(
            "==", numbers, simd.broadcast(builder, builder.trunc(values[1], I32), vector.lanes)
        )
        return builder.select(chosen, values[0].type([math.inf] * vector.lanes), values[0])

    return vector(vector, types.intp), generate


@simd.intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    """How many lanes a mask marks."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])
