"""DBSCAN."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

from sklearn.base import ClusterMixin

from gpudm.backend import Array, to_host
from gpudm.backend.ops import arange, gather, scatter
from gpudm.core import Rows, register, saved
from gpudm.core.inputs import as_weights
from gpudm.core.labels import NOISE
from gpudm.core.parameters import Count, NonNegative
from gpudm.core.sharing import Need, announced, shared
from gpudm.kernels.distinct_rows import distinct_rows
from gpudm.neighbors.radius import RadiusSearch
from gpudm.proximity import ProximityEstimator, Space


class _Survey(NamedTuple):
    space: Space
    search: RadiusSearch
    radii: list[float]
    counts: Array  # (n, radii), cut off at the largest min_samples


@register("dbscan")
@saved(core_labels="_core_labels", cores="_cores", radius="_radius")
@dataclass(eq=False, repr=False)
class DBSCAN(ClusterMixin, ProximityEstimator):
    """Clusters of any shape, as chains of dense rows; the rest is noise (-1). Memory is linear in n.

    Parameters
    ----------
    eps : float, default=0.5
        The radius, inclusive.
    min_samples : int, default=5
        Rows within `eps`, itself included, that make a row a core row.
    metric : str, default='euclidean'
        Any distance of `gpudm.proximity`, or 'precomputed'.

    Attributes
    ----------
    labels_ : (n,) int64 array
        Clusters are numbered in the order of their first core rows.
    core_sample_indices_ : int64 array
        The row numbers of the core rows.

    Notes
    -----
    A border row, and a new row in `predict`, joins its nearest core row within `eps`. scikit-learn
    gives a border row to the first cluster that finds it.

    References
    ----------
    .. [1] Ester, Kriegel, Sander, Xu. "A Density-Based Algorithm for Discovering Clusters in Large
       Spatial Databases with Noise." KDD 1996.
    """

    task = "cluster"
    takes_distance_graph = True

    eps: NonNegative = 0.5
    _: KW_ONLY
    min_samples: Count = 5

    def needs(self) -> list[Need]:
        return [Need("radius search", (self.metric, self.p), self.min_samples, self.eps)]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        with self._fitting(X) as job:
            xp = job.rows.place.xp
            space, search, radii, counts = self._survey(job.rows, as_weights(sample_weight, job.rows))
            counts = counts[:, radii.index(self.eps)]
            is_core = counts >= self.min_samples
            cores = xp.nonzero(is_core)[0]
            labels = xp.full_like(arange(space.n, cores), NOISE)
            if cores.shape[0]:
                roots = search.components(space.points, self.eps, is_core)
                starts_cluster = xp.astype(is_core & (roots == arange(space.n, roots)), xp.int64)
                labels = xp.where(is_core, gather(xp.cumulative_sum(starts_cluster) - 1, roots), NOISE)
                # A row that counted only itself has no core row near it.
                others = xp.nonzero(~is_core & (counts > 1) if sample_weight is None else ~is_core)[0]
                if others.shape[0]:
                    nearest = search.nearest_member(space.take(others), self.eps, is_core)
                    labels = scatter(labels, others, _labels_of(nearest, labels, xp))
            self.labels_, self.core_sample_indices_ = job.answer(labels), job.answer(cores)
            self._cores, self._core_labels = space.references(cores), to_host(gather(labels, cores))
            self._radius = float(self.eps)
        return self

    def _survey(self, rows: Rows, weights: Array | None) -> _Survey:
        """One pass counts for every trial of a sweep over eps and min_samples."""
        (need,) = self.needs()

        def count(enough: int) -> _Survey:
            radii: list[Any] = list(announced(need)) if weights is None else [self.eps]
            space = self._space(rows)
            search = RadiusSearch.of(space)
            return _Survey(space, search, radii, search.counts(space.points, radii, weights, enough))

        survey = shared(need, rows, count) if weights is None else None
        return survey if survey and self.eps in survey.radii else count(self.min_samples)

    def predict(self, X: Any) -> Array:
        """The cluster of each row's nearest core row within `eps`, else -1."""
        with self._applying(X) as job:
            place, metric = job.rows.place, self._cores.metric
            xp, cores, labels = place.xp, place.put(self._cores.points), place.put(self._core_labels)
            if not labels.shape[0]:
                return job.answer(xp.full(job.rows.shape[0], NOISE, dtype=xp.int64, device=labels.device))
            if metric.distance:  # every duplicate of the nearest would be measured
                distinct = distinct_rows(cores).first_rows
                cores, labels = gather(cores, distinct), gather(labels, distinct)
            search, everyone = RadiusSearch(metric, cores), labels >= 0
            nearest = job.rows.collect(
                lambda _, block: search.nearest_member(metric.embed(block), self._radius, everyone)
            )
            return job.answer(_labels_of(nearest, labels, xp))


def _labels_of(nearest: Array, labels: Array, xp: Any) -> Array:
    return xp.where(nearest >= 0, gather(labels, xp.clip(nearest, min=0)), NOISE)
