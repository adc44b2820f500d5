"""Equal rows in Numba: an open hash table of row numbers."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import read_only

_TASK_CELLS = 1 << 19
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _hash_rows(table: Array, start: int, stop: int, hashes: Array) -> None:
    for row in range(start, stop):
        mixed = np.uint64(0)
        for feature in range(table.shape[1]):
            mixed = (mixed ^ np.float64(table[row, feature] + 0.0).view(np.uint64)) * _MIXER
            mixed ^= mixed >> np.uint64(32)
        hashes[row] = mixed * _MIXER


@kernel
def _match_rows(
    table: Array, start: int, stop: int, hashes: Array, bits: int, slots: Array, first: Array
) -> None:
    for row in range(start, stop):
        slot = np.int64(hashes[row] >> np.uint64(64 - bits))
        while slots[slot] >= 0:
            other = slots[slot]
            if hashes[other] == hashes[row]:
                equal = True
                for feature in range(table.shape[1]):
                    equal &= table[row, feature] == table[other, feature]
                if equal:
                    break
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot] = row
        first[row] = slots[slot]


def first_equal_rows(table: Array) -> Array:
    n, d = table.shape
    table, hashes, first = read_only(table), np.empty(n, np.uint64), np.empty(n, np.int64)
    tasks = spans(n, 1 + _TASK_CELLS // d)
    parallel_map(lambda task: _hash_rows(table, *task, hashes), tasks)
    bits = (2 * n).bit_length()
    slots = np.full(1 << bits, -1, np.int32 if n < 2**31 else np.int64)
    for task in tasks:
        _match_rows(table, *task, hashes, bits, slots, first)
    return first
