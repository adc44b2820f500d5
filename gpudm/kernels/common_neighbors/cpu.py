"""Common neighbours in Numba, by counting the bits that two rows share."""

from typing import Any

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.simd import intrinsic

_ROWS, _COLUMNS = 256, 512


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


@kernel
def _count(by_row: Array, by_word: Array, top: int, bottom: int, left: int, counts: Array) -> None:
    """`by_word` holds one run of columns, and ends in a word of zeros that pads each row's list."""
    words, width = by_word.shape
    occupied, summed = np.empty(words + 3, np.int64), np.empty(width, np.uint64)
    for row in range(top, bottom):
        listed = 0
        for word in range(words):
            occupied[listed] = word
            listed += by_row[row, word] != 0
        for at in range(listed, listed + 3):
            occupied[at] = words - 1
        summed[:] = 0
        for at in range(0, listed, 4):
            w0, w1, w2, w3 = occupied[at], occupied[at + 1], occupied[at + 2], occupied[at + 3]
            a0, a1, a2, a3 = by_row[row, w0], by_row[row, w1], by_row[row, w2], by_row[row, w3]
            b0, b1, b2, b3 = by_word[w0], by_word[w1], by_word[w2], by_word[w3]
            for j in range(width):
                summed[j] += _ones(a0 & b0[j]) + _ones(a1 & b1[j]) + _ones(a2 & b2[j]) + _ones(a3 & b3[j])
        target = counts[row, left : left + width]
        for j in range(width):
            target[j] = summed[j]


def common_neighbors(adjacent: Array) -> Array:
    n = len(adjacent)
    by_row, counts = np.zeros((n, -(-n // 64) + 1), np.uint64), np.empty((n, n), np.int32)
    by_row.view(np.uint8)[:, : -(-n // 8)] = np.packbits(adjacent, axis=1)
    runs = [(left, by_row[left:right].T.copy()) for left, right in spans(n, _COLUMNS)]

    def count(rows: tuple[int, int]) -> None:
        for left, by_word in runs:
            _count(by_row, by_word, *rows, left, counts)

    parallel_map(count, spans(n, _ROWS))
    return counts
