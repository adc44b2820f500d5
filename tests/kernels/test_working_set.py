import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from gpudm.backend import to_host
from gpudm.kernels.working_set import portable, solve_working_set


def problems(dtype):
    """Two of 64 rows; the second has 24 of padding, and two equal rows of opposite signs."""
    rng = np.random.default_rng(0)
    signs = np.tile([1.0, -1.0], (2, 32))
    points = rng.normal(size=(2, 64, 2)) + signs[:, :, None]
    points[1, 1], signs[1, 40:] = points[1, 0], 0
    state = np.stack([0 * signs, signs, np.minimum(signs, 0), np.maximum(signs, 0)])
    return np.stack([rbf_kernel(table, gamma=0.3) for table in points]).astype(dtype), state


def solve(engine, block, state, *settings):
    return map(to_host, solve_working_set(engine.body, engine.put(block), engine.put(state), *settings))


def gaps(moved, state):
    rising, falling = moved[0] < state[3], moved[0] > state[2]
    return np.where(rising, moved[1], -np.inf).max(axis=1) - np.where(falling, moved[1], np.inf).min(axis=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_reaches_libsvms_optimum(kernel_engine, dtype):
    block, state = problems(dtype)
    moved, report = solve(kernel_engine, block, state, 1e-3, 0.0, 1000)
    assert_array_equal(report[0], 2)
    assert np.all(gaps(moved, state) < 1e-3)
    assert np.all((state[2] <= moved[0]) & (moved[0] <= state[3]))
    for matrix, signs, beta, residuals in zip(block.astype(float), state[1], *moved, strict=True):
        assert beta.sum() == pytest.approx(0, abs=1e-12)
        assert_allclose(residuals, signs - beta @ matrix, atol=1e-12)
        real = np.flatnonzero(signs)
        oracle = SVC(kernel="precomputed", tol=1e-8).fit(matrix[np.ix_(real, real)], signs[real])
        best = np.zeros(64)
        best[oracle.support_] = oracle.dual_coef_[0]
        ours, theirs = (b @ (signs - matrix @ b / 2) for b in (beta, best))
        assert ours == pytest.approx(theirs, rel=1e-5)


def test_it_stops_at_the_limit_or_the_reduction_and_leaves_its_input_alone(kernel_engine):
    block, state = problems(np.float64)
    assert_array_equal(list(solve(kernel_engine, block, state, 1e-3, 0.0, 3))[1][1], 3)
    moved, _ = solve(kernel_engine, block, state, 1e-3, 0.25, 1000)
    assert np.all((gaps(moved, state) > 0.01) & (gaps(moved, state) < 0.5))
    assert not state[0].any()


def test_a_problem_with_one_class_takes_no_step(kernel_engine):
    block, state = problems(np.float64)
    state[2, 1] = 0
    moved, report = solve(kernel_engine, block, state, 1e-3, 0.0, 2)
    assert_array_equal(report[1], [2, 0])
    assert_array_equal(moved[:, 1], state[:2, 1])


def test_a_large_batch_takes_the_same_steps_on_its_device(engine, monkeypatch):
    block, state = problems(np.float64)
    expected = list(solve(engine, block, state, 1e-3, 0.0, 1000))
    monkeypatch.setattr(portable, "_MOST_ROWS_ON_HOST", 0)
    for found, wanted in zip(solve(engine, block, state, 1e-3, 0.0, 1000), expected, strict=True):
        assert_array_equal(found, wanted)
