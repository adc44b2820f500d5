"""Per-class counts and moments for naive Bayes, from tiles of rows on the Array API."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.ops import as_float64, bincount, contiguous
from gpudm.backend.threads import spans
from gpudm.classify.base import Target
from gpudm.core import Rows
from gpudm.core.inputs import LARGEST_VALUE, refuse_cells
from gpudm.core.rows import part_of
from gpudm.kernels.by_column import level_slots
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.column_moments import class_moments
from gpudm.kernels.dispatch import in_tiles_of, runs_compiled
from gpudm.kernels.grouped_sums import WEIGHT, grouped_sums

Result = TypeVar("Result")


def over_tiles(
    rows: Rows,
    function: Callable[[int, Array], Result],
    gathered: Callable[[list[Result]], Result],
    width: int,
    at_least: int = 1,
) -> Result:
    """`function(offset, rows)` of every tile, which may hold `width` float64 values for each row.

    Results are `gathered` in order, first within a block, so that only one for each block is kept.
    """
    size = tile_rows(rows.place, 8 * width, at_least)

    def of_block(offset: int, block: Array) -> Result:
        tiles = spans(block.shape[0], size)
        return gathered(map_on(rows.place, lambda at: function(offset + at[0], block[slice(*at), :]), tiles))

    return gathered(rows.map(of_block))


def first_block(rows: Rows) -> Array:
    return next(iter(rows))[1]


def largest_cell(offset: int, block: Array) -> float:
    """In size; NaN if any is missing. Refuses infinity."""
    xp = namespace(block)
    largest = max(float(xp.max(block)), -float(xp.min(block)))
    if not largest <= LARGEST_VALUE:
        refuse_cells(xp.abs(as_float64(block)) > LARGEST_VALUE, block, offset)
    return largest


class ColumnSummary(NamedTuple):
    """By column, on the host."""

    low: Array  # infinite if no value is known
    high: Array
    is_whole: Array

    def merged(self, other: "ColumnSummary") -> "ColumnSummary":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return ColumnSummary(low, high, self.is_whole & other.is_whole)


def summarise_columns(rows: Rows, seeks_codes: bool) -> ColumnSummary:
    xp = rows.place.xp
    low, high = rows.bounds.low, rows.bounds.high

    def whole_columns(_: int, block: Array) -> Array:
        is_whole = block == xp.floor(block)
        return np.ones(len(low), bool) if bool(xp.all(is_whole)) else to_host(xp.all(is_whole, axis=0))

    if np.all(np.abs([low, high]) <= LARGEST_VALUE):  # no missing values, so the bounds hold the ranges
        if not seeks_codes:
            return ColumnSummary(low, high, np.zeros(len(low), bool))
        return ColumnSummary(low, high, over_tiles(rows, whole_columns, np.logical_and.reduce, rows.shape[1]))

    def of_tile(offset: int, block: Array) -> ColumnSummary:
        lows = highs = tile = contiguous(block.T)
        if np.isnan(largest_cell(offset, block)):
            lows, highs = (xp.where(xp.isnan(tile), filler, tile) for filler in (xp.inf, -xp.inf))
        parts = as_float64(xp.min(lows, axis=1)), as_float64(xp.max(highs, axis=1))
        return ColumnSummary(*map(to_host, (*parts, xp.all(lows == xp.floor(lows), axis=1))))

    return over_tiles(rows, of_tile, lambda parts: reduce(ColumnSummary.merged, parts), 2 * rows.shape[1])


class ClassMoments(NamedTuple):
    """(columns, classes) on the host, of the known cells."""

    weight: Array
    mean: Array
    squares: Array  # about the mean

    def merged(self, other: "ClassMoments") -> "ClassMoments":
        """As Chan, Golub and LeVeque (1979), which never subtracts two large sums."""
        weight, step = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1.0)
        squares = self.squares + other.squares + step * step * self.weight * share
        return ClassMoments(weight, self.mean + step * share, squares)

    def pooled(self) -> "ClassMoments":
        """Of all classes together."""
        weight = self.weight.sum(axis=1, keepdims=True)
        mean = (self.weight * self.mean).sum(axis=1, keepdims=True) / np.where(weight > 0, weight, 1.0)
        squares = self.squares + self.weight * (self.mean - mean) ** 2
        return ClassMoments(weight, mean, squares.sum(axis=1, keepdims=True))


def moments_of(rows: Rows, target: Target, columns: Array, origin: Array, unit: Array) -> ClassMoments:
    """Of (cell - origin) / unit."""
    first, k = first_block(rows), target.n_classes

    def of_tile(offset: int, block: Array) -> ClassMoments:
        codes, weights = (part_of(values, offset, block) for values in (target.codes, target.weights))
        place = placement_of(block)
        if len(columns) < block.shape[1]:
            block = place.xp.take(block, place.put(columns), axis=1)
        found = class_moments(block, place.put(origin), place.put(unit), weights, codes, k)
        return ClassMoments(*map(to_host, found))

    width = 2 * len(columns) + k * (rows.place.is_gpu or not runs_compiled(first))
    with in_tiles_of(first):
        return over_tiles(rows, of_tile, lambda parts: reduce(ClassMoments.merged, parts), width, 8 * k)


def level_counts(rows: Rows, target: Target, columns: Array, n_levels: Array, found: ColumnSummary) -> Array:
    """(all levels, classes) weights, on the host."""
    xp, k = rows.place.xp, target.n_classes
    n_cells = (int(n_levels.sum()) + 1) * k
    # The bounds of a column with missing values are NaN.
    in_range = (rows.bounds.low[columns] >= 0) & (rows.bounds.high[columns] < n_levels)
    all_are_levels = bool(np.all(in_range & found.is_whole[columns]))

    def of_tile(offset: int, block: Array) -> Array:
        slots = level_slots(block, columns, n_levels, all_are_levels)
        slots *= k
        slots += part_of(target.codes, offset, block)
        cells = xp.reshape(slots, (-1,))
        if target.weights is None:
            return bincount(cells, n_cells)
        weights = xp.tile(part_of(target.weights, offset, block), (len(columns),))
        ones = xp.ones_like(weights[:, None])
        return grouped_sums(
            ones, xp.astype(cells, xp.int32), n_cells, ColumnBounds.of(ones), weights=weights
        )[:, WEIGHT]

    # A tile outweighs the counts that it returns.
    counts = over_tiles(rows, of_tile, partial(reduce, add), 3 * len(columns), 2 * n_cells // len(columns))
    return to_host(as_float64(counts)).reshape(-1, k)[:-1]
