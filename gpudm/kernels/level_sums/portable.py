"""Level sums on the Array API."""

from gpudm.backend import Array
from gpudm.backend.ops import gather
from gpudm.kernels.by_column import level_slots


def level_sums(block: Array, columns: Array, n_levels: Array, entries: Array) -> Array:
    slots = level_slots(block, columns, n_levels)
    total = gather(entries, slots[0, :])
    for at in range(1, len(columns)):
        total += gather(entries, slots[at, :])
    return total
