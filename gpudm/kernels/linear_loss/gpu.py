"""Two-class linear losses in Triton. A tile of rows stays in registers from its scores to its gradient.

A softmax takes two matrix products, in gpu_softmax.py.
"""

from typing import Any

import numpy as np
import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels.linear_loss import Loss, Planes, Units, gpu_softmax, portable

_WIDEST = 4096
# A thread holds this many values of its row, so that few threads repeat the row's exponential.
_THREAD_VALUES = 16
_PROGRAMS_PER_PROCESSOR = 6
_STAGES = 3
_SCORES, _GRADIENT, _ROOTED = (tl.constexpr(mode) for mode in range(3))


@jit("n")
def _pass(
    table: tl.tensor,
    model: tl.tensor,
    codes: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    MODE: tl.constexpr,
    HINGE: tl.constexpr,
    ROUGH: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    SLABS: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """`model` holds the origin, the scale, the coefficients, the intercept, and the loss's width and cap."""
    REAL: tl.constexpr = tl.float32 if ROUGH else tl.float64
    # Rows are centred before they are rounded, or those far from 0 would lose what tells them apart.
    UNCENTRED: tl.constexpr = table.dtype.element_ty if ROUGH else tl.float64
    lanes = tl.arange(0, WIDTH)[None, :]
    origins: tl.tuple = ()
    factors: tl.tuple = ()
    sums: tl.tuple = ()
    for slab in tl.static_range(SLABS):
        columns = slab * WIDTH + lanes
        origins += (tl.load(model + columns, columns < d, 0.0).to(UNCENTRED),)
        factors += (tl.load(model + 2 * d + columns, columns < d, 0.0).to(REAL),)
        sums += (tl.zeros((ROWS, WIDTH), REAL),)
    intercept = tl.load(model + 3 * d).to(REAL)
    width, cap = tl.load(model + 3 * d + 1).to(REAL), tl.load(model + 3 * d + 2).to(REAL)
    steepness = 1 / width
    losses, slope_sums = tl.zeros((ROWS,), REAL), tl.zeros((ROWS,), REAL)
    for tile in tl.range(tl.program_id(0), tl.cdiv(n, ROWS), tl.num_programs(0), num_stages=STAGES):
        rows = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)
        live = rows < n
        safe = tl.minimum(rows, n - 1)
        centred: tl.tuple = ()
        products = tl.zeros((ROWS, WIDTH), REAL)
        for slab in tl.static_range(SLABS):
            columns = slab * WIDTH + lanes
            values = tl.load(table + safe[:, None] * d + columns, columns < d, 0.0).to(UNCENTRED)
            centred += ((values - origins[slab]).to(REAL),)
            products += centred[slab] * factors[slab]
        scores = tl.sum(products, 1) + intercept
        if MODE == _SCORES:
            tl.store(out + rows, scores, live)
        else:
            signs = tl.where(tl.load(codes + safe) > 0, 1.0, -1.0).to(REAL)
            weight = live.to(REAL)
            if weights is not None:
                weight *= tl.load(weights + safe).to(REAL)
            margins = signs * scores
            if HINGE:
                pulls = tl.minimum(tl.maximum((1 - margins) * steepness, 0.0), cap)
                values_of_rows = pulls * (1 - margins - width * 0.5 * pulls)
                bends = tl.where((margins < 1) & (1 - margins <= cap * width), steepness, 0.0)
            else:
                small = tl.exp(-tl.abs(margins))
                inverse = 1 / (1 + small)
                pulls = tl.where(margins > 0, small, 1.0) * inverse
                # The last term restores what 1 + small rounds away.
                values_of_rows = (
                    tl.log(1 + small) - tl.minimum(margins, 0.0) + (small - (1 + small - 1)) * inverse
                )
                bends = small * inverse * inverse
            if MODE == _ROOTED:
                roots = tl.sqrt(bends * weight)
                for slab in tl.static_range(SLABS):
                    columns = slab * WIDTH + lanes
                    scaled = centred[slab] * tl.load(model + d + columns, columns < d, 0.0)
                    at = out + rows[:, None] * (d + 1) + columns
                    tl.store(at, scaled * roots[:, None], live[:, None] & (columns < d))
                tl.store(out + rows * (d + 1) + d, roots, live)
            else:
                slopes = -signs * pulls * weight
                losses += values_of_rows * weight
                slope_sums += slopes
                grown: tl.tuple = ()
                for slab in tl.static_range(SLABS):
                    grown += (sums[slab] + centred[slab] * slopes[:, None],)
                sums = grown
    if MODE == _GRADIENT:
        mine = out + tl.program_id(0) * (d + 2)
        for slab in tl.static_range(SLABS):
            columns = slab * WIDTH + lanes
            tl.store(mine + columns, tl.sum(sums[slab], 0, keep_dims=True), columns < d)
        tl.store(mine + d, tl.sum(slope_sums))
        tl.store(mine + d + 1, tl.sum(losses))


def _shape(table: Array) -> dict[str, int]:
    d = table.shape[1]
    # Triton loads 16 bytes at a time only where it knows that d is a multiple of 16.
    per_load = 16 // table.element_size() if d % 16 == 0 else 1
    width = max(per_load, power_of_two(d) * per_load // _THREAD_VALUES, min(4, power_of_two(d)))
    warps = max(4, width // per_load // 32)
    return {
        "ROWS": 32 * warps * per_load // width,
        "WIDTH": width,
        "SLABS": ceil_div(d, width),
        "STAGES": _STAGES,
        "num_warps": warps,
    }


def _programs(table: Array) -> int:
    most = launcher.card(table.device).processors * _PROGRAMS_PER_PROCESSOR
    return min(most, ceil_div(len(table), _shape(table)["ROWS"]))


def _launch(
    mode: Any, out: Array, table: Array, planes: Planes, targets: tuple[Any, Any], loss: Loss, scale: Array
) -> Array:
    model = torch.from_numpy(
        np.concatenate([planes.origin, scale, planes.coefficients[0], [loss.width, loss.cap]])
    )
    launcher.launch(
        _pass,
        (_programs(table),),
        *(table.contiguous(), model.to(table.device, non_blocking=True), *targets, out, *table.shape),
        MODE=mode.value,
        HINGE=loss.width > 0,
        ROUGH=loss.is_rough and mode is _GRADIENT,
        **_shape(table),
    )
    return out


def _is_fused(table: Array, planes: Planes) -> bool:
    return len(planes.coefficients) == 1 and table.shape[1] <= _WIDEST


def linear_scores(block: Array, planes: Planes) -> Array:
    if gpu_softmax.serves(planes):
        return gpu_softmax.scores(block, planes)
    if not _is_fused(block, planes):
        return portable.linear_scores(block, planes)
    scores = empty((len(block), 1), torch.float64, block)
    return _launch(_SCORES, scores, block, planes, (None, None), Loss(), planes.origin)


def linear_loss(block: Array, planes: Planes, codes: Array, weights: Array | None, loss: Loss) -> Array:
    if gpu_softmax.serves(planes):
        return gpu_softmax.loss(block, planes, codes, weights, loss.is_rough)
    if not _is_fused(block, planes):
        return portable.linear_loss(block, planes, codes, weights, loss)
    sums = empty((_programs(block), block.shape[1] + 2), torch.float64, block)
    return _launch(_GRADIENT, sums, block, planes, (codes, weights), loss, planes.origin).sum(0)


def linear_hessian(
    block: Array,
    planes: Planes,
    codes: Array,
    weights: Array | None,
    loss: Loss,
    units: Units,
    diagonal: bool,
) -> Array:
    if not _is_fused(block, planes):
        return portable.linear_hessian(block, planes, codes, weights, loss, units, diagonal)
    width = block.shape[1] + 1

    def part(rows: slice) -> Array:
        rooted = empty((rows.stop - rows.start, width), torch.float64, block)
        targets = codes[rows], None if weights is None else weights[rows]
        return portable.gram(
            _launch(_ROOTED, rooted, block[rows], planes, targets, loss, units.scale), diagonal
        )

    return portable.add_tiles(part, block, width, gram=not diagonal)
