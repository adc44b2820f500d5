"""Distance tiles in Triton."""

import math

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.distance_tiles import Form

ROWS, COLUMNS = 16, 128
_NORMS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


@jit()
def tile_of(
    queries: tl.tensor,
    references: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    flags: tl.tensor,
    FORM: tl.constexpr,
) -> tl.tensor:
    """Distances between (m, d) queries and (d, n) references. Past either's end, its last row repeats.

    `flags` is negative for the cosine distance.
    """
    left = queries + tl.minimum(rows, m - 1) * d
    right = references + tl.minimum(columns, n - 1)
    summed = tl.zeros((rows.shape[0], columns.shape[0]), tl.float64)
    compared = tl.zeros((rows.shape[0], columns.shape[0]), tl.int32)
    for feature in range(d - (FORM == "mismatch")):
        a, b = tl.load(left + feature).to(tl.float64)[:, None], tl.load(right).to(tl.float64)[None, :]
        right += n
        size = tl.abs(a - b)
        if FORM == "euclidean":
            summed += size * size
        elif FORM == "manhattan":
            summed += size
        elif FORM == "chebyshev":
            summed = tl.maximum(summed, size)
        else:
            counts = (size >= 0) & ((feature >= flags) | (a + b > 0))
            summed += tl.where(counts, tl.minimum(size, 1.0), 0.0)
            compared += counts.to(tl.int32)
    if FORM == "euclidean":
        summed = tl.sqrt(summed)
        summed = tl.where(flags < 0, summed * summed * 0.5, summed)
    if FORM == "mismatch":
        alike = tl.load(left + d - 1)[:, None] * tl.load(right)[None, :]
        summed = tl.where(compared > 0, summed / tl.maximum(compared, 1), 1 - alike)
    return summed


@jit("m", "n", "d", "flags")
def _fill(
    queries: tl.tensor,
    references: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    d: tl.tensor,
    flags: tl.tensor,
    FORM: tl.constexpr,
    CONDENSED: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    across = tl.cdiv(n, COLUMNS)
    top, left = (tl.program_id(0) // across).to(tl.int64) * ROWS, tl.program_id(0) % across * COLUMNS
    if (not CONDENSED) or left + COLUMNS > top:
        rows, columns = top + tl.arange(0, ROWS), left + tl.arange(0, COLUMNS)
        found = tile_of(queries, references, rows, columns, m, n, d, flags, FORM)
        wanted = (rows < m)[:, None] & (columns < n)[None, :]
        starts = rows * n
        if CONDENSED:
            wanted &= rows[:, None] < columns[None, :]
            starts -= (rows + 1) * (rows + 2) // 2
        tl.store(out + starts[:, None] + columns[None, :], found, wanted)


def form_name(form: Form) -> str:
    return _NORMS[form.p] if form.flags is None else "mismatch"


def by_column(references: Array, memo: Memo) -> Array:
    if "by_column" not in memo:
        memo["by_column"] = references.T.contiguous()
    return memo["by_column"]


def _launch(queries: Array, columns: Array, form: Form, out: Array) -> Array:
    (m, d), n = queries.shape, columns.shape[1]
    if out.numel():
        launcher.launch(
            _fill,
            (ceil_div(m, ROWS) * ceil_div(n, COLUMNS),),
            *(queries.contiguous(), columns, out, m, n, d, -1 if form.cosine else form.flags or 0),
            FORM=form_name(form),
            CONDENSED=out.ndim == 1,
            ROWS=ROWS,
            COLUMNS=COLUMNS,
        )
    return out


def distance_tile(queries: Array, references: Array, form: Form, memo: Memo) -> Array:
    out = empty((len(queries), len(references)), torch.float64, queries)
    return _launch(queries, by_column(references, memo), form, out)


def condensed_distances(points: Array, form: Form) -> Array:
    n = len(points)
    return _launch(points, by_column(points, {}), form, empty(n * (n - 1) // 2, torch.float64, points))
