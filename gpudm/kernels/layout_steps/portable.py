"""Layout steps on the Array API."""

from functools import reduce
from operator import add
from typing import Any

from gpudm.backend import Array, namespace
from gpudm.backend.ops import rounded_sqrt
from gpudm.kernels.layout_steps import LEAST_SQUARE, LONGEST_MOVE, ROOTS, SOFTENING, Curve


def layout_steps(
    moving: Array, fixed: Array, partners: Array, anchors: Array, offsets: Array, rate: float, curve: Curve
) -> Array:
    xp, c = namespace(moving), moving.shape[0]
    chosen = xp.concat([partners[:, None, :], offsets[:, :, None] + anchors], axis=1)
    round_the_end = xp.concat([fixed, fixed], axis=1)
    others = xp.take(round_the_end, xp.reshape(xp.astype(chosen, xp.int64), (-1,)), axis=1)
    others = xp.reshape(others, (c, *chosen.shape))
    limit, least = (
        xp.asarray(value, dtype=xp.float32, device=moving.device) for value in (LONGEST_MOVE, LEAST_SQUARE)
    )
    for step in range(partners.shape[0]):
        gaps = moving[:, None, :] - others[:, step, :, :]  # (c, 1 + negative samples, m)
        squares = xp.maximum(reduce(add, xp.unstack(gaps * gaps)), least)
        root = squares
        unlike: Any = curve.a
        for place in range(ROOTS, -1, -1):
            unlike = root * unlike if curve.digits >> place & 1 else unlike
            root = rounded_sqrt(root) if place else root
        pull = unlike[:1, :] / (squares[:1, :] * (-1 - unlike[:1, :]))
        push = 1 / ((squares[1:, :] + SOFTENING) * (unlike[1:, :] + 1))
        moves = xp.minimum(xp.maximum(gaps * xp.concat([pull, push]) * (2 * curve.b), -limit), limit)
        # In UMAP an edge pulls both its ends, and pushes only one from the negative samples.
        total = reduce(add, (moves[:, pair, :] for pair in range(moves.shape[1])), moves[:, 0, :])
        moving = moving + total * rate
    return moving
