import math

import numpy as np
import torch

from gpudm.kernels.distance_sums import distance_sums
from gpudm.kernels.precision import use_precision


def launch_every_shape():
    shapes = [(7, torch.float32, 2, "auto"), (32, torch.float64, 2, "auto"), (64, torch.float64, 2, "auto")]
    shapes += [
        (3, torch.float64, p, precision) for precision in ("auto", "float64") for p in (1, 2, math.inf)
    ]
    for d, dtype, p, precision in shapes:
        table, weights = torch.randn(300, d, dtype=dtype), torch.ones(300).double()
        with use_precision(precision):
            next(distance_sums(table, weights, np.array([100, 200]), p))


def needs_tensor_cores(name, options):
    return name == "_product_sums"
