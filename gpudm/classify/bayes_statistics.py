"""What naive Bayes learns, from tiles of rows on the Array API. A tile is (columns, rows), in float64."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.ops import arange, as_float64, bincount, contiguous, gather
from gpudm.backend.threads import spans
from gpudm.classify.base import Target
from gpudm.core import Rows
from gpudm.core.inputs import LARGEST_VALUE, refuse_cells
from gpudm.core.rows import part_of
from gpudm.kernels.frame import Frame
from gpudm.kernels.grouped_sums import WEIGHT, grouped_sums

Result = TypeVar("Result")


def over_tiles(
    rows: Rows, function: Callable[[int, Array], Result], width: int, at_least: int = 1
) -> list[Result]:
    """`function(offset, rows)` of every tile, in order. It may hold `width` float64 values for each row."""
    size = tile_rows(rows.place, 8 * width, at_least)

    def of_block(offset: int, block: Array) -> list[Result]:
        tiles = spans(block.shape[0], size)
        return map_on(rows.place, lambda tile: function(offset + tile[0], block[tile[0] : tile[1], :]), tiles)

    return [result for results in rows.map(of_block) for result in results]


def by_column(block: Array, columns: Array) -> Array:
    """Some columns as a tile, which may be a view. Arithmetic along long rows is several times quicker."""
    if len(columns) < block.shape[1]:
        return as_float64(gather(block.T, placement_of(block).put(columns)))
    return as_float64(contiguous(block.T))


def largest_cell(offset: int, block: Array) -> float:
    """In size; NaN if any is missing. Refuses infinity."""
    xp = namespace(block)
    largest = max(float(xp.max(block)), -float(xp.min(block)))
    if not largest <= LARGEST_VALUE:
        refuse_cells(xp.abs(as_float64(block)) > LARGEST_VALUE, block, offset)
    return largest


class Survey(NamedTuple):
    """By column, on the host."""

    low: Array  # infinite if no value is known
    high: Array
    is_whole: Array

    def merged(self, other: "Survey") -> "Survey":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Survey(low, high, self.is_whole & other.is_whole)


def survey(rows: Rows) -> Survey:
    xp = rows.place.xp

    def of_tile(offset: int, block: Array) -> Survey:
        lows = highs = tile = contiguous(block.T)
        if np.isnan(largest_cell(offset, block)):
            lows, highs = (xp.where(xp.isnan(tile), filler, tile) for filler in (xp.inf, -xp.inf))
        parts = as_float64(xp.min(lows, axis=1)), as_float64(xp.max(highs, axis=1))
        return Survey(*map(to_host, (*parts, xp.all(lows == xp.floor(lows), axis=1))))

    return reduce(Survey.merged, over_tiles(rows, of_tile, 2 * rows.shape[1]))


class Moments(NamedTuple):
    """(columns, classes) on the host, of the known cells."""

    weight: Array
    mean: Array
    squares: Array  # about the mean

    def merged(self, other: "Moments") -> "Moments":
        """As Chan, Golub and LeVeque (1979), which never subtracts two large sums."""
        weight, step = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1.0)
        squares = self.squares + other.squares + step * step * self.weight * share
        return Moments(weight, self.mean + step * share, squares)

    def pooled(self) -> "Moments":
        """Of all classes together."""
        weight = self.weight.sum(axis=1, keepdims=True)
        mean = (self.weight * self.mean).sum(axis=1, keepdims=True) / np.where(weight > 0, weight, 1.0)
        squares = self.squares + self.weight * (self.mean - mean) ** 2
        return Moments(weight, mean, squares.sum(axis=1, keepdims=True))


def class_moments(rows: Rows, target: Target, columns: Array, origin: Array, unit: Array) -> Moments:
    """Of (cell - origin) / unit."""
    place, xp = rows.place, rows.place.xp
    shift, scale = place.put(origin[:, None]), place.put(1 / unit[:, None])
    classes = arange(target.n_classes, target.codes)[:, None]

    def of_tile(offset: int, block: Array) -> Moments:
        tile = by_column(block, columns) - shift
        tile *= scale
        members = weighed = as_float64(part_of(target.codes, offset, block) == classes)  # (classes, m)
        if target.weights is not None:
            weighed = members * part_of(target.weights, offset, block)
        gaps = xp.isnan(tile)
        if has_gaps := bool(xp.any(gaps)):
            tile, weight = xp.where(gaps, 0.0, tile), as_float64(~gaps) @ weighed.T
        else:
            weight = xp.broadcast_to(xp.sum(weighed, axis=1), (len(columns), target.n_classes))
        mean = tile @ weighed.T / xp.where(weight > 0, weight, 1.0)
        tile -= mean @ members
        tile *= tile
        squares = (xp.where(gaps, 0.0, tile) if has_gaps else tile) @ weighed.T
        return Moments(to_host(weight), to_host(mean), to_host(squares))

    return reduce(Moments.merged, over_tiles(rows, of_tile, 2 * len(columns) + target.n_classes))


def level_slots(block: Array, columns: Array, n_levels: Array) -> Array:
    """Where each cell's level stands among those of all `columns`; after them all if it is none."""
    place, tile = placement_of(block), by_column(block, columns)
    xp, firsts = place.xp, place.put((np.cumsum(n_levels) - n_levels)[:, None])
    is_level = (tile >= 0) & (tile < place.put(n_levels[:, None].astype(float))) & (tile == xp.floor(tile))
    if bool(xp.all(is_level)):
        return xp.astype(tile, xp.int64) + firsts
    return xp.where(
        is_level, xp.astype(xp.where(is_level, tile, 0.0), xp.int64) + firsts, int(n_levels.sum())
    )


def level_counts(rows: Rows, target: Target, columns: Array, n_levels: Array) -> Array:
    """(all levels, classes) weights, on the host."""
    xp, k = rows.place.xp, target.n_classes
    n_cells = (int(n_levels.sum()) + 1) * k

    def of_tile(offset: int, block: Array) -> Array:
        slots = level_slots(block, columns, n_levels)
        slots *= k
        slots += part_of(target.codes, offset, block)
        cells = xp.reshape(slots, (-1,))
        if target.weights is None:
            return bincount(cells, n_cells)
        weights = xp.tile(part_of(target.weights, offset, block), (len(columns),))
        ones = xp.ones_like(weights[:, None])
        return grouped_sums(ones, xp.astype(cells, xp.int32), n_cells, Frame.of(ones), weights=weights)[
            :, WEIGHT
        ]

    # A tile outweighs the counts that it returns.
    tiles = over_tiles(rows, of_tile, 3 * len(columns), at_least=2 * n_cells // len(columns))
    return to_host(as_float64(sum(tiles[1:], tiles[0]))).reshape(-1, k)[:-1]
