"""OPTICS's ordering of a table, in memory linear in n."""

import math
from importlib import import_module
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import gather, smallest
from gpudm.backend.threads import spans
from gpudm.core.rows import ArrayRows
from gpudm.neighbors.index import NeighborIndex
from gpudm.neighbors.radius import kernel_radius
from gpudm.proximity import Distance, Space

_LEAST_BLOCK = 1 << 22  # neighbours held at once, while core distances are found


class Ordering(NamedTuple):
    """Host arrays, by row except for `order`. A distance beyond max_eps is infinite."""

    order: Array
    core: Array
    reach: Array
    predecessor: Array


def order_rows(space: Space, min_samples: int, max_eps: float) -> Ordering:
    """Always take the waiting row of least reachability next, ties to the lower index."""
    if space.distance and space.distance.p in (1, 2, math.inf) and space.kernel.is_compiled:
        return _through_tree(space, space.distance, min_samples, max_eps)
    xp = space.place.xp
    core = np.concatenate(
        [
            to_host(xp.max(xp.take_along_axis(tile, smallest(tile, min_samples), axis=1), axis=1))
            for _, tile in space.tiles()
        ]
    )
    core[core > max_eps] = math.inf
    order, reach, predecessor = np.empty(space.n, np.int64), np.empty(space.n), np.full(space.n, -1)
    waiting, best = np.ones(space.n, bool), np.full(space.n, math.inf)
    # A matrix that is one tile is read once, where single rows would each wait for a GPU.
    whole = to_host(space.tile()) if tile_rows(space.place, 8 * space.n) >= space.n else None
    for step in range(space.n):
        row = int(best.argmin())
        order[step] = row = row if waiting[row] else int(waiting.argmax())
        reach[row], best[row], waiting[row] = best[row], math.inf, False
        if core[row] < math.inf:
            distances = to_host(space.tile(slice(row, row + 1)))[0] if whole is None else whole[row]
            offers = np.maximum(distances, core[row])
            better = np.flatnonzero((offers < best) & waiting & (offers <= max_eps))
            best[better], predecessor[better] = offers[better], row
    return Ordering(order, core, reach, predecessor)


def _through_tree(space: Space, distance: Distance, min_samples: int, max_eps: float) -> Ordering:
    points, radius = to_host(space.points), kernel_radius(distance, max_eps)
    core = to_host(_core_distances(space, distance.p, min_samples))
    core = np.where(core <= radius, core, math.inf)
    walk = import_module("gpudm.cluster.density._optics_walk").reach_order
    order, reach, predecessor = walk(points, core, radius, distance.p)
    core, reach = distance.restore(np.stack([core, reach], axis=1), points).T.copy()
    return Ordering(order, core, reach, predecessor)


def _core_distances(space: Space, p: float, min_samples: int) -> Array:
    xp, rows = space.place.xp, ArrayRows(space.points)
    index = NeighborIndex(rows, "chebyshev", 2) if p == math.inf else NeighborIndex(rows, "minkowski", p)

    def of_block(first: int, last: int) -> Array:
        distances, nodes = index.nearest_nodes(index.nodes[first:last, :], min_samples)
        if not index.has_duplicates:
            return xp.asarray(distances[:, -1], copy=True)
        enough = xp.cumulative_sum(gather(index.multiplicity, nodes), axis=1) >= min_samples
        return xp.min(xp.where(enough, distances, math.inf), axis=1)

    block = tile_rows(space.place, 16 * min_samples, at_least=_LEAST_BLOCK // min_samples)
    return index.per_row(xp.concat([of_block(*span) for span in spans(index.n_nodes, block)]))
