"""Nearest partners in Triton, on the radius search's sorted and rounded rows.

A block of rows scans outward from its own place, each way until the sorted column alone rules out the
rest. A row's radius is its best distance so far, and only pairs that score within it are measured.
"""

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher, screening
from gpudm.kernels._triton.launcher import ceil_div, empty, jit
from gpudm.kernels._triton.screening import reach
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest import closest_first
from gpudm.kernels.k_nearest.gpu import measure
from gpudm.kernels.pairwise import direct_distances
from gpudm.kernels.radius_search.gpu import LARGEST_RADIUS, SIDE, Scanner, tile_scores

_SAMPLED_ROWS = 7


@jit("m", "n", "stride")
def _search(
    table: tl.tensor,
    values: tl.tensor,
    norms: tl.tensor,
    residuals: tl.tensor,
    extremes: tl.tensor,
    frame: tl.tensor,
    keys: tl.tensor,
    order: tl.tensor,
    groups: tl.tensor,
    lightness: tl.tensor,
    lightest: tl.tensor,
    cores: tl.tensor,
    job_rows: tl.tensor,
    limits: tl.tensor,
    found_apart: tl.tensor,
    found_partners: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    stride: tl.tensor,
    d: tl.tensor,
    width: tl.tensor,
    unit: tl.tensor,
    product_error: tl.tensor,
    sum_error: tl.tensor,
    HALF: tl.constexpr,
    P: tl.constexpr,
) -> None:
    """Programs that share a block of jobs take its tiles in turn. No partner is written as n."""
    share, shares, places = tl.program_id(1), tl.num_programs(1), tl.arange(0, SIDE)
    first_job = tl.program_id(0).to(tl.int64) * SIDE
    jobs = first_job + places
    rows = tl.load(job_rows + tl.minimum(jobs, m - 1))
    best, partner = tl.load(limits + tl.minimum(jobs, m - 1)), tl.full((SIDE,), n, tl.int32)
    key, group, own = tl.load(keys + rows), tl.load(groups + rows), tl.load(lightness + rows)
    norm, residual, scale = tl.load(norms + rows), tl.load(residuals + rows), tl.load(frame + d)
    widest = tl.sqrt(own + tl.load(lightest)) * (1 + 1e-6)
    side, constants = (values, norms, stride), (unit, product_error, sum_error)
    start = (tl.load(job_rows + first_job) // SIDE + share) * SIDE
    for backward in range(2):
        direction = 1 - 2 * backward
        first = start - backward * shares * SIDE
        goes_on = (first >= 0) & (first < n)
        while goes_on:
            columns = tl.multiple_of(first, SIDE) + places
            theirs = tl.load(lightness + columns, columns < n, 0.0)
            stretch = tl.sqrt(own + tl.max(theirs)) * scale
            scores = tile_scores(side, side, rows, columns, width, HALF, P)
            outside = (columns < n)[None, :] & (tl.load(groups + columns, columns < n, -1) != group[:, None])
            outside &= tl.load(cores + columns, columns < n, 0.0)[None, :] <= best[:, None]
            scores = tl.where(outside, scores, float("inf"))
            radius = tl.minimum(best * stretch, LARGEST_RADIUS).to(tl.float32)
            least = tl.min(scores, 1)
            live = least <= reach(radius, norm, residual, extremes, constants, d, P)
            while tl.max(live.to(tl.int32)) > 0:
                pick = tl.min(tl.where(scores == least[:, None], places[None, :], SIDE), 1)
                other = first + pick
                apart = measure(table + rows[:, None] * d, table, other, live, d, P, SIDE, 4)
                apart /= tl.sqrt(own + tl.load(lightness + other, live, 1.0))
                apart = tl.maximum(apart, tl.load(cores + other, live, 0.0))
                index = tl.load(order + other, live, 0).to(tl.int32)
                wins = live & ((apart < best) | ((apart == best) & (index < partner)))
                best, partner = tl.where(wins, apart, best), tl.where(wins, index, partner)
                scores = tl.where(places[None, :] == pick[:, None], float("inf"), scores)
                radius = tl.minimum(best * stretch, LARGEST_RADIUS).to(tl.float32)
                least = tl.min(scores, 1)
                live = least <= reach(radius, norm, residual, extremes, constants, d, P)
            first += direction * shares * SIDE
            nearest_key = tl.load(keys + tl.minimum(tl.maximum(first + backward * (SIDE - 1), 0), n - 1))
            in_reach = (nearest_key - key) * direction <= best * widest
            goes_on = (first >= 0) & (first < n) & (tl.max(in_reach.to(tl.int32)) > 0)
    tl.store(found_apart + jobs * shares + share, best, jobs < m)
    tl.store(found_partners + jobs * shares + share, partner, jobs < m)


def _prepare(table: Array, p: float) -> tuple[Scanner, Array]:
    """The rows, rounded finely enough for a typical nearest neighbour, and each one's sorted place."""
    sample = table[:: ceil_div(len(table), _SAMPLED_ROWS)]
    typical = float(direct_distances(sample, table, p).kthvalue(2).values.median())
    scanner = Scanner(table, table, [typical], p, ColumnBounds.of(table))
    return scanner, torch.argsort(scanner.references.order)


def nearest_partner(
    table: Array,
    asking: Array,
    groups: Array,
    limits: Array,
    lightness: Array,
    cores: Array,
    p: float,
    memo: Memo,
) -> tuple[Array, Array]:
    if "sorted" not in memo:
        memo["sorted"] = _prepare(table, p)
    scanner, place_of = memo["sorted"]
    order, keys, ordered, rounded = scanner.references
    (n, d), m = table.shape, len(asking)
    jobs, asked_at = torch.sort(place_of[asking])
    blocks = ceil_div(m, SIDE.value)
    shares = max(1, min(2 * launcher.card(table.device).processors // blocks, n // (2 * SIDE.value)))
    found = empty((m, shares), torch.float64, table), empty((m, shares), torch.int64, table)
    launcher.launch(
        _search,
        (blocks, shares),
        *(ordered, rounded.values, rounded.norms, rounded.residuals, rounded.extremes, scanner.shift),
        *(keys, order, groups[order].int(), lightness[order], lightness.amax(0, keepdim=True), cores[order]),
        *(jobs, limits[asked_at], *found, m, n, len(rounded.norms)),
        *(d, screening.padded_width(d) if scanner.half else d, *screening.bound(d, scanner.half)),
        HALF=scanner.half,
        P=screening.p_code(p),
        num_warps=8,
        num_stages=2,
        maxnreg=255,
    )
    back = torch.argsort(asked_at)
    apart, partners = (part[back, 0] for part in closest_first(*found, 1))
    return apart, torch.where(partners < n, partners, -1)
