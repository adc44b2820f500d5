import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.kernels.column_moments import class_moments, column_moments


@pytest.mark.parametrize("shape", [(1, 1), (1001, 3), (70, 300)])
def test_power_sums_skip_missing_values(engine, shape):
    rng = np.random.default_rng(0)
    table = np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape)).astype(np.float32)
    origin, unit = rng.uniform(1, 2, (2, shape[1]))
    z = (table - origin) / unit
    found = column_moments(*map(engine.put, (table, origin, unit)))
    assert_allclose(to_host(found), [np.nansum(power, axis=0) for power in (z * 0 + 1, z, z * z)], rtol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_class_moments_of_far_classes(engine, weighted):
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(3, size=500), rng.random(500) if weighted else np.ones(500)
    table = rng.normal(size=(500, 4)) + 1e6 * codes[:, None]
    given = map(engine.put, (table, np.full(4, 5.0), np.full(4, 2.0), weights if weighted else None, codes))
    weight, means, squares = map(to_host, class_moments(*given, 4))
    for code in range(3):
        z, own = (table[codes == code] - 5) / 2, weights[codes == code]
        assert_allclose(weight[:, code], own.sum())
        assert_allclose(means[:, code], np.average(z, 0, own), rtol=1e-12)
        assert_allclose(squares[:, code], own @ (z - np.average(z, 0, own)) ** 2, rtol=1e-9)
    assert not np.any([weight[:, 3], means[:, 3], squares[:, 3]])
