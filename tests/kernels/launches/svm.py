import torch

from gpudm.kernels.kernel_rows import KernelFunction, KernelRows
from gpudm.kernels.kernel_rows.cache import RowCache
from gpudm.kernels.precision import use_precision
from gpudm.kernels.working_set import solve_working_set


def launch_every_shape():
    members, weights = torch.arange(64)[None], torch.ones(1, 64).double()
    shapes = [("rbf", d, torch.float32) for d in (16, 32, 64, 128, 200)]
    for name, d, dtype in [*shapes, ("rbf", 3, torch.float64), ("poly", 3, torch.float64)]:
        table = torch.randn(64, d, dtype=dtype)
        kernel = KernelRows(KernelFunction(name), table, table)
        with use_precision("float64" if dtype == torch.float64 else "auto"):
            kernel.sums(members, members, weights)
            kernel.sums(members, members, weights, RowCache(1, 64, 64, table))
    for q in (512, 1024, 2048):
        for dtype in (torch.float32, torch.float64):
            solve_working_set(
                "gpu", torch.empty(1, q, q, dtype=dtype), torch.empty(4, 1, q).double(), 1e-3, 0.1, 9
            )


def needs_tensor_cores(name, options):
    return name == "_product_rows"
