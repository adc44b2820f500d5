"""Graph bisection: a small cut into two connected sides, each of a quarter of the nodes if possible.

The least such cut is NP-hard to find. As in METIS, the graph is coarsened along heavy edges, cut, and
the cut refined at every level by Fiduccia and Mattheyses's moves.
"""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.kernels._numba.jit import kernel

_ATTEMPTS = 4
_SEEDS = 6
_COARSEST = 48
_PATIENCE = 60  # moves that a pass goes on without a better cut


class _Graph(NamedTuple):
    starts: Array
    ends: Array
    weights: Array
    sizes: Array


@kernel
def _coarsen(graph: _Graph, order: Array, largest: int, group: Array, coarse: _Graph) -> int:
    """Pair each node, in `order`, with the free neighbour that it is most tied to. Returns the groups."""
    starts, ends, weights, sizes = graph
    pairs, count = np.empty((len(order), 2), np.int64), 0
    for node in order:
        if group[node] < 0:
            mate, heaviest = node, 0.0
            for edge in range(starts[node], starts[node + 1]):
                other = ends[edge]
                tie = weights[edge] / sizes[other]
                if (group[other] < 0) & (tie > heaviest) & (sizes[node] + sizes[other] <= largest):
                    mate, heaviest = other, tie
            group[node] = group[mate] = count
            pairs[count, 0], pairs[count, 1], count = node, mate, count + 1
    position, filled = np.empty(count, np.int64), 0
    position[:] = -1
    for own in range(count):
        coarse.starts[own], coarse.sizes[own] = filled, 0
        for member in range(1 + (pairs[own, 0] != pairs[own, 1])):
            node = pairs[own, member]
            coarse.sizes[own] += sizes[node]
            for edge in range(starts[node], starts[node + 1]):
                other = group[ends[edge]]
                if other != own:
                    if position[other] < coarse.starts[own]:
                        position[other], coarse.ends[filled], coarse.weights[filled] = filled, other, 0.0
                        filled += 1
                    coarse.weights[position[other]] += weights[edge]
    coarse.starts[count] = filled
    return count


@kernel
def _refine(graph: _Graph, side: Array, least: int, patience: int) -> tuple[int, float]:
    """Move nodes across while that helps. Returns how far the smaller side is short of `least`, and the cut.

    From a side of one node this grows a region.
    """
    starts, ends, weights, sizes = graph
    n = len(side)
    gain, locked, moves = np.empty(n), np.empty(n, np.bool_), np.empty(n, np.int64)
    while True:
        queue, cut, held, total = [(0.0, 0) for _ in range(0)], 0.0, 0, 0
        for node in range(n):
            across = within = 0.0
            for edge in range(starts[node], starts[node + 1]):
                crosses = side[ends[edge]] != side[node]
                across, within = across + weights[edge] * crosses, within + weights[edge] * (not crosses)
            gain[node], locked[node], cut = across - within, False, cut + across / 2
            held, total = held + sizes[node] * side[node], total + sizes[node]
            if across:
                heapq.heappush(queue, (-gain[node], node))
        short = best_short = max(0, least - min(held, total - held))
        best_cut, made, kept = cut, 0, 0
        while queue and made - kept < patience:
            loss, node = heapq.heappop(queue)
            after = held - sizes[node] if side[node] else held + sizes[node]
            then_short = max(0, least - min(after, total - after))
            # One step out of balance lets two nodes trade places.
            if locked[node] or loss != -gain[node] or 0 < short < then_short:
                continue
            side[node], locked[node], moves[made] = not side[node], True, node
            held, short, cut, made = after, then_short, cut + loss, made + 1
            for edge in range(starts[node], starts[node + 1]):
                other = ends[edge]
                gain[other] += 2 * weights[edge] if side[other] != side[node] else -2 * weights[edge]
                if not locked[other]:
                    heapq.heappush(queue, (-gain[other], other))
            if short < best_short or (short == best_short and cut < best_cut * (1 - 1e-9)):
                best_short, best_cut, kept = short, cut, made
        for move in range(kept, made):
            side[moves[move]] = not side[moves[move]]
        if not kept:
            return best_short, best_cut


@kernel
def _mend(graph: _Graph, side: Array) -> bool:
    """Leave each side only its largest connected piece. Returns whether any node moved."""
    n, moved = len(side), False
    piece, stack = np.empty(n, np.int64), np.empty(n, np.int64)
    for own in (True, False):
        piece[:] = -1
        largest, most = -1, 0
        for first in range(n):
            if side[first] == own and piece[first] < 0:
                piece[first], stack[0], depth, size = first, first, 1, 0
                while depth:
                    node, depth = stack[depth - 1], depth - 1
                    size += graph.sizes[node]
                    for other in graph.ends[graph.starts[node] : graph.starts[node + 1]]:
                        if side[other] == own and piece[other] < 0:
                            piece[other], stack[depth], depth = first, other, depth + 1
                if size > most:
                    largest, most = first, size
        for node in range(n):
            if side[node] == own and piece[node] != largest:
                side[node], moved = not own, True
    return moved


def _improve(graph: _Graph, side: Array, least: int) -> tuple[int, float]:
    """`_refine`, to connected sides. Else a side could make up its quarter with far-off scraps."""
    quality = _refine(graph, side, least, _PATIENCE)
    for patience in (_PATIENCE, 0):
        if not _mend(graph, side):
            break
        quality = _refine(graph, side, least, patience)
    return quality[0], quality[1]


def _attempt(graph: _Graph, seed: int) -> tuple[tuple[int, float], Array]:
    generator, total = np.random.default_rng(seed), len(graph.sizes)
    least, finer = math.ceil(total / 4), []
    while (n := len(graph.sizes)) > _COARSEST:
        group, coarse = np.full(n, -1), _Graph(*map(np.empty_like, graph))
        count = _coarsen(graph, generator.permutation(n), total // 16, group, coarse)
        if count > 0.95 * n:
            break
        finer.append((graph, group))
        edges = coarse.starts[count]
        graph = _Graph(
            coarse.starts[: count + 1], coarse.ends[:edges], coarse.weights[:edges], coarse.sizes[:count]
        )
    sides = np.arange(n) == generator.permutation(n)[:_SEEDS, None]
    quality, side = min(((_improve(graph, side, least), side) for side in sides), key=lambda each: each[0])
    for graph, group in reversed(finer):
        side = side[group]
        quality = _improve(graph, side, least)
    return quality, side


def bisect(matrix: Any) -> Array:
    """A mask of one side, for the symmetric CSR weights of a connected graph of two nodes or more."""
    starts, ends = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    graph = _Graph(starts, ends, matrix.data, np.ones(matrix.shape[0], np.int64))
    return min(parallel_map(lambda seed: _attempt(graph, seed), range(_ATTEMPTS)), key=lambda each: each[0])[
        1
    ]
