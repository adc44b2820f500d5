"""Distance sums in Triton: split float16 products where their bound allows, direct differences elsewhere.

Rows are taken relative to the label's mean and split into two float16 halves, so three
tensor-core products carry 22 bits. Each sum comes with a bound on its error, and the blocks whose
bound is too wide are redone by the direct kernel.
"""

import numpy as np
import torch
import triton.language as tl

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import tile_rows
from gpudm.backend.threads import spans
from gpudm.kernels import rounding
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels._triton.screening import accumulate, p_code
from gpudm.kernels._triton.sums import add_to_sum, finish_sum, start_sum
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_sums import PassPlan, label_means
from gpudm.kernels.precision import TOLERANCE

# With fewer columns direct differences are as fast; with more, the bound would refuse most blocks.
_PRODUCT_COLUMNS = range(5, 65)
_TILE = 64
_PRODUCT_ROWS = 128
_DIRECT_ROWS = 256
_DIRECT_TILE = {4: 16, 8: 8}  # by item size
# Two splits and the dropped low-by-low product, the centring, and the float32 norms and additions.
_SPLIT_ERROR = 3 * 2.0**-22 + 12 * rounding.FLOAT32
# Closer than this to the mean, squared and in scaled units, a row's low half is under float16's range.
_LEAST_NORM = tl.constexpr(16.0)
# What is left of the tolerance after the square roots and the float32 sums of a tile.
_TOLERANCE = tl.constexpr(0.8 * TOLERANCE["auto"])


@jit()
def _split(
    table: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    means: tl.tensor,
    scale: tl.tensor,
    d: tl.tensor,
    DEPTH: tl.constexpr,
) -> tl.tuple:
    columns = tl.arange(0, DEPTH)[None, :]
    inside = live[:, None] & (columns < d)
    values = (
        tl.load(table + rows[:, None] * d + columns, inside, 0.0) - tl.load(means + columns, columns < d, 0.0)
    ) * scale
    values = tl.where(inside, values, 0.0).to(tl.float32)
    high = values.to(tl.float16)
    return high, (values - high.to(tl.float32)).to(tl.float16), tl.sum(values * values, 1)


@jit()
def _split_references(
    table: tl.tensor,
    weights: tl.tensor,
    means: tl.tensor,
    tile_labels: tl.tensor,
    edges: tl.tensor,
    tile_edges: tl.tensor,
    halves: tl.tensor,
    columns_out: tl.tensor,
    d: tl.tensor,
    scale: tl.tensor,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Each label is padded to whole tiles. `columns_out` takes a tile's norms, then its weights."""
    tile = tl.program_id(0).to(tl.int64)
    label = tl.load(tile_labels + tile)
    members = tl.arange(0, TILE)
    rows = tl.load(edges + label) + (tile - tl.load(tile_edges + label)) * TILE + members
    live = rows < tl.load(edges + label + 1)
    high, low, norms = _split(table, rows, live, means + label * d, scale, d, DEPTH)
    at = halves + (tile * 2 * TILE + members)[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :]
    tl.store(at, -2 * high)
    tl.store(at + TILE * DEPTH, -2 * low)
    tl.store(columns_out + tile * 2 * TILE + members, norms)
    tl.store(columns_out + (tile * 2 + 1) * TILE + members, tl.load(weights + rows, live, 0.0).to(tl.float32))


@jit("start", "count", "n_labels")
def _product_sums(
    table: tl.tensor,
    means: tl.tensor,
    tile_edges: tl.tensor,
    halves: tl.tensor,
    columns_in: tl.tensor,
    sums: tl.tensor,
    start: tl.tensor,
    count: tl.tensor,
    n_labels: tl.tensor,
    d: tl.tensor,
    scale: tl.tensor,
    error: tl.tensor,
    ROWS: tl.constexpr,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Sums that the bound cannot vouch for are stored as -1."""
    blocks = tl.cdiv(count, ROWS)
    label = tl.program_id(0) // blocks
    rows = (tl.program_id(0) % blocks).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    high, low, norms = _split(
        table, start + rows, rows < count, means + label.to(tl.int64) * d, scale, d, DEPTH
    )
    # A square errs by up to error * (|q|² + |r|²), and its root by that over the root.
    floor = 1.9 * error * tl.maximum(norms, _LEAST_NORM)
    members = tl.arange(0, TILE)
    layout = members[None, :] * DEPTH + tl.arange(0, DEPTH)[:, None]
    running = start_sum((ROWS,), tl.float32)
    doubt = tl.zeros((ROWS,), tl.float32)
    for tile in range(tl.load(tile_edges + label), tl.load(tile_edges + label + 1)):
        at = halves + tile * 2 * TILE * DEPTH + layout
        their_high, their_low = tl.load(at), tl.load(at + TILE * DEPTH)
        products = tl.dot(low, their_high, input_precision="ieee")
        products = tl.dot(high, their_low, products, input_precision="ieee")
        products = tl.dot(high, their_high, products, input_precision="ieee")
        both_norms = tl.load(columns_in + tile * 2 * TILE + members)[None, :] + norms[:, None]
        squares = tl.maximum(products + both_norms, floor[:, None])
        inverses = tl.rsqrt(squares) * tl.load(columns_in + (tile * 2 + 1) * TILE + members)[None, :]
        running = add_to_sum(running, tl.sum(squares * inverses, 1))
        doubt += tl.sum(both_norms * inverses, 1)
    summed = finish_sum(running)
    proved = (norms >= _LEAST_NORM) & (error * doubt <= _TOLERANCE * summed)
    tl.store(sums + rows * n_labels + label, tl.where(proved, summed / scale, -1.0), rows < count)


@jit("first_job", "start", "count", "n_labels", "n", "d")
def _direct_sums(
    table: tl.tensor,
    means: tl.tensor,
    columns: tl.tensor,
    weights: tl.tensor,
    edges: tl.tensor,
    scale: tl.tensor,
    scratch: tl.tensor,
    sums: tl.tensor,
    first_job: tl.tensor,
    start: tl.tensor,
    count: tl.tensor,
    n_labels: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    P: tl.constexpr,
    ROWS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Fill in the sums that are still negative.

    `columns` is the table, column-major, with each row scaled about its label's mean. A program first
    rounds its block about the same mean, into its own part of `scratch`.
    """
    blocks, job = tl.cdiv(count, ROWS), first_job + tl.program_id(0).to(tl.int64)
    label, lanes = job // blocks, tl.arange(0, ROWS)[None, :]
    rows = job % blocks * ROWS + lanes
    target = sums + rows * n_labels + label
    missing = tl.load(target, rows < count, 0.0) < 0
    if tl.max(missing.to(tl.int32)) > 0:
        block = scratch + tl.program_id(0).to(tl.int64) * d * ROWS + lanes
        for feature in range(d):
            values = tl.load(table + (start + tl.minimum(rows, count - 1)) * d + feature)
            tl.store(block + feature * ROWS, (values - tl.load(means + label * d + feature)) * tl.load(scale))
        tl.debug_barrier()
        end = tl.load(edges + label + 1)
        summed = start_sum((1, ROWS), columns.dtype.element_ty)
        for first in range(tl.load(edges + label), end, TILE):
            members = first + tl.arange(0, TILE)[:, None]
            left, right = block, columns + tl.minimum(members, end - 1)
            powers = tl.zeros((TILE, ROWS), columns.dtype.element_ty)
            for _ in range(d):
                powers = accumulate(powers, tl.load(left) - tl.load(right), P)
                left += ROWS
                right += n
            distances = tl.sqrt(powers) if P == 2 else powers
            weighted = distances * tl.load(weights + members, members < end, 0.0)
            summed = add_to_sum(summed, tl.sum(weighted, 0, keep_dims=True))
        tl.store(target, finish_sum(summed) / tl.load(scale), missing)


def _on_device(values: Array, like: Array) -> Array:
    return torch.as_tensor(values, device=like.device)


def _split_by_label(
    table: Array, weights: Array, means: Array, edges: list[int], scale: float
) -> tuple[Array, ...]:
    d, tile_counts = table.shape[1], -(-np.diff(edges) // _TILE)
    tile_edges = _on_device(np.concatenate([[0], np.cumsum(tile_counts)]), table)
    tiles, depth = int(tile_counts.sum()), power_of_two(d, low=16)
    halves = empty((tiles, 2, _TILE, depth), torch.float16, table)
    columns = empty((tiles, 2, _TILE), torch.float32, table)
    tile_labels = _on_device(np.repeat(np.arange(len(means)), tile_counts), table)
    arguments = (
        table,
        weights,
        means,
        tile_labels,
        _on_device(edges, table),
        tile_edges,
        halves,
        columns,
        d,
        scale,
    )
    launcher.launch(_split_references, (tiles,), *arguments, TILE=_TILE, DEPTH=depth)
    return tile_edges, halves, columns


def _by_column(
    table: Array, weights: Array, means: Array, plan: PassPlan, dtype: torch.dtype
) -> tuple[Array, ...]:
    scale = plan.bounds.scale_to(rounding.SCREEN_RANGES["float32" if plan.in_float32 else "float64"][0])
    own = means.repeat_interleave(_on_device(np.diff(plan.edges), table), 0, output_size=len(table))
    columns = own.neg_().add_(table).mul_(scale).to(dtype).T.contiguous()
    return columns, weights.to(dtype), _on_device(plan.edges, table), _on_device(np.array([scale]), table)


def distance_sums(table: Array, weights: Array, start: int, stop: int, plan: PassPlan, memo: Memo) -> Array:
    table, weights = table.contiguous(), weights.contiguous()
    (n, d), n_labels, count = table.shape, len(plan.edges) - 1, stop - start
    dtype = torch.float32 if plan.in_float32 else torch.float64
    if "columns" not in memo:
        means = label_means(table, weights, plan).to(torch.promote_types(table.dtype, dtype))
        memo["columns"] = means, _by_column(table, weights, means, plan, dtype)
    means, references = memo["columns"]
    sums = table.new_full((count, n_labels), -1.0, dtype=torch.float64)
    if plan.p == 2 and plan.in_float32 and d in _PRODUCT_COLUMNS:
        scale = plan.bounds.scale_to(rounding.FLOAT16_TOP_EXPONENT)
        if "halves" not in memo:
            memo["halves"] = _split_by_label(table, weights, means, plan.edges, scale)
        launcher.launch(
            _product_sums,
            (ceil_div(count, _PRODUCT_ROWS) * n_labels,),
            *(table, means, *memo["halves"], sums, start, count, n_labels, d, scale),
            1.01 * rounding.tensor_core_error(d) + _SPLIT_ERROR,
            ROWS=_PRODUCT_ROWS,
            TILE=_TILE,
            DEPTH=power_of_two(d, low=16),
            num_warps=8,
            num_stages=3,
            maxnreg=255 if d > 32 else None,
        )
    jobs = ceil_div(count, _DIRECT_ROWS) * n_labels
    wave = min(jobs, tile_rows(placement_of(table), d * _DIRECT_ROWS * dtype.itemsize))
    scratch = empty((wave, d, _DIRECT_ROWS), dtype, table)
    for first, last in spans(jobs, wave):
        launcher.launch(
            _direct_sums,
            (last - first,),
            *(table, means, *references, scratch, sums, first, start, count, n_labels, n, d),
            P=p_code(plan.p),
            ROWS=_DIRECT_ROWS,
            TILE=_DIRECT_TILE[dtype.itemsize],
            maxnreg=168,
        )
    return sums
