"""A data set's features as a reader sees them, and as points to measure distances between."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpudm.backend import Array
from gpudm.backend.memory import zeros
from gpudm.core.columns import Column
from gpudm.core.rows import sample_of
from gpudm.data import Dataset
from gpudm.preprocessing import TruncatedSVD
from gpudm.report.blocks import told_apart

_TIME_UNITS = (1, " days"), (24, " h"), (1440, " min"), (86_400, " s")
_MOST_LEVELS = 30
_SPARSE_COMPONENTS = 50
_SAMPLE_CELLS = 500_000


def in_own_units(dataset: Dataset, column: Column, value: float) -> str | float | None:
    if np.isnan(value):
        return None
    if column.levels:
        return column.levels[round(value)] if value >= 0 else "other"
    if column.name in dataset.dates:
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(float(value) * 86_400))
        return f"{moment:%H:%M}" if 0 < value < 1 else f"{moment:%Y-%m-%d}"  # a time alone has no day
    return float(value)


def in_words(dataset: Dataset, column: Column, *values: float) -> list[str]:
    per_day, unit = 1, ""
    if dataset.layout.type_of(column.name) == "duration":
        longest = np.fmax.reduce(np.abs(values))
        per_day, unit = next((one for one in _TIME_UNITS if longest * one[0] >= 2), _TIME_UNITS[-1])
    texts = told_apart([in_own_units(dataset, column, value * per_day) for value in values])
    return [text + unit if text else "missing" for text in texts]


def level_slots(values: Array, column: Column) -> Array:
    """Missing and unseen values share the code after the last level."""
    return np.where(values >= 0, values, len(column.levels)).astype(np.intp)


class Points(NamedTuple):
    values: Array  # centred, with 0 for a missing value
    owners: Array  # for each of its columns, the feature that it comes from, ascending


def as_dense_points(table: Array) -> Array:
    """Sparse rows by their leading components."""
    if not sparse.issparse(table):
        return table
    return TruncatedSVD(n_components=min(_SPARSE_COMPONENTS, *table.shape)).fit_transform(table)


def as_points(dataset: Dataset, rows: Array, scaled: bool) -> Points:
    """Much as the default preparation, whose fitted steps a cached trial no longer has at hand.

    Categories share one spread, since by its own a rare one would outweigh all else.
    """
    n_rows, n_columns = dataset.features.shape
    if not dataset.without_vectors.columns:
        points = as_dense_points(dataset.features[rows])
        return Points(points - points.mean(axis=0), np.arange(points.shape[1]))
    known = np.union1d(rows, sample_of(n_rows, max(1000, _SAMPLE_CELLS // n_columns)))
    widths = [min(_MOST_LEVELS, len(one.levels) + 1) + 1 if one.is_nominal else 1 for one in dataset.columns]
    points, wanted, owners = zeros((len(rows), sum(widths))), np.searchsorted(known, rows), list[int]()
    for at, column in enumerate(dataset.columns):  # one at a time, since the table may be very wide
        part = dataset.features[known, at][:, None].astype(np.float64)
        if column.is_nominal:
            codes = level_slots(part[:, 0], column)
            counts = np.bincount(codes)
            common = np.argsort(-counts, stable=True)[: min(_MOST_LEVELS, np.count_nonzero(counts))]
            part = np.column_stack([codes[:, None] == common, ~np.isin(codes, common)])
            mean, spread = part.mean(axis=0), 1.0
        else:
            present = part[~np.isnan(part)]
            mean, spread = (present.mean(), present.std()) if len(present) else (0.0, 0.0)
        scale = spread if scaled and spread > 0 else 1
        points[:, len(owners) : len(owners) + part.shape[1]] = np.nan_to_num(part[wanted] - mean) / scale
        owners += [at] * part.shape[1]
    return Points(points[:, : len(owners)], np.array(owners))
