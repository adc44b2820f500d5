"""The minimum spanning tree, by Borůvka's rounds, in memory linear in the rows.

In each round every group takes its shortest edge to another. A row's nearest outsider only ever gets
further away, so its last distance is a floor, and only rows that could still beat their group's best
edge are searched again.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.ops import arange
from gpudm.backend.threads import spans
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.union_find import find, unite
from gpudm.kernels.k_nearest import NearestIndex
from gpudm.kernels.nearest_partner import PartnerIndex
from gpudm.neighbors.search import Neighbors
from gpudm.proximity import Space

_LISTED = 10

PartnerSearch: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]
"""As `PartnerIndex.search`: from the asking rows, all rows' groups and the limits."""


class Edges(NamedTuple):
    """Host arrays."""

    first: Array
    second: Array
    length: Array

    def shortest_first(self) -> "Edges":
        """Equal edges keep their order."""
        order = np.argsort(self.length)
        if not np.all(np.diff(self.length[order])):  # a stable sort takes several times as long
            order = np.argsort(self.length, kind="stable")
        return Edges(self.first[order], self.second[order], self.length[order])


class _Known(NamedTuple):
    partner: Array  # a row's nearest outsider, or -1
    floor: Array  # the distance to it, or else a lower bound
    cursor: Array  # how much of its list of neighbours is spent


@kernel
def _best_edges(lists: Neighbors, cores: Array, groups: Array, known: _Known, best: Edges) -> None:
    """Each group's shortest known edge."""
    (partner, floor, cursor), (distances, indices), k = known, lists, lists.indices.shape[1]
    for row in range(len(groups)):
        group, other, length = groups[row], partner[row], floor[row]
        if other < 0 or groups[other] == group:
            while cursor[row] < k and groups[indices[row, cursor[row]]] == group:
                cursor[row] += 1
            other, length = -1, math.inf
            for rank in range(cursor[row], k):
                listed, at_least = indices[row, rank], max(distances[row, rank], cores[row])
                if at_least >= length:
                    break
                if groups[listed] != group and max(at_least, cores[listed]) < length:
                    other, length = listed, max(at_least, cores[listed])
            unlisted = max(floor[row], cores[row], distances[row, k - 1] if k else 0.0)
            partner[row], floor[row] = (other, length) if length <= unlisted else (-1, unlisted)
        if length < best.length[group]:
            best.first[group], best.second[group], best.length[group] = row, other, length


@kernel
def _join(groups: Array, first: Array, second: Array, kept: Array, names: Array) -> int:
    """Unite the edges' groups and number them anew. An edge that closes a ring of ties is not kept."""
    parent = np.arange(len(names))
    for edge in range(len(first)):
        kept[edge] = unite(parent, groups[first[edge]], groups[second[edge]])
    count = 0
    for group in range(len(names)):
        root = find(parent, group)
        names[group] = count if root == group else names[root]
        count += root == group
    for row in range(len(groups)):
        groups[row] = names[groups[row]]
    return count


def connect(
    groups: Array, search: PartnerSearch, lists: Neighbors | None = None, cores: Array | None = None
) -> Edges:
    """The edges of least total length that connect `groups`, which are numbered from 0; shortest first.

    `lists` of each row's nearest others, on the host, spare most searches. With `cores`, no edge is
    shorter than the core distance of either end, and `search` must measure so too.
    """
    n, count, groups = len(groups), int(groups.max()) + 1, groups.astype(np.int64)
    lists = lists or Neighbors(np.empty((n, 0)), np.empty((n, 0), np.int64))
    cores = np.zeros(n) if cores is None else cores
    known = _Known(np.full(n, -1), np.zeros(n), np.zeros(n, np.int64))
    rounds = [Edges(groups[:0], groups[:0], np.empty(0))]
    while count > 1:
        best = Edges(np.full(count, -1), np.full(count, -1), np.full(count, math.inf))
        _best_edges(lists, cores, groups, known, best)
        # Any one group can wait for the others to find it, and the largest has most to search.
        largest = np.argmax(np.bincount(groups))
        best.length[largest] = -math.inf
        for scouting in (True, False):
            limits = best.length[groups]
            if scouting:  # one row finds a limit for the rest of a group that has none
                unlimited = np.flatnonzero(limits == math.inf)
                asking = unlimited[np.unique(groups[unlimited], return_index=True)[1]]
            else:
                asking = np.flatnonzero((known.floor < limits) & (known.partner < 0))
            if len(asking):
                known.floor[asking], known.partner[asking] = search(asking, groups, limits[asking])
                _best_edges(lists, cores, groups, known, best)
        first, second, length = (np.delete(part, largest) for part in best)
        kept = np.empty(len(first), bool)
        count = _join(groups, first, second, kept, np.empty(count, np.int64))
        rounds.append(Edges(first[kept], second[kept], length[kept]))
    return Edges(*map(np.concatenate, zip(*rounds, strict=True))).shortest_first()


def search_tiles(
    space: Space, asking: Array, groups: Array, limits: Array, cores: Array | None = None
) -> tuple[Array, Array]:
    """`PartnerIndex.search` for any proximity, from whole tiles."""
    place, xp = space.place, space.place.xp
    all_groups, least = place.put(groups), None if cores is None else place.put(cores)

    def search(span: tuple[int, int]) -> tuple[Array, Array]:
        rows = asking[span[0] : span[1]]
        tile = space.tile(rows) if least is None else xp.maximum(space.tile(rows), least)
        tile = xp.where(place.put(groups[rows])[:, None] == all_groups, math.inf, tile)
        partners = xp.argmin(tile, axis=1, keepdims=True)
        return to_host(xp.take_along_axis(tile, partners, axis=1))[:, 0], to_host(partners)[:, 0]

    tiles = spans(len(asking), tile_rows(place, 8 * space.n, at_least=16))
    distances, partners = zip(*map_on(place, search, tiles), strict=True)
    return np.concatenate(distances), np.concatenate(partners)


def spanning_tree(table: Array, p: float = 2.0) -> Edges:
    """The minimum spanning tree of a table's rows under the Minkowski p-norm, shortest edge first.

    Many equal rows slow it: pass `NeighborIndex.nodes`.
    """
    n, lists = table.shape[0], None
    if k := min(n - 1, _LISTED):
        found = NearestIndex(table, p).search(table, k, own=arange(n, table))
        lists = Neighbors(*(np.ascontiguousarray(to_host(part)) for part in found))
    return connect(np.arange(n), PartnerIndex(table, p).search, lists)
