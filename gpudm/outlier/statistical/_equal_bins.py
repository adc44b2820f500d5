"""Bins of equal width over each column's range."""

from typing import NamedTuple, Self

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.ops import contiguous
from gpudm.core import Rows, saved
from gpudm.core.moments import column_ranges, is_constant
from gpudm.outlier.statistical._base import rounding_of

_MOST_SLACK = 1e-3


@saved("equal_bins")
class EqualBins(NamedTuple):
    """A bin holds its lower edge, also where rounding has left a value just short of it. Host arrays."""

    low: Array
    width: Array
    slack: Array  # in bins
    n_bins: int

    @classmethod
    def of(cls, rows: Rows, n_bins: int) -> Self:
        """A constant column's value stands in the middle of a range of 1."""
        ranges = to_host(column_ranges(rows))
        low, width = rows.bounds.low - is_constant(rows) * ranges / 2, ranges / n_bins
        return cls(low, width, np.minimum(4 * (rounding_of(rows) / width) + 1e-12, _MOST_SLACK), int(n_bins))

    def by_column(self, tile: Array, reach: float | None = None) -> Array:
        """(columns, rows) int64 bins. A value more than `reach` widths outside them all gets `n_bins`."""
        place = placement_of(tile)
        xp, (low, width, slack) = place.xp, (place.put(one[:, None]) for one in self[:3])
        places = contiguous(tile.T) - low
        places /= width
        places += slack
        bins = xp.astype(xp.clip(places, 0.0, self.n_bins - 1.0), xp.int64)
        if reach is None:
            return bins
        return xp.where((places < -reach) | (places > self.n_bins + reach + 2 * slack), self.n_bins, bins)
