"""For every row, the sum of its distances to the rows of each label.

Each sum is within `precision.TOLERANCE` of the true one, relatively. The tuned bodies measure rows
from the mean of the label that they meet, and only then round them to float32. No row is further from
that mean than from the label's rows on average, so the rounding moves a sum by 3 * 2**-24 of itself at
most, however far the groups lie from each other or from 0.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import map_tiles, tile_rows
from gpudm.backend.ops import repeat
from gpudm.backend.threads import spans
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo, choose_body, run
from gpudm.kernels.grouped_sums import COUNT, WEIGHT, grouped_sums
from gpudm.kernels.precision import current_precision

# All rows in one tile lets the CPU body measure each pair once, so tiles may grow to this many bytes.
_TILE_BYTES = 1 << 28
# Float32 squares underflow for distances not far below this share of the table's spread.
_LEAST_DISTANCE = 2.0**-95


class PassPlan(NamedTuple):
    """What every body is told about a pass."""

    edges: list[int]  # where each label's rows start, and the end
    p: float
    bounds: ColumnBounds
    in_float32: bool


def distance_sums(
    table: Array, weights: Array, sizes: Array, p: float, unions: Array | None = None
) -> Iterator[tuple[int, Array]]:
    """Yield (offset, float64 sums of shape (rows, labels)) until every row is covered.

    `table` is sorted by label, and the host array `sizes` counts each label's rows, all above 0.
    A row's distance counts as often as its float64 weight.

    With `unions`, a host array of shape (labels, m), the sums are to unions of labels instead: each
    label is part of the m different unions that it lists.
    """
    body, place = _body(table, p), placement_of(table)
    bounds = ColumnBounds.of(table)
    allowed = body != "portable" and current_precision() == "auto" and p in (1, 2, math.inf)
    plan = PassPlan([0, *np.cumsum(sizes).tolist()], p, bounds, allowed and 1e-20 < bounds.spread < 1e38)
    memo: Memo = {}
    width, extra, membership = len(sizes), [], None
    if unions is not None and body == "cpu":  # it adds them up as it goes
        width, extra = int(unions.max()) + 1, [unions]
    elif unions is not None:
        membership = np.zeros((len(sizes), unions.max() + 1))
        np.put_along_axis(membership, unions, 1, axis=1)
        width, membership = max(membership.shape), place.put(membership)
    preferred = _TILE_BYTES if unions is None else _TILE_BYTES // 8
    for start, stop in spans(table.shape[0], tile_rows(place, 8 * width, preferred // (8 * width))):
        sums = run(__name__, body, "distance_sums", table, weights, start, stop, plan, memo, *extra)
        if plan.in_float32 and _may_have_underflowed(sums, table, weights, bounds, memo):
            plan, memo = plan._replace(in_float32=False), {}
            sums = run(__name__, body, "distance_sums", table, weights, start, stop, plan, memo, *extra)
        yield start, sums if membership is None else sums @ membership


def cost_of_label(table: Array, p: float, m: int, n_unions: int) -> float:
    """About how many more rows would slow a pass with `unions` as much as one more label does."""
    return 2 + m / 8 if _body(table, p) == "cpu" else 60 + n_unions / 32


def _body(table: Array, p: float) -> str:
    body = choose_body(table)
    if body == "gpu" and p not in (1, 2, math.inf):
        return "portable"
    # High powers of small distances would underflow under one scale for the whole table.
    return "portable" if body == "cpu" and 16 < p < math.inf else body


def label_means(table: Array, weights: Array, plan: PassPlan) -> Array:
    """(labels, d) float64 weighted means."""
    place, bounds, sizes = placement_of(table), plan.bounds.for_sums(), np.diff(plan.edges)
    labels = repeat(place.put(np.arange(len(sizes), dtype=np.int32)), place.put(sizes))
    sums = grouped_sums(table, labels, len(sizes), bounds, weights=weights)
    return place.put(bounds.origin) + sums[:, :WEIGHT] / sums[:, WEIGHT:COUNT]


def _may_have_underflowed(
    sums: Array, table: Array, weights: Array, bounds: ColumnBounds, memo: Memo
) -> bool:
    """A tiny sum is a true 0 if no two values can be so close: they differ by an ulp of the least or more."""
    xp, floor = placement_of(table).xp, _LEAST_DISTANCE * bounds.spread
    if "least gap" not in memo and float(xp.min(sums) / xp.sum(weights)) < floor:
        least = map_tiles(lambda tile: xp.min(xp.where(tile == 0, math.inf, xp.abs(tile)))[None], table)
        memo["least gap"] = float(xp.min(least)) * float(xp.finfo(table.dtype).eps) / 2
    return bool(memo.get("least gap", floor) < floor)
