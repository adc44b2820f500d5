"""Common neighbours on the Array API."""

from gpudm.backend import Array, namespace
from gpudm.backend.threads import spans

_SIDE = 4096


def common_neighbors(adjacent: Array) -> Array:
    xp, n = namespace(adjacent), adjacent.shape[0]
    counts = xp.empty((n, n), dtype=xp.int32, device=adjacent.device)
    for top, bottom in spans(n, _SIDE):
        rows = xp.astype(adjacent[top:bottom, :], xp.float32)
        for left, right in spans(n, _SIDE):
            others = rows if left == top else xp.astype(adjacent[left:right, :], xp.float32)
            counts[top:bottom, left:right] = xp.astype(rows @ others.T, xp.int32)
    return counts
