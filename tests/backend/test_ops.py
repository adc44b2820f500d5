import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudm.backend.ops import shifted


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(5, 3), (3001, 1), (3001, 7), (2100, 300)])
def test_shifted_rows_are_float64_differences_and_leave_the_table_alone(shape, dtype):
    rng = np.random.default_rng(0)
    table, origin = np.asfortranarray(rng.normal(size=shape) + 1e4, dtype), rng.normal(size=shape[1]) + 1e4
    before = table.copy()
    assert_array_equal(shifted(table, origin), before.astype(np.float64) - origin)
    assert_array_equal(table, before)
