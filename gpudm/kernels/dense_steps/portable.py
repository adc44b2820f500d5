"""Adam steps on the Array API."""

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.ops import gather, scatter
from gpudm.backend.replay import replay
from gpudm.kernels.dense_steps import EPSILON, MEAN_DECAY, NUDGE, SQUARE_DECAY, Objective
from gpudm.kernels.dense_steps.gradient import Batch, loss_and_gradient
from gpudm.kernels.dense_steps.maps import maps_of


def adam(state: Array, gradient: Array, rate: Array) -> None:
    """One update in place, which uses up `gradient`. The rate includes both bias corrections."""
    parameters, mean, square = (state[row, :] for row in range(3))
    mean *= MEAN_DECAY
    mean += (1 - MEAN_DECAY) * gradient + NUDGE
    gradient *= gradient
    gradient *= 1 - SQUARE_DECAY
    square *= SQUARE_DECAY
    square += gradient
    parameters -= rate * mean / (placement_of(state).xp.sqrt(square) + EPSILON)


def dense_steps(
    state: Array,
    inputs: Array,
    labels: Array | None,
    weights: Array | None,
    masks: Array | None,
    gain: float,
    normals: Array | None,
    batches: Array,
    rates: Array,
    done: int,
    objective: Objective,
) -> Array:
    place, layers, (count, size) = placement_of(state), objective.layers, batches.shape
    xp, maps = place.xp, maps_of(state[0, :], objective)
    penalties = xp.full_like(state[0, :], objective.penalty)
    for layer in layers:
        penalties[layer.stop - layer.fan_out : layer.stop] = 0
    cursor, losses = xp.zeros_like(batches[0, :1]), xp.zeros_like(rates)

    def step() -> None:
        nonlocal cursor, losses
        rows = gather(batches, cursor)[0, :]

        def lines_of(table: Array) -> Array:
            return gather(table, (rows + (cursor + done)) & (table.shape[0] - 1))

        values, kept = gather(inputs, rows), []
        if masks is not None:
            drawn = lines_of(masks)
            kept = [drawn[:, layer.first_unit : layer.first_unit + layer.fan_out] for layer in layers[:-1]]
        targets = values if labels is None else gather(labels, rows)
        share = 1 / size if weights is None else gather(weights, rows)[:, None] / size
        batch = Batch(values, targets, share, kept, gain, None if normals is None else lines_of(normals))
        loss, gradient = loss_and_gradient(objective, maps, batch)
        if objective.penalty:
            gradient += penalties * state[0, :]
        adam(state, gradient, gather(rates, cursor))
        losses = scatter(losses, cursor, xp.reshape(loss, (1,)))
        cursor += 1

    with np.errstate(all="ignore"):  # divergence shows in the loss
        replay(step, count, place)
    return losses
