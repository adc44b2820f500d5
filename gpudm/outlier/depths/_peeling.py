"""Convex hulls of distinct points in up to three dimensions, from the outside in."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from gpudm.backend import Array

_FEW = 200  # points, among which a shortlist saves nothing
_LEFT_AT_RECENTRING = 0.7
_SAMPLE = 2048


class Hull(NamedTuple):
    corners: Array  # positions of the points. One on an edge or a face is no corner.
    walls: Array  # (walls, d + 1): inside, point @ wall[:-1] + wall[-1] <= 0


def hull_of(points: Array) -> Hull:
    """Also of points that span fewer dimensions than they have."""
    n, d = points.shape
    if d == 1:
        ends = np.array([points.argmin(), points.argmax()])
        return Hull(np.unique(ends), np.array([[-1.0, points[ends[0], 0]], [1.0, -points[ends[1], 0]]]))
    if n > d:
        with suppress(QhullError):  # which says that they are flat
            hull = ConvexHull(points)
            return Hull(np.unique(hull.simplices), hull.equations)
    centred = points - points[0]
    normal = np.linalg.svd(centred, full_matrices=n < d)[2][-1]
    dropped = int(np.abs(normal).argmax())
    corners, walls = hull_of(np.delete(points, dropped, axis=1))
    plane = np.r_[normal, -normal @ points[0]]
    return Hull(corners, np.vstack([np.insert(walls, dropped, 0.0, axis=1), plane, -plane]))


def peel(points: Array) -> Iterator[Hull]:
    """Each layer. A point inside an ellipsoid that fits in a hull is no corner, and is not looked at."""
    left = np.arange(len(points))
    while len(left) > _FEW:
        centre, shape, radii = _ellipsoid(points[left])
        order = np.argsort(-radii)
        left, depths = left[order], -radii[order]
        shortlist, taken, n_left = left[:_FEW], _FEW, len(left)
        while n_left > max(_FEW, _LEFT_AT_RECENTRING * len(left)):
            corners, walls = hull_of(points.take(shortlist, axis=0))
            room = -(walls[:, :-1] @ centre + walls[:, -1]) / np.linalg.norm(walls[:, :-1] @ shape, axis=1)
            needed = int(np.searchsorted(depths, -room.min() * (1 - 1e-6), side="right"))
            if is_whole := needed <= taken:
                yield Hull(shortlist[corners], walls)
                shortlist, n_left = np.delete(shortlist, corners), n_left - len(corners)
            # Some to spare, so that the next hull seldom has to be found twice.
            spare = max(0, needed + 3 * len(corners) - taken) if is_whole else min(needed - taken, 3 * taken)
            more = left[taken : taken + max(spare, 1 - len(shortlist))]
            shortlist, taken = np.concatenate([shortlist, more]), taken + len(more)
        left = np.concatenate([shortlist, left[taken:]])
    while len(left):
        corners, walls = hull_of(points[left])
        yield Hull(left[corners], walls)
        left = np.delete(left, corners)


def _ellipsoid(points: Array) -> tuple[Array, Array, Array]:
    """A centre, and axes that suit the points. Each point is centre + axes @ z, and its radius is |z|."""
    sample = points[:: 1 + len(points) // _SAMPLE]
    centre = sample.mean(axis=0)
    _, lengths, axes = np.linalg.svd(sample - centre, full_matrices=False)
    lengths = np.maximum(lengths, 1e-6 * lengths[0])
    white = (axes / lengths[:, None]) @ (points - centre).T
    return centre, axes.T * lengths, np.sqrt(np.sum(white * white, axis=0))
