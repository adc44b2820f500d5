"""A trained dense ReLU network, and the scaling of its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64
from gpudm.core import Rows
from gpudm.core.moments import column_ranges, mean_and_scale
from gpudm.kernels.dense_steps import Loss, layers_of
from gpudm.kernels.dense_steps.gradient import affine_maps, forward

# A new value further out than this many scales counts as this far, so that squared errors stay finite.
_FURTHEST = 1e100


class Scaling(NamedTuple):
    """Inputs are (value - shift) / scale, taken in float64. A constant column has the scale 1."""

    shift: Array
    scale: Array

    @classmethod
    def standard(cls, rows: Rows) -> Self:
        return cls(*map(to_host, mean_and_scale(rows)))

    @classmethod
    def min_max(cls, rows: Rows) -> Self:
        return cls(rows.frame.low, to_host(column_ranges(rows)))

    def training_inputs(self, rows: Rows) -> Array:
        """All rows, scaled and then rounded to float32."""
        xp, shift, scale = rows.place.xp, *map(rows.place.put, self)

        def of_tile(tile: Array) -> Array:
            return xp.astype((as_float64(tile) - shift) / scale, xp.float32)

        return rows.collect(lambda _, block: map_tiles(of_tile, block))


@dataclass(frozen=True, eq=False)
class DenseNetwork:
    """Trained in float32 and applied in float64, so that a row's answer does not depend on its batch."""

    scaling: Scaling
    widths: tuple[int, ...]  # inputs, hidden layers, outputs
    loss: Loss
    parameters: Array  # flat, on the host: each layer's (fan_in, fan_out) weights, then its bias

    def apply(self, rows: Rows, answer: Callable[[Array, Callable[[Array], Array]], Array]) -> Array:
        """`answer(scaled rows, the network as a function)` of every tile."""
        place = rows.place
        xp, shift, scale = place.xp, *map(place.put, self.scaling)
        maps = affine_maps(as_float64(place.put(self.parameters)), layers_of(self.widths))
        reach = place.put(_FURTHEST * np.minimum(self.scaling.scale, 1e205))

        def of_tile(tile: Array) -> Array:
            inputs = xp.maximum(xp.minimum(as_float64(tile) - shift, reach), -reach) / scale
            return answer(inputs, lambda seen: forward(maps, seen)[-1])

        return rows.collect(lambda _, block: map_tiles(of_tile, block, bytes_per_row=8 * sum(self.widths)))
