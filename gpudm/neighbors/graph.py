"""The k-nearest-neighbour graph that every neighbour method reads."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Self

from gpudm.backend.ops import arange, as_float64
from gpudm.backend.settings import set_within
from gpudm.core.parameters import Count, check_value
from gpudm.core.rows import Rows
from gpudm.core.sharing import Need, shared
from gpudm.core.sparse_tables import stays_sparse
from gpudm.errors import InputError
from gpudm.neighbors._precomputed import nearest_columns
from gpudm.neighbors.index import NeighborIndex, NeighborMetric, index_rows, metric_settings
from gpudm.neighbors.search import Neighbors

# Given an index, the rows, metric and p that it was made of, and k, it returns the index's `nearest_others`.
OwnSearch = Callable[[NeighborIndex, Rows, NeighborMetric, float, int], Neighbors]
_own_search: ContextVar[OwnSearch | None] = ContextVar("own_search", default=None)


def searching_with(search: OwnSearch) -> AbstractContextManager[None]:
    """How a cluster divides the search of the graphs that are built inside."""
    return set_within(_own_search, search)


def check_neighbor_count(k: int, n_rows: int) -> None:
    if k >= n_rows:
        remedy = f"Set n_neighbors to at most {n_rows - 1}." if n_rows > 1 else "Give more than 1 sample."
        raise InputError(
            f"n_neighbors is {k}, but a row has only {n_rows - 1} others among {n_rows}. {remedy}"
        )


class NeighborGraph(NeighborIndex):
    """The exact nearest neighbours of a table's rows. Equal rows share one node and are searched once.

    Nodes are numbered in order of first appearance, so without equal rows node i is row i.
    `row_neighbors` gives the lists row by row, with every copy counted.

    Attributes
    ----------
    distances, indices : (nodes, k) arrays
        Each node's nearest other nodes, nearest first and ties to the lower index. There are
        fewer than `n_neighbors` columns if there are not that many other nodes.
    """

    def __init__(
        self, X: Any, n_neighbors: int = 5, *, metric: NeighborMetric = "euclidean", p: float = 2
    ) -> None:
        check_value("n_neighbors", n_neighbors, Count)
        rows = index_rows(X, metric == "precomputed" or stays_sparse(X, metric))
        check_neighbor_count(n_neighbors, rows.shape[0])
        super().__init__(rows, metric, p)
        self.n_neighbors = int(n_neighbors)
        with self.place.activate():
            given = self._merge_duplicates(rows) if self.is_precomputed else None
            if not (k := min(self.n_neighbors, self.n_nodes - 1)):
                none = self.multiplicity[:, None][:, :0]
                lists = Neighbors(as_float64(none), none)
            elif given is not None:
                lists = nearest_columns(given, k, exclude_self=True)
            elif search := _own_search.get():
                lists = search(self, rows, metric, p, k)
            else:
                lists = self.nearest_others(k)
            self.indices, self.distances = lists.indices, lists.distances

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

    def without_lists(self) -> NeighborIndex:
        """All that new rows need. It shares this graph's arrays."""
        index = object.__new__(NeighborIndex)
        vars(index).update(vars(self))
        for name in ("n_neighbors", "distances", "indices"):
            delattr(index, name)
        return index

    def query(self, X: Any) -> Neighbors:
        """The nearest nodes of new rows. A new row that equals a node finds it, at distance 0."""
        return self.nearest_nodes(X, self.n_neighbors)

    def row_neighbors(self, X: Any = None) -> Neighbors:
        """(rows, n_neighbors) lists of row indices: for new rows, or else each row's nearest others."""
        with self.place.activate():
            if X is not None:
                return self.nearest_rows(X, self.n_neighbors)
            if not self.has_duplicates:
                return Neighbors(self.distances, self.indices)
            xp, k = self.place.xp, self.n_neighbors
            itself = arange(self.n_nodes, self.multiplicity)[:, None]
            zeros = xp.zeros_like(as_float64(itself))
            with_self = Neighbors(
                xp.concat([zeros, self.distances], axis=1), xp.concat([itself, self.indices], axis=1)
            )
            distances, indices = map(self.per_row, self._expand(with_self, k + 1))
            # Step over the row's own index, wherever among its duplicates that falls.
            is_self = indices == arange(indices.shape[0], indices)[:, None]
            past_self = xp.cumulative_sum(xp.astype(is_self[:, :k], xp.int64), axis=1) > 0
            return Neighbors(
                *(xp.where(past_self, both[:, 1:], both[:, :k]) for both in (distances, indices))
            )


def graph_need(n_neighbors: int, metric: NeighborMetric, p: float) -> Need:
    return Need("neighbour search", metric_settings(metric, p), n_neighbors)


def shared_graph(rows: Rows, n_neighbors: int, metric: NeighborMetric, p: float) -> NeighborGraph:
    """The graph of `rows`, cut from a larger one where work is being shared."""
    check_neighbor_count(n_neighbors, rows.shape[0])

    def search(k: int) -> NeighborGraph:
        return NeighborGraph(rows, min(k, rows.shape[0] - 1), metric=metric, p=p)

    return shared(graph_need(n_neighbors, metric, p), rows, search).truncated(n_neighbors)
