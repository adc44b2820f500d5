"""Linked sums in Numba: one pass over the lists, which adds to both ends of each link."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.kernels.jit import kernel
from gpudm.kernels.panels import read_only

_TASK_LINKS = 1 << 16
# A node's record fits one cache line: its values, its sums, and the end of its list.
_VALUES, _SUMS, _RADIUS, _LAST = 0, 2, 4, 5


@kernel
def _add_links(distances: Array, indices: Array, first: int, records: Array) -> None:
    for offset in range(len(indices)):
        node = first + offset
        mine = records[node, _VALUES], records[node, _VALUES + 1]
        listed = 0.0, 0.0
        for rank in range(indices.shape[1]):
            other, distance = np.uint64(indices[offset, rank]), distances[offset, rank]
            listed = listed[0] + records[other, _VALUES], listed[1] + records[other, _VALUES + 1]
            # Distances are symmetric, so the end of the other's list says whether this node is on it.
            radius = records[other, _RADIUS]
            one_way = (distance > radius) | ((distance == radius) & (node > records[other, _LAST]))
            records[other, _SUMS] += one_way * mine[0]
            records[other, _SUMS + 1] += one_way * mine[1]
        records[node, _SUMS] += listed[0]
        records[node, _SUMS + 1] += listed[1]


def linked_sums(distances: Array, indices: Array, values: Array) -> Array:
    records = np.column_stack([values, np.zeros_like(values), distances[:, -1], indices[:, -1]])
    for start, stop in spans(len(indices), 1 + _TASK_LINKS // indices.shape[1]):
        _add_links(read_only(distances[start:stop]), read_only(indices[start:stop]), start, records)
    return records[:, _SUMS:_RADIUS]
