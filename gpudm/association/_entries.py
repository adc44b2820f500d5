"""Single passes over the entries of baskets, which lie end to end between `offsets`."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.jit import kernel

END = -1


@kernel
def drop_repeats(offsets: Array, codes: Array, last_basket: Array, counts: Array) -> None:
    """In place. `counts` gains the baskets that hold each item; `last_basket` starts negative."""
    kept, start = np.uint64(0), 0
    for basket in range(len(offsets) - 1):
        for entry in range(start, offsets[basket + 1]):
            code = np.uint32(codes[np.uint64(entry)])
            if last_basket[code] != basket:
                last_basket[code] = basket
                counts[code] += 1
                codes[kept] = code
                kept += np.uint64(1)
        start = offsets[basket + 1]
        offsets[basket + 1] = kept


@kernel
def fill_bitsets(offsets: Array, codes: Array, chosen: Array, words: Array, bits: Array) -> None:
    """Row r of `bits` marks the baskets that hold the item chosen[r]. `words` has a zero for each item."""
    n = len(offsets) - 1
    for first in range(0, n, 64):
        for basket in range(first, min(first + 64, n)):
            bit = 1 << (basket - first)
            for entry in range(offsets[basket], offsets[basket + 1]):
                words[np.uint32(codes[np.uint64(entry)])] |= bit
        for rank in range(len(chosen)):
            bits[rank, first >> 6] = words[chosen[rank]]
            words[chosen[rank]] = 0


@kernel
def fill_rows(
    offsets: Array, codes: Array, ranks: Array, starts: Array, places: Array, rows: Array, free: Array
) -> None:
    """`rows` gets each basket's ranks in ascending order, between END marks.

    places[starts[r]:starts[r + 1]] are then the positions of rank r in `rows`. On entry starts[r + 1]
    is where they begin. An item without a rank has a negative one.
    """
    used = 0
    for basket in range(len(offsets) - 1):
        rows[used] = END
        used += 1
        free[basket] = used
        for entry in range(offsets[basket], offsets[basket + 1]):
            rank = ranks[np.uint32(codes[np.uint64(entry)])]
            if rank >= 0:
                places[np.uint64(starts[rank + 1])] = basket
                starts[rank + 1] += 1
                used += 1
    rows[used] = END
    for rank in range(len(starts) - 1):
        for at in range(starts[rank], starts[rank + 1]):
            owner = np.uint64(places[np.uint64(at)])
            places[np.uint64(at)] = free[owner]
            rows[np.uint64(free[owner])] = rank
            free[owner] += 1
