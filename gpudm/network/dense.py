"""A trained network, and the scaling of its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core import Rows, saved
from gpudm.core.moments import column_ranges, mean_and_scale
from gpudm.kernels.dense_steps import Loss, Objective
from gpudm.kernels.dense_steps.gradient import code_of, outputs_of
from gpudm.kernels.dense_steps.maps import maps_of

# A new value further out than this many scales counts as this far, so that squared errors stay finite.
_FURTHEST = 1e100


@saved("network_scaling")
class Scaling(NamedTuple):
    """Inputs are (value - shift) / scale, taken in float64. A constant column has the scale 1."""

    shift: Array
    scale: Array

    @classmethod
    def standard(cls, rows: Rows) -> Self:
        return cls(*map(to_host, mean_and_scale(rows)))

    @classmethod
    def min_max(cls, rows: Rows) -> Self:
        return cls(rows.bounds.low, to_host(column_ranges(rows)))

    def training_inputs(self, rows: Rows, change: Callable[[Array], Array] = lambda scaled: scaled) -> Array:
        """All rows, scaled, changed, and then rounded to float32."""
        xp, shift, scale = rows.place.xp, *map(rows.place.put, self)

        def of_tile(tile: Array) -> Array:
            return xp.astype(change((as_float64(tile) - shift) / scale), xp.float32)

        return rows.collect(lambda _, block: map_tiles(of_tile, block))


@saved("dense_network")
@dataclass(frozen=True, eq=False)
class DenseNetwork:
    """Trained in float32 and applied in float64, so that a row's answer does not depend on its batch."""

    scaling: Scaling
    widths: tuple[int, ...]  # inputs, hidden layers, outputs
    loss: Loss
    parameters: Array  # flat, on the host: each layer's (fan_in, fan_out) weights, then its bias
    # As in `Objective`.
    beta: float | None = None
    grid: tuple[int, ...] = ()
    kernel_size: int = 1

    @classmethod
    def of(cls, scaling: Scaling, objective: Objective, parameters: Array) -> Self:
        shape = objective.beta, objective.grid, objective.kernel_size
        return cls(scaling, objective.widths, objective.loss, parameters, *shape)

    def apply(
        self, rows: Rows, answer: Callable[[Array, Callable[[Array], Array]], Array], to_code: bool = False
    ) -> Array:
        """`answer(scaled rows, the network as a function)` of every tile. `to_code` stops at the middle."""
        place = rows.place
        xp, shift, scale = place.xp, *map(place.put, self.scaling)
        objective = Objective(
            self.widths, self.loss, beta=self.beta, grid=self.grid, kernel_size=self.kernel_size
        )
        maps = maps_of(as_float64(place.put(self.parameters)), objective)
        network, width = (
            partial(code_of if to_code else outputs_of, objective, maps),
            8 * sum(objective.sizes),
        )
        reach = place.put(_FURTHEST * np.minimum(self.scaling.scale, 1e205))

        def of_tile(tile: Array) -> Array:
            inputs = xp.maximum(xp.minimum(as_float64(tile) - shift, reach), -reach) / scale
            return answer(inputs, network)

        return rows.collect(lambda _, block: map_tiles(of_tile, block, bytes_per_row=width))
