"""LOCI's two ways through the radii: all of them, or a fixed set.

Both give *readings*, as host arrays with five columns: the radius r; the row's own count within alpha r;
the size N of its neighbourhood within r; N times the mean count's excess over its own; and N² times the
counts' variance. The radius is NaN where none is admissible.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from gpudm.backend import HOST, Array, Placement, to_host
from gpudm.backend.memory import map_tiles, tile_rows
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.core import saved
from gpudm.core.rows import sample_of
from gpudm.neighbors.radius import RadiusSearch
from gpudm.proximity import Space
from gpudm.proximity.metric import Metric

_QUERIES_IN_A_SWEEP = 384
_SAMPLE_ROWS = 256
_EXACT_SUM, _LIMB = 1 << 53, 1 << 21

_Pairs: TypeAlias = tuple[Array, Array, Array]  # ascending distances, and their two ends


@saved("loci_settings")
class LociSettings(NamedTuple):
    alpha: float
    n_min: int
    r_max: float


def ratios(readings: Array) -> Array:
    """MDEF over its deviation. Where the counts do not vary, both are 0."""
    return readings[..., 3] / np.sqrt(np.maximum(readings[..., 4], 1))


def highest_ratio(readings: Array) -> Array:
    """Its place among the admissible readings of the last axis but one."""
    return np.argmax(np.where(np.isnan(readings[..., 0]), -math.inf, ratios(readings)), axis=-1)


@saved(metric="_metric", points="_points", settings="settings")
class _Scan:
    """It keeps plain arrays, so that a model can be saved with it."""

    def __init__(self, space: Space, settings: LociSettings) -> None:
        self.settings = settings
        self._metric: Metric = space.metric
        self._points = to_host(space.points).copy()

    @property
    def n_rows(self) -> int:
        return len(self._points)

    def _space(self, place: Placement) -> Space:
        return Space(self._metric, place.put(self._points))


@saved("loci_exact_scan", cache="_memo")
class ExactScan(_Scan):
    """Every one of a row's distances, and every one over alpha. The time is cubic in the rows."""

    def peaks(self, space: Space) -> Array:
        matrix = to_host(space.tile())
        pairs = self._pairs(matrix)
        readings = self._sweep_all(pairs, matrix, are_new=False)
        # A run draws this row's curve, and sorting the pairs again would take a third of the fit's time.
        row = int(highest_ratio(readings))
        self._memo = {row: self._curve(pairs, matrix, row)}
        return readings

    def new_peaks(self, place: Placement, block: Array) -> Array:
        space = self._space(place)
        pairs, references = self._pairs(to_host(space.tile())), space.references()
        # Pieces this short take the training rows' own kernel, so that equal distances stay equal.
        pieces = (block[first:last, :] for first, last in spans(block.shape[0], 2048))
        return np.concatenate(
            [self._sweep_all(pairs, to_host(references.distances(piece)), are_new=True) for piece in pieces]
        )

    def curve(self, row: int) -> Array:
        if row in self._memo:
            return self._memo[row]
        matrix = to_host(self._space(HOST).tile())
        return self._curve(self._pairs(matrix), matrix, row)

    def _curve(self, pairs: _Pairs, matrix: Array, row: int) -> Array:
        return self._sweep(pairs, matrix[row : row + 1], False, whole_curve=True)

    def _pairs(self, matrix: Array) -> _Pairs:
        alpha, _, r_max = self.settings
        places = np.flatnonzero(np.triu(matrix <= r_max, 1))
        distances, firsts, seconds = _ascending(matrix, places)
        return distances / alpha, firsts, seconds

    def _sweep_all(self, pairs: _Pairs, distances: Array, are_new: bool) -> Array:
        m = len(distances)
        tasks = thread_count() * math.ceil(m / (_QUERIES_IN_A_SWEEP * thread_count()))
        blocks = spans(m, 32 * math.ceil(m / (32 * tasks)))
        return np.concatenate(
            parallel_map(lambda span: self._sweep(pairs, distances[slice(*span)], are_new), blocks)
        )

    def _sweep(self, pairs: _Pairs, distances: Array, are_new: bool, whole_curve: bool = False) -> Array:
        from gpudm.outlier.distance._loci_sweep import sweep

        events = _ascending(distances, np.flatnonzero(distances <= self.settings.r_max))
        out = np.zeros((2 * distances.size if whole_curve else len(distances), 5))
        out[:, 0] = math.nan
        sweep(pairs, *events, distances.shape, tuple(self.settings), are_new, whole_curve, out)
        return out


def _ascending(matrix: Array, places: Array) -> _Pairs:
    """The values at flat places, sorted, with their rows and columns."""
    values = matrix.take(places)
    order = np.argsort(values)
    ends = np.divmod(places.astype(np.uint32).take(order), np.uint32(matrix.shape[1]))
    return values.take(order), ends[0].astype(np.uint16), ends[1].astype(np.uint16)


@saved("loci_grid_scan", counts="_counts", radii="radii")
class GridScan(_Scan):
    """The same radii for every row, in three passes of the radius search."""

    def __init__(self, space: Space, settings: LociSettings, n_radii: int) -> None:
        super().__init__(space, settings)
        self.radii = _grid(space, settings, n_radii)

    def peaks(self, space: Space) -> Array:
        search = RadiusSearch.of(space)
        self._counts = self._own_counts(search, space.points)
        return self._read(space.place, search, space.points, self._counts, are_new=False)

    def new_peaks(self, place: Placement, block: Array) -> Array:
        search, points = RadiusSearch.of(self._space(place)), self._metric.embed(block)
        return self._read(place, search, points, self._own_counts(search, points) + 1, are_new=True)

    def curve(self, row: int) -> Array:
        distances = to_host(self._space(HOST).tile(slice(row, row + 1)))[0]
        held = (
            self._counts[distances <= radius, at].astype(np.int64) for at, radius in enumerate(self.radii)
        )
        sums = np.array([[len(counts), counts.sum(), counts @ counts] for counts in held])
        return self._readings(self._counts[row], sums[:, 0], sums[:, 1], sums[:, 2], are_new=False)

    def _own_counts(self, search: RadiusSearch, points: Array) -> Array:
        return to_host(search.counts(points, (self.settings.alpha * self.radii).tolist())).astype(np.int32)

    def _read(
        self, place: Placement, search: RadiusSearch, points: Array, own: Array, are_new: bool
    ) -> Array:
        def summed(weights: Array) -> Array:
            """Exactly: the kernel adds in float64, so large weights go in two parts."""
            if int(weights.max()) * self.n_rows >= _EXACT_SUM:
                return summed(weights // _LIMB) * _LIMB + summed(weights % _LIMB)
            return to_host(search.counts(points, self.radii.tolist(), place.put(weights)))

        def highest(own: Array, both: Array, squares: Array) -> Array:
            totals, sizes = np.divmod(both, self.n_rows + 1)
            readings = self._readings(own, sizes, totals, squares, are_new)
            best = highest_ratio(readings)
            return readings[np.arange(len(best)), best]

        counts = self._counts.astype(np.int64)
        sums = summed(counts * (self.n_rows + 1) + 1), summed(counts * counts)
        return map_tiles(highest, own, *sums, bytes_per_row=40 * len(self.radii))

    def _readings(self, own: Array, sizes: Array, totals: Array, squares: Array, are_new: bool) -> Array:
        # Sums about the row's own count are exact, and leave the variance nothing large to cancel.
        own = own.astype(np.int64)
        excess = totals - sizes * own
        deviations = (squares - own * (totals + excess)).astype(np.float64)
        sizes = sizes + are_new
        radii = np.where(sizes >= self.settings.n_min, self.radii, math.nan)
        spread = sizes * deviations - excess.astype(np.float64) ** 2
        return np.stack([radii, own, sizes, excess, spread], axis=-1)


def _grid(space: Space, settings: LociSettings, n_radii: int) -> Array:
    """Geometric, from where a sample's densest rows have `n_min` neighbours to where every row has all."""
    sample = sample_of(space.n, _SAMPLE_ROWS)
    rank, ends = settings.n_min - 1, []
    for first, last in spans(len(sample), tile_rows(space.place, 8 * space.n, at_least=16)):
        tile = to_host(space.tile(sample[first:last]))
        ends.append([np.partition(tile, rank, axis=1)[:, rank], tile.max(axis=1)])
    reaches, furthest = np.concatenate(ends, axis=1)
    # No two rows are further apart than twice any one row's furthest.
    high = min(max(2 * furthest.min(), furthest.max()) * (1 + 1e-9), settings.r_max)
    if high == 0:
        return np.zeros(1)
    low = np.quantile(reaches[reaches > 0], 0.05) * (1 + 1e-9) if reaches.any() else high / 1000
    return np.geomspace(min(low, high / 4), high, n_radii)
