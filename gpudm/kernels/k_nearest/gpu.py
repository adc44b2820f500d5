"""Nearest neighbours in Triton: bucket minima on the tensor cores, then an exact best-first search.

One warp takes a query and opens its buckets from the lowest score up. It measures a bucket's best
row in float64, and the rest only if the bucket's second score is also within reach. It stops when
no score is. Queries that float16 cannot tell apart from too many rows are screened again by
direct differences in float32, as are Manhattan and Chebyshev from the start.
"""

from typing import NamedTuple

import torch
import triton.language as tl

from gpudm.backend import Array, placement_of
from gpudm.backend.memory import tile_rows
from gpudm.backend.threads import spans
from gpudm.kernels._triton import launcher, screening
from gpudm.kernels._triton.launcher import ceil_div, empty, jit, power_of_two
from gpudm.kernels._triton.screening import (
    FAR,
    GROUPS,
    LANES,
    TILE,
    Rounded,
    accumulate,
    reach,
    round_rows,
    scan_differences,
    scan_products,
)
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import Memo

_DIRECT_ROWS = 256
_NEVER_GIVE_UP = 1 << 30


class Side(NamedTuple):
    """A table as given, and rounded."""

    table: Array
    rounded: Rounded


class Jobs(NamedTuple):
    """The queries to search: `rows`, or its first `length` where only the device knows how many."""

    rows: Array
    length: Array | None = None


@jit()
def _job_range(count: tl.tensor, first_job: tl.tensor, capacity: tl.tensor) -> tl.tensor:
    return capacity if count is None else tl.minimum(tl.load(count) - first_job, capacity)


@jit("first_job", "capacity", "tiles", "buckets", "query_stride")
def _bucket_minima(
    queries: tl.tensor,
    references: tl.tensor,
    pieces: tl.tensor,
    norms: tl.tensor,
    job_rows: tl.tensor,
    count: tl.tensor,
    minima: tl.tensor,
    first_job: tl.tensor,
    capacity: tl.tensor,
    tiles: tl.tensor,
    buckets: tl.tensor,
    query_stride: tl.tensor,
    width: tl.tensor,
    HALF: tl.constexpr,
    P: tl.constexpr,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    RESIDENT: tl.constexpr,
    ONE_BLOCK: tl.constexpr,
) -> None:
    """Unless the grid gives each program ONE_BLOCK of jobs, programs stride over however many there are."""
    n_jobs = _job_range(count, first_job, capacity)
    for turn in range(
        1 if ONE_BLOCK else tl.cdiv(tl.cdiv(n_jobs, ROWS) - tl.program_id(0), tl.num_programs(0))
    ):
        jobs = (tl.program_id(0) + tl.num_programs(0) * turn) * ROWS + tl.arange(0, ROWS)
        rows = tl.load(job_rows + first_job + jobs, jobs < n_jobs, 0)
        if HALF:
            bucket = tl.program_id(1) * LANES
            found = scan_products(
                queries, rows, references, pieces, bucket, buckets, tiles, width, ROWS, DEPTH, RESIDENT
            )
            at = minima + jobs.to(tl.int64)[:, None] * 3 * buckets + bucket + tl.arange(0, LANES)[None, :]
            live = (jobs < n_jobs)[:, None]
        else:
            bucket = tl.program_id(1)
            found = scan_differences(
                queries, rows, query_stride, references, norms, bucket, buckets, tiles, width, ROWS, P
            )
            at = minima + jobs.to(tl.int64)[None, :] * 3 * buckets + bucket
            live = (jobs < n_jobs)[None, :]
        first, second, place = found
        # The last bit tells the search which of its two scores a bucket is showing.
        tl.store(at, first.to(tl.int32, bitcast=True) & -2, live)
        tl.store(at + buckets, second.to(tl.int32, bitcast=True) | 1, live)
        tl.store(at + 2 * buckets, place, live)


@jit()
def measure(
    query: tl.tensor,
    references: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    d: tl.tensor,
    P: tl.constexpr,
    BATCH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """Float64 distances to the live rows, by direct differences on the original values."""
    summed = tl.zeros((BATCH, COLUMNS), tl.float64)
    for start in range(0, d, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        left = tl.load(query + columns, columns < d, 0.0).to(tl.float64)
        right = tl.load(
            references + rows.to(tl.int64)[:, None] * d + columns, live[:, None] & (columns < d), 0.0
        )
        summed = accumulate(summed, left - right.to(tl.float64), P)
    if P == 2:
        distances = tl.sqrt(tl.sum(summed, 1))
    elif P == 1:
        distances = tl.sum(summed, 1)
    else:
        distances = tl.max(summed, 1)
    return tl.where(live, distances, float("inf"))


@jit()
def _least(distances: tl.tensor, indices: tl.tensor) -> tl.tuple:
    distance = tl.min(distances)
    return distance, tl.min(tl.where(distances == distance, indices, 0x7FFFFFFF))


@jit("first_job", "capacity", "n", "k", "patience")
def _search_buckets(
    queries: tl.tensor,
    references: tl.tensor,
    norms: tl.tensor,
    residuals: tl.tensor,
    extremes: tl.tensor,
    frame: tl.tensor,
    own: tl.tensor,
    job_rows: tl.tensor,
    count: tl.tensor,
    minima: tl.tensor,
    found_distances: tl.tensor,
    found_indices: tl.tensor,
    first_job: tl.tensor,
    capacity: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    patience: tl.tensor,
    d: tl.tensor,
    unit: tl.tensor,
    product_error: tl.tensor,
    sum_error: tl.tensor,
    HALF: tl.constexpr,
    P: tl.constexpr,
    BUCKETS: tl.constexpr,
    SLOTS: tl.constexpr,
    BATCH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    all_buckets, slots = tl.arange(0, BUCKETS), tl.arange(0, SLOTS)
    scale = tl.load(frame + d)
    for job in range(tl.program_id(0), _job_range(count, first_job, capacity), tl.num_programs(0)):
        row = tl.load(job_rows + first_job + job).to(tl.int64)
        left_out = -1 if own is None else tl.load(own + row)
        norm, residual = tl.load(norms + row), tl.load(residuals + row)
        mine = minima + tl.cast(job, tl.int64) * 3 * BUCKETS
        scores = tl.load(mine + all_buckets).to(tl.float32, bitcast=True)
        # An unsorted list of the k best; its worst entry is the one replaced.
        distances = tl.where(slots < k, float("inf"), -1.0).to(tl.float64)
        indices = n + slots
        worst, worst_index = tl.max(distances), n + k - 1
        limit = tl.full((), FAR / 2, tl.float32)
        opened = tl.zeros((), tl.int32)
        score = tl.min(scores)
        while (score <= limit) & (opened <= patience):
            bucket = tl.min(tl.where(scores == score, all_buckets, BUCKETS))
            best = tl.load(mine + 2 * BUCKETS + bucket) * BUCKETS + bucket
            second = tl.load(mine + BUCKETS + bucket).to(tl.float32, bitcast=True)
            whole = (score.to(tl.int32, bitcast=True) & 1) == 1
            opened += whole.to(tl.int32)
            scores = tl.where(all_buckets == bucket, tl.where(whole, float("inf"), second), scores)
            score = tl.min(scores)
            for start in range(tl.where(whole, bucket, best), tl.where(whole, n, best + 1), BATCH * BUCKETS):
                rows = start + tl.arange(0, BATCH) * BUCKETS
                live = (rows < n) & (rows != left_out) & ((rows == best) != whole)
                offers = measure(queries + row * d, references, rows, live, d, P, BATCH, COLUMNS)
                offer, index = _least(offers, rows)
                while (offer < worst) | ((offer == worst) & (index < worst_index) & (offer < float("inf"))):
                    distances = tl.where(indices == worst_index, offer, distances)
                    indices = tl.where(indices == worst_index, index, indices)
                    worst = tl.max(distances)
                    worst_index = tl.max(tl.where(distances == worst, indices, -1))
                    offers = tl.where(rows == index, float("inf"), offers)
                    offer, index = _least(offers, rows)
            highest = reach(
                (worst * scale).to(tl.float32),
                norm,
                residual,
                extremes,
                (unit, product_error, sum_error),
                d,
                P,
            )
            limit = tl.minimum(highest - norm if HALF else highest, FAR / 2)
        distances = tl.where(slots < k, distances, float("inf"))
        for rank in range(k):
            distance, index = _least(distances, indices)
            if found_distances is not None:
                tl.store(found_distances + row * k + rank, distance)
            tl.store(found_indices + row * k + rank, tl.where(score <= limit, -1, index))
            distances = tl.where(indices == index, float("inf"), distances)


def bucket_count(n: int, keep: int) -> int:
    """Enough that two of the best `keep` seldom share a bucket, and that opening one is quick."""
    wanted = max(3 * keep * keep // 2, n // 1024)
    return power_of_two(min(wanted, n // GROUPS.value), low=32, high=2048)


def search(
    queries: Side,
    references: Side,
    frame: Array,
    jobs: Jobs,
    found: tuple[Array | None, Array],
    buckets: int,
    *,
    p: float = 2,
    own: Array | None = None,
    patience: int = _NEVER_GIVE_UP,
) -> None:
    """Write the jobs' neighbours into `found`, without waiting for the device.

    A query that would open more than `patience` whole buckets gets indices of -1.
    """
    table = references.table
    (n, d), k = table.shape, found[1].shape[1]
    half = references.rounded.values.dtype == torch.float16
    tiles = len(references.rounded.norms) // (GROUPS.value * buckets)
    direct_shape = {"ROWS": _DIRECT_ROWS, "DEPTH": 1, "RESIDENT": False, "num_warps": 4}
    scan_shape = screening.product_shape(d, table) if half else direct_shape
    counted = jobs.length is None
    if not counted:
        scan_shape["maxnreg"] = 255
    splits, width = (buckets // LANES.value, screening.padded_width(d)) if half else (buckets, d)
    columns = power_of_two(d, low=4, high=256)
    search_shape = {"BUCKETS": buckets, "SLOTS": power_of_two(k, low=32), "COLUMNS": columns}
    search_shape |= {
        # The most buckets with the longest lists leave few registers for the rows that are measured.
        "BATCH": min((256 if buckets > 1024 and k > 128 else 512) // columns, 32),
        "num_warps": 1,
        "num_stages": 1,
        "maxnreg": 168 if buckets <= 512 and k <= 32 else 255,
    }
    constants = {"HALF": half, "P": screening.p_code(p)}
    processors = launcher.card(table.device).processors

    capacity = min(tile_rows(placement_of(table), 12 * buckets), len(jobs.rows))
    minima = empty((capacity, 3, buckets), torch.int32, table)
    for first_job, stop in spans(len(jobs.rows), capacity):
        blocks = ceil_div(stop - first_job, scan_shape["ROWS"])
        launcher.launch(
            _bucket_minima,
            (blocks if counted else min(blocks, processors), splits),
            *(queries.rounded.values, *references.rounded[:3], *jobs, minima),
            *(first_job, stop - first_job, tiles, buckets, len(queries.rounded.norms), width),
            **constants,
            **scan_shape,
            ONE_BLOCK=counted,
        )
        launcher.launch(
            _search_buckets,
            (min(stop - first_job, 128 * processors),),
            *(
                queries.table,
                table,
                queries.rounded.norms,
                queries.rounded.residuals,
                references.rounded.extremes,
            ),
            *(frame, own, *jobs, minima, *found, first_job, stop - first_job, n, k, patience, d),
            *screening.bound(d, half),
            **constants,
            **search_shape,
        )


def k_nearest(
    queries: Array, references: Array, own: Array | None, k: int, p: float, bounds: ColumnBounds, memo: Memo
) -> tuple[Array, Array]:
    queries, references = queries.contiguous(), references.contiguous()
    m, bounds = len(queries), bounds.without_outliers()
    buckets = bucket_count(len(references), k + (own is not None))
    found = empty((m, k), torch.float64, queries), empty((m, k), torch.int64, queries)

    def screen(rows: Array, half: bool, patience: int) -> None:
        key = f"rounded {half} {buckets}"
        if key not in memo:
            shift = screening.frame_for(bounds, references, half)
            memo[key] = shift, round_rows(references, shift, GROUPS.value * buckets, half)
        shift, rounded = memo[key]
        same = queries.data_ptr() == references.data_ptr() and m <= len(references)
        sides = (
            Side(queries, rounded if same else round_rows(queries, shift, TILE.value, half)),
            Side(references, rounded),
        )
        search(*sides, shift, Jobs(rows), found, buckets, p=p, own=own, patience=patience)

    rows = torch.arange(m, dtype=torch.int32, device=queries.device)
    if p == 2:
        # Opening a bucket costs about ten times its share of the float32 screen.
        screen(rows, True, patience=4 + buckets // 64 + 2 * k * k // buckets)
        rows = torch.nonzero(found[1][:, 0] < 0)[:, 0].to(torch.int32)
    if len(rows):
        screen(rows, False, _NEVER_GIVE_UP)
    return found
