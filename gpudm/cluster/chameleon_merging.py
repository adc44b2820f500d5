"""Chameleon's two phases on a weighted graph: cut it into parts, then merge those that hang together."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpudm.backend import Array

Bisect = Callable[[Any], Array]


class Cluster(NamedTuple):
    """Connected nodes, and their bisection."""

    nodes: Array
    side: Array
    cut_weight: float
    cut_edges: int

    @classmethod
    def of(cls, graph: Any, nodes: Array, bisect: Bisect) -> "Cluster":
        if len(nodes) == 1:
            return cls(nodes, np.ones(1, bool), 0.0, 0)
        own = graph[nodes][:, nodes]
        side = bisect(own)
        cut = own.data[np.repeat(side, np.diff(own.indptr)) & ~side[own.indices]]
        return cls(nodes, side, float(cut.sum()), len(cut))


def partition(graph: Any, count: int, bisect: Bisect) -> list[Cluster]:
    """`count` connected parts in order of their first node; more if the graph is in more pieces."""
    pieces = connected_components(graph, directed=False)[1]
    members = np.split(np.argsort(pieces, kind="stable"), np.cumsum(np.bincount(pieces))[:-1])
    parts = [Cluster.of(graph, nodes, bisect) for nodes in members]
    while len(parts) < min(count, graph.shape[0]):
        largest = parts.pop(max(range(len(parts)), key=lambda index: len(parts[index].nodes)))
        parts += [Cluster.of(graph, largest.nodes[side], bisect) for side in (largest.side, ~largest.side)]
    return sorted(parts, key=lambda part: part.nodes[0])


def _log_score(one: Cluster, other: Cluster, weight: float, edges: int, alpha: float) -> float:
    """Of relative interconnectivity times relative closeness to the power alpha."""
    if not (inner_weight := (one.cut_weight + other.cut_weight) / 2):
        return math.inf  # two single nodes
    inner_closeness = sum(len(c.nodes) * c.cut_weight / max(c.cut_edges, 1) for c in (one, other))
    closeness = weight / edges * (len(one.nodes) + len(other.nodes)) / inner_closeness
    return math.log(weight / inner_weight) + alpha * math.log(closeness)


def part_of_nodes(parts: list[Cluster]) -> Array:
    part_of = np.empty(sum(len(part.nodes) for part in parts), np.int64)
    for index, part in enumerate(parts):
        part_of[part.nodes] = index
    return part_of


def merge(graph: Any, parts: list[Cluster], alpha: float, bisect: Bisect) -> list[tuple[int, int]]:
    """Pairs of parts in the order that their clusters merge, until no edge joins two clusters."""
    edges, part_of = sparse.triu(graph, format="coo"), part_of_nodes(parts)
    ends = part_of[edges.row], part_of[edges.col]
    crossing = ends[0] != ends[1]
    links: dict[tuple[int, int], tuple[float, int]] = {}

    def link(one: int, other: int, weight: float, count: int) -> None:
        pair = min(one, other), max(one, other)
        so_far = links.get(pair, (0.0, 0))
        links[pair] = so_far[0] + weight, so_far[1] + count

    for one, other, weight in zip(*(each[crossing].tolist() for each in (*ends, edges.data)), strict=True):
        link(one, other, weight, 1)
    clusters, merges = list(parts), []
    while links:
        kept, gone = max(
            sorted(links), key=lambda at: _log_score(clusters[at[0]], clusters[at[1]], *links[at], alpha)
        )
        merges.append((kept, gone))
        del links[kept, gone]
        for pair in [pair for pair in links if gone in pair]:
            link(kept, sum(pair) - gone, *links.pop(pair))
        if any(kept in pair for pair in links):
            nodes = np.sort(np.concatenate([clusters[kept].nodes, clusters[gone].nodes]))
            clusters[kept] = Cluster.of(graph, nodes, bisect)
    return merges
