import torch

from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.radius_search import gpu


def launch_every_shape():
    """Both screens, each with the greediest kind of result, and the plain count."""
    weights, labels = torch.ones(200, 1, dtype=torch.float64), torch.arange(200, dtype=torch.int32)
    for d, p, given in [(40, 2, {"weights": weights}), (40, 2, {"labels": labels}), (3, 1, {})]:
        table = torch.randn(200, d)
        gpu.Scanner(table, table, [8.0], p, ColumnBounds.of(table)).scan(torch.arange(200), 5, **given)


def needs_tensor_cores(name, options):
    return name == "_scan" and options["HALF"]
