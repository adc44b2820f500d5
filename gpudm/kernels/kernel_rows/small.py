"""The RBF kernel of small problems, of which the solver computes only the rows that it steps along."""

from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.kernels._numba.small_table import SmallTable

# In more columns, a row at a time waits for memory longer than all rows together take.
_MOST_LAZY_COLUMNS = 64


class LazyRows(NamedTuple):
    panels: Array
    gamma: float
    is_known: Array


class LazyBlock:
    """Stands for the (P, q, q) kernel among each problem's `members`."""

    def __init__(self, table: Array, members: Array, gamma: float) -> None:
        self._points, self._gamma, q = table.take(members, axis=0), gamma, members.shape[1]
        self.values = np.empty((len(members), q, q))
        self.rows = [
            LazyRows(SmallTable(own).panels, float(gamma), np.zeros(q, bool)) for own in self._points
        ]

    def __getitem__(self, index: tuple[int, ...]) -> Array:
        """One problem's whole kernel."""
        return _filled(np.empty(self.values.shape[1:]), self._points[index], self._gamma)


def _filled(matrix: Array, points: Array, gamma: float) -> Array:
    small = SmallTable(points)

    def fill(tile: tuple[int, int]) -> None:
        part = small.squares(points[slice(*tile)], matrix[slice(*tile)])
        np.exp(np.multiply(part, -gamma, out=part), out=part)

    parallel_map(fill, small.tiles(small.n))
    return matrix


def rbf_block(table: Array, members: Array, gamma: float) -> LazyBlock | Array:
    if table.shape[1] <= _MOST_LAZY_COLUMNS:
        return LazyBlock(table, members, gamma)
    block = np.empty((*members.shape, members.shape[1]))
    for matrix, own in zip(block, members, strict=True):
        _filled(matrix, table[own], gamma)
    return block
