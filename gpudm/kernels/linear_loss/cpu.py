"""Linear losses in Numba.

Rows go by in chunks that stay in the cache: their scores, then the losses with one row in each
lane, then their share of the gradient. Dense rows are widened to float64 as they are loaded.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload
from scipy import sparse

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import (
    QUAD,
    lane_count,
    pack,
    packing,
    panel_length,
    quad_products,
    read_only,
    to_quads,
    vectors,
)
from gpudm.kernels._numba.simd import Vec, fma, load, load_splat, splat, store, where_less
from gpudm.kernels._numba.simd_math import exp, log, log1p
from gpudm.kernels.linear_loss import Loss, Planes, Units
from gpudm.kernels.linear_loss.portable import add_tiles, curvatures, gram

_LANES = lane_count(np.float64)
_CHUNK = 32
_TASK_PRODUCTS = 1 << 21
_MOST_TASKS = 64
# A sparse entry, and a row's exponential, take about as long as this many dense products.
_ENTRY_PRODUCTS = 8
_SCORE_PRODUCTS = 32
_NO_ARRAY = np.empty(0)


@simd.intrinsic
def _load_row(_: Any, table: Any, row: Any, column: Any) -> Any:
    """A float64 vector of one row from `column` on, with zeros past its end. Fetches the next chunk's too."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, at, first = values
        d = builder.extract_value(context.make_array(table)(context, builder, source).shape, 1)
        narrow = ir.VectorType(context.get_value_type(table.dtype), _LANES)
        pointer = simd.address(context, builder, table, source, builder.add(builder.mul(at, d), first))
        for line in range(0, _LANES, 512 // table.dtype.bitwidth):
            ahead = builder.gep(pointer, [builder.add(builder.mul(d, d.type(_CHUNK)), d.type(line))])
            simd.emit_prefetch(builder, ahead)
        remaining = simd.broadcast(builder, builder.trunc(builder.sub(d, first), simd.I32), _LANES)
        inside = builder.icmp_signed("<", ir.VectorType(simd.I32, _LANES)(list(range(_LANES))), remaining)
        arguments = [builder.bitcast(pointer, narrow.as_pointer()), simd.I32(1), inside, narrow(None)]
        loaded = simd.call_llvm(builder, f"llvm.masked.load.{simd.suffix(narrow)}.p0", narrow, arguments)
        wide = context.get_value_type(signature.return_type)
        return loaded if narrow == wide else builder.fpext(loaded, wide)

    return simd.VectorType(types.float64)(table, types.intp, types.intp), generate


@inline
def _two_class_slopes(scores: Array, codes: Array, weights: Array, width: float, cap: float) -> float:
    """Turn a chunk's scores into weighted slopes, in place. Returns its loss."""
    summed = splat(scores, 0)
    for at in range(0, _CHUNK, _LANES):
        signs = 2 * load(codes, at) - 1
        margins = signs * load(scores, at)
        if width > 0:
            pulls = simd.minimum(simd.maximum((1 - margins) * (1 / width), 0), cap)
            values = pulls * (1 - margins - width / 2 * pulls)
        else:
            small = exp(0 - simd.absolute(margins))
            pulls = where_less(margins, 0, 1, small) / (1 + small)
            values = log1p(small) - simd.minimum(margins, 0)
        summed = fma(values, load(weights, at), summed)
        store(scores, at, (0 - signs) * pulls * load(weights, at))
    return float(simd.total(summed))


@inline
def _softmax_slopes(scores: Array, codes: Array, weights: Array, k: int) -> float:
    summed = splat(scores, 0)
    for at in range(0, _CHUNK, _LANES):
        top = load(scores, at)
        for code in range(1, k):
            top = simd.maximum(top, load(scores, code * _CHUNK + at))
        own = total = others = splat(scores, 0)
        for code in range(k):
            below_top = load(scores, code * _CHUNK + at) - top
            own = _where_code(load(codes, at), code, below_top, own)
            odds = exp(below_top)
            store(scores, code * _CHUNK + at, odds)
            total += odds
            others = _where_code(load(codes, at), code, others, others + odds)
        weight = load(weights, at)
        summed = fma(log(total) - own, weight, summed)
        share = weight / total
        own_slopes = splat(scores, 0) - others * share  # p - 1 would cancel
        for code in range(k):
            slopes = load(scores, code * _CHUNK + at) * share
            store(scores, code * _CHUNK + at, _where_code(load(codes, at), code, own_slopes, slopes))
    return float(simd.total(summed))


@inline
def _where_code(codes: Vec, code: int, then: Vec, otherwise: Vec) -> Vec:
    return where_less(simd.absolute(codes - code), 0.5, then, otherwise)


# Each layout scores a chunk into (k, _CHUNK), and adds slopes of that shape to the gradient.
# Lanes past the last row repeat it, or keep an earlier score; their weight is 0.


@inline
def _score_rows(layout: Any, first: int, count: int, k: int, intercepts: Array, scores: Array) -> None:
    table, origin, coefficients = layout
    for member in range(0, count, 2):
        other = min(member + 1, count - 1)
        one = two = splat(scores, 0)
        for column in range(0, table.shape[1], _LANES):
            shift, factors = load(origin, column), load(coefficients, column)
            one = fma(_load_row(table, first + member, column) - shift, factors, one)
            two = fma(_load_row(table, first + other, column) - shift, factors, two)
        scores[member] = simd.total(one) + intercepts[0]
        scores[other] = simd.total(two) + intercepts[0]


@inline
def _add_rows(layout: Any, first: int, count: int, k: int, slopes: Array, gradient: Array) -> None:
    table, origin, _ = layout
    for column in range(0, table.shape[1], _LANES):
        shift, one, two = load(origin, column), load(gradient, column), splat(slopes, 0)
        for member in range(0, count, 2):
            other = min(member + 1, count - 1)
            one = fma(_load_row(table, first + member, column) - shift, load_splat(slopes, member), one)
            two = fma(_load_row(table, first + other, column) - shift, load_splat(slopes, member + 1), two)
        store(gradient, column, one + two)


@inline
def _score_panels(layout: Any, first: int, count: int, k: int, intercepts: Array, scores: Array) -> None:
    table, _, quads, frame, panel, rows = layout
    for member in range(_CHUNK):
        rows[member] = first + min(member, count - 1)
    for at in range(0, _CHUNK, _LANES):
        pack(table, rows, at, frame, panel)
        for quad in range(-(-k // QUAD)):
            products = quad_products(panel, quads, intercepts, quad, table.shape[1])
            for member in range(QUAD):
                store(scores, (quad * QUAD + member) * _CHUNK + at, products[member])


@inline
def _add_quads(layout: Any, first: int, count: int, k: int, slopes: Array, gradient: Array) -> None:
    table, origin = layout[0], layout[1]
    stride = len(origin)
    for column in range(0, table.shape[1], _LANES):
        shift = load(origin, column)
        for code in range(0, k, QUAD):
            at = code * stride + column
            a0, a1 = load(gradient, at), load(gradient, at + stride)
            a2, a3 = load(gradient, at + 2 * stride), load(gradient, at + 3 * stride)
            for member in range(count):
                values, slope = _load_row(table, first + member, column) - shift, code * _CHUNK + member
                a0 = fma(values, load_splat(slopes, slope), a0)
                a1 = fma(values, load_splat(slopes, slope + _CHUNK), a1)
                a2 = fma(values, load_splat(slopes, slope + 2 * _CHUNK), a2)
                a3 = fma(values, load_splat(slopes, slope + 3 * _CHUNK), a3)
            store(gradient, at, a0)
            store(gradient, at + stride, a1)
            store(gradient, at + 2 * stride, a2)
            store(gradient, at + 3 * stride, a3)


@inline
def _score_sparse(layout: Any, first: int, count: int, k: int, intercepts: Array, scores: Array) -> None:
    values, columns, starts, coefficients = layout
    for code in range(k):
        for member in range(count):
            summed = intercepts[code]
            for entry in range(np.uint64(starts[first + member]), np.uint64(starts[first + member + 1])):
                summed += values[entry] * coefficients[code, np.uint64(columns[entry])]
            scores[code * _CHUNK + member] = summed


@inline
def _add_sparse(layout: Any, first: int, count: int, k: int, slopes: Array, gradient: Array) -> None:
    values, columns, starts, _ = layout
    for code in range(k):
        at = np.uint64(code * (len(gradient) // k))
        for member in range(count):
            slope = slopes[code * _CHUNK + member]
            if slope != 0:
                for entry in range(np.uint64(starts[first + member]), np.uint64(starts[first + member + 1])):
                    gradient[at + np.uint64(columns[entry])] += values[entry] * slope


# By the length of the layout's tuple, so that only the one in use is compiled.
_LAYOUTS = {3: (_score_rows, _add_rows), 4: (_score_sparse, _add_sparse), 6: (_score_panels, _add_quads)}


def _by_layout(step: int) -> Any:
    def stub(*_: Any) -> None:
        """Exists in compiled code only."""

    def choose(layout: Any, first: Any, count: Any, k: Any, source: Any, target: Any) -> Any:
        return _LAYOUTS[len(layout)][step].py_func

    overload(stub, jit_options={"forceinline": True, "_nrt": False, "error_model": "numpy"}, strict=False)(
        choose
    )
    return stub


_score_chunk, _add_chunk = _by_layout(0), _by_layout(1)


@kernel
def _pass(
    layout: Any,
    start: int,
    stop: int,
    intercepts: Array,
    k: int,
    codes: Array,
    weights: Array,
    width: float,
    cap: float,
    scores_out: Array,
    gradient: Array,
    intercept_slopes: Array,
) -> float:
    """Fill `scores_out` if there is one. Otherwise add to the gradients, and return the loss."""
    scores = np.zeros(len(intercepts) * _CHUNK)
    chunk_codes, chunk_weights = np.zeros(_CHUNK), np.zeros(_CHUNK)
    summed = 0.0
    for first in range(start, stop, _CHUNK):
        count = min(_CHUNK, stop - first)
        _score_chunk(layout, first, count, k, intercepts, scores)
        if scores_out.size:
            for member in range(count):
                for code in range(k):
                    scores_out[(first + member) * k + code] = scores[code * _CHUNK + member]
            continue
        for member in range(count):
            chunk_codes[member] = codes[np.uint64(first + member)]
            chunk_weights[member] = weights[np.uint64(first + member)] if weights.size else 1.0
        for member in range(count, _CHUNK):
            chunk_weights[member] = 0.0
        if k == 1:
            summed += _two_class_slopes(scores, chunk_codes, chunk_weights, width, cap)
        else:
            summed += _softmax_slopes(scores, chunk_codes, chunk_weights, k)
        for code in range(k):
            slopes = splat(scores, 0)
            for at in range(0, _CHUNK, _LANES):
                slopes += load(scores, code * _CHUNK + at)
            intercept_slopes[code] += simd.total(slopes)
        _add_chunk(layout, first, count, k, scores, gradient)
    return summed


def _padded(values: Array, multiple: int) -> Array:
    padded = np.zeros(-(-len(values) // multiple) * multiple)
    padded[: len(values)] = values
    return padded


def _sparse_arrays(block: Array, origin: Array) -> tuple[Array, ...]:
    values = block.data - origin[block.indices] if origin.any() else block.data
    return read_only(values), read_only(block.indices), read_only(block.indptr)


def _passes(block: Array, planes: Planes, codes: Array, weights: Array, loss: Loss, scores: Array) -> Array:
    (n, d), k = block.shape, len(planes.coefficients)
    coefficients, origin = np.ascontiguousarray(planes.coefficients[:, :-1]), _padded(planes.origin, _LANES)
    in_panels = k > 1 and not sparse.issparse(block)
    intercepts = _padded(planes.coefficients[:, -1], QUAD if in_panels else 1)
    if sparse.issparse(block):
        layout, products = (*_sparse_arrays(block, planes.origin), coefficients), _ENTRY_PRODUCTS * block.nnz
    elif in_panels:
        layout, products = (
            (read_only(block), origin, to_quads(coefficients), packing(block, planes.origin)),
            n * d,
        )
    else:
        layout, products = (read_only(block), origin, _padded(coefficients[0], _LANES)), n * d
    targets = read_only(codes), read_only(weights), loss.width, loss.cap

    def run(task: tuple[int, int]) -> tuple[Array, ...]:
        scratch = (vectors(panel_length(d), np.float64), np.empty(_CHUNK, np.int64)) if in_panels else ()
        gradient, slopes = np.zeros((len(intercepts), 0 if scores.size else len(origin))), np.zeros(k)
        summed = _pass(layout + scratch, *task, intercepts, k, *targets, scores, gradient.ravel(), slopes)
        return gradient, slopes, summed

    # Each task has a gradient of its own, which must stay small beside the task's work.
    worth = k * (products + _SCORE_PRODUCTS * n) // max(_TASK_PRODUCTS, 256 * k * d)
    tasks = min(_MOST_TASKS, 1 << int(worth).bit_length())
    parts = parallel_map(run, spans(n, -(-n // tasks)))
    gradient, slopes, summed = (sum(part[1:], part[0]) for part in zip(*parts, strict=True))
    return np.append(np.column_stack([gradient[:k, :d], slopes]), summed)


def linear_scores(block: Array, planes: Planes) -> Array:
    scores = np.empty((block.shape[0], len(planes.coefficients)))
    _passes(block, planes, np.empty(0, np.int64), _NO_ARRAY, Loss(), scores.ravel())
    return scores


def linear_loss(block: Array, planes: Planes, codes: Array, weights: Array | None, loss: Loss) -> Array:
    return _passes(block, planes, codes, _NO_ARRAY if weights is None else weights, loss, _NO_ARRAY)


@kernel
def _rooted_rows(table: Array, rows: Array, bends: Array, origin: Array, scale: Array) -> Array:
    d = table.shape[1]
    rooted = np.empty((len(rows), d + 1))
    for member, row in enumerate(rows):
        root = np.sqrt(bends[row])
        for column in range(d):
            rooted[member, column] = (table[row, column] - origin[column]) * scale[column] * root
        rooted[member, d] = root
    return rooted


@kernel
def _sparse_gram(
    values: Array, columns: Array, starts: Array, rows: Array, bends: Array, scale: Array, diagonal: bool
) -> Array:
    """The lower triangle only, unless `diagonal`. A row's columns ascend."""
    d = len(scale)
    sums, scaled = np.zeros((2 if diagonal else d + 1, d + 1)), np.empty(d)
    last = 0 if diagonal else d
    for row in rows:
        first = np.uint64(starts[row])
        sums[last, d] += bends[row]
        for entry in range(first, np.uint64(starts[row + 1])):
            column = np.uint64(columns[entry])
            scaled[entry - first] = values[entry] * scale[column]
            weighted = scaled[entry - first] * bends[row]
            sums[last, column] += weighted
            if diagonal:
                sums[1, column] += weighted * scaled[entry - first]
            else:
                for earlier in range(first, entry + np.uint64(1)):
                    sums[column, np.uint64(columns[earlier])] += weighted * scaled[earlier - first]
    sums[-1, d] = sums[last, d]
    return sums


def linear_hessian(
    block: Array,
    planes: Planes,
    codes: Array,
    weights: Array | None,
    loss: Loss,
    units: Units,
    diagonal: bool,
) -> Array:
    bends = curvatures(linear_scores(block, planes), codes, weights, loss)
    # Most rows of a hinge have no curvature. One is kept so that there is something to add up.
    rows = np.flatnonzero(bends) if bends.any() else np.zeros(1, np.int64)
    if not sparse.issparse(block):
        table = read_only(block)
        return add_tiles(
            lambda tile: gram(_rooted_rows(table, rows[tile], bends, *units), diagonal),
            rows,
            block.shape[1] + 1,
            gram=not diagonal,
        )
    arrays = _sparse_arrays(block, units.origin)
    sums = sum(
        parallel_map(
            lambda part: _sparse_gram(*arrays, part, bends, units.scale, diagonal), np.array_split(rows, 2)
        )
    )
    return sums if diagonal else sums + np.tril(sums, -1).T
