"""Dot products of 8-bit integers, by the instruction that the processor has for them.

Every instruction multiplies the four bytes of each 32-bit lane by four others, and adds the sum to
that lane. A *panel* so holds one row in each lane, four columns to a word: (words, lanes).
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpudm.kernels._numba import simd
from gpudm.kernels._numba.simd import _FEATURES, I32

STEP_WORDS = 2  # rows are padded to whole steps of the inner loop


class Instructions(NamedTuple):
    """One processor's way to multiply bytes."""

    name: str
    register_bytes: int
    levels: int  # codes lie in [-levels, levels]
    offset: int  # added to a panel's codes, where one factor must be unsigned
    speedup: float  # products in the time of one float32 product
    accumulate: Callable[[Any, Any, list[Any], list[Any]], Any]  # (builder, sums, panel words, row words)


def _as(builder: Any, register: Any, bits: int) -> Any:
    return builder.bitcast(register, ir.VectorType(ir.IntType(bits), register.type.count * 32 // bits))


def _fused(name: str) -> Callable[..., Any]:
    def accumulate(builder: Any, sums: Any, panel: list[Any], row: list[Any]) -> Any:
        for factors in zip(panel, row, strict=True):
            sums = simd.call_llvm(builder, name, sums.type, [sums, *(_as(builder, f, 8) for f in factors)])
        return sums

    return accumulate


def _widening(to_halves: str, to_words: str) -> Callable[..., Any]:
    """Four products meet in 16 bits. With 7-bit codes they reach 4 * 127 * 63, which still fits."""

    def accumulate(builder: Any, sums: Any, panel: list[Any], row: list[Any]) -> Any:
        halves = ir.VectorType(ir.IntType(16), 2 * sums.type.count)
        pairs = (
            simd.call_llvm(builder, to_halves, halves, [_as(builder, factor, 8) for factor in factors])
            for factors in zip(panel, row, strict=True)
        )
        ones = halves([1] * halves.count)
        return builder.add(sums, simd.call_llvm(builder, to_words, sums.type, [builder.add(*pairs), ones]))

    return accumulate


_AVX512 = _widening("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512")
_AVX2 = _widening("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")
_BY_FEATURE = {
    "+avx512vnni": Instructions("AVX-512 VNNI", 64, 127, 128, 4, _fused("llvm.x86.avx512.vpdpbusd.512")),
    "+avx512bw": Instructions("AVX-512", 64, 63, 64, 2.5, _AVX512),
    "+avxvnni": Instructions("AVX-VNNI", 32, 127, 128, 4, _fused("llvm.x86.avx512.vpdpbusd.256")),
    "+avx2": Instructions("AVX2", 32, 63, 64, 2.5, _AVX2),
    "+dotprod": Instructions("NEON", 16, 127, 0, 4, _fused("llvm.aarch64.neon.sdot.v4i32.v16i8")),
}


def instructions_for(features: Collection[str]) -> Instructions | None:
    """The best instructions among LLVM's processor features; None leaves the work to float32."""
    return next((found for feature, found in _BY_FEATURE.items() if feature in features), None)


INSTRUCTIONS = instructions_for(_FEATURES)
LANES = simd.VECTOR_BYTES // 4
TILE_ROWS = 8 if simd.VECTOR_BYTES == 128 else 4  # their sums fill half of the registers


def emit_tile(
    builder: Any,
    instructions: Instructions,
    lanes: int,
    panel: Any,
    rows: list[Any],
    starts: list[Any],
    steps: Any,
) -> list[Any]:
    """For each row, a float32 vector of its start plus its dot products with the panel's lanes.

    `panel` and `rows` point to 32-bit words.
    """
    register, index = ir.VectorType(I32, instructions.register_bytes // 4), steps.type
    parts = range(0, lanes, register.count)
    sums = [
        [cgutils.alloca_once_value(builder, simd.broadcast(builder, start, register.count)) for _ in parts]
        for start in starts
    ]
    with cgutils.for_range(builder, steps) as loop:
        first = builder.mul(loop.index, index(STEP_WORDS))
        words = [builder.add(first, index(word)) for word in range(STEP_WORDS)]

        def read(word: Any, part: int) -> Any:
            pointer = builder.gep(panel, [builder.add(builder.mul(word, index(lanes)), index(part))])
            return builder.load(builder.bitcast(pointer, register.as_pointer()), align=4)

        # The rows after these mostly come next: ask for as many of their words as a step reads.
        following = builder.add(builder.mul(steps, index(STEP_WORDS)), builder.mul(first, index(len(rows))))
        simd.emit_prefetch(builder, builder.gep(rows[-1], [following]))
        columns = [[read(word, part) for word in words] for part in parts]
        for row, held in zip(rows, sums, strict=True):
            spread = [
                simd.broadcast(builder, builder.load(builder.gep(row, [word])), register.count)
                for word in words
            ]
            for column, total in zip(columns, held, strict=True):
                builder.store(instructions.accumulate(builder, builder.load(total), column, spread), total)

    def joined(registers: list[Any]) -> Any:
        if len(registers) == 1:
            return registers[0]
        low, high = joined(registers[: len(registers) // 2]), joined(registers[len(registers) // 2 :])
        count = 2 * low.type.count
        return builder.shuffle_vector(low, high, ir.VectorType(I32, count)(list(range(count))))

    floats = ir.VectorType(ir.FloatType(), lanes)
    return [builder.sitofp(joined([builder.load(total) for total in held]), floats) for held in sums]


@simd.intrinsic
def tile_products(
    _: Any, words: Any, starts: Any, rows: Any, at: Any, panels: Any, panel: Any, out: Any, place: Any
) -> Any:
    """Store the products of words[rows[at : at + TILE_ROWS]] with a panel, as the vectors from `place` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        assert INSTRUCTIONS is not None
        index = values[3].type
        width = builder.extract_value(context.make_array(words)(context, builder, values[0]).shape, 1)
        chosen = [
            builder.load(simd.address(context, builder, rows, values[2], builder.add(values[3], index(i))))
            for i in range(TILE_ROWS)
        ]
        first_word = builder.mul(values[5], builder.mul(width, index(LANES)))
        products = emit_tile(
            builder,
            INSTRUCTIONS,
            LANES,
            simd.address(context, builder, panels, values[4], first_word),
            [simd.address(context, builder, words, values[0], builder.mul(row, width)) for row in chosen],
            [builder.load(simd.address(context, builder, starts, values[1], row)) for row in chosen],
            builder.udiv(width, index(STEP_WORDS)),
        )
        for member, vector in enumerate(products):
            target = simd.address(
                context,
                builder,
                out,
                values[6],
                builder.mul(builder.add(values[7], index(member)), index(LANES)),
            )
            builder.store(vector, builder.bitcast(target, vector.type.as_pointer()), align=4)

    return types.void(words, starts, rows, types.intp, panels, types.intp, out, types.intp), generate
