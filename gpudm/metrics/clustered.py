"""A labelled table as the internal measures see it: without its noise (-1)."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.ops import arange, gather
from gpudm.core import ArrayRows, Rows
from gpudm.core.columns import Column, code_categories
from gpudm.core.inputs import as_rows, as_table
from gpudm.core.labels import NOISE, encode
from gpudm.core.parameters import check_value
from gpudm.errors import InputError, UndefinedMetricError
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.grouped_sums import WEIGHT, grouped_sums
from gpudm.kernels.nearest_centre import squares_to_own_centre
from gpudm.proximity import (
    Exponent,
    MetricName,
    Space,
    allows_missing,
    wants_categories,
)
from gpudm.proximity.precomputed import with_every_pair

Columns: TypeAlias = Sequence[Column] | None


class Clustered(NamedTuple):
    """The rows that are not noise."""

    table: Array
    codes: Array
    sizes: Array  # float64
    kept: Array | None  # their indices among all rows, if some are noise


def read_rows(X: Any, metric: MetricName, p: float, columns: Columns) -> tuple[Rows, Columns]:
    """X as the metric takes it: with its text coded and its missing values kept, where it can use them."""
    check_value("metric", metric, MetricName)
    check_value("p", p, Exponent)
    if metric == "precomputed":
        X = with_every_pair(X, "This metric")
    if wants_categories(metric) and not isinstance(X, Rows):
        X, columns = code_categories(X, columns)
    keeps_missing = allows_missing(metric) and not isinstance(X, Rows)
    rows = ArrayRows(as_table(X)) if keeps_missing else as_rows(X)
    if columns is not None and len(columns) != rows.shape[1]:
        raise InputError(f"X has {rows.shape[1]} columns, not the {len(columns)} given.")
    return rows, columns


def without_noise(table: Array, labels: Any) -> Clustered:
    names, codes, sizes = encode(labels, "labels", table.shape[0])
    place = placement_of(table)
    xp, codes, kept = place.xp, place.put(codes), None
    if NOISE in names.tolist():
        noise = names.tolist().index(NOISE)
        kept = xp.nonzero(codes != noise)[0]
        table, codes, sizes = gather(table, kept), gather(codes, kept), np.delete(sizes, noise)
        codes = codes - xp.astype(codes > noise, xp.int64)
    check_count(len(sizes), 2)
    return Clustered(table, codes, place.put(sizes.astype(np.float64)), kept)


def check_count(n_clusters: int, at_least: int) -> None:
    if n_clusters < at_least:
        raise UndefinedMetricError(
            f"The labels form {n_clusters} cluster(s), noise aside, and {at_least} are needed."
        )


def row_numbers(space: Space, labels: Any) -> Clustered:
    """For a proximity that is measured in tiles: the "table" holds row numbers."""
    return without_noise(arange(space.n, space.points), labels)


def group_means(values: Array, codes: Array, n_groups: int) -> Array:
    xp, bounds = namespace(values), ColumnBounds.of(values).for_sums()
    sums = grouped_sums(values, xp.astype(codes, xp.int32), n_groups, bounds)
    return placement_of(values).put(bounds.origin) + sums[:, :WEIGHT] / sums[:, WEIGHT][:, None]


def centres_and_squares(clustered: Clustered) -> tuple[Array, Array]:
    xp = namespace(clustered.table)
    centres = group_means(clustered.table, clustered.codes, clustered.sizes.shape[0])
    return centres, squares_to_own_centre(clustered.table, centres, xp.astype(clustered.codes, xp.int32))
