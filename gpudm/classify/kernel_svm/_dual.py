"""Solve a batch of SVM duals, one large working set at a time.

`kernels.working_set` defines the dual and its terms. A round picks the rows that violate optimality
most, solves for them against their own block of the kernel, and updates every residual from the rows
that moved. The next round is queued before this one's report is read, so a GPU is kept busy.
When more rows lie between their bounds than a working set holds, each must move many times. Rounds
then run among the *active* rows alone, and the rest are updated afterwards.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.arrays import read_later
from gpudm.backend.ops import gather, smallest
from gpudm.backend.progress import Progress
from gpudm.backend.threads import spans
from gpudm.classify.kernel_svm._interior_point import improve
from gpudm.kernels.kernel_rows import KernelRows
from gpudm.kernels.kernel_rows.cache import RowCache, marked_first, put_along_rows
from gpudm.kernels.working_set import ALIGNMENT, PATIENCE, WIDEST_WHOLE, solve_working_set

WORKING_SET = 1024
# A round ends when its own gap has shrunk to this share; by then other rows matter more.
_REDUCTION = 0.1
_ROUNDS_BETWEEN_LOOKS = 10
# The active rows outnumber the free and violating ones by this much, and shrink the gap to this share.
_ACTIVE_MARGIN = 1.25
_ACTIVE_REDUCTION = 0.05
# Rounds given to a whole problem. One that an interior-point solve did not settle never will be.
_WHOLE_ROUNDS = 8
_PROGRESS_STEPS = 100


def working_set_size(body: str, width: int) -> int:
    """A problem that is small enough is its own working set."""
    return width if width <= WIDEST_WHOLE[body] else WORKING_SET


class Solution(NamedTuple):
    """Host arrays."""

    coefficients: Array  # (P, m) β
    intercepts: Array  # (P,)
    steps: Array  # (P,)
    gaps: Array  # (P,)


class DualBatch:
    """Problems over the (P, m) `members` of one table.

    It keeps kernel rows between solves, in up to `cache_bytes`; they change no bit of a solution.
    """

    def __init__(self, kernel: KernelRows, members: Array, cache_bytes: int) -> None:
        self._kernel, self._members, self._cache_bytes = kernel, members, cache_bytes
        (problems, width), table = members.shape, kernel.tables[0]
        self._size = working_set_size(kernel.body, width)
        self._whole = self._size == width
        itemsize = namespace(table).finfo(table.dtype).bits // 8
        # The other half is for the active rows.
        slots = min(width, cache_bytes // (2 * problems * width * itemsize))
        self._cache = None
        if kernel.worth_caching and not self._whole and slots >= self._size:
            self._cache = RowCache(problems, slots, width, table)
        self._keeps_block = self._whole and slots == width
        self._block: Array | None = None

    def solve(self, signs: Array, costs: Array, tolerance: float, max_steps: int) -> Solution:
        """`signs` are ±1 for members and 0 for padding. `costs` bounds |β| for each row of the table."""
        xp = namespace(costs)
        ends = signs * gather(costs, self._members)
        zeros = xp.zeros_like(ends)
        state = xp.stack([zeros, signs, xp.minimum(ends, zeros), xp.maximum(ends, zeros)])
        state, steps = self._advance(state, tolerance, max_steps)
        return _solution_of(to_host(state), steps)

    def _advance(self, state: Array, tolerance: float, max_steps: int) -> tuple[Array, Array]:
        """The (4, P, m) state at a gap below `tolerance`, and each problem's steps."""
        return (self._solve_whole if self._whole else self._solve_in_parts)(state, tolerance, max_steps)

    def _limit(self, steps_left: int) -> int:
        return min(PATIENCE[self._kernel.body] * self._size, steps_left)

    def _solve_whole(self, state: Array, tolerance: float, max_steps: int) -> tuple[Array, Array]:
        xp, steps = namespace(state), np.zeros(state.shape[1], np.int64)
        block = self._kernel.block(self._members) if self._block is None else self._block
        self._block = block if self._keeps_block else None
        for turn in range(_WHOLE_ROUNDS):
            limit = self._limit(max_steps - int(steps.max()))
            moved, report = solve_working_set(self._kernel.body, block, state, tolerance, 0.0, limit)
            state, taken = xp.concat([moved, state[2:, ...]]), to_host(report)[1].astype(np.int64)
            steps += taken
            if taken.max() < limit or steps.max() >= max_steps:
                break
            if turn == 0:
                state = _by_interior_point(block, state, taken == limit)
        return state, steps

    def _solve_in_parts(self, state: Array, tolerance: float, max_steps: int) -> tuple[Array, Array]:
        steps, rounds = np.zeros(state.shape[1], np.int64), _ROUNDS_BETWEEN_LOOKS
        with Progress(_PROGRESS_STEPS, may_end_early=True) as progress:
            while True:
                state, taken, gap = self._take_rounds(state, tolerance, max_steps - int(steps.max()), rounds)
                steps += taken
                if gap is None:
                    return state, steps
                progress.advance(max(_steps_done(gap, tolerance) - progress.done, 0))
                active = _active_columns(to_host(state), self._size)
                rounds = _ROUNDS_BETWEEN_LOOKS if active is None else 1
                if active is not None:
                    goal = max(tolerance, _ACTIVE_REDUCTION * gap)
                    state, taken = self._solve_active(state, active, goal, max_steps - int(steps.max()))
                    steps += taken

    def _take_rounds(
        self, state: Array, tolerance: float, max_steps: int, rounds: int
    ) -> tuple[Array, Array, float | None]:
        """The new state, the steps taken, and the widest gap last seen; None if there is no more to do."""
        xp, kernel, size = namespace(state), self._kernel, self._size
        parts = list(xp.unstack(xp.asarray(state, copy=True)))
        steps = np.zeros(state.shape[1], np.int64)
        stuck = steps > 0

        def next_set(kept: Array | None, counts: Array | None) -> tuple[Array, ...]:
            chosen = _choose(parts, kept, size)
            sources = xp.take_along_axis(self._members, chosen, axis=1)
            local = xp.stack([xp.take_along_axis(part, chosen, axis=1) for part in parts])
            return chosen, sources, kernel.rows(sources, sources, counts), local

        chosen, sources, block, local = next_set(None, None)
        for turn in itertools.count(1):
            limit = self._limit(max_steps - int(steps.max()))
            start = _by_interior_point(block, local, stuck) if stuck.any() else local
            moved, outcome = solve_working_set(kernel.body, block, start, tolerance, _REDUCTION, limit)
            report, now = read_later(outcome), moved[0, ...]
            parts[0] = put_along_rows(parts[0], chosen, now)
            parts[1] = parts[1] - kernel.sums(self._members, sources, now - local[0, ...], self._cache)
            # Rows between their bounds will have to move again, so the newest of them stay.
            kept = marked_first((local[2, ...] < now) & (now < local[3, ...]), chosen)[1][:, : size // 2]
            counts = None if stuck.any() else xp.astype(outcome[1, ...] > 0, xp.int64) * size
            chosen, sources, block, local = next_set(kept, counts)
            gaps, taken = report()
            steps += taken.astype(np.int64) + stuck  # an interior-point solve is a step too
            if not (taken.any() or stuck.any()) or steps.max() >= max_steps:
                break
            stuck = taken == limit
            if turn >= rounds and not stuck.any():
                return xp.stack(parts), steps, float(gaps.max())
        return xp.stack(parts), steps, None

    def _solve_active(self, state: Array, active: Array, goal: float, max_steps: int) -> tuple[Array, Array]:
        """Solve for the `active` columns alone, then bring the other residuals up to date once."""
        xp, active = namespace(state), placement_of(state).put(active)
        sources = xp.take_along_axis(self._members, active, axis=1)
        local = xp.stack([xp.take_along_axis(part, active, axis=1) for part in xp.unstack(state)])
        solved, steps = DualBatch(self._kernel, sources, self._cache_bytes // 2)._advance(
            local, goal, max_steps
        )
        coefficients, residuals, lower, upper = xp.unstack(state)
        changes = solved[0, ...] - local[0, ...]
        for a, b in spans(active.shape[1], self._size):
            residuals = residuals - self._kernel.sums(
                self._members, sources[:, a:b], changes[:, a:b], self._cache
            )
        return xp.stack(
            [put_along_rows(coefficients, active, solved[0, ...]), residuals, lower, upper]
        ), steps


def _steps_done(gap: float, tolerance: float) -> int:
    """The gap stays near 2 until most support vectors are found. Then its logarithm falls steadily."""
    return int(_PROGRESS_STEPS * math.log(2 / max(gap, tolerance)) / math.log(2 / min(tolerance, 1)))


def _active_columns(state: Array, size: int) -> Array | None:
    """The rows that are still likely to move, if they are few and yet overflow a working set."""
    coefficients, residuals, lower, upper = state
    can_rise, can_fall = coefficients < upper, coefficients > lower
    free = can_rise & can_fall
    if free.sum(axis=1).max() < size:
        return None
    intercepts = (residuals * free).sum(axis=1, keepdims=True) / np.maximum(
        free.sum(axis=1, keepdims=True), 1
    )
    offsets = residuals - intercepts
    pulls = np.maximum(np.where(can_rise, offsets, -np.inf), np.where(can_fall, -offsets, -np.inf))
    count = -(-int(_ACTIVE_MARGIN * (pulls >= 0).sum(axis=1).max()) // ALIGNMENT) * ALIGNMENT
    return np.sort(smallest(-pulls, count), axis=1) if 2 * count <= pulls.shape[1] else None


def _choose(parts: list[Array], kept: Array | None, size: int) -> Array:
    """`size` distinct columns: those most eager to fall and to rise, then those kept."""
    coefficients, residuals, lower, upper = parts
    xp = namespace(residuals)
    chosen = [] if kept is None else [kept]
    count = size // 2 if kept is None else size // 4
    for able, values in ((coefficients < upper, -residuals), (coefficients > lower, residuals)):
        keys = xp.where(able, values, 1e300)
        for columns in chosen:
            keys = put_along_rows(
                keys, columns, xp.full(columns.shape, math.inf, dtype=keys.dtype, device=keys.device)
            )
        chosen.insert(0, smallest(keys, count))
    return xp.concat(chosen, axis=1)


def _by_interior_point(block: Array, state: Array, stuck: Array) -> Array:
    """`state` after an interior-point solve of the problems that are stuck."""
    host = to_host(state).copy()
    for p in np.flatnonzero(stuck).tolist():
        matrix = to_host(block[p, ...])
        better = improve(matrix, host[:, p])
        host[1, p] -= (better - host[0, p]) @ matrix
        host[0, p] = better
    return placement_of(state).put(host)


def _solution_of(state: Array, steps: Array) -> Solution:
    """The intercept lies midway between the residuals that define the gap."""
    coefficients, residuals, lower, upper = state
    # A β that rounding left a hair from its bound would pin the intercept to one end of its range.
    hair = 1e-13 * np.abs(coefficients).max(axis=1, keepdims=True)
    top = np.where(coefficients + hair < upper, residuals, -np.inf).max(axis=1)
    bottom = np.where(coefficients - hair > lower, residuals, np.inf).min(axis=1)
    ends = np.array([top, bottom])
    exist = np.isfinite(ends)  # a class without weight has no end
    middles = np.where(exist, ends, 0.0).sum(axis=0) / np.maximum(exist.sum(axis=0), 1)
    return Solution(coefficients, middles, steps, top - bottom)
