"""Bitset counts in Triton."""

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, jit

_SETS = 16
_WORDS = 128
# Programs that start together read the same stretch of every bitset, which the cache then holds.
_STRETCH = 8192


@jit("count", "length")
def _count_bits(
    bits: tl.tensor,
    itemsets: tl.tensor,
    counts: tl.tensor,
    count: tl.tensor,
    length: tl.tensor,
    words: tl.tensor,
    SETS: tl.constexpr,
    WORDS: tl.constexpr,
    STRETCH: tl.constexpr,
) -> None:
    """Words are 32 bits here, the width of the card's integer units."""
    sets = tl.program_id(0).to(tl.int64) * SETS + tl.arange(0, SETS)
    rows = itemsets + tl.minimum(sets, count - 1) * length
    first = tl.program_id(1) * STRETCH
    sums = tl.zeros((SETS, WORDS), tl.int32)
    for start in range(first, tl.minimum(first + STRETCH, words), WORDS):
        columns = start + tl.arange(0, WORDS)[None, :]
        common = tl.full((SETS, WORDS), -1, tl.int32)
        for position in range(length):
            items = tl.load(rows + position).to(tl.int64)
            common &= tl.load(bits + items[:, None] * words + columns, columns < words, 0)
        # Triton's interpreter has no popcount, so this is its usual spelling in shifts.
        x = common.to(tl.uint32, bitcast=True)
        x = x - ((x >> 1) & 0x55555555)
        x = (x & 0x33333333) + ((x >> 2) & 0x33333333)
        sums += ((((x + (x >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24).to(tl.int32)
    tl.atomic_add(counts + sets, tl.sum(sums, 1).to(tl.int64), sets < count, sem="relaxed")


def bitset_counts(bits: Array, itemsets: Array) -> Array:
    halves = bits.contiguous().view(torch.int32)
    (count, length), words = itemsets.shape, halves.shape[1]
    counts = torch.zeros(count, dtype=torch.int64, device=bits.device)
    launcher.launch(
        _count_bits,
        (ceil_div(count, _SETS), ceil_div(words, _STRETCH)),
        *(halves, itemsets.contiguous(), counts, count, length, words),
        SETS=_SETS,
        WORDS=_WORDS,
        STRETCH=_STRETCH,
    )
    return counts
