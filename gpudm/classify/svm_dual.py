"""Solve a batch of SVM duals, one large working set at a time.

`kernels.working_set` defines the dual and its terms. A round picks the rows that violate optimality
most, solves for them against their own block of the kernel, and updates every residual from the rows
that moved. The next round is queued before this one's report is read, so a GPU is kept busy.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.arrays import read_later
from gpudm.backend.ops import gather, smallest
from gpudm.classify.svm_interior import improve
from gpudm.kernels.kernel_rows import KernelRows
from gpudm.kernels.kernel_rows.cache import RowCache, marked_first, put_along_rows
from gpudm.kernels.working_set import solve_working_set

WORKING_SET = 1024
# A round ends when its own gap has shrunk to this share; by then other rows matter more.
_REDUCTION = 0.1
# Pair steps for each row of a working set that cost about as much as an interior-point solve.
_PATIENCE = {"portable": 3, "cpu": 200, "gpu": 100}
# Rounds given to a whole problem. One that an interior-point solve did not settle never will be.
_WHOLE_ROUNDS = 8


def working_set_size(body: str, width: int) -> int:
    """A problem that is small enough is its own working set. The portable body's steps are dear."""
    return width if width <= (2560 if body == "portable" else 2048) else WORKING_SET


class Solution(NamedTuple):
    """Host arrays."""

    coefficients: Array  # (P, m) β
    intercepts: Array  # (P,)
    steps: Array  # (P,)
    gaps: Array  # (P,)


class DualBatch:
    """Problems over the (P, m) `members` of one table, whose `signs` are ±1, or 0 for padding.

    It keeps kernel rows between solves, in up to `cache_bytes`; they change no bit of a solution.
    """

    def __init__(self, kernel: KernelRows, members: Array, signs: Array, cache_bytes: int) -> None:
        self._kernel, self._members, self._signs = kernel, members, signs
        (problems, width), table = members.shape, kernel.tables[0]
        self._size = working_set_size(kernel.body, width)
        self._whole = self._size == width
        itemsize = namespace(table).finfo(table.dtype).bits // 8
        slots = min(width, cache_bytes // (problems * width * itemsize))
        self._cache = None
        if kernel.worth_caching and not self._whole and slots >= self._size:
            self._cache = RowCache(problems, slots, width, table)
        self._keeps_block = self._whole and slots == width
        self._block: Array | None = None

    def solve(self, costs: Array, tolerance: float, max_steps: int) -> Solution:
        """`costs` bounds the size of β for each row of the table."""
        xp = namespace(costs)
        ends = self._signs * gather(costs, self._members)
        zeros = xp.zeros_like(ends)
        state = xp.stack([zeros, self._signs, xp.minimum(ends, zeros), xp.maximum(ends, zeros)])
        solve = self._solve_whole if self._whole else self._solve_in_parts
        state, steps = solve(state, tolerance, max_steps)
        return _read_off(to_host(state), steps)

    def _limit(self, steps_left: int) -> int:
        return min(_PATIENCE[self._kernel.body] * self._size, steps_left)

    def _solve_whole(self, state: Array, tolerance: float, max_steps: int) -> tuple[Array, Array]:
        xp, steps = namespace(state), np.zeros(state.shape[1], np.int64)
        block = self._kernel.rows(self._members, self._members) if self._block is None else self._block
        self._block = block if self._keeps_block else None
        for turn in range(_WHOLE_ROUNDS):
            limit = self._limit(max_steps - int(steps.max()))
            moved, report = solve_working_set(self._kernel.body, block, state, tolerance, 0.0, limit)
            state, taken = xp.concat([moved, state[2:, ...]]), to_host(report)[1].astype(np.int64)
            steps += taken
            if taken.max() < limit or steps.max() >= max_steps:
                break
            if turn == 0:
                state = _rescued(block, state, taken == limit)
        return state, steps

    def _solve_in_parts(self, state: Array, tolerance: float, max_steps: int) -> tuple[Array, Array]:
        xp, kernel, size = namespace(state), self._kernel, self._size
        coefficients, residuals, lower, upper = (xp.asarray(part, copy=True) for part in xp.unstack(state))
        steps = np.zeros(state.shape[1], np.int64)
        stuck, limit = steps > 0, 0
        kept = counts = report = None
        while True:
            chosen = _choose(
                xp.where(coefficients < upper, -residuals, math.inf),
                xp.where(coefficients > lower, residuals, math.inf),
                kept,
                size,
            )
            sources = xp.take_along_axis(self._members, chosen, axis=1)
            block = kernel.rows(sources, sources, counts)
            parts = coefficients, residuals, lower, upper
            before = local = xp.stack([xp.take_along_axis(part, chosen, axis=1) for part in parts])
            if report is not None:
                taken = report()[1].astype(np.int64) + stuck  # a rescue is a step too
                steps += taken
                if not taken.any() or steps.max() >= max_steps:
                    return xp.stack(parts), steps
                stuck = taken == limit
            limit = self._limit(max_steps - int(steps.max()))
            if stuck.any():
                local = _rescued(block, local, stuck)
            moved, outcome = solve_working_set(kernel.body, block, local, tolerance, _REDUCTION, limit)
            report = read_later(outcome)
            now = moved[0, ...]
            residuals = residuals - kernel.sums(self._members, sources, now - before[0, ...], self._cache)
            coefficients = put_along_rows(coefficients, chosen, now)
            # Rows between their bounds will have to move again, so the newest of them stay.
            kept = marked_first((local[2, ...] < now) & (now < local[3, ...]), chosen)[1][:, : size // 2]
            counts = None if stuck.any() else xp.astype(outcome[1, ...] > 0, xp.int64) * size


def _choose(rising: Array, falling: Array, kept: Array | None, size: int) -> Array:
    """`size` distinct columns: as many with the least of each key, then those kept."""
    xp = namespace(rising)
    chosen = [] if kept is None else [kept]
    count = size // 2 if kept is None else size // 4
    for keys in (rising, falling):
        keys = xp.where(keys < math.inf, keys, 1e300)
        for columns in chosen:
            keys = put_along_rows(
                keys, columns, xp.full(columns.shape, math.inf, dtype=keys.dtype, device=keys.device)
            )
        chosen.insert(0, smallest(keys, count))
    return xp.concat(chosen, axis=1)


def _rescued(block: Array, state: Array, stuck: Array) -> Array:
    """`state` after an interior-point solve of the problems that are stuck."""
    host = to_host(state).copy()
    for p in np.flatnonzero(stuck).tolist():
        matrix = to_host(block[p, ...])
        better = improve(matrix, host[:, p])
        host[1, p] -= (better - host[0, p]) @ matrix
        host[0, p] = better
    return placement_of(state).put(host)


def _read_off(state: Array, steps: Array) -> Solution:
    """The intercept lies midway between the residuals that define the gap."""
    coefficients, residuals, lower, upper = state
    # A β that rounding left a hair from its bound would pin the intercept to one end of its range.
    hair = 1e-13 * np.abs(coefficients).max(axis=1, keepdims=True)
    top = np.where(coefficients + hair < upper, residuals, -np.inf).max(axis=1)
    bottom = np.where(coefficients - hair > lower, residuals, np.inf).min(axis=1)
    ends = np.ma.masked_invalid([top, bottom])  # a class without weight has no end
    return Solution(coefficients, ends.mean(axis=0).filled(0), steps, top - bottom)
