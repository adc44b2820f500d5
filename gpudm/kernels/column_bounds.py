"""Each column's range and origin, from which a screen takes its shift and scale."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpudm.backend import Array, namespace, to_host
from gpudm.backend.ops import column_range

_SAMPLE_ROWS = 63
_OUTLYING = 2.0**15


def sample_step(n_rows: int) -> int:
    """Between the rows that the origin is taken from."""
    return -(-n_rows // _SAMPLE_ROWS)


@dataclass(frozen=True, eq=False)
class ColumnBounds:
    """Per-column float64 host arrays. The origin is a median, so an outlier cannot drag it away."""

    origin: Array
    low: Array
    high: Array
    typical_spread: float  # how far a usual row lies from the origin, in its furthest column
    resolution: float = math.inf  # the least gap between two sampled values of a column

    @classmethod
    def of(cls, table: Array) -> Self:
        low, high = column_range(table)
        sample = table[:: sample_step(table.shape[0]), :]
        summary = to_host(namespace(table).concat([low[None, :], high[None, :], sample])).astype(np.float64)
        middle = sample.shape[0] // 2
        ordered = np.sort(summary[2:], axis=0)
        origin = ordered[middle]
        with np.errstate(all="ignore"):  # input checks read NaN and infinity off the bounds
            typical_spread = float(np.sort(np.max(np.abs(summary[2:] - origin), axis=1))[middle])
            gaps = np.diff(ordered, axis=0)
        return cls(
            origin,
            summary[0],
            summary[1],
            typical_spread,
            float(np.min(gaps, where=gaps > 0, initial=math.inf)),
        )

    def covering(self, other: "ColumnBounds") -> "ColumnBounds":
        """These bounds, widened to hold the other's rows too."""
        return replace(self, low=np.minimum(self.low, other.low), high=np.maximum(self.high, other.high))

    def for_sums(self) -> "ColumnBounds":
        """These bounds with an origin whose subtraction never rounds, so that it erases no small value."""
        exact = np.abs(self.high - self.low) <= np.minimum(np.abs(self.low), np.abs(self.high))
        origin = np.where(exact, self.origin, 0.0)
        return replace(
            self, origin=origin, low=np.minimum(self.low, origin), high=np.maximum(self.high, origin)
        )

    def without_outliers(self) -> "ColumnBounds":
        """These bounds, cut down to a generous multiple of the typical spread."""
        reach = _OUTLYING * self.typical_spread or math.inf
        return replace(
            self,
            low=np.maximum(self.low, self.origin - reach),
            high=np.minimum(self.high, self.origin + reach),
        )

    @property
    def spread(self) -> float:
        """No value is further than this from its column's origin."""
        return float(np.max(self.high - self.low))

    @property
    def constants(self) -> Array:
        """Each constant column's value, else 0: a shift that never rounds, after which scaling is safe."""
        return np.where(self.low == self.high, self.low, 0.0)

    def scale_to(self, exponent: int) -> float:
        """The power of two that brings the spread just under 2**exponent. Multiplying by it is exact."""
        return math.ldexp(1.0, min(exponent - math.frexp(self.spread)[1], 1000))

    @property
    def unit(self) -> float:
        """1, or the power of two to divide by so that float64 squares neither overflow nor vanish."""
        spread = self.spread
        if spread == 0 or 1e-100 < spread < 1e100:
            return 1.0
        # A huge table shrinks no further than it must, in case its spread is one outlier's.
        return 1 / self.scale_to(0 if spread < 1 else 320)
