"""RBRP: the top outliers by recursive binning and re-projection."""

import math
from dataclasses import dataclass, field

import numpy as np

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.memory import map_on, map_tiles, tile_rows
from gpudm.backend.ops import as_float64, contiguous, gather
from gpudm.backend.threads import spans
from gpudm.core import register
from gpudm.core.labels import members_of
from gpudm.core.parameters import Count
from gpudm.kernels.pairwise import norm
from gpudm.outlier.distance._top_search import TopNDetector, TopNSearch, rough_clusters

_MOST_BRANCHES = 48
_AXIS_SAMPLE = 32
_POWER_STEPS = 4


@register("rbrp")
@dataclass(eq=False, repr=False)
class RBRP(TopNDetector):
    """KNNDistance's top rows, by ORCA's rule on rows that are put in an order which finds neighbours early.

    k-means cuts the table again and again into bins, and each bin is sorted along its principal component.
    A row first meets those beside it in that order. If that does not rule it out, it goes on to the rest.

    Parameters
    ----------
    bin_size : int, default=1024
        The most distinct rows in a bin.

    References
    ----------
    .. [1] Ghoting, Parthasarathy, Otey. "Fast Mining of Distance-Based Outliers in High-Dimensional
       Datasets." SDM 2006.
    """

    bin_size: Count = field(default=1024, kw_only=True)

    def _search_top(self, top: TopNSearch, generator: np.random.Generator) -> None:
        order = _along_components(top, self._bins(top, generator), generator)
        bounds = np.empty(len(order))
        bounds[order] = _reach_in_order(top.take(order), top.k, top.p)
        top.score_likeliest(bounds)
        top.finish(np.flatnonzero(bounds > top.radius))

    def _bins(self, top: TopNSearch, generator: np.random.Generator) -> list[Array]:
        bins, pending = [], [np.arange(len(top.scores))]
        while pending:
            nodes = pending.pop()
            if len(nodes) <= self.bin_size:
                bins.append(nodes)
                continue
            count = min(_MOST_BRANCHES, math.ceil(4 * len(nodes) / self.bin_size))
            groups = members_of(rough_clusters(top.take(nodes), count, generator)[0])
            pending += [nodes[group] for group in groups] if len(groups) > 1 else np.array_split(nodes, 2)
        return bins


def _along_components(top: TopNSearch, bins: list[Array], generator: np.random.Generator) -> Array:
    """The nodes bin by bin. Each bin's component comes from a sample, by power iteration."""
    xp, nodes, sizes = top.place.xp, np.concatenate(bins), np.array([len(one) for one in bins])
    draws = generator.random((len(bins), min(_AXIS_SAMPLE, sizes.max())))
    drawn = nodes[(np.cumsum(sizes) - sizes)[:, None] + (draws * sizes[:, None]).astype(np.int64)]
    samples = as_float64(top.take(drawn))  # (bins, sample, d)
    samples = _at_most_one(samples - xp.mean(samples, axis=1, keepdims=True))
    axes = samples[:, :1, :]
    for _ in range(_POWER_STEPS):
        axes = _at_most_one(axes @ samples.mT @ samples)
    owners = top.place.put(np.repeat(np.arange(len(bins)), sizes))
    along = map_tiles(
        lambda points, own: xp.vecdot(as_float64(points), gather(axes[:, 0, :], own)),
        top.take(nodes),
        owners,
    )
    parts = np.split(to_host(along), np.cumsum(sizes)[:-1])
    return np.concatenate([one[np.argsort(part)] for one, part in zip(bins, parts, strict=True)])


def _at_most_one(stack: Array) -> Array:
    xp = namespace(stack)
    largest = xp.max(xp.abs(stack), axis=(1, 2), keepdims=True)
    return stack / xp.where(largest > 0, largest, 1.0)


def _reach_in_order(points: Array, k: int, p: float) -> Array:
    """For each point, the k-th least norm to the k points on either side of it, as a host array."""
    place, (n, d) = placement_of(points), points.shape
    xp = place.xp

    def reach(span: tuple[int, int]) -> Array:
        first, last = max(0, span[0] - k), min(n, span[1] + k)
        # NumPy is slow along short rows, so the columns lie one after another.
        run = contiguous(as_float64(points[first:last, :]).T).T
        norms = xp.full((2 * k, last - first), math.inf, dtype=xp.float64, device=points.device)
        for step in range(1, min(k + 1, last - first)):
            between = norm(run[step:, :] - run[:-step, :], p)
            norms[step - 1, step:], norms[k + step - 1, :-step] = between, between
        own = norms[:, span[0] - first : span[1] - first]
        return to_host(xp.sort(own, axis=0, stable=False)[k - 1, :]).copy()  # a view would keep the whole

    return np.concatenate(map_on(place, reach, spans(n, tile_rows(place, 8 * (d + 2 * k), at_least=k))))
