import math

import numpy as np
import torch

from gpudm.kernels.distance_tiles import Form, condensed_distances, distance_tile
from gpudm.kernels.medoid_sums import Terms
from gpudm.kernels.medoid_sums.gpu import sums_of_matrix


def launch_every_shape():
    table = torch.zeros(40, 5, dtype=torch.float64)
    for form in (Form(1), Form(2), Form(math.inf), Form(flags=2)):
        distance_tile(table, table, form, "gpu")
    condensed_distances(table.float(), Form(2), "gpu")
    sums_of_matrix(table, Terms(np.arange(40), np.zeros((40, 2), int), np.tile([1.0, 2, 0, 0], (40, 1)), 1))


def needs_tensor_cores(name, options):
    return False
