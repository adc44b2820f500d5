"""Linked sums in Numba: one pass over the lists, which adds to both ends of each link."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.kernels._numba.jit import kernel

_TASK_LINKS = 1 << 22
# The two ends of a link measure it alike to within this share.
_ROUNDING = 1e-12
# A node's record fits one cache line: its values, its sums, and the end of its list.
_VALUES, _SUMS, _RADIUS, _LAST = 0, 2, 4, 5


@kernel
def _add_links(distances: Array, indices: Array, start: int, stop: int, records: Array) -> None:
    for node in range(start, stop):
        mine = records[node, _VALUES], records[node, _VALUES + 1]
        listed = 0.0, 0.0
        for rank in range(indices.shape[1]):
            other = np.uint64(indices[node, rank])
            listed = listed[0] + records[other, _VALUES], listed[1] + records[other, _VALUES + 1]
            # The end of the other's list says whether this node is on it; only a tie reads that list.
            beyond, unsure = (
                distances[node, rank] - records[other, _RADIUS],
                distances[node, rank] * _ROUNDING,
            )
            one_way = beyond > unsure
            if (abs(beyond) <= unsure) & (records[other, _LAST] != node):
                one_way = True
                for theirs in range(indices.shape[1]):
                    one_way &= indices[other, theirs] != node
            records[other, _SUMS] += one_way * mine[0]
            records[other, _SUMS + 1] += one_way * mine[1]
        records[node, _SUMS] += listed[0]
        records[node, _SUMS + 1] += listed[1]


def linked_sums(distances: Array, indices: Array, values: Array) -> Array:
    records = np.column_stack([values, np.zeros_like(values), distances[:, -1], indices[:, -1]])
    for task in spans(len(indices), 1 + _TASK_LINKS // indices.shape[1]):
        _add_links(distances, indices, *task, records)
    return records[:, _SUMS:_RADIUS]
