"""DIANA's splitting, in Numba.

A row carries its summed distance to its own cluster and its farthest fellow from one split to the
next, so a split reads only the rows that move: peeling off one outlier costs one row, not a square.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.progress import Progress
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import read_only
from gpudm.neighbors.spanning_tree import Edges

# Sums are kept by subtraction, and taken afresh once they have shrunk by this much.
_MOST_SHRINKAGE = 2.0**-12
# Mean distances within this share of each other are tied, whatever order their sums were taken in.
_TIE = 2.0**-36
_CELLS_PER_CALL = 1 << 27


class _State(NamedTuple):
    order: Array  # every cluster is a run of this, ascending
    pending: Array  # a stack of (start, stop)
    # By row:
    cluster: Array  # the start of its run
    inside: Array  # summed distance to its own side
    outside: Array  # and to the splinter
    fresh: Array  # `inside` when last summed
    reach: Array  # at least its greatest distance in the cluster
    farthest: Array  # the fellow at that distance


@inline
def _measure(matrix: Array, row: int, members: Array, state: _State) -> None:
    distances, total, reach, farthest = matrix[row], 0.0, 0.0, row
    for member in members:
        distance = distances[np.uint64(member)]
        total += distance
        if distance > reach:
            reach, farthest = distance, member
    state.inside[row] = state.fresh[row] = total
    state.reach[row], state.farthest[row] = reach, farthest


@inline
def _diameter(matrix: Array, members: Array, state: _State) -> float:
    widest = 0.0
    for row in members:
        if state.inside[row] < _MOST_SHRINKAGE * state.fresh[row]:
            _measure(matrix, row, members, state)
        if state.cluster[state.farthest[row]] == state.cluster[row]:
            widest = max(widest, state.reach[row])
    for row in members:
        if state.reach[row] > widest:
            _measure(matrix, row, members, state)
            widest = max(widest, state.reach[row])
    return widest


@inline
def _splinter(matrix: Array, members: Array, state: _State, moved: Array) -> int:
    """Mark the splinter's rows in `moved`, by position; returns their number."""
    inside, outside, size = state.inside, state.outside, len(members)
    chosen, best = 0, -1.0
    for at in range(size):
        moved[at], outside[members[at]] = False, 0.0
        if inside[members[at]] > best * (1 + _TIE):
            chosen, best = at, inside[members[at]]
    count = 0
    while chosen >= 0:
        moved[chosen], count = True, count + 1
        distances, chosen, best = matrix[members[chosen]], -1, 0.0
        per_fellow, per_splinter = 1 / max(size - count - 1, 1), 1 / count
        for at in range(size):
            row = np.uint64(members[at])
            inside[row] -= distances[row]
            outside[row] += distances[row]
            away = outside[row] * per_splinter
            gain = inside[row] * per_fellow - away
            if (gain > best + _TIE * away) & (not moved[at]):
                chosen, best = at, gain
        if size - count == 1:
            break
    return count


@kernel
def _divide(matrix: Array, state: _State, edges: Edges, done: int, depth: int) -> tuple[int, int]:
    """Split for a while. The edges fill from the back, so that parts come before their whole."""
    n, cells = len(matrix), 0
    moved, sorting = np.empty(n, np.bool_), np.empty(n, np.int64)
    while depth and cells < _CELLS_PER_CALL:
        depth -= 1
        start, stop = state.pending[depth, 0], state.pending[depth, 1]
        members = state.order[start:stop]
        diameter = _diameter(matrix, members, state)
        count = _splinter(matrix, members, state, moved)
        front, back = 0, count
        for at in range(len(members)):
            row = members[at]
            if moved[at]:
                state.inside[row], sorting[front], front = state.outside[row], row, front + 1
            else:
                state.cluster[row], sorting[back], back = start + count, row, back + 1
        for at in range(len(members)):
            members[at] = sorting[at]
        done, cells = done + 1, cells + count * len(members)
        edge = n - 1 - done
        edges.first[edge], edges.second[edge], edges.length[edge] = members[0], members[count], diameter
        for first, last in ((start + count, stop), (start, start + count)):
            if last - first > 1:
                state.pending[depth, 0], state.pending[depth, 1], depth = first, last, depth + 1
    return done, depth


def divide(matrix: Array) -> Edges:
    """Every split of a host matrix, as merges in order."""
    n = len(matrix)
    cluster, farthest = np.zeros((2, n), np.int64)
    inside, outside, reach = np.zeros((3, n))
    pending = np.tile([0, n], (n, 1))
    state = _State(np.arange(n), pending, cluster, inside, outside, np.full(n, math.inf), reach, farthest)
    edges = Edges(np.empty(n - 1, np.int64), np.empty(n - 1, np.int64), np.empty(n - 1))
    done, depth = 0, int(n > 1)
    with Progress(n - 1, "split", may_end_early=True) as progress:  # the first cost most
        while depth:
            done, depth = _divide(read_only(matrix), state, edges, done, depth)
            progress.advance(done - progress.done)
    return edges.shortest_first()
