import math

import numpy as np
import torch

from gpudm.kernels.distance_sums import distance_sums


def launch_every_shape():
    shapes = [(d, torch.float32, 2) for d in (7, 32, 64)]
    shapes += [(3, dtype, p) for dtype in (torch.float32, torch.float64) for p in (1, 2, math.inf)]
    for d, dtype, p in shapes:
        next(
            distance_sums(torch.randn(300, d, dtype=dtype), torch.ones(300).double(), np.array([100, 200]), p)
        )


def needs_tensor_cores(name, options):
    return name == "_product_sums"
