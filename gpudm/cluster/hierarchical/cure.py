"""CURE."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClusterMixin

from gpudm.backend import Array, to_host
from gpudm.backend.ops import arange, gather
from gpudm.cluster.hierarchical._merge_tree import MergeTree, check_cluster_count
from gpudm.cluster.hierarchical._representatives import nearest_point
from gpudm.core import Estimator, Findings, Rows, Seed, host_generator, register, saved
from gpudm.core.labels import members_of
from gpudm.core.parameters import Count, Proportion
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.kernels.k_nearest import NearestIndex


class _Merged(NamedTuple):
    tree: MergeTree
    sample: Array  # the row of each leaf
    first_leaves: Array  # of each distinct row
    points: Array  # the distinct rows, as (row - origin) / unit
    multiplicity: Array


@register("cure")
@saved(sample="_sample")
@dataclass(eq=False, repr=False)
class CURE(ClusterMixin, Estimator):
    """CURE: merge the clusters whose representatives, scattered and drawn toward the centre, are closest.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters at which merging stops.
    n_representatives : int, default=5
        The most points that stand for a cluster.
    shrink : float, default=0.3
        How much of the way to the centroid they move: 0 follows shapes, 1 resists outliers.
    sample_size : int, optional
        Merge only this many rows, drawn at random. The others join their nearest representative.

    Attributes
    ----------
    labels_ : (n,) int32 array
        Each training row's cluster.
    representatives_ : (m, d) float64 array
        Those points, once drawn toward their centres.
    representative_labels_ : (m,) int32 array
        The cluster of each.
    tree_ : MergeTree
        The merges, which can be cut at another number of clusters or drawn.

    References
    ----------
    .. [1] Guha, Rastogi, Shim. "CURE: An Efficient Clustering Algorithm for Large Databases." SIGMOD 1998.
    """

    task = "cluster"

    n_clusters: Count = 2
    _: KW_ONLY
    n_representatives: Count = 5
    shrink: Proportion = 0.3
    sample_size: Count | None = None
    random_state: Seed = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.sample_size is not None and self.sample_size < self.n_clusters:
            raise InputError(
                f"sample_size is {self.sample_size}, under n_clusters ({self.n_clusters}). Raise it."
            )

    def check_shape(self, n_rows: int, n_features: int) -> None:
        check_cluster_count(self.n_clusters, n_rows)

    def needs(self) -> list[Need]:
        seed = None if self.sample_size is None else self.random_state
        if self.sample_size is not None and not isinstance(seed, int):
            seed = f"the draw of model {id(self)}"  # type: ignore[assignment]
        return [Need("CURE tree", (self.n_representatives, self.shrink, self.sample_size, seed))]

    def fit(self, X: Any, y: Any = None) -> Self:
        from gpudm.cluster.hierarchical._cure_merging import representatives

        with self._fitting(X) as job:
            rows = job.rows
            merged = shared(self.needs()[0], rows, lambda _: self._merge(rows))
            self.tree_, self._sample = merged.tree, merged.sample
            labels = merged.tree.cut(self.n_clusters)
            chosen = [
                representatives(
                    merged.points[each], merged.multiplicity[each], self.n_representatives, float(self.shrink)
                )
                for each in members_of(labels[merged.first_leaves])
            ]
            points = np.concatenate(chosen) * rows.bounds.unit + rows.bounds.for_sums().origin
            point_labels = np.repeat(np.arange(len(chosen), dtype=np.int32), [len(each) for each in chosen])
            if len(labels) < rows.shape[0]:
                sampled, labels = labels, point_labels[to_host(nearest_point(rows, points))]
                labels[merged.sample] = sampled
            self.representatives_, self.representative_labels_ = job.answer(points), job.answer(point_labels)
            self.labels_ = job.answer(labels)
        return self

    def _merge(self, rows: Rows) -> _Merged:
        from gpudm.cluster.hierarchical._cure_merging import merge_all

        sample = np.arange(rows.shape[0])
        if self.sample_size is not None and self.sample_size < len(sample):
            sample = np.sort(
                host_generator(self.random_state).choice(sample, self.sample_size, replace=False)
            )
        table = rows.take(rows.place.put(sample))
        first_leaves, node_of_leaf, multiplicity = map(to_host, distinct_rows(table))
        points = (to_host(table)[first_leaves] - rows.bounds.for_sums().origin) / rows.bounds.unit
        gaps, partners = np.zeros((1, 1)), np.zeros((1, 1), np.int64)
        if len(points) > 1:
            nodes = rows.place.put(points)
            gaps, partners = map(to_host, NearestIndex(nodes).search(nodes, 1, arange(len(points), nodes)))
        first, second, heights = merge_all(
            points, multiplicity, gaps[:, 0], partners[:, 0], self.n_representatives, float(self.shrink)
        )
        tree = MergeTree.with_duplicates(
            first, second, heights * rows.bounds.unit, first_leaves, node_of_leaf
        )
        return _Merged(tree, sample, first_leaves, points, multiplicity)

    def predict(self, X: Any) -> Array:
        """The cluster of the nearest representative, which for a merged row need not be its own."""
        with self._applying(X) as job:
            labels = job.rows.place.put(self.representative_labels_)
            return job.answer(gather(labels, nearest_point(job.rows, to_host(self.representatives_))))

    def findings(self) -> Findings:
        return {"merges": self.tree_.table(to_host(self.labels_)[self._sample], self._sample)}
