"""Column sums and moments in float64, in any units."""

from collections.abc import Callable

import numpy as np

from gpudm.backend import Array
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.ops import as_float64
from gpudm.backend.threads import spans
from gpudm.core.rows import Rows
from gpudm.kernels.column_moments import column_moments

# By the dtype's bits. Real float32 data, such as ten minutes of epoch seconds, can span very few.
_NOISE_ULPS = {32: 2, 64: 8}
_NOISE_LEFT = 1e-6


def column_sums(rows: Rows, function: Callable[[Array], Array]) -> Array:
    """The column sums of `function` of every float64 tile."""
    xp = rows.place.xp

    def of_tile(tile: Array) -> Array:
        values = function(as_float64(tile))
        if isinstance(values, np.ndarray):  # NumPy's own sum is slow down short rows
            return np.einsum("ij->j", values)
        return xp.sum(values, axis=0)

    def of_block(_: int, block: Array) -> Array:
        tiles = spans(block.shape[0], tile_rows(rows.place, 8 * block.shape[1]))
        return xp.sum(xp.stack(map_on(rows.place, lambda at: of_tile(block[slice(*at), :]), tiles)), axis=0)

    return rows.add_up(of_block)


def is_constant(rows: Rows) -> Array:
    """On the host: whether a column's values differ by no more than rounding, as 0.1 + 0.2 and 0.3 do."""
    bounds, precision = rows.bounds, rows.place.xp.finfo(next(iter(rows))[1].dtype)
    exponents = np.frexp(np.maximum(np.abs(bounds.low), np.abs(bounds.high)))[1]
    return bounds.high - bounds.low <= np.ldexp(
        _NOISE_ULPS[precision.bits] * float(precision.eps), exponents - 1
    )


def column_ranges(rows: Rows) -> Array:
    """Each column's greatest value less its least. A constant one gets 1, or enough to hide its rounding."""
    ranges = rows.bounds.high - rows.bounds.low
    constant = is_constant(rows)
    ranges[constant] = np.maximum(1.0, ranges[constant] / _NOISE_LEFT)
    return rows.place.put(ranges)


def rounding_noise(rows: Rows) -> Array:
    """The range of each column that is constant but for rounding; 0 for the others."""
    return rows.place.put(np.where(is_constant(rows), rows.bounds.high - rows.bounds.low, 0.0))


def mean_and_scale(rows: Rows) -> tuple[Array, Array]:
    """Each column's mean, and its standard deviation or, where it is constant, its `column_ranges`."""
    xp = rows.place.xp
    # Relative to its range, no column's squares overflow or vanish; about its median, they do not cancel.
    origin, ranges = rows.place.put(rows.bounds.origin), column_ranges(rows)
    _, offset, square = xp.unstack(
        rows.add_up(lambda _, b: column_moments(b, origin, ranges)) / rows.shape[0]
    )
    deviation = xp.sqrt(xp.clip(square - offset * offset, min=0.0))
    return origin + offset * ranges, xp.where(rows.place.put(is_constant(rows)), ranges, deviation * ranges)


def known_means(rows: Rows) -> Array:
    """Of the values that are not NaN; 0 for a column without any. A constant column's is that constant."""
    xp = rows.place.xp

    def about(origin: Array) -> Array:
        with np.errstate(over="ignore"):  # only the squares can
            powers = rows.add_up(lambda _, block: column_moments(block, origin, xp.ones_like(origin)))
        return origin + powers[1, :] / xp.clip(powers[0, :], min=1.0)

    mean = about(rows.place.put(np.nan_to_num(rows.bounds.origin)))
    return about(mean) if np.isnan(rows.bounds.origin).any() else mean
