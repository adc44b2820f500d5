"""The E-step in Numba, by direct differences.

Rows are visited in the order of their guessed components, so the rows of a panel agree on which
components matter. A distance is abandoned once it is too long for the whole panel.
"""

import math

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import QUAD, lane_count, pack, packing, panel_length, read_only, vectors
from gpudm.kernels._numba.simd import Vec, fma, lanes, load, load_splat, splat, store, where_less
from gpudm.kernels._numba.simd_math import exp, log
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.e_step import PassSettings, rounded

_PANELS = 32  # in a tile
_STRIDE = _PANELS + 1  # odd, so that the rows of a buffer do not share cache sets
_MOMENT_BYTES = 1 << 27  # of all tasks together


@inline
def _sort_rows(guesses: Array, first: int, last: int, edges: Array, order: Array) -> None:
    """A counting sort. The rest of `order` repeats a row, so that the last panel is whole."""
    for row in range(first, last):
        edges[guesses[row] + 1] += 1
    for component in range(1, len(edges)):
        edges[component] += edges[component - 1]
    for row in range(first, last):
        order[edges[guesses[row]]] = row
        edges[guesses[row]] += 1
    for position in range(last - first, len(order)):
        order[position] = order[position - 1]


@inline
def _whitened_quad(
    tile: Array, at: int, centres: Array, whiteners: Array, biases: Array, component: int, first: int, d: int
) -> tuple[Vec, Vec, Vec, Vec]:
    """Four whitened coordinates from `first` on, for the panel at offset `at`."""
    step, own = lanes(tile), component * centres.shape[1]
    z0, z1 = load_splat(biases, own + first), load_splat(biases, own + first + 1)
    z2, z3 = load_splat(biases, own + first + 2), load_splat(biases, own + first + 3)
    if whiteners.shape[1] == centres.shape[1]:
        at, own = at + first * step, own + first
        return (
            fma(load(tile, at) - load_splat(centres, own), load_splat(whiteners, own), z0),
            fma(load(tile, at + step) - load_splat(centres, own + 1), load_splat(whiteners, own + 1), z1),
            fma(load(tile, at + 2 * step) - load_splat(centres, own + 2), load_splat(whiteners, own + 2), z2),
            fma(load(tile, at + 3 * step) - load_splat(centres, own + 3), load_splat(whiteners, own + 3), z3),
        )
    offset = (own + first) * centres.shape[1]
    for feature in range(min(first + QUAD, d)):
        values = load(tile, at + feature * step) - load_splat(centres, own + feature)
        z0 = fma(values, load_splat(whiteners, offset), z0)
        z1 = fma(values, load_splat(whiteners, offset + 1), z1)
        z2 = fma(values, load_splat(whiteners, offset + 2), z2)
        z3 = fma(values, load_splat(whiteners, offset + 3), z3)
        offset += QUAD
    return z0, z1, z2, z3


@inline
def _find_joints(
    tile: Array,
    stride: int,
    homes: Array,
    panels: int,
    mixture: tuple[Array, Array, Array, Array],
    d: int,
    cutoff: float,
    best: Array,
    joints: Array,
    live: Array,
) -> None:
    """Each panel's home goes first and sets the bar. `live` marks the joints that were finished."""
    log_scales, centres, whiteners, biases = mixture
    step = lanes(tile)
    for panel in range(panels):
        store(best, panel * step, splat(tile, -math.inf))
    for turn in range(-1, len(log_scales)):
        for panel in range(panels):
            if turn == homes[panel]:
                continue
            component = homes[panel] if turn < 0 else turn
            log_scale, so_far = load_splat(log_scales, component), load(best, panel * step)
            room = (log_scale - so_far - cutoff) * 2
            squares, first, matters = splat(tile, 0), 0, True
            while matters and first < d:
                z0, z1, z2, z3 = _whitened_quad(
                    tile, panel * stride, centres, whiteners, biases, component, first, d
                )
                squares += fma(z0, z0, fma(z1, z1, fma(z2, z2, z3 * z3)))
                matters = simd.at_most(squares, room) != 0
                first += QUAD
            live[component, panel] = matters
            if matters:
                joint = fma(squares, -0.5, log_scale)
                store(joints, (component * _STRIDE + panel) * step, joint)
                store(best, panel * step, simd.maximum(joint, so_far))


@inline
def _normalise(panel: int, cutoff: float, best: Array, joints: Array, live: Array) -> tuple[Vec, Vec]:
    """Turn a panel's joints into unscaled responsibilities. Returns their total, and the labels."""
    step = lanes(best)
    top, total, labels = load(best, panel * step), splat(best, 0), splat(best, 0)
    for component in range(len(live) - 1, -1, -1):
        if live[component, panel]:
            at = (component * _STRIDE + panel) * step
            below = load(joints, at) - top
            shares = where_less(below, cutoff, 0, exp(simd.maximum(below, cutoff)))
            store(joints, at, shares)
            total += shares
            labels = where_less(below, 0, labels, component)
    return total, labels


@inline
def _add_squares(
    tile: Array, stride: int, chosen: Array, count: int, shares: Array, anchor: Array, moments: Array
) -> None:
    """Rows 0 and 1 of `moments` take the first and second moments, and row 2 the count."""
    step, total = lanes(tile), splat(tile, 0)
    for slot in range(count):
        total += load(shares, slot * step)
    moments[2, 0] += simd.total(total)
    for feature in range(0, moments.shape[1], 2):
        from0, from1 = load_splat(anchor, feature), load_splat(anchor, feature + 1)
        first0 = first1 = second0 = second1 = splat(tile, 0)
        for slot in range(count):
            at, share = chosen[slot] * stride + feature * step, load(shares, slot * step)
            values0, values1 = load(tile, at) - from0, load(tile, at + step) - from1
            weighted0, weighted1 = values0 * share, values1 * share
            first0, first1 = first0 + weighted0, first1 + weighted1
            second0, second1 = fma(weighted0, values0, second0), fma(weighted1, values1, second1)
        moments[0, feature] += simd.total(first0)
        moments[0, feature + 1] += simd.total(first1)
        moments[1, feature] += simd.total(second0)
        moments[1, feature + 1] += simd.total(second1)


@inline
def _add_products(
    tile: Array, stride: int, chosen: Array, count: int, rooted: Array, anchor: Array, d: int, moments: Array
) -> None:
    """The lower half of the Gram matrix of sqrt(share) * (1, row - anchor). `rooted` brings the shares."""
    step = lanes(tile)
    span = _STRIDE * step
    for slot in range(count):
        root = simd.sqrt(load(rooted, slot * step))
        store(rooted, slot * step, root)
        for feature in range(d):
            values = load(tile, chosen[slot] * stride + feature * step) - load_splat(anchor, feature)
            store(rooted, (feature + 1) * span + slot * step, values * root)
    for i in range(0, d + 1, 2):
        for j in range(0, i + 1, 2):
            a00 = a01 = a10 = a11 = splat(tile, 0)
            for slot in range(count):
                left, right = i * span + slot * step, j * span + slot * step
                left0, left1 = load(rooted, left), load(rooted, left + span)
                right0, right1 = load(rooted, right), load(rooted, right + span)
                a00, a01 = fma(left0, right0, a00), fma(left0, right1, a01)
                a10, a11 = fma(left1, right0, a10), fma(left1, right1, a11)
            moments[i, j] += simd.total(a00)
            moments[i, j + 1] += simd.total(a01)
            moments[i + 1, j] += simd.total(a10)
            moments[i + 1, j + 1] += simd.total(a11)


@kernel
def _expect_rows(
    table: Array,
    first: int,
    last: int,
    frame: Array,
    guesses: Array,
    mixture: tuple[Array, Array, Array, Array],
    anchors: Array,
    cutoff: float,
    room: tuple[Array, ...],
    densities: Array,
    labels: Array,
    posteriors: Array,
    moments: Array,
) -> None:
    """`posteriors` and `moments` are empty when they are not wanted."""
    tile, joints, rooted, best, inverses, answers, order, edges, homes, chosen, live = room
    d, step, stride = table.shape[1], lanes(tile), len(tile) // _PANELS
    _sort_rows(guesses, first, last, edges, order)
    for start in range(0, last - first, _PANELS * step):
        panels = min(_PANELS, -((start - last + first) // step))
        for panel in range(panels):
            pack(table, order, start + panel * step, frame, tile[panel * stride :])
            homes[panel] = guesses[order[start + panel * step]]
        _find_joints(tile, stride, homes, panels, mixture, d, cutoff, best, joints, live)
        for panel in range(panels):
            total, likeliest = _normalise(panel, cutoff, best, joints, live)
            store(inverses, panel * step, 1 / total)
            store(answers, 0, load(best, panel * step) + log(total))
            store(answers, step, likeliest)
            filled = min(step, last - first - start - panel * step)
            for lane in range(filled):
                row = order[start + panel * step + lane]
                densities[row], labels[row] = answers[lane], answers[step + lane]
            for lane in range(filled, step):
                inverses[panel * step + lane] = 0
        for component in range(len(live) if posteriors.size or moments.size else 0):
            count = 0
            for panel in range(panels):
                if live[component, panel]:
                    shares = load(joints, (component * _STRIDE + panel) * step) * load(inverses, panel * step)
                    store(rooted, count * step, shares)
                    chosen[count] = panel
                    count += simd.total(shares) > 0
            if posteriors.size:
                for slot in range(count):
                    position = start + chosen[slot] * step
                    for lane in range(min(step, last - first - position)):
                        posteriors[order[position + lane], component] = rooted[slot * step + lane]
            elif count and moments.shape[1] == 3:
                _add_squares(tile, stride, chosen, count, rooted, anchors[component], moments[component])
            elif count:
                _add_products(tile, stride, chosen, count, rooted, anchors[component], d, moments[component])


def _padded(values: Array, width: int) -> Array:
    padded = np.zeros((len(values), *(width,) * (values.ndim - 1)), values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def _lay_out(mixture: tuple[Array, ...], shift: Array, dtype: type) -> tuple[Array, ...]:
    """Columns are padded to whole quads, and each full whitener is a flat run of quads."""
    log_scales, *rest = rounded(mixture, shift, dtype)
    k, width = len(log_scales), -(-rest[0].shape[1] // QUAD) * QUAD
    centres, whiteners, biases = (_padded(part, width) for part in rest)
    if whiteners.ndim == 3:
        whiteners = np.ascontiguousarray(whiteners.reshape(k, -1, QUAD, width).mT).reshape(k, -1)
    return log_scales, centres, whiteners, biases


def _room(rows: int, k: int, d: int, dtype: type) -> tuple[Array, ...]:
    tile = vectors(_PANELS * (panel_length(d) + 1), dtype)
    rooted = vectors(_STRIDE * (d + 2), dtype)
    tile.reshape(_PANELS, -1)[:, d * lane_count(dtype) :] = rooted[-_STRIDE * lane_count(dtype) :] = 0
    return (
        *(tile, vectors(k * _STRIDE, dtype), rooted, *(vectors(_PANELS, dtype) for _ in range(3))),
        *(np.empty(rows + lane_count(dtype), np.int64), np.zeros(k + 1, np.int64)),
        *(np.empty(_PANELS, np.int64), np.empty(_PANELS, np.int64), np.empty((k, _PANELS), np.bool_)),
    )


def _pass(
    table: Array,
    mixture: tuple[Array, ...],
    anchors: Array | None,
    guesses: Array | None,
    settings: PassSettings,
    posteriors: Array,
) -> tuple[Array, Array, Array]:
    (n, d), k, full = table.shape, len(mixture[0]), mixture[2].ndim == 3
    dtype = np.float32 if settings.in_float32 else np.float64
    laid_out, table = _lay_out(mixture, settings.shift, dtype), read_only(table)
    width = d + 2 - d % 2 if full else d + d % 2
    shape = (0 if anchors is None else k, width if full else 3, width)
    centres = laid_out[1]
    anchors = (
        centres if anchors is None else _padded((anchors - settings.shift).astype(dtype), centres.shape[1])
    )
    guesses = np.zeros(n, np.int32) if guesses is None else guesses
    inputs = (packing(table, settings.shift, dtype=dtype), guesses, laid_out, anchors, settings.cutoff)
    densities, labels = np.empty(n), np.empty(n, np.int32)

    def expect_rows(task: tuple[int, int]) -> Array:
        moments, room = np.zeros(shape), _room(task[1] - task[0], k, d, dtype)
        _expect_rows(table, *task, *inputs, room, densities, labels, posteriors, moments)
        return moments

    # A task needs many rows of each component for its panels to be alike.
    tasks = min(
        -(-n // 4096), max(8, n // (1024 * max(k, 16))), 1 + _MOMENT_BYTES // (8 * math.prod(shape) + 1)
    )
    tasks += tasks % 2 if tasks > 1 else 0
    return densities, labels, sum(parallel_map(expect_rows, spans(n, -(-n // tasks))))


def expect(
    table: Array,
    mixture: tuple[Array, ...],
    anchors: Array | None,
    guesses: Array | None,
    settings: PassSettings,
    memo: Memo,
) -> tuple[Array, ...]:
    densities, labels, moments = _pass(table, mixture, anchors, guesses, settings, np.empty((0, 0)))
    d = table.shape[1]
    if anchors is None:
        return densities, labels
    if mixture[2].ndim == 2:
        return densities, labels, moments[:, 2, 0], moments[:, 0, :d], moments[:, 1, :d]
    products = moments[:, 1 : d + 1, 1 : d + 1]
    seconds = np.where(np.tri(d, dtype=bool), products, products.mT)
    return densities, labels, moments[:, 0, 0], moments[:, 1 : d + 1, 0], seconds


def posteriors(table: Array, mixture: tuple[Array, ...], settings: PassSettings) -> Array:
    shares = np.zeros((len(table), len(mixture[0])))
    _pass(table, mixture, None, None, settings, shares)
    return shares
