"""Dunn's index."""

import math
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from gpudm.backend import namespace, to_host
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import gather
from gpudm.backend.threads import spans
from gpudm.core import register_metric
from gpudm.core.parameters import check_value
from gpudm.errors import InputError, UndefinedMetricError
from gpudm.metrics.clustered import Clustered, Columns, group_means, read_rows, row_numbers, without_noise
from gpudm.metrics.extremes import closest_across, largest_diameter
from gpudm.proximity import MetricName, Space

Between = Literal["single", "centroid"]


@register_metric("cluster", inputs=("features", "labels"), options=("metric", "columns"), by_default=False)
def dunn(
    X: Any,
    labels: Any,
    *,
    between: Between = "single",
    metric: MetricName = "euclidean",
    p: float = 2,
    columns: Columns = None,
) -> float:
    """The smallest gap between two clusters over the largest cluster's diameter. Noise is left out.

    The gap is between the clusters' closest rows, or with `between="centroid"` between their means.
    `metric` is any proximity, or "precomputed".

    References
    ----------
    .. [1] Dunn. "Well-Separated Clusters and Optimal Fuzzy Partitions." Journal of Cybernetics, 1974.
    """
    check_value("between", between, Between)
    rows, columns = read_rows(X, metric, p, columns)
    with rows.place.activate():
        space = Space.fit(metric, p, rows, columns)
        distance = space.distance
        if between == "centroid" and (distance is None or not distance.is_norm):
            raise InputError(f"Under the metric '{metric}' clusters have no means. Use between='single'.")
        if distance is None:
            gap, diameter = _from_tiles(space, row_numbers(space, labels))
        else:
            gap, diameter = _from_points(without_noise(space.points, labels), between, distance.p)
    if diameter == 0:
        raise UndefinedMetricError("Every cluster is a single point, so the ratio is infinite.")
    if distance:
        gap, diameter = distance.restore(np.array([[gap, diameter]]), np.ones((1, 1)))[0].tolist()
    return gap / diameter


def _from_points(clustered: Clustered, between: Between, p: float) -> tuple[float, float]:
    table, codes, sizes, _ = clustered
    k, order = sizes.shape[0], namespace(codes).argsort(codes, stable=False)
    centres, table, codes = group_means(table, codes, k), gather(table, order), gather(codes, order)
    edges = np.concatenate([[0], np.cumsum(to_host(sizes), dtype=np.int64)])
    points, runs = (table, edges) if between == "single" else (centres, np.arange(k + 1))
    return closest_across(points, runs, centres, p), largest_diameter(table, edges, centres, codes, p)


def _from_tiles(space: Space, clustered: Clustered) -> tuple[float, float]:
    """Each run of a cluster's rows meets the rest of its cluster and the later clusters."""
    xp = space.place.xp
    rows = gather(clustered.table, xp.argsort(clustered.codes))
    edges = np.concatenate([[0], np.cumsum(to_host(clustered.sizes), dtype=np.int64)]).tolist()
    gap, diameter = math.inf, 0.0
    for first, last in pairwise(edges):
        for start, stop in spans(last - first, tile_rows(space.place, 8 * space.n, at_least=128)):
            tile = space.tile(rows[first + start : first + stop], rows[first + start :])
            own = last - first - start
            diameter = max(diameter, float(xp.max(tile[:, :own])))
            gap = min(gap, float(xp.min(tile[:, own:]))) if last < edges[-1] else gap
    return gap, diameter
