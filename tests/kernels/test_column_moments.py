import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.kernels.column_moments import column_moments


@pytest.mark.parametrize("shape", [(1, 1), (1001, 3), (70, 300)])
def test_power_sums_skip_gaps(engine, shape):
    rng = np.random.default_rng(0)
    table = np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape)).astype(np.float32)
    origin, unit = rng.uniform(1, 2, (2, shape[1]))
    z = (table - origin) / unit
    found = column_moments(*map(engine.put, (table, origin, unit)))
    assert_allclose(to_host(found), [np.nansum(power, axis=0) for power in (z * 0 + 1, z, z * z)], rtol=1e-12)
