"""The E-step on a small table: direct differences in float64, with every sum kept lane by lane."""

import math

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.jit import bare_kernel
from gpudm.kernels._numba.panels import vectors
from gpudm.kernels._numba.simd import at_most, fma, lanes, load, load_splat, maximum, splat, store, where_less
from gpudm.kernels._numba.simd_math import exp, log
from gpudm.kernels._numba.small_table import LANES, SmallTable
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.e_step import PassSettings

# Smaller responsibilities count as 0. A panel skips the moments of a component that it has none for.
_LEAST_EXPONENT, _LEAST_SHARE = -70.0, 1e-300
# With so many whiteners it pays to put a component's rows together, whenever this share has strayed.
_LEAST_SORTED_WHITENERS, _STRAYED = 1024, 0.1


@bare_kernel
def _expect(
    panels: Array,
    log_scales: Array,
    means: Array,
    whiteners: Array,
    anchors: Array,
    scratch: Array,
    per_row: Array,
    sums: Array,
) -> None:
    """`whiteners` are (k, d, d), or (k, d, 1) diagonals. With no anchors, it takes no moments.

    `per_row` holds 1 for a row that is no padding, and receives the log densities and the labels. `sums`
    has a vector for each component's count, and for each feature's first and then second moments.
    """
    (k, d, side), width, length = whiteners.shape, lanes(panels), per_row.shape[1]
    for start in range(0, length, width):
        best, label = splat(panels, -math.inf), splat(panels, 0)
        for component in range(k):
            square = splat(panels, 0)
            for i in range(d):
                apart = load(panels, start * d + i * width) - load_splat(means, component * d + i)
                store(scratch, i * width, apart)
                row, before = (component * d + i) * side, i if side > 1 else 0
                white = apart * load_splat(whiteners, row + before)
                for j in range(before):
                    white = fma(load(scratch, j * width), load_splat(whiteners, row + j), white)
                square = fma(white, white, square)
            joint = fma(square, -0.5, load_splat(log_scales, component))
            store(scratch, (d + component) * width, joint)
            label, best = where_less(best, joint, component, label), maximum(joint, best)
        total = splat(panels, 0)
        for component in range(k):
            below = load(scratch, (d + component) * width) - best
            odds = where_less(_LEAST_EXPONENT, below, exp(below), 0)
            store(scratch, (d + component) * width, odds)
            total += odds
        store(per_row, length + start, best + log(total))
        store(per_row, 2 * length + start, label)
        inverse = load(per_row, start) / total
        for component in range(len(anchors)):
            share = load(scratch, (d + component) * width) * inverse
            if not at_most(_LEAST_SHARE, share):
                continue
            at = component * sums.shape[1] * width
            store(sums, at, load(sums, at) + share)
            at += width
            for i in range(d):
                apart = load(panels, start * d + i * width) - load_splat(anchors, component * d + i)
                store(scratch, i * width, apart)
                weighted = share * apart
                store(sums, at, load(sums, at) + weighted)
                at += width
                for j in range(0 if side > 1 else i, i + 1):
                    store(sums, at, fma(weighted, load(scratch, j * width), load(sums, at)))
                    at += width


class _Pass:
    """The arrays that serve every pass of one shape of mixture over one table."""

    def __init__(self, table: Array, k: int, is_full: bool) -> None:
        self.table, d = SmallTable(table), table.shape[1]
        self.sorted_by, self.positions = np.zeros(len(table), np.int32), np.arange(len(table))
        self.scratch, self.per_row = vectors(d + k, np.float64), np.zeros((3, self.table.length))
        self.per_row[0, : len(table)] = 1
        i = np.arange(d)
        self.firsts = 1 + i + (i * (i + 1) // 2 if is_full else i)
        self.seconds = 1 + self.firsts
        if is_full:
            self.seconds = self.seconds[np.maximum.outer(i, i)] + np.minimum.outer(i, i)
        self.sums = vectors(k * (int(self.seconds.max()) + 1), np.float64).reshape(k, -1, LANES)

    def sort(self, table: Array, labels: Array) -> None:
        if np.count_nonzero(labels != self.sorted_by) > _STRAYED * len(table):
            order = np.argsort(labels, kind="stable")
            self.table, self.sorted_by, self.positions = SmallTable(table[order]), labels, order.argsort()


def expect(
    table: Array,
    mixture: tuple[Array, ...],
    anchors: Array | None,
    guesses: Array | None,
    settings: PassSettings,
    memo: Memo,
) -> tuple[Array, ...]:
    log_scales, means, whiteners = mixture
    (k, d), is_full = means.shape, whiteners.ndim == 3
    if (key := f"small {whiteners.shape}") not in memo:
        memo[key] = _Pass(table, k, is_full)
    kept, stack = memo[key], np.empty((k, d, d if is_full else 1))
    stack[...] = whiteners if is_full else whiteners[:, :, None]
    if guesses is not None and anchors is not None and stack.size >= _LEAST_SORTED_WHITENERS:
        kept.sort(table, guesses)
    kept.sums.fill(0)
    about = np.empty((0, d)) if anchors is None else anchors.copy()
    _expect(kept.table.panels, log_scales, means.copy(), stack, about, kept.scratch, kept.per_row, kept.sums)
    found = kept.per_row[1].take(kept.positions), kept.per_row[2].take(kept.positions).astype(np.int32)
    if anchors is None:
        return found
    sums = kept.sums.sum(axis=2)
    return *found, sums[:, 0], sums.take(kept.firsts, axis=1), sums.take(kept.seconds, axis=1)
