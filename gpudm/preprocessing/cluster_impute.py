"""Filling missing values from similar rows."""

from dataclasses import dataclass
from typing import Any

from gpudm.backend import Array, namespace
from gpudm.backend.ops import as_float64, gather
from gpudm.cluster.centroids.kmeans import KMeans
from gpudm.core import Rows, Seed, register
from gpudm.core.moments import known_means
from gpudm.core.parameters import Count
from gpudm.preprocessing._groups import group_means
from gpudm.preprocessing.base import Step, to_device_of


@register("cluster_impute")
@dataclass(eq=False, repr=False, kw_only=True)
class ClusterImputer(Step):
    """Fill a missing value with the mean of the values that the row's cluster has, else the column's mean.

    The clusters are those of k-means on the rows with the columns' means filled in, in their own units.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.

    Attributes
    ----------
    means_ : (d,) float64 array
        The columns' means.
    statistics_ : (n_clusters, d) float64 array
        The value that fills each column in each cluster.
    kmeans_ : KMeans
        The fitted clustering.
    """

    allows_missing = True

    n_clusters: Count = 8
    random_state: Seed = None

    def _fit(self, rows: Rows, y: Any) -> None:
        self.means_ = known_means(rows)
        self.kmeans_ = KMeans(self.n_clusters, random_state=self.random_state).fit(
            rows.transformed(self._with_means)
        )
        means = group_means(rows.whole(), self.kmeans_.labels_, self.n_clusters)
        self.statistics_ = self._with_means(means)

    def _with_means(self, tile: Array) -> Array:
        xp = namespace(tile)
        return xp.where(xp.isnan(tile), to_device_of(self.means_, tile), as_float64(tile))

    def _transform(self, tile: Array) -> Array:
        xp = namespace(tile)
        fills = gather(to_device_of(self.statistics_, tile), self.kmeans_.predict(self._with_means(tile)))
        return xp.where(xp.isnan(tile), fills, as_float64(tile))
