"""Columns of any kind and shape, on scales where their differences can be added up."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.ops import as_float64, gather
from gpudm.core import saved
from gpudm.core.columns import Column

TAIL = 0.02  # the share at either end of a column, or at the top of a score, that sets no scale
_SIGMAS_IN_RANGE = -2 * float(ndtri(TAIL))
_KNOT_BITS = 5
_KNOT_SHARES = ndtr(np.linspace(-3.7, 3.7, 1 << _KNOT_BITS))
_INDICATOR = 0.25  # two categories then differ by half a range
_LEAST_SURPRISE_RANGE = 4.0  # so that chance differences between even categories count for little
_LEAST_FOR_SKEW = 20
_FARTHEST = 1e100  # sums and squares stay finite


def tail_share(n_rows: int) -> float:
    """At least one row, so that in a small table an outlier does not set its own scale."""
    return max(TAIL, 1 / max(n_rows - 1, 4))


class Scaled(NamedTuple):
    """(m, width) each. A missing value stands at the median, or at the commonest category."""

    values: Array  # in units of a column's range without its tails
    normal_scores: Array
    is_missing: Array


@saved("number_scales")
class NumberScales(NamedTuple):
    """Above its median, a right-skewed column is on the logarithmic scale that makes its bulk symmetric."""

    positions: Array
    median: Array
    bend: Array  # an excess u over the median becomes log(1 + bend * u) / bend
    unit: Array
    knots: Array  # (d, knots) quantiles, between which normal scores are interpolated
    knot_scores: Array
    knot_slopes: Array

    @classmethod
    def of(cls, sample: Array, positions: list[int]) -> Self:
        columns = np.sort(sample[:, positions].T, axis=1)
        fitted = [_fit_number(one[~np.isnan(one)]) for one in columns] or [_fit_number(np.zeros(1))]
        parts = (np.array(part)[: len(positions)] for part in zip(*fitted, strict=True))
        return cls(np.array(positions, np.int64), *parts)

    def scaled(self, tile: Array) -> Scaled:
        xp, place = namespace(tile), placement_of(tile)
        positions, median, bend, unit, *lookups = map(place.put, self)
        cells = as_float64(xp.take(tile, positions, axis=1))
        is_missing = xp.isnan(cells)
        cells = xp.where(is_missing, median, cells)
        values = cells - median
        if bool(xp.any(bend > 0)):
            bent = xp.log1p(bend * xp.maximum(values, xp.zeros_like(bend))) / xp.where(bend > 0, bend, 1.0)
            values = xp.where((values > 0) & (bend > 0), bent, values)
        with np.errstate(over="ignore"):
            values = xp.clip(values / unit, -_FARTHEST, _FARTHEST)
        return Scaled(values, _interpolated(cells, *lookups), is_missing)


def _fit_number(ascending: Array) -> tuple[float, float, float, Array, Array, Array]:
    ascending = ascending if len(ascending) else np.zeros(1)
    tail = tail_share(len(ascending))
    least, low, median, high, most = _quantiles(ascending, [0, tail, 0.5, 1 - tail, 1])
    bend = _bend(ascending, median)
    high, most = (np.log1p(bend * (end - median)) / bend if bend else end - median for end in (high, most))
    unit = high + median - low or most + median - least or abs(median) or 1.0
    knots = _quantiles(ascending, _KNOT_SHARES)
    midranks = (np.searchsorted(ascending, knots) + np.searchsorted(ascending, knots, "right")) / 2
    scores, steps = ndtri(midranks / len(ascending)), np.diff(knots)
    slopes = np.diff(scores) / np.where(steps > 0, steps, 1)
    return median, bend, unit, knots, scores, np.append(slopes, 0.0)


def _quantiles(ascending: Array, shares: Sequence[float] | Array) -> Array:
    return ascending[np.round(np.asarray(shares) * (len(ascending) - 1)).astype(np.intp)]


def _bend(ascending: Array, median: float) -> float:
    """From three quantiles of the bulk, which outliers cannot move. It is exact for a log-normal column."""
    low, high = _quantiles(ascending, [0.1, 0.9])
    if low < median:
        return float(1 / (median - low) - 1 / (high - median)) if high - median > median - low else 0.0
    excesses = ascending[ascending > median] - median  # mostly one value, as amounts are often 0
    if len(excesses) < _LEAST_FOR_SKEW:
        return 0.0
    low, middle, high = _quantiles(excesses, [0.1, 0.5, 0.9])
    return float(1 / middle) if high - middle > 2 * (middle - low) > 0 else 0.0


def _interpolated(cells: Array, knots: Array, scores: Array, slopes: Array) -> Array:
    """A binary search in every column at once."""
    xp, (d, n_knots) = namespace(cells), knots.shape
    cells = xp.minimum(xp.maximum(cells, knots[:, 0]), knots[:, -1])
    at = xp.zeros_like(cells, dtype=xp.int64) + placement_of(cells).put(n_knots * np.arange(d))
    knots, scores, slopes = (xp.reshape(one, (-1,)) for one in (knots, scores, slopes))
    for bit in reversed(range(_KNOT_BITS)):
        at += xp.astype(gather(knots[1 << bit :], at) <= cells, xp.int64) << bit
    return gather(scores, at) + gather(slopes, at) * (cells - gather(knots, at))


@saved("category_scale")
class CategoryScale(NamedTuple):
    """A category becomes its rarity, and an indicator for each common category and for the rest."""

    position: int
    encodings: Array  # a row for each level, one for an unseen value, and one for a missing one

    @classmethod
    def of(cls, sample: Array, position: int, n_levels: int) -> Self:
        codes = sample[:, position]
        known = codes[(codes >= 0) & (codes < n_levels)].astype(np.intp)
        n_unseen = np.count_nonzero(~np.isnan(codes)) - len(known)
        counts = np.append(np.bincount(known, minlength=n_levels), n_unseen)
        surprises = -np.log(np.maximum(counts, 0.5))
        ordered = np.sort(np.repeat(surprises, counts)) if counts.any() else surprises
        low, median, high = _quantiles(ordered, [TAIL, 0.5, 1 - TAIL])
        rarity = (surprises - median) / max(high - low, _LEAST_SURPRISE_RANGE)
        is_common = counts > TAIL * counts.sum()
        indicators = np.c_[np.arange(len(counts))[:, None] == np.flatnonzero(is_common), ~is_common]
        encodings = np.c_[rarity, _INDICATOR * indicators]
        return cls(position, np.vstack([encodings, encodings[counts.argmax()]]))

    def scaled(self, tile: Array) -> Scaled:
        xp, codes, unseen = namespace(tile), as_float64(tile[:, self.position]), len(self.encodings) - 2
        is_missing = xp.isnan(codes)
        slots = xp.where((codes >= 0) & (codes < unseen), codes, unseen + as_float64(is_missing))
        values = gather(placement_of(tile).put(self.encodings), xp.astype(slots, xp.int64))
        return Scaled(values, _SIGMAS_IN_RANGE * values, xp.broadcast_to(is_missing[:, None], values.shape))


@saved("common_scale")
class CommonScale(NamedTuple):
    """The numbers come first, then each category's columns."""

    numbers: NumberScales
    categories: list[CategoryScale]

    @classmethod
    def of(cls, sample: Array, columns: Sequence[Column]) -> Self:
        return cls(
            NumberScales.of(sample, [at for at, one in enumerate(columns) if not one.is_nominal]),
            [
                CategoryScale.of(sample, at, len(one.levels))
                for at, one in enumerate(columns)
                if one.is_nominal
            ],
        )

    @property
    def widths(self) -> list[int]:
        """How many scaled columns each of the table's has become."""
        return [1] * len(self.numbers.positions) + [one.encodings.shape[1] for one in self.categories]

    def scaled(self, tile: Array) -> Scaled:
        parts = [self.numbers.scaled(tile)] if len(self.numbers.positions) else []
        parts += [one.scaled(tile) for one in self.categories]
        if not self.categories:
            return parts[0]
        return Scaled(*(namespace(tile).concat(one, axis=1) for one in zip(*parts, strict=True)))


def sigmas_per_unit(values: Array) -> Array:
    """(2, width): below and above 0. A long side of a column is judged by its own length."""
    tail = tail_share(len(values))
    ends = np.quantile(values, [tail, 1 - tail], axis=0)
    return _SIGMAS_IN_RANGE / 2 / np.maximum(np.abs(ends), 0.5)
