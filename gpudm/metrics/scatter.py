"""Scores from each cluster's mean and its rows' distances from it, in two passes over blocks of rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import arange, gather
from gpudm.core import register_metric
from gpudm.core.inputs import as_rows, as_rows_or_sparse
from gpudm.core.labels import NOISE, encode
from gpudm.core.rows import Rows, part_of
from gpudm.errors import UndefinedMetricError
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.grouped_sums import WEIGHT, grouped_sums
from gpudm.kernels.nearest_centre import squares_to_own_centre
from gpudm.kernels.pairwise import direct_distances
from gpudm.metrics.clustered import check_count
from gpudm.proximity import Distance


class Scatter(NamedTuple):
    """Noise is left out. Lengths are in multiples of `unit`."""

    centres: Array
    mean_distances: Array
    summed_squares: Array
    unit: float


def scatter_of(rows: Rows, labels: Any, at_least: int) -> Scatter:
    names, codes, sizes = encode(labels, "labels", rows.shape[0])
    place, k = rows.place, len(names)
    clusters = np.flatnonzero([name != NOISE for name in names.tolist()])
    check_count(len(clusters), at_least)
    distance = Distance.fit("euclidean", 2, rows)
    rows = rows if distance.unit == 1 else as_rows(rows.transformed(distance.embed))
    xp, bounds, counts = place.xp, rows.bounds.for_sums(), place.put(sizes.astype(np.float64))

    def own(offset: int, block: Array) -> Array:
        return xp.astype(place.put(part_of(codes, offset, block)), xp.int32)

    sums = rows.add_up(lambda offset, block: grouped_sums(block, own(offset, block), k, bounds))
    centres = place.put(bounds.origin) + sums[:, :WEIGHT] / counts[:, None]

    def lengths(offset: int, block: Array) -> Array:
        squares = squares_to_own_centre(block, centres, members := own(offset, block))
        return xp.stack([_sums(one[:, None], members, k) for one in (xp.sqrt(squares), squares)])

    distances, squares = xp.unstack(rows.add_up(lengths))
    parts = (gather(part, place.put(clusters)) for part in (centres, distances / counts, squares))
    return Scatter(next(parts), next(parts), next(parts), distance.unit)


def _sums(column: Array, members: Array, k: int) -> Array:
    bounds = ColumnBounds.of(column).for_sums()
    sums = grouped_sums(column, members, k, bounds)
    return sums[:, 0] + float(bounds.origin[0]) * sums[:, WEIGHT]


@register_metric("cluster", inputs=("features", "labels"), higher_is_better=False, streams=True)
def davies_bouldin(X: Any, labels: Any) -> float:
    """The mean, over clusters, of the worst ratio of two clusters' spreads to the gap between them.

    Lower is better. Noise is left out.

    References
    ----------
    .. [1] Davies, Bouldin. "A Cluster Separation Measure." IEEE Transactions on Pattern Analysis and
       Machine Intelligence, 1979.
    """
    rows = as_rows_or_sparse(X)
    xp = rows.place.xp
    with rows.place.activate():
        centres, spreads, _, _ = scatter_of(rows, labels, at_least=2)
        k = centres.shape[0]

        def worst_ratios(own: Array) -> Array:
            gaps = xp.where(
                own[:, None] == arange(k, own), math.inf, direct_distances(gather(centres, own), centres, 2)
            )
            if bool(xp.any(gaps == 0)):
                raise UndefinedMetricError("Two clusters have the same centre, so their ratio is infinite.")
            return xp.max((gather(spreads, own)[:, None] + spreads) / gaps, axis=1)

        return float(xp.mean(map_tiles(worst_ratios, arange(k, centres), bytes_per_row=8 * k)))


@register_metric("cluster", inputs=("features", "labels"), higher_is_better=False, streams=True)
def sse(X: Any, labels: Any) -> float:
    """The summed squared distance from rows to their cluster's mean. Lower is better. Noise is left out."""
    rows = as_rows_or_sparse(X)
    with rows.place.activate():
        _, _, squares, unit = scatter_of(rows, labels, at_least=1)
        return float(rows.place.xp.sum(squares)) * unit * unit
