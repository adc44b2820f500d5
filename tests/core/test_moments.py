import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.core import ArrayRows
from gpudm.core.moments import column_ranges, mean_and_scale


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_noise_is_a_constant_column(engine, dtype):
    values = np.array([0.3, -7, 0, 1e30], dtype)
    table = np.stack([values, np.nextafter(values, 2 * values)])
    rows = ArrayRows(engine.put(table))
    for scale in map(to_host, (mean_and_scale(rows)[1], column_ranges(rows))):
        assert scale[:3].tolist() == [1, 1, 1]
        assert np.ptp(table[:, 3]) / scale[3] == pytest.approx(1e-6)


@pytest.mark.parametrize(("dtype", "span"), [(np.float32, 600), (np.float64, 1e-4)])
def test_a_short_stretch_of_epoch_seconds_is_data(engine, dtype, span):
    table = (1.7e9 + np.linspace(0, span, 50)[:, None]).astype(dtype)
    assert_allclose(
        to_host(mean_and_scale(ArrayRows(engine.put(table)))[1]), (table - table[0]).std(), rtol=1e-6
    )
