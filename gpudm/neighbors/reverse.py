"""Reverse nearest neighbours: the nodes whose lists a new row would enter."""

import math

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles, tile_rows
from gpudm.backend.ops import arange, as_float64, column_range, gather
from gpudm.backend.threads import spans
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.kernels.k_nearest import NearestIndex
from gpudm.kernels.linked_sums.portable import sums_over_links
from gpudm.kernels.pairwise import norm
from gpudm.neighbors._precomputed import within
from gpudm.neighbors.index import NeighborIndex

# A new row loses a tie with the end of a list, however two searches round the same distance.
_INSIDE = 1 - 1e-12
_TILE_NODES = 1 << 16


def reverse_sums(
    index: NeighborIndex, k: int, radii: Array, block: Array, values: Array, also: Array | None = None
) -> Array:
    """Each new row's sum of the nodes' `values`, over the nodes within whose k-th distance it lies.

    The nodes in a row's list in `also` count too, and none counts twice.
    """
    if index.is_precomputed:
        rows, nodes = within(index.precomputed_to_nodes(block), radii * _INSIDE).nonzero()
        links = [index.place.put(rows.astype("int64") * index.n_nodes + nodes)]
        if also is not None:
            links.append(arange(block.shape[0], also)[:, None] * index.n_nodes + also)
        return sums_over_links(links, values, block.shape[0])
    queries, nodes = index.embed_with_nodes(block)
    first_rows, of_row, _ = distinct_rows(queries)
    links = _links(index, k, radii * _INSIDE, gather(queries, first_rows), nodes)
    if also is not None:
        links.append(arange(first_rows.shape[0], also)[:, None] * index.n_nodes + gather(also, first_rows))
    return gather(sums_over_links(links, values, first_rows.shape[0]), of_row)


def _within_reach(index: NeighborIndex, radii: Array, queries: Array, nodes: Array) -> Array:
    """The nodes whose radius reaches the box around the new rows."""
    xp, (low, high) = index.place.xp, map(as_float64, column_range(queries))

    def gaps(tile: Array) -> Array:
        tile = as_float64(tile)
        outside = tile - xp.minimum(xp.maximum(tile, low), high)
        return index.distance.restore(norm(outside, index.distance.p)[:, None], tile)[:, 0]

    return xp.nonzero(map_tiles(gaps, nodes) < radii)[0]


def _links(index: NeighborIndex, k: int, radii: Array, queries: Array, nodes: Array) -> list[Array]:
    """The nodes search the new rows, and lengthen their lists until each reaches past its radius."""
    m, n = queries.shape[0], index.n_nodes
    new_rows = NearestIndex(queries, index.distance.p)
    links, waiting = [arange(0, nodes)], _within_reach(index, radii, queries, nodes)
    length = 4 + math.ceil(2 * k * m / n)
    while waiting.shape[0]:
        length, unfinished = min(length, m), []
        for start, stop in spans(waiting.shape[0], tile_rows(index.place, 8 * length, _TILE_NODES)):
            chosen = waiting[start:stop]
            tile = gather(nodes, chosen)
            distances, rows = new_rows.search(tile, length)
            inside = index.distance.restore(distances, tile) < gather(radii, chosen)[:, None]
            more = inside[:, -1] & (length < m)
            links.append((rows * n + chosen[:, None])[inside & ~more[:, None]])
            unfinished.append(chosen[more])
        waiting, length = index.place.xp.concat(unfinished), 4 * length
    return links
