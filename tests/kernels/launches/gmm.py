import torch

from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.e_step import EStep, Gaussians
from gpudm.kernels.e_step.gpu_products import Products
from gpudm.kernels.precision import use_precision


def launch(kind, d):
    dtype = torch.float64
    table, k = torch.randn(300, d, dtype=dtype), 4 if kind == "full" else 20
    shapes = {"full": torch.eye(d).expand(k, d, d), "diag": torch.ones(k, d), "spherical": torch.ones(k, 1)}
    gaussians = Gaussians(torch.full((k,), 1 / k).double(), table[:k].double(), shapes[kind].double(), 1.0)
    step = EStep(gaussians, ColumnBounds.of(table), dtype)
    step.statistics(table, {"share screened in": 0})
    if kind == "spherical":  # nothing runs, so no row is ever settled
        products = Products(table, step._mixture, step.settings, {})
        products.settle(torch.empty(300).double(), torch.empty(300).int())
        products.moments(gaussians.means)


def launch_every_shape():
    for precision in ("auto", "float64"):
        with use_precision(precision):
            for d in (10, 32, 64) if precision == "auto" else (10, 32):
                launch("full", d)
            for d in (5, 16, 32, 64, 128):
                launch("diag", d)
    for d in (32, 64, 128):
        launch("spherical", d)


def needs_tensor_cores(name, options):
    return name in ("_product_scores", "_product_moments", "_screen_tiles")
