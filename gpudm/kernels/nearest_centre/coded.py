"""Nearest centre of wide rows: skip by bounds, screen in 8-bit integers, redo close calls in float64.

The centres that share a vector lane form a group. For each group, a row keeps its *lead*: a lower bound on
how much further they are than its own centre. A far centre's move so costs the row nothing (Ding et al.,
"Yinyang K-Means", ICML 2015).
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.int8_dot import LANES, TILE_ROWS, tile_products
from gpudm.kernels._numba.int8_screen import (
    SPEEDUP,
    Codes,
    Panels,
    bound_width,
    can_code,
    encode,
    exact_square,
    lane_terms,
    lower_bounds,
    prefetch_row,
    table_codes,
    to_panels,
)
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.lane_moves import count_bits, lane_of, least, without_lane
from gpudm.kernels._numba.panels import read_only, vectors
from gpudm.kernels._numba.simd import at_most, load, maximum, minimum, store
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.nearest_centre import MAY_COPY
from gpudm.kernels.rounding import FLOAT32, FLOAT32_UNDERFLOW

_FEWEST_COLUMNS = 48
_MANY_CLOSE_CALLS = 3  # distances measured for each row screened
# Measured costs, in float32 products.
_PER_ROW, _PER_PAIR = 4000, 12
_CODING, _PACKING = 100, 24  # by column
_VERIFYING = 1200, 8  # fixed, and by column
_SAMPLE_ROWS = 16
_STRIDE = 1024
_SHORTEST_TASK = 1 << 23
_LONGEST_TASK = 1 << 32


class _Centres(NamedTuple):
    exact: Array
    panels: Panels
    scale: float
    moves: Array  # by label: how far each has moved since the last call, in the frame
    group_moves: Array  # a vector of the furthest in each group


@kernel
def _measure_moves(before: Array, centres: _Centres) -> None:
    centres.group_moves[:] = 0
    for label in range(len(before)):
        move = math.sqrt(exact_square(before, label, centres.exact, label)) * centres.scale
        centres.moves[label] = move * (1 + 8 * FLOAT32)
        centres.group_moves[label % LANES] = max(centres.group_moves[label % LANES], centres.moves[label])


@inline
def _bound_row(codes: Codes, row: int, panels: Panels, lowers: Array, member: int) -> tuple[int, float, int]:
    """Turn a row's products into lower bounds.

    Returns the centre with the least, its upper bound, and how many centres may lie within that.
    """
    best, best_panel = simd.splat(lowers, math.inf), simd.splat(lowers, 0)
    for panel in range(len(panels.words)):
        at = (panel * TILE_ROWS + member) * LANES
        lower = lower_bounds(load(lowers, at), codes, row, lane_terms(panels, panel))
        store(lowers, at, lower)
        best, best_panel = minimum(lower, best), simd.where_less(lower, best, panel, best_panel)
    lowest = least(best)
    lane = trailing_zeros(at_most(best, lowest))
    panel = int(lane_of(best_panel, lane))
    upper, contenders = lowest + bound_width(codes, row, panels, panel, lane), 0
    for other in range(len(panels.words)):
        contenders += count_bits(at_most(load(lowers, (other * TILE_ROWS + member) * LANES), upper))
    return panel * LANES + lane, upper, contenders


@inline
def _verify(
    table: Array, row: int, centres: _Centres, upper: float, lowers: Array, member: int
) -> tuple[int, float]:
    """Measure the contenders, and put their distances in place of their bounds."""
    label, best = 0, math.inf
    for panel in range(len(centres.panels.words)):
        at = (panel * TILE_ROWS + member) * LANES
        wanted = at_most(load(lowers, at), upper)
        while wanted:
            lane = trailing_zeros(wanted)
            wanted &= wanted - 1
            square = exact_square(table, row, centres.exact, panel * LANES + lane)
            lowers[at + lane] = square * centres.scale * centres.scale - FLOAT32_UNDERFLOW
            label, best = (panel * LANES + lane, square) if square < best else (label, best)
    return label, best * centres.scale * centres.scale + FLOAT32_UNDERFLOW


@inline
def _store_leads(
    label: int, upper: float, n_panels: int, lowers: Array, member: int, leads: Array, row: int
) -> None:
    nearest = simd.splat(lowers, math.inf)
    for panel in range(n_panels):
        lower = load(lowers, (panel * TILE_ROWS + member) * LANES)
        nearest = minimum(nearest, without_lane(lower, label - panel * LANES))
    others = simd.sqrt(maximum(nearest, 0)) * (1 - 8 * FLOAT32)
    store(leads, row * LANES, others - math.sqrt(upper) * (1 + 8 * FLOAT32))


@kernel
def _assign(
    table: Array,
    start: int,
    stop: int,
    codes: Codes,
    centres: _Centres,
    lowers: Array,
    labels: Array,
    leads: Array,
) -> tuple[int, int]:
    """Returns how many rows were screened, and how many distances measured."""
    panels, n_panels = centres.panels, len(centres.panels.words)
    stale = np.empty(_STRIDE + 2 * TILE_ROWS, np.int64)
    uppers, contenders = np.empty(TILE_ROWS, np.float32), np.empty(TILE_ROWS, np.int64)
    screened = measured = 0
    for first in range(start, stop, _STRIDE):
        count, group_moves = 0, load(centres.group_moves, 0)
        for row in range(first, min(first + _STRIDE, stop)):
            lead = load(leads, row * LANES) * (1 - 4 * FLOAT32) - (
                group_moves + centres.moves[np.uint32(labels[row])]
            )
            store(leads, row * LANES, lead)
            if at_most(lead, 0):
                stale[np.uint64(count)], count = row, count + 1
        stale[count : count + 2 * TILE_ROWS] = stale[count - 1]
        for tile in range(0, count, TILE_ROWS):
            for member in range(TILE_ROWS):
                prefetch_row(codes.words, stale[tile + TILE_ROWS + member])
            for panel in range(n_panels):
                tile_products(
                    codes.words, codes.starts, stale, tile, panels.words, panel, lowers, panel * TILE_ROWS
                )
            members = min(TILE_ROWS, count - tile)
            for member in range(members):
                row = stale[tile + member]
                labels[row], uppers[member], contenders[member] = _bound_row(
                    codes, row, panels, lowers, member
                )
                if contenders[member] > 1:
                    prefetch_row(table, row)
            for member in range(members):
                row, upper = stale[tile + member], np.float64(uppers[member])
                if contenders[member] > 1:
                    labels[row], upper = _verify(table, row, centres, uppers[member], lowers, member)
                    measured += contenders[member]
                _store_leads(labels[row], upper, n_panels, lowers, member, leads, row)
        screened += count
    return screened, measured


def _is_tight(table: Array, centres: Array, labels: Array) -> bool:
    """Whether a few rows are under half as far from their centres as those are from each other."""
    sample = slice(None, None, -(-len(table) // _SAMPLE_ROWS))
    own = centres[labels[sample]]
    return bool(4 * np.sum((table[sample] - own) ** 2) < np.sum((own[1:] - own[:-1]) ** 2))


def codes_pay(table: Array, k: int, could_skip: bool, memo: Memo) -> bool:
    """Whether this screen should beat the float32 one, by what each did when it last ran."""
    d, measured = table.shape[1], memo.get("measured", 0)
    # Between tight groups, the float32 screen may skip most centres.
    met = memo.get("met", 0 if could_skip and memo.get("is_tight") else 1)
    cost = _PER_ROW + -(-k // LANES) * LANES * (d / SPEEDUP + _PER_PAIR)
    cost += measured * (_VERIFYING[0] + _VERIFYING[1] * d) + (0 if memo.get(MAY_COPY) else _CODING * d)
    return can_code(table, _FEWEST_COLUMNS) and bool(cost < (met * k + _PACKING) * d)


def nearest_by_codes(table: Array, centres: Array, bounds: ColumnBounds, memo: Memo) -> Array:
    (n, d), k = table.shape, len(centres)
    codes, shift = table_codes(table, bounds, memo if memo.get(MAY_COPY) else {})
    before, labels, leads = memo.pop("leads", (centres[:0],) * 3)
    if len(before) != k:
        before, labels, leads = centres, np.zeros(n, np.int32), vectors(n, np.float32)
        leads[:] = 0
    labels, panels = labels.copy(), to_panels(encode(centres, shift))
    laid_out = _Centres(centres, panels, shift[-1], np.empty(k, np.float32), vectors(1, np.float32))
    _measure_moves(before, laid_out)

    def assign(task: tuple[int, int]) -> Array:
        lowers = vectors(len(panels.words) * TILE_ROWS, np.float32)
        return _assign(table, *task, codes, laid_out, lowers, labels, leads)

    # Rows are independent, so tasks may follow the thread count.
    work_per_row = (k + LANES) * d
    size = max(
        min(-(-n // (2 * thread_count())), _LONGEST_TASK // work_per_row), _SHORTEST_TASK // work_per_row, 64
    )
    screened, measured = map(sum, zip(*parallel_map(assign, spans(n, size)), strict=True))
    if 2 * screened > n:
        memo["measured"] = measured / screened
        memo["is_tight"] = measured > _MANY_CLOSE_CALLS * screened and _is_tight(table, centres, labels)
    if memo.get(MAY_COPY):
        memo["leads"] = read_only(centres.copy()), labels, leads
    return labels
