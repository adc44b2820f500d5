import math

import torch

from gpudm.kernels.neighbor_pairs import angle_variances, chaining_distances


def launch_every_shape():
    """Short and long lists, each at its widest block of columns, and the narrowest block."""
    for d, k, p in [(1, 5, 1), (300, 8, 2), (64, 20, math.inf), (100, 64, 2), (32, 256, 2)]:
        table = torch.randn(300, d, dtype=torch.float64 if d >= 100 else torch.float32)
        lists = torch.zeros(300, k, dtype=torch.int64)
        chaining_distances(table, table, lists, p)
        angle_variances(table, table, lists, None if k == 20 else torch.ones(300, dtype=torch.float64), True)


def needs_tensor_cores(name, options):
    return False
