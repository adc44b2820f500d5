"""A table's rows under a proximity: exact distances in tiles, as a matrix, and to new rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpudm.backend import Array, Placement, namespace, placement_of, to_host
from gpudm.backend.memory import map_on, require, tile_rows
from gpudm.backend.ops import arange, as_float64, contiguous, gather
from gpudm.backend.threads import spans
from gpudm.core import saved
from gpudm.core.columns import Column
from gpudm.core.rows import Rows, join
from gpudm.errors import InputError
from gpudm.kernels.dispatch import Memo, in_tiles_of
from gpudm.kernels.distance_tiles import DistanceTiles, Form, distance_tile
from gpudm.kernels.distance_tiles.portable import condense
from gpudm.proximity.distance import Distance
from gpudm.proximity.metric import Metric, MetricName
from gpudm.proximity.precomputed import (
    ROUNDING,
    asymmetry_error,
    check_square,
    checked_graph,
    diagonal_error,
    filled,
)

Selection: TypeAlias = slice | Array | None
"""Some training rows: a slice, row numbers on any device, or None for all."""

_SAMPLED_ROWS = 32


def matrix_bytes(n_rows: int, condensed: bool = False) -> int:
    return 4 * n_rows * (n_rows - 1) if condensed else 8 * n_rows * n_rows


@saved("reference_rows")
@dataclass(frozen=True, eq=False)
class ReferenceRows:
    """Some training rows, such as medoids, kept so that new rows can be measured against them."""

    metric: Metric
    points: Array  # on the host; row numbers for a precomputed metric

    def distances(self, block: Array) -> Array:
        """(m, references) float64 distances from new rows, as `Estimator._applying` gives them."""
        return self.reduce(block, lambda distances: distances)

    def reduce(self, block: Array, per_row: Callable[[Array], Array]) -> Array:
        """A row-wise function of those distances, in bounded memory."""
        place, queries = placement_of(block), self.metric.embed(block)
        references = place.put(self.points)
        memo: Memo = {}

        def measure(part: Array) -> Array:
            if self.metric.is_precomputed:
                return as_float64(place.xp.take(filled(part), references, axis=1))
            found = distance_tile(part, references, self.metric.form, memo=memo)
            return self.metric.restore(found, part)

        tiles = spans(queries.shape[0], tile_rows(place, 8 * len(self.points), at_least=128))
        with in_tiles_of(queries, queries if self.metric.is_precomputed else references):
            return join([per_row(measure(queries[start:stop, :])) for start, stop in tiles])


class Space:
    """The training rows as points, where the rows live. A model keeps only `metric` or `references`."""

    def __init__(self, metric: Metric, points: Array, kernel: DistanceTiles | None = None) -> None:
        self.metric, self.points = metric, points
        self.n: int = points.shape[0]
        self.place: Placement = placement_of(points)
        self.kernel = kernel or DistanceTiles(points)
        self.memo: Memo = {}

    @classmethod
    def fit(cls, metric: MetricName, p: float, rows: Rows, columns: Sequence[Column] | None = None) -> Self:
        fitted = Metric.fit(metric, p, rows, columns)
        points = fitted.embed(rows.whole())
        if fitted.is_precomputed:
            points = checked_graph(points) if sparse.issparse(points) else _checked_matrix(points)
        return cls(fitted, points)

    @property
    def row_numbers(self) -> Array:
        return self.place.xp.arange(
            self.n, dtype=self.place.xp.int64, device=getattr(self.points, "device", None)
        )

    def take(self, rows: Selection) -> Array:
        """Some rows' points."""
        return self._take(self.points, rows)

    @property
    def distance(self) -> Distance | None:
        """Where given, the Minkowski kernels apply to `points`, and its `restore` to their answers."""
        return self.metric.distance

    @property
    def form(self) -> Form | None:
        """Where given, kernels that apply it to `points` find the true distances."""
        if self.distance is not None:
            is_plain = self.distance.unit == 1 and not self.distance.haversine
            return Form(self.distance.p, cosine=self.distance.cosine) if is_plain else None
        return None if self.metric.is_precomputed else self.metric.form

    @property
    def stored(self) -> Array | None:
        """The matrix, if the metric is precomputed."""
        return self.points if self.metric.is_precomputed else None

    def _take(self, values: Array, chosen: Selection) -> Array:
        if chosen is None:
            return values
        if isinstance(chosen, slice) and not sparse.issparse(values):
            return values[slice(*chosen.indices(self.n)), ...]
        return values[chosen] if sparse.issparse(values) else gather(values, self.place.put(chosen))

    def tile(self, rows: Selection = None, columns: Selection = None) -> Array:
        """Float64 distances between two sets of training rows. Of a precomputed matrix it may be a view."""
        if sparse.issparse(self.points):
            return filled(self.take(rows)[:, slice(None) if columns is None else columns])
        if self.metric.is_precomputed:
            if columns is None or isinstance(columns, slice):
                return self._take(self.points, rows)[:, slice(*(columns or slice(None)).indices(self.n))]
            starts = self._take(self.row_numbers, rows)[:, None] * self.n
            return gather(self.place.xp.reshape(self.points, (-1,)), starts + self.place.put(columns))
        queries, references = self._take(self.points, rows), self._take(self.points, columns)
        memo = self.memo if columns is None else None
        found = self.kernel.tile(queries, references, self.form or self.metric.form, memo)
        return found if self.form else self.metric.restore(found, queries)

    def tiles(self, columns: Selection = None) -> Iterator[tuple[int, Array]]:
        """(first row, tile) for bounded runs of rows against `columns`."""
        width = self._take(self.row_numbers, columns).shape[0]
        for start, stop in spans(self.n, tile_rows(self.place, 8 * width, at_least=128)):
            yield start, self.tile(slice(start, stop), columns)

    def subset(self, rows: Selection) -> "Space":
        points = self.tile(rows, rows) if self.metric.is_precomputed else self._take(self.points, rows)
        return Space(self.metric, points, self.kernel)

    def references(self, rows: Selection = None) -> ReferenceRows:
        values = self.row_numbers if self.metric.is_precomputed else self.points
        return ReferenceRows(self.metric, to_host(self._take(values, rows)).copy())

    def matrix(self, remedy: str) -> Array:
        """All (n, n) distances, or a refusal that ends in `remedy`. A precomputed one is the user's own."""
        if not self.metric.is_precomputed:
            require(self.place, matrix_bytes(self.n), f"The distances between {self.n:,} rows", remedy)
        return self.tile()

    def condensed(self, remedy: str) -> Array:
        """A new array of the distances of all pairs i < j, in SciPy's order, or a refusal."""
        require(self.place, matrix_bytes(self.n, True), f"The distances between {self.n:,} rows", remedy)
        if self.form is None:
            return condense(
                lambda start, stop: self.tile(slice(start, stop), slice(start, None)), self.points
            )
        return self.kernel.condensed(self.points, self.form)


def _refuse_filled_graph(matrix: Array) -> None:
    """Zeros between duplicates form groups. Those of a sparse graph that was made dense link all rows."""
    xp, n = namespace(matrix), matrix.shape[0]
    sample = matrix[:: -(-n // _SAMPLED_ROWS), :]
    if 2 * int(xp.count_nonzero(sample)) < sample.shape[0] * (n - 1) and bool(xp.any(matrix != 0)):
        is_zero = sparse.csr_array(to_host(matrix == 0))
        if connected_components(is_zero, connection="strong")[0] == 1:
            raise InputError(
                "Most of X is 0, as if a sparse graph had been filled in, and its far pairs would count as "
                "the nearest. With metric 'precomputed' give every distance or, in Python, the sparse graph."
            )


def _checked_matrix(given: Array) -> Array:
    """Float64, exactly symmetric and zero on the diagonal; a copy only where rounding must be undone."""
    xp, place, (n, width) = namespace(given), placement_of(given), given.shape
    check_square(n, width)
    matrix = contiguous(as_float64(given))
    _refuse_filled_graph(matrix)
    side = 8192 if place.is_gpu else 256

    def gap(corner: tuple[int, int]) -> float:
        rows, columns = (slice(first, min(first + side, n)) for first in corner)
        return float(xp.max(xp.abs(matrix[rows, columns] - matrix[columns, rows].T)))

    corners = [(top, left) for top in range(0, n, side) for left in range(top, n, side)]
    lopsided, diagonal = max(map_on(place, gap, corners)), xp.linalg.diagonal(matrix)
    if not (lopsided or bool(xp.any(diagonal != 0))):
        return matrix
    slack = ROUNDING * float(xp.max(matrix))
    if float(xp.max(diagonal)) > slack:
        raise diagonal_error(int(xp.argmax(diagonal)), float(xp.max(diagonal)))
    if lopsided > slack:
        raise asymmetry_error(matrix, *divmod(int(xp.argmax(xp.abs(matrix - matrix.T))), n))
    own = arange(n, matrix)
    return xp.where(own[:, None] == own, 0.0, (matrix + matrix.T) / 2)
