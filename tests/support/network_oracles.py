"""The neural detectors in PyTorch's own operations, in float64."""

import math

import torch
import torch.nn.functional as F


def matrices_of(shape, flat):
    """Each layer's (weights, bias). `shape` is an Objective or a DenseNetwork."""
    found, middle = [], len(shape.widths) // 2
    for level, width in enumerate(shape.widths[1:]):
        fan_in = shape.widths[level] * shape.kernel_size ** len(shape.grid)
        fan_in //= 2 if shape.beta is not None and level == middle else 1
        matrix, flat = flat[: (fan_in + 1) * width].view(-1, width), flat[(fan_in + 1) * width :]
        found.append((matrix[:-1], matrix[-1]))
    assert len(flat) == 0
    return found


def convolved(shape, layers, inputs, masks):
    """The outputs and the code, with channels last."""
    size, axes, middle = shape.kernel_size, len(shape.grid), len(layers) // 2
    down, up = (F.conv1d, F.conv_transpose1d) if axes == 1 else (F.conv2d, F.conv_transpose2d)
    values, grids, before = inputs.view(len(inputs), *shape.grid, -1).movedim(-1, 1), [], (size - 1) // 2
    for level, (weights, bias) in enumerate(layers):
        kernel = weights.view(*[size] * axes, values.shape[1], -1).movedim((-2, -1), (0, 1))
        if level < middle:
            grids.append(values.shape[2:])
            values = down(F.pad(values, (before, size - 1 - before) * axes), kernel.transpose(0, 1), bias, 2)
        else:
            crop = [slice(before, before + side) for side in grids.pop()]
            values = up(values, kernel, bias, 2)[:, :, *crop]
        if level + 1 < len(layers):
            values = values.relu() * (masks[level].view(*values.shape[:2], *[1] * axes) if masks else 1)
        if level + 1 == middle:
            code = values.movedim(1, -1).flatten(1)
    return values.movedim(1, -1).flatten(1), code


def network(shape, flat, inputs, masks=None, normals=0):
    """The outputs, and the code: of a variational network, its normal distribution."""
    layers, values, code = matrices_of(shape, flat), inputs, None
    if shape.loss == "one_class":
        return torch.sigmoid(inputs @ layers[0][0]) @ layers[1][0], None
    if shape.grid:
        return convolved(shape, layers, inputs, masks)
    for level, (weights, bias) in enumerate(layers, 1):
        values, is_code = values @ weights + bias, level == len(shape.widths) // 2
        if is_code and shape.beta is not None:
            mean, log_variance = values.chunk(2, dim=1)
            code = torch.distributions.Normal(mean, log_variance.clamp(-12, 12).exp().sqrt())
            values = mean + code.scale * normals
        elif level < len(layers):
            values = values.relu() * (masks[level - 1] if masks else 1)
            code = values if is_code else code
    return values, code


def batch_loss(objective, flat, examples, noise, rows, step):
    """The mean weighted loss, and the sum of the squared weights."""

    def lines(table):
        return torch.tensor(table[(rows + step) % len(table)], dtype=torch.float64)

    inputs = torch.tensor(examples.inputs[rows], dtype=torch.float64)
    masks = None if noise.masks is None else lines(noise.masks).split(objective.widths[1:-1], dim=1)
    outputs, code = network(
        objective, flat, inputs, masks, 0 if noise.normals is None else lines(noise.normals)
    )
    if objective.loss == "one_class":
        radius = outputs[:, 0].kthvalue(math.ceil(objective.nu * len(rows))).values
        by_row = (radius - outputs[:, 0]).relu() / objective.nu - radius
    elif objective.loss == "deviation":
        z, y = (
            (outputs[:, 0] - objective.reference[0]) / objective.reference[1],
            torch.tensor(examples.labels[rows]),
        )
        by_row = (1 - y) * z.abs() + y * (objective.margin - z).relu()
    else:
        function = F.mse_loss if objective.loss == "mse" else F.binary_cross_entropy_with_logits
        by_row = function(outputs, inputs, reduction="none").sum(1)
        if objective.beta is None:
            by_row = by_row + objective.sparsity * code.abs().sum(1)
        else:
            divergence = torch.distributions.kl_divergence(code, torch.distributions.Normal(0.0, 1.0))
            by_row = by_row + objective.beta * divergence.sum(1)
    loss = (by_row * (1 if examples.weights is None else torch.tensor(examples.weights[rows]))).mean()
    return loss, sum(weights.square().sum() for weights, _ in matrices_of(objective, flat))
