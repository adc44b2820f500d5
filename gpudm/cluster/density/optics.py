"""OPTICS."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClusterMixin

from gpudm.backend import to_host
from gpudm.cluster.density._optics_xi import cut_at, find_valleys, label_innermost
from gpudm.cluster.density._reachability import order_rows
from gpudm.core import Findings, register
from gpudm.core.parameters import Count, NonNegative, Proportion, Share
from gpudm.core.sharing import Need, shared
from gpudm.errors import GpudmWarning, InputError
from gpudm.proximity import ProximityEstimator

Size = Count | Share


@register("optics")
@dataclass(eq=False, repr=False, kw_only=True)
class OPTICS(ClusterMixin, ProximityEstimator):
    """Orders rows so that clusters of any density are valleys in their reachability. Memory is linear in n.

    Parameters
    ----------
    min_samples : int or float, default=5
        Rows around a core row, itself included; a float is a share of all rows.
    max_eps : float, optional
        Look no further than this. By default there is no limit.
    cluster_method : {'xi', 'dbscan'}, default='xi'
        'xi' takes the innermost valleys between steep walls; 'dbscan' cuts the plot at `eps`.
    xi : float, default=0.05
        The relative step in reachability that counts as steep.
    eps : float, optional
        Where 'dbscan' cuts; by default at `max_eps`.
    min_cluster_size : int or float, optional
        The fewest rows in a valley; by default `min_samples`.
    predecessor_correction : bool, default=True
        For 'xi', trim from a valley's end the rows that were reached from outside it.
    metric : str, default='euclidean'
        Any distance of `gpudm.proximity`, or 'precomputed'.

    Attributes
    ----------
    labels_ : (n,) int64 array
        Each training row's cluster, or -1 for noise.
    ordering_, predecessor_ : (n,) int64 arrays
        The rows in the order of their visit, and the row from which each was reached, or -1.
    reachability_, core_distances_ : (n,) float64 arrays
        By row, and infinite beyond `max_eps`.
    cluster_hierarchy_ : (valleys, 2) int64 array
        For 'xi', each valley's first and last place in the ordering, inner ones first.

    References
    ----------
    .. [1] Ankerst, Breunig, Kriegel, Sander. "OPTICS: Ordering Points to Identify the Clustering
       Structure." SIGMOD 1999.
    """

    task = "cluster"
    takes_distance_graph = True

    min_samples: Size = 5
    max_eps: NonNegative | None = None
    cluster_method: Literal["xi", "dbscan"] = "xi"
    xi: Proportion = 0.05
    eps: NonNegative | None = None
    min_cluster_size: Size | None = None
    predecessor_correction: bool = True

    @property
    def _limit(self) -> float:
        return math.inf if self.max_eps is None else self.max_eps

    @property
    def _level(self) -> float:
        return self._limit if self.eps is None else self.eps

    def check_parameters(self) -> None:
        # scikit-learn's way to say no limit passes here. A run records parameters as JSON, so it takes null.
        unlimited = isinstance(self.max_eps, float) and self.max_eps == math.inf
        ProximityEstimator.check_parameters(replace(self, max_eps=None) if unlimited else self)
        if self.cluster_method == "xi":
            if self.eps is not None:
                raise InputError(
                    f"eps is {self.eps}, which cluster_method 'xi' does not read. Set cluster_method to "
                    "'dbscan' to cut there, or limit the search with max_eps."
                )
        elif self._level == math.inf:
            raise InputError("cluster_method 'dbscan' needs a level to cut at. Set eps.")
        elif self._level > self._limit:
            raise InputError(
                f"eps is {self.eps}, beyond max_eps of {self.max_eps}. Lower it, or raise max_eps."
            )

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        for name in ("min_samples", "min_cluster_size"):
            if (size := getattr(self, name)) and _in_rows(size, n_rows) > n_rows:
                raise InputError(
                    f"{name} is {size}, but there are only {n_rows} rows (n_samples={n_rows}). Lower it."
                )

    def needs(self) -> list[Need]:
        return [Need("OPTICS ordering", (self.metric, self.p, self.min_samples, self._limit))]

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            n = job.rows.shape[0]
            min_samples = _in_rows(self.min_samples, n)
            ordering = shared(
                self.needs()[0],
                job.rows,
                lambda _: order_rows(self._space(job.rows), min_samples, self._limit),
            )
            self.__dict__.pop("cluster_hierarchy_", None)
            if self.cluster_method == "xi":
                least = _in_rows(self.min_cluster_size or min_samples, n)
                valleys = find_valleys(ordering, self.xi, min_samples, least, self.predecessor_correction)
                labels, self.cluster_hierarchy_ = (
                    label_innermost(ordering.order, valleys),
                    job.answer(valleys),
                )
            else:
                labels = cut_at(ordering, self._level)
            self.labels_ = job.answer(labels)
            self.ordering_, self.core_distances_, self.reachability_, self.predecessor_ = (
                job.answer(part.copy()) for part in ordering
            )
        if not np.isfinite(ordering.core).any():
            message = f"No row has {min_samples} rows within max_eps of {self.max_eps}, so all are noise."
            warnings.warn(f"{message} Raise max_eps.", GpudmWarning, stacklevel=2)
        return self

    def findings(self) -> Findings:
        order = to_host(self.ordering_)
        by_row = {
            "reachability": self.reachability_,
            "core_distance": self.core_distances_,
            "cluster": self.labels_,
        }
        return {
            "reachability": {"row": order} | {name: to_host(part)[order] for name, part in by_row.items()}
        }


def _in_rows(size: float, n_rows: int) -> int:
    return int(size) if isinstance(size, int | np.integer) else max(2, int(size * n_rows))
