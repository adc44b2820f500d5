import torch

from gpudm.kernels.layout_steps import Curve, layout_steps


def launch_every_shape():
    draws = [torch.zeros(shape, dtype=torch.int32) for shape in ((8, 100), 100, (8, 5))]
    for c in (2, 10):
        layout_steps(torch.zeros(c, 100), torch.zeros(c, 100), *draws, 0.5, Curve(1.5, 29 / 32))


def needs_tensor_cores(name, options):
    return False
