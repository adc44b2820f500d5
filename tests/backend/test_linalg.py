import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudm.backend import to_host
from gpudm.backend.linalg import cholesky, invert_lower, solve_triangular


def positive_definite(*stack):
    rows = np.random.default_rng(0).normal(size=(*stack, 9, 5))
    return rows.mT @ rows


@pytest.mark.parametrize("stack", [(), (3,)])
def test_factors_solve_the_system(engine, stack):
    matrices, right = positive_definite(*stack), np.random.default_rng(1).normal(size=(*stack, 5, 2))
    factors = cholesky(engine.put(matrices))
    assert_allclose(to_host(factors), np.linalg.cholesky(matrices), atol=1e-12)
    solved = to_host(solve_triangular(factors, engine.put(right)))
    assert_allclose(solved, np.linalg.solve(np.linalg.cholesky(matrices), right))


def test_inverses_of_factors(engine):
    factors = np.linalg.cholesky(positive_definite(3))
    assert_allclose(to_host(invert_lower(engine.put(factors))), np.linalg.inv(factors), atol=1e-12)


def test_only_the_matrix_that_is_not_positive_definite_gives_nan(engine):
    matrices = positive_definite(3)
    matrices[1, 3, 3] = -1
    factors = to_host(cholesky(engine.put(matrices)))
    assert np.isnan(factors[1]).all()
    assert_allclose(factors[::2], np.linalg.cholesky(matrices[::2]), atol=1e-12)
    assert np.isnan(to_host(cholesky(engine.put(matrices[1])))).all()
