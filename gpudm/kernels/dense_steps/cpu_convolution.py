"""Adam steps on a convolutional autoencoder in Numba.

A vector holds one value of several rows, so any number of channels fills it. Windows are never
copied out: a layer is a list of links between cells, each through one tap's weights.
"""

import math
from functools import partial

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import QUAD, read_only
from gpudm.kernels._numba.simd import Vec, fma, load, load_splat, store, where_less
from gpudm.kernels.dense_steps import Objective
from gpudm.kernels.dense_steps.cpu_parts import LANES, LOSSES, TASK_WORK, aligned_zeros, error_and_delta
from gpudm.kernels.dense_steps.maps import links_of
from gpudm.kernels.dense_steps.portable import adam

_MOST_TASKS = 8
# A row of the layout describes one level and the layer that reads it. The last three say where that
# layer's groups of links begin: a group for each output cell, for each input cell, and for each tap.
_CHANNELS, _CELLS, _STRIDE, _VALUES, _WEIGHTS, _BIAS, _FIRST_UNIT, _BY_OUTPUT, _BY_INPUT, _BY_TAP = range(10)


@inline
def _channel_sums(
    links: Array, table: Array, depth: int, parameters: Array, along: int, offsets: tuple[int, ...]
) -> tuple[Vec, ...]:
    """Four channels of one cell. A link is (its cell in `table`, its tap's weights)."""
    a0 = a1 = a2 = a3 = simd.splat(table, 0)
    for link in range(len(links)):
        cell, tap = links[link, 0], links[link, 1]
        for term in range(depth):
            value, at = load(table, cell + term * LANES), tap + term * along
            a0 = fma(value, load_splat(parameters, at + offsets[0]), a0)
            a1 = fma(value, load_splat(parameters, at + offsets[1]), a1)
            a2 = fma(value, load_splat(parameters, at + offsets[2]), a2)
            a3 = fma(value, load_splat(parameters, at + offsets[3]), a3)
    return a0, a1, a2, a3


@inline
def _quad(first: int, count: int, step: int) -> tuple[int, int, int, int]:
    """Offsets of four channels. The last one stands in for any past the end."""
    last = count - 1
    return first * step, min(first + 1, last) * step, min(first + 2, last) * step, min(first + 3, last) * step


@inline
def _forward(
    layout: Array, level: int, links: Array, starts: Array, parameters: Array, values: Array, kept: Array
) -> None:
    below, above, hidden = layout[level], layout[level + 1], level + 2 < len(layout)
    width = above[_CHANNELS]
    for cell in range(above[_CELLS]):
        group = links[starts[below[_BY_OUTPUT] + cell] : starts[below[_BY_OUTPUT] + cell + 1]]
        for first in range(0, width, QUAD):
            sums = _channel_sums(group, values, below[_CHANNELS], parameters, width, _quad(first, width, 1))
            for member in range(min(QUAD, width - first)):
                at = (first + member) * LANES
                value = sums[member] + load_splat(parameters, below[_BIAS] + first + member)
                if hidden:
                    value = simd.maximum(value, 0) * load(kept, below[_FIRST_UNIT] * LANES + at)
                store(values, above[_VALUES] + cell * above[_STRIDE] + at, value)


@inline
def _backward(
    layout: Array,
    level: int,
    links: Array,
    starts: Array,
    parameters: Array,
    gain: float,
    values: Array,
    deltas: Array,
) -> None:
    below, depth = layout[level], layout[level + 1, _CHANNELS]
    width = below[_CHANNELS]
    for cell in range(below[_CELLS]):
        group = links[starts[below[_BY_INPUT] + cell] : starts[below[_BY_INPUT] + cell + 1]]
        for first in range(0, width, QUAD):
            sums = _channel_sums(group, deltas, depth, parameters, 1, _quad(first, width, depth))
            for member in range(min(QUAD, width - first)):
                at = below[_VALUES] + cell * below[_STRIDE] + (first + member) * LANES
                store(deltas, at, where_less(0, load(values, at), sums[member] * gain, 0))


@inline
def _tap_sums(
    links: Array, values: Array, source: int, deltas: Array, offsets: tuple[int, ...]
) -> tuple[Vec, ...]:
    """Two input channels times four output channels. A link is (its input cell, its output cell)."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = simd.splat(values, 0)
    for link in range(len(links)):
        below, above = links[link, 0] + source, links[link, 1]
        one, other = load(values, below), load(values, below + LANES)
        s0, s1 = load(deltas, above + offsets[0]), load(deltas, above + offsets[1])
        a0, b0, a1, b1 = fma(one, s0, a0), fma(other, s0, b0), fma(one, s1, a1), fma(other, s1, b1)
        s2, s3 = load(deltas, above + offsets[2]), load(deltas, above + offsets[3])
        a2, b2, a3, b3 = fma(one, s2, a2), fma(other, s2, b2), fma(one, s3, a3), fma(other, s3, b3)
    return a0, a1, a2, a3, b0, b1, b2, b3


@inline
def _add_gradient(
    layout: Array, level: int, links: Array, starts: Array, values: Array, deltas: Array, gradient: Array
) -> None:
    below, above = layout[level], layout[level + 1]
    depth, width = below[_CHANNELS], above[_CHANNELS]
    for tap in range((below[_BIAS] - below[_WEIGHTS]) // (depth * width)):
        group = links[starts[below[_BY_TAP] + tap] : starts[below[_BY_TAP] + tap + 1]]
        for first in range(0, width, QUAD):
            for source in range(0, depth, 2):
                sums = _tap_sums(group, values, source * LANES, deltas, _quad(first, width, LANES))
                for other in range(min(2, depth - source)):
                    at = below[_WEIGHTS] + (tap * depth + source + other) * width + first
                    for member in range(min(QUAD, width - first)):
                        gradient[at + member] += simd.total(sums[other * QUAD + member])
    for channel in range(width):
        total = simd.splat(deltas, 0)
        for cell in range(above[_CELLS]):
            total += load(deltas, above[_VALUES] + cell * above[_STRIDE] + channel * LANES)
        gradient[below[_BIAS] + channel] += simd.total(total)


@kernel
def _add_task(
    layout: Array,
    links: Array,
    starts: Array,
    parameters: Array,
    gradients: Array,
    scratch: Array,
    inputs: Array,
    weights: Array,
    masks: Array,
    loss: int,
    gain: float,
    rows: Array,
    step: int,
    task: int,
) -> float:
    """Add up the gradient of a task's rows of the batch, and return their share of its loss."""
    values, deltas, gradient = scratch[task, 0], scratch[task, 1], gradients[task]
    shares, kept = np.empty(LANES, np.float32), np.empty(masks.shape[1] * LANES, np.float32)
    cells, channels, stride = layout[0, _CELLS], layout[0, _CHANNELS], layout[0, _STRIDE]
    levels, outputs, summed = len(layout) - 1, layout[-1, _VALUES], 0.0
    for start in range(task * LANES, len(rows), len(gradients) * LANES):
        for lane in range(LANES):
            row = rows[min(start + lane, len(rows) - 1)]
            shares[lane] = weights[row] / len(rows) if start + lane < len(rows) else 0
            source, mask = inputs[row], masks[(row + step) & (len(masks) - 1)]
            for unit in range(len(mask)):
                kept[np.uint64(unit * LANES + lane)] = mask[unit]
            for channel in range(channels):
                for cell in range(cells):
                    at = np.uint64(cell * stride + channel * LANES + lane)
                    values[at] = source[np.uint64(cell * channels + channel)]
        for level in range(levels):
            _forward(layout, level, links, starts, parameters, values, kept)
        total, share = simd.splat(values, 0), load(shares, 0)
        for cell in range(cells):
            for channel in range(channels):
                place = cell * stride + channel * LANES
                error, delta = error_and_delta(loss, load(values, outputs + place), load(values, place))
                total = fma(error, share, total)
                store(deltas, outputs + place, delta * share)
        summed += simd.total(total)
        for level in range(levels - 1, -1, -1):
            _add_gradient(layout, level, links, starts, values, deltas, gradient)
            if level:
                _backward(layout, level, links, starts, parameters, gain, values, deltas)
    return summed


def _layout(objective: Objective) -> tuple[Array, Array, Array]:
    """The levels, all links as pairs of offsets, and where each group of links starts."""
    grids, layout = objective.grids, np.zeros((len(objective.widths), _BY_TAP + 1), np.int64)
    layout[:, _CHANNELS], layout[:, _CELLS] = objective.widths, [math.prod(grid) for grid in grids]
    # The spare channel completes an odd pair, and keeps cells from falling into the same cache sets.
    layout[:, _STRIDE] = (layout[:, _CHANNELS] + 1) * LANES
    layout[1:, _VALUES] = np.cumsum(layout[:-1, _CELLS] * layout[:-1, _STRIDE])
    links, sizes = [], [0]
    for level, (layer, below, above) in enumerate(zip(objective.layers, layout, layout[1:], strict=False)):
        narrows = level < objective.code_level
        coarse, fine, tap = links_of(grids[level if narrows else level + 1], objective.kernel_size)
        source, target = (fine, coarse) if narrows else (coarse, fine)
        reads, writes = below[_VALUES] + source * below[_STRIDE], above[_VALUES] + target * above[_STRIDE]
        through = layer.start + tap * below[_CHANNELS] * layer.fan_out
        below[[_WEIGHTS, _BIAS, _FIRST_UNIT]] = layer.start, layer.stop - layer.fan_out, layer.first_unit
        for column, key, groups, pairs in (
            (_BY_OUTPUT, target, above[_CELLS], (reads, through)),
            (_BY_INPUT, source, below[_CELLS], (writes, through)),
            (_BY_TAP, tap, layer.fan_in // below[_CHANNELS], (reads, writes)),
        ):
            below[column] = len(sizes) - 1
            links.append(np.column_stack(pairs)[np.argsort(key, kind="stable")])
            sizes += np.bincount(key, minlength=groups).tolist()
    return layout, np.concatenate(links), np.cumsum(sizes)


def convolution_steps(
    state: Array,
    inputs: Array,
    weights: Array | None,
    masks: Array | None,
    gain: float,
    batches: Array,
    rates: Array,
    done: int,
    objective: Objective,
) -> Array:
    (layout, links, starts), (count, size) = _layout(objective), batches.shape
    cells = np.minimum(layout[:-1, _CELLS], layout[1:, _CELLS])
    work = size * int(cells @ (layout[:-1, _BIAS] - layout[:-1, _WEIGHTS]))
    tasks = 1 << (max(1, min(work // TASK_WORK, -(-size // LANES), _MOST_TASKS)).bit_length() - 1)
    gradients, losses = np.zeros((tasks, state.shape[1]), np.float32), np.empty(count, np.float32)
    add_task = partial(
        _add_task,
        *(layout, links, starts, state[0], gradients),
        aligned_zeros(tasks, 2, layout[-1, _VALUES] + layout[-1, _CELLS] * layout[-1, _STRIDE]),
        read_only(inputs),
        read_only(np.ones(len(inputs), np.float32) if weights is None else weights),
        read_only(np.ones((1, sum(objective.widths[1:-1])), np.float32) if masks is None else masks),
        *(LOSSES.index(objective.loss), float(gain)),
    )
    with np.errstate(all="ignore"):  # divergence shows in the loss
        for step, rows in enumerate(read_only(batches)):
            losses[step] = sum(parallel_map(partial(add_task, rows, done + step), range(tasks)))
            adam(state, gradients.sum(axis=0), rates[step])
            gradients.fill(0)
    return losses
