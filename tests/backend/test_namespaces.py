import sys

import array_api_compat.numpy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import to_host
from gpudm.backend.namespaces import namespace_named
from gpudm.backend.ops import smallest

VALUES = np.array([[-2, 0.5, np.nan], [np.inf, 3, 1]], np.float32)
BOUNDS = pytest.mark.parametrize("bounds", [{"min": 0.0}, {"max": 1.0}, {"min": 0.0, "max": 1.0}])


@BOUNDS
def test_clip_keeps_the_dtype_and_nan(engine, bounds):
    found = to_host(engine.place.xp.clip(engine.put(VALUES), **bounds))
    assert_array_equal(found, np.clip(VALUES, **bounds), strict=True)


@BOUNDS
def test_cupys_clip_with_numpy_standing_in(monkeypatch, bounds):
    monkeypatch.setitem(sys.modules, "array_api_compat.cupy", array_api_compat.numpy)
    found = namespace_named.__wrapped__("cupy").clip(VALUES, **bounds)
    assert_array_equal(found, np.clip(VALUES, **bounds), strict=True)


def test_vecdot_broadcasts_and_promotes(engine):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(4, 3, 5)).astype(np.float32), rng.normal(size=(4, 1, 5))
    found = to_host(engine.place.xp.vecdot(engine.put(left), engine.put(right)))
    assert_allclose(found, np.vecdot(left, right), rtol=1e-12, strict=True)


def test_a_count_may_be_a_numpy_integer(engine):
    assert to_host(smallest(engine.put([[3.0, 1.0, 2.0]]), np.int64(1))).tolist() == [[1]]
