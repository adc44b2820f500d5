"""Adam steps in Triton: one launch for each layer and direction, and one that updates all layers.

A step is captured once and replayed. It finds its batch through a counter on the card. Products
use three TF32 passes, which is as accurate as float32.
"""

from itertools import accumulate

import torch
import triton.language as tl

from gpudm.backend import Array, placement_of
from gpudm.backend.replay import replay
from gpudm.kernels._triton import launcher
from gpudm.kernels._triton.launcher import ceil_div, empty, jit
from gpudm.kernels.dense_steps import EPSILON, LOG_VARIANCE_LIMIT, MEAN_DECAY, SQUARE_DECAY, Objective
from gpudm.kernels.dense_steps.gpu_code import through_code

_ROWS = 16
_PRODUCT = {"ROWS": 32, "UNITS": 32, "DEPTH": 32, "num_stages": 3}
_UPDATE = {"FEATURES": 16, "UNITS": 32, "DEPTH": 128, "num_stages": 3}
_TILE_FIELDS = tl.constexpr(7)


@jit("size", "d", "done", "mask_count")
def _take_batch(
    inputs: tl.tensor,
    batches: tl.tensor,
    rates: tl.tensor,
    cursor: tl.tensor,
    values: tl.tensor,
    picks: tl.tensor,
    rate: tl.tensor,
    size: tl.tensor,
    d: tl.tensor,
    stride: tl.tensor,
    done: tl.tensor,
    mask_count: tl.tensor,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """Copy the step's rows, their masks' numbers and its rate to where the other kernels expect them."""
    step = tl.load(cursor)
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows = tl.load(batches + step * size + places, places < size, 0)
    columns = tl.program_id(1) * UNITS + tl.arange(0, UNITS)[None, :]
    inside = (places < size)[:, None] & (columns < d)
    tl.store(
        values + places[:, None] * stride + columns,
        tl.load(inputs + rows[:, None] * d + columns, inside),
        inside,
    )
    if tl.program_id(1) == 0:
        tl.store(picks + places, (rows + done + step) & (mask_count - 1), places < size)
        if tl.program_id(0) == 0:
            tl.store(rate, tl.load(rates + step))


@jit("size", "start", "depth", "width", "first_unit", "mask_width")
def _through_layer(
    source: tl.tensor,
    parameters: tl.tensor,
    target: tl.tensor,
    gates: tl.tensor,
    picks: tl.tensor,
    size: tl.tensor,
    stride: tl.tensor,
    start: tl.tensor,
    depth: tl.tensor,
    width: tl.tensor,
    first_unit: tl.tensor,
    mask_width: tl.tensor,
    gain: tl.tensor,
    KIND: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Activations forward, gated by dropout's masks, or deltas backward, gated by the activations."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    units = tl.program_id(1) * UNITS + tl.arange(0, UNITS)[None, :]
    inside, weights = (rows < size) & (units < width), parameters + start
    is_back: tl.constexpr = KIND == "backward" or KIND == "ungated"
    if is_back:
        sums = tl.zeros((ROWS, UNITS), tl.float32)
        if KIND == "backward":
            gate = tl.where(tl.load(gates + rows * stride + units, inside, 0.0) > 0, gain, 0.0)
    else:
        sums = tl.zeros((ROWS, UNITS), tl.float32) + tl.load(
            weights + depth * width + units, units < width, 0.0
        )
        if KIND == "dropout":
            gate = tl.load(
                gates + tl.load(picks + rows, rows < size, 0) * mask_width + first_unit + units, inside, 0.0
            )
    for first in range(0, depth, DEPTH):
        terms = first + tl.arange(0, DEPTH)
        # Rows are padded with zeros to a multiple of 16, which lets them load as vectors.
        left = tl.load(
            source + rows * stride + terms[None, :],
            (rows < size) & (terms < (depth + 15) // 16 * 16)[None, :],
            0.0,
        )
        at = units * depth + terms[:, None] if is_back else terms[:, None] * width + units
        right = tl.load(weights + at, (terms < depth)[:, None] & (units < width), 0.0)
        sums = tl.dot(left, right, sums, input_precision="tf32x3")
    if KIND == "dropout" or KIND == "hidden":
        sums = tl.maximum(sums, 0.0)
    if KIND == "dropout" or KIND == "backward":
        sums *= gate
    tl.store(target + rows * stride + units, sums, inside)


@jit("size", "width")
def _take_loss(
    outputs: tl.tensor,
    targets: tl.tensor,
    weights: tl.tensor,
    batches: tl.tensor,
    cursor: tl.tensor,
    deltas: tl.tensor,
    losses: tl.tensor,
    size: tl.tensor,
    stride: tl.tensor,
    width: tl.tensor,
    margin: tl.tensor,
    mean: tl.tensor,
    spread: tl.tensor,
    LOSS: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    step = tl.load(cursor)
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    present, units = places < size, tl.arange(0, UNITS)[None, :]
    rows, at = tl.load(batches + step * size + places, present, 0), places * stride + units
    share = tl.where(present, 1.0 if weights is None else tl.load(weights + rows), 0.0) / size
    if LOSS == "softmax":
        labels = tl.load(targets + rows)
        top, total = tl.full((ROWS, 1), -3e38, tl.float32), tl.zeros((ROWS, 1), tl.float32)
        for first in range(0, width, UNITS):
            output = tl.load(outputs + at + first, present & (first + units < width), -3e38)
            higher = tl.maximum(top, tl.max(output, 1, keep_dims=True))
            total = total * tl.exp(top - higher) + tl.sum(tl.exp(output - higher), 1, keep_dims=True)
            top = higher
    errors = tl.zeros((ROWS, UNITS), tl.float32)
    for first in range(0, width, UNITS):
        inside = present & (first + units < width)
        output = tl.load(outputs + at + first, inside, 0.0)
        if LOSS == "softmax":
            is_label = first + units == labels
            error = tl.where(is_label, tl.log(total) + (top - output), 0.0)
            delta = tl.exp(output - top) / total - is_label.to(tl.float32)
        elif LOSS == "deviation":
            is_anomaly = tl.load(targets + rows).to(tl.float32)
            excess = (output - mean) / spread - margin * is_anomaly
            sign = tl.where(excess < 0, -1.0, tl.where(excess > 0, 1 - is_anomaly, 0.0))
            error, delta = sign * excess, sign / spread
        else:
            target = tl.load(targets + at + first, inside, 0.0)
            if LOSS == "mse":
                error, delta = (output - target) * (output - target), 2 * (output - target)
            else:
                softplus = tl.maximum(output, 0.0) + tl.log(1 + tl.exp(-tl.abs(output)))
                error, delta = softplus - target * output, tl.exp(output - softplus) - target
        errors += tl.where(inside, error * share, 0.0)
        tl.store(deltas + at + first, delta * share, inside)
    tl.store(losses + step * tl.num_programs(0) + tl.program_id(0), tl.sum(errors))


@jit("size", "parameter_count")
def _update(
    values: tl.tensor,
    deltas: tl.tensor,
    state: tl.tensor,
    tiles: tl.tensor,
    rate: tl.tensor,
    cursor: tl.tensor,
    size: tl.tensor,
    stride: tl.tensor,
    parameter_count: tl.tensor,
    penalty: tl.tensor,
    ADAM: tl.constexpr,
    FEATURES: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """A program sums one tile's gradient over the whole batch, so no atomics are needed, and applies it."""
    tile = tiles + tl.program_id(0) * _TILE_FIELDS
    start, fan_in, fan_out = tl.load(tile), tl.load(tile + 1), tl.load(tile + 2)
    features = tl.load(tile + 3) + tl.arange(0, FEATURES)[:, None]
    units = tl.load(tile + 4) + tl.arange(0, UNITS)[None, :]
    below = values + tl.load(tile + 5) * 16 + tl.arange(0, FEATURES)[:, None]
    above = deltas + tl.load(tile + 6) * 16 + tl.arange(0, UNITS)[None, :]
    gradient = tl.zeros((FEATURES, UNITS), tl.float32)
    for first in range(0, size, DEPTH):
        rows = first + tl.arange(0, DEPTH).to(tl.int64)
        left = tl.load(below + rows[None, :] * stride, (rows < size)[None, :], 0.0)
        right = tl.load(above + rows[:, None] * stride, (rows < size)[:, None], 0.0)
        gradient = tl.dot(left, right, gradient, input_precision="tf32x3")
    inside = (features <= fan_in) & (units < fan_out)
    parameters = state + start + features * fan_out + units
    means, squares = parameters + parameter_count, parameters + parameter_count + parameter_count
    weight = tl.load(parameters, inside, 0.0)
    gradient += tl.where(features < fan_in, penalty * weight, 0.0)
    mean = ADAM[0] * tl.load(means, inside, 0.0) + (1 - ADAM[0]) * gradient
    square = ADAM[1] * tl.load(squares, inside, 0.0) + (1 - ADAM[1]) * gradient * gradient
    tl.debug_barrier()  # threads that hold copies of a value must all have read it
    tl.store(means, mean, inside)
    tl.store(squares, square, inside)
    tl.store(parameters, weight - tl.load(rate) * mean / (tl.sqrt(square) + ADAM[2]), inside)
    if tl.program_id(0) == 0:
        tl.atomic_add(cursor, 1)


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
    (count, size), layers, widths = batches.shape, objective.layers, objective.widths
    middle, reads = objective.code_level, list(range(len(layers)))  # the level that each layer reads
    if normals is not None:  # the draws from the code are one more level
        reads[middle], widths = len(widths), (*widths, layers[middle].fan_in)
    # One row holds a batch row's activations at every level, each followed by a 1 for the bias.
    starts = list(accumulate((ceil_div(width + 1, 16) * 16 for width in widths), initial=0))
    stride = starts.pop() + 64  # an update's last tile reads this far, and drops it
    blank = torch.zeros(stride, dtype=torch.float32)
    blank[[start + width for start, width in zip(starts, widths, strict=True)]] = 1
    values = blank.to(state.device, non_blocking=True).repeat(size, 1)
    deltas, cursor = torch.zeros_like(values), torch.zeros_like(batches[0, :1])
    picks, rate = empty(size, torch.int64, state), empty(1, torch.float32, state)
    row_blocks = ceil_div(size, _ROWS)
    losses, code_losses = empty((count, row_blocks), torch.float32, state), None
    if normals is not None or objective.sparsity:
        code_losses = torch.empty_like(losses)
    tiles = [
        (
            layer.start,
            layer.fan_in,
            layer.fan_out,
            feature,
            unit,
            (below + feature) // 16,
            (above + unit) // 16,
        )
        for layer, below, above in zip(layers, (starts[read] for read in reads), starts[1:], strict=False)
        for feature in range(0, layer.fan_in + 1, _UPDATE["FEATURES"])
        for unit in range(0, layer.fan_out, _UPDATE["UNITS"])
    ]
    tile_table = torch.tensor(tiles).to(state.device, non_blocking=True)
    mask_count, mask_width = (1, 0) if masks is None else masks.shape
    levels, level_deltas = ([table[:, start:] for start in starts] for table in (values, deltas))
    inputs, batches = inputs.contiguous(), batches.contiguous()

    def through(level: int, kind: str, source: Array, target: Array, gates: Array | None) -> None:
        layer = layers[level]
        is_back = kind in ("backward", "ungated")
        depth, width = (layer.fan_out, layer.fan_in) if is_back else (layer.fan_in, layer.fan_out)
        launcher.launch(
            _through_layer,
            (ceil_div(size, _PRODUCT["ROWS"]), ceil_div(width, _PRODUCT["UNITS"])),
            *(source, state, target, gates, picks, size, stride, layer.start, depth, width),
            *(layer.first_unit, mask_width, float(gain)),
            KIND=kind,
            **_PRODUCT,
        )

    def at_code(kind: str, draws: Array | None) -> None:
        lines = 1 if normals is None else len(normals)
        launcher.launch(
            through_code,
            (row_blocks,),
            *(levels[middle], level_deltas[middle], draws, normals, weights, batches, cursor, code_losses),
            *(size, stride, layers[middle].fan_in, lines, done % lines),
            *(float(objective.beta or objective.sparsity), float(gain)),
            KIND=kind,
            LIMIT=LOG_VARIANCE_LIMIT,
            ROWS=_ROWS,
            UNITS=32,
        )

    def step() -> None:
        launcher.launch(
            _take_batch,
            (row_blocks, ceil_div(widths[0], 64)),
            *(
                inputs,
                batches,
                rates,
                cursor,
                values,
                picks,
                rate,
                size,
                widths[0],
                stride,
                done % mask_count,
                mask_count,
            ),
            ROWS=_ROWS,
            UNITS=64,
        )
        for level, read in enumerate(reads):
            if read != level:
                at_code("draw", levels[read])
            if level + 1 == len(layers) or reads[level + 1] != level + 1:
                through(level, "output", levels[read], levels[level + 1], None)
            else:
                through(
                    level, "hidden" if masks is None else "dropout", levels[read], levels[level + 1], masks
                )
        launcher.launch(
            _take_loss,
            (row_blocks,),
            *(
                levels[len(layers)],
                values if labels is None else labels,
                weights,
                batches,
                cursor,
                level_deltas[len(layers)],
                losses,
            ),
            *(size, stride, layers[-1].fan_out, float(objective.margin), *map(float, objective.reference)),
            LOSS=objective.loss,
            ROWS=_ROWS,
            UNITS=32 if layers[-1].fan_out <= 32 else 128,
        )
        for level in range(len(layers) - 1, 0, -1):
            if reads[level] != level:
                through(level, "ungated", level_deltas[level + 1], level_deltas[-1], None)
                at_code("undraw", level_deltas[-1])
            else:
                through(level, "backward", level_deltas[level + 1], level_deltas[level], levels[level])
            if level == middle and objective.sparsity:
                at_code("pull", None)
        launcher.launch(
            _update,
            (len(tiles),),
            *(
                values,
                deltas,
                state,
                tile_table,
                rate,
                cursor,
                size,
                stride,
                state.shape[1],
                float(objective.penalty),
            ),
            ADAM=(MEAN_DECAY, SQUARE_DECAY, EPSILON),
            **_UPDATE,
        )

    replay(step, count, placement_of(state))
    return (losses if code_losses is None else losses + code_losses).sum(1)
