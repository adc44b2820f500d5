import math

import torch

from gpudm.kernels.distance_tiles import Form, condensed_distances, distance_tile


def launch_every_shape():
    table = torch.zeros(40, 5, dtype=torch.float64)
    for form in (Form(1), Form(2), Form(math.inf), Form(flags=2)):
        distance_tile(table, table, form, "gpu")
    condensed_distances(table.float(), Form(2), "gpu")


def needs_tensor_cores(name, options):
    return False
