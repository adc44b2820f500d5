"""The k-means++ step in Triton: a float16 screen lists the pairs that may lower a row's distance.

Only those are measured in float64; after t centres that is about one pair in t. After the first call
nothing waits for the host, so a step can be captured as a graph.
"""

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher, screening
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels._triton.screening import TILE, reach, round_rows
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.seed_distances import CHUNK

_ROWS = 128
_CANDIDATES = 16  # the least side of a tensor-core product
_PROGRAMS_PER_PROCESSOR = 8


@jit("n", "padded", "count")
def _screen_candidates(
    table: tl.tensor,
    norms: tl.tensor,
    residuals: tl.tensor,
    candidates: tl.tensor,
    candidate_norms: tl.tensor,
    extremes: tl.tensor,
    frame: tl.tensor,
    closest: tl.tensor,
    lowered: tl.tensor,
    pairs: tl.tensor,
    n_pairs: tl.tensor,
    n: tl.tensor,
    padded: tl.tensor,
    count: tl.tensor,
    d: tl.tensor,
    width: tl.tensor,
    unit: tl.tensor,
    product_error: tl.tensor,
    ROWS: tl.constexpr,
    CANDIDATES: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Copy `closest` to `lowered`, and list in `pairs` the places there that may have to fall."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    which, depth = tl.program_id(1) * CANDIDATES + tl.arange(0, CANDIDATES), tl.arange(0, DEPTH)
    products = tl.zeros((ROWS, CANDIDATES), tl.float32)
    for start in range(0, width, DEPTH):
        left = tl.load(table + rows[:, None] * width + start + depth[None, :])
        right = tl.load(candidates + which[None, :] * width + start + depth[:, None])
        products = tl.dot(left, right, products, input_precision="ieee")
    before, norm, scale = tl.load(closest + rows), tl.load(norms + rows), tl.load(frame + d)
    distance = tl.sqrt((before * scale * scale).to(tl.float32)) * 1.000001
    limit = reach(distance, norm, tl.load(residuals + rows), extremes, (unit, product_error, 0.0), width, 2)
    scores = tl.load(candidate_norms + which)[None, :] - 2 * products + norm[:, None]
    places, live = which.to(tl.int64)[None, :] * padded + rows[:, None], (which < count)[None, :]
    tl.store(lowered + places, before[:, None], live)

    # The list's order varies between runs, but each pair's distance does not depend on it.
    flags = (live & (rows < n)[:, None] & (scores <= limit[:, None])).to(tl.int32)
    by_row = tl.sum(flags, 1)
    if tl.sum(by_row) > 0:
        first = tl.atomic_add(n_pairs, tl.sum(by_row).to(tl.int64), sem="relaxed")
        slots = (tl.cumsum(by_row, 0) - by_row)[:, None] + tl.cumsum(flags, 1) - 1
        tl.store(pairs + first + slots, places, flags > 0)


@jit("padded")
def _measure_pairs(
    table: tl.tensor,
    candidates: tl.tensor,
    closest: tl.tensor,
    lowered: tl.tensor,
    pairs: tl.tensor,
    n_pairs: tl.tensor,
    padded: tl.tensor,
    d: tl.tensor,
    PAIRS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    count = tl.load(n_pairs)
    for first in range(tl.program_id(0).to(tl.int64) * PAIRS, count, tl.num_programs(0).to(tl.int64) * PAIRS):
        slots = first + tl.arange(0, PAIRS)
        places = tl.load(pairs + slots, slots < count, 0)
        rows, which = places % padded, places // padded
        summed = tl.zeros((PAIRS, COLUMNS), tl.float64)
        for start in range(0, d, COLUMNS):
            columns = start + tl.arange(0, COLUMNS)[None, :]
            values = tl.load(table + rows[:, None] * d + columns, columns < d, 0.0).to(tl.float64)
            difference = values - tl.load(candidates + which[:, None] * d + columns, columns < d, 0.0)
            summed += difference * difference
        tl.store(lowered + places, tl.minimum(tl.sum(summed, 1), tl.load(closest + rows)), slots < count)


def seed_distances(
    table: Array, candidates: Array, closest: Array, weights: Array | None, bounds: ColumnBounds, memo: Memo
) -> tuple[Array, Array]:
    table, candidates = table.contiguous(), candidates.contiguous()
    (n, d), count, padded = table.shape, len(candidates), len(closest)
    if "rounded chunks" not in memo:
        shift = screening.frame_for(bounds.without_outliers(), table)
        memo["rounded chunks"] = shift, round_rows(table, shift, CHUNK)
    shift, rows = memo["rounded chunks"]
    rounded, width = round_rows(candidates, shift, TILE.value), rows.values.shape[1]
    lowered = empty((count, padded), torch.float64, table)
    listed = empty(count * n, torch.int64, table), table.new_zeros(1, dtype=torch.int64)
    launcher.launch(
        _screen_candidates,
        (padded // _ROWS, ceil_div(count, _CANDIDATES)),
        *(rows.values, rows.norms, rows.residuals, rounded.values, rounded.norms, rounded.extremes, shift),
        *(closest, lowered, *listed, n, padded, count, d, width, *screening.bound(d, half=True)[:2]),
        ROWS=_ROWS,
        CANDIDATES=_CANDIDATES,
        DEPTH=min(width, 64),
        num_warps=8,
        num_stages=2,
        maxnreg=168,
    )
    columns = power_of_two(d, low=4, high=32)
    launcher.launch(
        _measure_pairs,
        (launcher.card(table.device).processors * _PROGRAMS_PER_PROCESSOR,),
        *(table, candidates, closest, lowered, *listed, padded, d),
        PAIRS=1024 // columns,
        COLUMNS=columns,
        maxnreg=168,
    )
    weighted = lowered if weights is None else lowered * weights
    return lowered, weighted.view(count, -1, CHUNK).sum(2)
