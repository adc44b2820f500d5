"""The sparse, variational, convolutional, deviation and one-class gradients against PyTorch's autograd."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import Placement, to_host
from gpudm.backend.threads import use_threads
from gpudm.kernels.dense_steps import Examples, Noise, Objective, dense_steps
from gpudm.kernels.dispatch import use_body
from tests.support.engines import Engine
from tests.support.network_oracles import batch_loss

ROWS, DONE = 90, 3
KINDS = {
    "sparse": Objective((9, 20, 17, 20, 9), "mse", sparsity=0.3),
    "variational": Objective((5, 12, 6, 12, 5), "mse", beta=0.7),
    "variational, wide": Objective((4, 7, 70, 7, 4), "bce", beta=0.0),
    "deviation": Objective((6, 20, 1), "deviation", 0.01, margin=0.2, reference=(0.05, 0.9)),
    "one class": Objective((6, 10, 1), "one_class", 1.0, nu=0.15),
    "1-D": Objective((1, 5, 8, 5, 1), "mse", grid=(13,), kernel_size=3),
    "1-D, wider kernel than row": Objective((2, 3, 2), "mse", grid=(2,), kernel_size=7),
    "2-D": Objective((3, 6, 3, 6, 3), "bce", grid=(7, 10), kernel_size=3),
    "2-D, even kernel": Objective((1, 4, 1), "mse", grid=(6, 5), kernel_size=4),
}
every_kind = pytest.mark.parametrize("objective", KINDS.values(), ids=KINDS)


def problem(objective, size):
    rng = np.random.default_rng(0)
    state = np.zeros((3, objective.layers[-1].stop), np.float32)
    state[0] = rng.normal(size=state.shape[1]) / 3
    rebuilds = objective.loss in ("mse", "bce")
    examples = Examples(
        (rng.random if objective.loss == "bce" else rng.standard_normal)(
            (ROWS, objective.sizes[0]), np.float32
        ),
        rng.integers(2, size=ROWS) if objective.loss == "deviation" else None,
        2 * rng.random(ROWS, np.float32) if rebuilds else None,
    )
    masks = (rng.random((8, sum(objective.widths[1:-1]))) < 0.8).astype(np.float32) * 1.25
    noise = Noise(masks, 1.25) if rebuilds else Noise()
    if objective.beta is not None:
        code = objective.layers[objective.code_level - 1]
        state[0, code.stop - 1] = -40  # a log variance that is clipped
        noise = noise._replace(normals=rng.standard_normal((16, code.fan_out // 2), np.float32))
    return state, examples, noise, rng.integers(ROWS, size=(1, size))


def step(put, objective, state, examples, noise, batches):
    state, noise = put(state.copy()), Noise(put(noise.masks), noise.gain, put(noise.normals))
    return dense_steps(
        state, objective, Examples(*map(put, examples)), noise, put(batches), 1e-3, DONE
    ), state


def assert_is_autograds(losses, after, objective, state, examples, noise, batches):
    flat = torch.tensor(state[0], dtype=torch.float64, requires_grad=True)
    loss, squares = batch_loss(objective, flat, examples, noise, batches[0], DONE)
    (loss + objective.penalty / 2 * squares).backward()
    assert_allclose(to_host(losses), [loss.item()], rtol=1e-5)
    # After one step, Adam's mean is a tenth of the gradient.
    assert_allclose(10 * to_host(after)[1], flat.grad, rtol=1e-5, atol=1e-5 * float(flat.grad.abs().max()))


@every_kind
def test_the_gradient_is_autograds(kernel_engine, objective):
    given = objective, *problem(objective, 19 if kernel_engine.interpreted else 75)
    assert_is_autograds(*step(kernel_engine.put, *given), *given)


@pytest.mark.parametrize(
    "objective",
    [
        Objective((1, 16, 32, 16, 1), "mse", grid=(12, 12), kernel_size=3),
        Objective((100, 200, 8, 200, 100), "mse", beta=1.0),
    ],
)
def test_threads_share_a_large_step_without_changing_a_bit(objective):
    given, results = (objective, *problem(objective, 301)), []
    given[1][0] /= 4
    for threads in (1, 3):
        with use_body("cpu"), use_threads(threads):
            results.append(step(lambda array: array, *given))
    assert_array_equal(results[0][1], results[1][1])
    assert_is_autograds(*results[0], *given)


@every_kind
def test_steps_read_nothing_back_to_the_host(objective):
    """Tensors on PyTorch's meta device have no values, so reading one raises."""
    losses, _ = step(Engine(Placement("torch", "meta"), "portable").put, objective, *problem(objective, 4))
    assert losses.is_meta
