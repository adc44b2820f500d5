"""ROCK: agglomeration of categorical rows by their common neighbours."""

import heapq
import logging
import warnings
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

import numpy as np
from annotated_types import Ge, Lt
from sklearn.base import ClusterMixin

from gpudm.backend import HOST, Array, to_host
from gpudm.backend.memory import require
from gpudm.backend.ops import as_float64
from gpudm.cluster.hierarchical._merge_tree import check_cluster_count
from gpudm.core import register, saved
from gpudm.core.parameters import Count
from gpudm.core.sharing import Need, shared
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.common_neighbors import common_neighbors
from gpudm.proximity import ProximityEstimator, Space

_MOST_ROWS = 46_340  # a cluster's links to one row stay within int32
_NOTICED_BYTES = 500e6
_REMEDY = (
    "Fit a sample and label the rest with `predict` or `gpudm apply`, or use clara with the same metric."
)


@register("rock")
@saved(anchors="_references", sizes="_sizes")
@dataclass(eq=False, repr=False)
class ROCK(ClusterMixin, ProximityEstimator):
    """Merge the clusters of categorical rows that have most neighbours in common, for their sizes.

    Parameters
    ----------
    n_clusters : int, default=2
        More remain if no two have a neighbour in common. A row without such links stays alone.
    theta : float, default=0.5
        Rows are neighbours at this similarity, 1 - distance, or above.
    metric : str, default='jaccard'
        A distance that lies between 0 and 1.

    Attributes
    ----------
    labels_ : (n,) int32 array
        Clusters are numbered by their first rows.
    n_clusters_ : int
        The number of clusters found.

    Notes
    -----
    Merging ends early, with a warning, when no two clusters have a neighbour in common. A new row joins the
    cluster that holds most of its neighbours for its size, or is noise if it has none.

    References
    ----------
    .. [1] Guha, Rastogi, Shim. "ROCK: A Robust Clustering Algorithm for Categorical Attributes." ICDE 1999.
    """

    task = "cluster"
    takes_distance_graph = True

    n_clusters: Count = 2
    _: KW_ONLY
    theta: Annotated[float, Ge(0), Lt(1)] = 0.5
    metric: Literal[
        "jaccard", "matching", "gower", "binary_symmetric", "binary_asymmetric", "cosine", "precomputed"
    ] = "jaccard"

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        check_cluster_count(self.n_clusters, n_rows)
        if n_rows > _MOST_ROWS:
            raise InputError(f"ROCK takes at most {_MOST_ROWS:,} rows, not {n_rows:,}. {_REMEDY}")
        require(
            HOST, self.memory_needed(n_rows, n_features), f"ROCK's links between {n_rows:,} rows", _REMEDY
        )

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return 5 * n_rows * n_rows

    def needs(self) -> list[Need]:
        return [Need("ROCK's merges", (self.metric, self.theta))]

    @property
    def _radius(self) -> float:
        """1 - theta as its decimals say: in floats, 1 - 0.8 is below 1/5."""
        return float(1 - Fraction(str(self.theta)))

    @property
    def _growth(self) -> float:
        """A member of a cluster of m rows is expected to have m to this power neighbours in it."""
        return (1 - self.theta) / (1 + self.theta)

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            space = self._space(job.rows)
            merges = shared(self.needs()[0], job.rows, lambda _: self._merges(space))
            firsts = np.arange(space.n)
            for kept, absorbed in reversed(merges[: space.n - self.n_clusters]):
                firsts[absorbed] = firsts[kept]
            labels = np.unique(firsts, return_inverse=True)[1].astype(np.int32)
            self.labels_, self.n_clusters_ = job.answer(labels), int(labels.max()) + 1
            self._references = space.references(np.argsort(labels, kind="stable"))
            self._sizes = np.bincount(labels)
        if self.n_clusters_ > self.n_clusters:
            warnings.warn(
                f"ROCK stopped at {self.n_clusters_} clusters, {np.sum(self._sizes == 1)} of one row: "
                "no two have a neighbour in common. Lower theta for fewer.",
                GpudmWarning,
                stacklevel=2,
            )
        return self

    def _merges(self, space: Space) -> list[tuple[int, int]]:
        if (size := self.memory_needed(space.n, 0)) > _NOTICED_BYTES:
            logging.getLogger("gpudm").warning("ROCK keeps %.1f GB of links. %s", size / 1e9, _REMEDY)
        xp, rows = space.place.xp, space.row_numbers
        adjacent = xp.empty((space.n, space.n), dtype=xp.bool, device=rows.device)
        for start, tile in space.tiles():
            stop = start + tile.shape[0]
            adjacent[start:stop, :] = tile <= self._radius
            adjacent[start:stop, start:stop] &= rows[start:stop][:, None] != rows[start:stop]
        return merge_by_links(to_host(common_neighbors(adjacent)), 1 + 2 * self._growth)

    def predict(self, X: Any) -> Array:
        """The cluster that holds most of a row's neighbours, for its size; -1 if the row has none."""
        with self._applying(X) as job:
            xp, place = job.rows.place.xp, job.rows.place
            ends, expected = np.cumsum(self._sizes), place.put((self._sizes + 1.0) ** self._growth)

            def choose(distances: Array) -> Array:
                seen = xp.cumulative_sum(as_float64(distances <= self._radius), axis=1, include_initial=True)
                high, low = (xp.take(seen, place.put(at), axis=1) for at in (ends, ends - self._sizes))
                best = xp.argmax((high - low) / expected, axis=1)
                return xp.astype(xp.where(seen[:, -1] > 0, best, -1), xp.int32)

            return job.answer(job.rows.collect(lambda _, block: self._references.reduce(block, choose)))


def merge_by_links(links: Array, exponent: float) -> list[tuple[int, int]]:
    """Every merge, as the two clusters' first rows, until no links remain. Ties go to the earlier pair.

    Row c of `links` is overwritten by cluster c's links to each single row, so that a merge adds two rows
    and touches no column. Each cluster queues its best partner. If that partner has merged since, the entry
    still bounds the cluster's other pairs, and is redone only when it reaches the front.
    """
    n = len(links)
    expected = np.arange(2 * n + 1.0) ** exponent
    owners, sizes = np.arange(n), np.ones(n, np.int64)
    queue: list[tuple[float, int, int, int, int, int]] = []

    def enqueue(cluster: int, counts: Array, partners: Array) -> None:
        if len(partners):
            own, theirs = sizes[cluster], sizes[partners]
            goodness = counts / (expected[theirs + own] - (expected[theirs] + expected[own]))
            best = goodness.argmax()
            a, b = sorted((cluster, int(partners[best])))
            heapq.heappush(queue, (-float(goodness[best]), a, b, int(sizes[a]), int(sizes[b]), cluster))

    def look_around(cluster: int) -> None:
        counts = np.bincount(owners, links[cluster], n)
        counts[cluster] = 0
        partners = (counts > 0).nonzero()[0]
        enqueue(cluster, counts[partners], partners)

    for row in range(n - 1):
        later = row + 1 + links[row, row + 1 :].argmax(keepdims=True)
        enqueue(row, links[row, later], later[links[row, later] > 0])
    merges = []
    while queue:
        _, first, second, first_size, second_size, asker = heapq.heappop(queue)
        if sizes[first] == first_size and sizes[second] == second_size:
            merges.append((first, second))
            links[first] += links[second]
            owners[owners == second] = first
            sizes[first], sizes[second] = first_size + second_size, 0
            look_around(first)
        elif sizes[asker] == (first_size if asker == first else second_size):
            look_around(asker)
    return merges
