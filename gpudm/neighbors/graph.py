"""The k-nearest-neighbour graph that every neighbour method reads."""

import copy
import math
from functools import partial
from typing import Any, Self

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import arange, as_float64, gather, scatter
from gpudm.core.inputs import as_rows
from gpudm.core.parameters import Count, check_value
from gpudm.core.rows import ArrayRows, Rows
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.kernels.k_nearest import closest_first
from gpudm.neighbors.search import Neighbors, Search
from gpudm.proximity import Distance, DistanceName


def check_neighbor_count(k: int, n_rows: int) -> None:
    if k >= n_rows:
        remedy = f"Set n_neighbors to at most {n_rows - 1}." if n_rows > 1 else "Give more than 1 sample."
        raise InputError(
            f"n_neighbors is {k}, but a row has only {n_rows - 1} others among {n_rows}. {remedy}"
        )


class NeighborGraph:
    """The exact nearest neighbours of a table's rows. Equal rows share one node and are searched once.

    Nodes are numbered in order of first appearance, so without equal rows node i is row i.
    `row_neighbors` gives the lists row by row, with every copy counted.

    Attributes
    ----------
    distances, indices : (nodes, k) arrays
        Each node's nearest other nodes, nearest first and ties to the lower index. There are
        fewer than `n_neighbors` columns if there are not that many other nodes.
    copies : (nodes,) array
        How many rows each node stands for.
    node_of_row : (rows,) array
    """

    def __init__(
        self, X: Any, n_neighbors: int = 5, *, metric: DistanceName = "euclidean", p: float = 2
    ) -> None:
        check_value("n_neighbors", n_neighbors, Count)
        rows = as_rows(X)
        check_neighbor_count(n_neighbors, rows.shape[0])
        self.n_neighbors = int(n_neighbors)
        self.place = rows.place
        with self.place.activate():
            self._distance = Distance.fit(metric, p, rows)
            table = self._distance.embed(rows.whole())
            first_rows, self.node_of_row, self.copies = distinct_rows(table)
            # A copy in any case: a fitted model must not change when the caller's table does.
            self.nodes = gather(table, first_rows)
            self.n_features = rows.shape[1]
            nodes = ArrayRows(self.nodes)
            self._search = Search(nodes, self._distance.p)
            if k := min(self.n_neighbors, self.n_nodes - 1):
                distances, self.indices = self._search.nearest(nodes, k, exclude_self=True)
                self.distances = self._distance.restore(distances, self.nodes)
            else:
                self.distances, self.indices = as_float64(self.nodes[:, :0]), self.copies[:, None][:, :0]

    @property
    def n_nodes(self) -> int:
        return int(self.copies.shape[0])

    @property
    def has_copies(self) -> bool:
        return self.n_nodes < int(self.node_of_row.shape[0])

    def truncated(self, n_neighbors: int) -> Self:
        """The graph for a smaller k, without another search."""
        if not 1 <= n_neighbors <= self.n_neighbors:
            raise InputError(f"n_neighbors is {n_neighbors}. This graph can serve 1 to {self.n_neighbors}.")
        smaller = copy.copy(self)
        k = min(n_neighbors, self.indices.shape[1])
        smaller.n_neighbors, smaller.distances, smaller.indices = (
            n_neighbors,
            self.distances[:, :k],
            self.indices[:, :k],
        )
        return smaller

    def per_row(self, per_node: Array) -> Array:
        return gather(per_node, self.node_of_row) if self.has_copies else per_node

    def query(self, X: Any) -> Neighbors:
        """The nearest nodes of new rows. A new row that equals a node finds it, at distance 0."""
        with self.place.activate():
            rows = as_rows(X, self.place)
            if rows.shape[1] != self.n_features:
                raise InputError(
                    f"X has {rows.shape[1]} columns, but the graph was built on {self.n_features}."
                )
            embedded = rows.transformed(self._distance.embed)
            distances, indices = self._search.nearest(embedded, min(self.n_neighbors, self.n_nodes))
            if not bool(self.place.xp.all(distances[:, -1] < math.inf)):
                raise InputError(
                    "A row of X is too far from the fitted rows to measure in float64. Check its units."
                )
            return Neighbors(self._distance.restore(distances, embedded.whole()), indices)

    def row_neighbors(self, X: Any = None) -> Neighbors:
        """(rows, n_neighbors) lists of row indices: for new rows, or else each row's nearest others."""
        with self.place.activate():
            if X is not None:
                return self._expand(self.query(X), self.n_neighbors) if self.has_copies else self.query(X)
            if not self.has_copies:
                return Neighbors(self.distances, self.indices)
            xp, k = self.place.xp, self.n_neighbors
            itself = arange(self.n_nodes, self.copies)[:, None]
            zeros = xp.zeros_like(as_float64(itself))
            with_self = Neighbors(
                xp.concat([zeros, self.distances], axis=1), xp.concat([itself, self.indices], axis=1)
            )
            distances, indices = map(self.per_row, self._expand(with_self, k + 1))
            # Step over the row's own index, wherever among its copies that falls.
            is_self = indices == arange(indices.shape[0], indices)[:, None]
            past_self = xp.cumulative_sum(xp.astype(is_self[:, :k], xp.int64), axis=1) > 0
            return Neighbors(
                *(xp.where(past_self, both[:, 1:], both[:, :k]) for both in (distances, indices))
            )

    def _expand(self, nodes: Neighbors, k: int) -> Neighbors:
        """Lists of nodes as lists of their first k rows."""
        xp = self.place.xp
        members = xp.argsort(self.node_of_row, stable=True)
        starts = xp.cumulative_sum(self.copies) - self.copies

        def expand(distances: Array, indices: Array, depth: int) -> Array:
            ranks = arange(depth, indices)
            exists = ranks < gather(self.copies, indices)[:, :, None]
            rows = gather(members, gather(starts, indices)[:, :, None] + xp.where(exists, ranks, 0))
            flat = (indices.shape[0], -1)
            spread = xp.reshape(xp.where(exists, distances[:, :, None], math.inf), flat)
            distances, rows = closest_first(spread, xp.reshape(rows, flat), k)
            return xp.stack([distances, as_float64(rows)], axis=1)

        # Lists are grouped by how many copies they could need, so that a few busy nodes cost no others time.
        deepest = xp.clip(xp.max(gather(self.copies, nodes.indices), axis=1), max=k)
        both = xp.empty((deepest.shape[0], 2, k), dtype=xp.float64, device=deepest.device)
        shallower = 0
        while shallower < k:
            depth = min(max(1, 4 * shallower), k)
            chosen = xp.nonzero((deepest > shallower) & (deepest <= depth))[0]
            if chosen.shape[0]:
                lists = (gather(part, chosen) for part in nodes)
                tile = partial(expand, depth=depth)
                both = scatter(both, chosen, map_tiles(tile, *lists, bytes_per_row=8 * k * depth))
            shallower = depth
        return Neighbors(both[:, 0, :], xp.astype(both[:, 1, :], xp.int64))


def graph_need(n_neighbors: int, metric: DistanceName, p: float) -> Need:
    return Need("neighbour search", (metric, p) if metric == "minkowski" else (metric,), n_neighbors)


def shared_graph(rows: Rows, n_neighbors: int, metric: DistanceName, p: float) -> NeighborGraph:
    """The graph of `rows`, cut from a larger one where work is being shared."""
    check_neighbor_count(n_neighbors, rows.shape[0])

    def search(k: int) -> NeighborGraph:
        return NeighborGraph(rows, min(k, rows.shape[0] - 1), metric=metric, p=p)

    return shared(graph_need(n_neighbors, metric, p), rows, search).truncated(n_neighbors)
