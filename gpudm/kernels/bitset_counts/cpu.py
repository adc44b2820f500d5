"""Bitset counts in Numba."""

from typing import Any

import numpy as np
from numba import types

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.simd import call_llvm, intrinsic, lanes, load, splat, store, suffix

_TASK_WORDS = 1 << 22
# Bitsets are counted in stretches that stay in the cache while many itemsets read them.
_STRETCH = 512


@intrinsic
def _both(_: Any, x: Any, y: Any) -> Any:
    return x(x, y), lambda _, builder, __, values: builder.and_(*values)


@intrinsic
def _add_bits_set(_: Any, sums: Any, words: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind = values[1].type
        return builder.add(values[0], call_llvm(builder, f"llvm.ctpop.{suffix(kind)}", kind, [values[1]]))

    return sums(sums, words), generate


@intrinsic
def _lane_sum(_: Any, sums: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind = values[0].type
        return call_llvm(builder, f"llvm.vector.reduce.add.{suffix(kind)}", kind.element, list(values))

    return types.int64(sums), generate


@inline
def intersect(source: Array, first: int, second: int, words: int, target: Array, at: int) -> Any:
    """Write the bits common to two stretches of `source` to `target`, and count them. Offsets are flat."""
    sums = splat(source, 0)
    for word in range(0, words, lanes(source)):
        common = _both(load(source, first + word), load(source, second + word))
        store(target, at + word, common)
        sums = _add_bits_set(sums, common)
    return _lane_sum(sums)


@kernel
def _count(bits: Array, itemsets: Array, stem: Array, counts: Array) -> None:
    words, last = bits.shape[1], itemsets.shape[1] - 1
    for start in range(0, words, _STRETCH):
        length = min(_STRETCH, words - start)
        for row in range(len(itemsets)):
            is_new = row == 0
            for position in range(last):
                is_new = is_new or itemsets[row, position] != itemsets[row - 1, position]
            if is_new:
                for word in range(0, length, lanes(bits)):
                    common = splat(bits, -1)
                    for position in range(last):
                        common = _both(common, load(bits, itemsets[row, position] * words + start + word))
                    store(stem, word, common)
            sums, own = splat(bits, 0), itemsets[row, last] * words + start
            for word in range(0, length, lanes(bits)):
                sums = _add_bits_set(sums, _both(load(stem, word), load(bits, own + word)))
            counts[row] += _lane_sum(sums)


def bitset_counts(bits: Array, itemsets: Array) -> Array:
    bits, itemsets = np.ascontiguousarray(bits), np.ascontiguousarray(itemsets)
    counts = np.zeros(len(itemsets), np.int64)

    def count(task: tuple[int, int]) -> None:
        _count(bits, itemsets[slice(*task)], np.empty(_STRETCH, np.int64), counts[slice(*task)])

    parallel_map(count, spans(len(itemsets), max(256, _TASK_WORDS // bits.shape[1])))
    return counts
