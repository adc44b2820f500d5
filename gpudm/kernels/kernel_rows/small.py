"""The RBF kernel of small problems, of which the solver computes only the rows that it steps along."""

from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.kernels._numba.small_table import SmallTable
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.kernel_rows import KernelFunction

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


def _to_values(squares: Array, gamma: float) -> Array:
    squares *= -gamma
    return np.exp(squares, out=squares)


def _filled(matrix: Array, points: Array, gamma: float) -> Array:
    small = SmallTable(points)

    def fill(tile: tuple[int, int]) -> None:
        _to_values(small.squares(points[slice(*tile)], matrix[slice(*tile)]), gamma)

    parallel_map(fill, small.tiles(small.n))
    return matrix


def rbf_block(table: Array, members: Array, gamma: float) -> LazyBlock | Array:
    if table.shape[1] <= _MOST_LAZY_COLUMNS:
        return LazyBlock(table, members, gamma)
    block = np.empty((*members.shape, members.shape[1]))
    for matrix, own in zip(block, members, strict=True):
        _filled(matrix, table[own], gamma)
    return block


def sums(
    target_table: Array,
    source_table: Array,
    function: KernelFunction,
    memo: Memo,
    targets: Array,
    sources: Array,
    counts: Array,
    weights: Array,
    lookup: tuple[Array, ...] | None,
) -> Array:
    found = np.empty(targets.shape)
    for p, count in enumerate(np.maximum(counts, 1)):
        small = SmallTable(source_table[sources[p, :count]])

        def add_up(tile: tuple[int, int], p: int = p, small: SmallTable = small) -> None:
            values = _to_values(small.squares(target_table[targets[p, slice(*tile)]]), function.gamma)
            found[p, slice(*tile)] = np.einsum("ij,j->i", values[:, : small.n], weights[p, : small.n])

        parallel_map(add_up, small.tiles(targets.shape[1]))
    return found
