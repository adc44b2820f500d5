"""Order rows into compact tiles, by cutting them in two again and again."""

from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.kernels._numba.jit import inline, inline_sum, kernel
from gpudm.kernels._numba.panels import QUAD

# Past this many columns a cut along one of them parts groups badly, unless the column is a flag.
WIDE = 16
_SAMPLE_ROWS = 48
_TASK_ROWS = 1 << 16
_TASK_CELLS = 1 << 20
_TWO_MEANS_ROUNDS = 3
# A cut at the mean explains 64% of a normal column's variance, 75% of a uniform one's, all of a flag's.
_CLEAN_CUT = 0.9


class TreeNodes(NamedTuple):
    """Node i holds order[start[i] : stop[i]]. Its children are child[i] and the next; 0 marks a leaf."""

    order: Array
    start: Array
    stop: Array
    child: Array


@inline
def _widest_column(points: Array, sample: Array, moments: Array) -> tuple[int, float]:
    """The column of most variance, and its mean; -1 if the sample's rows are equal."""
    d = points.shape[1]
    anchor = np.uint64(sample[0])
    for feature in range(d):
        moments[0, feature] = moments[1, feature] = 0.0
    for row in sample:
        for feature in range(d):
            offset = np.float64(points[np.uint64(row), feature] - points[anchor, feature])
            moments[0, feature] += offset
            moments[1, feature] += offset * offset
    column, widest = -1, 0.0
    for feature in range(d):
        variance = moments[1, feature] - moments[0, feature] ** 2 / len(sample)
        if variance > widest:
            column, widest = feature, variance
    return column, points[anchor, column] + moments[0, column] / len(sample)


@inline
def _is_clean(points: Array, sample: Array, column: int, mean: float) -> bool:
    squares = excess = 0.0
    above = 0
    for row in sample:
        offset = points[row, column] - mean
        squares += offset * offset
        excess += max(offset, 0.0)
        above += offset > 0
    return excess * excess * len(sample) >= _CLEAN_CUT * squares * above * (len(sample) - above)


@inline_sum
def _projection(points: Array, row: int, direction: Array) -> float:
    along = direction[0] * points[np.uint64(row), 0]
    for feature in range(1, points.shape[1]):
        along += direction[np.uint64(feature)] * points[np.uint64(row), np.uint64(feature)]
    return float(along)


@inline
def _two_means(points: Array, sample: Array, direction: Array, cut: float, sums: Array) -> float:
    """Turn the cut `projection <= cut` toward the plane halfway between its two sides' means."""
    d = points.shape[1]
    for _ in range(_TWO_MEANS_ROUNDS):
        for feature in range(d):
            sums[0, feature] = sums[1, feature] = 0.0
        above = 0
        for row in sample:
            side = np.uint64(_projection(points, row, direction) > cut)
            above += int(side > 0)
            for feature in range(d):
                sums[side, feature] += points[np.uint64(row), feature]
        if not 0 < above < len(sample):
            break
        cut = 0.0
        for feature in range(d):
            low, high = sums[0, feature] / (len(sample) - above), sums[1, feature] / above
            direction[feature] = high - low
            cut += direction[feature] * (high + low) / 2
    return cut


@inline
def _partition(points: Array, rows: Array, moments: Array, direction: Array) -> int:
    """Move one side's rows to the front, and return their number."""
    sample = rows[:: 1 + len(rows) // _SAMPLE_ROWS]
    column, cut = _widest_column(points, sample, moments)
    if column < 0:
        sample = rows[::1]
        column, cut = _widest_column(points, sample, moments)
    if column < 0:
        return 0
    slanted = points.shape[1] > WIDE and not _is_clean(points, sample, column, cut)
    if slanted:
        for feature in range(points.shape[1]):
            direction[feature] = feature == column
        cut = _two_means(points, rows[:: 1 + len(rows) // (4 * _SAMPLE_ROWS)], direction, cut, moments)
    middle = 0
    for position in range(len(rows)):
        row = rows[position]
        rows[position] = rows[np.uint64(middle)]
        rows[np.uint64(middle)] = row
        along = _projection(points, row, direction) if slanted else points[np.uint64(row), np.uint64(column)]
        middle += along <= cut
    return middle


@kernel
def _split(points: Array, leaf_rows: int, splits: TreeNodes, node: int, end: int, count: int) -> int:
    """Cut the nodes from `node` up to `end`, numbering children from `count`. Returns the next number."""
    order, start, stop, child = splits
    moments, direction = np.empty((2, points.shape[1])), np.empty(points.shape[1], points.dtype)
    while node < min(end, count):
        first, last = start[node], stop[node]
        child[node] = 0
        if last - first > leaf_rows:
            middle = first + _partition(points, order[first:last], moments, direction)
            if not first < middle < last:
                middle = (first + last) // 2
            # No sliver may be cut off: it would make a leaf too small to repay its box.
            middle = min(max(middle, first + QUAD), last - QUAD)
            child[node] = count
            start[count], stop[count], start[count + 1], stop[count + 1] = first, middle, middle, last
            count += 2
        node += 1
    return count


def split_rows(points: Array, leaf_rows: int) -> TreeNodes:
    n, task_rows = len(points), min(_TASK_ROWS, 1 + _TASK_CELLS // points.shape[1])
    splits = TreeNodes(np.arange(n), *np.empty((3, 2 * (n // QUAD) + 1), np.int64))
    splits.start[0], splits.stop[0] = 0, n
    first, count = 0, 1
    while first < count:  # level by level, for as long as a level is worth sharing out
        sizes = splits.stop[first:count] - splits.start[first:count]
        sizes[sizes <= leaf_rows] = 0
        if sizes.sum() < 2 * task_rows:
            count = _split(points, leaf_rows, splits, first, len(splits.child), count)
            break
        ends = np.flatnonzero(np.diff(np.cumsum(sizes) // task_rows, prepend=0)) + 1
        edges = np.union1d(ends, [0, len(sizes)])
        numbers = count + 2 * np.concatenate([[0], np.cumsum(sizes > 0)])[edges]
        tasks = np.column_stack([first + edges[:-1], first + edges[1:], numbers[:-1]]).tolist()
        parallel_map(lambda task: _split(points, leaf_rows, splits, *task), tasks)
        first, count = count, int(numbers[-1])
    return TreeNodes(splits.order, splits.start[:count], splits.stop[:count], splits.child[:count])
