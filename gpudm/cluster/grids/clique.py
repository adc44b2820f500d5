"""CLIQUE."""

import warnings
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from annotated_types import Ge, Le, Lt
from sklearn.base import ClusterMixin

from gpudm.backend import HOST, Array
from gpudm.backend.memory import require
from gpudm.backend.threads import spans
from gpudm.cluster.grids._dense_units import ItemRows, dense_units
from gpudm.cluster.grids._grid import Grid, column_names, connect_faces
from gpudm.core import Estimator, Findings, register, saved
from gpudm.core.labels import NOISE
from gpudm.core.parameters import Count
from gpudm.errors import GpudmWarning

MOST_LISTED_MEMBERS = 2_000_000
_UNITS_AT_ONCE = 64


class SubspaceCluster(NamedTuple):
    subspace: tuple[int, ...]  # column numbers
    members: Array  # training rows, ascending


@saved("clique_level")
class _Level(NamedTuple):
    """The clusters of one dimension, largest first. Cluster i has units[starts[i] : starts[i + 1]]."""

    units: Array
    starts: Array
    sizes: Array


def _clusters_of(units: Array, counts: Array) -> _Level:
    cluster = connect_faces(units)
    sizes = np.bincount(cluster, counts).astype(np.int64)
    ranked = np.argsort(-sizes, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(cluster)[ranked])])
    return _Level(units[np.argsort(np.argsort(ranked)[cluster], kind="stable")], starts, sizes[ranked])


@register("clique")
@saved(grid="_grid", labels="_labels", levels="_levels", rows="_rows")
@dataclass(eq=False, repr=False, kw_only=True)
class CLIQUE(ClusterMixin, Estimator):
    """Overlapping clusters in subsets of the columns, as connected dense units of a grid.

    Parameters
    ----------
    n_intervals : int, default=10
        Equal intervals in each column.
    tau : float, default=0.02
        A unit is dense if it holds more than this share of the rows.
    max_dim : int, optional
        The most columns in a subspace.

    Attributes
    ----------
    subspace_clusters_ : list of (subspace, members)
        Every cluster of every subspace: those of most columns first, and among them the largest.
    labels_ : (n,) int64 array
        Rows share a label if the first of those clusters to hold them is the same; -1 if none does.

    Notes
    -----
    Subspaces are not pruned by description length. A constant column is in no subspace.

    References
    ----------
    .. [1] Agrawal, Gehrke, Gunopulos, Raghavan. "Automatic Subspace Clustering of High Dimensional Data
       for Data Mining Applications." SIGMOD 1998.
    """

    task = "cluster"

    n_intervals: Annotated[int, Ge(1), Le(10_000)] = 10
    tau: Annotated[float, Ge(0), Lt(1)] = 0.02
    max_dim: Count | None = None

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        dense = min(self.n_intervals, int(1 / self.tau)) if self.tau > 1e-9 else self.n_intervals
        return n_rows * n_features * (64 + dense) // 8

    @property
    def _stride(self) -> int:
        """One spare, so that a column's last item is not next to the next column's first."""
        return self._grid.n_intervals + 1

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            require(
                HOST, self.memory_needed(*job.rows.shape), "CLIQUE's grid", "Lower n_intervals, or raise tau."
            )
            self._grid = Grid.over(job.rows, self.n_intervals, self)
            intervals = self._grid.intervals(job.rows)
            least = int(Fraction(str(self.tau)) * len(intervals)) + 1
            counts = np.stack([np.bincount(column, minlength=self._stride) for column in intervals.T])
            items = np.flatnonzero((counts >= least) & (self._grid.low < self._grid.high)[:, None])
            self._rows = ItemRows.of(intervals, items, self._stride)
            found = list(dense_units(self._rows, self._stride, least, self.max_dim))
            self._levels = [_clusters_of(*level) for level in reversed(found)]
            first = self._first_clusters(self._rows)
            has_rows = (
                np.bincount(first + 1, minlength=1 + sum(len(level.sizes) for level in self._levels))[1:] > 0
            )
            self._labels = np.where(has_rows, np.cumsum(has_rows) - 1, NOISE)
            self.labels_ = job.answer(np.append(self._labels, NOISE)[first])
        if not found:
            message = (
                f"No interval of a column that varies holds over {self.tau:g} of the rows, so all are noise."
            )
            warnings.warn(f"{message} Lower tau or n_intervals.", GpudmWarning, stacklevel=2)
        return self

    def _first_clusters(self, rows: ItemRows, eligible: Array | None = None) -> Array:
        """For each row, the first cluster that holds it, or -1."""
        first, free, offset = np.full(rows.n_rows, NOISE), np.bitwise_or.reduce(rows.bits, axis=0), 0
        for units, starts, sizes in self._levels:
            clusters, offset = offset + np.repeat(np.arange(len(sizes)), np.diff(starts)), offset + len(sizes)
            if eligible is not None:
                units, clusters = units[eligible[clusters]], clusters[eligible[clusters]]
            for start, stop in spans(len(units), _UNITS_AT_ONCE):
                if not free.any():
                    return first
                bits = rows.in_each(units[start:stop]) & free
                for at in np.flatnonzero(bits.any(axis=1)):
                    first[rows.rows(bits[at] & free)] = clusters[start + at]
                    free &= ~bits[at]
        return first

    def predict(self, X: Any) -> Array:
        """The label of the first cluster that has one and holds the row, else -1."""
        with self._applying(X) as job:
            rows = ItemRows.of(self._grid.intervals(job.rows), self._rows.items, self._stride)
            return job.answer(
                np.append(self._labels, NOISE)[self._first_clusters(rows, self._labels != NOISE)]
            )

    def _units_by_cluster(self) -> list[Array]:
        return [units for level in self._levels for units in np.split(level.units, level.starts[1:-1])]

    def _members(self, units: Array) -> Array:
        unions = self._rows.map(lambda bits: np.bitwise_or.reduce(bits, axis=0, keepdims=True), units)
        return self._rows.rows(np.bitwise_or.reduce(unions, axis=0))

    @property
    def subspace_clusters_(self) -> list[SubspaceCluster]:
        """Built on each reading: together the clusters can hold each row thousands of times."""
        listed = sum(int(level.sizes.sum()) for level in self._levels)
        require(HOST, 8 * listed, "The members of all subspace clusters", "Raise tau or lower max_dim.")
        return [
            SubspaceCluster(tuple((units[0] // self._stride).tolist()), self._members(units))
            for units in self._units_by_cluster()
        ]

    def findings(self) -> Findings:
        names, clusters = column_names(self), self._units_by_cluster()
        sizes = np.concatenate([np.empty(0, np.int64), *(level.sizes for level in self._levels)])
        subspaces, boxes = [], []
        for units, starts, _ in self._levels:
            columns, intervals = divmod(units, self._stride)
            columns = columns[starts[:-1]]
            low = self._grid.edge(columns, np.minimum.reduceat(intervals, starts[:-1]))
            high = self._grid.edge(columns, np.maximum.reduceat(intervals, starts[:-1]) + 1)
            for numbers, *ends in zip(columns.tolist(), low.tolist(), high.tolist(), strict=True):
                subspaces.append(", ".join(names[number] for number in numbers))
                boxes.append(", ".join(f"[{begin:.6g}, {end:.6g}]" for begin, end in zip(*ends, strict=True)))
        tables = {
            "subspace_clusters": {
                "subspace_cluster": np.arange(len(clusters)),
                "dimensions": np.array([units.shape[1] for units in clusters], np.int64),
                "subspace": np.array(subspaces, str),
                "size": sizes,
                "units": np.array([len(units) for units in clusters], np.int64),
                "bounds": np.array(boxes, str),
                "label": self._labels,
            }
        }
        if 0 < sizes.sum() <= MOST_LISTED_MEMBERS:
            tables["subspace_members"] = {
                "subspace_cluster": np.repeat(np.arange(len(clusters)), sizes),
                "row": np.concatenate([self._members(units) for units in clusters]),
            }
        return tables
