"""Radius search under any proximity: the tuned kernel for Minkowski norms, else tiles of distances."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from scipy import sparse

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import as_float64, gather
from gpudm.backend.threads import spans
from gpudm.kernels.components import components
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_tiles import distance_tile
from gpudm.kernels.radius_search import RadiusIndex
from gpudm.kernels.radius_search.portable import link, tally
from gpudm.neighbors._precomputed import by_distance, within
from gpudm.proximity import Distance, Metric, Space


def kernel_radius(distance: Distance, radius: float) -> float:
    """The longest norm that `distance.restore` turns into no more than `radius`."""
    if distance.is_norm:
        return radius / distance.unit
    norm, any_row = distance.to_norms(np.full((1, 1), float(radius))) * (1 + 2.0**-50), np.ones((1, 1))
    if distance.restore(np.full((1, 1), 2.0), any_row) <= radius:  # no chord is longer
        return math.inf
    while distance.restore(norm, any_row) > radius:
        norm = np.nextafter(norm, 0)
    return float(norm[0, 0])


class RadiusSearch:
    """The searches of `RadiusIndex`, in true distances. Queries are points, as `metric.embed` gives them.

    For a precomputed metric the `references` are the numbers of the queries' columns that count, and
    the queries may be sparse.
    """

    def __init__(self, metric: Metric, references: Array) -> None:
        self._metric, self._references = metric, references
        self._index = RadiusIndex(references, metric.distance.p) if metric.distance else None
        self._memo: Memo = {}

    @classmethod
    def of(cls, space: Space) -> Self:
        """A search among all of a space's rows, which `space.points` are the queries for."""
        return cls(space.metric, space.row_numbers if space.metric.is_precomputed else space.points)

    def counts(
        self, queries: Array, radii: Sequence[float], weights: Array | None = None, enough: float = math.inf
    ) -> Array:
        if index := self._index_for(queries):
            return index.counts(queries, [self._norm(radius) for radius in radii], weights, enough)
        xp = placement_of(queries).xp
        columns = None if weights is None else xp.reshape(as_float64(weights), (weights.shape[0], -1))
        if sparse.issparse(queries):
            graph = self._stored(queries)
            summed = np.ones((graph.shape[1], 1)) if columns is None else columns
            sums = np.hstack([within(graph, radius) @ summed for radius in radii])
        else:
            sums = self._by_tiles(lambda tile: tally((tile <= radius for radius in radii), columns), queries)
        sums = xp.clip(sums, max=float(enough))
        return xp.astype(sums, xp.int64) if weights is None or xp.isdtype(weights.dtype, "integral") else sums

    def components(self, points: Array, radius: float, members: Array) -> Array:
        """`points` are the references as queries."""
        if self._index:
            return self._index.components(self._norm(radius), members)
        if sparse.issparse(points):
            first, second = within(points, radius).nonzero()
            is_link = members[first] & members[second]
            return np.where(members, components(len(members), first[is_link], second[is_link]), -1)
        place = placement_of(points)
        among = type(self)(self._metric, gather(self._references, place.xp.nonzero(members)[0]))
        return link(place, members, lambda rows: among._distances(gather(points, rows)) <= radius)

    def nearest_member(self, queries: Array, radius: float, members: Array) -> Array:
        if index := self._index_for(queries):
            return index.nearest_member(queries, self._norm(radius), members)
        if sparse.issparse(queries):
            chosen = np.flatnonzero(members)
            graph, found = self._stored(queries)[:, chosen], np.full(queries.shape[0], -1)
            rows = np.flatnonzero(np.diff(graph.indptr))
            best = by_distance(graph)[graph.indptr[rows]]
            found[rows] = np.where(graph.data[best] <= radius, chosen[graph.indices[best]], -1)
            return found
        xp = placement_of(queries).xp

        def nearest(tile: Array) -> Array:
            distances = xp.where(members, tile, math.inf)
            return xp.where(xp.min(distances, axis=1) <= radius, xp.argmin(distances, axis=1), -1)

        return self._by_tiles(nearest, queries)

    def _stored(self, queries: Array) -> Array:
        columns = to_host(self._references)
        return queries if np.array_equal(columns, np.arange(queries.shape[1])) else queries[:, columns]

    def _index_for(self, queries: Array) -> RadiusIndex | None:
        """No norm gives the cosine distance of a new row of zeros."""
        xp, distance = placement_of(queries).xp, self._metric.distance
        has_zeros = distance and distance.cosine and not bool(xp.all(xp.any(queries != 0, axis=1)))
        return None if has_zeros else self._index

    def _norm(self, radius: float) -> float:
        assert self._metric.distance is not None
        return kernel_radius(self._metric.distance, radius)

    def _distances(self, queries: Array) -> Array:
        if self._metric.is_precomputed:
            return placement_of(queries).xp.take(as_float64(queries), self._references, axis=1)
        found = distance_tile(queries, self._references, self._metric.form, memo=self._memo)
        return self._metric.restore(found, queries)

    def _by_tiles(self, reduce: Callable[[Array], Array], queries: Array) -> Array:
        place = placement_of(queries)
        tiles = spans(queries.shape[0], tile_rows(place, 8 * self._references.shape[0], at_least=64))
        return place.xp.concat([reduce(self._distances(queries[first:last, :])) for first, last in tiles])
