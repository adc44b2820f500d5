"""Diagonal and spherical joints as float16 tensor-core products, with a bound on each one's error.

A joint is linear in a row's *features*: its centred values, then for diagonal components their
squares. Features and coefficients are split into two float16 halves, so three products carry 22
bits. That settles the rows of overlapping components. Where components are narrow beside the
table the bound fails, but then few of them matter to a row, and one product tells which.
"""

from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl

from gpudm.backend import Array, to_host
from gpudm.kernels import rounding
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels._triton.sums import add_to_sum, finish_sum, start_sum
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.e_step import PassSettings
from gpudm.kernels.precision import TOLERANCE

_TOP = 2.0**rounding.FLOAT16_TOP_EXPONENT  # bounds every feature; the length of each row of coefficients
_SHARE_SCALE = tl.constexpr(_TOP)
_PADDING = 128  # rows and components come in whole blocks of this many
_DEEPEST_SPLIT = 128
# Two splits and the dropped low-by-low product, then the float32 terms that complete a joint.
_SPLIT_ERROR = 3 * 2.0**-22 + 12 * rounding.FLOAT32
_SINGLE_ERROR = 2.01 * rounding.FLOAT16
# What is left of the tolerance after the roundings that are relative to the joint itself.
_TOLERANCE = tl.constexpr(0.9 * TOLERANCE["auto"])
# Below this joint, float32 keeps too few digits for a second sweep to find the same responsibilities.
_LOWEST_SETTLED = tl.constexpr(-2048.0)
_NOWHERE = -1e37  # the joint of a padding component
# Direct differences cost less than the products while they meet under this share of all pairs.
_SPARSE = 1 / 32


@jit("n")
def _split_rows(
    table: tl.tensor,
    origin: tl.tensor,
    gains: tl.tensor,
    halves: tl.tensor,
    norms: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    count: tl.tensor,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    rows, slots = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, DEPTH)[None, :]
    columns, inside = tl.where(slots < d, slots, slots - d), (rows < n)[:, None] & (slots < count)
    centred = tl.load(table + rows[:, None] * d + columns, inside, 0.0) - tl.load(
        origin + columns, inside, 0.0
    )
    features = tl.where(slots < d, centred, centred * centred) * tl.load(gains + slots, slots < count, 0.0)
    tl.store(norms + rows, tl.sum(features * features, 1))
    narrow = features.to(tl.float32)
    high = narrow.to(tl.float16)
    target = halves + rows[:, None] * 2 * DEPTH + slots
    tl.store(target, high)
    tl.store(target + DEPTH, narrow - high.to(tl.float32))


@jit()
def _load_halves(halves: tl.tensor, rows: tl.tensor, DEPTH: tl.constexpr) -> tl.tuple:
    """The compiler drops a half that is not used."""
    source = halves + rows[:, None] * 2 * DEPTH + tl.arange(0, DEPTH)[None, :]
    return tl.load(source), tl.load(source + DEPTH)


@jit()
def _split_product(
    high: tl.tensor, low: tl.tensor, their_high: tl.tensor, their_low: tl.tensor, SPLIT: tl.constexpr
) -> tl.tensor:
    """Small terms go first, since tensor cores truncate to the largest addend."""
    small = None
    if SPLIT:
        small = tl.dot(
            high, their_low, tl.dot(low, their_high, input_precision="ieee"), input_precision="ieee"
        )
    return tl.dot(high, their_high, small, input_precision="ieee")


@jit()
def _complete(products: tl.tensor, norms: tl.tensor, terms: tl.tensor, k: tl.tensor) -> tl.tuple:
    """The joints, and the scales of the components whose `terms` are pointed at."""
    scales = tl.load(terms)
    return products * scales + (tl.load(terms + k) + tl.load(terms + 2 * k) * norms), scales


@jit()
def _slack(norms: tl.tensor, error: tl.tensor) -> tl.tensor:
    """Times a component's scale, this bounds a joint's error. The 1 covers float16's underflow."""
    return error * (tl.sqrt(norms) + 1)


@jit("n")
def _product_scores(
    halves: tl.tensor,
    row_norms: tl.tensor,
    coefficients: tl.tensor,
    terms: tl.tensor,
    densities: tl.tensor,
    labels: tl.tensor,
    settled: tl.tensor,
    floors: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    error: tl.tensor,
    cutoff: tl.tensor,
    SPLIT: tl.constexpr,
    ROWS: tl.constexpr,
    COMPONENTS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """`settled` takes the log density, or infinity; no joint under a row's entry in `floors` matters."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    high, low = _load_halves(halves, rows, DEPTH)
    norms = tl.load(row_norms + rows)
    slack = _slack(norms, error)
    best, doubt = tl.full((ROWS,), -3e38, tl.float32), tl.full((ROWS,), -3e38, tl.float32)
    total, label = tl.zeros((ROWS,), tl.float32), tl.zeros((ROWS,), tl.int32)
    members = tl.arange(0, COMPONENTS)
    for first in range(0, k, COMPONENTS):
        their_high, their_low = _load_halves(coefficients, first + members, DEPTH)
        products = _split_product(high, low, tl.trans(their_high), tl.trans(their_low), SPLIT)
        own_terms = terms + first + members[None, :]
        joints, scales = _complete(products, norms[:, None], own_terms, k)
        peak = tl.max(joints, 1)
        winner = tl.min(tl.where(joints == peak[:, None], members[None, :], COMPONENTS), 1)
        label = tl.where(peak > best, first + winner, label)
        peak = tl.maximum(peak, best)
        if SPLIT:
            total = total * tl.exp(best - peak) + tl.sum(tl.exp(joints - peak[:, None]), 1)
            loose = joints + (slack * (1 / _TOLERANCE))[:, None] * scales > tl.load(own_terms + 3 * k)
            doubt = tl.maximum(doubt, tl.max(tl.where(loose, joints + slack[:, None] * scales, -3e38), 1))
        best = peak
    floor = best - slack * tl.load(terms + label) - _TOLERANCE * tl.abs(best) + cutoff
    tl.store(floors + rows, floor)
    tl.store(labels + rows, label, rows < n)
    if SPLIT:
        density = best + tl.log(total)
        tl.store(densities + rows, density, rows < n)
        proved = (doubt < floor) & (best > _LOWEST_SETTLED) & (rows < n)
        tl.store(settled + rows, tl.where(proved, density, float("inf")))


@jit("tiles")
def _product_moments(
    halves: tl.tensor,
    row_norms: tl.tensor,
    coefficients: tl.tensor,
    terms: tl.tensor,
    settled: tl.tensor,
    sums: tl.tensor,
    tiles: tl.tensor,
    k: tl.tensor,
    ROWS: tl.constexpr,
    COMPONENTS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Columns of `sums`: the features, then the count and the norm, weighted by scaled responsibility."""
    components = tl.program_id(0) * COMPONENTS + tl.arange(0, COMPONENTS)
    high, low = _load_halves(coefficients, components, DEPTH)
    summed = tl.zeros((COMPONENTS, DEPTH), tl.float32)
    counts, squares = start_sum((COMPONENTS,), tl.float32), start_sum((COMPONENTS,), tl.float32)
    for tile in range(tl.program_id(1), tiles, tl.num_programs(1)):
        rows = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)
        their_high, their_low = _load_halves(halves, rows, DEPTH)
        norms = tl.load(row_norms + rows)[None, :]
        products = _split_product(high, low, tl.trans(their_high), tl.trans(their_low), True)
        joints, _ = _complete(products, norms, terms + components[:, None], k)
        shares = tl.exp(joints - tl.load(settled + rows)[None, :]) * _SHARE_SCALE
        counts = add_to_sum(counts, tl.sum(shares, 1))
        squares = add_to_sum(squares, tl.sum(shares * norms, 1))
        share_high = shares.to(tl.float16)
        share_low = (shares - share_high.to(tl.float32)).to(tl.float16)
        # Tensor cores truncate, so a long sum inside them would drift. The fma keeps this one outside.
        summed = tl.fma(_split_product(share_high, share_low, their_high, their_low, True), 1.0, summed)
    target = sums + (tl.program_id(1).to(tl.int64) * k + components) * (DEPTH + 2)
    tl.store(target[:, None] + tl.arange(0, DEPTH)[None, :], summed)
    tl.store(target + DEPTH, finish_sum(counts))
    tl.store(target + DEPTH + 1, finish_sum(squares))


@jit("n", "count")
def _screen_tiles(
    halves: tl.tensor,
    row_norms: tl.tensor,
    coefficients: tl.tensor,
    terms: tl.tensor,
    order: tl.tensor,
    floors: tl.tensor,
    candidates: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    count: tl.tensor,
    error: tl.tensor,
    ROWS: tl.constexpr,
    COMPONENTS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    tile = tl.program_id(0).to(tl.int64)
    rows = tl.load(order + tl.minimum(tile * ROWS + tl.arange(0, ROWS), n - 1))
    features = tl.trans(_load_halves(halves, rows, DEPTH)[0])
    norms, floor = tl.load(row_norms + rows)[None, :], tl.load(floors + rows)[None, :]
    slack = _slack(norms, error)
    for first in range(0, k, COMPONENTS):
        components = first + tl.arange(0, COMPONENTS)
        products = tl.dot(_load_halves(coefficients, components, DEPTH)[0], features, input_precision="ieee")
        highest, _ = _complete(products + slack, norms, terms + components[:, None], k)
        tl.store(candidates + tile * count + components, tl.max(highest - floor, 1) >= 0, components < count)


class _Features(NamedTuple):
    origin: Array  # (d,)
    units: Array  # of each feature; 0 for a constant column's, which stays 0
    halves: Array  # (padded n, 2, depth)
    norms: Array  # each row's squared length


def _split_table(table: Array, bounds: ColumnBounds, spherical: bool) -> _Features:
    n, d = table.shape
    ranges = np.full(d, bounds.spread) if spherical else bounds.high - bounds.low
    if spherical:
        units = ranges / _TOP
    else:  # the bound multiplies lengths, so it is tightest when all features are of one size
        sample = to_host(table[:: ceil_div(n, 255)]) - bounds.origin
        typical = np.maximum(np.abs(sample).mean(axis=0), ranges / 64)
        widest = np.max(ranges[ranges > 0] / typical[ranges > 0], initial=1)
        units = np.concatenate([typical, typical**2]) * widest**2 / _TOP
    gains = np.divide(1, units, out=np.zeros_like(units), where=units > 1e-300)
    origin, units, gains = (
        torch.as_tensor(values, device=table.device) for values in (bounds.origin, units, gains)
    )
    padded, depth = ceil_div(n, _PADDING) * _PADDING, power_of_two(len(units), low=32)
    halves, norms = empty((padded, 2, depth), torch.float16, table), empty(padded, torch.float32, table)
    arguments = (table, origin, gains, halves, norms, n, d, len(units))
    launcher.launch(_split_rows, (padded // 16,), *arguments, ROWS=16, DEPTH=depth)
    return _Features(origin, units, halves, norms)


def launch_shape(kernel: str, depth: int, like: Array) -> dict[str, int]:
    roomy = launcher.card(like.device).shared_memory >= 227 << 10
    shape = {"COMPONENTS": 64, "num_warps": 4, "num_stages": 2 if depth <= 64 or roomy else 1, "maxnreg": 255}
    if kernel == "scores":
        return shape | {"ROWS": 128, "COMPONENTS": 64 if roomy else 32, "num_warps": 8}
    return shape | {"ROWS": 64 if roomy and depth <= 64 else 32} if kernel == "moments" else shape


class Products:
    """One pass: `settle` first, then `moments` for the settled rows and `screen` for those left."""

    def __init__(self, table: Array, mixture: tuple[Array, ...], settings: PassSettings, memo: Memo) -> None:
        log_scales, means, whiteners = mixture
        (self._k, d), self._spherical = means.shape, whiteners.shape[1] == 1
        if "features" not in memo:
            memo["features"] = _split_table(table, settings.bounds, self._spherical)
        self._origin, self._units, halves, norms = memo["features"]
        self._settings, self._memo, self._depth = settings, memo, halves.shape[2]
        self._padded = ceil_div(self._k, _PADDING // 2) * (_PADDING // 2)

        shifts, precisions = means - self._origin, whiteners.square()
        slopes = shifts * precisions
        raw = (slopes if self._spherical else torch.cat([slopes, -0.5 * precisions], 1)) * self._units
        scales = (raw.norm(dim=1) / _TOP).clamp(min=1e-30)
        wide = torch.nn.functional.pad(
            (raw / scales[:, None]).float(), (0, self._depth - raw.shape[1], 0, self._padded - self._k)
        )
        high = wide.half()
        curvatures = precisions[:, 0] * (-0.5 * self._spherical * self._units[0] ** 2)
        # Rows: scale, constant, factor of the norm, and log scale + d, from which the allowed error follows.
        terms = table.new_zeros((4, self._padded), dtype=torch.float32)
        terms[1] = _NOWHERE
        constants = log_scales - 0.5 * (shifts * slopes).sum(1)
        terms[:, : self._k] = torch.stack([scales, constants, curvatures, log_scales + d])
        self._operands = halves, norms, torch.stack([high, (wide - high).half()], 1), terms
        self._settled, self._floors = torch.empty_like(norms), torch.empty_like(norms)

    def _error(self, split: bool) -> float:
        rounded = _SPLIT_ERROR + (0 if split else _SINGLE_ERROR)
        return _TOP * (1.01 * rounding.tensor_core_error(len(self._units)) + rounded)

    def settle(self, densities: Array, labels: Array) -> Array:
        """Fill in the settled rows' answers, and guesses for the other labels. Returns the rows left."""
        n = len(labels)
        was_sparse = float(self._memo.pop("share screened in", 1)) < _SPARSE
        split = self._settings.in_float32 and self._depth <= _DEEPEST_SPLIT and not was_sparse
        shape = launch_shape("scores", self._depth, labels)
        launcher.launch(
            _product_scores,
            (len(self._floors) // shape["ROWS"],),
            *(*self._operands, densities, labels, self._settled, self._floors, n, self._padded),
            *(self._error(split), self._settings.cutoff),
            SPLIT=split,
            DEPTH=self._depth,
            **shape,
        )
        if split and len(left := self._settled[:n].isinf().nonzero()[:, 0]) < n * (1 - _SPARSE):
            return left
        return torch.arange(n, device=labels.device)

    def moments(self, anchors: Array) -> tuple[Array, Array, Array]:
        shape = launch_shape("moments", self._depth, anchors)
        tiles, blocks = len(self._settled) // shape["ROWS"], self._padded // shape["COMPONENTS"]
        # Enough programs to fill the card evenly, and no float32 sum of more than 1,024 tiles.
        wanted = max(8 * launcher.card(anchors.device).processors // blocks, ceil_div(tiles, 1024))
        parts = min(tiles, wanted)
        sums = empty((parts, self._padded, self._depth + 2), torch.float64, anchors)
        arguments = (*self._operands, self._settled, sums, tiles, self._padded)
        launcher.launch(_product_moments, (blocks, parts), *arguments, DEPTH=self._depth, **shape)
        sums = sums[:, : self._k].sum(0) / _TOP
        d, shifts = anchors.shape[1], anchors - self._origin
        counts, totals = sums[:, -2], sums[:, : len(self._units)] * self._units
        squares = sums[:, -1:] * self._units**2 / d if self._spherical else totals[:, d:]
        firsts = totals[:, :d] - counts[:, None] * shifts
        return counts, firsts, squares - shifts * (totals[:, :d] + firsts)

    def screen(self, order: Array, tile_rows: int) -> Array:
        """(tiles, k) flags for the components that may matter to each tile of the rows in `order`."""
        candidates = empty((ceil_div(len(order), tile_rows), self._k), torch.int8, order)
        launcher.launch(
            _screen_tiles,
            (len(candidates),),
            *(*self._operands, order, self._floors, candidates, len(order), self._padded, self._k),
            self._error(False),
            ROWS=tile_rows,
            DEPTH=self._depth,
            **launch_shape("screen", self._depth, order),
        )
        if len(order) > len(self._floors) - _PADDING:
            self._memo["share screened in"] = candidates.count_nonzero() / candidates.numel()
        return candidates
