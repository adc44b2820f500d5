"""UMAP's fuzzy graph, and the descent that lays it out.

Every row takes the same number of steps, each towards one neighbour that is drawn by its weight. That divides
a row's gradient by its degree, which leaves the resting points as they are and makes the work regular.
"""

import math
from functools import cache

import numpy as np
from scipy import sparse

from gpudm.backend import Array, Placement, namespace, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.progress import tracked
from gpudm.kernels.layout_steps import ROOTS, Curve, layout_steps

NEGATIVE_SAMPLES = 5
_STEPS = 8  # in an epoch; about a row's degree, which is how many umap-learn takes
_LEAST_DRAWS = 64
_BISECTIONS = 14
_GOLDEN = (math.sqrt(5) - 1) / 2


@cache
def curve_for(min_dist: float) -> Curve:
    """The nearest curve to one that is 1 up to `min_dist` and then falls exponentially."""
    from scipy.optimize import curve_fit

    distances = np.linspace(0, 3, 300)
    wanted = np.exp(np.minimum(min_dist - distances, 0))

    def likeness(d: Array, a: float, b: float) -> Array:
        return 1 / (1 + a * d ** (2 * b))

    b = round(curve_fit(likeness, distances, wanted)[0][1] * 2**ROOTS) / 2**ROOTS
    a = curve_fit(lambda d, a: likeness(d, a, b), distances, wanted)[0][0]
    return Curve(round(float(a), 3), b)


def membership_graph(distances: Array, indices: Array, n_points: int, n_neighbors: int) -> sparse.csr_array:
    """Weights of 1 for each row's nearest, which fall so that they add up to log2(n_neighbors)."""
    xp = namespace(distances)

    def of_tile(tile: Array) -> Array:
        beyond = tile - tile[:, :1]
        beyond = -beyond / xp.where(beyond[:, -1:] > 0, beyond[:, -1:], 1.0)
        log_rate, stride = xp.zeros_like(tile[:, :1]), 8.0
        for _ in range(_BISECTIONS):
            total = xp.sum(xp.exp(beyond * xp.exp(log_rate)), axis=1, keepdims=True)
            log_rate = xp.where(total > math.log2(n_neighbors), log_rate + stride, log_rate - stride)
            stride /= 2
        return xp.exp(beyond * xp.exp(log_rate))

    weights, (m, k) = to_host(map_tiles(of_tile, distances)), distances.shape
    entries = weights.ravel(), to_host(indices).ravel(), np.arange(m + 1) * k
    return sparse.csr_array(entries, shape=(m, n_points), copy=True)


def fuzzy_union(graph: sparse.csr_array) -> sparse.csr_array:
    graph.sort_indices()
    reverse = graph.T.tocsr()
    return graph + reverse - graph * reverse


def draw_partners(graph: sparse.csr_array, n_neighbors: int) -> Array:
    """(draws, rows) neighbours, each as often as its share of the row's weight, and spread over the draws."""
    draws = _STEPS * -(-max(_LEAST_DRAWS, 4 * n_neighbors) // _STEPS)
    # Whole numbers, so that a row's draws owe nothing to the rows before it.
    weights = np.rint(graph.data * 2**20).astype(np.int64)
    degrees, counts = np.add.reduceat(weights, graph.indptr[:-1]), np.diff(graph.indptr)
    rows = np.repeat(np.arange(len(counts)), counts)
    within = np.cumsum(weights) - (np.cumsum(degrees) - degrees)[rows]
    ends = rows * draws + (within * draws + degrees[rows] // 2) // degrees[rows]
    table = np.repeat(graph.indices.astype(np.int32), np.diff(ends, prepend=0)).reshape(-1, draws)
    return np.ascontiguousarray(table.T[np.argsort(np.argsort(np.arange(draws) * _GOLDEN % 1))])


def descend(
    points: Array,
    nearest: Array | None,
    partners: Array,
    rates: Array,
    curve: Curve,
    seed: int,
    place: Placement,
) -> Array:
    """Host positions after an epoch at each of the rates: of the (c, n) points, or of new ones among them.

    A new one starts at its `nearest` point and counts its negative samples from there, whatever its batch.
    """
    n = points.shape[1]
    anchors = np.asarray(np.arange(n) if nearest is None else nearest, np.int32)
    offsets = np.random.default_rng(seed).integers(
        n, size=(len(rates), _STEPS, NEGATIVE_SAMPLES), dtype=np.int32
    )
    moving, points, partners, anchors, offsets = map(
        place.put, (points.take(anchors, axis=1), points, partners, anchors, offsets)
    )
    for epoch in tracked(range(len(rates)), "epoch"):
        first = epoch * _STEPS % partners.shape[0]
        draws = partners[first : first + _STEPS, :], anchors, offsets[epoch, ...]
        moving = layout_steps(
            moving, moving if nearest is None else points, *draws, float(rates[epoch]), curve
        )
    return to_host(moving)
