"""Kernel rows in Triton: split float16 products where their bound allows, direct sums elsewhere.

For the products, float32 rows are centred and split into two float16 halves, so that three
tensor-core products carry 22 bits. Targets beyond `product_reach` are left to direct differences.
"""

import math

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels import rounding
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels._triton.sums import add_to_sum, finish_sum, start_sum
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.kernel_rows import KernelFunction, product_reach

_LEAST_PRODUCT_COLUMNS = 5
_RESIDENT_COLUMNS = 128
_DEPTH = 64
_PRODUCT_SHAPE = {"ROWS": 128, "TILE": 64, "num_warps": 8, "num_stages": 2, "maxnreg": 255}
_ROOMY_CARD = 200 << 10
_DIRECT_TILE = {4: 16, 8: 8}  # by item size
_DIRECT_ROWS = 128
_SOURCES_PER_PROGRAM = 128  # when rows are stored
# Two splits and the dropped low-by-low product, the centring, and the float32 norms and additions.
_SPLIT_ERROR = 3 * 2.0**-22 + 12 * rounding.FLOAT32
# Halves are magnified so that the low ones stay in float16's range. Past the limit every value is 0.
_MAGNIFIED, _LIMIT = 256.0, 64.0
_UNMAGNIFY = tl.constexpr(_MAGNIFIED**-2)
_SIZES = ("m", "q", "n_slots")


@jit()
def _deliver(
    values: tl.tensor,
    summed: tl.tuple,
    per_source: tl.tensor,
    live: tl.tensor,
    out: tl.tensor,
    mine: tl.tensor,
    m: tl.tensor,
    STORE: tl.constexpr,
) -> tl.tuple:
    """Store (targets, sources) values in the rows that `per_source` names, or weigh them by it."""
    if STORE:
        tl.store(
            out[:, None] + tl.load(per_source, live, 0)[None, :] * m, values, mine[:, None] & live[None, :]
        )
    else:
        summed = add_to_sum(summed, tl.sum(values * tl.load(per_source, live, 0.0)[None, :], 1))
    return summed


@jit()
def _split_product(high: tl.tensor, low: tl.tensor, theirs: tl.tensor, padded_d: tl.tensor) -> tl.tensor:
    their_high = tl.load(theirs)
    products = tl.dot(low, their_high, input_precision="ieee")
    products = tl.dot(high, tl.load(theirs + padded_d), products, input_precision="ieee")
    return tl.dot(high, their_high, products, input_precision="ieee")


@jit(*_SIZES)
def _product_rows(
    target_halves: tl.tensor,
    target_norms: tl.tensor,
    source_halves: tl.tensor,
    source_norms: tl.tensor,
    padded_d: tl.tensor,
    reach: tl.tensor,
    targets: tl.tensor,
    sources: tl.tensor,
    counts: tl.tensor,
    per_source: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    q: tl.tensor,
    n_slots: tl.tensor,
    SPAN: tl.constexpr,
    ROWS: tl.constexpr,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
    RESIDENT: tl.constexpr,
) -> None:
    """RBF values for the targets within reach. A SPAN of 0 sums all rows; any other stores that many."""
    problem, first = tl.program_id(2).to(tl.int64), tl.program_id(1) * SPAN
    count = tl.load(counts + problem).to(tl.int32)
    columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    ours = tl.load(targets + problem * m + tl.minimum(columns, m - 1))
    norms = tl.load(target_norms + ours)
    mine = (columns < m) & (norms <= reach)
    out += problem * n_slots * m + columns
    left = target_halves + ours[:, None] * 2 * padded_d + tl.arange(0, DEPTH)[None, :]
    if RESIDENT:
        high, low = tl.load(left), tl.load(left + padded_d)
    summed = start_sum((ROWS,), tl.float32)
    for start in range(first, tl.minimum(count, first + SPAN) if SPAN else count, TILE):
        members = start + tl.arange(0, TILE)
        theirs = tl.load(sources + problem * q + tl.minimum(members, count - 1))
        right = source_halves + theirs[None, :] * 2 * padded_d + tl.arange(0, DEPTH)[:, None]
        if RESIDENT:
            products = _split_product(high, low, right, padded_d)
        else:  # each part is summed afresh, so the tensor cores' error does not grow with the width
            products = tl.zeros((ROWS, TILE), tl.float32)
            for part in range(0, padded_d, DEPTH):
                products += _split_product(
                    tl.load(left + part), tl.load(left + padded_d + part), right + part, padded_d
                )
        values = tl.exp2(products * _UNMAGNIFY - norms[:, None] - tl.load(source_norms + theirs)[None, :])
        at = per_source + problem * q + members
        summed = _deliver(values, summed, at, members < count, out, mine, m, SPAN > 0)
    if SPAN == 0:
        tl.store(out, finish_sum(summed), mine)


@jit(*_SIZES, "n_targets", "n_sources", "d", "degree")
def _direct_rows(
    target_columns: tl.tensor,
    source_columns: tl.tensor,
    n_targets: tl.tensor,
    n_sources: tl.tensor,
    d: tl.tensor,
    constants: tl.tensor,
    degree: tl.tensor,
    target_norms: tl.tensor,
    reach: tl.tensor,
    targets: tl.tensor,
    sources: tl.tensor,
    counts: tl.tensor,
    per_source: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    q: tl.tensor,
    n_slots: tl.tensor,
    SPAN: tl.constexpr,
    ROWS: tl.constexpr,
    TILE: tl.constexpr,
    RBF: tl.constexpr,
) -> None:
    """Values for the targets out of reach, from column-major tables. `constants` is gamma, then coef0."""
    problem, first = tl.program_id(2).to(tl.int64), tl.program_id(1) * SPAN
    count = tl.load(counts + problem).to(tl.int32)
    columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    ours = tl.load(targets + problem * m + tl.minimum(columns, m - 1))
    mine = (columns < m) & (tl.load(target_norms + ours) > reach)
    out += problem * n_slots * m + columns
    if tl.max(mine.to(tl.int32)) > 0:
        gamma, coef0 = tl.load(constants), tl.load(constants + 1)
        summed = start_sum((ROWS,), gamma.dtype)
        for start in range(first, tl.minimum(count, first + SPAN) if SPAN else count, TILE):
            members = start + tl.arange(0, TILE)
            theirs = tl.load(sources + problem * q + tl.minimum(members, count - 1))
            left, right = target_columns, source_columns
            raw = tl.zeros((TILE, ROWS), gamma.dtype)
            for _ in range(d):
                x, y = tl.load(left + ours[None, :]), tl.load(right + theirs[:, None])
                raw += (x - y) * (x - y) if RBF else x * y
                left += n_targets
                right += n_sources
            if RBF:
                values = tl.exp(-gamma * raw)
            else:
                values = tl.full((TILE, ROWS), 1, gamma.dtype)
                for _ in range(degree):
                    values *= gamma * raw + coef0
            at = per_source + problem * q + members
            summed = _deliver(tl.trans(values), summed, at, members < count, out, mine, m, SPAN > 0)
        if SPAN == 0:
            tl.store(out, finish_sum(summed), mine)


@jit("q", "n_slots")
def _cached_sums(
    cache: tl.tensor,
    slots: tl.tensor,
    counts: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    q: tl.tensor,
    n_slots: tl.tensor,
    ROWS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    problem = tl.program_id(1).to(tl.int64)
    count = tl.load(counts + problem).to(tl.int32)
    columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    summed = start_sum((TILE, ROWS), cache.dtype.element_ty)
    for start in range(0, count, TILE):
        members = start + tl.arange(0, TILE)[:, None]
        kept = problem * n_slots + tl.load(slots + problem * q + members, members < count, 0)
        values = tl.load(cache + kept * m + columns[None, :], (members < count) & (columns < m)[None, :], 0.0)
        summed = add_to_sum(summed, values * tl.load(weights + problem * q + members, members < count, 0.0))
    tl.store(out + problem * m + columns, tl.sum(finish_sum(summed), 0), columns < m)


def _split(table: Array, origin: Array, gamma: float, padded_d: int) -> tuple[Array, Array]:
    """(n, 2, padded d) halves and (n,) norms such that the RBF value is 2**(x·y - norm x - norm y)."""
    centred = (table - origin).mul_(math.sqrt(2 * gamma * math.log2(math.e))).clamp_(-_LIMIT, _LIMIT)
    norms = torch.linalg.vector_norm(centred, dim=1, dtype=torch.float64).square_().mul_(0.5).float()
    halves = table.new_zeros((len(table), 2, padded_d), dtype=torch.float16)
    high, low = halves[:, 0, : table.shape[1]], halves[:, 1, : table.shape[1]]
    high.copy_(centred.mul_(_MAGNIFIED))
    low.copy_(centred.sub_(high))
    return halves, norms


class _Prepared:
    """The leading arguments of both kernels, and their launch shapes."""

    def __init__(self, tables: tuple[Array, Array], function: KernelFunction) -> None:
        (target_table, source_table), d = tables, tables[0].shape[1]
        same = target_table.data_ptr() == source_table.data_ptr() and len(target_table) == len(source_table)
        rbf = function.name == "rbf"
        self.product: tuple[object, ...] = ()
        norms, reach = target_table.new_zeros(len(target_table), dtype=torch.float32), -1.0
        if rbf and target_table.dtype == torch.float32 and d >= _LEAST_PRODUCT_COLUMNS:
            resident = d <= _RESIDENT_COLUMNS
            depth = power_of_two(d, low=16) if resident else _DEPTH
            parts = ceil_div(d, depth)
            error = rounding.tensor_core_error(min(d, depth)) + parts * rounding.FLOAT32 + _SPLIT_ERROR
            layout = source_table.mean(0), function.gamma, parts * depth
            theirs = _split(source_table, *layout)
            halves, norms = theirs if same else _split(target_table, *layout)
            reach = product_reach(error, 4) * math.log2(math.e)
            self.product = (halves, norms, *theirs, parts * depth, reach)
            self.product_shape = _PRODUCT_SHAPE | {"DEPTH": depth, "RESIDENT": resident}
            if launcher.card(halves.device).shared_memory < _ROOMY_CARD:
                self.product_shape["TILE"] //= 2
        their_columns = source_table.T.contiguous()
        columns = their_columns if same else target_table.T.contiguous(), their_columns
        constants = torch.tensor([function.gamma, function.coef0], dtype=target_table.dtype)
        scalars = constants.to(target_table.device, non_blocking=True), int(function.degree)
        self.direct = (*columns, len(target_table), len(source_table), d, *scalars, norms, reach)
        self.direct_shape = {"ROWS": _DIRECT_ROWS, "TILE": _DIRECT_TILE[constants.itemsize], "RBF": rbf}

    def launch(self, targets: Array, sources: Array, counts: Array, per_source: Array, out: Array) -> None:
        """Fill a (P, slots, m) `out` with the rows that `per_source` places, or a (P, m) one with sums."""
        (problems, m), q, stored = targets.shape, sources.shape[1], out.ndim == 3
        arrays = (array.contiguous() for array in (targets, sources, counts, per_source))
        arguments = (*arrays, out, m, q, out.shape[1] if stored else 1)
        span = _SOURCES_PER_PROGRAM if stored else 0
        passes = [(_product_rows, self.product, self.product_shape)] if self.product else []
        for kernel, tables, shape in [*passes, (_direct_rows, self.direct, self.direct_shape)]:
            grid = ceil_div(m, shape["ROWS"]), ceil_div(q, span or q), problems
            launcher.launch(kernel, grid, *tables, *arguments, SPAN=span, **shape)


def _prepared(tables: tuple[Array, Array], function: KernelFunction, memo: Memo) -> _Prepared:
    if "prepared" not in memo:
        memo["prepared"] = _Prepared(tables, function)
    prepared: _Prepared = memo["prepared"]
    return prepared


def rows(
    target_table: Array,
    source_table: Array,
    function: KernelFunction,
    memo: Memo,
    targets: Array,
    sources: Array,
    counts: Array,
) -> Array:
    out = empty((*sources.shape, targets.shape[1]), target_table.dtype, targets)
    slots = torch.arange(sources.shape[1], device=out.device).expand(sources.shape)
    _prepared((target_table, source_table), function, memo).launch(targets, sources, counts, slots, out)
    return out


def sums(
    target_table: Array,
    source_table: Array,
    function: KernelFunction,
    memo: Memo,
    targets: Array,
    sources: Array,
    counts: Array,
    weights: Array,
    lookup: tuple[Array, ...] | None,
) -> Array:
    prepared = _prepared((target_table, source_table), function, memo)
    out = empty(targets.shape, torch.float64, targets)
    if lookup is None:
        prepared.launch(targets, sources, counts, weights, out)
        return out
    cache, slots, n_missing, missing, missing_slots = lookup
    prepared.launch(targets, missing, n_missing, missing_slots, cache)
    (problems, m), q = targets.shape, sources.shape[1]
    arguments = cache, slots.contiguous(), counts, weights.contiguous(), out, m, q, cache.shape[1]
    launcher.launch(_cached_sums, (ceil_div(m, 64), problems), *arguments, ROWS=64, TILE=32)
    return out
