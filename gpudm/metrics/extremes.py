"""The closest pair of rows across clusters and the furthest within one, exactly, in linear memory.

Both take a table sorted by cluster, and the host array `edges` of the rows where clusters start and end.
"""

import math

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.memory import map_on, map_tiles, tile_rows
from gpudm.backend.ops import as_float64, column_range, gather
from gpudm.backend.threads import spans
from gpudm.kernels.k_nearest import NearestIndex
from gpudm.kernels.pairwise import DotScreen, chosen_distances, direct_distances, norm

# So few rows cost less to measure against each other than to index.
_FEW_ROWS = 128
# Bounds are rounded too, so they prune with this much to spare.
_SPARE = 1 + 1e-9


def closest_across(table: Array, edges: Array, centres: Array, p: float) -> float:
    """Halve the clusters, solve each half, then search from one half into the other."""
    place, sizes, host_centres = placement_of(table), np.diff(edges), to_host(centres)
    xp = place.xp

    def rows_of(clusters: Array) -> Array:
        counts = sizes[clusters]
        shifts = np.repeat(edges[clusters] - (np.cumsum(counts) - counts), counts)
        return gather(table, place.put(np.arange(counts.sum()) + shifts))

    def within(clusters: Array, best: float) -> float:
        if len(clusters) < 2 or best == 0:
            return best
        if sizes[clusters].sum() <= _FEW_ROWS:
            rows, own = rows_of(clusters), place.put(np.repeat(clusters, sizes[clusters]))
            apart = xp.where(own[:, None] == own, math.inf, direct_distances(rows, rows, p))
            return min(best, float(xp.min(apart)))
        spots = host_centres[clusters]
        halves = np.array_split(clusters[np.argsort(spots[:, np.argmax(np.ptp(spots, axis=0))])], 2)
        for half in halves:
            best = within(half, best)
        return _closest_between(rows_of(halves[0]), rows_of(halves[1]), p, best)

    return within(np.arange(len(sizes)), math.inf)


def _closest_between(first: Array, second: Array, p: float, best: float) -> float:
    xp = namespace(first)
    for _ in range(2 if best < math.inf else 0):
        first, second = second, _near_box(first, second, p, best)
        if not second.shape[0]:
            return best
    queries, references = sorted((first, second), key=lambda rows: int(rows.shape[0]))
    return min(best, float(xp.min(NearestIndex(references, p).search(queries, 1)[0])))


def _near_box(rows: Array, others: Array, p: float, reach: float) -> Array:
    xp = namespace(rows)
    low, high = map(as_float64, column_range(others))
    gaps = map_tiles(lambda tile: norm(xp.clip(xp.maximum(low - tile, tile - high), min=0.0), p), rows)
    return gather(rows, xp.nonzero(gaps <= reach * _SPARE)[0])


def largest_diameter(table: Array, edges: Array, centres: Array, codes: Array, p: float) -> float:
    """Two rows are no further apart than their distances to the centre add up to, so most need no visit."""
    place = placement_of(table)
    radii = to_host(map_tiles(lambda tile, own: norm(tile - gather(centres, own), p), table, codes))
    outermost, best = np.maximum.reduceat(radii, edges[:-1]), 0.0
    for cluster in np.argsort(-outermost).tolist():
        if 2 * outermost[cluster] * _SPARE <= best:
            break
        own = radii[edges[cluster] : edges[cluster + 1]]
        order = np.flatnonzero((own + outermost[cluster]) * _SPARE > best)
        order = order[np.argsort(-own[order])]
        rows = gather(table, place.put(edges[cluster] + order))
        best = _diameter(rows, own[order], centres[cluster, :], p, best)
    return best


def _diameter(rows: Array, radii: Array, centre: Array, p: float, best: float) -> float:
    """The rows come outermost first. Each band of them meets only the rows that could still beat `best`."""
    start = 0
    while start < len(radii) and 2 * radii[start] * _SPARE > best:
        end = int(np.count_nonzero((radii + radii[start]) * _SPARE > best))
        stop = min(end, start + max(4, min(start, max(_FEW_ROWS, end // 8))))
        best, start = max(best, _furthest(rows[start:stop, :], rows[start:end, :], centre, p)), stop
    return best


def _furthest(queries: Array, references: Array, centre: Array, p: float) -> float:
    place = placement_of(queries)
    xp = place.xp

    def in_block(span: tuple[int, int]) -> float:
        block = references[span[0] : span[1], :]
        if p != 2:
            return float(xp.max(direct_distances(queries, block, p)))
        # About the cluster's own centre the dot form errs by a few roundings of the squared diameter.
        screen = DotScreen(block, centre)
        chosen = map_tiles(
            lambda tile: xp.argmax(screen.squares(tile)[0], axis=1), queries, bytes_per_row=8 * block.shape[0]
        )
        return float(xp.max(chosen_distances(queries, block, chosen[:, None], p)))

    return max(map_on(place, in_block, spans(references.shape[0], tile_rows(place, 8 * _FEW_ROWS))))
