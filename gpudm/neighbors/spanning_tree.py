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
from gpudm.backend.ops import arange
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.union_find import find, unite
from gpudm.kernels.k_nearest import NearestIndex
from gpudm.kernels.nearest_partner import PartnerIndex
from gpudm.neighbors.search import Neighbors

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
def _best_edges(lists: Neighbors, groups: Array, known: _Known, best: Array, source: Array) -> None:
    """Each group's shortest known edge, and the row that it leaves from."""
    partner, floor, cursor = known
    for row in range(len(groups)):
        group = groups[row]
        while partner[row] < 0 or groups[partner[row]] == group:
            if cursor[row] == lists.indices.shape[1]:
                partner[row] = -1
                break
            partner[row], floor[row] = lists.indices[row, cursor[row]], lists.distances[row, cursor[row]]
            cursor[row] += 1
        if partner[row] >= 0 and floor[row] < best[group]:
            best[group], source[group] = floor[row], row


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


def connect(groups: Array, search: PartnerSearch, lists: Neighbors | None = None) -> Edges:
    """The edges of least total length that connect `groups`, which are numbered from 0; shortest first.

    `lists` of each row's nearest others, on the host, spare most searches.
    """
    n, count, groups = len(groups), int(groups.max()) + 1, groups.astype(np.int64)
    lists = lists or Neighbors(np.empty((n, 0)), np.empty((n, 0), np.int64))
    known = _Known(np.full(n, -1), np.zeros(n), np.zeros(n, np.int64))
    rounds = [Edges(groups[:0], groups[:0], np.empty(0))]
    while count > 1:
        best, source = np.full(count, math.inf), np.full(count, -1)
        _best_edges(lists, groups, known, best, source)
        # Any one group can wait for the others to find it, and the largest has most to search.
        largest = np.argmax(np.bincount(groups))
        best[largest] = -math.inf
        for scouting in (True, False):
            limits = best[groups]
            if scouting:  # one row finds a limit for the rest of a group that has none
                unlimited = np.flatnonzero(limits == math.inf)
                asking = unlimited[np.unique(groups[unlimited], return_index=True)[1]]
            else:
                asking = np.flatnonzero((known.floor < limits) & (known.partner < 0))
            if len(asking):
                known.floor[asking], known.partner[asking] = search(asking, groups, limits[asking])
                _best_edges(lists, groups, known, best, source)
        first = np.delete(source, largest)
        kept = np.empty(len(first), bool)
        count = _join(groups, first, known.partner[first], kept, np.empty(count, np.int64))
        rounds.append(Edges(first[kept], known.partner[first[kept]], known.floor[first[kept]]))
    return Edges(*map(np.concatenate, zip(*rounds, strict=True))).shortest_first()


def spanning_tree(table: Array, p: float = 2.0) -> Edges:
    """The minimum spanning tree of a table's rows under the Minkowski p-norm, shortest edge first.

    Many equal rows slow it: pass `NeighborIndex.nodes`.
    """
    n, lists = table.shape[0], None
    if k := min(n - 1, _LISTED):
        found = NearestIndex(table, p).search(table, k, own=arange(n, table))
        lists = Neighbors(*(np.ascontiguousarray(to_host(part)) for part in found))
    return connect(np.arange(n), PartnerIndex(table, p).search, lists)
