import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpudm.backend import to_host
from gpudm.backend.memory import memory_limit
from gpudm.backend.threads import use_threads
from gpudm.kernels.dispatch import use_body
from gpudm.kernels.linear_loss import (
    LOGISTIC,
    SQUARED_HINGE,
    Loss,
    Planes,
    linear_hessian,
    linear_loss,
    linear_scores,
    softmax_hessian,
)

ROUNDED_HINGE = Loss(0.7, 1.0)


def problem(n, d, k, dtype, weighted, density=1.0):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    table[:, 0] += 1e5 if dtype == np.float32 else 1.7e9
    table = table.astype(dtype)
    origin = table[0].astype(np.float64) * (table != 0).all(axis=0)
    planes = Planes(origin, rng.normal(size=(k, d + 1)) / np.sqrt(d))
    return table, planes, rng.integers(max(k, 2), size=n), rng.integers(3, size=n) / 2 if weighted else None


def by_autograd(table, planes, codes, weights, loss, scale):
    """Scores, the gradient and sum, and the Hessian by the scaled columns' coefficients."""
    design = torch.tensor(np.column_stack([table - planes.origin, np.ones(len(table))]))
    codes, units = torch.tensor(codes), torch.tensor(np.append(scale, 1))

    def total(coefficients):
        scores = design @ coefficients.T
        shortfalls = torch.relu(1 - (2 * codes - 1) * scores[:, 0])
        if loss == SQUARED_HINGE:
            values = shortfalls**2
        elif loss == ROUNDED_HINGE:
            values = torch.where(shortfalls < 0.7, shortfalls**2 / 1.4, shortfalls - 0.35)
        else:
            both = scores if scores.shape[1] > 1 else torch.cat([0 * scores, scores], 1)
            values = torch.nn.functional.cross_entropy(both, codes, reduction="none")
        return values.sum() if weights is None else values @ torch.tensor(weights)

    at = torch.tensor(planes.coefficients)
    hessian = torch.autograd.functional.hessian(lambda theta: total(theta * units), at / units)
    return (design @ at.T).numpy(), np.append(torch.func.grad(total)(at), total(at)), hessian.numpy()


def check(put, block, table, planes, codes, weights, loss):
    (k, width), scale = planes.coefficients.shape, 0.5 ** (np.arange(table.shape[1]) % 3)
    scores, sums, hessian = by_autograd(table, planes, codes, weights, loss, scale)
    codes, weights = put(codes), put(weights)

    def close(found, expected):
        assert_allclose(to_host(found), expected, rtol=1e-10, atol=1e-11)

    close(linear_scores(block, planes), scores)
    close(linear_loss(block, planes, codes, weights, loss), sums)
    shared = np.einsum("aiaj->ij", hessian) / max(k - 1, 1)
    close(linear_hessian(block, planes, codes, weights, loss, scale, False), shared)
    close(linear_hessian(block, planes, codes, weights, loss, scale, True), [shared[-1], shared.diagonal()])
    if k > 1:
        close(softmax_hessian(block, planes, weights, scale), hessian.reshape(k * width, -1))


@pytest.mark.parametrize(
    ("n", "d", "k", "dtype", "weighted", "loss"),
    [
        (1, 1, 1, np.float64, False, LOGISTIC),
        (301, 3, 1, np.float32, True, SQUARED_HINGE),
        (77, 17, 1, np.float64, True, ROUNDED_HINGE),
        (101, 64, 1, np.float32, False, LOGISTIC),
        (45, 130, 1, np.float64, True, LOGISTIC),
        (99, 5, 3, np.float64, False, LOGISTIC),
        (70, 19, 6, np.float32, True, LOGISTIC),
    ],
)
def test_dense_blocks_match_autograd(kernel_engine, n, d, k, dtype, weighted, loss):
    table, *rest = problem(n, d, k, dtype, weighted)
    with memory_limit(1 << 20):  # several tiles
        check(kernel_engine.put, kernel_engine.put(table), table, *rest, loss)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [1, 3])
def test_a_rough_loss_is_near_autograd_far_from_the_origin(kernel_engine, k, dtype):
    table, planes, codes, weights = problem(70, 19, k, dtype, True)
    put, wanted = kernel_engine.put, by_autograd(table, planes, codes, weights, LOGISTIC, np.ones(19))[1]
    found = to_host(linear_loss(put(table), planes, put(codes), put(weights), Loss(is_rough=True)))
    assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)
    assert np.allclose(found, wanted, rtol=1e-10, atol=1e-11) == (kernel_engine.body != "gpu")


@pytest.mark.parametrize("body", ["portable", "cpu"])
@pytest.mark.parametrize(("k", "loss"), [(1, LOGISTIC), (1, ROUNDED_HINGE), (3, LOGISTIC)])
def test_sparse_blocks_match_autograd(body, k, loss):
    table, *rest = problem(75, 21, k, np.float64, True, density=0.2)
    with use_body(body):
        check(lambda array: array, sparse.csr_array(table), table, *rest, loss)


def test_huge_scores_neither_overflow_nor_lose_a_tiny_loss(kernel_engine):
    table, planes = kernel_engine.put([[40.0], [1e200]]), Planes(np.zeros(1), np.array([[1.0, 0.0]]))
    right, wrong = (
        to_host(linear_loss(table, planes, kernel_engine.put([code, code]), None, LOGISTIC))
        for code in (1, 0)
    )
    assert_allclose(right, np.exp(-40) * np.array([-40, -1, 1]))
    assert_allclose(wrong, [1e200, 2, 1e200])


@pytest.mark.parametrize("k", [1, 5])
def test_many_tasks_give_the_same_bits_on_any_threads(k):
    table, *rest = problem(70_001, 40, k, np.float32, True)
    with use_threads(1):
        alone = linear_loss(table, *rest, LOGISTIC)
    with use_threads(3):
        assert_array_equal(linear_loss(table, *rest, LOGISTIC), alone)
    with use_body("portable"):
        assert_allclose(alone, linear_loss(table, *rest, LOGISTIC), rtol=1e-9)
