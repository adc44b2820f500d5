"""Collective outliers: stretches of ordered rows that are unlike every other stretch."""

from dataclasses import dataclass

import numpy as np

from gpudm.backend import Array, namespace, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import arange, gather
from gpudm.core import Rows, register
from gpudm.core.parameters import Count
from gpudm.errors import InputError
from gpudm.neighbors import NeighborGraph
from gpudm.outlier.base import Detector
from gpudm.proximity import DistanceName, Exponent


@register("collective")
@dataclass(eq=False, repr=False, kw_only=True)
class CollectiveOutlier(Detector):
    """For rows in order: each window's distance to its k-th nearest among those that it does not overlap.

    A row takes the highest score of the windows that hold it.

    Parameters
    ----------
    window : int, default=20
        The rows in a window.
    stride : int, default=1
        Rows that it leaves over at the end are scored by the last `window` rows.
    n_neighbors : int, default=5
        Which nearest window gives the score.
    metric : str, default='euclidean'
        The distance between two windows: 'cosine' or a Minkowski distance.
    p : float, default=2
        The exponent of 'minkowski'.

    Attributes
    ----------
    window_scores_ : NumPy array
        The scores of the windows that start at 0, stride, 2 * stride, and so on.
    """

    why_not_new_rows = "a row's score comes from the rows before and after it"

    window: Count = 20
    stride: Count = 1
    n_neighbors: Count = 5
    metric: DistanceName = "euclidean"
    p: Exponent = 2

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.stride > self.window:
            raise InputError(f"stride is {self.stride}, which skips rows. Set it to at most {self.window}.")

    @property
    def _searched(self) -> int:
        """Among so many neighbours, enough do not overlap."""
        return self.n_neighbors + 2 * ((self.window - 1) // self.stride)

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if n_rows < (least := self.window + self._searched * self.stride):
            raise InputError(
                f"For {self.n_neighbors} windows clear of each one, {least} rows are needed, and there are "
                f"{n_rows} (n_samples={n_rows}). Lower window or n_neighbors, or use knn_distance."
            )

    def memory_needed(self, n_rows: int, n_features: int) -> int:
        return n_rows // self.stride * (24 * self.window * n_features + 32 * self._searched)

    def _fit_scores(self, rows: Rows) -> Array:
        from scipy.ndimage import maximum_filter1d

        table, n, xp = rows.whole(), rows.shape[0], rows.place.xp
        starts = arange((n - self.window) // self.stride + 1, table) * self.stride
        windows = xp.reshape(
            gather(table, starts[:, None] + arange(self.window, table)), (starts.shape[0], -1)
        )
        graph = NeighborGraph(windows, self._searched, metric=self.metric, p=self.p)
        self.window_scores_ = to_host(map_tiles(self._kth_clear, *graph.row_neighbors(), starts))
        scores, covered = np.zeros(n), int(starts[-1]) + self.window
        scores[to_host(starts)] = self.window_scores_
        scores = maximum_filter1d(scores, self.window, mode="constant", origin=(self.window - 1) // 2)
        if covered < n:
            last = graph.row_neighbors(xp.reshape(table[n - self.window :, :], (1, -1)))
            scores[covered:] = to_host(self._kth_clear(*last, starts[:1] + (n - self.window)))
        return rows.place.put(scores)

    def _kth_clear(self, distances: Array, indices: Array, starts: Array) -> Array:
        xp = namespace(distances)
        is_clear = abs(indices * self.stride - starts[:, None]) >= self.window
        rank = xp.cumulative_sum(xp.astype(is_clear, xp.int64), axis=1)
        return xp.max(xp.where(is_clear & (rank <= self.n_neighbors), distances, 0.0), axis=1)
