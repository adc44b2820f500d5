"""The affine maps between a network's levels, on the Array API. Each takes and gives flat rows."""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, namespace, placement_of
from gpudm.kernels.dense_steps import Objective


class Dense:
    """It holds views of the parameters, and so follows later changes to them."""

    def __init__(self, matrix: Array) -> None:
        self.xp, self.weights, self.bias = namespace(matrix), matrix[:-1, :], matrix[-1, :]

    def forward(self, inputs: Array) -> Array:
        outputs = inputs @ self.weights
        outputs += self.bias
        return outputs

    def dropped(self, outputs: Array, masks: Array) -> Array:
        outputs *= masks
        return outputs

    def gradient(self, inputs: Array, deltas: Array) -> list[Array]:
        """The weights' and the bias's, flat, from the deltas at the outputs."""
        return [self.xp.reshape(inputs.T @ deltas, (-1,)), self._summed(deltas)]

    def backward(self, deltas: Array) -> Array:
        """The deltas at the inputs."""
        return deltas @ self.weights.T

    def _summed(self, deltas: Array) -> Array:
        return self.xp.ones_like(deltas[:, 0]) @ deltas  # a product sums short rows faster than `sum`


class Links(NamedTuple):
    """Each tap of each coarse cell's window that falls on the fine grid. Cells are numbered row by row."""

    coarse: Array
    fine: Array
    tap: Array


@cache
def links_of(fine_grid: tuple[int, ...], kernel_size: int) -> Links:
    """Along each axis, tap t of coarse cell c is the fine cell 2c + t - (kernel_size - 1) // 2."""
    coarse = np.indices([(side + 1) // 2 for side in fine_grid]).reshape(len(fine_grid), -1).T
    offsets = np.array(list(product(range(kernel_size), repeat=len(fine_grid)))) - (kernel_size - 1) // 2
    reached = 2 * coarse[:, None] + offsets
    cell, tap = np.nonzero(((reached >= 0) & (reached < fine_grid)).all(axis=2))
    return Links(cell, np.ravel_multi_index(tuple(reached[cell, tap].T), fine_grid), tap)


class _Windowed(Dense):
    """Shares its weights among the windows of a grid. A row holds cell after cell, each with its channels."""

    def __init__(self, matrix: Array, fine_grid: tuple[int, ...], kernel_size: int) -> None:
        super().__init__(matrix)
        coarse, fine, tap = links_of(fine_grid, kernel_size)
        self.taps, self.n_fine = kernel_size ** len(fine_grid), math.prod(fine_grid)
        self.n_coarse, slot = int(coarse[-1]) + 1, coarse * self.taps + tap
        # Where there is no link, a table points just past the last cell, at zeros.
        cells = np.full(self.n_coarse * self.taps, self.n_fine)
        cells[slot] = fine
        order = np.argsort(fine, kind="stable")
        turn = np.arange(len(order)) - np.searchsorted(fine[order], fine[order])
        slots = np.full((turn.max() + 1, self.n_fine), len(cells))
        slots[turn, fine[order]] = slot[order]
        self._cells, self._slots = map(placement_of(matrix).put, (cells, slots.ravel()))

    def dropped(self, outputs: Array, masks: Array) -> Array:
        """Whole channels are dropped."""
        (n, channels), xp = masks.shape, self.xp
        return xp.reshape(xp.reshape(outputs, (n, -1, channels)) * masks[:, None, :], (n, -1))

    def _by_cell(self, rows: Array) -> Array:
        """Rows on the coarse grid, as a line for each cell."""
        return self.xp.reshape(rows, (rows.shape[0] * self.n_coarse, -1))

    def _by_row(self, cells: Array) -> Array:
        return self.xp.reshape(cells, (cells.shape[0] // self.n_coarse, -1))

    def _unfolded(self, rows: Array) -> Array:
        """Rows on the fine grid, as a line for each window."""
        return self._by_cell(self._taken(rows, self.n_fine, self._cells))

    def _folded(self, windows: Array) -> Array:
        """The transpose of `_unfolded`: each fine cell sums its places in the windows."""
        places = self._taken(self._by_row(windows), self.n_coarse * self.taps, self._slots)
        n, _, channels = places.shape
        return self.xp.sum(self.xp.reshape(places, (n, -1, self.n_fine * channels)), axis=1)

    def _taken(self, rows: Array, count: int, table: Array) -> Array:
        xp = self.xp
        cells = xp.reshape(rows, (rows.shape[0], count, -1))
        return xp.take(xp.concat([cells, xp.zeros_like(cells[:, :1, :])], axis=1), table, axis=1)


class Narrowing(_Windowed):
    """A convolution of stride 2."""

    def forward(self, inputs: Array) -> Array:
        return self._by_row(super().forward(self._unfolded(inputs)))

    def gradient(self, inputs: Array, deltas: Array) -> list[Array]:
        return super().gradient(self._unfolded(inputs), self._by_cell(deltas))

    def backward(self, deltas: Array) -> Array:
        return self._folded(super().backward(self._by_cell(deltas)))


class Widening(_Windowed):
    """A transposed convolution of stride 2."""

    def forward(self, inputs: Array) -> Array:
        outputs = self._folded(self._by_cell(inputs) @ self._by_channel())
        outputs += self.xp.tile(self.bias, (self.n_fine,))
        return outputs

    def gradient(self, inputs: Array, deltas: Array) -> list[Array]:
        xp, fan_out = self.xp, self.bias.shape[0]
        by_channel = xp.reshape(self._by_cell(inputs).T @ self._unfolded(deltas), (-1, self.taps, fan_out))
        by_tap = xp.reshape(xp.permute_dims(by_channel, (1, 0, 2)), (-1,))
        return [by_tap, self._summed(xp.reshape(deltas, (-1, fan_out)))]

    def backward(self, deltas: Array) -> Array:
        return self._by_row(self._unfolded(deltas) @ self._by_channel().T)

    def _by_channel(self) -> Array:
        """The weights as what each input channel adds to a whole window."""
        xp, fan_out = self.xp, self.bias.shape[0]
        by_tap = xp.reshape(self.weights, (self.taps, -1, fan_out))
        return xp.reshape(xp.permute_dims(by_tap, (1, 0, 2)), (-1, self.taps * fan_out))


def maps_of(parameters: Array, objective: Objective) -> list[Dense]:
    xp, grids, size = namespace(parameters), objective.grids, objective.kernel_size
    matrices = [xp.reshape(parameters[one.start : one.stop], (-1, one.fan_out)) for one in objective.layers]
    if not objective.grid:
        return [Dense(matrix) for matrix in matrices]
    return [
        Narrowing(matrix, grids[at], size)
        if at < objective.code_level
        else Widening(matrix, grids[at + 1], size)
        for at, matrix in enumerate(matrices)
    ]
