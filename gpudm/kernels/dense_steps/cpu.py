"""Adam steps in Numba.

A batch goes through the network in chunks of rows that stay in the cache. Matrices are row-major,
padded to whole vectors; what lands in the padding is never read into a real value. Each layer's
activations end in a 1, so that its bias is one more row of weights.
"""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd, simd_math
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import QUAD, pack, read_only
from gpudm.kernels._numba.simd import Vec, fma, load, load_splat, store, where_less
from gpudm.kernels.dense_steps import EPSILON, MEAN_DECAY, NUDGE, SQUARE_DECAY, Objective
from gpudm.kernels.dense_steps.cpu_code import draw_code, pull_code, undraw_code
from gpudm.kernels.dense_steps.cpu_convolution import convolution_steps
from gpudm.kernels.dense_steps.cpu_parts import (
    BCE,
    DEVIATION,
    LANES,
    LOSSES,
    MSE,
    TASK_WORK,
    aligned_zeros,
    error_and_delta,
)

_CHUNK = 64
_CALL_WORK = 1 << 28  # the forward pass's multiply-adds that Ctrl-C waits for
_MOST_TASKS = 16
# A row of the layout describes one level of activations and the layer that reads it.
_WIDTH, _FAN_IN, _HAS_RELU, _STRIDE, _VALUES, _WEIGHTS, _TRANSPOSED, _FIRST_UNIT = range(8)


@inline
def _product(
    left: Array, at: int, across: int, along: int, right: Array, first: int, stride: int, depth: int
) -> tuple[Vec, ...]:
    """Four rows of a matrix product, one vector wide. `left` steps `across` rows and `along` the sum."""
    a0 = a1 = a2 = a3 = simd.splat(right, 0)
    for term in range(depth):
        values, offset = load(right, first + term * stride), at + term * along
        a0 = fma(values, load_splat(left, offset), a0)
        a1 = fma(values, load_splat(left, offset + across), a1)
        a2 = fma(values, load_splat(left, offset + 2 * across), a2)
        a3 = fma(values, load_splat(left, offset + 3 * across), a3)
    return a0, a1, a2, a3


@inline
def _forward(
    layout: Array, level: int, count: int, parameters: Array, values: Array, masks: Array, picks: Array
) -> None:
    below, above = layout[level], layout[level + 1]
    across, stride, depth, width = below[_STRIDE], above[_STRIDE], below[_FAN_IN] + 1, above[_WIDTH]
    source, weights, target, first_unit = below[_VALUES], below[_WEIGHTS], above[_VALUES], below[_FIRST_UNIT]
    hidden = above[_HAS_RELU] > 0
    for row in range(count):
        values[source + row * across + depth - 1] = 1
    for unit in range(0, width, LANES):
        for row in range(0, count, QUAD):
            sums = _product(
                values, source + row * across, across, 1, parameters, weights + unit, stride, depth
            )
            for member in range(QUAD):
                value = sums[member]
                if hidden:
                    value = simd.maximum(value, 0)
                    if masks.size:
                        value *= load(masks, picks[row + member] + first_unit + unit)
                store(values, target + (row + member) * stride + unit, value)


@inline
def _row_loss(
    loss: int,
    layout: Array,
    row: int,
    label: int,
    share: float,
    values: Array,
    deltas: Array,
    counting: Array,
) -> float:
    """Returns the row's loss, and stores its deltas times `share`."""
    width, at = layout[-1, _WIDTH], layout[-1, _VALUES] + row * layout[-1, _STRIDE]
    total, lane = simd.splat(values, 0), load(counting, 0)
    if loss in (MSE, BCE):
        for unit in range(0, width, LANES):
            target = load(values, row * layout[0, _STRIDE] + unit)
            error, delta = error_and_delta(loss, load(values, at + unit), target)
            total += where_less(lane, width - unit, error, 0)
            store(deltas, at + unit, where_less(lane, width - unit, delta * share, 0))
        return float(simd.total(total))
    top = values[at]
    for unit in range(width):
        top = max(top, values[np.uint64(at + unit)])
    for unit in range(0, width, LANES):
        # The floor is far below float32's rounding, and keeps later products from being subnormal.
        odds = simd_math.exp(simd.maximum(load(values, at + unit) - top, -30))
        odds = where_less(lane, width - unit, odds, 0)
        store(deltas, at + unit, odds)
        total += odds
    summed = simd.total(total)
    for unit in range(0, width, LANES):
        is_label = where_less(simd.absolute(lane - (label - unit)), 0.5, share, 0)
        store(deltas, at + unit, load(deltas, at + unit) * (share / summed) - is_label)
    return float(math.log(summed) + (top - values[at + label]))


@inline
def _deviation(
    terms: tuple[float, ...], at: int, label: int, share: float, values: Array, deltas: Array
) -> float:
    """As `_row_loss`, for the one output at `at`."""
    margin, mean, spread = terms
    excess = (values[at] - mean) / spread - margin * label
    sign = -1.0 if excess < 0 else 1.0 if excess > 0 and label == 0 else 0.0
    deltas[at] = sign * share / spread
    return float(sign * excess)


@inline
def _backward(
    layout: Array,
    level: int,
    count: int,
    gain: float,
    transposed: Array,
    values: Array,
    deltas: Array,
    gradient: Array,
) -> None:
    """Add the layer's gradient, and pass the deltas down."""
    below, above = layout[level], layout[level + 1]
    across, stride, fan_in, fan_out = below[_STRIDE], above[_STRIDE], below[_FAN_IN], above[_WIDTH]
    source, weights, target, panels = below[_VALUES], below[_WEIGHTS], above[_VALUES], below[_TRANSPOSED]
    for unit in range(0, fan_out, LANES):
        for feature in range(0, fan_in + 1, QUAD):
            sums = _product(values, source + feature, 1, across, deltas, target + unit, stride, count)
            for member in range(QUAD):
                at = weights + (feature + member) * stride + unit
                store(gradient, at, load(gradient, at) + sums[member])
    floor, factor = (0.0, gain) if below[_HAS_RELU] else (-math.inf, 1.0)
    for unit in range(0, fan_in if level else 0, LANES):
        for row in range(0, count, QUAD):
            sums = _product(
                deltas, target + row * stride, stride, 1, transposed, panels + unit * stride, LANES, fan_out
            )
            for member in range(QUAD):
                at = source + (row + member) * across + unit
                store(deltas, at, where_less(floor, load(values, at), sums[member] * factor, 0))


@inline
def _adam(layout: Array, level: int, rate: float, penalty: float, state: Array, gradients: Array) -> None:
    """Sum the tasks' gradients in order, clear them, and update one layer."""
    size, fan_in, stride = state.shape[1], layout[level, _FAN_IN], layout[level + 1, _STRIDE]
    for feature in range(fan_in + 1):
        first = layout[level, _WEIGHTS] + feature * stride
        for at in range(first, first + layout[level + 1, _WIDTH], LANES):
            weight = load(state, at)
            gradient = weight * (penalty if feature < fan_in else 0.0)
            for task in range(len(gradients)):
                gradient += load(gradients, task * size + at)
                store(gradients, task * size + at, simd.splat(state, 0))
            mean = fma(load(state, size + at), MEAN_DECAY, fma(gradient, 1 - MEAN_DECAY, NUDGE))
            square = fma(gradient, gradient * (1 - SQUARE_DECAY), NUDGE * NUDGE)
            square = fma(load(state, 2 * size + at), SQUARE_DECAY, square)
            store(state, size + at, mean)
            store(state, 2 * size + at, square)
            store(state, at, weight - rate * mean / (simd.sqrt(square) + EPSILON))


@kernel
def _run_steps(
    layout: Array,
    state: Array,
    transposed: Array,
    gradients: Array,
    scratch: Array,
    inputs: Array,
    labels: Array,
    weights: Array,
    masks: Array,
    normals: Array,
    batches: Array,
    rates: Array,
    losses: Array,
    loss: int,
    gain: float,
    penalty: float,
    code_weight: float,
    deviation: tuple[float, ...],
    done: int,
    steps: tuple[int, int],
    task: int,
    update: bool,
) -> None:
    """For each step: the gradient of a task's rows, if there is such a task, and then the update.

    `code_weight` is beta where there are `normals`, and else the sparsity.
    """
    size, tasks, levels, d = batches.shape[1], len(gradients), len(layout) - 1, inputs.shape[1]
    first, last = size * task // tasks, min(size * (task + 1) // tasks, size)
    values, deltas, gradient = scratch[task % tasks, 0], scratch[task % tasks, 1], gradients[task % tasks]
    picks, counting = np.zeros(_CHUNK, np.int64), np.empty(LANES, np.float32)
    shares, kept = np.empty(_CHUNK), np.empty((_CHUNK, normals.shape[1], 3), np.float32)
    middle = len(layout) // 2
    code, stride, width = layout[middle, _VALUES], layout[middle, _STRIDE], layout[middle, _WIDTH]
    for lane in range(LANES):
        counting[lane] = lane
    for step in range(*steps):
        for start in range(first, last, _CHUNK):
            rows = batches[step, start : min(start + _CHUNK, last)]
            for at, row in enumerate(rows):
                picks[at] = ((row + done + step) & (len(masks) - 1)) * masks.shape[1]
                shares[at] = (weights[row] if weights.size else 1.0) / size
                source, target = inputs[row], values[at * layout[0, _STRIDE] :]
                for feature in range(d):
                    target[feature] = source[feature]
            summed = 0.0
            for level in range(levels):
                for at in range(len(rows) if level == middle and normals.size else 0):
                    drawn = normals[(rows[at] + done + step) & (len(normals) - 1)]
                    summed += draw_code(
                        code + at * stride, width, drawn, code_weight * shares[at], values, kept[at]
                    )
                _forward(layout, level, len(rows), state, values, masks, picks)
            for at, row in enumerate(rows):
                share, label = shares[at], labels[row] if labels.size else 0
                if loss == DEVIATION:
                    output = layout[-1, _VALUES] + at * layout[-1, _STRIDE]
                    summed += share * _deviation(deviation, output, label, share, values, deltas)
                else:
                    summed += share * _row_loss(loss, layout, at, label, share, values, deltas, counting)
            for level in range(levels - 1, -1, -1):
                _backward(layout, level, len(rows), gain, transposed, values, deltas, gradient)
                for at in range(
                    len(rows) if level == middle and (normals.size > 0 or code_weight > 0) else 0
                ):
                    if normals.size:
                        undraw_code(code + at * stride, width, kept[at], deltas)
                    else:
                        pull = code_weight * shares[at]
                        summed += pull * pull_code(
                            code + at * stride, width, pull * gain, counting, values, deltas
                        )
            losses[task, step] += summed
        if update:
            for level in range(levels):
                _adam(layout, level, rates[step], penalty, state, gradients)
            _transpose(layout, state, transposed)


@kernel
def _transpose(layout: Array, state: Array, transposed: Array) -> None:
    """Lay the weights of every layer but the first out as panels, for the backward pass."""
    rows = np.empty(LANES, np.int64)
    for level in range(1, len(layout) - 1):
        fan_in, stride, first = layout[level, _FAN_IN], layout[level + 1, _STRIDE], layout[level, _WEIGHTS]
        matrix = state[0, first : first + fan_in * stride].reshape(fan_in, stride)
        unchanged = np.zeros(stride + 1, np.float32)
        unchanged[stride] = 1
        for unit in range(0, fan_in, LANES):
            for lane in range(LANES):
                rows[lane] = min(unit + lane, fan_in - 1)
            pack(matrix, rows, 0, unchanged, transposed[layout[level, _TRANSPOSED] + unit * stride :])


def _round_up(sizes: Array, multiple: int) -> Array:
    return -(-sizes // multiple) * multiple


def _layout(objective: Objective) -> Array:
    """The last row's offsets of weights are their total sizes."""
    widths, fan_ins = np.array(objective.widths), np.array([layer.fan_in for layer in objective.layers])
    has_relu = np.r_[False, fan_ins[1:] == widths[1:-1], False]  # all hidden levels but a variational code
    # The spare cache line holds the 1, and keeps rows from falling into the same cache sets.
    strides = _round_up(widths, max(LANES, 16)) + 16
    sizes = (
        _CHUNK * strides[:-1],
        _round_up(fan_ins + 1, QUAD) * strides[1:],
        _round_up(fan_ins, LANES) * strides[1:] * (np.arange(len(widths) - 1) > 0),
        widths[1:],
    )
    offsets = (np.append(0, np.cumsum(size)) for size in sizes)
    return np.column_stack([widths, np.append(fan_ins, 0), has_relu, strides, *offsets])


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
    if objective.grid:
        return convolution_steps(state, inputs, weights, masks, gain, batches, rates, done, objective)
    layout, (count, size) = _layout(objective), batches.shape
    padded, transposed = aligned_zeros(3, layout[-1, _WEIGHTS]), aligned_zeros(layout[-1, _TRANSPOSED])
    twins = []  # each layer's state, as given and as padded
    for layer, (start, stop), stride in zip(
        objective.layers, pairwise(layout[:, _WEIGHTS]), layout[1:, _STRIDE], strict=True
    ):
        roomy = padded[:, start:stop].reshape(3, -1, stride)[:, : layer.fan_in + 1, : layer.fan_out]
        twins.append((state[:, layer.start : layer.stop].reshape(roomy.shape), roomy))
    for given, roomy in twins:
        roomy[...] = given
    _transpose(layout, padded, transposed)

    work = size * state.shape[1]
    tasks = 1 << (max(1, min(work // TASK_WORK, size // _CHUNK, _MOST_TASKS)).bit_length() - 1)
    losses = np.zeros((tasks, count))
    scratch = aligned_zeros(tasks, 2, layout[-1, _VALUES] + _CHUNK * layout[-1, _STRIDE])
    examples = (
        read_only(inputs),
        read_only(np.empty(0, np.int64) if labels is None else labels),
        read_only(np.empty(0, np.float32) if weights is None else weights),
        np.empty((0, 0), np.float32) if masks is None else np.pad(masks, ((0, 0), (0, LANES))),
        read_only(np.empty((0, 0), np.float32) if normals is None else normals),
    )
    run_steps = partial(
        _run_steps,
        *(layout, padded, transposed, aligned_zeros(tasks, padded.shape[1]), scratch, *examples),
        *(
            read_only(batches),
            rates,
            losses,
            LOSSES.index(objective.loss),
            float(gain),
            float(objective.penalty),
            float(objective.beta or objective.sparsity),
            tuple(map(float, (objective.margin, *objective.reference))),
            done,
        ),
    )
    for steps in spans(count, max(1, _CALL_WORK // work) if tasks == 1 else 1):
        if tasks > 1:
            parallel_map(partial(run_steps, steps, update=False), range(tasks))
        run_steps(steps, 0 if tasks == 1 else tasks, True)
    for given, roomy in twins:
        given[...] = roomy
    with np.errstate(over="ignore"):  # divergence shows in the loss
        return losses.sum(axis=0).astype(np.float32)
