"""Sparse tables, which stay on the host."""

from typing import Any

import numpy as np
from scipy import sparse

from gpudm.backend import Array

MOST_SPARSE_COLUMNS = 1 << 21  # of a file. Each costs a name, and a number in every centre
_NARROW_COLUMNS, _DENSE_SHARE = 1000, 0.1


def is_wide_and_sparse(X: Any) -> bool:
    """Whether a dense copy would be a waste. On any other table the dense kernels are at home."""
    return bool(
        sparse.issparse(X)
        and X.shape[-1] > _NARROW_COLUMNS
        and X.nnz < _DENSE_SHARE * X.shape[0] * X.shape[-1]
    )


def stays_sparse(X: Any, metric: object) -> bool:
    """Whether distances between these rows are taken without a dense copy."""
    return metric in ("euclidean", "cosine") and is_wide_and_sparse(X)


def densified(rows: Array) -> Array:
    """For a few rows."""
    return rows.toarray() if sparse.issparse(rows) else rows


def with_values(table: Array, values: Array) -> Array:
    """A CSR table of the same cells."""
    return sparse.csr_array((values, table.indices.copy(), table.indptr.copy()), shape=table.shape)


def unit_rows(table: Array, norm: str = "l2") -> Array:
    """Dividing by the largest value first keeps squares in range, and makes multiples of a row equal."""
    counts = np.diff(table.indptr)
    starts, counts = table.indptr[:-1][counts > 0], counts[counts > 0]
    largest = np.maximum.reduceat(abs(table.data), starts)
    values = table.data / np.repeat(np.where(largest > 0, largest, 1.0), counts)
    if norm != "max":
        power = 1 if norm == "l1" else 2
        lengths = np.add.reduceat(abs(values) ** power, starts) ** (1 / power)
        values /= np.repeat(np.maximum(lengths, 1.0), counts)
    return with_values(table, values)
