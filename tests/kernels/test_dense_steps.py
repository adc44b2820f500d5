"""Every body against PyTorch's autograd and Adam, in float64."""

from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import Placement, to_host
from gpudm.backend.threads import use_threads
from gpudm.kernels.dense_steps import Examples, Noise, Objective, dense_steps
from gpudm.kernels.dispatch import use_body
from tests.support.engines import Engine

ROWS, LR = 90, 1e-3


def problem(widths, loss, steps, size, extras):
    """With `extras` there are weights, dropout and a penalty."""
    rng = np.random.default_rng(0)
    objective = Objective(widths, loss, 0.1 if extras else 0.0)
    state = np.zeros((3, sum((a + 1) * b for a, b in pairwise(widths))), np.float32)
    state[0] = rng.normal(size=state.shape[1]) / np.sqrt(max(widths))
    examples = Examples(
        (rng.random if loss == "bce" else rng.standard_normal)((ROWS, widths[0]), np.float32),
        rng.integers(widths[-1], size=ROWS) if loss == "softmax" else None,
        2 * rng.random(ROWS, np.float32) if extras else None,
    )
    masks = (rng.random((8, sum(widths[1:-1]))) < 0.8).astype(np.float32) * 1.25
    dropout = Noise(masks, 1.25) if extras else Noise()
    return state, objective, examples, dropout, rng.integers(ROWS, size=(steps, size))


def autograd(state, objective, examples, dropout, batches):
    """Each step's loss and gradient, and the last parameters."""
    flat = torch.tensor(state[0], dtype=torch.float64, requires_grad=True)
    optimizer, shapes = torch.optim.Adam([flat], LR), list(pairwise(objective.widths))
    losses, gradients = [], []
    for step, rows in enumerate(batches):
        inputs = values = torch.tensor(examples.inputs[rows], dtype=torch.float64)
        squares = unit = 0
        for index, (part, (_, width)) in enumerate(
            zip(flat.split([(a + 1) * b for a, b in shapes]), shapes, strict=True)
        ):
            weights, bias = part.view(-1, width)[:-1], part[-width:]
            values, squares = values @ weights + bias, squares + weights.square().sum()
            if index < len(shapes) - 1:
                values = values.relu()
                if dropout.masks is not None:
                    values = values * torch.tensor(dropout.masks[(rows + step) % 8, unit : unit + width])
                unit += width
        if objective.loss == "softmax":
            by_row = F.cross_entropy(values, torch.tensor(examples.labels[rows]), reduction="none")
        else:
            function = F.mse_loss if objective.loss == "mse" else F.binary_cross_entropy_with_logits
            by_row = function(values, inputs, reduction="none").sum(1)
        loss = (by_row * (1 if examples.weights is None else torch.tensor(examples.weights[rows]))).mean()
        optimizer.zero_grad()
        (loss + objective.penalty / 2 * squares).backward()
        optimizer.step()
        losses.append(loss.item())
        gradients.append(flat.grad.numpy().copy())
    return np.array(losses), gradients, flat.detach().numpy()


def descend(put, state, objective, examples, dropout, batches, split=None):
    state, examples = put(state.copy()), Examples(*map(put, examples))
    dropout = Noise(put(dropout.masks), dropout.gain)
    parts = [(batches, 0)] if split is None else [(batches[:split], 0), (batches[split:], split)]
    losses = [dense_steps(state, objective, examples, dropout, put(part), LR, done) for part, done in parts]
    return np.concatenate([to_host(part) for part in losses]), to_host(state)


@pytest.mark.parametrize(
    ("widths", "loss", "size", "extras"),
    [
        ((1, 1, 1), "mse", 1, False),
        ((9, 32, 5, 32, 9), "mse", 33, True),
        ((35, 16, 35), "bce", 7, True),
        ((6, 2), "softmax", 5, False),
        ((70, 17, 3), "softmax", 131, False),
        ((3, 65, 130), "softmax", 18, True),
    ],
)
def test_the_gradient_is_autograds(kernel_engine, widths, loss, size, extras):
    given = problem(widths, loss, 1, size, extras)
    expected_losses, (gradient,), _ = autograd(*given)
    losses, state = descend(kernel_engine.put, *given)
    assert_allclose(losses, expected_losses, rtol=1e-5)
    # After one step, Adam's mean is a tenth of the gradient.
    assert_allclose(10 * state[1], gradient, rtol=1e-5, atol=1e-5 * np.abs(gradient).max())


@pytest.mark.parametrize(("widths", "loss"), [((5, 12, 5), "mse"), ((4, 9, 7, 3), "softmax")])
def test_steps_follow_pytorchs_adam_across_calls(kernel_engine, widths, loss):
    steps = 4 if kernel_engine.interpreted else 40
    given = problem(widths, loss, steps, 16, True)
    expected_losses, _, parameters = autograd(*given)
    losses, state = descend(kernel_engine.put, *given, split=steps // 4)
    assert_allclose(losses, expected_losses, rtol=1e-4)
    # Adam as published adds its epsilon before the bias correction, and PyTorch after.
    assert_allclose(state[0], parameters, atol=0.01 * LR)


def test_a_large_step_is_shared_among_threads_without_changing_a_bit():
    given = problem((100, 300, 100), "mse", 2, 301, True)
    results = []
    for threads in (1, 3):
        with use_body("cpu"), use_threads(threads):
            results.append(descend(lambda array: array, *given))
    assert_array_equal(results[0][1], results[1][1])
    losses, (first, second), _ = autograd(*given)
    assert_allclose(results[0][0], losses, rtol=1e-5)
    assert_allclose(results[0][1][1], 0.09 * first + 0.1 * second, atol=1e-5 * np.abs(first).max())


@pytest.mark.parametrize(("widths", "loss"), [((5, 8, 5), "mse"), ((5, 8, 5), "bce"), ((5, 8, 3), "softmax")])
def test_steps_read_nothing_back_to_the_host(widths, loss):
    """Tensors on PyTorch's meta device have no values, so reading one raises."""
    put = Engine(Placement("torch", "meta"), "portable").put
    state, objective, examples, (masks, gain, _), batches = problem(widths, loss, 2, 4, True)
    examples, dropout = Examples(*map(put, examples)), Noise(put(masks), gain)
    losses = dense_steps(put(state), objective, examples, dropout, put(batches), LR, 0)
    assert losses.is_meta
    assert losses.shape == (2,)
