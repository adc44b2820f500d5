"""Layout steps in Numba, with one row in each vector lane."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans, thread_count
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import lane_count, vectors
from gpudm.kernels._numba.simd import lanes, load, maximum, minimum, splat, sqrt, store
from gpudm.kernels.layout_steps import LEAST_SQUARE, LONGEST_MOVE, ROOTS, SOFTENING, Curve

_LEAST_TASK = 2048  # rows


@kernel
def _move(
    moving: Array,
    fixed: Array,
    draws: tuple[Array, Array, Array],
    constants: tuple[float, float, int],
    task: tuple[int, int],
    scratch: tuple[Array, Array, Array],
) -> None:
    (partners, anchors, offsets), (rate, a, digits), (own, others, forces) = draws, constants, scratch
    (c, n), width, pairs = fixed.shape, lanes(own), 1 + offsets.shape[1]
    for first in range(task[0], task[1], width):
        count, start = min(width, task[1] - first), anchors[first]
        is_run = True
        for lane in range(count):
            is_run &= anchors[first + lane] == start + lane
            for axis in range(c):
                own[axis * width + lane] = moving[axis, first + lane]
        for step in range(len(partners)):
            for pair in range(pairs):
                offset = offsets[step, pair - 1]
                run = start + offset - n * (start + offset >= n)
                for axis in range(c):
                    at = (pair * c + axis) * width
                    if pair and is_run and run + width <= n:
                        store(others, at, load(fixed, axis * n + run))
                        continue
                    for lane in range(np.uint64(count)):
                        row = np.uint64(first) + lane
                        other = anchors[row] + offset if pair else partners[step, row]
                        others[np.uint64(at) + lane] = fixed[axis, np.uint64(other - n * (other >= n))]
            for pair in range(pairs):
                square = splat(own, 0)
                for axis in range(c):
                    gap = load(own, axis * width) - load(others, (pair * c + axis) * width)
                    square = square + gap * gap
                square = maximum(square, LEAST_SQUARE)
                unlike, root = splat(own, a), square
                for place in range(ROOTS, -1, -1):
                    unlike = unlike * root if digits >> place & 1 else unlike
                    root = sqrt(root)
                if pair:
                    store(forces, pair * width, 1 / ((square + SOFTENING) * (unlike + 1)))
                else:
                    store(forces, 0, unlike / (square * (-1 - unlike)))
            for axis in range(c):
                here, total = load(own, axis * width), splat(own, 0)
                for pair in range(pairs):
                    move = (here - load(others, (pair * c + axis) * width)) * load(forces, pair * width)
                    move = minimum(maximum(move * (2 * digits / 2**ROOTS), -LONGEST_MOVE), LONGEST_MOVE)
                    total = total + move if pair else move + move
                store(own, axis * width, here + total * rate)
        for lane in range(count):
            for axis in range(c):
                moving[axis, first + lane] = own[axis * width + lane]


def layout_steps(
    moving: Array, fixed: Array, partners: Array, anchors: Array, offsets: Array, rate: float, curve: Curve
) -> Array:
    (c, m), pairs, width = moving.shape, 1 + offsets.shape[1], lane_count(np.float32)
    moved, fixed = moving.copy(), np.require(fixed, requirements=["C", "W"])

    def move(task: tuple[int, int]) -> None:
        scratch = vectors(c + pairs * c + pairs, np.float32)
        scratch[:] = 0  # idle lanes must hold no slow subnormal
        parts = scratch[: c * width], scratch[c * width : -pairs * width], scratch[-pairs * width :]
        _move(moved, fixed, (partners, anchors, offsets), (rate, curve.a, curve.digits), task, parts)

    parallel_map(move, spans(m, max(_LEAST_TASK, width * -(-m // (width * thread_count())))))
    return moved
