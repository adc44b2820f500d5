"""The silhouette: how much nearer each row is to its own cluster than to the next."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.memory import block_rows, map_tiles, tile_rows, zeros
from gpudm.backend.ops import arange, as_float64, bincount, gather, scatter, segment_sums
from gpudm.backend.threads import parallel_map, spans
from gpudm.core import Seed, host_generator, register_metric
from gpudm.core.inputs import as_rows, as_sparse_rows, as_vector
from gpudm.core.labels import NOISE, Labels, encode
from gpudm.core.parameters import Count, check_value
from gpudm.core.rows import ArrayRows, Rows, join
from gpudm.core.sparse_tables import stays_sparse
from gpudm.core.streaming import MappedRows, StreamedRows
from gpudm.kernels.distance_sums import cost_of_label, distance_sums
from gpudm.kernels.distinct_rows import Distinct, distinct_rows
from gpudm.kernels.pairwise import direct_distances
from gpudm.metrics.clustered import (
    Clustered,
    Columns,
    centres_and_squares,
    check_count,
    group_means,
    read_rows,
    row_numbers,
    without_noise,
)
from gpudm.metrics.refinement import refinements
from gpudm.proximity import Distance, DistanceName, MetricName, Space

STREAMED_DISTANCES = ("euclidean", "manhattan", "chebyshev", "minkowski")
_MOST_IN_ONE_PRODUCT = 64


def _cosine_sums(clustered: Clustered) -> Iterator[tuple[int, Array]]:
    """Squared distances to a cluster add up to its size times the square to its mean, plus its scatter."""
    table, codes, sizes, _ = clustered
    centres, squares = centres_and_squares(clustered)
    scatters = group_means(squares[:, None], codes, sizes.shape[0])[:, 0]
    for start, stop in spans(
        table.shape[0], tile_rows(placement_of(table), 8 * sizes.shape[0], at_least=1 << 14)
    ):
        yield start, (direct_distances(table[start:stop, :], centres, 2) ** 2 + scatters) * sizes / 2


def _tiled_sums(space: Space, clustered: Clustered) -> Iterator[tuple[int, Array]]:
    """Sums from tiles of any proximity. Rows meet all columns, which suits a precomputed matrix."""
    rows, codes, sizes, kept = clustered
    place, k = space.place, sizes.shape[0]
    xp, order = place.xp, gather(rows, place.xp.argsort(codes))
    members = None
    if k <= _MOST_IN_ONE_PRODUCT:
        members = xp.zeros((space.n, k), dtype=xp.float64, device=rows.device)
        members = scatter(members, rows, as_float64(codes[:, None] == arange(k, codes)))
    for start, stop in spans(rows.shape[0], tile_rows(place, 8 * space.n, at_least=128)):
        chosen = slice(start, stop) if kept is None else rows[start:stop]
        if members is None:
            yield start, segment_sums(space.tile(chosen, order).T, xp.astype(sizes, xp.int64)).T
        else:
            yield start, space.tile(chosen) @ members


def _widths(all_sums: Iterable[tuple[int, Array]], codes: Array, sizes: Array) -> Array:
    xp = namespace(codes)

    def of_tile(sums: Array, own: Array) -> Array:
        companions = gather(sizes, own) - 1
        within = xp.take_along_axis(sums, own[:, None], axis=1)[:, 0] / xp.clip(companions, min=1.0)
        between = xp.min(
            xp.where(own[:, None] == arange(sizes.shape[0], own), math.inf, sums / sizes), axis=1
        )
        larger = xp.maximum(within, between)
        return xp.where(companions > 0, (between - within) / xp.where(larger > 0, larger, 1.0), 0.0)

    return join([map_tiles(of_tile, sums, codes[start : start + sums.shape[0]]) for start, sums in all_sums])


class _Points(NamedTuple):
    """Equal rows of one label are measured once, and weighed by their number. They are sorted by label."""

    of_row: Array
    codes: Array
    weights: Array
    sums: Iterator[tuple[int, Array]]


def _measure_pairs(
    table: Array, distinct: Distinct, codes: Array, n_labels: int, p: float, unions: Array | None = None
) -> _Points:
    n_distinct = distinct.first_rows.shape[0]
    keys, of_row = namespace(table).unique_inverse(codes * n_distinct + distinct.of_row)
    points, point_codes = gather(table, gather(distinct.first_rows, keys % n_distinct)), keys // n_distinct
    weights = as_float64(bincount(of_row, keys.shape[0]))
    sums = distance_sums(points, weights, to_host(bincount(point_codes, n_labels)), p, unions)
    return _Points(of_row, point_codes, weights, sums)


def _minkowski_widths(clustered: Clustered, p: float) -> Array:
    table, codes, sizes, _ = clustered
    points = _measure_pairs(table, distinct_rows(table), codes, sizes.shape[0], p)
    return gather(_widths(points.sums, points.codes, sizes), points.of_row)


def _streamed_mean_width(rows: StreamedRows, labels: Any, distance: Distance) -> float:
    """Two blocks at a time are measured as one table, in which each has labels of its own."""
    names, codes, sizes = encode(to_host(labels), "labels", rows.shape[0])
    is_cluster = np.array([name != NOISE for name in names.tolist()])
    check_count(int(is_cluster.sum()), 2)
    place, k, sums = rows.place, len(names), zeros((len(codes), len(names)))
    ranges = spans(len(codes), block_rows(place, rows.shape[1] + 2 * k))

    def sums_within(*pair: tuple[int, int]) -> Array:
        """(rows, 2 * k), on the host."""
        table = distance.embed(join([next(rows.blocks([span])) for span in pair]))
        cells = encode(join([codes[slice(*span)] + side * k for side, span in enumerate(pair)]), "labels")
        points = _measure_pairs(
            table, distinct_rows(table), place.put(cells.codes), len(cells.names), distance.p
        )
        found = np.zeros((table.shape[0], 2 * k))
        found[:, cells.names] = to_host(gather(join([part for _, part in points.sums]), points.of_row))
        return found

    for span in ranges:
        sums[slice(*span)] = sums_within(span)[:, :k]
    for first, second in itertools.combinations(ranges, 2):
        upper, lower = np.split(sums_within(first, second), [first[1] - first[0]])
        sums[slice(*first)] += upper[:, k:]
        sums[slice(*second)] += lower[:, :k]
    total, position = 0.0, np.cumsum(is_cluster) - 1
    for start, stop in ranges:
        if (kept := is_cluster[own := codes[start:stop]]).any():
            part = sums[start:stop][kept][:, is_cluster]
            total += _widths([(0, part)], position[own[kept]], sizes[is_cluster].astype(np.float64)).sum()
    return float(total / len(codes))


def _mean_widths(
    table: Array, distinct: Distinct, cells: Labels, labellings: list[Labels], p: float
) -> Array:
    """Every cluster of every labelling is a union of cells."""
    place = placement_of(table)
    xp = place.xp
    row_of_cell = place.put(np.unique(to_host(cells.codes), return_index=True)[1])
    # Each labelling takes a run of columns, with its noise last.
    unions, runs, first = [], [], 0
    for names, codes, sizes in labellings:
        order = np.argsort([name == NOISE for name in names.tolist()], stable=True)
        own = np.argsort(order)[to_host(gather(codes, row_of_cell))]
        sizes = sizes[order][: len(names) - (NOISE in names.tolist())]
        unions.append(first + own)
        runs.append((first, place.put(own), place.put(sizes.astype(np.float64))))
        first += len(names)
    points = _measure_pairs(table, distinct, cells.codes, len(cells.names), p, np.stack(unions, axis=1))

    def total_width(sums: Array, rows: slice, first: int, own_of_cell: Array, sizes: Array) -> Array:
        k, own = sizes.shape[0], gather(own_of_cell, points.codes[rows])
        widths = _widths([(0, sums[:, first : first + k])], xp.where(own < k, own, 0), sizes)
        return xp.sum(xp.where(own < k, widths * points.weights[rows], 0.0))

    totals = [
        xp.stack([total_width(sums, slice(start, start + sums.shape[0]), *run) for run in runs])
        for start, sums in points.sums
    ]
    return to_host(xp.sum(xp.stack(totals), axis=0)) / table.shape[0]


def _sparse_widths(X: Any, labellings: list[Any], metric: MetricName) -> list[Array]:
    """Each labelling's `silhouette_samples`, from one pass over the pairs."""
    from gpudm.kernels.sparse_rows import InvertedIndex  # Numba is slow to import

    rows = as_sparse_rows(X)
    distance, n = Distance.fit(cast(DistanceName, metric), 2, rows), rows.shape[0]
    index = InvertedIndex(table := distance.embed(rows.whole()))
    given = [without_noise(np.arange(n), to_host(labels)) for labels in labellings]
    members = [
        sparse.csr_array((np.ones(len(one.codes)), (one.codes, one.table)), (len(one.sizes), n))
        for one in given
    ]
    codes = [scatter(np.full(n, -1), one.table, one.codes) for one in given]

    def of_tile(span: tuple[int, int]) -> Array:
        squares = index.squares(table, *span).T
        distances = np.ascontiguousarray(squares) if distance.cosine else np.sqrt(squares, order="C")
        return [
            _widths([(0, (marks @ distances).T)], own[slice(*span)].clip(0), one.sizes)
            for one, marks, own in zip(given, members, codes, strict=True)
        ]

    return list(np.where(np.array(codes) < 0, 0.0, np.hstack(parallel_map(of_tile, index.tiles(n)))))


def silhouettes(
    X: Any, labellings: Iterable[Any], *, metric: DistanceName = "euclidean", p: float = 2
) -> list[float]:
    """The `silhouette` of each labelling of the same rows, or NaN for one with under two clusters.

    Related labellings, such as those of a sweep, share one pass over the pairs.
    """
    rows = as_sparse_rows(X) if stays_sparse(X, metric) else as_rows(X)
    with rows.place.activate():
        distance = Distance.fit(metric, p, rows)
        given = [encode(labels, "labels", rows.shape[0]) for labels in labellings]
        values = [math.nan] * len(given)
        defined = [at for at, (names, _, _) in enumerate(given) if len(set(names.tolist()) - {NOISE}) > 1]
        placed = [given[at]._replace(codes=rows.place.put(given[at].codes)) for at in defined]
        if stays_sparse(X, metric) and defined:
            labellings = [given[at].names[to_host(given[at].codes)] for at in defined]
            for at, widths in zip(defined, _sparse_widths(X, labellings, metric), strict=True):
                values[at] = float(widths.mean())
            return values
        if isinstance(rows, StreamedRows) and metric in STREAMED_DISTANCES:
            for at in defined:
                values[at] = _streamed_mean_width(rows, given[at].names[to_host(given[at].codes)], distance)
            return values
        table = distance.embed(rows.whole())
        distinct = cache(lambda: distinct_rows(table))
        for members, cells in refinements(placed, partial(cost_of_label, table, distance.p)):
            run = [placed[member] for member in members]
            if not distance.is_norm or len(run) == 1:  # only a norm's sums are shared
                found = [
                    silhouette(rows, names[to_host(codes)], metric=metric, p=p) for names, codes, _ in run
                ]
            else:
                found = _mean_widths(table, distinct(), cells, run, distance.p).tolist()
            for member, value in zip(members, found, strict=True):
                values[defined[member]] = value
    return values


def silhouette_samples(
    X: Any, labels: Any, *, metric: MetricName = "euclidean", p: float = 2, columns: Columns = None
) -> Array:
    """Each row's silhouette, from -1 to 1. Noise, and a row alone in its cluster, score 0."""
    if stays_sparse(X, metric):
        return _sparse_widths(X, [labels], metric)[0]
    rows, columns = read_rows(X, metric, p, columns)
    with rows.place.activate():
        return _row_widths(Space.fit(metric, p, rows, columns), labels)


def _sample(rows: StreamedRows, chosen: Array, may_stream: bool) -> Rows:
    if may_stream and isinstance(rows, MappedRows) and len(chosen) > block_rows(rows.place, rows.shape[1]):
        return rows.subset(chosen).stored()
    return ArrayRows(rows.take(rows.place.put(chosen)))


def _row_widths(space: Space, labels: Any) -> Array:
    xp = space.place.xp
    distance = (
        None if space.distance and space.distance.haversine else space.distance
    )  # arcs are summed in tiles
    clustered = without_noise(space.points, labels) if distance else row_numbers(space, labels)
    if distance and not distance.cosine:
        widths = _minkowski_widths(clustered, distance.p)
    else:
        sums = _cosine_sums(clustered) if distance else _tiled_sums(space, clustered)
        widths = _widths(sums, clustered.codes, clustered.sizes)
    if clustered.kept is None:
        return widths
    return scatter(xp.zeros(space.n, dtype=xp.float64, device=widths.device), clustered.kept, widths)


@register_metric(
    "cluster",
    inputs=("features", "labels"),
    options=("metric", "columns"),
    streams=True,
    together=silhouettes,
)
def silhouette(
    X: Any,
    labels: Any,
    *,
    metric: MetricName = "euclidean",
    p: float = 2,
    columns: Columns = None,
    sample_size: int | None = None,
    random_state: Seed = None,
) -> float:
    """The mean silhouette over all pairs of rows. Noise scores 0, so calling rows noise cannot win.

    With `sample_size`, only that many random rows are used. `metric` is any proximity, or "precomputed".

    References
    ----------
    .. [1] Rousseeuw. "Silhouettes: A Graphical Aid to the Interpretation and Validation of Cluster
       Analysis." Journal of Computational and Applied Mathematics, 1987.
    """
    check_value("sample_size", sample_size, Count | None)
    is_sparse = stays_sparse(X, metric)
    rows, columns = (as_sparse_rows(X), None) if is_sparse else read_rows(X, metric, p, columns)
    with rows.place.activate():
        n, chosen = rows.shape[0], None
        if sample_size is not None and sample_size < n:
            chosen = host_generator(random_state).choice(n, sample_size, replace=False)
            labels = to_host(as_vector(labels, "labels", n))[chosen]
        if is_sparse:
            table = rows.whole() if chosen is None else rows.take(chosen)
            return float(_sparse_widths(table, [labels], metric)[0].mean())
        if isinstance(rows, StreamedRows) and metric != "precomputed":
            if chosen is not None:
                rows, chosen = _sample(rows, chosen, metric in STREAMED_DISTANCES), None
            if isinstance(rows, StreamedRows) and metric in STREAMED_DISTANCES:
                return _streamed_mean_width(rows, labels, Distance.fit(cast(DistanceName, metric), p, rows))
        space = Space.fit(metric, p, rows, columns)
        space = space if chosen is None else space.subset(chosen)
        return float(rows.place.xp.mean(_row_widths(space, labels)))


@register_metric(
    "cluster", inputs=("features", "labels"), options=("metric", "columns"), by_default=False, streams=True
)
def sampled_silhouette(
    X: Any,
    labels: Any,
    *,
    metric: MetricName = "euclidean",
    p: float = 2,
    columns: Columns = None,
    sample_size: Count = 20_000,
) -> float:
    """An estimate of `silhouette`, from the same random rows for every labelling."""
    return silhouette(X, labels, metric=metric, p=p, columns=columns, sample_size=sample_size, random_state=0)
