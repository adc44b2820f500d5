"""Cutting a column into bins."""

from abc import ABC
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.ops import as_float64, contiguous, gather
from gpudm.cluster.centroids.kmeans import KMeans
from gpudm.core import Rows
from gpudm.preprocessing._groups import without_missing
from gpudm.preprocessing.base import Step, map_columns, to_device_of

BinCount = Annotated[int, Ge(2), Le(1_000_000)]

_MOST_COMPARED_EDGES = 24  # so few are compared in less time than a search's wrong guesses take


@dataclass(eq=False, repr=False, kw_only=True)
class BinStep(Step, ABC):
    """Missing values stay missing.

    Parameters
    ----------
    strategy : 'quantile', 'uniform' or 'kmeans', default='quantile'
        Bins of equal counts, of equal widths, or around the centres of k-means.
    n_bins : int
        The most bins in a column. Edges that coincide leave fewer.

    Attributes
    ----------
    bin_edges_ : list of NumPy arrays
        Each column's edges. A bin holds its lower edge, and the last one its upper edge too.
    """

    allows_missing = True

    n_bins: BinCount
    strategy: Literal["quantile", "uniform", "kmeans"] = "quantile"

    def _fit(self, rows: Rows, y: Any) -> None:
        if self.strategy == "uniform" and not np.isnan(rows.bounds.low).any():
            edges = list(np.linspace(rows.bounds.low, rows.bounds.high, self.n_bins + 1).T)
        else:
            edges = map_columns(self._edges, rows)
        # Equal values can make edges coincide. A constant column keeps one bin.
        self.bin_edges_ = [np.unique(one) if one[0] < one[-1] else one[:2] for one in edges]

    def _edges(self, cells: Array) -> Array:
        if not (cells := without_missing(cells)).shape[0]:
            return np.zeros(2)
        ways = {"quantile": self._by_quantiles, "uniform": self._by_width, "kmeans": self._by_kmeans}
        return ways[self.strategy](cells)

    def _by_width(self, cells: Array) -> Array:
        xp = namespace(cells)
        return np.linspace(float(xp.min(cells)), float(xp.max(cells)), self.n_bins + 1)

    def _by_quantiles(self, cells: Array) -> Array:
        """Midway between two values where a share ends exactly between them, found in whole numbers."""
        n, shares = cells.shape[0], np.arange(self.n_bins + 1)
        ranks = np.clip([(shares * n - 1) // self.n_bins, shares * n // self.n_bins], 0, n - 1)
        xp = namespace(cells)
        ordered = xp.sort(cells, stable=False)
        edges = np.sum(to_host(as_float64(gather(ordered, placement_of(cells).put(ranks)))) / 2, axis=0)
        if len(np.unique(edges)) == 2:  # one value holds nearly all rows, and one bin would hide the others
            crowded, low, high = float(ordered[n // 2]), edges[0], edges[-1]
            edge = crowded if crowded == high else float(xp.min(cells[cells > crowded]))
            below = float(xp.max(cells[cells < edge]))
            return np.array([low, below / 2 + edge / 2, high])
        return edges

    def _by_kmeans(self, cells: Array) -> Array:
        xp, even = namespace(cells), self._by_width(cells)
        centres = to_host(as_float64(xp.unique_values(cells)))
        if len(centres) > self.n_bins:
            start = (even[1:] + even[:-1])[:, None] / 2
            centres = to_host(KMeans(self.n_bins, init=start).fit(cells[:, None]).cluster_centers_)[:, 0]
        centres = np.sort(centres)
        return np.r_[even[0], (centres[1:] + centres[:-1]) / 2, even[-1]]

    def _bins_of(self, cells: Array, column: int) -> Array:
        """A missing value gets any bin."""
        xp, inner = namespace(cells), to_device_of(self.bin_edges_[column][1:-1], cells)
        cells = contiguous(as_float64(cells))
        if inner.shape[0] > _MOST_COMPARED_EDGES:
            return xp.searchsorted(inner, cells, side="right")
        return xp.astype(xp.sum(xp.astype(inner[:, None] <= cells, xp.int8), axis=0, dtype=xp.int8), xp.int64)
