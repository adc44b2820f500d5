"""What medoid methods ask of the distances: each row's two nearest medoids, and the cost of every swap."""

import math
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add
from typing import Any, Protocol

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.ops import arange
from gpudm.backend.threads import spans
from gpudm.kernels.dispatch import Memo, run
from gpudm.kernels.distance_tiles import DistanceTiles, Form

_CPU_TILE_COLUMNS = 1024
_PARTS = 4  # of the rows, for threads that cannot share the columns
_FEW_COLUMNS = 16
_CACHED_ROWS = 1000


class DistanceSource(Protocol):
    """Symmetric distances between n rows: from `points` by a `form`, `stored`, or only through `tile`."""

    n: int
    points: Array
    kernel: DistanceTiles
    memo: Memo

    @property
    def form(self) -> Form | None: ...

    @property
    def stored(self) -> Array | None: ...

    def tile(self, rows: Any, columns: Any) -> Array: ...


@dataclass(frozen=True, eq=False)
class Terms:
    """Rows that enter the sums with their new standing, and leave with their old one. All on the host."""

    rows: Array  # (m,)
    groups: Array  # (m, 2) int64: new, then old
    limits: Array  # (m, 4) float64: the new near and far limits, then the old ones; zeros if there are none
    n_groups: int
    memo: Memo = field(default_factory=dict)

    def of_tile(self, start: int, stop: int) -> "Terms":
        """Some of the terms, for a matrix that holds just their rows."""
        return Terms(np.arange(stop - start), self.groups[start:stop], self.limits[start:stop], self.n_groups)


def _is_fused(source: DistanceSource) -> bool:
    """On a GPU, writing a tile and reading it back costs little beside measuring it in float64."""
    return source.form is not None and source.form.body(source.kernel.body) == "cpu"


def is_quicker_than_reading(source: DistanceSource) -> bool:
    """Whether measuring a distance again costs less than fetching it from a matrix beyond the cache."""
    return _is_fused(source) and source.points.shape[1] <= _FEW_COLUMNS and source.n > _CACHED_ROWS


def swap_sums(source: DistanceSource, terms: Terms, candidates: Array | None = None) -> Array:
    """(groups + 1, candidates) sums over the terms' rows, new less old. None means all rows.

    With v a row's distance to a candidate, the last sum is of min(v, near), and a group's is of
    min(v, far) - min(v, near). If the limits are the distances to the two nearest medoids, the last sum is
    the cost with the candidate added, and a group's is what removing its medoid then adds.
    """
    if _is_fused(source):
        return run(
            __name__, "cpu", "sums_of_points", source.points, source.form, terms, candidates, source.memo
        )
    if source.stored is not None and candidates is None and source.kernel.body != "portable":
        return run(__name__, source.kernel.body, "sums_of_matrix", source.stored, terms)
    place, count = placement_of(source.points), source.n if candidates is None else len(candidates)
    width = count if place.is_gpu or source.stored is not None else min(count, _CPU_TILE_COLUMNS)
    heights = spans(len(terms.rows), tile_rows(place, 16 * width, at_least=32))

    def add_up(columns: tuple[int, int], part: list[tuple[int, int]]) -> Array:
        chosen = slice(*columns) if candidates is None else candidates[slice(*columns)]
        tiles = ((source.tile(terms.rows[a:b], chosen), terms.of_tile(a, b)) for a, b in part)
        return reduce(add, (run(__name__, source.kernel.body, "sums_of_matrix", *tile) for tile in tiles))

    if width < count:
        return place.xp.concat(map_on(place, partial(add_up, part=heights), spans(count, width)), axis=1)
    parts = [heights[first::_PARTS] for first in range(min(_PARTS, len(heights)))]
    return reduce(add, map_on(place, partial(add_up, (0, count)), parts))


def nearest_two(
    source: DistanceSource, medoids: Array, rows: Array | None = None
) -> tuple[Array, Array, Array]:
    """On the host, for `rows` or all: the first nearest medoid's place, its distance, and the next."""
    if _is_fused(source):
        labels, near, far = run(
            __name__, "cpu", "nearest_two", to_host(source.points), source.form, medoids, rows, source.memo
        )
        return labels, near, far
    place = placement_of(source.points)
    xp, chosen = place.xp, np.arange(source.n) if rows is None else rows

    def search(span: tuple[int, int]) -> list[Array]:
        tile = source.tile(medoids, chosen[slice(*span)])
        nearest = xp.argmin(tile, axis=0)
        others = xp.where(arange(len(medoids), tile)[:, None] == nearest, math.inf, tile)
        return [to_host(part) for part in (nearest, xp.min(tile, axis=0), xp.min(others, axis=0))]

    found = map_on(place, search, spans(len(chosen), tile_rows(place, 16 * len(medoids), at_least=1024)))
    labels, near, far = map(np.concatenate, zip(*found, strict=True))
    return labels, near, far
