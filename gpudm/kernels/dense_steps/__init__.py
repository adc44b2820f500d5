"""Mini-batch Adam steps on a small network, dense or convolutional, in float32.

Triton serves the dense networks and Numba the convolutional ones too. The rest take the portable body.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpudm.backend import Array, namespace, placement_of
from gpudm.kernels.dispatch import choose_body, run

Loss: TypeAlias = Literal["mse", "bce", "softmax", "deviation", "one_class"]
"""Squared error or sigmoid cross-entropy against the input row itself; cross-entropy against a label;
DevNet's loss against a label 0 or 1; or OC-NN's, whose network has sigmoid units and no biases."""

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8
# Added to Adam's mean. It moves no weight, but keeps idle ones out of the slow subnormal range.
NUDGE = 1e-16
# A code's log variance is clipped to this size, so that one far row cannot overflow a step.
LOG_VARIANCE_LIMIT = 12.0


class Layer(NamedTuple):
    """Its parameters are a row-major (fan_in + 1, fan_out) matrix whose last row is the bias."""

    fan_in: int  # of a convolution: its taps times its input channels, tap by tap
    fan_out: int
    start: int  # of that matrix, among the network's parameters
    first_unit: int  # of its outputs, among the columns of a dropout mask

    @property
    def stop(self) -> int:
        return self.start + (self.fan_in + 1) * self.fan_out


@dataclass(frozen=True)
class Objective:
    """A batch's mean weighted loss, plus penalty / 2 times the squares of all weights but the biases."""

    widths: tuple[int, ...]  # inputs, hidden layers, outputs
    loss: Loss
    penalty: float = 0.0
    sparsity: float = 0.0  # a row's loss gains this times the sum of its code
    # If given, the code is linear: means, then log variances. The next layer reads a draw from those
    # normals, and a row's loss gains beta times their divergence from the standard normal.
    beta: float | None = None
    # If given, a row is this grid of cells, `widths` count a cell's channels, and the layers are
    # convolutions of stride 2 down to the code and their transposes back up.
    grid: tuple[int, ...] = ()
    kernel_size: int = 1
    margin: float = 0.0  # of the deviation loss
    reference: tuple[float, float] = (0.0, 1.0)  # the mean and spread that deviations are taken from
    nu: float = 1.0  # of the one-class loss

    @property
    def code_level(self) -> int:
        """The middle one among `widths`."""
        return len(self.widths) // 2

    @property
    def layers(self) -> list[Layer]:
        layers, start, first_unit = [], 0, 0
        for level, (width, fan_out) in enumerate(pairwise(self.widths)):
            read = width // 2 if self.beta is not None and level == self.code_level else width
            layers.append(Layer(read * self.kernel_size ** len(self.grid), fan_out, start, first_unit))
            start, first_unit = layers[-1].stop, first_unit + fan_out
        return layers

    @property
    def grids(self) -> list[tuple[int, ...]]:
        """The cells at each level."""
        halvings = (min(level, len(self.widths) - 1 - level) for level in range(len(self.widths)))
        return [tuple(-(-side // 2**times) for side in self.grid) for times in halvings]

    @property
    def sizes(self) -> list[int]:
        """A row's values at each level."""
        return [width * int(np.prod(grid)) for width, grid in zip(self.widths, self.grids, strict=True)]


class Examples(NamedTuple):
    inputs: Array  # (n, d) float32
    labels: Array | None = None  # (n,) int64, for the softmax and deviation losses
    weights: Array | None = None  # (n,) float32


class Noise(NamedTuple):
    """Draws made in advance. At step t, row i takes line (i + t) % len(table) of each table."""

    masks: Array | None = None  # (a power of two, hidden units) float32: dropout's factors, 0 or `gain`
    gain: float = 1.0
    normals: Array | None = None  # (a power of two, half the code) float32


def dense_steps(
    state: Array,
    objective: Objective,
    examples: Examples,
    noise: Noise,
    batches: Array,
    lr: float,
    done: int,
) -> Array:
    """One step for each row of `batches`, int64 row numbers, after `done` earlier steps.

    `state` is (3, parameters): their values, then Adam's two moments. It changes in place. Returns
    each batch's mean weighted loss before its step, without the penalty. Nothing waits for the device.
    """
    times = done + np.arange(1, batches.shape[0] + 1)
    with np.errstate(over="ignore"):  # too high a rate shows in the loss
        rates = (lr * np.sqrt(1 - SQUARE_DECAY**times) / (1 - MEAN_DECAY**times)).astype(np.float32)
    arguments = (*examples, *noise, batches, placement_of(state).put(rates), done, objective)
    table = examples.inputs
    if objective.grid:  # its hidden levels are many times a row's size, and so is its work
        table = namespace(table).broadcast_to(table[:, :1], (table.shape[0], sum(objective.sizes)))
    body = choose_body(table)
    if objective.loss == "one_class" or (objective.grid and body == "gpu"):
        body = "portable"
    return run(__name__, body, "dense_steps", state, *arguments)
