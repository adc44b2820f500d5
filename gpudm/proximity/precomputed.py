"""Distances that the user gives: a full matrix, or a sparse graph in which an absent pair is far."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from gpudm.backend import Array, Placement, namespace
from gpudm.core import Estimator, Rows
from gpudm.core.inputs import as_sparse_rows
from gpudm.core.rows import SparseRows
from gpudm.core.sparse_tables import stays_sparse
from gpudm.errors import InputError

# A matrix may be this far from symmetric, relative to its largest entry: float32 rounding.
ROUNDING = 1e-6


@dataclass(eq=False, repr=False, kw_only=True)
class PrecomputedMixin(Estimator):
    """For a method whose `metric` may be 'precomputed'."""

    takes_distance_graph: ClassVar[bool] = False  # it needs only the near pairs
    reads_lists_alone: ClassVar[bool] = False  # of neighbours, tile by tile, and never the rows behind them

    @property
    def _is_precomputed(self) -> bool:
        return getattr(self, "metric", None) == "precomputed"

    def wants_categories(self) -> bool:
        """Distances must not be scaled by column."""
        return self._is_precomputed

    def _keeps_columns(self, rows: Rows) -> bool:
        """Naming each column of a sparse graph would take longer than the fit."""
        return not (self._is_precomputed and isinstance(rows, SparseRows)) and super()._keeps_columns(rows)

    def check_shape(self, n_rows: int, n_features: int) -> None:
        if self._is_precomputed:
            check_square(n_rows, n_features)

    def _as_rows(self, X: Any, place: Placement) -> Rows:
        if self._is_precomputed and sparse.issparse(X):
            if self.takes_distance_graph:
                return as_sparse_rows(X)
            X = with_every_pair(X, type(self).__name__)
        if self.reads_lists_alone and stays_sparse(X, getattr(self, "metric", None)):
            return as_sparse_rows(X)
        return super()._as_rows(X, place)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._is_precomputed
        return tags


def check_square(n: int, width: int) -> None:
    if n != width:
        raise InputError(
            f"X has {n} rows and {width} columns. With metric 'precomputed' it must be the square matrix of "
            "distances between the rows, and no other column."
        )


def check_not_negative(block: Array) -> None:
    if sparse.issparse(block) and block.data.min(initial=0) < 0:
        rows, columns = (block < 0).nonzero()
    elif not sparse.issparse(block) and bool((xp := namespace(block)).min(block) < 0):
        rows, columns = xp.nonzero(block < 0)
    else:
        return
    if rows.shape[0]:
        row, column = int(rows[0]), int(columns[0])
        raise InputError(
            f"Negative values in data: X holds {float(block[row, column]):g} at row {row}, column "
            f"{column} (counting from 0). With metric 'precomputed' it must hold distances."
        )


def with_every_pair(X: Any, reader: str) -> Any:
    """X, unless it is sparse and leaves a pair out. Only a square one may leave out its diagonal."""
    if not sparse.issparse(X):
        return X
    graph = as_sparse_rows(X).whole()
    is_square = graph.shape[0] == graph.shape[1]
    n_stored = graph.nnz + (graph.shape[0] - int(np.sum(rows_of(graph) == graph.indices))) * is_square
    if n_absent := math.prod(graph.shape) - n_stored:
        raise InputError(
            f"{reader} needs the distance of every pair, and the sparse X leaves out {n_absent:,} of "
            f"{math.prod(graph.shape):,}. Give a dense matrix, or use a method that needs only the near "
            "pairs, such as DBSCAN, OPTICS or LOF."
        )
    return graph


def rows_of(graph: Any) -> Array:
    """The row of each stored entry of a CSR array."""
    return np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))


def graph_of(rows: Array, columns: Array, distances: Array, shape: tuple[int, int]) -> Any:
    """A CSR array that keeps zeros, and the shortest distance of a pair that comes twice."""
    pairs = rows.astype(np.int64) * shape[1] + columns
    order = np.argsort(pairs, kind="stable")
    firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    shortest = np.minimum.reduceat(distances[order], firsts) if len(firsts) else distances
    return sparse.csr_array((shortest, np.divmod(pairs[order[firsts]], shape[1])), shape)


def checked_graph(given: Any) -> Any:
    """Symmetric, with zeros stored on the diagonal. A pair need be given only one way round."""
    from gpudm.proximity._both_ways import both_ways  # Numba is slow to import

    check_square(*given.shape)
    slack = ROUNDING * given.data.max(initial=0)
    if (diagonal := given.diagonal()).max() > slack:
        raise diagonal_error(int(diagonal.argmax()), diagonal.max())
    merged = both_ways(given, slack)
    if isinstance(merged, tuple):
        raise asymmetry_error(given, *merged)
    return merged


def diagonal_error(row: int, value: float) -> InputError:
    return InputError(
        f"X holds {value:g} at row {row}, column {row}, where 0 belongs. "
        "With metric 'precomputed' give distances, not similarities."
    )


def asymmetry_error(matrix: Array, row: int, column: int) -> InputError:
    return InputError(
        f"X holds {float(matrix[row, column]):g} at row {row}, column {column}, but "
        f"{float(matrix[column, row]):g} the other way round. A precomputed matrix must be symmetric."
    )


def filled(block: Array) -> Array:
    """Dense distances, infinite where a sparse block has none."""
    if not sparse.issparse(block):
        return block
    dense = np.full(block.shape, math.inf)
    dense[rows_of(block), block.indices] = block.data
    return dense
