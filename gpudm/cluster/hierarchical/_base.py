"""What AGNES and DIANA share: one tree over all rows, cut by count or by height."""

import logging
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from gpudm.backend import HOST, Array, to_host
from gpudm.backend.memory import require
from gpudm.cluster.hierarchical._merge_tree import MergeTree, check_cluster_count
from gpudm.core import Findings
from gpudm.core.parameters import Count, NonNegative
from gpudm.core.sharing import Need, shared
from gpudm.errors import InputError
from gpudm.kernels.distance_tiles import DistanceTiles
from gpudm.proximity.estimator import ProximityEstimator
from gpudm.proximity.space import Space, matrix_bytes

_DEFAULT_CLUSTERS = 2
# The merging waits for the compiler in any case, so the distances take the Numba body early too.
_PORTABLE_ROWS = 500
_ANNOUNCED_BYTES = 10**9


@dataclass(eq=False, repr=False)
class RowHierarchy(ClusterMixin, ProximityEstimator, ABC):
    """
    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters at which the tree is cut.

    Attributes
    ----------
    labels_ : (n,) int32 array
        Each training row's cluster.
    n_clusters_, n_leaves_ : int
        The number of clusters in the cut, and of rows in the tree.
    children_, distances_ : arrays
        The two nodes of each merge and its height, as in scikit-learn.
    tree_ : MergeTree
        The merges, which can be cut at another number of clusters or drawn.
    """

    task = "cluster"

    n_clusters: Count | None = _DEFAULT_CLUSTERS
    _: KW_ONLY
    distance_threshold: NonNegative | None = None

    @abstractmethod
    def _build(self, space: Space) -> MergeTree:
        """The whole tree."""

    @abstractmethod
    def _tree_need(self) -> Need:
        """What another model must agree on to share it."""

    @abstractmethod
    def _quadratic(self) -> tuple[str, str] | None:
        """If it holds all distances: what does, and the alternative."""

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.distance_threshold is None and self.n_clusters is None:
            raise InputError("n_clusters and distance_threshold are both null. Give one of them.")
        if self.distance_threshold is not None and self.n_clusters not in (None, _DEFAULT_CLUSTERS):
            raise InputError(
                f"n_clusters is {self.n_clusters} and distance_threshold is {self.distance_threshold}. "
                "Give only one of them."
            )

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if self.distance_threshold is None and self.n_clusters is not None:
            check_cluster_count(self.n_clusters, n_rows)
        if words := self._quadratic():
            what = f"{words[0]} holds the distances between all {n_rows:,} rows, which"
            require(HOST, matrix_bytes(n_rows), what, f"Instead, {words[1]}")

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return matrix_bytes(n_rows) if self._quadratic() else 0

    def needs(self) -> list[Need]:
        return [self._tree_need()]

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            self.tree_ = shared(self._tree_need(), job.rows, lambda _: self._build(self._space(job.rows)))
            labels = self.tree_.cut(self.n_clusters, self.distance_threshold)
            self.labels_, self.n_clusters_ = job.answer(labels), int(labels.max()) + 1
        return self

    def _host_matrix(self, space: Space) -> Array:
        """All distances. Of a precomputed matrix it may be the user's own."""
        if (n_bytes := matrix_bytes(space.n)) > _ANNOUNCED_BYTES and (words := self._quadratic()):
            notice = "%s holds %.1f GB of distances between %d rows. To need less, %s"
            logging.getLogger("gpudm").warning(notice, words[0], n_bytes / 1e9, space.n, words[1])
        if space.place == HOST and space.n > _PORTABLE_ROWS:
            space = Space(space.metric, space.points, DistanceTiles(space.points, compiled_on_host=True))
        if not space.place.is_gpu:
            return np.ascontiguousarray(to_host(space.tile()))
        matrix = np.empty((space.n, space.n))
        for start, tile in space.tiles():
            matrix[start : start + tile.shape[0]] = to_host(tile)
        return matrix

    @property
    def children_(self) -> Array:
        return self.tree_.children

    @property
    def distances_(self) -> Array:
        return self.tree_.heights

    @property
    def linkage_(self) -> Array:
        return self.tree_.linkage()

    @property
    def n_leaves_(self) -> int:
        return self.tree_.n_leaves

    def findings(self) -> Findings:
        return {"merges": self.tree_.table(to_host(self.labels_))}
