"""The one training loop: shuffling, stopping, and telling divergence from progress."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import entr, logit

from gpudm.backend import Array, namespace, placement_of, to_host
from gpudm.backend.memory import is_spilling, map_tiles, require
from gpudm.backend.ops import as_float64
from gpudm.backend.progress import Progress
from gpudm.core.workload import cpu_seconds
from gpudm.errors import GpudmWarning, InputError
from gpudm.kernels.dense_steps import Examples, Noise, Objective, dense_steps

# Epochs are queued together up to this many rows, and the host reads their losses once.
_ROUND_ROWS = 1 << 20
_DROPOUT_MASKS, _NORMALS = 256, 4096
# A loss this many times a constant answer's is no passing spike.
_DIVERGED = 1e4
_CHECKED_BATCHES = 3
_LEAST_SHARE = _LEAST_GAIN = 1e-4


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: int
    batch_size: int  # at most: an epoch's batches are of one size
    lr: float
    dropout_rate: float = 0.0
    # Stop after more than `patience` epochs in a row that do not lower the least loss by `tol`.
    patience: int | None = None
    tol: float = 0.0
    # If given, an epoch is this many batches drawn with replacement, equally from each class.
    drawn_steps: int | None = None
    names: tuple[str, str]  # what users call `epochs` and `lr`

    def batches_for(self, n_rows: int) -> tuple[int, int]:
        """An epoch's steps, and the rows in each."""
        if self.drawn_steps:
            return self.drawn_steps, self.batch_size
        steps = math.ceil(n_rows / self.batch_size)
        return steps, math.ceil(n_rows / steps)


class Training(NamedTuple):
    parameters: Array  # on the host
    losses: list[float]  # each epoch's mean
    settled: bool  # whether it stopped because the loss had stopped falling


def memory_needed(objective: Objective, schedule: Schedule, n_rows: int) -> int:
    """Bytes for the scaled rows, their order, several copies of the parameters and a batch's activations."""
    sizes, copies = objective.sizes, 4 + 2 * (objective.kernel_size ** len(objective.grid) - 1)
    batch = copies * schedule.batches_for(n_rows)[1] * sum(sizes)
    return int(
        4 * (n_rows * (4 + (0 if is_spilling() else sizes[0])) + 12 * objective.layers[-1].stop + batch)
    )


def training_seconds(objective: Objective, schedule: Schedule, n_rows: int) -> float:
    """Roughly, on the CPU, where a row meets a weight about as quickly as it meets a row of no columns."""
    return cpu_seconds(n_rows * schedule.epochs, 0, objective.layers[-1].stop)


def train(objective: Objective, examples: Examples, schedule: Schedule, rng: np.random.Generator) -> Training:
    """Minimise the objective by Adam, from Glorot's start about the best constant answer.

    The examples' weights, if any, have the mean 1.
    """
    place, n = placement_of(examples.inputs), examples.inputs.shape[0]
    steps, size = schedule.batches_for(n)
    needed = memory_needed(objective, schedule, n)
    require(place, needed, "Training this network", "Use narrower layers or a smaller batch_size.")
    output_bias, baseline = _constant_answer(objective, examples)
    state = place.put(_initial_state(objective, output_bias, rng))
    masks, gain = _draw_dropout(sum(objective.widths[1:-1]), schedule.dropout_rate, rng)
    noise = Noise(None if masks is None else place.put(masks), gain)
    if objective.beta is not None:
        latent_dim = objective.layers[objective.code_level].fan_in
        noise = noise._replace(normals=place.put(rng.standard_normal((_NORMALS, latent_dim), np.float32)))
    draw = _drawing(examples) if schedule.drawn_steps else partial(_shuffled, n)

    def descend(batches: Array, lr: float) -> Array:
        return dense_steps(state, objective, examples, noise, batches, lr, len(losses) * steps)

    def check(loss: float) -> None:
        if not abs(loss) <= _DIVERGED * max(abs(baseline), 1.0):
            raise InputError(
                f"Training diverged: by epoch {len(losses)} the loss was {loss:.3g}, where a constant answer "
                f"has {baseline:.3g}. Lower {schedule.names[1]} from {schedule.lr:g}."
            )

    losses: list[float] = []
    patience = schedule.epochs if schedule.patience is None else schedule.patience
    least, stale = math.inf, 0
    with Progress(schedule.epochs, "epoch", may_end_early=schedule.patience is not None) as progress:
        while len(losses) < schedule.epochs and stale <= patience:
            # No more epochs than are sure to run, so that grouping them changes nothing.
            epochs = min(
                schedule.epochs - len(losses), patience + 1 - stale, max(1, _ROUND_ROWS // (steps * size))
            )
            batches = place.put(draw(epochs, steps, size, rng))
            for loss in (
                to_host(descend(batches, schedule.lr)).reshape(epochs, steps).mean(axis=1, dtype=np.float64)
            ):
                losses.append(float(loss))
                check(loss)
                least, stale = min(least, loss), stale + 1 if loss > least - schedule.tol else 0
            progress.advance(epochs)
    parameters = to_host(state[0, :]).copy()
    # A step reports the loss before its update, so the last update has not been judged yet.
    last_losses = to_host(descend(batches[: min(_CHECKED_BATCHES, steps), :], lr=0.0))
    check(np.min(last_losses) if np.isfinite(parameters).all() else math.nan)
    if 0 < baseline * (1 - _LEAST_GAIN) <= losses[-1]:
        warnings.warn(
            f"The network has learnt nothing: its loss is {losses[-1]:.3g}, and a constant answer's is "
            f"{baseline:.3g}. Raise {schedule.names[0]}, or change {schedule.names[1]} from {schedule.lr:g}.",
            GpudmWarning,
            stacklevel=2,
        )
    return Training(parameters, losses, stale > patience)


def _constant_answer(objective: Objective, examples: Examples) -> tuple[Array, float]:
    """The best outputs that ignore the input, kept finite, and their loss."""
    inputs, labels, weights = examples
    if objective.loss == "deviation":  # half of each batch is short of the margin, or half is beyond 0
        return np.zeros(1), objective.margin / 2
    if objective.loss == "one_class":  # every unit gives 1/2, and its best weight is 1/2
        return np.zeros(1), -objective.widths[1] / 4
    if labels is not None:
        totals = np.bincount(
            to_host(labels), None if weights is None else to_host(weights), objective.widths[-1]
        )
        shares = totals / totals.sum()
        return np.log(np.maximum(shares, _LEAST_SHARE)), float(entr(shares).sum())
    xp, (n, d) = namespace(inputs), inputs.shape

    def power_sums(tile: Array, shares: Array) -> Array:
        values, shares = as_float64(tile), as_float64(shares)
        return xp.concat([shares @ values, shares @ (values * values)])[None, :]

    sums = map_tiles(power_sums, inputs, xp.ones_like(inputs[:, 0]) if weights is None else weights)
    means, squares = to_host(xp.sum(sums, axis=0)).reshape(2, d) / n
    by_channel = means.reshape(-1, objective.widths[-1]).mean(axis=0)  # a grid's cells share their biases
    if objective.loss == "mse":
        return by_channel, float(np.sum(squares - means**2))
    means = np.clip(means, 0, 1)
    return logit(np.clip(by_channel, _LEAST_SHARE, 1 - _LEAST_SHARE)), float(
        np.sum(entr(means) + entr(1 - means))
    )


def _initial_state(objective: Objective, output_bias: Array, rng: np.random.Generator) -> Array:
    state = np.zeros((3, objective.layers[-1].stop), np.float32)
    for layer in objective.layers:
        bound = math.sqrt(6 / (layer.fan_in + layer.fan_out))
        state[0, layer.start : layer.stop] = rng.uniform(-bound, bound, layer.stop - layer.start)
    state[0, -len(output_bias) :] = output_bias
    return state


def _draw_dropout(units: int, rate: float, rng: np.random.Generator) -> tuple[Array | None, float]:
    """Every unit is dropped from equally many masks, so that each keeps its mean."""
    kept = max(1, round(_DROPOUT_MASKS * (1 - rate)))
    if kept == _DROPOUT_MASKS:
        return None, 1.0
    gain = _DROPOUT_MASKS / kept
    masks = np.zeros((_DROPOUT_MASKS, units), np.float32)
    masks[:kept] = gain
    return rng.permuted(masks, axis=0), gain


def _shuffled(n: int, epochs: int, steps: int, size: int, rng: np.random.Generator) -> Array:
    """Each epoch's rows in a new order. Its first few come again, to fill the last batch."""
    order = np.empty((epochs, steps * size), np.int64)
    rng.permuted(np.broadcast_to(np.arange(n), (epochs, n)), axis=1, out=order[:, :n])
    order[:, n:] = order[:, : steps * size - n]
    return order.reshape(-1, size)


def _drawing(examples: Examples) -> Callable[[int, int, int, np.random.Generator], Array]:
    """As `_shuffled`, but the classes take turns, each drawing from its rows with replacement."""
    labels = np.zeros(examples.inputs.shape[0], bool) if examples.labels is None else to_host(examples.labels)
    classes = [np.flatnonzero(labels == label) for label in range(int(labels.max()) + 1)]

    def draw(epochs: int, steps: int, size: int, rng: np.random.Generator) -> Array:
        order = np.empty(epochs * steps * size, np.int64)
        for turn, rows in enumerate(classes):
            places = order[turn :: len(classes)]
            places[:] = rows[rng.integers(len(rows), size=len(places))]
        return order.reshape(-1, size)

    return draw
