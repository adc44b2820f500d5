"""Chameleon's two phases on a weighted graph: cut it into parts, then merge those that hang together."""

import math
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpudm.backend import Array
from gpudm.cluster.hierarchical._bisection import bisect
from gpudm.core.labels import members_of

# A scrap is far smaller than either of the best pair. Unlike a small cluster it does not stand out:
# the edges that leave it are neither few nor light.
_SCRAP_SMALLER = 3
_SCRAP_TIES = 0.5  # their total weight, against its own cut's
_SCRAP_CLOSENESS = 1 / 3  # their mean weight, against its own edges'

_Links: TypeAlias = dict[tuple[int, int], tuple[float, int]]  # by pair of clusters: weight and edges


class _Cut(NamedTuple):
    side: Array
    weight: float
    edges: int


class Subgraph:
    """Connected nodes of a graph."""

    def __init__(self, graph: Any, nodes: Array) -> None:
        self._graph, self.nodes = graph, nodes

    @cached_property
    def mean_weight(self) -> float:
        weights = self._graph[self.nodes][:, self.nodes].data
        return float(weights.mean()) if len(weights) else 0.0

    @cached_property
    def cut(self) -> _Cut:
        if len(self.nodes) == 1:
            return _Cut(np.ones(1, bool), 0.0, 0)
        own = self._graph[self.nodes][:, self.nodes]
        side = bisect(own)
        crossing = own.data[np.repeat(side, np.diff(own.indptr)) & ~side[own.indices]]
        return _Cut(side, float(crossing.sum()), len(crossing))


def partition(graph: Any, count: int) -> list[Subgraph]:
    """`count` connected parts in order of their first node; more if the graph is in more pieces."""
    pieces = connected_components(graph, directed=False)[1]
    parts = [Subgraph(graph, nodes) for nodes in members_of(pieces)]
    while len(parts) < min(count, graph.shape[0]):
        largest = parts.pop(max(range(len(parts)), key=lambda index: len(parts[index].nodes)))
        parts += [Subgraph(graph, largest.nodes[side]) for side in (largest.cut.side, ~largest.cut.side)]
    return sorted(parts, key=lambda part: part.nodes[0])


def _log_score(one: Subgraph, other: Subgraph, weight: float, edges: int, alpha: float) -> float:
    """Of relative interconnectivity times relative closeness to the power alpha."""
    if not (inner_weight := (one.cut.weight + other.cut.weight) / 2):
        return math.inf  # two single nodes
    inner_closeness = sum(len(c.nodes) * c.cut.weight / max(c.cut.edges, 1) for c in (one, other))
    closeness = weight / edges * (len(one.nodes) + len(other.nodes)) / inner_closeness
    return math.log(weight / inner_weight) + alpha * math.log(closeness)


def part_of_nodes(parts: list[Subgraph]) -> Array:
    part_of = np.empty(sum(len(part.nodes) for part in parts), np.int64)
    for index, part in enumerate(parts):
        part_of[part.nodes] = index
    return part_of


def _scraps(clusters: list[Subgraph], links: _Links, best: tuple[int, int]) -> set[int]:
    """Relative interconnectivity holds a small cluster to its large neighbour's cut, so these merge late."""
    ends, totals = np.array(list(links)).ravel(), np.repeat(list(links.values()), 2, axis=0)
    weights, counts = (np.bincount(ends, part, len(clusters)).tolist() for part in totals.T)
    largest = min(len(clusters[end].nodes) for end in best) / _SCRAP_SMALLER
    return {
        index
        for index, (cluster, weight, edges) in enumerate(zip(clusters, weights, counts, strict=True))
        if edges
        and len(cluster.nodes) < largest
        and weight >= _SCRAP_TIES * cluster.cut.weight
        and weight / edges >= _SCRAP_CLOSENESS * cluster.mean_weight
    }


def merge(graph: Any, parts: list[Subgraph], alpha: float, scraps_first: bool) -> list[tuple[int, int]]:
    """Pairs of parts in the order that their clusters merge, until no edge joins two clusters."""
    edges, part_of = sparse.triu(graph, format="coo"), part_of_nodes(parts)
    ends = part_of[edges.row], part_of[edges.col]
    crossing = ends[0] != ends[1]
    links: _Links = {}

    def link(one: int, other: int, weight: float, count: int) -> None:
        pair = min(one, other), max(one, other)
        so_far = links.get(pair, (0.0, 0))
        links[pair] = so_far[0] + weight, so_far[1] + count

    for one, other, weight in zip(*(each[crossing].tolist() for each in (*ends, edges.data)), strict=True):
        link(one, other, weight, 1)
    clusters, merges = list(parts), []
    ranks: dict[tuple[int, int], tuple[float, tuple[int, int]]] = {}
    while links:
        for pair in links.keys() - ranks.keys():
            ranks[pair] = -_log_score(clusters[pair[0]], clusters[pair[1]], *links[pair], alpha), pair
        kept, gone = min(ranks.values())[1]
        if scraps_first and (scraps := _scraps(clusters, links, (kept, gone))):
            kept, gone = min(rank for pair, rank in ranks.items() if scraps.intersection(pair))[1]
        merges.append((kept, gone))
        del links[kept, gone]
        for pair in [pair for pair in links if gone in pair]:
            link(kept, sum(pair) - gone, *links.pop(pair))
        ranks = {pair: rank for pair, rank in ranks.items() if kept not in pair and gone not in pair}
        nodes = np.sort(np.concatenate([clusters[kept].nodes, clusters[gone].nodes]))
        clusters[kept] = Subgraph(graph, nodes)
    return merges
