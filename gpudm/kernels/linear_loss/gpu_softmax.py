"""A softmax's loss in Triton: one kernel for the rows' slopes, one for their products with the rows."""

import numpy as np
import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels.linear_loss import Planes
from gpudm.kernels.linear_loss.portable import add_tiles

_MOST_CLASSES = 64
_SLOPE_SHAPE = {"ROWS": 64, "DEPTH": 16, "num_stages": 3}
_PRODUCT_SHAPE = {"ROWS": 16, "DEPTH": 64, "num_stages": 3}
_PROGRAMS_PER_PROCESSOR = 8


@jit()
def _centred(
    table: tl.tensor, origin: tl.tensor, rows: tl.tensor, columns: tl.tensor, d: tl.tensor
) -> tl.tensor:
    values = tl.load(table + rows[:, None] * d + columns[None, :], (columns < d)[None, :], 0.0)
    return values.to(origin.dtype.element_ty) - tl.load(origin + columns, columns < d, 0.0)[None, :]


@jit()
def _add_product(left: tl.tensor, right: tl.tensor, sums: tl.tensor) -> tl.tensor:
    PRECISION: tl.constexpr = "tf32x3" if sums.dtype == tl.float32 else "ieee"
    return tl.dot(left.to(sums.dtype), right.to(sums.dtype), sums, PRECISION, out_dtype=sums.dtype)


@jit("n", "k")
def _slopes(
    table: tl.tensor,
    model: tl.tensor,
    origin: tl.tensor,
    codes: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    tile_sums: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    k: tl.tensor,
    CLASSES: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """`model` is (d + 1, CLASSES). Without `codes`, `out` takes the scores instead."""
    REAL: tl.constexpr = model.dtype.element_ty
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    safe, classes = tl.minimum(rows, n - 1), tl.arange(0, CLASSES)[None, :]
    scores = tl.zeros((ROWS, CLASSES), REAL)
    for start in range(0, d, DEPTH):
        columns = start + tl.arange(0, DEPTH)
        factors = tl.load(model + columns[:, None] * CLASSES + classes, (columns < d)[:, None], 0.0)
        scores = _add_product(_centred(table, origin, safe, columns, d), factors, scores)
    scores += tl.load(model + d * CLASSES + classes)
    if codes is None:
        tl.store(out + rows[:, None] * k + classes, scores, (rows < n)[:, None] & (classes < k))
    else:
        weight = (rows < n).to(REAL)
        if weights is not None:
            weight *= tl.load(weights + safe).to(REAL)
        own = classes == tl.load(codes + safe)[:, None]
        below_top = scores - tl.max(tl.where(classes < k, scores, -float("inf")), 1, keep_dims=True)
        odds = tl.where(classes < k, tl.exp(below_top), 0.0)
        total = tl.sum(odds, 1)
        others = tl.sum(tl.where(own, 0.0, odds), 1)  # p - 1 would cancel
        slopes = tl.where(own, -others[:, None], odds) * (weight / total)[:, None]
        tl.store(out + rows[:, None] * CLASSES + classes, slopes, (rows < n)[:, None])
        mine = tile_sums + tl.program_id(0).to(tl.int64) * (CLASSES + 1)
        tl.store(mine + classes, tl.sum(slopes, 0, keep_dims=True))
        tl.store(mine + CLASSES, tl.sum((tl.log(total) - tl.sum(tl.where(own, below_top, 0.0), 1)) * weight))


@jit("n")
def _products(
    table: tl.tensor,
    origin: tl.tensor,
    slopes: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    CLASSES: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    columns, classes = tl.program_id(0) * DEPTH + tl.arange(0, DEPTH), tl.arange(0, CLASSES)[:, None]
    sums = tl.zeros((CLASSES, DEPTH), slopes.dtype.element_ty)
    for tile in range(tl.program_id(1), tl.cdiv(n, ROWS), tl.num_programs(1)):
        rows = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)
        left = tl.load(slopes + rows[None, :] * CLASSES + classes, (rows < n)[None, :], 0.0)
        sums = _add_product(left, _centred(table, origin, tl.minimum(rows, n - 1), columns, d), sums)
    at = out + (tl.program_id(1).to(tl.int64) * CLASSES + classes) * d + columns[None, :]
    tl.store(at, sums, (columns < d)[None, :])


def serves(planes: Planes) -> bool:
    return 1 < len(planes.coefficients) <= _MOST_CLASSES


def _by_classes(classes: int) -> dict[str, int]:
    # Left alone, the assembler spills to stay within 128 registers.
    return {"CLASSES": classes, "num_warps": max(4, classes // 8), "maxnreg": 255}


def _model(planes: Planes, table: Array, is_rough: bool = False) -> tuple[Array, Array]:
    """The padded coefficients and the origin, whose dtypes the kernels compute and centre in."""
    k, width = planes.coefficients.shape
    padded = np.zeros((width, power_of_two(k, low=16)))
    padded[:, :k] = planes.coefficients.T
    both = torch.from_numpy(np.append(padded, planes.origin)).to(table.device, non_blocking=True)
    model, origin = both[: padded.size].reshape(padded.shape), both[padded.size :]
    return (model.to(torch.float32), origin.to(table.dtype)) if is_rough else (model, origin)


def scores(block: Array, planes: Planes) -> Array:
    (model, origin), k = _model(planes, block), len(planes.coefficients)
    out = empty((len(block), k), torch.float64, block)
    arguments = (block.contiguous(), model, origin, None, None, out, None, *block.shape, k)
    grid = (ceil_div(len(block), _SLOPE_SHAPE["ROWS"]),)
    launcher.launch(_slopes, grid, *arguments, **_by_classes(model.shape[1]), **_SLOPE_SHAPE)
    return out


def loss(block: Array, planes: Planes, codes: Array, weights: Array | None, is_rough: bool) -> Array:
    (model, origin), k, d = _model(planes, block, is_rough), len(planes.coefficients), block.shape[1]
    classes, slabs = model.shape[1], ceil_div(d, _PRODUCT_SHAPE["DEPTH"])
    shares = ceil_div(launcher.card(block.device).processors * _PROGRAMS_PER_PROCESSOR, slabs)

    def part(rows: slice) -> Array:
        table, n = block[rows].contiguous(), rows.stop - rows.start
        slopes = empty((n, classes), model.dtype, block)
        tile_sums = empty((ceil_div(n, _SLOPE_SHAPE["ROWS"]), classes + 1), torch.float64, block)
        arguments = (codes[rows], None if weights is None else weights[rows], slopes, tile_sums, n, d, k)
        launcher.launch(
            _slopes,
            (len(tile_sums),),
            table,
            model,
            origin,
            *arguments,
            **_by_classes(classes),
            **_SLOPE_SHAPE,
        )
        products = empty((shares, classes, d), torch.float64, block)
        operands = (table, origin, slopes, products, n, d)
        launcher.launch(_products, (slabs, shares), *operands, **_by_classes(classes), **_PRODUCT_SHAPE)
        sums = tile_sums.sum(0)
        return torch.cat([torch.cat([products.sum(0)[:k], sums[:k, None]], 1).ravel(), sums[-1:]])

    return add_tiles(part, block, classes)
