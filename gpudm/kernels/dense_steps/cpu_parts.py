"""What the dense and the convolutional steps in Numba share."""

import math

import numpy as np

from gpudm.backend import Array
from gpudm.kernels._numba import simd, simd_math
from gpudm.kernels._numba.jit import inline
from gpudm.kernels._numba.panels import lane_count, vectors
from gpudm.kernels._numba.simd import Vec

LANES = lane_count(np.float32)
TASK_WORK = 1 << 22  # the forward pass's multiply-adds that are worth a thread's while
LOSSES = ("mse", "bce", "softmax", "deviation")
MSE, BCE, SOFTMAX, DEVIATION = range(len(LOSSES))


@inline
def error_and_delta(loss: int, output: Vec, target: Vec) -> tuple[Vec, Vec]:
    """Of a loss against the input itself."""
    if loss == MSE:
        return (output - target) * (output - target), 2 * (output - target)
    softplus = simd.maximum(output, 0) + simd_math.log1p(simd_math.exp(0 - simd.absolute(output)))
    return softplus - target * output, simd_math.exp(output - softplus) - target


def aligned_zeros(*shape: int) -> Array:
    room = vectors(math.prod(shape) // LANES + 1, np.float32)
    room[:] = 0
    return room[: math.prod(shape)].reshape(shape)
