"""The merge trees of single, Ward's, complete and average linkage."""

from functools import partial

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.ops import as_float64, gather
from gpudm.backend.progress import Progress
from gpudm.backend.threads import spans
from gpudm.cluster.hierarchical._merge_tree import MergeTree
from gpudm.cluster.hierarchical._nn_chain import AVERAGE, COMPLETE, WARD, Chain, follow, prim
from gpudm.cluster.hierarchical._scans import padded
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import SMALL_ROWS, in_tiles_of
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.kernels.nearest_partner import PartnerIndex
from gpudm.neighbors.spanning_tree import Edges, connect, search_tiles, spanning_tree
from gpudm.proximity.space import Space

# A compiled loop returns after about this many cells, so that Ctrl-C is heard.
_CELLS_PER_CALL = 1 << 29
# Up to here the columns stay in the cache, and scanning them all beats any search.
_SCANNED_CELLS = 1 << 17
# A round that merges fewer pairs costs more than the chain would.
_LEAST_PAIRS = 12


def _is_small(n: int, d: int) -> bool:
    return n <= SMALL_ROWS and n * d <= _SCANNED_CELLS


def shortest_links(space: Space, groups: Array) -> Edges:
    """Single linkage between groups of rows."""
    if (distance := space.distance) is None:
        return connect(groups, partial(search_tiles, space))
    return connect(groups, PartnerIndex(space.points, distance.p).search)


def single_tree(space: Space) -> MergeTree:
    distance = space.distance
    if distance is None or distance.zero_column:
        return MergeTree.of(*connect(np.arange(space.n), partial(search_tiles, space)))
    first_rows, node_of_row, _ = distinct_rows(space.points)
    nodes = gather(space.points, first_rows)
    if distance.p == 2 and _is_small(*nodes.shape):
        first, second, lengths = prim(to_host(nodes))
    else:
        first, second, lengths = spanning_tree(nodes, distance.p)
    heights = distance.restore(lengths[:, None], np.ones((len(lengths), 1)))[:, 0]
    return MergeTree.with_duplicates(first, second, heights, to_host(first_rows), to_host(node_of_row))


def matrix_tree(matrix: Array, linkage: str) -> MergeTree:
    """Overwrites the host `matrix`."""
    n, length = len(matrix), 0
    chain = Chain.start(matrix, np.ones(n), np.zeros(n))
    for done, stop in spans(n - 1, 1 + _CELLS_PER_CALL // (4 * n)):
        length = follow(chain, COMPLETE if linkage == "complete" else AVERAGE, done, stop, length)
    return MergeTree.of(*chain.edges(n - 1).shortest_first())


class _WardClusters:
    """The clusters that are left, and the merges so far. A cluster is named by one of its first centroids."""

    def __init__(self, centroids: Array, sizes: Array) -> None:
        self.centroids, self.sizes = centroids, sizes
        self.names, self.levels = np.arange(len(sizes)), np.zeros(len(sizes))
        self.merges = [Edges(self.names[:0], self.names[:0], np.empty(0))]

    def _keep(self, chosen: Array) -> None:
        parts = (
            np.take(part, chosen, axis=0) for part in (self.centroids, self.sizes, self.names, self.levels)
        )
        self.centroids, self.sizes, self.names, self.levels = parts

    def merge_in_rounds(self, like: Array) -> None:
        """Merge all pairs that choose each other at once, searching where `like` lives.

        Under Ward's linkage a merged cluster is no nearer than its nearer part, so only the clusters whose
        partner was merged search again.
        """
        place = placement_of(like)
        # Ties go to the lower index. In a grid's own order that would leave one pair to each round.
        self._keep(np.random.default_rng(0).permutation(len(self.sizes)))
        apart, partner = np.empty(len(self.sizes)), np.full(len(self.sizes), -1)
        while not _is_small(*self.centroids.shape) and len(partner) > 1:
            own, asking = np.arange(len(partner)), np.flatnonzero(partner < 0)
            with in_tiles_of(like):
                index = PartnerIndex(place.put(self.centroids))
            apart[asking], partner[asking] = index.search(asking, own, lightness=0.5 / self.sizes)
            kept = np.flatnonzero((partner[partner] == own) & (own < partner))
            gone = partner[kept]
            self.sizes[kept] += self.sizes[gone]
            share = (self.sizes[gone] / self.sizes[kept])[:, None]
            self.centroids[kept] += (self.centroids[gone] - self.centroids[kept]) * share
            self.levels[kept] = np.maximum(apart[kept], np.maximum(self.levels[kept], self.levels[gone]))
            self.merges.append(Edges(self.names[kept], self.names[gone], self.levels[kept]))

            is_left = np.ones(len(own), bool)
            is_left[gone] = False
            left, renumbered = np.flatnonzero(is_left), np.cumsum(is_left) - 1
            renumbered[kept] = renumbered[gone] = -1
            apart, partner = apart[left], renumbered[partner[left]]
            self._keep(left)
            if len(kept) < _LEAST_PAIRS:
                break

    def merge_in_chains(self) -> None:
        with Progress(len(self.sizes) - 1, "merge", may_end_early=True) as progress:  # the first cost most
            while (n := len(self.sizes)) > 1:
                count = min(n - 1, max(64, min(n // 8, _CELLS_PER_CALL // self.centroids.size)))
                chain = Chain.start(padded(self.centroids.T), self.sizes, self.levels)
                follow(chain, WARD, 0, count, 0)
                gone, kept, heights = chain.edges(count)
                self.merges.append(Edges(self.names[gone], self.names[kept], heights))
                self.centroids = chain.cells.T
                self._keep(np.flatnonzero(self.sizes))
                progress.advance(count)


def ward_tree(points: Array, unit: float = 1.0) -> MergeTree:
    first_rows, node_of_row, multiplicity = distinct_rows(points)
    nodes = as_float64(to_host(gather(points, first_rows)))
    # Centroids far from zero would lose the digits that tell them apart.
    clusters = _WardClusters(
        nodes - ColumnBounds.of(nodes).for_sums().origin, as_float64(to_host(multiplicity))
    )
    if not _is_small(*nodes.shape):
        clusters.merge_in_rounds(points)
    clusters.merge_in_chains()
    first, second, heights = Edges(*map(np.concatenate, zip(*clusters.merges, strict=True))).shortest_first()
    return MergeTree.with_duplicates(first, second, heights * unit, to_host(first_rows), to_host(node_of_row))
