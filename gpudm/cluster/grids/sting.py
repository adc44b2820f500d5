"""STING."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from annotated_types import Ge, Le
from sklearn.base import ClusterMixin

from gpudm.backend import Array, to_host
from gpudm.cluster.grids._grid import Grid, cell_keys, column_names, connect_faces, locate
from gpudm.core import Estimator, Findings, register, saved
from gpudm.core.labels import NOISE
from gpudm.core.parameters import Count
from gpudm.errors import GpudmWarning, InputError


@saved("sting_cells")
class LevelCells(NamedTuple):
    """The cells of one level that hold rows, sorted by position. All but `count` are (cells, d)."""

    position: Array
    count: Array
    mean: Array
    variance: Array  # of the population
    minimum: Array
    maximum: Array


def _merge(parts: LevelCells, position: Array) -> tuple[LevelCells, Array]:
    """The cells at these positions of the parts, from the parts' statistics alone; and each part's cell."""
    keys = cell_keys(position)
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
    is_first = np.diff(keys[order], prepend=-1) > 0
    starts, sorted_cell = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    sizes, means = parts.count[order], parts.mean.take(order, axis=0)
    count = np.add.reduceat(sizes, starts)
    share = (sizes / count[sorted_cell])[:, None]
    mean = np.add.reduceat(share * means, starts)
    with np.errstate(over="ignore"):
        squares = parts.variance[order] + (means - mean.take(sorted_cell, axis=0)) ** 2
    extremes = (
        end.reduceat(means if values is parts.mean else values[order], starts)
        for end, values in ((np.minimum, parts.minimum), (np.maximum, parts.maximum))
    )
    cell_of_part = np.empty_like(order)
    cell_of_part[order] = sorted_cell
    variance = np.add.reduceat(share * squares, starts)
    return LevelCells(position[order[starts]], count, mean, variance, *extremes), cell_of_part


@register("sting")
@saved(grid="_grid", leaf_labels="_leaf_labels")
@dataclass(eq=False, repr=False, kw_only=True)
class STING(ClusterMixin, Estimator):
    """Clusters as connected dense cells of a hierarchy of grids. For tables of few columns.

    Parameters
    ----------
    n_levels : int, default=5
        Level 1 is one cell and each level halves every column, so 5 gives 16 intervals.
    start_level : int, default=1
        Where the descent begins. It changes the work, never the clusters.
    min_count : int, default=5
        Rows that make a cell dense. This replaces the paper's confidence test.
    region : list of [low, high], optional
        One pair for each column, in its units before a run standardises it. Only cells
        that touch this box are examined.

    Attributes
    ----------
    labels_ : (n,) int64 array
        -1 outside the dense cells of the last level.
    levels_ : list of Cells
        From level 1 down, each cell's position, count, mean, variance, minimum and maximum.

    References
    ----------
    .. [1] Wang, Yang, Muntz. "STING: A Statistical Information Grid Approach to Spatial Data Mining."
       VLDB 1997.
    """

    task = "cluster"

    n_levels: Annotated[int, Ge(1), Le(24)] = 5
    start_level: Count = 1
    min_count: Count = 5
    region: np.ndarray | list[list[float]] | list[tuple[float, float]] | None = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.start_level > self.n_levels:
            raise InputError(
                f"start_level is {self.start_level}, past the last level. Set it to at most {self.n_levels}."
            )

    def check_shape(self, n_rows: int, n_features: int) -> None:
        if self.region is None:
            return
        if len(self.region) != n_features or not all(
            np.shape(pair) == (2,) and pair[0] <= pair[1] for pair in self.region
        ):
            raise InputError(
                f"region is {self.region!s:.80}. Give [low, high] for each of the {n_features} columns."
            )

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        cells = sum(min(n_rows, 2 ** min(level * n_features, 62)) for level in range(self.n_levels))
        return (36 * cells + 40 * n_rows) * n_features

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting(X) as job:
            self._grid = Grid.over(job.rows, 2 ** (self.n_levels - 1), self)
            values = self._grid.shift + self._grid.scale * to_host(job.rows.whole())
            position = self._grid.intervals(job.rows)
            each_row = LevelCells(
                position, np.ones(len(values), np.int64), values, np.zeros((len(values), 1)), values, values
            )
            leaves, leaf_of_row = _merge(each_row, position)
            self.levels_, parents = [leaves], list[Array]()
            while len(self.levels_) < self.n_levels:
                above, parent = _merge(self.levels_[0], self.levels_[0].position // 2)
                self.levels_, parents = [above, *self.levels_], [parent, *parents]

            relevant = self._passes(
                self.start_level, np.arange(len(self.levels_[self.start_level - 1].count))
            )
            for level in range(self.start_level + 1, self.n_levels + 1):
                relevant = self._passes(level, np.flatnonzero(np.isin(parents[level - 2], relevant)))
            self._leaf_labels = np.full(len(leaves.count), NOISE)
            self._leaf_labels[relevant] = connect_faces(leaves.position[relevant])
            self.labels_ = job.answer(self._leaf_labels[leaf_of_row])
        if not len(relevant):
            message = f"No cell{'' if self.region is None else ' in the region'} holds {self.min_count} rows"
            remedy = "Lower n_levels or min_count, or use fewer columns."
            warnings.warn(f"{message}, so all are noise. {remedy}", GpudmWarning, stacklevel=2)
        return self

    def _passes(self, level: int, chosen: Array) -> Array:
        """Those of a level's chosen cells that are dense and touch the region."""
        cells = self.levels_[level - 1]
        chosen = chosen[cells.count[chosen] >= self.min_count]
        if self.region is None:
            return chosen
        (low, high), side = np.array(self.region, np.float64).T, 2 ** (self.n_levels - level)
        begins, ends = (
            self._grid.edge(np.arange(len(low)), (cells.position[chosen] + end) * side) for end in (0, 1)
        )
        return chosen[np.all((begins <= high) & (ends >= low), axis=1)]

    def predict(self, X: Any) -> Array:
        """The cluster of each row's cell; -1 in a sparse cell or beyond the grid."""
        with self._applying(X) as job:
            leaves = locate(self.levels_[-1].position, self._grid.intervals(job.rows))
            return job.answer(np.append(self._leaf_labels, NOISE)[leaves])

    def findings(self) -> Findings:
        leaves, dense = self.levels_[-1], self._leaf_labels != NOISE
        statistics = {
            f"{name} {statistic}": getattr(leaves, statistic)[dense, column]
            for column, name in enumerate(column_names(self))
            for statistic in LevelCells._fields[2:]
        }
        return {
            "dense_cells": {"cluster": self._leaf_labels[dense], "count": leaves.count[dense]} | statistics
        }
