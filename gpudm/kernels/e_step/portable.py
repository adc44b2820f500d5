"""The E-step on the Array API, in float64. Tiles are component-major, so that reductions run along rows."""

import math
from collections.abc import Iterator

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.memory import map_on, tile_rows
from gpudm.backend.ops import as_float64, contiguous
from gpudm.backend.threads import spans
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.e_step import PassSettings
from gpudm.kernels.precision import TOLERANCE
from gpudm.kernels.rounding import FLOAT64, dot_error

_LEAST_EXPONENT = -700.0  # below it exp gives subnormal numbers, which are slow
_MOST_PARTS = 4  # of the rows, for threads. Each holds its own moments, so large ones allow fewer.


class _Differences:
    """Direct differences from every mean: (k, d, rows) values for a tile."""

    def __init__(self, mixture: tuple[Array, ...]) -> None:
        self.log_scales, self.means, self.whiteners = mixture
        self.cells_per_row = self.means.shape[0] * self.means.shape[1]

    def joints(self, columns: Array) -> Array:
        differences = columns - self.means[:, :, None]
        full = self.whiteners.ndim == 3
        white = self.whiteners @ differences if full else self.whiteners[:, :, None] * differences
        white *= white
        return self.log_scales[:, None] - 0.5 * namespace(white).sum(white, axis=1)

    def moments(self, columns: Array, shares: Array, anchors: Array) -> tuple[Array, Array]:
        differences = columns - anchors[:, :, None]
        firsts = (differences @ shares[:, :, None])[:, :, 0]
        if self.whiteners.ndim == 3:
            return firsts, (differences * shares[:, None, :]) @ differences.mT
        differences *= differences
        return firsts, (differences @ shares[:, :, None])[:, :, 0]


class _Products:
    """Diagonal components in the dot form, about one origin."""

    def __init__(self, mixture: tuple[Array, ...], origin: Array) -> None:
        log_scales, means, whiteners = mixture
        xp = namespace(means)
        self._origin, self.cells_per_row = origin, means.shape[0] + 2 * means.shape[1]
        whiteners = xp.broadcast_to(whiteners, means.shape)
        white = (means - origin) * whiteners
        self.remoteness = xp.sum(white * white, axis=1)
        self._starts = (log_scales - 0.5 * self.remoteness)[:, None]
        self._slopes, self._curvatures = white * whiteners, -0.5 * whiteners * whiteners

    def joints(self, columns: Array) -> Array:
        centred = columns - self._origin[:, None]
        return self._slopes @ centred + self._curvatures @ (centred * centred) + self._starts

    def moments(self, columns: Array, shares: Array, anchors: Array) -> tuple[Array, Array]:
        centred, shifts = (columns - self._origin[:, None]).T, anchors - self._origin
        sums = shares @ centred
        firsts = sums - namespace(shares).sum(shares, axis=1, keepdims=True) * shifts
        return firsts, shares @ (centred * centred) - shifts * (sums + firsts)


def _choose_form(mixture: tuple[Array, ...], settings: PassSettings) -> _Differences | _Products:
    _, means, whiteners = mixture
    if whiteners.ndim == 2:
        place, d = placement_of(means), means.shape[1]
        products = _Products(mixture, place.put(settings.bounds.origin))
        # The dot form errs by g (2 |mean| + D)² / 2 at most, in whitened units.
        error = 4 * dot_error(d, FLOAT64) * float(place.xp.max(products.remoteness))
        if error < min(settings.tolerance, TOLERANCE["float64"]) * d:
            return products
    return _Differences(mixture)


def _tile_height(table: Array, form: _Differences | _Products) -> int:
    return tile_rows(placement_of(table), 8 * form.cells_per_row, at_least=256)


def _tiles(table: Array, form: _Differences | _Products) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Each tile's (d, rows) values, (k, rows) joints and responsibilities, and (rows,) log densities."""
    xp = namespace(table)
    for start, stop in spans(table.shape[0], _tile_height(table, form)):
        columns = contiguous(as_float64(table[start:stop, :]).T)
        joints = form.joints(columns)
        best = xp.max(joints, axis=0)
        below = joints - best
        shares = xp.exp(xp.clip(below, min=_LEAST_EXPONENT))
        total = xp.sum(shares, axis=0)
        yield (
            columns,
            joints,
            xp.where(below > _LEAST_EXPONENT / 2, shares / total, 0.0),
            best + xp.log(total),
        )


def expect(
    table: Array,
    mixture: tuple[Array, ...],
    anchors: Array | None,
    guesses: Array | None,
    settings: PassSettings,
    memo: Memo,
) -> tuple[Array, ...]:
    xp = namespace(table)
    form = _choose_form(mixture, settings)

    def of_part(part: tuple[int, int]) -> tuple[Array, ...]:
        densities, labels, sums = [], [], [0.0, 0.0, 0.0]
        for columns, joints, shares, density in _tiles(table[part[0] : part[1], :], form):
            densities.append(density)
            labels.append(xp.astype(xp.argmax(joints, axis=0), xp.int32))
            if anchors is not None:
                terms = xp.sum(shares, axis=1), *form.moments(columns, shares, anchors)
                sums = [total + term for total, term in zip(sums, terms, strict=True)]
        return xp.concat(densities), xp.concat(labels), *sums

    place, n = placement_of(table), table.shape[0]
    n_parts = min(_MOST_PARTS, tile_rows(place, 2 * math.prod(mixture[2].shape)))
    parts = spans(n, max(_tile_height(table, form), -(-n // n_parts)))
    densities, labels, *sums = zip(*map_on(place, of_part, parts), strict=True)
    return xp.concat(densities), xp.concat(labels), *(() if anchors is None else map(sum, sums))


def posteriors(table: Array, mixture: tuple[Array, ...], settings: PassSettings) -> Array:
    tiles = _tiles(table, _choose_form(mixture, settings))
    return namespace(table).concat([shares.T for _, _, shares, _ in tiles])
