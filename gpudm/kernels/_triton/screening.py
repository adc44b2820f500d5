"""Screening on a GPU: rounded copies of a table, bucket minima of their scores, and the bound.

References are dealt into buckets by index modulo the bucket count, so that near neighbours seldom
share one. A screen keeps each bucket's two lowest scores and where the lowest is. That takes three
instructions a pair and no traffic between threads, so the tensor cores set the pace.
"""

import math
from typing import NamedTuple

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels import rounding
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels.column_bounds import ColumnBounds

# A tile is GROUPS rows from each of LANES buckets. A thread holds whole buckets of the product.
LANES = tl.constexpr(8)
GROUPS = tl.constexpr(16)
TILE = tl.constexpr(128)
# Scores carry a tag in their two lowest bits, which would turn infinity into NaN.
FAR = tl.constexpr(1e38)
# A norm joins the product as this many more columns: float16 pieces, each 2**-11 of the one before.
_PIECES = tl.constexpr(16)
# The tag, the norms and their addition to the product, relative to (|q| + |r|)².
_SCORE_ERROR = 28 * rounding.FLOAT32
_WIDEST_RESIDENT = 256


class Rounded(NamedTuple):
    """(table - origin) * scale, rounded. float16 is row-major and float32 column-major."""

    values: Array
    pieces: Array  # of -norm / 2, for float16
    norms: Array  # squared norms of the rounded rows; FAR for padding
    residuals: Array  # how far rounding moved each row
    extremes: Array  # float32 bits of the largest residual and the largest norm; then a spare counter


class Bound(NamedTuple):
    """Constants of `reach`."""

    unit: float
    product_error: float  # relative to (|q| + |r|)²
    sum_error: float  # relative to the score


def padded_width(d: int) -> int:
    return power_of_two(d, low=16) if d <= _WIDEST_RESIDENT else 64 * ceil_div(d, 64)


def _top_exponent(d: int, half: bool) -> int:
    """Keeps squared norms of float16 rows under 2**30, which is what their pieces can hold."""
    return 14 - d.bit_length() // 2 if half else rounding.FLOAT32_TOP_EXPONENT


def frame_for(bounds: ColumnBounds, like: Array, half: bool = True) -> Array:
    """The `frame` argument of `round_rows`, which clamps whatever lies outside it."""
    return launcher.frame_tensor(bounds, bounds.scale_to(_top_exponent(len(bounds.origin), half)), like)


def bound(d: int, half: bool) -> Bound:
    if half:
        return Bound(rounding.FLOAT16, rounding.tensor_core_error(d) / 2 + _SCORE_ERROR, 0.0)
    return Bound(rounding.FLOAT32, 0.0, rounding.dot_error(d, rounding.FLOAT32) + _SCORE_ERROR)


def p_code(p: float) -> int:
    """The norm as the kernels' constant: 1, 2, or 0 for Chebyshev."""
    return 0 if p == math.inf else int(p)


@jit()
def accumulate(so_far: tl.tensor, difference: tl.tensor, P: tl.constexpr) -> tl.tensor:
    if P == 2:
        so_far += difference * difference
    elif P == 1:
        so_far += tl.abs(difference)
    else:
        so_far = tl.maximum(so_far, tl.abs(difference))
    return so_far


@jit()
def _piece_units() -> tl.tensor:
    slots = tl.arange(0, _PIECES)[None, :]
    return tl.where(slots == 1, 2.0**4, tl.where(slots == 2, 2.0**-7, 2.0**15))


@jit()
def _cut(values: tl.tensor, unit: tl.constexpr) -> tl.tuple:
    """A float16 piece in `unit`s that is not subnormal, and what remains."""
    scaled = tl.maximum(values * (1 / unit), -65504.0)
    piece = tl.where(tl.abs(scaled) < 2.0**-14, 0.0, scaled).to(tl.float16).to(tl.float32)
    return piece[:, None], values - piece * unit


@jit()
def _norm_pieces(norms: tl.tensor, live: tl.tensor) -> tl.tensor:
    """Padding gets the lowest value that the pieces can spell."""
    high, rest = _cut(-0.5 * norms, 2.0**15)
    middle, rest = _cut(rest, 2.0**4)
    low, rest = _cut(rest, 2.0**-7)
    slots = tl.arange(0, _PIECES)[None, :]
    pieces = tl.where(slots == 0, high, tl.where(slots == 1, middle, tl.where(slots == 2, low, 0.0)))
    return tl.where(live[:, None], pieces, -65504.0).to(tl.float16)


@jit("n", "padded")
def _round_rows(
    table: tl.tensor,
    frame: tl.tensor,
    values: tl.tensor,
    pieces: tl.tensor,
    norms: tl.tensor,
    residuals: tl.tensor,
    extremes: tl.tensor,
    n: tl.tensor,
    padded: tl.tensor,
    d: tl.tensor,
    width: tl.tensor,
    top: tl.tensor,
    HALF: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    scale = tl.load(frame + d)
    norm = tl.zeros((ROWS, COLUMNS), tl.float64)
    residual = tl.zeros((ROWS, COLUMNS), tl.float64)
    for start in range(0, width, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        inside = (rows < n)[:, None] & (columns < d)[None, :]
        original = tl.load(table + rows[:, None] * d + columns[None, :], inside, 0.0).to(tl.float64)
        origin = tl.load(frame + columns, columns < d, 0.0)
        # Clamping moves no two rows apart, so scores stay lower bounds with no residual to show for it.
        exact = tl.where(inside, tl.minimum(tl.maximum((original - origin[None, :]) * scale, -top), top), 0.0)
        if HALF:
            rounded = exact.to(tl.float32).to(tl.float16)
            # Tensor cores align a subnormal's product by its nominal exponent, which the bound ignores.
            rounded = tl.where(tl.abs(exact) < 2.0**-14, 0.0, rounded).to(tl.float16)
            tl.store(values + rows[:, None] * width + columns[None, :], rounded)
        else:
            rounded = exact.to(tl.float32)
            tl.store(values + columns[None, :].to(tl.int64) * padded + rows[:, None], rounded, inside)
        kept = rounded.to(tl.float32).to(tl.float64)
        norm += kept * kept
        residual += (exact - kept) * (exact - kept)
    row_norms = tl.sum(norm, 1).to(tl.float32)
    row_residuals = (tl.sqrt(tl.sum(residual, 1)) * 1.00001).to(tl.float32)
    tl.store(norms + rows, tl.where(rows < n, row_norms, FAR))
    tl.store(residuals + rows, row_residuals)
    if HALF:
        tl.store(
            pieces + rows[:, None] * _PIECES + tl.arange(0, _PIECES)[None, :],
            _norm_pieces(row_norms, rows < n),
        )
    # Non-negative floats order as their bits do. Most programs see that they would change nothing.
    most_residual = tl.max(row_residuals).to(tl.int32, bitcast=True)
    most_norm = tl.max(row_norms).to(tl.int32, bitcast=True)
    tl.atomic_max(extremes, most_residual, most_residual > tl.load(extremes), sem="relaxed")
    tl.atomic_max(extremes + 1, most_norm, most_norm > tl.load(extremes + 1), sem="relaxed")


def round_rows(table: Array, frame: Array, multiple: int, half: bool = True) -> Rounded:
    """Round a table under `frame_for`, padded to a multiple of `multiple` rows (itself of 64)."""
    n, d = table.shape
    padded, width = multiple * ceil_div(n, multiple), padded_width(d)
    values = (
        empty((padded, width), torch.float16, table)
        if half
        else table.new_zeros((d, padded), dtype=torch.float32)
    )
    norms, residuals = empty(padded, torch.float32, table), empty(padded, torch.float32, table)
    pieces = empty((padded if half else 1, _PIECES.value), torch.float16, table)
    rounded = Rounded(values, pieces, norms, residuals, table.new_zeros(4, dtype=torch.int32))
    columns = min(width, 64)
    rows = 1024 // columns
    arguments = (table.contiguous(), frame, *rounded, n, padded, d, width, 2.0 ** _top_exponent(d, half))
    launcher.launch(
        _round_rows, (padded // rows,), *arguments, HALF=half, ROWS=rows, COLUMNS=columns, maxnreg=168
    )
    return rounded


@jit()
def moved_by_rounding(
    distance: tl.tensor, length: tl.tensor, extremes: tl.tensor, unit: tl.tensor, d: tl.tensor
) -> tl.tensor:
    """The most that rounding moved a reference within `distance` of a point `length` from the origin."""
    largest = tl.load(extremes).to(tl.float32, bitcast=True)
    return tl.minimum(largest, (length + distance) * unit * 1.01 + unit * 0.126 * tl.sqrt(d * 1.0))


@jit()
def product_slack(
    distance: tl.tensor, length: tl.tensor, extremes: tl.tensor, product_error: tl.tensor
) -> tl.tensor:
    """The most that a score errs for a rounded reference within `distance` of the rounded query."""
    longest = tl.sqrt(tl.load(extremes + 1).to(tl.float32, bitcast=True))
    both = length + tl.minimum(longest, length + distance)
    # The constant is what a norm's last piece can drop.
    return product_error * both * both + tl.where(product_error > 0, 2.0**-19, 0.0)


@jit()
def reach(
    distance: tl.tensor,
    norm: tl.tensor,
    residual: tl.tensor,
    extremes: tl.tensor,
    constants: tl.tuple,
    d: tl.tensor,
    P: tl.constexpr,
) -> tl.tensor:
    """The highest score, the query's norm included, of a reference within the true scaled `distance`."""
    unit, product_error, sum_error = constants
    length = tl.sqrt(norm)
    moved = residual + moved_by_rounding(distance, length + residual, extremes, unit, d)
    if P == 1:  # lengths here are Euclidean, and a Manhattan one is at most sqrt(d) times that
        score = distance + moved * tl.sqrt(d * 1.0)
    elif P == 0:
        score = distance + moved + unit * distance * tl.sqrt(d * 1.0)
    else:
        apart = distance + moved
        score = apart * apart + product_slack(apart, length, extremes, product_error)
    return score * (1.000002 + sum_error) + 2.0**-110


@jit()
def _play_round(scores: tl.tensor) -> tl.tuple:
    """Pair off the middle axis. Returns the winners, and the best loser."""
    pairs = tl.reshape(scores, (scores.shape[0], scores.shape[1] // 2, 2, scores.shape[2]))
    return tl.max(pairs, 2), tl.max(tl.min(pairs, 2), 1)


@jit()
def _two_best(scores: tl.tensor) -> tl.tuple:
    """A knockout among the four on the middle axis: the second best is the best that lost."""
    winners, early_loser = _play_round(scores)
    return tl.max(winners, 1), tl.maximum(early_loser, tl.min(winners, 1))


@jit()
def _start(ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    worst = tl.full((ROWS, COLUMNS), -FAR, tl.float32)
    return worst, worst, tl.zeros((ROWS, COLUMNS), tl.int32), tl.full((ROWS, 4, COLUMNS), -FAR, tl.float32)


@jit()
def _fold_tile(merits: tl.tensor, tile: tl.tensor, state: tl.tuple) -> tl.tuple:
    """Take in (rows, GROUPS, buckets) merits, which are negated scores.

    A bucket's members form lines of four. The second best differs from the best in its line or in
    its place within a line, so the best of each line and of each place is all that is needed.
    """
    first, second, first_tile, by_place = state
    lines = tl.reshape(merits, (merits.shape[0], 4, 4, merits.shape[2]))
    by_line = (tl.max(lines, 2).to(tl.int32, bitcast=True) & -4) | tl.arange(0, 4)[None, :, None]
    best, next_best = _two_best(by_line.to(tl.float32, bitcast=True))
    second = tl.maximum(tl.maximum(second, next_best), tl.minimum(first, best))
    first_tile = tl.where(best > first, tile, first_tile)
    return tl.maximum(first, best), second, first_tile, tl.maximum(by_place, tl.max(lines, 1))


@jit()
def _finish(state: tl.tuple, factor: tl.constexpr) -> tl.tuple:
    first, second, first_tile, by_place = state
    best, next_best = _two_best(by_place)
    place = tl.min(tl.where(by_place == best[:, None, :], tl.arange(0, 4)[None, :, None], 3), 1)
    member = first_tile * GROUPS + (first.to(tl.int32, bitcast=True) & 3) * 4 + place
    return factor * first, factor * tl.maximum(second, next_best), member


@jit()
def scan_products(
    queries: tl.tensor,
    rows: tl.tensor,
    references: tl.tensor,
    pieces: tl.tensor,
    first_bucket: tl.tensor,
    buckets: tl.tensor,
    tiles: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    RESIDENT: tl.constexpr,
) -> tl.tuple:
    """Scan LANES buckets on the tensor cores, with scores |r|² - 2 q·r.

    Returns, each (ROWS, LANES), the two lowest scores and the lowest one's place in its bucket.
    RESIDENT says that DEPTH is the whole width, so the queries are loaded once.
    """
    if RESIDENT:
        width = DEPTH
    depth = tl.arange(0, DEPTH)
    members = tl.arange(0, TILE) // LANES * buckets + tl.arange(0, TILE) % LANES + first_bucket
    query_rows = queries + rows.to(tl.int64)[:, None] * width + depth[None, :]
    reference_columns = members[None, :] * width + depth[:, None]
    piece_columns = pieces + members[None, :] * _PIECES + tl.arange(0, _PIECES)[:, None]
    units = tl.broadcast_to(_piece_units(), (ROWS, _PIECES)).to(tl.float16)
    if RESIDENT:
        resident = tl.load(query_rows)
    state = _start(ROWS, LANES)
    for tile in range(tiles):
        offset = tl.cast(buckets, tl.int64) * GROUPS * tile
        tile_columns = references + offset * width + reference_columns
        if RESIDENT:
            products = tl.dot(resident, tl.load(tile_columns), input_precision="ieee")
        else:
            products = tl.zeros((ROWS, TILE), tl.float32)
            for start in range(0, width, DEPTH):
                left, right = tl.load(query_rows + start), tl.load(tile_columns + start)
                products = tl.dot(left, right, products, input_precision="ieee")
        merits = tl.dot(units, tl.load(piece_columns + offset * _PIECES), products, input_precision="ieee")
        state = _fold_tile(tl.reshape(merits, (ROWS, GROUPS, LANES)), tile, state)
    return _finish(state, -2.0)


@jit()
def scan_differences(
    queries: tl.tensor,
    rows: tl.tensor,
    query_stride: tl.tensor,
    references: tl.tensor,
    norms: tl.tensor,
    bucket: tl.tensor,
    buckets: tl.tensor,
    tiles: tl.tensor,
    d: tl.tensor,
    ROWS: tl.constexpr,
    P: tl.constexpr,
) -> tl.tuple:
    """As `scan_products` for one bucket, each result (1, ROWS), by direct differences in float32."""
    groups = tl.arange(0, GROUPS)[:, None]
    state = _start(1, ROWS)
    for tile in range(tiles):
        members = (groups + GROUPS * tile) * buckets + bucket
        scores = tl.zeros((GROUPS, ROWS), tl.float32)
        left, right = queries + rows[None, :], references + members
        for _ in range(d):
            scores = accumulate(scores, tl.load(left) - tl.load(right), P)
            left += query_stride
            right += tiles * GROUPS * buckets
        scores = tl.where(tl.load(norms + members) < FAR, scores, FAR)
        state = _fold_tile(-scores[None, :, :], tile, state)
    return _finish(state, -1.0)


def product_shape(d: int, like: Array) -> dict[str, int]:
    """Launch options for `scan_products`, within the card's shared memory.

    Up to 128 registers let two programs share a processor, so one's minima hide behind the other's
    products.
    """
    width = padded_width(d)
    shared = launcher.card(like.device).shared_memory >> 10
    resident = width <= (_WIDEST_RESIDENT if shared >= 227 else 128)
    depth = width if resident else 64
    stages = 3 if (depth <= 64 and shared >= 227) or (not resident and shared < 163) else 2
    registers = 128 if resident and width <= 128 and shared >= 227 else 255
    # On the cards with least shared memory, Triton 3.6 spills registers for 128 rows that are not resident.
    rows = 128 if resident or shared >= 163 else 64
    return {
        "ROWS": rows,
        "DEPTH": depth,
        "RESIDENT": resident,
        "num_warps": 8,
        "num_stages": stages,
        "maxnreg": registers,
    }
