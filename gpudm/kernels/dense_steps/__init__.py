"""Mini-batch Adam steps on a dense ReLU network, in float32."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.kernels.dispatch import choose_body, run

Loss: TypeAlias = Literal["mse", "bce", "softmax"]
"""Squared error or sigmoid cross-entropy against the input row itself, or cross-entropy against a label."""

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8
# Added to Adam's mean. It moves no weight, but keeps idle ones out of the slow subnormal range.
NUDGE = 1e-16


class Layer(NamedTuple):
    """Its parameters are a row-major (fan_in + 1, fan_out) matrix whose last row is the bias."""

    fan_in: int
    fan_out: int
    start: int  # of that matrix, among the network's parameters
    first_unit: int  # of its outputs, among the columns of a dropout mask

    @property
    def stop(self) -> int:
        return self.start + (self.fan_in + 1) * self.fan_out


def layers_of(widths: tuple[int, ...]) -> list[Layer]:
    layers, start, first_unit = [], 0, 0
    for fan_in, fan_out in pairwise(widths):
        layers.append(Layer(fan_in, fan_out, start, first_unit))
        start, first_unit = layers[-1].stop, first_unit + fan_out
    return layers


@dataclass(frozen=True)
class Objective:
    """A batch's mean weighted loss, plus penalty / 2 times the squares of all weights but the biases."""

    widths: tuple[int, ...]  # inputs, hidden layers, outputs
    loss: Loss
    penalty: float = 0.0

    @property
    def layers(self) -> list[Layer]:
        return layers_of(self.widths)


class Examples(NamedTuple):
    inputs: Array  # (n, d) float32
    labels: Array | None = None  # (n,) int64, for the softmax loss
    weights: Array | None = None  # (n,) float32


class Dropout(NamedTuple):
    """At step t, row i multiplies its hidden units by masks[(i + t) % len(masks)]."""

    masks: Array | None = None  # (a power of two, hidden units) float32, each 0 or `gain`
    gain: float = 1.0


def dense_steps(
    state: Array,
    objective: Objective,
    examples: Examples,
    dropout: Dropout,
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
    arguments = (*examples, *dropout, batches, placement_of(state).put(rates), done, objective)
    return run(__name__, choose_body(examples.inputs), "dense_steps", state, *arguments)
