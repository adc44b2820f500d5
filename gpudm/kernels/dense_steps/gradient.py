"""The dense network's outputs, losses and gradient on the Array API, in the precision of its input."""

from gpudm.backend import Array, namespace
from gpudm.backend.ops import arange
from gpudm.kernels.dense_steps import Layer, Loss

Affine = tuple[Array, Array]
"""A layer's (fan_in, fan_out) weights and (fan_out,) bias."""


def affine_maps(parameters: Array, layers: list[Layer]) -> list[Affine]:
    """Views of the flat parameters, which follow later changes to them."""
    xp = namespace(parameters)
    matrices = [xp.reshape(parameters[layer.start : layer.stop], (-1, layer.fan_out)) for layer in layers]
    return [(matrix[:-1, :], matrix[-1, :]) for matrix in matrices]


def forward(maps: list[Affine], inputs: Array, masks: list[Array] | None = None) -> list[Array]:
    """The inputs, each hidden layer's activations, then the outputs before any sigmoid or softmax."""
    xp = namespace(inputs)
    zero = xp.zeros((), dtype=inputs.dtype, device=inputs.device)
    activations = [inputs]
    for index, (weights, bias) in enumerate(maps):
        values = activations[-1] @ weights
        values += bias
        if index < len(maps) - 1:
            values = xp.maximum(values, zero)
            if masks:
                values *= masks[index]
        activations.append(values)
    return activations


def errors_and_slopes(loss: Loss, outputs: Array, targets: Array) -> tuple[Array, Array]:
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


def backward(maps: list[Affine], activations: list[Array], slopes: Array, gain: float) -> Array:
    """The flat gradient, from the slopes at the outputs. `gain` is dropout's factor on a kept unit."""
    xp = namespace(slopes)
    parts: list[Array] = []
    ones = xp.ones_like(slopes[:, 0])  # a product sums short rows faster than `sum`
    for index in reversed(range(len(maps))):
        below = activations[index]
        parts = [xp.reshape(below.T @ slopes, (-1,)), ones @ slopes, *parts]
        if index:
            slopes = slopes @ maps[index][0].T
            slopes *= xp.astype(below > 0, slopes.dtype)
            if gain != 1:
                slopes *= gain
    return xp.concat(parts)
