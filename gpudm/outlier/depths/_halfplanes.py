"""Tukey depth and its contours in the plane, by turning a line about each point."""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import contiguous, float_bits

_MAGNITUDE = 2**63 - 1
_BYTES_PER_PAIR = 32
_ON_A_LINE = 1e-11


class _Sweep(NamedTuple):
    """A line through each pivot starts level, and turns anticlockwise through half a circle."""

    keys: Array  # (pivots, n) ascending: the direction at which it meets each point; that side, in bit 0
    left: Array  # (pivots, n) the points on its left just after each
    duplicates: Array  # (pivots, 1) the points on the pivot itself
    others: Array


def _in_order(bits: Array) -> Array:
    """Float bits as integers that sort as the floats do, and back."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def _sweep(pivots: Array, xs: Array, ys: Array) -> _Sweep:
    """Equal ratios of whole numbers round alike, so collinear points on a grid get one direction."""
    xp = namespace(pivots)
    across, up = pivots[:, :1] - xs, ys - pivots[:, 1:]
    is_level = up == 0
    is_ahead = (up > 0) | (is_level & (across < 0))
    is_pivot = is_level & (across == 0)
    with np.errstate(all="ignore"):
        turns = xp.where(is_level, -math.inf, across / up + 0.0)
    keys = xp.sort((_in_order(float_bits(turns)) & -2) | xp.astype(is_ahead, xp.int64), axis=1, stable=False)
    duplicates = xp.count_nonzero(is_pivot, axis=1, keepdims=True)
    # The pivot's duplicates sort first, as if they were behind it on the level line.
    start = xp.count_nonzero(is_ahead, axis=1, keepdims=True) - duplicates
    left = xp.cumulative_sum(1 - 2 * (keys & 1), axis=1)
    left += start
    return _Sweep(keys, left, duplicates, xs.shape[0] - duplicates)


def tukey_depths(pivots: Array, points: Array) -> Array:
    """The fewest `points` in a closed half-plane through each pivot."""
    xp, xs, ys = namespace(points), contiguous(points[:, 0]), contiguous(points[:, 1])

    def of_tile(tile: Array) -> Array:
        keys, left, duplicates, others = _sweep(tile, xs, ys)
        directions = keys >> 1
        # The line may rest only between directions. Elsewhere, repeat its last position.
        left = xp.concat(
            [xp.where(directions[:, 1:] != directions[:, :-1], left[:, :-1], left[:, -1:]), left[:, -1:]],
            axis=1,
        )
        return duplicates[:, 0] + xp.minimum(xp.min(left, axis=1), others[:, 0] - xp.max(left, axis=1))

    return map_tiles(of_tile, pivots, bytes_per_row=_BYTES_PER_PAIR * points.shape[0])


def contours(pivots: Array, points: Array, depths: Array) -> list[Array]:
    """For each ascending depth, the corners of the region that is at least so deep; none if it is empty.

    Host arrays. The `pivots` are the distinct points up to the last depth.
    """
    xs, ys, n = contiguous(points[:, 0]), contiguous(points[:, 1]), len(points)
    counts = np.arange(n + 1)
    to_next_depth = np.r_[depths, 3 * n][np.searchsorted(depths, counts, side="right")] - counts

    def dividers(tile: Array) -> Array:
        """Lines through two points, as an outward normal, an offset and the depths that they bound."""
        keys, left, duplicates, others = _sweep(tile, xs, ys)
        is_real, found = np.arange(n) >= duplicates, []
        for sign, outside in ((1, left), (-1, others - left)):
            pivot, at = np.nonzero(is_real & (to_next_depth.take(outside, mode="clip") <= duplicates))
            turns = _in_order(keys[pivot, at] & -2).view(np.float64)
            turns = np.clip(np.nan_to_num(turns, nan=-np.inf), -1e100, 1e100)
            normals = sign * np.c_[-np.ones(len(at)), -turns] / np.hypot(1, turns)[:, None]
            offsets, beyond = np.sum(normals * tile[pivot], axis=1), outside[pivot, at]
            found.append(np.c_[normals, offsets, beyond + 1, beyond + duplicates[pivot, 0]])
        return np.vstack(found)

    lines = map_tiles(dividers, pivots, bytes_per_row=_BYTES_PER_PAIR * n)
    ordered, regions = np.sort(points, axis=0), []
    for depth in depths:
        (x0, y0), (x1, y1) = ordered[min(depth, n) - 1], ordered[-min(depth, n)]
        box = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])
        bounds = lines[(lines[:, 3] <= depth) & (depth <= lines[:, 4]), :3]
        regions.append(_cut(box, bounds) if x0 <= x1 and y0 <= y1 and depth <= n else box[:0])
    return regions


def _cut(polygon: Array, lines: Array) -> Array:
    """What is left of a convex polygon within all lines. The deepest cut comes first, and spares most."""
    slack = _ON_A_LINE * np.abs(polygon).max()
    while len(lines) and len(polygon):
        excess = np.max(polygon @ lines[:, :2].T, axis=0) - lines[:, 2]
        worst = int(excess.argmax())
        if excess[worst] <= slack:
            break
        beyond = polygon @ lines[worst, :2] - lines[worst, 2]
        beyond[np.abs(beyond) <= slack] = 0
        after = np.roll(beyond, -1)
        crosses = np.sign(beyond) * np.sign(after) < 0
        shares = beyond / np.where(crosses, beyond - after, 1)
        crossings = polygon + shares[:, None] * (np.roll(polygon, -1, axis=0) - polygon)
        polygon = np.stack([polygon, crossings], axis=1)[np.c_[beyond <= 0, crosses]]
        excess[worst] = 0
        lines = lines[excess > slack]
    return polygon
