"""Angle-based outlier detection."""

import warnings
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gpudm.backend import Array, namespace
from gpudm.backend.blas import single_threaded_blas
from gpudm.core import Rows, register, saved
from gpudm.core.parameters import Count
from gpudm.core.sharing import Need
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.neighbor_pairs import NO_PAIR, angle_variances
from gpudm.neighbors import NeighborGraph, Neighbors
from gpudm.neighbors.index import NeighborIndex
from gpudm.outlier.base import Detector
from gpudm.outlier.neighbors._angle_moments import variances_over_all
from gpudm.outlier.neighbors._base import DistinctNeighborDetector
from gpudm.proximity import DistanceName

# The score goes as distance⁻⁴, so beyond this spread, or under its inverse, it leaves float64.
_WIDEST_SPREAD = 1e70


@register("abod")
@saved(highest_variance="_highest_variance", index="_index", cache="_memo", over_all_rows="_over_all_rows")
@dataclass(eq=False, repr=False)
class ABOD(DistinctNeighborDetector):
    """Minus the variance of a·b / (|a|² |b|²) over pairs of vectors from a row to other rows.

    An outlier sees the others far away and in one direction, so its score is near 0.

    Parameters
    ----------
    method : {'fast', 'default'}, default='fast'
        'fast' pairs the k neighbours. 'default' pairs all rows, in time that grows as the square of
        their number.
    weighted : bool, default=True
        Weigh each pair by 1 / (|a| |b|), as the paper does. PyOD does not.

    Notes
    -----
    Zero vectors are skipped, and a row left without a pair takes the lowest training score. With
    `duplicates='weigh'` two duplicates of one neighbour are a pair too. `metric` picks the neighbours;
    the vectors are Euclidean, between rows of length 1 if it is 'cosine', and chords if a haversine.

    References
    ----------
    .. [1] Kriegel, Schubert, Zimek. "Angle-Based Outlier Detection in High-dimensional Data." KDD 2008.
    """

    highest_score = 0.0

    n_neighbors: Count = 5
    metric: DistanceName = field(default="euclidean", kw_only=True)
    method: Literal["fast", "default"] = field(default="fast", kw_only=True)
    weighted: bool = field(default=True, kw_only=True)

    def check_shape(self, n_rows: int, n_features: int) -> None:
        if self.method == "fast":
            super().check_shape(n_rows, n_features)
        else:
            Detector.check_shape(self, n_rows, n_features)

    def needs(self) -> list[Need]:
        return super().needs() if self.method == "fast" else []

    def _fit_scores(self, rows: Rows) -> Array:
        spread = 1.0 if self.metric == "cosine" else rows.bounds.spread
        if 0 < spread < 1 / _WIDEST_SPREAD or spread > _WIDEST_SPREAD:
            raise _out_of_range(f"The table spans {spread:.3g}")
        self._over_all_rows = self.method == "default"
        if not self._over_all_rows:
            return super()._fit_scores(rows)
        self._index, self._memo = NeighborIndex(rows, self.metric, self.p), {}
        if self._index.n_nodes < 3:
            raise InputError(
                f"An angle takes 3 distinct rows, but the table has {self._index.n_nodes}. Give more."
            )
        nodes = self._index.nodes
        return self._index.per_row(self._training_scores(self._variances(nodes, nodes, None)))

    def _score_nodes(self, graph: NeighborGraph) -> Array:
        return self._training_scores(self._variances(graph.nodes, graph.nodes, graph.indices))

    def _new_scores(self, rows: Rows) -> Array:
        if not self._over_all_rows:
            return super()._new_scores(rows)
        return rows.collect(lambda _, block: self._score_new(None, block))

    def _score_new(self, neighbors: Neighbors | None, block: Array) -> Array:
        indices = None if neighbors is None else neighbors.indices
        return self._scores(self._variances(*self._index.embed_with_nodes(block), indices))

    def _variances(self, queries: Array, nodes: Array, indices: Array | None) -> Array:
        with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
            if indices is None:
                variances = variances_over_all(queries, nodes, self._counts(), self.weighted)
            else:
                multiplicity = self._counts() if self._weighs_duplicates else None
                variances = angle_variances(queries, nodes, indices, multiplicity, self.weighted)
        xp = namespace(variances)
        if not bool(xp.all(xp.isfinite(variances))):
            raise _out_of_range("Some rows lie extremely close together or far apart")
        return variances

    def _training_scores(self, variances: Array) -> Array:
        self._highest_variance = max(float(namespace(variances).max(variances)), 0.0)
        if not self._over_all_rows and self._k < 3:
            message = f"n_neighbors is {self._k}, which leaves one angle at most. Set it to 3 or more."
            warnings.warn(message, GpudmWarning, stacklevel=2)
        return self._scores(variances)

    def _scores(self, variances: Array) -> Array:
        return 0 - namespace(variances).where(variances == NO_PAIR, self._highest_variance, variances)


def _out_of_range(cause: str) -> InputError:
    return InputError(
        f"{cause}, and ABOD's score, which goes as distance⁻⁴, leaves float64. Rescale or round the columns."
    )
