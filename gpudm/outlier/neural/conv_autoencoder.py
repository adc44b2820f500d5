"""Reconstruction error of a convolutional autoencoder."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from gpudm.core import register
from gpudm.core.parameters import Count
from gpudm.errors import InputError
from gpudm.kernels.dense_steps import Objective
from gpudm.outlier.neural._reconstruction import Reconstructor


@register("conv_autoencoder")
@dataclass(eq=False, repr=False)
class ConvAutoencoder(Reconstructor):
    """An autoencoder for rows that are signals or images.

    Parameters
    ----------
    input_shape : int or list of int, optional
        How a row unfolds, its last axis running fastest: [length], [height, width] or
        [height, width, channels]. By default it is one signal. Several signals are [length, 1, channels].
    channels : list of int, default=(16, 32)
        The encoder's ReLU convolutions, each of stride 2. The decoder mirrors them by transposed ones.
    kernel_size : int, default=3
        The width of each convolution.
    epoch_num, batch_size, lr, loss, dropout_rate, random_state
        As in `Autoencoder`, but dropout leaves out whole channels.

    Notes
    -----
    Edges are padded with zeros, so sides may have any length. Columns are scaled one by one.
    Dropout leaves out whole channels because neighbouring cells repeat each other.

    References
    ----------
    .. [1] Masci, Meier, Cireşan, Schmidhuber. "Stacked Convolutional Auto-Encoders for Hierarchical
       Feature Extraction." ICANN 2011.
    """

    input_shape: Sequence[Count] | Count | None = None
    _: KW_ONLY
    channels: Sequence[Count] = (16, 32)
    kernel_size: Annotated[int, Ge(2), Le(64)] = 3

    def check_parameters(self) -> None:
        super().check_parameters()
        if len(self.channels) == 0:
            raise InputError("channels is empty. Give at least one layer's channels, such as [16, 32].")
        if not 1 <= len(self._shape(1)) <= 3:
            raise InputError(
                f"input_shape is {self._shape(1)}. "
                "Give [length], [height, width] or [height, width, channels]."
            )

    def check_shape(self, n_rows: int, n_features: int) -> None:
        super().check_shape(n_rows, n_features)
        if (cells := math.prod(self._shape(n_features))) != n_features:
            raise InputError(
                f"input_shape {self._shape(n_features)} holds {cells:,} values, but the table has "
                f"{n_features:,} columns. Correct it, or use autoencoder, which takes any columns."
            )

    def _shape(self, n_features: int) -> list[int]:
        given = n_features if self.input_shape is None else self.input_shape
        return [int(side) for side in np.atleast_1d(given)]

    def _objective(self, n_features: int) -> Objective:
        shape = self._shape(n_features)
        grid = tuple(side for side in shape[:2] if side > 1) or (1,)
        encoder = (math.prod(shape[2:]), *map(int, self.channels))
        return Objective(encoder + encoder[-2::-1], self.loss, grid=grid, kernel_size=int(self.kernel_size))
