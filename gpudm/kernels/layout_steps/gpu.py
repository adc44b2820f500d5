"""Layout steps in Triton: a block of rows stays in registers through all the steps."""

import torch
import triton.language as tl

from gpudm.backend import Array
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, jit, power_of_two
from gpudm.kernels.layout_steps import LEAST_SQUARE, LONGEST_MOVE, ROOTS, SOFTENING, Curve

_ROWS = 64
_LEAST_SQUARE, _LONGEST_MOVE, _ROOTS, _SOFTENING = map(
    tl.constexpr, (LEAST_SQUARE, LONGEST_MOVE, ROOTS, SOFTENING)
)


@jit("m", "n", "steps", "digits")
def _move(
    moving: tl.tensor,
    fixed: tl.tensor,
    partners: tl.tensor,
    anchors: tl.tensor,
    offsets: tl.tensor,
    moved: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    steps: tl.tensor,
    rate: tl.tensor,
    a: tl.tensor,
    twice_b: tl.tensor,
    digits: tl.tensor,
    NEGATIVES: tl.constexpr,
    C: tl.constexpr,
    AXES: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows, axes = tl.minimum(places, m - 1), tl.arange(0, AXES).to(tl.int64)[:, None]
    here, anchor = tl.load(moving + axes * m + rows, axes < C, 0.0), tl.load(anchors + rows).to(tl.int64)
    drawn, ones = partners + rows, tl.full((ROWS,), 1.0, tl.float32)
    for step in range(steps):
        total = tl.zeros_like(here)
        for pair in tl.static_range(1 + NEGATIVES):
            if pair == 0:
                other = tl.load(drawn).to(tl.int64)
            else:
                other = anchor + tl.load(offsets + step * NEGATIVES + pair - 1)
                other = tl.where(other < n, other, other - n)
            gaps = here - tl.load(fixed + axes * n + other, axes < C, 0.0)
            square = tl.zeros_like(ones)
            for axis in tl.static_range(C):  # in order
                square += tl.sum(tl.where(axes == axis, gaps * gaps, 0.0), 0)
            square = tl.maximum(square, _LEAST_SQUARE)
            unlike, root = ones * a, square
            for place in tl.static_range(_ROOTS + 1):
                unlike = tl.where((digits >> (_ROOTS - place)) & 1 == 1, unlike * root, unlike)
                root = tl.sqrt_rn(root)
            if pair == 0:
                force = tl.div_rn(unlike, square * (-1.0 - unlike))
            else:
                force = tl.div_rn(ones, (square + _SOFTENING) * (unlike + 1.0))
            move = tl.minimum(tl.maximum(gaps * force[None, :] * twice_b, -_LONGEST_MOVE), _LONGEST_MOVE)
            total = move + move if pair == 0 else total + move
        here += total * rate
        drawn += m
    tl.store(moved + axes * m + rows, here, (axes < C) & (places < m))


def layout_steps(
    moving: Array, fixed: Array, partners: Array, anchors: Array, offsets: Array, rate: float, curve: Curve
) -> Array:
    given = [part.contiguous() for part in (moving, fixed, partners, anchors, offsets)]
    (c, m), moved = moving.shape, torch.empty_like(given[0])
    launcher.launch(
        _move,
        (ceil_div(m, _ROWS),),
        *(*given, moved, m, fixed.shape[1], len(partners), rate, curve.a, 2 * curve.b, curve.digits),
        NEGATIVES=offsets.shape[1],
        C=c,
        AXES=power_of_two(c),
        ROWS=_ROWS,
        num_warps=2,
        enable_fp_fusion=False,
    )
    return moved
