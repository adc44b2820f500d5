"""Smoothing by bins."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpudm.backend import Array, namespace, to_host
from gpudm.backend.ops import as_float64, gather
from gpudm.core import Rows, register
from gpudm.preprocessing._bins import BinCount, BinStep
from gpudm.preprocessing._groups import without_missing
from gpudm.preprocessing.base import map_columns, to_device_of


@register("bin_smoothing")
@dataclass(eq=False, repr=False, kw_only=True)
class BinSmoother(BinStep):
    """Replace each value by its bin's mean or median, or by the nearer of its least and greatest value.

    Midway, 'boundary' takes the least. A bin without training values stands for its middle, or its edges.

    Parameters
    ----------
    by : 'mean', 'median' or 'boundary', default='mean'
        What replaces a value.

    Attributes
    ----------
    bin_values_ : list of arrays
        For each column, the values that stand for its bins.
    """

    n_bins: BinCount = 10
    by: Literal["mean", "median", "boundary"] = "mean"

    def _fit(self, rows: Rows, y: Any) -> None:
        super()._fit(rows, y)
        self.bin_values_ = []
        for at, edges in enumerate(self.bin_edges_):
            (cells,) = map_columns(without_missing, rows, [at])
            self.bin_values_.append(self._summarise(np.sort(to_host(as_float64(cells))), edges))

    def _summarise(self, ordered: Array, edges: Array) -> Array:
        """(bins, 2): the two values that a bin can stand for, equal unless by boundary."""
        parts = np.split(ordered, np.searchsorted(ordered, edges[1:-1]))
        parts = [part if len(part) else edges[at : at + 2] for at, part in enumerate(parts)]
        if self.by == "boundary":
            return np.array([part[[0, -1]] for part in parts])
        middle = np.mean if self.by == "mean" else np.median
        return np.array([[part[0] + middle(part - part[0])] * 2 for part in parts])

    def _transform(self, tile: Array) -> Array:
        xp, smoothed = namespace(tile), []
        for at, values in enumerate(self.bin_values_):
            cells = as_float64(tile[:, at])
            low, high = xp.unstack(gather(to_device_of(values, tile), self._bins_of(cells, at)), axis=1)
            smoothed.append(xp.where(cells - low <= high - cells, low, high))
        return xp.where(xp.isnan(tile), xp.nan, xp.stack(smoothed, axis=1))
