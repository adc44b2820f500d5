"""Bounds on squared Euclidean distances, from rows rounded to 8-bit integers.

A row x, shifted and scaled into its frame, is coded as x = s c + δ: c are integers, s is the row's own
step, and δ is what rounding left. We measure e >= |δ|, and n >= |x| + |δ|, which bounds |x| and |s c|.
For two rows,

    x·x' - s s' (c·c') = x·δ' + δ·(s' c'),   which is at most n e' + e n' in size (Cauchy-Schwarz).

So |x - x'|² lies within 2 (n e' + e n') of |x|² + |x'|² - 2 s s' (c·c'). The integer product is
exact: it stays under 127² d < 2³¹. Nothing is assumed of the data: a row that codes badly has a large e,
and so wide bounds.

The rest is floating point. Rows are measured in float64, and the bounds put together in float32, with
unit u = 2⁻²⁴. Since e <= n, the terms of either bound add up to under 4 (n + n')² <= 8 (n² + n'²) in
size. None goes through more than 12 roundings, those of its stored factors included, which moves a bound
by under 97 u (n² + n'²). Each row gives way by 128 u n², its *slack*. What is left is over 15 u of the
squared distance. It covers a limit's rounding to float32, and float64's rounding both here and in the
direct differences that define the answer. Underflow has its own share of the slack; s, e and n are kept
above 2⁻⁶⁰, so that their products are normal numbers. Values under 2⁵², in up to 2¹⁶ columns, cannot
overflow.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.int8_dot import INSTRUCTIONS, LANES, STEP_WORDS, TILE_ROWS, tile_products
from gpudm.kernels._numba.jit import inline, inline_sum, kernel
from gpudm.kernels._numba.lane_moves import least
from gpudm.kernels._numba.panels import packing, read_only, screen_scale, vectors
from gpudm.kernels._numba.simd import Vec, at_most, fma, lanes, load, load_splat, maximum, store
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.rounding import FLOAT32, FLOAT32_UNDERFLOW

SPEEDUP = INSTRUCTIONS.speedup if INSTRUCTIONS else 1
NO_LIMIT = 1e38  # finite, so that padding, which scores infinity, never passes it
CHUNK_ROWS = 256  # their codes stay in the second cache while panels pass through the first

_LEVELS, _OFFSET = (INSTRUCTIONS.levels, INSTRUCTIONS.offset) if INSTRUCTIONS else (0, 0)
# Flipping the sign bit of each byte's code adds the offset to it.
_SIGN_BITS, _CODE_BITS = _OFFSET * 0x01010101, (2 * _LEVELS + 1) * 0x01010101
_MOST_COLUMNS = 1 << 16
_SLACK = 128 * FLOAT32
_SMALLEST = 2.0**-60
_FLOOR, _STEP, _NORM, _ERROR = range(4)  # the terms: |x|² less the slack, s, n and e
_SAMPLE_ROWS = 512
_TASK_CELLS = 1 << 18
_TASK_PRODUCTS = 1 << 27
_USUAL_BLOCKS = 64
_BLOCK_CHUNKS = 4


class Codes(NamedTuple):
    """A table row by row, so that any rows can meet a panel."""

    words: Array  # (n, words) of four signed codes
    starts: Array  # what takes a panel's offset out of the row's products again
    terms: Array  # (n, 4)


class Panels(NamedTuple):
    """A table with one row in each lane."""

    words: Array  # (panels, words, lanes)
    terms: Array  # (panels, 4, lanes); s, n and e are multiplied by -2


class Log(NamedTuple):
    """A chunk of rows beside one panel."""

    rows: Array  # the last one repeated to fill the chunk
    lowers: Array  # for each, a vector of lower bounds
    flags: Array  # for each, a bit that says whether it came near
    near: Array  # the places of those that did


@inline_sum
def _round_row(values: Array, per_step: float, codes: Array, row: int) -> tuple[float, float, float]:
    """Returns the sums of the codes, the squares and the squared errors, all in steps."""
    total = square = error = 0.0
    for feature in range(codes.shape[1]):
        value = values[np.uint64(feature)] * per_step
        code = np.rint(value)
        codes[np.uint64(row), np.uint64(feature)] = np.int32(code)
        total += code
        square += value * value
        error += (value - code) * (value - code)
    return total, square, error


@kernel
def _encode(
    table: Array, start: int, stop: int, frame: Array, values: Array, codes: Array, out: Codes
) -> None:
    d = table.shape[1]
    scale = frame[d]
    values[:] = 0
    for row in range(start, stop):
        for feature in range(d):
            at = np.uint64(feature)
            values[at] = (table[np.uint64(row), at] - frame[at]) * scale
        largest = simd.splat(values, _SMALLEST * _LEVELS)
        for first in range(0, d, lanes(values)):
            largest = maximum(largest, simd.absolute(load(values, first)))
        step = least(largest * -1) / -_LEVELS
        total, square, error = _round_row(values, 1 / step, codes, row)
        error = max(math.sqrt(error) * step, _SMALLEST)
        norm = math.sqrt(square) * step + error
        out.starts[row] = -_OFFSET * np.int64(total)
        out.terms[row, _FLOOR] = square * step * step - _SLACK * norm * norm - FLOAT32_UNDERFLOW
        out.terms[row, _STEP], out.terms[row, _NORM], out.terms[row, _ERROR] = step, norm, error


def can_code(table: Array, fewest_columns: int) -> bool:
    return INSTRUCTIONS is not None and fewest_columns <= table.shape[1] <= _MOST_COLUMNS


def coding_frame(table: Array, bounds: ColumnBounds) -> Array:
    """The `packing` to code under. Bounds widen with the rows' lengths, so its origin is a (clipped) mean."""
    offsets = table[:: -(-len(table) // _SAMPLE_ROWS)] - bounds.origin
    mean = np.clip(offsets, -bounds.typical_spread, bounds.typical_spread, out=offsets).mean(axis=0)
    return packing(table, bounds.origin + mean, screen_scale(bounds, table))


def encode(table: Array, frame: Array) -> Codes:
    n, d = table.shape
    width = -(-d // (4 * STEP_WORDS)) * STEP_WORDS
    codes = Codes(np.empty((n, width), np.uint32), np.empty(n, np.int32), np.empty((n, 4), np.float32))
    table, as_bytes = read_only(table), codes.words.view(np.int8)

    def encode_span(span: tuple[int, int]) -> None:
        _encode(table, *span, frame, vectors(width, np.float64), as_bytes, codes)

    parallel_map(encode_span, spans(n, 1 + _TASK_CELLS // d))
    return codes


@kernel
def _transpose(codes: Codes, first: int, last: int, out: Panels) -> None:
    n = len(codes.words)
    for panel in range(first, last):
        for lane in range(LANES):
            row = min(panel * LANES + lane, n - 1)
            for word in range(codes.words.shape[1]):
                out.words[panel, word, lane] = codes.words[row, word] & _CODE_BITS ^ _SIGN_BITS
            out.terms[panel, _FLOOR, lane] = (
                codes.terms[row, _FLOOR] if panel * LANES + lane < n else math.inf
            )
            for term in range(_STEP, _ERROR + 1):
                out.terms[panel, term, lane] = -2 * codes.terms[row, term]


def table_codes(table: Array, bounds: ColumnBounds, memo: Memo) -> tuple[Codes, Array]:
    """The codes of a table that meets one set of centres after another, and their `coding_frame`."""
    if "codes" not in memo:
        shift = coding_frame(table, bounds)
        memo["codes"] = encode(table, shift), shift
    codes, shift = memo["codes"]
    return codes, shift


def to_panels(codes: Codes) -> Panels:
    count, width = -(-len(codes.words) // LANES), codes.words.shape[1]
    panels = Panels(
        vectors(count * width, np.uint32).reshape(count, width, LANES),
        vectors(count * 4, np.float32).reshape(count, 4, LANES),
    )
    parallel_map(
        lambda span: _transpose(codes, *span, panels), spans(count, 1 + _TASK_CELLS // (width * LANES))
    )
    return panels


@inline
def lane_terms(panels: Panels, panel: int) -> tuple[Vec, ...]:
    terms, at = panels.terms, 4 * panel * LANES
    return load(terms, at), load(terms, at + LANES), load(terms, at + 2 * LANES), load(terms, at + 3 * LANES)


@inline
def lower_bounds(products: Vec, codes: Codes, row: int, others: tuple[Vec, ...]) -> Vec:
    """Lower bounds on the squared distances from a row to a panel, from `tile_products` and `lane_terms`."""
    lower = others[_FLOOR] + load_splat(codes.terms, 4 * row + _FLOOR)
    lower = fma(others[_ERROR], load_splat(codes.terms, 4 * row + _NORM), lower)
    lower = fma(others[_NORM], load_splat(codes.terms, 4 * row + _ERROR), lower)
    return fma(products * others[_STEP], load_splat(codes.terms, 4 * row + _STEP), lower)


@inline
def _width(codes: Codes, row: int, other_norm: Vec, other_error: Vec) -> Vec:
    norm, error = codes.terms[np.uint64(row), _NORM], codes.terms[np.uint64(row), _ERROR]
    slacks = np.float32(_SLACK / 2) * other_norm * other_norm + np.float32(2 * _SLACK) * norm * norm
    return (
        np.float32(-2) * (other_error * norm + other_norm * error)
        + slacks
        + np.float32(4 * FLOAT32_UNDERFLOW)
    )


@inline
def upper_bounds(lowers: Vec, codes: Codes, row: int, others: tuple[Vec, ...]) -> Vec:
    return lowers + _width(codes, row, others[_NORM], others[_ERROR])


@inline
def bound_width(codes: Codes, row: int, panels: Panels, panel: int, lane: int) -> Vec:
    """What `upper_bounds` adds in one lane."""
    at = np.uint64(panel), np.uint64(lane)
    return _width(codes, row, panels.terms[at[0], _NORM, at[1]], panels.terms[at[0], _ERROR, at[1]])


@inline
def typical_width(codes: Codes, row: int) -> float:
    """The `bound_width` of a row and another like it."""
    return 8 * codes.terms[row, _NORM] * codes.terms[row, _ERROR]  # type: ignore[no-any-return]


@inline
def prefetch_row(table: Array, row: int) -> None:
    """Ask for a row that is about to be measured."""
    for feature in range(0, table.shape[1], 64 // table.itemsize):
        simd.prefetch(table, row * table.shape[1] + feature)
    simd.prefetch(table, (row + 1) * table.shape[1] - 1)


@inline_sum
def exact_square(table: Array, row: int, centres: Array, centre: int) -> float:
    """A row's squared distance to a float64 centre, by direct differences."""
    square = 0.0
    for feature in range(table.shape[1]):
        difference = table[np.uint64(row), feature] - centres[np.uint64(centre), feature]
        square += difference * difference
    return square


def squared_limit(radius: float, scale: float) -> float:
    """A radius as a limit for bounds. The slack covers its rounding to float32."""
    return min(float(radius) * float(scale), math.sqrt(NO_LIMIT)) ** 2


def empty_log() -> Log:
    rows, near = np.empty((2, CHUNK_ROWS), np.int64)
    return Log(rows, vectors(CHUNK_ROWS, np.float32), np.empty(CHUNK_ROWS // 64, np.int64), near)


@inline
def fill_chunk(log: Log, start: int, stop: int) -> None:
    for at in range(CHUNK_ROWS):
        log.rows[at] = min(start + at, stop - 1)


@inline
def log_panel(
    codes: Codes, count: int, row_limits: Array, panels: Panels, panel: int, lane_limits: Vec, log: Log
) -> int:
    """Bound the chunk's first `count` rows against a panel. Returns how many are listed as near.

    A row is near if its bound for some lane is within its own limit or that lane's.
    """
    others = lane_terms(panels, panel)
    for first in range(0, count, 64):
        flags = 0
        for tile in range(first, min(first + 64, count), TILE_ROWS):
            tile_products(codes.words, codes.starts, log.rows, tile, panels.words, panel, log.lowers, tile)
            for member in range(TILE_ROWS):
                at = tile + member
                row = log.rows[np.uint64(at)]
                lower = lower_bounds(load(log.lowers, at * LANES), codes, row, others)
                store(log.lowers, at * LANES, lower)
                flags |= (at_most(lower, maximum(load_splat(row_limits, row), lane_limits)) != 0) << (at & 63)
        log.flags[first // 64] = flags & ((1 << (count - first)) - 1) if count - first < 64 else flags
    length = 0
    for first in range(0, count, 64):
        flags = log.flags[first // 64]
        while flags:
            log.near[np.uint64(length)] = first + trailing_zeros(flags)
            length, flags = length + 1, flags & (flags - 1)
    return length


@kernel
def _all_bounds(codes: Codes, panels: Panels, log: Log, lower: Array, upper: Array) -> None:
    limits = np.zeros(len(lower), np.float32)
    for start in range(0, len(lower), CHUNK_ROWS):
        stop = min(start + CHUNK_ROWS, len(lower))
        fill_chunk(log, start, stop)
        for panel in range(len(panels.words)):
            log_panel(codes, stop - start, limits, panels, panel, simd.splat(lower, 0), log)
            for row in range(start, stop):
                for lane in range(min(LANES, lower.shape[1] - panel * LANES)):
                    lower[row, panel * LANES + lane] = bound = log.lowers[(row - start) * LANES + lane]
                    upper[row, panel * LANES + lane] = bound + bound_width(codes, row, panels, panel, lane)


def all_bounds(queries: Codes, references: Codes) -> tuple[Array, Array]:
    """The (m, n) lower and upper bounds of two small tables."""
    lower, upper = np.empty((2, len(queries.words), len(references.words)), np.float32)
    _all_bounds(queries, to_panels(references), empty_log(), lower, upper)
    return lower, upper


def scan(
    meet: Callable[[Array, Log], None],
    codes: Codes,
    panels: Panels,
    is_mutual: bool,
    in_fixed_order: bool = False,
) -> None:
    """Call `meet(blocks, log)` on all threads, until every row has met every panel.

    A block is (first row, end of rows, first panel, end of panels). No row is in two calls at once.

    In a mutual scan, the rows and the panels are one table, and each pair of its blocks meets once, with the
    earlier one as the rows. `in_fixed_order` keeps the thread count from changing the order in which a
    row meets the others, as sums of floats need.
    """
    m, n_panels, cost = len(codes.words), len(panels.words), 4 * codes.words.shape[1] + 16

    def meet_all(blocks: Array, products_each: int) -> None:
        tasks = spans(len(blocks), 1 + _TASK_PRODUCTS // products_each)
        parallel_map(lambda task: meet(blocks[task[0] : task[1]], empty_log()), tasks)

    if not is_mutual:
        size = min(CHUNK_ROWS, -(-m // (TILE_ROWS * thread_count())) * TILE_ROWS)
        meet_all(np.array([(*span, 0, n_panels) for span in spans(m, size)]), size * n_panels * LANES * cost)
        return
    # Long blocks keep their rows' state in the cache; many blocks keep the threads busy.
    chunks, wanted = -(-m // CHUNK_ROWS), _USUAL_BLOCKS if in_fixed_order else 6 * thread_count()
    size = CHUNK_ROWS * max(1, min(_BLOCK_CHUNKS, chunks // wanted), chunks // max(2 * _USUAL_BLOCKS, wanted))
    rows = np.array(spans(m, size))
    columns, first = -(-rows // LANES), np.arange(len(rows))
    meet_all(np.hstack([rows, columns]), size * size * cost)  # nearby rows first: they often set tight limits
    for turn in range(len(rows)):  # as in a tournament, a turn's pairs have no block in common
        second = (turn - first) % len(rows)
        meet_all(np.hstack([rows, columns[second]])[first < second], size * size * cost)
