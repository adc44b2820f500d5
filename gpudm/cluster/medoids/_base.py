"""What the medoid methods have in common once their medoids are chosen."""

import logging
import warnings
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from annotated_types import Ge
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from gpudm.backend import Array, namespace, to_host
from gpudm.cluster.hierarchical._merge_tree import check_cluster_count
from gpudm.cluster.medoids._swaps import Assignment
from gpudm.core import Findings, Rows, Seed, saved
from gpudm.core.parameters import Count
from gpudm.errors import GpudmWarning, InputError
from gpudm.proximity import ProximityEstimator, Space

RowNumbers: TypeAlias = list[Annotated[int, Ge(0)]] | np.ndarray

# One pass over more pairs than the first takes minutes on a CPU; over the second, seconds.
_MOST_PAIRS = 200_000**2
_MANY_PAIRS = 30_000**2


@saved(anchors="_references", costs="_costs", n_features_out="_n_features_out", sizes="_sizes")
@dataclass(eq=False, repr=False)
class MedoidModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, ProximityEstimator):
    """
    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.

    Attributes
    ----------
    medoid_indices_ : (n_clusters,) int64 array
        Ascending. A row that is equally near two medoids joins the first.
    cluster_centers_ : (n_clusters, d) array
        The medoids' rows, with text as codes.
    labels_ : (n,) int32 array
        Each training row's cluster.
    inertia_ : float
        The sum of the rows' distances, not squared, to their medoids.
    """

    task = "cluster"

    n_clusters: Count = 8
    _: KW_ONLY
    random_state: Seed = None

    @abstractmethod
    def _search(self, space: Space, rows: Rows) -> Assignment: ...

    def _pairs_in_a_pass(self, n_rows: int) -> int:
        """For a method whose time grows as the square of the rows."""
        return 0

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        check_cluster_count(self.n_clusters, n_rows)
        if self._pairs_in_a_pass(n_rows) > _MOST_PAIRS:
            raise InputError(
                f"{self._effort(n_rows)} Its limit is {_MOST_PAIRS:,}. Use clara, which samples."
            )
        if not isinstance(init := getattr(self, "init", ""), str):
            given = to_host(init)
            fits = given.dtype.kind in "iu" and given.shape == (self.n_clusters,)
            if not (fits and len(set(given.tolist()) & set(range(n_rows))) == self.n_clusters):
                raise InputError(
                    f"init is {given.tolist()!s:.60}. Give {self.n_clusters} different row numbers, "
                    f"from 0 to {n_rows - 1}."
                )

    def _effort(self, n_rows: int) -> str:
        return (
            f"{type(self).__name__} would compare {self._pairs_in_a_pass(n_rows):,} pairs of rows in a pass."
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            space = self._space(job.rows)
            if self._pairs_in_a_pass(space.n) > _MANY_PAIRS:
                logging.getLogger("gpudm").warning("%s clara is far quicker.", self._effort(space.n))
            found = self._search(space, job.rows)
            medoids = np.sort(found.medoids)
            if not np.array_equal(medoids, found.medoids):
                found = Assignment(found.space, medoids)
            labels, near, _ = found.standing
            self.medoid_indices_, self.labels_ = job.answer(medoids), job.answer(labels.astype(np.int32))
            self.cluster_centers_ = job.answer(job.rows.take(job.rows.place.put(medoids)))
            self.inertia_, self._n_features_out = found.cost, self.n_clusters
            self._references = space.references(medoids)
            self._sizes, self._costs = (np.bincount(labels, part, len(medoids)) for part in (None, near))
        if (filled := np.count_nonzero(self._sizes)) < self.n_clusters:
            message = f"Only {filled} of {self.n_clusters} clusters have rows; there may be too few distinct"
            warnings.warn(f"{message} ones. Lower n_clusters.", GpudmWarning, stacklevel=2)
        if self.metric == "gower" and (blank := np.isnan(to_host(self.cluster_centers_)).mean(1)).max() > 0.5:
            warnings.warn(
                f"The medoid at row {medoids[blank.argmax()]} is mostly missing, and under 'gower' such "
                "a row is near many others. Drop such rows, or use the metric 'matching'.",
                GpudmWarning,
                stacklevel=2,
            )
        return self

    def findings(self) -> Findings:
        medoids = {"cluster": np.arange(self.n_clusters), "row": to_host(self.medoid_indices_)}
        means = self._costs / np.maximum(self._sizes, 1)
        return {"medoids": medoids | {"size": self._sizes, "mean_distance": means}}

    def predict(self, X: Any) -> Array:
        """Each row's nearest medoid. For a precomputed metric, X holds distances to the training rows."""
        with self._applying(X) as job:
            return job.answer(job.rows.collect(lambda _, block: self._references.reduce(block, _nearest)))

    def transform(self, X: Any) -> Array:
        """(n, n_clusters) distances to the medoids."""
        with self._applying(X) as job:
            return job.answer(job.rows.collect(lambda _, block: self._references.distances(block)))

    def score(self, X: Any, y: Any = None) -> float:
        """The negated cost of X, as scikit-learn's searches expect."""
        distances = self.transform(X)
        return -float(namespace(distances).sum(namespace(distances).min(distances, axis=1)))


def _nearest(distances: Array) -> Array:
    xp = namespace(distances)
    return xp.astype(xp.argmin(distances, axis=1), xp.int32)
