"""The top outliers by bounds on whole partitions."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import Array, to_host
from gpudm.backend.memory import map_tiles
from gpudm.core import register
from gpudm.core.labels import members_of
from gpudm.kernels.column_range import column_range
from gpudm.kernels.dispatch import in_tiles_of
from gpudm.kernels.pairwise import norm
from gpudm.outlier.distance._top_search import TopNDetector, TopNSearch, rough_clusters


@register("partition_outlier")
@dataclass(eq=False, repr=False)
class PartitionOutlier(TopNDetector):
    """KNNDistance's top rows, skipping every partition whose bounding box shows that it holds none.

    Parameters
    ----------
    n_partitions : int, default=100
        The parts into which the rows are divided. It changes the time, not the answer.

    Notes
    -----
    k-means makes the partitions, where the paper uses BIRCH. The rows furthest from their centres are
    scored first, which gives a far higher cutoff than the boxes' lower bounds alone.

    References
    ----------
    .. [1] Ramaswamy, Rastogi, Shim. "Efficient Algorithms for Mining Outliers from Large Data Sets."
       SIGMOD 2000.
    """

    n_partitions: Annotated[int, Ge(1), Le(10_000)] = field(default=100, kw_only=True)

    def _search_top(self, top: TopNSearch, generator: np.random.Generator) -> None:
        labels, squares = rough_clusters(top.points, self.n_partitions, generator)
        partitions = members_of(labels)
        sizes = np.array([top.multiplicity[nodes].sum() for nodes in partitions])
        xp = top.place.xp
        with in_tiles_of(top.points):
            boxes = xp.stack([xp.stack(column_range(top.take(nodes))) for nodes in partitions])
        lower, upper = _bounds(to_host(boxes).astype(np.float64), sizes, top.k, top.p).T
        if top.wanted <= sizes.sum():
            top.raise_radius(-float(_at_count(-lower[None, :], sizes, top.wanted)[0]))
        top.score_likeliest(squares)
        is_candidate = np.zeros(self.n_partitions, bool)
        is_candidate[[labels[nodes[0]] for nodes in partitions]] = upper > top.radius
        top.finish(np.flatnonzero(is_candidate[labels]))


def _bounds(boxes: Array, sizes: Array, k: int, p: float) -> Array:
    """From (partitions, 2, d) corners, the least and greatest k-th distance of any row in each partition."""
    low, high = boxes[:, 0], boxes[:, 1]

    def bound(own_low: Array, own_high: Array) -> Array:
        ahead, behind = low - own_high[:, None], own_low[:, None] - high
        gaps, spans = np.maximum(np.maximum(ahead, behind), 0), np.minimum(ahead, behind)
        return np.column_stack([_at_count(norm(sides, p), sizes, k + 1) for sides in (gaps, spans)])

    return map_tiles(bound, low, high, bytes_per_row=8 * low.size)


def _at_count(values: Array, sizes: Array, count: int) -> Array:
    """In each row, the least value such that the partitions up to it hold `count` rows."""
    order = np.argsort(values, axis=1)
    first = np.argmax(np.cumsum(sizes[order], axis=1) >= count, axis=1)
    rows = np.arange(len(values))
    return values[rows, order[rows, first]]
