"""A table's distinct rows, ready for new rows to search."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from gpudm.backend import HOST, Array, Placement, placement_of, to_host
from gpudm.backend.memory import is_worth_spilling, map_on, map_tiles, spill_if_large, tile_rows
from gpudm.backend.ops import arange, as_float64, gather, scatter
from gpudm.backend.threads import spans
from gpudm.core import saved
from gpudm.core.inputs import as_rows, as_sparse_rows
from gpudm.core.rows import ArrayRows, Rows, SparseRows, part_of
from gpudm.core.streaming import MappedRows, StreamedRows
from gpudm.errors import InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.kernels.k_nearest import closest_first
from gpudm.neighbors._precomputed import lowest_duplicates, nearest_columns, to_nodes
from gpudm.neighbors.search import Neighbors, Search
from gpudm.proximity import Distance, DistanceName, Space
from gpudm.proximity.precomputed import check_not_negative, graph_of, rows_of

NeighborMetric: TypeAlias = Literal[DistanceName, "precomputed"]


def metric_settings(metric: NeighborMetric, p: float) -> tuple[str | float, ...]:
    """What two models must agree on to share a search."""
    return (metric, p) if metric == "minkowski" else (metric,)


def index_rows(X: Any, keeps_sparse: bool, place: Placement | None = None) -> Rows:
    return as_sparse_rows(X) if keeps_sparse and sparse.issparse(X) else as_rows(X, place)


@saved(
    "neighbor_index",
    cache="_memo",
    copies="multiplicity",
    distance="distance",
    n_features="n_features",
    node_of_row="node_of_row",
    nodes="nodes",
)
class NeighborIndex:
    """Equal rows share one node. Nodes are numbered in order of first appearance.

    Attributes
    ----------
    nodes : (nodes, columns) array
        The distinct rows, as `distance` embeds them. Those of a streamed table stay in a file on the host.
        Under precomputed distances, just their row numbers.
    multiplicity : (nodes,) array
        How many rows each node stands for.
    node_of_row : (rows,) array
    """

    def __init__(self, rows: Rows, metric: NeighborMetric, p: float) -> None:
        with rows.place.activate():
            self.distance = Distance(2.0) if metric == "precomputed" else Distance.fit(metric, p, rows)
            if metric == "precomputed":
                check_not_negative(rows.whole())
                self._set_nodes(np.arange(rows.shape[0]), rows.place)
            elif isinstance(rows, StreamedRows):
                embedded = rows.transformed(self.distance.embed).stored()
                first_rows, *per_row = map(spill_if_large, distinct_rows(embedded.table))
                self.node_of_row, self.multiplicity = map(rows.place.put, per_row)
                is_all = len(first_rows) == rows.shape[0]
                self.nodes = (embedded if is_all else embedded.subset(first_rows).stored()).table
            else:
                table = self.distance.embed(rows.whole())
                first_rows, self.node_of_row, self.multiplicity = distinct_rows(table)
                # A copy in any case: a fitted model must not change when the caller's table does.
                self.nodes = gather(table, first_rows)
        self.n_features = rows.shape[1]
        self._memo: dict[str, Search] = {}

    def _set_nodes(self, lowest_duplicate: Array, place: Placement) -> None:
        found = np.unique(lowest_duplicate, return_inverse=True, return_counts=True)
        self.nodes, self.node_of_row, self.multiplicity = map(place.put, found)

    def _merge_duplicates(self, rows: Rows) -> Array:
        """Join the rows at a precomputed distance of 0, and give the distances between the nodes."""
        space = Space.fit("precomputed", 2, rows)
        self._set_nodes(lowest_duplicates(space.points), rows.place)
        if not self.has_duplicates:
            return space.points
        if sparse.issparse(space.points):
            nodes = self.node_of_row[rows_of(space.points)], self.node_of_row[space.points.indices]
            return graph_of(*nodes, space.points.data, (self.n_nodes, self.n_nodes))
        return space.tile(self.nodes, self.nodes)

    @property
    def is_precomputed(self) -> bool:
        return bool(self.nodes.ndim == 1)

    def precomputed_to_nodes(self, block: Array) -> Array:
        """New rows' distances to the nodes, from those to the training rows."""
        check_not_negative(block)
        return to_nodes(block, self.nodes, self.node_of_row)

    @property
    def place(self) -> Placement:
        return placement_of(self.multiplicity)

    def _as_rows(self, nodes: Array) -> Rows:
        if sparse.issparse(nodes):
            return SparseRows(nodes)
        if placement_of(nodes) == HOST and (self.place != HOST or is_worth_spilling(self.nodes.nbytes)):
            return MappedRows(nodes, self.place)
        return ArrayRows(nodes)

    def _restored(self, distances: Array, embedded: Rows) -> Array:
        if self.distance.is_norm and self.distance.unit == 1:
            return distances
        return embedded.collect(lambda at, block: self.distance.restore(part_of(distances, at, block), block))

    @property
    def n_nodes(self) -> int:
        return int(self.multiplicity.shape[0])

    @property
    def n_rows(self) -> int:
        return int(self.node_of_row.shape[0])

    @property
    def has_duplicates(self) -> bool:
        return self.n_nodes < self.n_rows

    @property
    def _search(self) -> Search:
        if "search" not in self._memo:
            self._memo["search"] = Search(self._as_rows(self.nodes), self.distance.p)
        return self._memo["search"]

    def nearest_others(self, k: int, share: int = 0, n_shares: int = 1) -> Neighbors:
        """The nearest other nodes of each node, or of those in one of several equal shares."""
        start, stop = (self.n_nodes * at // n_shares for at in (share, share + 1))
        queries = self._as_rows(self.nodes if n_shares == 1 else self.nodes[start:stop, :])
        distances, indices = self._search.nearest(queries, k, exclude_self=True, start=start)
        return Neighbors(self._restored(distances, queries), indices)

    def per_row(self, per_node: Array) -> Array:
        return gather(per_node, self.node_of_row) if self.has_duplicates else per_node

    def embed_with_nodes(self, block: Array) -> tuple[Array, Array]:
        """New rows and the nodes, embedded so that the norm of every difference gives their distance."""
        xp = self.place.xp
        if self.distance.cosine and not self.distance.zero_column and not xp.all(xp.any(block != 0, axis=1)):
            widened = xp.concat([self.nodes, xp.zeros_like(self.nodes[:, :1])], axis=1)
            return replace(self.distance, zero_column=True).embed(block), widened
        return self.distance.embed(block), self.nodes

    def nearest_nodes(self, X: Any, k: int) -> Neighbors:
        """For new rows; all nodes, if there are under k. A row that equals a node finds it, at distance 0."""
        with self.place.activate():
            rows = index_rows(X, self.is_precomputed or sparse.issparse(self.nodes), self.place)
            if not self.is_precomputed and isinstance(rows, SparseRows) != sparse.issparse(self.nodes):
                table = to_host(rows.whole())
                rows = as_rows(table, self.place) if sparse.issparse(table) else as_sparse_rows(table)
            if rows.shape[1] != self.n_features:
                raise InputError(
                    f"X has {rows.shape[1]} columns, but the graph was built on {self.n_features}."
                )
            if self.is_precomputed:
                lists = nearest_columns(self.precomputed_to_nodes(rows.whole()), min(k, self.n_nodes))
                return Neighbors(*map(self.place.put, lists))
            embedded = rows.transformed(self.distance.embed)
            distances, indices = self._search.nearest(embedded, min(k, self.n_nodes))
            if not bool(self.place.xp.all(distances[:, -1] < math.inf)):
                raise InputError(
                    "A row of X is too far from the fitted rows to measure in float64. Check its units."
                )
            return Neighbors(self._restored(distances, embedded), indices)

    def nearest_rows(self, X: Any, k: int) -> Neighbors:
        """For new rows, (m, k) lists of row indices, with every duplicate counted."""
        with self.place.activate():
            nodes = self.nearest_nodes(X, k)
            return self._expand(nodes, k) if self.has_duplicates else nodes

    def _expand(self, nodes: Neighbors, k: int) -> Neighbors:
        """Lists of nodes as lists of their first k rows."""
        xp = self.place.xp
        members = xp.argsort(self.node_of_row, stable=True)
        starts = xp.cumulative_sum(self.multiplicity) - self.multiplicity

        def expand(distances: Array, indices: Array, depth: int) -> Array:
            if depth == 1 and indices.shape[1] == k:
                return xp.stack([distances, as_float64(gather(members, gather(starts, indices)))], axis=1)
            # Nodes beyond the one that completes k rows cannot matter, unless they tie with it.
            multiplicity = gather(self.multiplicity, indices)
            is_full = xp.cumulative_sum(multiplicity, axis=1) >= k
            reach = xp.min(xp.where(is_full, distances, math.inf), axis=1, keepdims=True)
            width = int(xp.count_nonzero(xp.any(distances <= reach, axis=0)))
            distances, indices, ranks = distances[:, :width], indices[:, :width], arange(depth, indices)
            exists = ranks < multiplicity[:, :width, None]
            rows = gather(members, gather(starts, indices)[:, :, None] + xp.where(exists, ranks, 0))
            flat = (indices.shape[0], -1)
            spread = xp.reshape(xp.where(exists, distances[:, :, None], math.inf), flat)
            distances, rows = closest_first(spread, xp.reshape(rows, flat), k)
            return xp.stack([distances, as_float64(rows)], axis=1)

        def fill(span: tuple[int, int]) -> None:
            """Lists are grouped by the duplicates that they could need, so busy nodes cost no others time."""
            lists = Neighbors(*(part[span[0] : span[1], :] for part in nodes))
            deepest = xp.clip(xp.max(gather(self.multiplicity, lists.indices), axis=1), max=k)
            both = xp.empty((deepest.shape[0], 2, k), dtype=xp.float64, device=deepest.device)
            shallower = 0
            while shallower < k:
                depth = min(max(1, 4 * shallower), k)
                chosen = xp.nonzero((deepest > shallower) & (deepest <= depth))[0]
                if chosen.shape[0]:
                    parts, tile = (gather(part, chosen) for part in lists), partial(expand, depth=depth)
                    both = scatter(both, chosen, map_tiles(tile, *parts, bytes_per_row=8 * k * depth))
                shallower = depth
            for side, whole in enumerate(found):
                whole[span[0] : span[1], :] = xp.astype(both[:, side, :], whole.dtype, copy=False)

        n = nodes.indices.shape[0]
        found = Neighbors(*(xp.empty((n, k), dtype=part.dtype, device=part.device) for part in nodes))
        map_on(self.place, fill, spans(n, tile_rows(self.place, 8 * k)))
        return found
