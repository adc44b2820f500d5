"""Each cell as the rank of its value in its column. A split on ranks is the exact split on values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import kernel

_RUN = 512
_TASK_CELLS = 1 << 16
_SEARCHED_VALUES = 1 << 15  # beyond, a binary search leaves the cache and sorting is quicker


class Ranked(NamedTuple):
    ranks: Array  # (d, n) uint16 or uint32. A missing cell ranks after all of its column's values.
    values: Array  # float64: each column's distinct values, ascending
    starts: Array  # (d + 1,) int64, into `values`
    n_missing: Array  # (d,) int64
    kinds: Array  # (d,) int8: the kind of node that tests the column; LEAF if none may
    n_levels: Array  # (d,) int64


@kernel
def _search(cells: Array, values: Array, ranks: Array) -> None:
    """Binary searches, a run of cells in step. NaN is below nothing, so it finds the last of `values`."""
    for start in range(0, len(cells), _RUN):
        run, found, left = cells[start : start + _RUN], ranks[start : start + _RUN], len(values)
        for at in range(len(run)):
            found[at] = 0
        while left > 1:
            half = left >> 1
            further = values[half:]
            for at in range(len(run)):
                found[at] += half * (not run[at] < further[found[at]])
            left -= half


def _rank(cells: Array, is_coded: bool) -> tuple[Array, Array, int]:
    if is_coded:
        cells = np.where(cells < 0, np.nan, cells)
    ordered = np.sort(cells)
    known = int(np.searchsorted(ordered, cells.dtype.type(np.nan)))
    is_first = np.ones(known, bool)
    np.not_equal(ordered[1:known], ordered[:known][:-1], out=is_first[1:])
    values, ranks = ordered[:known][is_first].astype(np.float64), np.empty(len(cells), np.uint32)
    if len(values) <= _SEARCHED_VALUES:
        bounds = np.append(values, np.inf) if known < len(cells) else values
        _search(cells.astype(np.float64, copy=False), bounds, ranks)
    else:
        # NumPy's vector argsort gives way to a slow one if it meets NaN.
        order = np.argsort(np.where(np.isnan(cells), np.inf, cells) if known < len(cells) else cells)
        ranks[order[:known]], ranks[order[known:]] = np.cumsum(is_first) - 1, len(values)
    return values, ranks.astype(np.uint16) if len(values) < 1 << 16 else ranks, len(cells) - known


def ranked(table: Array, kinds: Sequence[int], n_levels: Sequence[int]) -> Ranked:
    """Of a host table. In a column with levels, an unseen value counts as missing."""
    n, d = table.shape

    def rank_some(task: tuple[int, int]) -> list[tuple[Array, Array, int]]:
        return [_rank(np.ascontiguousarray(table[:, at]), n_levels[at] > 0) for at in range(*task)]

    parts = parallel_map(rank_some, spans(d, max(1, _TASK_CELLS // n)))
    values, ranks, n_missing = zip(*(column for part in parts for column in part), strict=True)
    return Ranked(
        np.stack(ranks),
        np.concatenate(values),
        np.cumsum([0, *map(len, values)], dtype=np.int64),
        np.array(n_missing, np.int64),
        np.array(kinds, np.int8),
        np.array(n_levels, np.int64),
    )
