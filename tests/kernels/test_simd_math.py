import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm.kernels._numba.simd import lanes, load, store
from gpudm.kernels._numba.simd_math import exp, log, log1p


@numba.njit
def all_three(values):
    results = np.empty((3, len(values)), values.dtype)
    for at in range(0, len(values), lanes(values)):
        store(results, at, exp(load(values, at)))
        store(results, len(values) + at, log(load(values, at)))
        store(results, 2 * len(values) + at, log1p(load(values, at)))
    return results


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_they_match_numpy_over_the_whole_range(dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    reach = np.log(limits.max)
    edges = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, limits.max, limits.min, limits.smallest_subnormal]
    parts = [
        np.resize(edges, 64),
        rng.uniform(-1.2 * reach, 1.2 * reach, 4096),
        rng.uniform(-2, 2, 4096),
        np.exp(rng.uniform(-1.04 * reach, reach, 4096)),
    ]
    values = np.concatenate(parts).astype(dtype)
    for function, ours in zip((np.exp, np.log, np.log1p), all_three(values), strict=True):
        with np.errstate(all="ignore"):
            expected = function(values.astype(np.float64)).astype(dtype)
        assert_allclose(ours, expected, rtol=3 * limits.eps, atol=2 * limits.tiny)
