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
    return values.to(tl.float64) - tl.load(origin + columns, columns < d, 0.0)[None, :]


@jit("n", "k")
def _slopes(
    table: tl.tensor,
    model: tl.tensor,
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
    """`model` is (d + 1, CLASSES), then the origin. Without `codes`, `out` takes the scores instead."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    safe, classes = tl.minimum(rows, n - 1), tl.arange(0, CLASSES)[None, :]
    scores = tl.zeros((ROWS, CLASSES), tl.float64)
    for start in range(0, d, DEPTH):
        columns = start + tl.arange(0, DEPTH)
        factors = tl.load(model + columns[:, None] * CLASSES + classes, (columns < d)[:, None], 0.0)
        centred = _centred(table, model + (d + 1) * CLASSES, safe, columns, d)
        scores = tl.dot(centred, factors, scores, input_precision="ieee", out_dtype=tl.float64)
    scores += tl.load(model + d * CLASSES + classes)
    if codes is None:
        tl.store(out + rows[:, None] * k + classes, scores, (rows < n)[:, None] & (classes < k))
    else:
        weight = (rows < n).to(tl.float64)
        if weights is not None:
            weight *= tl.load(weights + safe)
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
    model: tl.tensor,
    slopes: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    CLASSES: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    columns, classes = tl.program_id(0) * DEPTH + tl.arange(0, DEPTH), tl.arange(0, CLASSES)[:, None]
    sums = tl.zeros((CLASSES, DEPTH), tl.float64)
    for tile in range(tl.program_id(1), tl.cdiv(n, ROWS), tl.num_programs(1)):
        rows = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)
        left = tl.load(slopes + rows[None, :] * CLASSES + classes, (rows < n)[None, :], 0.0)
        right = _centred(table, model + (d + 1) * CLASSES, tl.minimum(rows, n - 1), columns, d)
        sums = tl.dot(left, right, sums, input_precision="ieee", out_dtype=tl.float64)
    at = out + (tl.program_id(1).to(tl.int64) * CLASSES + classes) * d + columns[None, :]
    tl.store(at, sums, (columns < d)[None, :])


def serves(planes: Planes) -> bool:
    return 1 < len(planes.coefficients) <= _MOST_CLASSES


def _by_classes(classes: int) -> dict[str, int]:
    return {"CLASSES": classes, "num_warps": max(4, classes // 8)}


def _model(planes: Planes, like: Array) -> tuple[Array, int]:
    k, width = planes.coefficients.shape
    padded = np.zeros((width, power_of_two(k, low=16)))
    padded[:, :k] = planes.coefficients.T
    model = torch.from_numpy(np.append(padded, planes.origin))
    return model.to(like.device, non_blocking=True), padded.shape[1]


def scores(block: Array, planes: Planes) -> Array:
    (model, classes), k = _model(planes, block), len(planes.coefficients)
    out = empty((len(block), k), torch.float64, block)
    arguments = (block.contiguous(), model, None, None, out, None, *block.shape, k)
    grid = (ceil_div(len(block), _SLOPE_SHAPE["ROWS"]),)
    launcher.launch(_slopes, grid, *arguments, **_by_classes(classes), **_SLOPE_SHAPE)
    return out


def loss(block: Array, planes: Planes, codes: Array, weights: Array | None) -> Array:
    (model, classes), k, d = _model(planes, block), len(planes.coefficients), block.shape[1]
    slabs = ceil_div(d, _PRODUCT_SHAPE["DEPTH"])
    shares = ceil_div(launcher.card(block.device).processors * _PROGRAMS_PER_PROCESSOR, slabs)

    def part(rows: slice) -> Array:
        table, n = block[rows].contiguous(), rows.stop - rows.start
        slopes = empty((n, classes), torch.float64, block)
        tile_sums = empty((ceil_div(n, _SLOPE_SHAPE["ROWS"]), classes + 1), torch.float64, block)
        arguments = (codes[rows], None if weights is None else weights[rows], slopes, tile_sums, n, d, k)
        launcher.launch(
            _slopes, (len(tile_sums),), table, model, *arguments, **_by_classes(classes), **_SLOPE_SHAPE
        )
        products = empty((shares, classes, d), torch.float64, block)
        operands = (table, model, slopes, products, n, d)
        launcher.launch(_products, (slabs, shares), *operands, **_by_classes(classes), **_PRODUCT_SHAPE)
        sums = tile_sums.sum(0)
        return torch.cat([torch.cat([products.sum(0)[:k], sums[:k, None]], 1).ravel(), sums[-1:]])

    return add_tiles(part, block, classes)
