"""The E-step in Triton, by direct differences, in two sweeps.

The first goes row tile by row tile, finds each row's density and marks the components that matter
to the tile. The second goes component by component over the marked tiles and sums the moments.
Rows are sorted by component, so few tiles are marked.

The second sweep computes diagonal joints again. Full ones cost more time and registers, so they
wait for it in a buffer of fixed size, one slab of rows at a time. With many diagonal components,
tensor-core products first settle the rows that they can, and screen the components for the rest.
"""

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.backend.threads import spans
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels._triton.sums import add_to_sum, finish_sum, start_sum
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.e_step import FLOAT32_RANGE, PassSettings, portable, rounded
from gpudm.kernels.e_step.gpu_products import Products

# Wider rows do not fit a program's registers, and the portable body's matrix products suit them.
_WIDEST_FULL_BYTES, _WIDEST_DIAGONAL = 256, 128
_FEWEST_FOR_PRODUCTS = 16
_PROGRAMS_PER_PROCESSOR = 16
_BUFFERED_JOINTS = 1 << 24
_CHUNK = tl.constexpr(32)


@jit()
def _product(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.dot(
        left, right, input_precision="tf32x3" if left.dtype == tl.float32 else "ieee", out_dtype=left.dtype
    )


@jit()
def _row_of(array: tl.tensor, component: tl.tensor, d: tl.tensor, DEPTH: tl.constexpr) -> tl.tensor:
    columns = tl.arange(0, DEPTH)[None, :]
    return tl.load(array + component * d + columns, columns < d, 0.0)


@jit()
def _load_tile(
    table: tl.tensor, order: tl.tensor, positions: tl.tensor, n: tl.tensor, d: tl.tensor, DEPTH: tl.constexpr
) -> tl.tensor:
    rows, columns = tl.load(order + tl.minimum(positions, n - 1)), tl.arange(0, DEPTH)[None, :]
    return tl.load(table + rows[:, None] * d + columns, columns < d, 0.0)


@jit()
def _joint(
    values: tl.tensor, mixture: tl.tuple, component: tl.tensor, d: tl.tensor, FULL: tl.constexpr
) -> tl.tensor:
    log_scales, centres, whiteners, biases = mixture
    DEPTH: tl.constexpr = values.shape[1]
    differences = values - _row_of(centres, component, d, DEPTH)
    if FULL:
        inner, outer = tl.arange(0, DEPTH)[:, None], tl.arange(0, DEPTH)[None, :]
        whitener = tl.load(whiteners + (component * d + outer) * d + inner, (inner < d) & (outer < d), 0.0)
        white = _product(differences, whitener)
    else:
        white = differences * _row_of(whiteners, component, d, DEPTH)
    white += _row_of(biases, component, d, DEPTH)
    return tl.load(log_scales + component) - 0.5 * tl.sum(white * white, 1)


@jit()
def _ranks(flags: tl.tensor, inside: tl.tensor) -> tl.tuple:
    """Running counts of the flags that are set, and their total. Flag number i stands at sum(ranks <= i)."""
    marked = tl.load(flags, inside, 0).to(tl.int32)
    return tl.cumsum(marked, 0), tl.sum(marked)


@jit("n", "k")
def _direct_scores(
    table: tl.tensor,
    order: tl.tensor,
    mixture: tl.tuple,
    guesses: tl.tensor,
    candidates: tl.tensor,
    marks: tl.tensor,
    found: tl.tuple,
    densities: tl.tensor,
    labels: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    d: tl.tensor,
    cutoff: tl.tensor,
    FULL: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """`found` takes each position's best joint, its responsibility and component, and the full joints."""
    tile = tl.program_id(0).to(tl.int64)
    positions = tile * ROWS + tl.arange(0, ROWS)
    values = _load_tile(table, order, positions, n, d, DEPTH).to(mixture[0].dtype.element_ty)
    home = tl.load(guesses + tl.load(order + tile * ROWS))
    best = _joint(values, mixture, home, d, FULL)
    total = tl.full(best.shape, 1, best.dtype)
    label = tl.full(best.shape, 0, tl.int32) + home
    tl.store(marks + tile * k + home, 1)
    if FULL:
        tl.store(found[3] + (tile * k + home) * ROWS + tl.arange(0, ROWS), best)
    for first in range(0, k, _CHUNK):
        chunk = first + tl.arange(0, _CHUNK)
        ranks, count = _ranks(candidates + tile * k + chunk, (chunk < k) & (chunk != home))
        for turn in range(count):
            component = first + tl.sum((ranks <= turn).to(tl.int32))
            joint = _joint(values, mixture, component, d, FULL)
            if FULL:
                tl.store(found[3] + (tile * k + component) * ROWS + tl.arange(0, ROWS), joint)
            lead = joint - best
            tl.store(marks + tile * k + component + 0 * positions, 1, lead > cutoff)
            lesser = tl.exp(-tl.abs(lead))
            total = tl.where(lead > 0, total * lesser + 1, total + lesser)
            label = tl.where((lead > 0) | ((lead == 0) & (component < label)), component, label)
            best = tl.maximum(best, joint)
    tl.store(found[0] + positions, best)
    tl.store(found[1] + positions, tl.where(positions < n, 1 / total, 0.0))
    tl.store(found[2] + positions, label)
    rows = tl.load(order + positions, positions < n, 0)
    tl.store(densities + rows, best.to(tl.float64) + tl.log(total), positions < n)
    tl.store(labels + rows, label, positions < n)


@jit("n", "k")
def _direct_moments(
    table: tl.tensor,
    order: tl.tensor,
    mixture: tl.tuple,
    anchors: tl.tensor,
    marks: tl.tensor,
    found: tl.tuple,
    sums: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    d: tl.tensor,
    FULL: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """A component's tiles are dealt out among its programs. Rows of `sums`: count, firsts, seconds."""
    component, part, parts = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    tiles = tl.cdiv(n, ROWS)
    HEIGHT: tl.constexpr = DEPTH if FULL else 1
    dtype: tl.constexpr = anchors.dtype.element_ty
    counts = start_sum((STEP,), dtype)
    firsts, seconds = start_sum((1, DEPTH), dtype), start_sum((HEIGHT, DEPTH), dtype)
    for first in range(part, tiles, parts * _CHUNK):
        chunk = first + tl.arange(0, _CHUNK).to(tl.int64) * parts
        ranks, count = _ranks(marks + chunk * k + component, chunk < tiles)
        for at in range(0, count * ROWS, STEP):
            tile = first + tl.sum((ranks <= at // ROWS).to(tl.int32)).to(tl.int64) * parts
            members = at % ROWS + tl.arange(0, STEP)
            positions = tile * ROWS + members
            values = _load_tile(table, order, positions, n, d, DEPTH).to(dtype)
            best = tl.load(found[0] + positions)
            if FULL:
                below = tl.load(found[3] + (tile * k + component) * ROWS + members) - best
            else:  # this sweep may round a joint otherwise than the first, which a remote row would magnify
                below = tl.minimum(_joint(values, mixture, component, d, FULL) - best, 0)
                below = tl.where(tl.load(found[2] + positions) == component, 0.0, below)
            shares = tl.exp(below) * tl.load(found[1] + positions)
            differences = values - _row_of(anchors, component, d, DEPTH)
            weighted = differences * shares[:, None]
            counts = add_to_sum(counts, shares)
            firsts = add_to_sum(firsts, tl.sum(weighted, 0, keep_dims=True))
            if FULL:
                seconds = add_to_sum(seconds, _product(tl.trans(weighted), differences))
            else:
                seconds = add_to_sum(seconds, tl.sum(weighted * differences, 0, keep_dims=True))
    target = sums + (part.to(tl.int64) * k + component) * (2 + HEIGHT) * DEPTH + tl.arange(0, DEPTH)[None, :]
    tl.store(target, tl.sum(finish_sum(counts)))
    tl.store(target + DEPTH, finish_sum(firsts))
    tl.store(target + (2 + tl.arange(0, HEIGHT)[:, None]) * DEPTH, finish_sum(seconds))


def direct_shape(d: int, full: bool, dtype: torch.dtype) -> dict[str, int]:
    depth = power_of_two(d, low=16 if full else 8)
    row_bytes = depth * dtype.itemsize
    if full:
        rows, warps = 64 if row_bytes <= 128 else 32, 8 if row_bytes > 128 else 4
    else:
        rows, warps = 128 if depth <= 16 else 64 if row_bytes <= 512 else 32, 8 if row_bytes >= 512 else 4
    return {"FULL": full, "ROWS": rows, "DEPTH": depth, "num_warps": warps, "num_stages": 1, "maxnreg": 255}


def _sweep(
    table: Array,
    order: Array,
    parameters: tuple[Array, ...],
    anchors: Array | None,
    guesses: Array,
    candidates: Array,
    answers: tuple[Array, Array],
    cutoff: float,
) -> Array:
    """Fill in the densities and labels of the rows in `order`. Returns their padded sums, or 0."""
    (tiles, k), dtype, full = candidates.shape, parameters[0].dtype, parameters[2].ndim == 3
    shape, sizes = direct_shape(table.shape[1], full, dtype), (len(order), k, table.shape[1])
    positions, marks = tiles * shape["ROWS"], torch.zeros_like(candidates)
    found = tuple(empty(positions, kind, table) for kind in (dtype, dtype, torch.int32))
    found += (empty(positions * k if full else 1, dtype, table),)
    arguments = (table, order, parameters, guesses, candidates, marks, found, *answers, *sizes, cutoff)
    launcher.launch(_direct_scores, (tiles,), *arguments, **shape)
    if anchors is None:
        return 0
    parts = min(tiles, ceil_div(_PROGRAMS_PER_PROCESSOR * launcher.card(table.device).processors, k))
    sums = empty((parts, k, 2 + (shape["DEPTH"] if full else 1), shape["DEPTH"]), torch.float64, table)
    inputs = (table, order, parameters, anchors.to(dtype).contiguous(), marks, found, sums, *sizes)
    step = {"STEP": shape["ROWS"]}
    if full:  # warps divide the small product's result among them, and each holds all of its operands' rows
        step = {"STEP": 16, "num_warps": {16: 1, 32: 4, 64: 8}[shape["DEPTH"]]}
    launcher.launch(_direct_moments, (k, parts), *inputs, **shape | step)
    return sums.sum(0)


def _by_component(labels: Array) -> Array:
    """Short keys sort faster. Components that share one only share tiles."""
    return labels.to(torch.int16).argsort(stable=True)


def expect(
    table: Array,
    mixture: tuple[Array, ...],
    anchors: Array | None,
    guesses: Array | None,
    settings: PassSettings,
    memo: Memo,
) -> tuple[Array, ...]:
    (n, d), k, full = table.shape, len(mixture[0]), mixture[2].ndim == 3
    dtype = torch.float32 if settings.in_float32 else torch.float64
    if d > (_WIDEST_FULL_BYTES // dtype.itemsize if full else _WIDEST_DIAGONAL):
        return portable.expect(table, mixture, anchors, guesses, settings, memo)
    table = table.contiguous()
    tile_rows = direct_shape(d, full, dtype)["ROWS"]
    densities, labels = empty(n, torch.float64, table), empty(n, torch.int32, table)
    moments: tuple[Array, ...] = ()
    if full or k < _FEWEST_FOR_PRODUCTS or settings.reach > FLOAT32_RANGE:
        order = torch.arange(n, device=table.device) if guesses is None else _by_component(guesses)
        guesses = torch.zeros_like(labels) if guesses is None else guesses.contiguous()
        candidates = table.new_ones((ceil_div(n, tile_rows), k), dtype=torch.int8)
    else:
        products = Products(table, mixture, settings, memo)
        left = products.settle(densities, labels)
        if anchors is not None and len(left) < n:
            moments = products.moments(anchors)
        if len(left) == 0:
            return densities, labels, *moments
        order, guesses = left[_by_component(labels[left])], labels.clone()
        candidates = products.screen(order, tile_rows)

    shift: Array = 0
    if table.dtype.itemsize > dtype.itemsize:  # rounded once, so that the sweeps meet no float64
        if memo.get("rounded", [None])[0] != (key := settings.shift.tobytes()):
            shift = torch.as_tensor(settings.shift, device=table.device)
            memo["rounded"] = key, shift, torch.sub(table, shift, out=empty((n, d), dtype, table))
        _, shift, table = memo["rounded"]
    parameters, anchors = rounded(mixture, shift, dtype), None if anchors is None else anchors - shift
    sums: Array = 0
    slab = ceil_div(_BUFFERED_JOINTS, k * tile_rows) if full else len(candidates)
    for first, last in spans(len(candidates), slab):
        rows, flags = order[first * tile_rows : last * tile_rows], candidates[first:last]
        sums = sums + _sweep(
            table, rows, parameters, anchors, guesses, flags, (densities, labels), settings.cutoff
        )
    if anchors is None:
        return densities, labels
    sums = sums[:, : 2 + d, :d]
    direct = sums[:, 0, 0], sums[:, 1], (sums[:, 2:] + sums[:, 2:].mT) / 2 if full else sums[:, 2]
    return densities, labels, *(map(torch.add, moments, direct) if moments else direct)
