"""The k-means++ step in Triton."""

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import empty, jit, power_of_two
from gpudm.kernels.seed_distances import CHUNK

_ROWS = 128


@jit("n", "padded", "count")
def _lower_rows(
    table: tl.tensor,
    candidates: tl.tensor,
    closest: tl.tensor,
    lowered: tl.tensor,
    n: tl.tensor,
    padded: tl.tensor,
    count: tl.tensor,
    d: tl.tensor,
    ROWS: tl.constexpr,
    CANDIDATES: tl.constexpr,
) -> None:
    """Four threads share a row, so it is read once and each keeps one sum for every candidate."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    first = tl.program_id(1) * CANDIDATES
    sums: tl.tuple = ()
    for _ in tl.static_range(CANDIDATES):
        sums += (tl.zeros((ROWS, 4), tl.float64),)
    for start in range(0, d, 4):
        columns = start + tl.arange(0, 4)[None, :]
        values = tl.load(table + rows[:, None] * d + columns, (rows < n)[:, None] & (columns < d), 0.0).to(
            tl.float64
        )
        grown: tl.tuple = ()
        for which in tl.static_range(CANDIDATES):
            difference = values - tl.load(
                candidates + tl.minimum(first + which, count - 1) * d + columns, columns < d, 0.0
            )
            grown += (sums[which] + difference * difference,)
        sums = grown
    before = tl.load(closest + rows)
    for which in tl.static_range(CANDIDATES):
        if first + which < count:
            target = lowered + (first + which).to(tl.int64) * padded + rows
            tl.store(target, tl.minimum(tl.sum(sums[which], 1), before))


def seed_distances(
    table: Array, candidates: Array, closest: Array, weights: Array | None
) -> tuple[Array, Array]:
    (n, d), count, padded = table.shape, len(candidates), len(closest)
    lowered = empty((count, padded), torch.float64, table)
    at_once = power_of_two(count, low=4, high=8)
    launcher.launch(
        _lower_rows,
        (padded // _ROWS, launcher.ceil_div(count, at_once)),
        *(table.contiguous(), candidates.contiguous(), closest, lowered, n, padded, count, d),
        ROWS=_ROWS,
        CANDIDATES=at_once,
    )
    weighted = lowered if weights is None else lowered * weights
    return lowered, weighted.view(count, -1, CHUNK).sum(2)
