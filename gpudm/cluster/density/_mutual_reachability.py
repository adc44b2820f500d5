"""The minimum spanning tree of mutual reachability: the part of HDBSCAN that no cluster size changes.

Two rows' mutual reachability is the greatest of their distance and their two core distances.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.ops import arange, smallest
from gpudm.cluster.density._prim_order import in_prim_order
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.kernels.k_nearest import NearestIndex, closest_first
from gpudm.kernels.nearest_partner import PartnerIndex
from gpudm.neighbors.graph import NeighborGraph
from gpudm.neighbors.search import Neighbors
from gpudm.neighbors.spanning_tree import Edges, connect, search_tiles
from gpudm.proximity import Metric, ReferenceRows, Space


class ReachabilityTree(NamedTuple):
    """Host arrays. Equal rows share one node."""

    nodes: ReferenceRows
    node_of_row: Array
    multiplicity: Array
    cores: Array
    edges: Edges  # shortest first; `first` is the end on the side of node 0


def nearest_references(references: ReferenceRows, block: Array, k: int) -> Neighbors:
    """Host lists of the k nearest references of new rows."""
    place, metric, k = placement_of(block), references.metric, min(k, len(references.points))
    if metric.distance is None:
        return _as_lists(references.reduce(block, partial(_nearest_in_tile, k=k)))
    queries = metric.embed(block)
    norms, indices = NearestIndex(place.put(references.points), metric.distance.p).search(queries, k)
    return Neighbors(to_host(metric.restore(norms, queries)), to_host(indices))


def _nearest_in_tile(tile: Array, k: int) -> Array:
    """(m, 2, k): distances, and their columns."""
    xp, chosen = placement_of(tile).xp, smallest(tile, k)
    distances, indices = closest_first(xp.take_along_axis(tile, chosen, axis=1), chosen, k)
    return xp.stack([distances, xp.astype(indices, xp.float64)], axis=1)


def _as_lists(stacked: Array) -> Neighbors:
    both = to_host(stacked)
    return Neighbors(both[:, 0].copy(), both[:, 1].astype(np.int64))


def core_distances(lists: Neighbors, multiplicity: Array, wanted: Array | int) -> Array:
    """How far each list goes to hold `wanted` rows, with every duplicate counted."""
    (distances, indices), n = lists, len(lists.indices)
    wanted = np.broadcast_to(wanted, n)
    if wanted.max() < 1:
        return np.zeros(n)
    ranks = wanted - 1
    if multiplicity.max() > 1:
        ranks = np.sum(np.cumsum(multiplicity[indices[:, : wanted.max()]], axis=1) < wanted[:, None], axis=1)
    return np.where(wanted > 0, distances[np.arange(n), ranks], 0.0)


def tree_of_graph(graph: NeighborGraph, min_samples: int) -> ReachabilityTree:
    """For distances that the neighbour search serves."""
    lists = Neighbors(*(np.ascontiguousarray(to_host(part)) for part in (graph.distances, graph.indices)))
    nodes = Space(Metric(distance=graph.distance), graph.nodes)
    return _tree(nodes, nodes.references(), to_host(graph.node_of_row), lists, min_samples)


def tree_of_space(space: Space, min_samples: int, k: int) -> ReachabilityTree:
    """For any proximity, from lists of k neighbours."""
    xp, (first_rows, node_of_row, _) = space.place.xp, distinct_rows(space.points)
    nodes = space if first_rows.shape[0] == space.n else space.subset(first_rows)
    k, own = min(k, nodes.n - 1), arange(nodes.n, first_rows)
    lists = Neighbors(np.empty((1, 0)), np.empty((1, 0), np.int64))
    if k:
        others = (
            xp.where(own[start : start + tile.shape[0], None] == own, math.inf, tile)
            for start, tile in nodes.tiles()
        )
        lists = _as_lists(xp.concat([_nearest_in_tile(tile, k) for tile in others]))
    return _tree(nodes, space.references(first_rows), to_host(node_of_row), lists, min_samples)


def _tree(
    nodes: Space, references: ReferenceRows, node_of_row: Array, lists: Neighbors, min_samples: int
) -> ReachabilityTree:
    multiplicity = np.bincount(node_of_row)
    cores = core_distances(lists, multiplicity, min_samples - multiplicity)
    distance = nodes.distance
    index = PartnerIndex(nodes.points, distance.p) if distance else None

    def search(asking: Array, groups: Array, limits: Array) -> tuple[Array, Array]:
        if index and distance:
            norms, partners = index.search(
                asking, groups, distance.to_norms(limits), cores=distance.to_norms(cores)
            )
            apart = distance.restore(norms[:, None], np.ones((len(norms), 1)))[:, 0]
        else:
            apart, partners = search_tiles(nodes, asking, groups, limits, cores)
        apart = np.maximum(apart, np.maximum(cores[asking], cores[partners]))
        # Some bodies answer beyond the limit. Taking that would break ties differently on each.
        is_found = (partners >= 0) & (apart < limits)
        return np.where(is_found, apart, limits), np.where(is_found, partners, -1)

    edges = in_prim_order(connect(np.arange(nodes.n), search, lists, cores), lists, cores)
    # The sort that scikit-learn uses, since it too decides among equal edges.
    order = np.argsort(edges.length)
    return ReachabilityTree(
        references, node_of_row, multiplicity, cores, Edges(*(part[order] for part in edges))
    )
