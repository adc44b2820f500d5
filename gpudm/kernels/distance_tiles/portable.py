"""Distance tiles on the Array API."""

import math
from collections.abc import Callable

import numpy as np

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.ops import arange, as_float64
from gpudm.backend.threads import spans
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_tiles import Form, pairs_before
from gpudm.kernels.pairwise import direct_distances

_SCIPY_NAMES = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}


def _mismatches(queries: Array, references: Array, flags: int) -> Array:
    xp = namespace(queries)
    # Sums of zeros and ones are exact in any order, so products may count them.
    known = [~xp.isnan(rows[:, :-1]) for rows in (queries, references)]
    left, right = (as_float64(rows[:, :flags] == 1) for rows in (queries, references))
    left_known, right_known = map(as_float64, known)
    both = left @ right.T
    either = left @ right_known[:, :flags].T + left_known[:, :flags] @ right.T - both
    summed, compared = either - both, either + left_known[:, flags:] @ right_known[:, flags:].T
    for column in range(flags, queries.shape[1] - 1):
        size = xp.abs(queries[:, column : column + 1] - references[:, column])
        summed += xp.where(size < 1, size, as_float64(size >= 1))
    unless_alike = 1 - queries[:, -1:] * references[:, -1]
    return xp.where(compared > 0, summed / xp.clip(compared, min=1.0), unless_alike)


def _between(queries: Array, references: Array, form: Form) -> Array:
    if form.flags is not None:
        return _mismatches(queries, references, form.flags)
    if form.cosine:
        chords = _between(queries, references, Form())
        return chords * chords / 2
    if isinstance(queries, np.ndarray) and form.p in _SCIPY_NAMES:
        from scipy.spatial.distance import cdist

        return cdist(queries, references, _SCIPY_NAMES[form.p])
    return direct_distances(queries, references, form.p)


def distance_tile(queries: Array, references: Array, form: Form, _: Memo) -> Array:
    place, m, n = placement_of(queries), queries.shape[0], references.shape[0]
    if m <= (height := tile_rows(place, 32 * n)):
        return _between(queries, references, form)
    distances = place.xp.empty((m, n), dtype=place.xp.float64, device=queries.device)

    def fill(span: tuple[int, int]) -> None:
        distances[span[0] : span[1], :] = _between(queries[span[0] : span[1], :], references, form)

    map_on(place, fill, spans(m, height))
    return distances


def condense(beyond: Callable[[int, int], Array], like: Array) -> Array:
    """Condensed distances from `beyond(start, stop)`: those rows against all rows from `start` on."""
    place, n = placement_of(like), like.shape[0]
    distances = place.xp.empty(n * (n - 1) // 2, dtype=place.xp.float64, device=like.device)

    def fill(span: tuple[int, int]) -> None:
        start, stop = span
        later = arange(stop - start, like)[:, None] < arange(n - start, like)
        distances[pairs_before(start, n) : pairs_before(stop, n)] = beyond(start, stop)[later]

    map_on(place, fill, spans(n - 1, tile_rows(place, 32 * n)))
    return distances


def condensed_distances(points: Array, form: Form) -> Array:
    return condense(lambda start, stop: _between(points[start:stop, :], points[start:, :], form), points)
