"""Adam steps on the Array API."""

import numpy as np

from gpudm.backend import Array, placement_of
from gpudm.backend.ops import gather, scatter
from gpudm.backend.replay import replay
from gpudm.kernels.dense_steps import EPSILON, MEAN_DECAY, NUDGE, SQUARE_DECAY, Objective
from gpudm.kernels.dense_steps.gradient import affine_maps, backward, errors_and_slopes, forward


def _adam(state: Array, gradient: Array, rate: Array) -> None:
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
    batches: Array,
    rates: Array,
    done: int,
    objective: Objective,
) -> Array:
    place, layers, (count, size) = placement_of(state), objective.layers, batches.shape
    xp, maps = place.xp, affine_maps(state[0, :], layers)
    penalties = xp.full_like(state[0, :], objective.penalty)
    for _, bias in affine_maps(penalties, layers):
        bias[...] = 0
    cursor, losses = xp.zeros_like(batches[0, :1]), xp.zeros_like(rates)

    def step() -> None:
        nonlocal cursor, losses
        rows = gather(batches, cursor)[0, :]
        batch, kept = gather(inputs, rows), None
        if masks is not None:
            drawn = gather(masks, (rows + (cursor + done)) & (masks.shape[0] - 1))
            kept = [drawn[:, layer.first_unit : layer.first_unit + layer.fan_out] for layer in layers[:-1]]
        activations = forward(maps, batch, kept)
        targets = batch if labels is None else gather(labels, rows)
        errors, slopes = errors_and_slopes(objective.loss, activations[-1], targets)
        share = 1 / size if weights is None else gather(weights, rows)[:, None] / size
        gradient = backward(maps, activations, slopes * share, gain)
        if objective.penalty:
            gradient += penalties * state[0, :]
        _adam(state, gradient, gather(rates, cursor))
        losses = scatter(losses, cursor, xp.sum(errors * share)[None])
        cursor += 1

    with np.errstate(all="ignore"):  # divergence shows in the loss
        replay(step, count, place)
    return losses
