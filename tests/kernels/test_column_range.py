import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpudm.core.rows import ArrayRows, SparseRows
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import use_body


@pytest.mark.parametrize(("n", "d", "dtype"), [(800_001, 3, np.float32), (1601, 1400, np.float64)])
def test_a_large_tables_frame_is_the_plain_one(engine, n, d, dtype):
    table = np.random.default_rng(0).random((n, d), dtype)
    table[-1, 0], table[n // 2, 1], table[0, 2] = -np.inf, np.nan, 9
    bounds = ArrayRows(engine.put(table)).bounds
    assert_array_equal(bounds.low, table.min(axis=0))
    assert_array_equal(bounds.high, table.max(axis=0))
    assert_array_equal(bounds.origin, ColumnBounds.of(table).origin)


@pytest.mark.parametrize("body", ["portable", "cpu"])
def test_a_sparse_frame_counts_the_zeros_and_shifts_full_columns_only(body):
    table = np.array([[5.0, 0, 0, -2], [7, 3, 0, -1], [6, 4, 0, 0]])
    with use_body(body):
        bounds = SparseRows(sparse.csr_array(table)).bounds
    assert_array_equal([bounds.origin, bounds.low, bounds.high], [[6, 0, 0, 0], [5, 0, 0, -2], [7, 4, 0, 0]])
