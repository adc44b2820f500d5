"""A network's outputs, losses and gradient on the Array API, in the precision of its input."""

import math
from typing import NamedTuple

from gpudm.backend import Array, namespace
from gpudm.backend.ops import arange
from gpudm.kernels.dense_steps import LOG_VARIANCE_LIMIT, Loss, Objective
from gpudm.kernels.dense_steps.maps import Dense


class Batch(NamedTuple):
    inputs: Array
    targets: Array
    share: Array | float  # of each row in the mean, as a column
    masks: list[Array]  # for each hidden level, or none
    gain: float
    normals: Array | None


def forward(maps: list[Dense], inputs: Array, masks: list[Array] | None = None) -> list[Array]:
    """The inputs, each hidden layer's activations, then the outputs before any sigmoid or softmax."""
    xp = maps[0].xp
    zero = xp.zeros((), dtype=inputs.dtype, device=inputs.device)
    activations = [inputs]
    for index, layer in enumerate(maps):
        values = layer.forward(activations[-1])
        if index < len(maps) - 1:
            values = xp.maximum(values, zero)
            if masks:
                values = layer.dropped(values, masks[index])
        activations.append(values)
    return activations


def code_of(objective: Objective, maps: list[Dense], inputs: Array) -> Array:
    """The middle level without noise; of a variational one, the means."""
    values = forward(maps[: objective.code_level], inputs)[-1]
    if objective.beta is not None:
        return values[:, : values.shape[1] // 2]
    xp = namespace(values)
    return xp.maximum(values, xp.zeros_like(values[0, :]))


def outputs_of(objective: Objective, maps: list[Dense], inputs: Array) -> Array:
    """The outputs without noise."""
    if objective.loss == "one_class":
        return _sigmoid(inputs @ maps[0].weights) @ maps[1].weights
    if objective.beta is not None:
        return forward(maps[objective.code_level :], code_of(objective, maps, inputs))[-1]
    return forward(maps, inputs)[-1]


def errors_and_deltas(loss: Loss, outputs: Array, targets: Array) -> tuple[Array, Array]:
    """Each output's share of its row's loss, and that loss's derivative by the output."""
    xp = namespace(outputs)
    if loss == "mse":
        differences = outputs - targets
        return differences * differences, 2 * differences
    if loss == "bce":
        size = xp.abs(outputs)
        softplus = (outputs + size) / 2 + xp.log1p(xp.exp(-size))
        return softplus - targets * outputs, xp.exp(outputs - softplus) - targets
    is_label = xp.astype(targets[:, None] == arange(outputs.shape[1], outputs), outputs.dtype)
    below_top = outputs - xp.max(outputs, axis=1, keepdims=True)
    odds = xp.exp(below_top)
    total = xp.sum(odds, axis=1, keepdims=True)
    return is_label * (xp.log(total) - below_top), odds / total - is_label


def loss_and_gradient(objective: Objective, maps: list[Dense], batch: Batch) -> tuple[Array, Array]:
    """The batch's mean weighted loss, and its flat gradient, both without the penalty."""
    xp = maps[0].xp
    if objective.loss == "one_class":
        loss, parts = _one_class(objective.nu, maps, batch)
    elif objective.beta is not None:
        loss, parts = _variational(objective, objective.beta, maps, batch)
    else:
        activations, pulls = forward(maps, batch.inputs, batch.masks), {}
        loss, deltas = _loss(objective, activations[-1], batch)
        if objective.sparsity:
            pulls[objective.code_level] = pull = objective.sparsity * batch.share
            loss = loss + xp.sum(pull * activations[objective.code_level])
        parts = _backward(maps, activations, deltas, batch.gain, pulls)[0]
    return loss, xp.concat(parts)


def _loss(objective: Objective, outputs: Array, batch: Batch) -> tuple[Array, Array]:
    """The mean weighted loss, and its deltas at the outputs."""
    xp = namespace(outputs)
    if objective.loss == "deviation":
        (mean, spread), is_anomaly = objective.reference, xp.astype(batch.targets[:, None], outputs.dtype)
        excess = (outputs - mean) / spread - objective.margin * is_anomaly
        signs = xp.sign(excess) - is_anomaly * xp.astype(excess > 0, outputs.dtype)
        errors, deltas = signs * excess, signs / spread
    else:
        errors, deltas = errors_and_deltas(objective.loss, outputs, batch.targets)
    return xp.sum(errors * batch.share), deltas * batch.share


def _backward(
    maps: list[Dense], activations: list[Array], deltas: Array, gain: float, pulls: dict[int, Array]
) -> tuple[list[Array], Array]:
    """The gradient's parts, and the deltas at the first map's outputs.

    `gain` is dropout's factor on a kept unit. `pulls` are further deltas of the loss, by level.
    """
    xp = maps[0].xp
    parts: list[Array] = []
    for index in reversed(range(len(maps))):
        below = activations[index]
        parts = [*maps[index].gradient(below, deltas), *parts]
        if index:
            deltas = maps[index].backward(deltas)
            if index in pulls:
                deltas += pulls[index]
            deltas *= xp.astype(below > 0, deltas.dtype)
            if gain != 1:
                deltas *= gain
    return parts, deltas


def _variational(
    objective: Objective, beta: float, maps: list[Dense], batch: Batch
) -> tuple[Array, list[Array]]:
    xp, level = namespace(batch.inputs), objective.code_level
    encoder, decoder, half = maps[:level], maps[level:], objective.widths[level] // 2
    encoded = forward(encoder, batch.inputs, batch.masks)
    mean, unclipped = encoded[-1][:, :half], encoded[-1][:, half:]
    limit = xp.full_like(unclipped, LOG_VARIANCE_LIMIT)
    log_variance = xp.maximum(xp.minimum(unclipped, limit), -limit)
    spread, weight = xp.exp(log_variance / 2), beta * batch.share
    offset, excess = spread * batch.normals, spread * spread - 1
    decoded = forward(decoder, mean + offset, batch.masks[level:])
    loss, deltas = _loss(objective, decoded[-1], batch)
    late, deltas = _backward(decoder, decoded, deltas, batch.gain, {})
    deltas = decoder[0].backward(deltas)
    is_free = xp.astype(log_variance == unclipped, deltas.dtype)
    deltas = xp.concat([deltas + weight * mean, is_free * (deltas * offset + weight * excess) / 2], axis=1)
    early = _backward(encoder, encoded, deltas, batch.gain, {})[0]
    return loss + xp.sum(weight * (mean * mean + excess - log_variance)) / 2, early + late


def _one_class(nu: float, maps: list[Dense], batch: Batch) -> tuple[Array, list[Array]]:
    """The radius is set to its best value, the batch's nu-quantile of the outputs, before each step."""
    xp, (inner, outer), size = namespace(batch.inputs), maps, batch.inputs.shape[0]
    hidden = _sigmoid(batch.inputs @ inner.weights)
    outputs = hidden @ outer.weights[:, 0]
    radius = xp.sort(outputs, stable=False)[math.ceil(nu * size) - 1]
    below, level = (xp.astype(which, hidden.dtype) for which in (outputs < radius, outputs == radius))
    # The radius moves with the rows that lie on it, so they take the rest of the delta.
    below /= -nu * size
    deltas = below - level * ((1 + xp.sum(below)) / xp.sum(level))
    by_unit = (batch.inputs * deltas[:, None]).T @ (hidden - hidden * hidden)
    by_inner = xp.reshape(by_unit * outer.weights[:, 0], (-1,))
    return deltas @ outputs, [by_inner, xp.zeros_like(inner.bias), deltas @ hidden, xp.zeros_like(outer.bias)]


def _sigmoid(values: Array) -> Array:
    """By tanh, which cannot overflow. It uses up `values`."""
    values *= 0.5
    values = namespace(values).tanh(values)
    values *= 0.5
    values += 0.5
    return values
