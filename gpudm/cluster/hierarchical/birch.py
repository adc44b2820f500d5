"""BIRCH."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from annotated_types import Ge, Le
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpudm.backend import HOST, Array, Placement, to_host
from gpudm.backend.ops import gather
from gpudm.cluster.hierarchical._merge_tree import MergeTree
from gpudm.cluster.hierarchical._representatives import nearest_point
from gpudm.core import Estimator, Findings, Rows, Seed, register, saved
from gpudm.core.estimator import Job
from gpudm.core.nested import Nested, build
from gpudm.core.parameters import Count, Positive
from gpudm.core.rows import in_safe_units
from gpudm.core.sharing import Need, shared
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.pairwise import direct_distances

Capacity = Annotated[int, Ge(2), Le(10**6)]


@saved("birch_summary")
class TreeSummary(NamedTuple):
    """The feature tree's arrays, over (rows - origin) / unit, and what its leaves hold."""

    arrays: tuple[Array, ...]
    origin: Array
    unit: float
    centres: Array
    counts: Array


@register("birch")
@saved(capacities="_capacities", home="_home", n_features_out="_n_features_out", nearest="_nearest")
@dataclass(eq=False, repr=False, kw_only=True)
class Birch(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """BIRCH: sum the rows up in small subclusters in one pass, then cluster those.

    Parameters
    ----------
    threshold : float, default=0.5
        The greatest radius of a subcluster: the root mean square distance to its centre.
    branching_factor : int, default=50
        The most entries in a node of the tree.
    leaf_size : int, optional
        The most subclusters in a leaf, if that is to differ.
    n_clusters : int, clusterer or None, default=3
        The last step: Ward's linkage of the centres to this many clusters, any clusterer, such as
        `{kmeans: {n_clusters: 3}}`, or None to keep the subclusters.
    random_state : int or generator, optional
        For a last step that is random and has none of its own.

    Attributes
    ----------
    subcluster_centers_ : (m, d) float64 array
        The mean of each subcluster.
    subcluster_labels_ : (m,) int32 array
        Each subcluster's cluster.
    labels_ : (n,) int32 array
        Of the rows last given. Each takes the label of its nearest centre.
    summary_ : TreeSummary
        The subclusters' clustering features, from which `partial_fit` goes on.
    tree_ : MergeTree or None
        The merges of the subclusters, where the last step is Ward's linkage.

    References
    ----------
    .. [1] Zhang, Ramakrishnan, Livny. "BIRCH: An Efficient Data Clustering Method for Very Large
       Databases." SIGMOD 1996.
    """

    task = "cluster"

    threshold: Positive = 0.5
    branching_factor: Capacity = 50
    leaf_size: Capacity | None = None
    n_clusters: Count | Nested | None = 3
    random_state: Seed = None

    @property
    def _ends_with_ward(self) -> bool:
        return isinstance(self.n_clusters, int | np.integer)

    @property
    def _settings(self) -> tuple[float, int, int]:
        return float(self.threshold), int(self.branching_factor), int(self.leaf_size or self.branching_factor)

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.n_clusters is not None and not self._ends_with_ward:
            build(self.n_clusters, "cluster")

    def needs(self) -> list[Need]:
        names = ["BIRCH tree", "Ward's tree of subclusters"][: 1 + self._ends_with_ward]
        return [Need(name, self._settings) for name in names]

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            summary, nearest = shared(self.needs()[0], job.rows, lambda _: self._take_in(job.rows, None))
            tree = None
            if self._ends_with_ward:
                tree = shared(self.needs()[1], job.rows, lambda _: _ward_tree(summary, job.rows.place))
            self._finish(summary, job, nearest, tree)
        return self

    def partial_fit(self, X: Any = None, y: Any = None) -> Self:
        """Take in more rows, and redo the last step. Without rows, only redo it."""
        if X is not None and not hasattr(self, "summary_"):
            return self.fit(X)
        check_is_fitted(self)
        self.check_parameters()
        if X is None:
            self._label_subclusters(self.summary_, HOST)
            self.labels_ = self._home.put(to_host(self.subcluster_labels_)[self._nearest])
            return self
        if self._settings[1:] != self._capacities:
            raise InputError(
                "branching_factor and leaf_size cannot change between batches. Call fit instead."
            )
        with self._applying(X) as job:
            summary, nearest = self._take_in(job.rows, self.summary_)
            self._finish(summary, job, nearest)
        return self

    def _take_in(self, rows: Rows, earlier: TreeSummary | None) -> tuple[TreeSummary, Array]:
        """The summary with these rows too, and each one's nearest centre."""
        from gpudm.cluster.hierarchical._cf_tree import FeatureTree

        threshold, branching, leaf_size = self._settings
        if earlier is None:
            tree = FeatureTree.empty(rows.shape[1], max(branching, leaf_size))
            origin, unit = rows.bounds.for_sums().origin, rows.bounds.unit
        else:
            tree, origin, unit = FeatureTree(*earlier.arrays), earlier.origin, earlier.unit
        for _, block in rows:
            tree = tree.with_rows((to_host(block) - origin) / unit, threshold / unit, branching, leaf_size)
        means, counts = tree.subclusters()
        summary = TreeSummary(tuple(tree), origin, unit, means * unit + origin, counts)
        return summary, to_host(nearest_point(rows, summary.centres))

    def _finish(self, summary: TreeSummary, job: Job, nearest: Array, tree: MergeTree | None = None) -> None:
        self._home: Placement = job.home
        self._label_subclusters(summary, job.rows.place, tree)
        self.summary_: TreeSummary = summary
        self._nearest: Array = nearest
        self._capacities: tuple[int, int] = self._settings[1:]
        self._n_features_out = len(summary.centres)
        self.subcluster_centers_ = job.answer(summary.centres)
        self.labels_ = job.answer(to_host(self.subcluster_labels_)[nearest])

    def _label_subclusters(
        self, summary: TreeSummary, place: Placement, tree: MergeTree | None = None
    ) -> None:
        count = len(summary.centres)
        labels = np.arange(count)
        if isinstance(self.n_clusters, int | np.integer):
            tree = tree or _ward_tree(summary, place)
            labels = tree.cut(min(int(self.n_clusters), count))
            if count < self.n_clusters:
                message = f"Only {count} of {self.n_clusters} clusters exist, one for each subcluster."
                warnings.warn(f"{message} Lower threshold.", GpudmWarning, stacklevel=4)
        elif self.n_clusters is not None:
            last_step = build(self.n_clusters, "cluster", self.random_state)
            centres = (
                place.put(summary.centres) if isinstance(last_step, Estimator) else summary.centres.copy()
            )
            try:
                labels = to_host(last_step.fit_predict(centres))
            except InputError as error:
                raise InputError(
                    f"The last step's rows are {count} subclusters; a lower threshold gives more. {error}"
                ) from None
        self.tree_, self.subcluster_labels_ = tree, self._home.put(labels.astype(np.int32))

    def predict(self, X: Any) -> Array:
        with self._applying(X) as job:
            labels = job.rows.place.put(self.subcluster_labels_)
            return job.answer(gather(labels, nearest_point(job.rows, self.summary_.centres)))

    def transform(self, X: Any) -> Array:
        """(n, m) distances to the subclusters' centres."""
        with self._applying(X) as job:
            rows, centres, _, unit = in_safe_units(job.rows, self.summary_.centres)
            return job.answer(rows.collect(lambda _, block: direct_distances(block, centres, 2) * unit))

    def findings(self) -> Findings:
        if self.tree_ is None:
            return {}
        merges = self.tree_.table(to_host(self.subcluster_labels_))
        return {
            "merges": {"subcluster" if name == "row" else name: column for name, column in merges.items()}
        }


def _ward_tree(summary: TreeSummary, place: Placement) -> MergeTree:
    """Every centre weighs the same, as in scikit-learn; the tree's sizes still count rows."""
    from gpudm.cluster.hierarchical._linkage import ward_tree

    tree = ward_tree(place.put(summary.centres / summary.unit), summary.unit)
    first, second = tree.first_leaf[tree.children.T]
    return MergeTree.of(first, second, tree.heights, summary.counts)
