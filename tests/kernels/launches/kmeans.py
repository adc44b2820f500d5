import torch

from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.grouped_sums import grouped_sums
from gpudm.kernels.nearest_centre import nearest_centre, squares_to_own_centre
from gpudm.kernels.seed_distances import CHUNK, seed_distances


def launch_every_shape():
    ones = torch.ones(CHUNK, dtype=torch.float64)
    for d, dtype in [
        (1, torch.float32),
        (32, torch.float64),
        (50, torch.float32),
        (128, torch.float32),
        (256, torch.float32),
        (300, torch.float64),
    ]:
        table = torch.randn(CHUNK, d, dtype=dtype)
        bounds, centres = ColumnBounds.of(table), table[:9].double()
        labels = nearest_centre(table, centres, bounds)
        squares_to_own_centre(table, centres, labels)
        grouped_sums(
            table, labels, 9, bounds, weights=ones if d > 50 else None, previous=labels if d < 300 else None
        )
        seed_distances(table, centres[: 4 if d < 50 else 9], ones, None)


def needs_tensor_cores(name, options):
    return name in ("_label_rows", "_bucket_minima")
