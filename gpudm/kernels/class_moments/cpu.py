"""Class moments in Numba: one pass for the means, one for the squares."""

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba.jit import kernel
from gpudm.kernels._numba.panels import read_only


@kernel
def _add_powers(
    block: Array, codes: Array, weights: Array, frame: Array, centres: Array, squared: bool, sums: Array
) -> None:
    """Into sums[0] the weights, and into sums[1] the distances from `centres`, or their squares."""
    origin, scale = frame[0], frame[1]
    for row in range(len(block)):
        weight, code = weights[row] if len(weights) else 1.0, np.uint64(codes[row])
        cells, centre, known, total = block[row], centres[code], sums[0, code], sums[1, code]
        for at in range(len(cells)):
            gap = (cells[at] - origin[at]) * scale[at] - centre[at]
            total[at] += weight * (gap * gap if squared else gap) if gap == gap else 0.0
            if not squared:
                known[at] += weight if gap == gap else 0.0


def class_moments(
    block: Array, codes: Array, weights: Array | None, k: int, columns: Array, frame: Array
) -> tuple[Array, Array, Array]:
    cells = block if len(columns) == block.shape[1] else block[:, columns]
    inputs = [read_only(part) for part in (cells, codes, np.empty(0) if weights is None else weights, frame)]
    first, second = np.zeros((2, 2, k, len(columns)))
    _add_powers(*inputs, np.zeros_like(first[0]), False, first)
    mean = first[1] / np.where(first[0] > 0, first[0], 1.0)
    _add_powers(*inputs, mean, True, second)
    return first[0].T, mean.T, second[1].T
