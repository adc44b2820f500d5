"""Nearest centre in Triton: one tensor-core pass labels every row and proves nearly all.

The few close calls are listed on the device and go through the exact neighbour search with k = 1.
Nothing waits for the host.
"""

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher, screening
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels._triton.screening import (
    GROUPS,
    LANES,
    TILE,
    moved_by_rounding,
    product_slack,
    round_rows,
    scan_products,
)
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest.gpu import Jobs, Side, bucket_count, search


@jit("n", "tiles")
def _label_rows(
    table: tl.tensor,
    norms: tl.tensor,
    residuals: tl.tensor,
    centres: tl.tensor,
    pieces: tl.tensor,
    extremes: tl.tensor,
    labels: tl.tensor,
    close_rows: tl.tensor,
    n: tl.tensor,
    tiles: tl.tensor,
    width: tl.tensor,
    unit: tl.tensor,
    product_error: tl.tensor,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    RESIDENT: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    first, second, place = scan_products(
        table, rows, centres, pieces, 0, LANES, tiles, width, ROWS, DEPTH, RESIDENT
    )
    best = tl.min(first, 1)
    members = place * LANES + tl.arange(0, LANES)[None, :]
    label = tl.min(tl.where(first == best[:, None], members, 0x7FFFFFFF), 1)
    runner_up = tl.min(tl.where(members == label[:, None], second, first), 1)
    tl.store(labels + rows, label, rows < n)

    # Bound the distances from the rounded row to the true centres: the winner's, and any rival's.
    norm, residual = tl.load(norms + rows), tl.load(residuals + rows)
    length = tl.sqrt(norm)
    # Only centres within `near` matter, and that range is generous for every error below.
    near = 2 * tl.sqrt(tl.maximum(best + norm, 0.0)) + length * (0.01 + 4 * tl.sqrt(product_error)) + 1
    slack = product_slack(near, length, extremes, product_error)
    moved = moved_by_rounding(near, length, extremes, unit, width)
    upper = tl.sqrt(tl.maximum(best + norm + slack, 0.0)) * 1.000001 + moved
    lower = tl.maximum(tl.sqrt(tl.maximum(runner_up + norm - slack, 0.0)) * 0.999999 - moved, 0.0)
    # Rounding the row shifts a difference of squares by 2 * residual * |c1 - c2| at the most.
    span = tl.minimum(
        lower + upper, 2.01 * tl.sqrt(tl.load(extremes + 1).to(tl.float32, bitcast=True)) + 2 * moved
    )
    close = (rows < n) & ((lower - upper) * (lower + upper) <= 2.00001 * residual * span)

    # The list's order varies between runs, but each row's answer does not depend on it.
    flags = close.to(tl.int32)
    n_close = tl.sum(flags)
    if n_close > 0:
        start = tl.atomic_add(extremes + 2, n_close, sem="relaxed")
        tl.store(close_rows + start + tl.cumsum(flags) - 1, rows, close)


def nearest_centre(table: Array, centres: Array, bounds: ColumnBounds, memo: Memo) -> Array:
    table, centres = table.contiguous(), centres.contiguous()
    (n, d), k = table.shape, len(centres)
    shape = screening.product_shape(d, table)
    if "rounded" not in memo:
        shift = screening.frame_for(bounds, table)
        memo["rounded"] = shift, round_rows(table, shift, shape["ROWS"])
    shift, rows = memo["rounded"]
    buckets = bucket_count(k, 1)
    rounded = round_rows(centres, shift, GROUPS.value * buckets)
    labels, close_rows = empty(n, torch.int32, table), empty(n, torch.int32, table)
    unit, product_error, _ = screening.bound(d, half=True)
    launcher.launch(
        _label_rows,
        (ceil_div(n, shape["ROWS"]),),
        *(rows.values, rows.norms, rows.residuals, rounded.values, rounded.pieces, rounded.extremes),
        *(labels, close_rows, n, ceil_div(k, TILE.value), rows.values.shape[1], unit, product_error),
        **shape,
    )
    jobs = Jobs(close_rows, rounded.extremes[2:])
    search(Side(table, rows), Side(centres, rounded), shift, jobs, (None, labels[:, None]), buckets)
    return labels


@jit("n")
def _own_squares(
    table: tl.tensor,
    centres: tl.tensor,
    labels: tl.tensor,
    squares: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    own = tl.load(labels + rows, rows < n, 0).to(tl.int64)
    summed = tl.zeros((ROWS, COLUMNS), tl.float64)
    for start in range(0, d, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        inside = (rows < n)[:, None] & (columns < d)
        values = tl.load(table + rows[:, None] * d + columns, inside, 0.0).to(tl.float64)
        difference = values - tl.load(centres + own[:, None] * d + columns, inside, 0.0)
        summed += difference * difference
    tl.store(squares + rows, tl.sum(summed, 1), rows < n)


def squares_to_own_centre(table: Array, centres: Array, labels: Array) -> Array:
    n, d = table.shape
    squares = empty(n, torch.float64, table)
    columns = power_of_two(d, low=4, high=128)
    rows = 1024 // columns
    arguments = (table.contiguous(), centres.contiguous(), labels.contiguous(), squares, n, d)
    launcher.launch(_own_squares, (ceil_div(n, rows),), *arguments, ROWS=rows, COLUMNS=columns)
    return squares
