"""Grouped sums in Triton, in fixed point.

Each value is cut into integer limbs, and integer atomics add up to the same bits in any order.
The limbs span over 120 bits below the largest value, so this is more exact than float64 sums.
"""

import math

import numpy as np
import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo

_LIMBS = tl.constexpr(5)
_ROWS = 32
# Few groups would queue on few addresses, so programs spread over copies of the sums.
_ENOUGH_CELLS = 1 << 15


@jit("n", "n_groups", "copies")
def _add_rows(
    table: tl.tensor,
    labels: tl.tensor,
    previous: tl.tensor,
    weights: tl.tensor,
    layout: tl.tensor,
    limbs: tl.tensor,
    n: tl.tensor,
    n_groups: tl.tensor,
    copies: tl.tensor,
    d: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """`layout` holds the origin and the scale of the d + 2 columns, then the ratio between limbs."""
    first_row = tl.program_id(0).to(tl.int64) * ROWS
    offsets = tl.arange(0, ROWS)
    waiting = first_row + offsets < n
    if previous is not None:
        here = first_row + offsets
        waiting &= tl.load(labels + here, waiting) != tl.load(previous + here, waiting)
    offset = tl.min(tl.where(waiting, offsets, ROWS))
    width = d + 2
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    origin = tl.load(layout + columns, columns < width, 0.0)
    scale = tl.load(layout + width + columns, columns < width, 0.0)
    radix = tl.load(layout + 2 * width)
    cells = n_groups.to(tl.int64) * width
    mine = limbs + tl.program_id(0) % copies * _LIMBS * cells + columns
    while offset < ROWS:
        row = first_row + offset
        rest = tl.load(table + row * d + columns, columns < d, 1.0).to(tl.float64) - origin
        if weights is not None:
            weight = tl.load(weights + row)
            rest *= tl.where(columns <= d, weight, tl.where(weight > 0, 1.0, 0.0))
        rest *= scale
        joined = mine + tl.load(labels + row).to(tl.int64) * width
        left = joined if previous is None else mine + tl.load(previous + row).to(tl.int64) * width
        limb = 0
        more = True
        while more:
            part = rest.to(tl.int64)
            tl.atomic_add(joined + limb * cells, part, part != 0, sem="relaxed")
            if previous is not None:
                tl.atomic_add(left + limb * cells, -part, part != 0, sem="relaxed")
            rest = (rest - part.to(tl.float64)) * radix
            limb += 1
            more = (limb < _LIMBS) & (tl.max((rest != 0).to(tl.int32)) > 0)
        offset = tl.min(tl.where(waiting & (offsets > offset), offsets, ROWS))


@jit("cells", "copies", "width")
def _join_limbs(
    limbs: tl.tensor,
    layout: tl.tensor,
    sums: tl.tensor,
    cells: tl.tensor,
    copies: tl.tensor,
    width: tl.tensor,
    CELLS: tl.constexpr,
) -> None:
    """Turn the limbs into float64, and clear them for the next call."""
    here = tl.program_id(0).to(tl.int64) * CELLS + tl.arange(0, CELLS)
    inside = here < cells
    radix = tl.load(layout + 2 * width)
    value = tl.zeros((CELLS,), tl.float64)
    for limb in tl.static_range(_LIMBS - 1, -1, -1):
        summed = tl.zeros((CELLS,), tl.int64)
        for copy in range(copies):
            at = limbs + tl.cast(copy * _LIMBS + limb, tl.int64) * cells + here
            part = tl.load(at, inside, 0)
            tl.store(at, 0, part != 0)
            summed += part
        value = value / radix + summed.to(tl.float64)
    tl.store(sums + here, value / tl.load(layout + width + here % width), inside)


def _layout(n: int, bounds: ColumnBounds, heaviest: float) -> Array:
    """Scale each column so that n of its largest values still fit a limb."""
    bits = 62 - n.bit_length()
    largest = np.concatenate([(bounds.high - bounds.low) * heaviest, [heaviest, 1]])
    scales = np.ldexp(1.0, np.minimum(bits - np.frexp(largest)[1], 1000))
    return np.concatenate([bounds.origin, [0, 0], scales, [math.ldexp(1.0, bits)]])


def grouped_sums(
    table: Array,
    labels: Array,
    previous: Array | None,
    weights: Array | None,
    n_groups: int,
    bounds: ColumnBounds,
    memo: Memo,
) -> Array:
    n, d = table.shape
    cells = n_groups * (d + 2)
    copies = min(ceil_div(_ENOUGH_CELLS, cells), 16)
    if (key := f"limbs {n_groups}") not in memo:
        layout = _layout(n, bounds, 1.0 if weights is None else float(weights.max()))
        zeros = table.new_zeros((copies, _LIMBS.value, cells), dtype=torch.int64)
        memo[key] = torch.from_numpy(layout).to(table.device), zeros
    layout, limbs = memo.pop(key)  # limbs that an interruption left dirty must not be found again
    columns = power_of_two(d + 2, low=32, high=64)
    inputs = (None if array is None else array.contiguous() for array in (table, labels, previous, weights))
    grid = (ceil_div(n, _ROWS), ceil_div(d + 2, columns))
    launcher.launch(
        _add_rows,
        grid,
        *inputs,
        layout,
        limbs,
        n,
        n_groups,
        copies,
        d,
        ROWS=_ROWS,
        COLUMNS=columns,
        num_warps=1,
    )
    sums = empty((n_groups, d + 2), torch.float64, table)
    launcher.launch(
        _join_limbs, (ceil_div(cells, 128),), limbs, layout, sums, cells, copies, d + 2, CELLS=128
    )
    memo[key] = layout, limbs
    return sums
