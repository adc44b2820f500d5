"""The two layouts and the inner loops that the Numba bodies share.

A *panel* holds one row in each vector lane, feature by feature: (d, lanes). A *quad* holds four
rows interleaved: (d, 4). One step of an inner loop meets a panel with a quad.

The norm is given as `p`: None is Euclidean and compiles to the tuned loop; a float is any other.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, inline_sum
from gpudm.kernels._numba.simd import Vec, fma, lanes, load, load_splat
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.rounding import SCREEN_RANGES

QUAD = 4
_ALIGNMENT = 64


def lane_count(dtype: Any) -> int:
    return int(simd.VECTOR_BYTES // np.dtype(dtype).itemsize)


def vectors(count: int, dtype: Any) -> Array:
    """Uninitialised room for `count` vectors, none of which straddles a cache line needlessly."""
    raw = np.empty(count * simd.VECTOR_BYTES + _ALIGNMENT, np.uint8)
    skip = -raw.__array_interface__["data"][0] % _ALIGNMENT
    return raw[skip : skip + count * simd.VECTOR_BYTES].view(dtype)


def panel_length(d: int) -> int:
    """Vectors that a panel needs: `pack` writes whole blocks of features."""
    return -(-d // 16) * 16


def to_quads(rows: Array) -> Array:
    """(n, d) or (n,) values as flat quads, the last one padded with zeros."""
    padded = np.zeros((-(-len(rows) // QUAD) * QUAD, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    return padded.reshape(len(padded) // QUAD, QUAD, -1).transpose(0, 2, 1).ravel()


def read_only(table: Array) -> Array:
    """Numba compiles again for read-only arrays, so every user's table goes in as one."""
    view = np.ascontiguousarray(table).view()
    view.flags.writeable = False
    return view


@simd.intrinsic
def _pack_block(
    _: Any, table: Any, rows: Any, at: Any, lane: Any, feature: Any, frame: Any, panel: Any
) -> Any:
    """Move a square block of rows and features into a panel by transposing registers. Returns its side."""
    side = simd.REGISTER_BYTES * 8 // panel.dtype.bitwidth
    width = simd.VectorType(panel.dtype).lanes

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, row_list, first, first_lane, first_feature, shift_and_scale, target = values
        index = first.type
        d = builder.extract_value(context.make_array(table)(context, builder, source).shape, 1)
        remaining = simd.broadcast(builder, builder.sub(d, first_feature), side)
        inside = builder.icmp_signed("<", ir.VectorType(index, side)(list(range(side))), remaining)

        def read(kind: Any, array: Any, offset: Any) -> Any:
            block = ir.VectorType(context.get_value_type(kind.dtype), side)
            pointer = builder.bitcast(simd.address(context, builder, kind, array, offset), block.as_pointer())
            name = f"llvm.masked.load.{simd.suffix(block)}.p0"
            return simd.call_llvm(builder, name, block, [pointer, simd.I32(1), inside, block(None)])

        def convert(block: Any, have: Any, want: Any) -> Any:
            wanted = ir.VectorType(context.get_value_type(want), side)
            cast = builder.fpext if want.bitwidth > have.bitwidth else builder.fptrunc
            return block if have == want else cast(block, wanted)

        origin = read(frame, shift_and_scale, first_feature)
        scale = builder.load(simd.address(context, builder, frame, shift_and_scale, d))
        # Transposing reads in an order that the processor cannot foresee, so ask for the next panel's rows.
        listed = builder.extract_value(context.make_array(rows)(context, builder, row_list).shape, 0)
        here = builder.add(first, first_lane)
        has_next = builder.icmp_signed("<=", builder.add(here, index(width + side)), listed)
        ahead = builder.select(has_next, builder.add(here, index(width)), here)

        def start_of(position: Any) -> Any:
            row = builder.load(simd.address(context, builder, rows, row_list, position))
            return builder.add(builder.mul(row, d), first_feature)

        blocks = []
        for offset in range(side):
            upcoming = start_of(builder.add(ahead, index(offset)))
            simd.emit_prefetch(builder, simd.address(context, builder, table, source, upcoming))
            block = read(table, source, start_of(builder.add(here, index(offset))))
            centred = builder.fsub(convert(block, table.dtype, frame.dtype), origin)
            blocks.append(
                convert(builder.fmul(centred, simd.broadcast(builder, scale, side)), frame.dtype, panel.dtype)
            )

        half = side // 2
        zips = [
            ir.VectorType(simd.I32, side)([at + i // 2 + i % 2 * side for i in range(side)])
            for at in (0, half)
        ]
        for _ in range(side.bit_length() - 1):
            blocks = [
                builder.shuffle_vector(blocks[i], blocks[i + half], z) for i in range(half) for z in zips
            ]
        for offset, block in enumerate(blocks):
            start = builder.add(
                builder.mul(builder.add(first_feature, index(offset)), index(width)), first_lane
            )
            pointer = simd.address(context, builder, panel, target, start)
            builder.store(block, builder.bitcast(pointer, block.type.as_pointer()), align=1)
        return index(side)

    return types.intp(table, rows, types.intp, types.intp, types.intp, frame, panel), generate


def packing(table: Array, origin: Array | float = 0.0, scale: float = 1.0, dtype: Any = np.float64) -> Array:
    """The `frame` argument of `pack`, for panels of `dtype`: the origin, then the scale."""
    frame = np.empty(table.shape[1] + 1, np.result_type(table.dtype, dtype))
    frame[:-1], frame[-1] = origin, scale
    return frame


def screen_scale(bounds: ColumnBounds, table: Array, p: float = 2, dtype: Any = np.float32) -> float:
    """The scale under which p-th powers of differences fit `dtype`; it fits the `packing` itself."""
    top = SCREEN_RANGES[np.dtype(dtype).name][0]
    exponent = top if p <= 2 or p == math.inf else int(2 * top / p)
    return min(bounds.scale_to(exponent), 2.0 ** (np.finfo(np.result_type(table.dtype, dtype)).maxexp - 1))


@inline
def pack(table: Array, rows: Array, at: int, frame: Array, panel: Array) -> None:
    """Fill a panel with (table[rows[at : at + lanes]] - origin) * scale. `rows` must reach that far."""
    lane = side = 0
    while lane < lanes(panel):
        feature = 0
        while feature < table.shape[1]:
            side = _pack_block(table, rows, at, lane, feature, frame, panel)
            feature += side
        lane += side


@inline
def accumulate(so_far: Vec, difference: Vec, p: float | None) -> Vec:
    """Add one feature to a distance's p-th power (for Chebyshev, to the distance)."""
    if p is None:
        return fma(difference, difference, so_far)
    size = simd.absolute(difference)
    if p == 1:
        return so_far + size
    if p == math.inf:
        return simd.maximum(so_far, size)
    return so_far + simd.power(size, p)


@inline
def root(powered: Vec, p: float | None) -> Vec:
    """The distance behind what `accumulate` built."""
    if p is None:
        return simd.sqrt(powered)
    if p == 1 or p == math.inf:
        return powered
    return simd.power(powered, 1 / p)


@inline
def panel_powers(panel: Array, d: int, p: float | None) -> Vec:
    """Each lane's accumulated distance from the origin."""
    powered = simd.splat(panel, 0)
    for feature in range(d):
        powered = accumulate(powered, load(panel, feature * lanes(panel)), p)
    return powered


@inline
def quad_differences(
    panel: Array, at: int, quads: Array, quad: int, d: int, p: float | None
) -> tuple[Vec, ...]:
    """Accumulated direct differences between the panel at offset `at` and a quad's four rows."""
    a0 = a1 = a2 = a3 = simd.splat(panel, 0)
    for feature in range(d):
        values = load(panel, at + feature * lanes(panel))
        offset = (quad * d + feature) * QUAD
        a0 = accumulate(a0, values - load_splat(quads, offset), p)
        a1 = accumulate(a1, values - load_splat(quads, offset + 1), p)
        a2 = accumulate(a2, values - load_splat(quads, offset + 2), p)
        a3 = accumulate(a3, values - load_splat(quads, offset + 3), p)
    return a0, a1, a2, a3


@inline
def quad_products(panel: Array, quads: Array, starts: Array, quad: int, d: int) -> tuple[Vec, ...]:
    """starts[row] + panel · row, for a quad's four rows."""
    a0, a1 = load_splat(starts, quad * QUAD), load_splat(starts, quad * QUAD + 1)
    a2, a3 = load_splat(starts, quad * QUAD + 2), load_splat(starts, quad * QUAD + 3)
    for feature in range(d):
        values = load(panel, feature * lanes(panel))
        offset = (quad * d + feature) * QUAD
        a0 = fma(values, load_splat(quads, offset), a0)
        a1 = fma(values, load_splat(quads, offset + 1), a1)
        a2 = fma(values, load_splat(quads, offset + 2), a2)
        a3 = fma(values, load_splat(quads, offset + 3), a3)
    return a0, a1, a2, a3


@inline_sum
def exact_distance(queries: Array, query: int, references: Array, reference: int, p: float | None) -> float:
    """One distance in float64, by direct differences on the original values."""
    left, right = np.uint64(query), np.uint64(reference)
    summed = 0.0
    if p is None:
        for feature in range(queries.shape[1]):
            difference = np.float64(queries[left, feature]) - np.float64(references[right, feature])
            summed += difference * difference
        return math.sqrt(summed)
    largest = 0.0
    for feature in range(queries.shape[1]):
        size = abs(np.float64(queries[left, feature]) - np.float64(references[right, feature]))
        summed += size
        largest = max(largest, size)
    if p == 1:
        return summed
    if p == math.inf or largest == 0:
        return largest
    summed = 0.0
    for feature in range(queries.shape[1]):
        size = abs(np.float64(queries[left, feature]) - np.float64(references[right, feature]))
        summed += (size / largest) ** p
    return largest * math.pow(summed, 1 / p)
