"""The working-set solve in Triton: one program holds a problem in registers and takes all its steps."""

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import empty, jit, power_of_two
from gpudm.kernels.working_set import FLAT

_FLAT = tl.constexpr(FLAT)
_INFINITY = tl.constexpr(float("inf"))
_WARPS = 8


@jit()
def _near_best(scores: tl.tensor, allowed: tl.tensor, Q: tl.constexpr) -> tl.tensor:
    """Where the highest of non-negative float32 scores is, give or take their last bits.

    The position takes the place of those bits, so that one integer maximum finds it.
    """
    keys = (scores.to(tl.int32, bitcast=True) & (0x7FFFFFFF - (Q - 1))) | tl.arange(0, Q)
    return tl.max(tl.where(allowed, keys, 0)) & (Q - 1)


@jit("q", "limit")
def _solve(
    block: tl.tensor,
    state: tl.tensor,
    moved: tl.tensor,
    report: tl.tensor,
    tolerance: tl.tensor,
    reduction: tl.tensor,
    q: tl.tensor,
    limit: tl.tensor,
    Q: tl.constexpr,
) -> None:
    problem, problems = tl.program_id(0).to(tl.int64), tl.num_programs(0)
    members = tl.arange(0, Q)
    live, at = members < q, problem * q + members
    block += problem * q * q
    now, residuals = tl.load(state + at, live, 0.0), tl.load(state + problems * q + at, live, 0.0)
    lower, upper = (
        tl.load(state + 2 * problems * q + at, live, 0.0),
        tl.load(state + 3 * problems * q + at, live, 0.0),
    )
    diagonal = tl.load(block + members * (q + 1), live, 0.0)
    lowest = tl.min(tl.where(now > lower, residuals, _INFINITY))
    first_gap = tl.max(tl.where(now < upper, residuals, -_INFINITY)) - lowest
    goal = tl.where(reduction > 0, first_gap * reduction, tolerance)
    moving = first_gap >= tolerance
    steps = 0
    while moving & (steps < limit):
        heights = tl.maximum((residuals - lowest).to(tl.float32), 0.0)
        i = _near_best(heights, now < upper, Q)
        row_i = tl.load(block + i * q + members, live, 0.0)
        own = tl.load(block + i * (q + 1))
        top = tl.sum(tl.where(members == i, residuals, 0.0))
        excess = tl.where(now > lower, top - residuals, 0.0).to(tl.float32)
        curvature = tl.maximum(((own - row_i) + (diagonal - row_i)).to(tl.float32), _FLAT)
        ideal = tl.maximum(excess, 0.0) / curvature
        j = _near_best(ideal * excess, excess > 0, Q)
        row_j = tl.load(block + j * q + members, live, 0.0)
        falls = tl.where(members == j, tl.minimum(ideal.to(tl.float64), now - lower), _INFINITY)
        length = tl.min(tl.where(members == i, tl.minimum(upper - now, falls), falls))
        risen = tl.where(length == upper - now, upper, now + length)
        fallen = tl.where(length == now - lower, lower, now - length)
        now = tl.where(members == i, risen, tl.where(members == j, fallen, now))
        residuals -= length * (row_i.to(tl.float64) - row_j.to(tl.float64))
        lowest = tl.min(tl.where(now > lower, residuals, _INFINITY))
        moving = tl.max(((now < upper) & (residuals - lowest >= goal)).to(tl.int32)) > 0
        steps += 1
    tl.store(moved + at, now, live)
    tl.store(moved + problems * q + at, residuals, live)
    tl.store(report + problem, first_gap)
    tl.store(report + problems + problem, tl.cast(steps, tl.float64))


def solve_working_set(
    block: Array, state: Array, tolerance: float, reduction: float, limit: int
) -> tuple[Array, Array]:
    problems, q, _ = block.shape
    moved, report = empty((2, problems, q), torch.float64, block), empty((2, problems), torch.float64, block)
    settings = tolerance * (1 - 2**-23), reduction  # Triton rounds them to float32, perhaps upwards
    arguments = block.contiguous(), state.contiguous(), moved, report, *settings, q, limit
    size = power_of_two(q, low=512)
    launcher.launch(_solve, (problems,), *arguments, Q=size, num_warps=_WARPS)
    return moved, report
