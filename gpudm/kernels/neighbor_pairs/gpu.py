"""Pair reductions in Triton. A program takes one query, and meets its members with one row at a time."""

from typing import Any

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import empty, jit, power_of_two
from gpudm.kernels._triton.screening import accumulate, p_code
from gpudm.kernels.neighbor_pairs import NO_PAIR, TIE

_CELLS_PER_WARP = 256
_NO_PAIR = tl.constexpr(NO_PAIR)
_TIE_MARGIN = tl.constexpr(TIE - 1)  # Triton rounds constants to float32


@jit()
def _offsets(
    references: tl.tensor,
    members: tl.tensor,
    live: tl.tensor,
    row: tl.tensor,
    columns: tl.tensor,
    d: tl.tensor,
) -> tl.tuple:
    """Some columns of the live members less the row, and of the row."""
    origin = tl.load(row + columns, columns < d, 0.0).to(tl.float64)
    values = tl.load(references + members[:, None] * d + columns, live[:, None] & (columns < d), 0.0)
    return values.to(tl.float64) - origin, origin


@jit()
def _lengths(
    references: tl.tensor,
    members: tl.tensor,
    live: tl.tensor,
    row: tl.tensor,
    d: tl.tensor,
    P: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """The live members' distances from a row; squared, if Euclidean."""
    summed = tl.zeros((members.shape[0], COLUMNS), tl.float64)
    for start in range(0, d, COLUMNS):
        offsets, _ = _offsets(references, members, live, row, start + tl.arange(0, COLUMNS)[None, :], d)
        summed = accumulate(summed, offsets, P)
    return tl.max(summed, 1) if P == 0 else tl.sum(summed, 1)


@jit("stride", "k", "take_root")
def _chain_lists(
    queries: tl.tensor,
    references: tl.tensor,
    indices: tl.tensor,
    found: tl.tensor,
    stride: tl.tensor,
    k: tl.tensor,
    d: tl.tensor,
    take_root: tl.tensor,
    P: tl.constexpr,
    SLOTS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    query, ranks = tl.program_id(0).to(tl.int64), tl.arange(0, SLOTS)
    waiting = ranks < k
    members = tl.load(indices + query * stride + ranks, waiting, 0)
    reach = _lengths(references, members, waiting, queries + query * d, d, P, COLUMNS)
    summed = tl.zeros((), tl.float64)
    for step in range(k):
        edge = tl.min(tl.where(waiting, reach, float("inf")))
        pick = tl.min(tl.where(waiting & (reach <= edge + edge * _TIE_MARGIN), ranks, k - 1))
        summed += (k - step) * tl.where(take_root != 0, tl.sqrt(edge), edge)
        waiting &= ranks != pick
        newest = references + tl.load(indices + query * stride + pick) * d
        reach = tl.minimum(reach, _lengths(references, members, waiting, newest, d, P, COLUMNS))
    tl.store(found + query, 2 * summed / (k * (k + 1)))


@jit("stride", "k", "weighted")
def _vary_lists(
    queries: tl.tensor,
    references: tl.tensor,
    indices: tl.tensor,
    found: tl.tensor,
    stride: tl.tensor,
    k: tl.tensor,
    d: tl.tensor,
    multiplicity: tl.tensor,
    weighted: tl.tensor,
    SLOTS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Each member sums its pairs with those before it, about the first that counts; then they merge."""
    query, ranks = tl.program_id(0).to(tl.int64), tl.arange(0, SLOTS)
    listed, row = ranks < k, queries + query * d
    members = tl.load(indices + query * stride + ranks, listed, 0)
    squares = tl.where(listed, _lengths(references, members, listed, row, d, 2, COLUMNS), 0.0)
    inverse = tl.where(squares > 0, 1 / squares, 0.0)
    one = tl.where(weighted != 0, tl.sqrt(inverse * tl.max(squares)), (squares > 0).to(tl.float64))
    weights = one if multiplicity is None else one * tl.load(multiplicity + members)
    shift = tl.zeros((SLOTS,), tl.float64)
    total, linear, quadratic = shift, shift, shift
    for left in range(k):
        live = listed & (ranks >= left)
        partner = references + tl.load(indices + query * stride + left) * d
        products = tl.zeros((SLOTS, COLUMNS), tl.float64)
        for start in range(0, d, COLUMNS):
            columns = start + tl.arange(0, COLUMNS)[None, :]
            offsets, origin = _offsets(references, members, live, row, columns, d)
            products += offsets * (tl.load(partner + columns, columns < d, 0.0).to(tl.float64) - origin)
        value = tl.sum(products, 1) * inverse * tl.sum(tl.where(ranks == left, inverse, 0.0))
        partners = tl.where(ranks == left, (weights - one) / 2, tl.where(live, weights, 0.0))
        weight = partners * tl.sum(tl.where(ranks == left, weights, 0.0))
        shift, offset = tl.where(total > 0, shift, value), tl.where(total > 0, value - shift, 0.0)
        total += weight
        linear += weight * offset
        quadratic += weight * offset * offset
    drift = tl.where(total > 0, linear / total, 0.0)
    whole = tl.sum(total)
    shift -= tl.max(tl.where(total == tl.max(total), shift, -float("inf")))
    apart = shift + drift - tl.sum(total * shift + linear) / whole
    variance = tl.sum(quadratic - linear * drift + total * apart * apart) / whole
    tl.store(found + query, tl.where(whole == 0, _NO_PAIR, tl.where(variance < 0, 0.0, variance)))


def launch_shape(k: int, d: int) -> dict[str, int]:
    slots = power_of_two(k, low=8)
    warps = max(1, slots // 64)
    columns = power_of_two(d, low=4, high=warps * _CELLS_PER_WARP // slots)
    return {"SLOTS": slots, "COLUMNS": columns, "num_warps": warps, "num_stages": 1, "maxnreg": 255}


def _reduce(
    reduction: Any, queries: Array, references: Array, indices: Array, *settings: object, **constants: int
) -> Array:
    (m, k), d = indices.shape, queries.shape[1]
    indices = indices if indices.stride(1) == 1 else indices.contiguous()
    found = empty(m, torch.float64, queries)
    launcher.launch(
        reduction,
        (m,),
        *(queries.contiguous(), references.contiguous(), indices, found, indices.stride(0), k, d, *settings),
        **constants,
        **launch_shape(k, d),
    )
    return found


def chaining_distances(queries: Array, references: Array, indices: Array, p: float, squared: bool) -> Array:
    return _reduce(_chain_lists, queries, references, indices, int(p == 2 and not squared), P=p_code(p))


def angle_variances(
    queries: Array, references: Array, indices: Array, multiplicity: Array | None, weighted: bool
) -> Array:
    return _reduce(_vary_lists, queries, references, indices, multiplicity, int(weighted))
