"""Nearest centre in Numba: skip by bounds, screen in float32, redo close calls in float64.

Each row keeps its *lead*: a lower bound on how much further its second centre is than its first.
Moving the centres eats into the lead, and a row is looked at again only when it is gone (Hamerly,
"Making k-means even faster", SDM 2010). Wide rows go to `coded.py` instead.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels import rounding
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.int8_screen import exact_square
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import (
    QUAD,
    lane_count,
    pack,
    packing,
    panel_length,
    panel_powers,
    quad_differences,
    quad_products,
    read_only,
    screen_scale,
    vectors,
)
from gpudm.kernels._numba.simd import Vec, lanes, maximum, minimum, store
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.nearest_centre.coded import codes_pay, nearest_by_codes
from gpudm.kernels.nearest_centre.gaps import SKIP_FACTOR, find_clearance, measure_gaps, sort_by_centre
from gpudm.kernels.rounding import FLOAT32, FLOAT32_UNDERFLOW

_STRIDE = 8192
# Skipping centres pays when they are many and wide, and their k x k gaps are small beside the table.
_SKIPPING_CENTRES = range(96, 4097)
_SKIPPING_CELLS = 2048
_CALLS_BETWEEN_TRIES = 8
_SHORTEST_TASK = 1 << 22
_LONGEST_TASK = 1 << 31


class _Centres(NamedTuple):
    order: Array  # the label at each position of the screen
    positions: Array  # its inverse
    gaps: Array  # see gaps.py; empty where no quad is skipped
    screen: Array  # float32 quads of -2 * centre, in the frame
    norms: Array  # their squared norms; infinite for padding
    exact: Array  # float64 quads in order of label; infinite for padding
    drift: Array  # by label: the most that a lead has shrunk since the last call


@kernel
def _lay_out(centres: Array, before: Array, frame: Array, out: _Centres) -> float:
    """Fill `out` and return the largest squared norm."""
    k, d = centres.shape
    scale = np.float64(frame[d])
    moves = np.zeros(k)
    longest_norm = farthest = runner_up = 0.0
    for centre in range(len(out.norms)):
        norm = move = 0.0
        for feature in range(d):
            at = (centre // QUAD * d + feature) * QUAD + centre % QUAD
            out.exact[at], out.screen[at] = math.inf, 0.0
            if centre < k:
                value = (centres[out.order[centre], feature] - frame[feature]) * scale
                out.exact[at], out.screen[at] = centres[centre, feature], -2 * value
                norm += value * value
                move += ((centres[centre, feature] - before[centre, feature]) * scale) ** 2
        out.norms[centre] = norm if centre < k else math.inf
        if centre < k:
            out.positions[out.order[centre]] = centre
            moves[centre] = move = math.sqrt(move)
            longest_norm = max(longest_norm, norm)
            runner_up = max(runner_up, min(farthest, move))
            farthest = max(farthest, move)
    for centre in range(k):
        others = runner_up if moves[centre] == farthest else farthest
        out.drift[centre] = (moves[centre] + others) * (1 + 4 * FLOAT32)
    return longest_norm


@inline
def _keep_two(scores: tuple[Vec, ...], quad: int, best: Vec, second: Vec, label: Vec) -> tuple[Vec, ...]:
    for member in range(QUAD):
        score = scores[member]
        second = minimum(second, maximum(best, score))
        label = simd.where_less(score, best, quad * QUAD + member, label)
        best = minimum(best, score)
    return best, second, label


@inline
def _screen_panel(
    panel: Array,
    d: int,
    centres: _Centres,
    bounds: tuple[float, float],
    old_labels: Array,
    rows: Array,
    scratch: Array,
) -> tuple[Vec, Vec, int]:
    """Each lane's position and lead, and how many quads were met. Only a positive lead is proof."""
    error, longest_norm = bounds
    best = second = simd.splat(panel, math.inf)
    position = simd.splat(panel, 0)
    norm = panel_powers(panel, d, None)
    # error * (|x| + |c|)², with |c| at most the longest centre, and at most |x| + distance.
    slack = (norm + minimum(3 * norm, longest_norm)) * (2 * error) + FLOAT32_UNDERFLOW
    n_quads, met, clearance = len(centres.norms) // QUAD, 0, scratch[2]
    low = high = 0
    if centres.gaps.size:  # the rows' old centres come first, and tell which others are out of reach
        low = centres.positions[old_labels[rows[0]]] // QUAD
        high = centres.positions[old_labels[rows[lanes(panel) - 1]]] // QUAD + 1
        for quad in range(low, high):
            scores = quad_products(panel, centres.screen, centres.norms, quad, d)
            best, second, position = _keep_two(scores, quad, best, second, position)
        store(scratch[0], 0, position)
        store(scratch[1], 0, simd.sqrt(maximum(best + norm + slack, 0)) * ((1 + 2 * error) * SKIP_FACTOR))
        find_clearance(centres.gaps, scratch[0], scratch[1], clearance)
    least_clearance = math.inf
    for quad in range(n_quads):
        if high and not low <= quad < high and clearance[quad] > 0:
            least_clearance = min(least_clearance, clearance[quad])
            continue
        met += 1
        if not low <= quad < high:
            scores = quad_products(panel, centres.screen, centres.norms, quad, d)
            best, second, position = _keep_two(scores, quad, best, second, position)
    upper = simd.sqrt(maximum(best + norm + slack, 0)) * (1 + 2 * error)
    lower = simd.sqrt(maximum(second + norm - slack, 0)) * (1 - 2 * error)
    return position, minimum(lower - upper, upper * (0.99 * (SKIP_FACTOR - 2)) + 0.99 * least_clearance), met


@inline
def _exact_panel(panel: Array, d: int, centres: _Centres, scale: float) -> tuple[Vec, ...]:
    best = second = simd.splat(panel, math.inf)
    label = simd.splat(panel, 0)
    for quad in range(len(centres.norms) // QUAD):
        scores = quad_differences(panel, 0, centres.exact, quad, d, None)
        best, second, label = _keep_two(scores, quad, best, second, label)
    return label, (simd.sqrt(second) * (1 - 2 * FLOAT32) - simd.sqrt(best)) * scale


@inline
def _pad(queue: Array, count: int, width: int) -> None:
    for position in range(count, count + width if count else 0):
        queue[position] = queue[count - 1]


@inline
def _record(
    label: Vec, lead: Vec, names: Array | None, rows: Array, panel: Array, state: tuple[Array, Array]
) -> None:
    """Write each lane's label and lead to its row. The spent panel serves as scratch."""
    labels, leads = state
    store(panel, 0, label)
    store(panel, lanes(panel), lead)
    for lane in range(lanes(panel)):
        row, found = np.uint64(rows[lane]), np.uint32(np.int32(panel[lane]))
        labels[row] = found if names is None else names[found]
        leads[row] = panel[lanes(panel) + lane]


@inline
def _wear_leads(before: Array, drift: Array, labels: Array, leads: Array) -> None:
    for row in range(len(labels)):
        labels[row] = before[row]
    for row in range(len(labels)):
        leads[row] = leads[row] * np.float32(1 - 4 * FLOAT32) - drift[np.uint32(before[row])]


@kernel
def _assign(
    table: Array,
    start: int,
    stop: int,
    frames: tuple[Array, Array],
    centres: _Centres,
    bounds: tuple[float, float],
    panels: tuple[Array, Array],
    before: Array,
    labels: Array,
    leads: Array,
) -> tuple[int, int]:
    """Returns how many quads were met, and how many could have been."""
    d, k = table.shape[1], len(centres.order)
    narrow, wide = panels
    stride = max(_STRIDE, 256 * k) if centres.gaps.size else _STRIDE
    stale = np.empty(min(stride, stop - start) + lanes(narrow), np.int64)
    close = np.empty_like(stale)
    starts = np.empty(k + 1, np.int64)
    scratch = np.empty((3, max(centres.gaps.shape[1], lanes(narrow))), np.float32)
    met = offered = 0
    for first in range(start, stop, stride):
        n_stale = n_close = 0
        last = min(first + stride, stop)
        _wear_leads(before[first:last], centres.drift, labels[first:last], leads[first:last])
        for run in range(first, last, lanes(narrow)):
            gone = simd.at_most(simd.load(leads, run), 0) & ((1 << min(last - run, lanes(narrow))) - 1)
            while gone:
                stale[np.uint64(n_stale)] = run + trailing_zeros(gone)
                n_stale += 1
                gone &= gone - 1
        if centres.gaps.size:
            sort_by_centre(stale[:n_stale], before, centres.positions, starts, close)
            stale, close = close, stale
        _pad(stale, n_stale, lanes(narrow))
        for at in range(0, n_stale, lanes(narrow)):
            pack(table, stale[: n_stale + lanes(narrow)], at, frames[0], narrow)
            label, lead, quads = _screen_panel(narrow, d, centres, bounds, before, stale[at:], scratch)
            _record(label, lead, centres.order, stale[at:], narrow, (labels, leads))
            met, offered = met + quads, offered + len(centres.norms) // QUAD
            if simd.at_most(lead, 0):
                for position in range(at, min(at + lanes(narrow), n_stale)):
                    close[n_close] = stale[position]
                    n_close += leads[stale[position]] <= 0
        _pad(close, n_close, lanes(wide))
        for at in range(0, n_close, lanes(wide)):
            pack(table, close[: n_close + lanes(wide)], at, frames[1], wide)
            exact_label, exact_lead = _exact_panel(wide, d, centres, frames[0][d])
            _record(exact_label, exact_lead, None, close[at:], wide, (labels, leads))
    return met, offered


def nearest_centre(table: Array, centres: Array, bounds: ColumnBounds, memo: Memo) -> Array:
    (n, d), k = table.shape, len(centres)
    table, centres = read_only(table), read_only(centres)
    could_skip = k in _SKIPPING_CENTRES and k * d >= _SKIPPING_CELLS and n >= 64 * k
    if codes_pay(table, k, could_skip, memo):
        return nearest_by_codes(table, centres, bounds, memo)
    if "frames" not in memo:
        memo["frames"] = (
            packing(table, bounds.origin, screen_scale(bounds, table), np.float32),
            packing(table),
        )
    if "last" not in memo or len(memo["last"][0]) != k:
        memo["last"] = centres, np.zeros(n, np.int32), np.zeros(n + lane_count(np.float32), np.float32)
        memo["wait"] = 1  # skipping starts from the rows' old centres
    old_centres, before, leads = memo.pop("last")

    padded = -(-k // QUAD) * QUAD
    screen, norms, drift = (np.empty(size, np.float32) for size in (padded * d, padded, k))
    skipping = could_skip and memo["wait"] <= 0
    width = lane_count(np.float32)
    order, gaps = (
        np.arange(k, dtype=np.int32),
        np.empty((k, -(-padded // QUAD // width) * width * skipping), np.float32),
    )
    if skipping:
        measure_gaps(centres, float(memo["frames"][0][d]), order, gaps)
    laid_out = _Centres(order, np.empty_like(order), gaps, screen, norms, np.empty(padded * d), drift)
    longest_norm = _lay_out(centres, old_centres, memo["frames"][0], laid_out)
    inputs = (memo["frames"], laid_out, (rounding.dot_error(d, FLOAT32), longest_norm))
    labels = np.empty(n, np.int32)

    def assign(task: tuple[int, int]) -> Array:
        panels = vectors(panel_length(d), np.float32), vectors(panel_length(d), np.float64)
        return _assign(table, *task, *inputs, panels, before, labels, leads)

    # Rows are independent, so tasks may follow the thread count.
    work_per_row = (k + 16) * (d + 4)
    share = -(-n // ((1 if skipping else 2) * thread_count()))
    size = max(min(share, _LONGEST_TASK // work_per_row), _SHORTEST_TASK // work_per_row, 64)
    met, offered = map(sum, zip(*parallel_map(assign, spans(n, size)), strict=True))
    if skipping and offered:
        memo["met"] = met / offered
    memo["wait"] = _CALLS_BETWEEN_TRIES if skipping and met > 0.7 * offered else memo["wait"] - 1
    memo["last"] = read_only(centres.copy()), labels, leads
    return labels


@kernel
def _own_squares(table: Array, start: int, stop: int, centres: Array, labels: Array, squares: Array) -> None:
    for row in range(start, stop):
        squares[row] = exact_square(table, row, centres, labels[row])


def squares_to_own_centre(table: Array, centres: Array, labels: Array) -> Array:
    n, d = table.shape
    table, centres, labels, squares = read_only(table), read_only(centres), read_only(labels), np.empty(n)
    parallel_map(
        lambda task: _own_squares(table, *task, centres, labels, squares), spans(n, 1 + (1 << 19) // d)
    )
    return squares
