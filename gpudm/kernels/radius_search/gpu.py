"""Radius search in Triton. Rows are sorted along one column, so a block of queries meets only a band.

Scores come from float16 products on the tensor cores where those are sharp enough for the radius,
else from float32 differences. The few pairs that a score cannot decide are measured in float64.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl

from gpudm.backend import Array, to_host
from gpudm.kernels import components as edges
from gpudm.kernels import rounding
from gpudm.kernels._triton import launcher, screening
from gpudm.kernels._triton.launcher import ceil_div, empty, jit
from gpudm.kernels._triton.screening import TILE, Rounded, accumulate, reach, round_rows
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.k_nearest.gpu import measure

SIDE = tl.constexpr(64)
_NARROW = 16
# Above every scaled distance, and its square is a float32.
LARGEST_RADIUS = tl.constexpr(2.0**60)


@jit()
def tile_scores(
    queries: tl.tuple,
    references: tl.tuple,
    rows: tl.tensor,
    columns: tl.tensor,
    width: tl.tensor,
    HALF: tl.constexpr,
    P: tl.constexpr,
) -> tl.tensor:
    """Each side is its rounded values, their norms, and its padded length."""
    scores = tl.zeros((SIDE, SIDE), tl.float32)
    if HALF:
        depth = tl.arange(0, 32)
        left = queries[0] + rows[:, None] * width + depth[None, :]
        right = references[0] + columns[None, :] * width + depth[:, None]
        for start in range(0, width, 32):
            scores = tl.dot(tl.load(left + start), tl.load(right + start), scores, input_precision="ieee")
        scores = tl.load(queries[1] + rows)[:, None] + (
            tl.load(references[1] + columns)[None, :] - 2 * scores
        )
    else:
        left, right = queries[0] + rows[:, None], references[0] + columns[None, :]
        for _ in range(width):
            scores = accumulate(scores, tl.load(left) - tl.load(right), P)
            left += queries[2]
            right += references[2]
    return scores


@jit("m", "n", "query_stride", "reference_stride", "weight_columns")
def _scan(
    queries: tl.tensor,
    query_values: tl.tensor,
    query_norms: tl.tensor,
    residuals: tl.tensor,
    references: tl.tensor,
    reference_values: tl.tensor,
    reference_norms: tl.tensor,
    extremes: tl.tensor,
    frame: tl.tensor,
    settings: tl.tensor,
    bands: tl.tensor,
    job_rows: tl.tensor,
    weights: tl.tensor,
    labels: tl.tensor,
    results: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    query_stride: tl.tensor,
    reference_stride: tl.tensor,
    weight_columns: tl.tensor,
    d: tl.tensor,
    width: tl.tensor,
    unit: tl.tensor,
    product_error: tl.tensor,
    sum_error: tl.tensor,
    HALF: tl.constexpr,
    P: tl.constexpr,
) -> None:
    """One block of jobs at one radius: the weight within it or, given `labels`, one other label within it.

    `settings` holds the result that is enough, then the radii.
    """
    ring, places = tl.program_id(1), tl.arange(0, SIDE)
    jobs = tl.program_id(0).to(tl.int64) * SIDE + places
    rows = tl.load(job_rows + tl.minimum(jobs, m - 1))
    enough, radius = tl.load(settings), tl.load(settings + 1 + ring)
    scaled = tl.minimum(radius * tl.load(frame + d), LARGEST_RADIUS).to(tl.float32)
    constants = (unit, product_error, sum_error)
    outer = reach(scaled, tl.load(query_norms + rows), tl.load(residuals + rows), extremes, constants, d, P)
    # A score errs downward by no more than upward.
    inner = 2 * (scaled * scaled if P == 2 else scaled) - outer
    inner = tl.where(inner > 0, inner, float("-inf"))
    sides = (query_values, query_norms, query_stride), (reference_values, reference_norms, reference_stride)

    found = tl.full((SIDE,), 0 if labels is None else -1, tl.float64)
    band = bands + 2 * (tl.program_id(0).to(tl.int64) * tl.num_programs(1) + ring)
    first, last = tl.load(band), tl.load(band + 1)
    while (first < last) & (tl.min(found) < enough):
        columns = tl.multiple_of(first, SIDE) + places
        scores = tile_scores(sides[0], sides[1], rows, columns, width, HALF, P)
        near = (scores <= outer[:, None]) & (found < enough)[:, None] & (columns < n)[None, :]
        if labels is not None:
            theirs = tl.load(labels + columns, columns < n, -1)[None, :]
            near &= theirs != tl.load(labels + rows)[:, None]
        inside = near & (scores <= inner[:, None])
        unsure = tl.where(near & ~inside, places[None, :], -1)
        pick = tl.max(unsure, 1)
        while tl.max(pick) >= 0:
            distance = measure(
                queries + rows[:, None] * d, references, first + pick, pick >= 0, d, P, SIDE, 4
            )
            picked = places[None, :] == pick[:, None]
            inside |= picked & (distance <= radius)[:, None]
            unsure = tl.where(picked, -1, unsure)
            pick = tl.max(unsure, 1)
        if labels is not None:
            found = tl.maximum(found, tl.max(tl.where(inside, theirs, -1), 1).to(tl.float64))
        elif weights is not None:
            weight = tl.load(weights + columns * weight_columns + ring % weight_columns, columns < n, 0.0)
            found += tl.sum(tl.where(inside, weight[None, :], 0.0), 1)
        else:
            found += tl.sum(inside.to(tl.int32), 1).to(tl.float64)
        first += SIDE
    tl.store(results + jobs * tl.num_programs(1) + ring, found, jobs < m)


class _Sorted(NamedTuple):
    order: Array
    keys: Array  # the sorted column, in float64
    table: Array
    rounded: Rounded


class Scanner:
    """Both tables sorted along their widest column, and rounded finely enough for the least radius."""

    def __init__(
        self, queries: Array, references: Array, radii: list[float], p: float, bounds: ColumnBounds
    ) -> None:
        if queries is not references:  # a clamped row would seem nearer than it is
            bounds = bounds.covering(ColumnBounds.of(queries))
        d = references.shape[1]
        blur = rounding.FLOAT16 * math.sqrt(d) * max(bounds.typical_spread, bounds.spread * 2.0**-14)
        self.half = p == 2 and d > _NARROW and 16 * blur < min(radii)
        self._radii, self._p = radii, p
        self.shift = screening.frame_for(bounds, references, self.half)
        sample = to_host(references[:: 1 + len(references) // 1024]).astype(np.float64)
        self._column = int(np.argmax(np.ptp(np.quantile(sample, [0.1, 0.9], axis=0), axis=0)))
        self.references = self._sort(references)
        self.queries = self.references if queries is references else self._sort(queries)

    def _sort(self, table: Array) -> _Sorted:
        keys, order = torch.sort(table[:, self._column].double(), stable=True)
        ordered = table[order]
        return _Sorted(order, keys, ordered, round_rows(ordered, self.shift, TILE.value, self.half))

    def scan(self, jobs: Array, enough: float, weights: Array = None, labels: Array = None) -> Array:
        """(jobs, radii) results for the ascending places `jobs` among the sorted queries."""
        queries, references = self.queries, self.references
        (n, d), m, side = references.table.shape, len(jobs), SIDE.value
        settings = torch.tensor([enough, *self._radii], dtype=torch.float64, device=jobs.device)
        starts, widened = torch.arange(0, m, side, device=jobs.device), settings[1:] * (1 + 1e-12)
        low, high = (queries.keys[jobs[at], None] for at in (starts, (starts + side - 1).clamp(max=m - 1)))
        first = torch.searchsorted(references.keys, low - widened) // side * side
        bands = torch.stack([first, torch.searchsorted(references.keys, high + widened, right=True)], 2)
        results = empty((m, len(self._radii)), torch.float64, jobs)
        launcher.launch(
            _scan,
            (ceil_div(m, side), len(self._radii)),
            *(queries.table, queries.rounded.values, queries.rounded.norms, queries.rounded.residuals),
            *(
                references.table,
                references.rounded.values,
                references.rounded.norms,
                references.rounded.extremes,
            ),
            *(self.shift, settings, bands, jobs, weights, labels, results, m, n),
            *(
                len(queries.rounded.norms),
                len(references.rounded.norms),
                1 if weights is None else weights.shape[1],
            ),
            *(d, screening.padded_width(d) if self.half else d, *screening.bound(d, self.half)),
            HALF=self.half,
            P=screening.p_code(self._p),
            num_warps=8,
            num_stages=2,
            maxnreg=255,
        )
        return results


def counts(
    queries: Array,
    references: Array,
    radii: list[float],
    weights: Array | None,
    enough: float,
    p: float,
    bounds: ColumnBounds,
    memo: Memo,
) -> Array:
    same = queries.data_ptr() == references.data_ptr() and queries.shape == references.shape
    scanner = Scanner(references if same else queries, references, radii, p, bounds)
    jobs = torch.arange(len(queries), device=queries.device)
    sums = scanner.scan(jobs, enough, None if weights is None else weights[scanner.references.order])
    found = torch.empty_like(sums)
    found[scanner.queries.order] = sums
    return found


def components(
    table: Array, _: Array, radius: float, members: Array, p: float, bounds: ColumnBounds, memo: Memo
) -> Array:
    """Borůvka's rounds: each row finds one neighbour in another component, until none does."""
    roots, rows = torch.arange(len(table), device=table.device), torch.nonzero(members)[:, 0]
    if not len(rows):
        return roots
    chosen = table[rows]
    scanner = Scanner(chosen, chosen, [radius], p, bounds)
    labels, jobs = scanner.references.order.int(), torch.arange(len(rows), device=table.device)
    while True:
        others = scanner.scan(jobs, 0, labels=labels)[:, 0].int()
        jobs, others = jobs[others >= 0], others[others >= 0]
        if not len(jobs):
            break
        merged = edges.components(len(rows), to_host(labels[jobs]), to_host(others))
        labels = torch.from_numpy(merged).to(table.device)[labels].int()
    roots[rows[scanner.references.order]] = rows[labels]
    return roots
