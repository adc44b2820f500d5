import math

import numpy as np
import torch

from gpudm.kernels.nearest_partner import PartnerIndex


def launch_every_shape():
    rows = np.arange(300)
    for d, p, dtype in [
        (2, 2, torch.float64),
        (40, 2, torch.float32),
        (3, 1, torch.float32),
        (3, math.inf, None),
    ]:
        PartnerIndex(torch.randn(300, d, dtype=dtype), p).search(rows, rows)


def needs_tensor_cores(name, options):
    return name == "_search" and options["HALF"]
