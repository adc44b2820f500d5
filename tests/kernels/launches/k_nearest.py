import math
from unittest import mock

import torch

from gpudm.kernels.k_nearest import NearestIndex, gpu


def launch_every_shape():
    """Every width, bucket count and list length, with the greediest of each together."""
    shapes = [(1, 32, 1, 2), (8, 64, 33, 1), (16, 128, 5, math.inf), (32, 256, 65, 2), (64, 1024, 20, 2)]
    shapes += [(100, 512, 256, 2), (256, 512, 16, 2), (300, 2048, 256, 2)]
    for d, buckets, k, p in shapes:
        table = torch.randn(300, d, dtype=torch.float64 if d in (8, 300) else torch.float32)
        with mock.patch.object(gpu, "bucket_count", return_value=buckets):
            NearestIndex(table, p).search(table, k, torch.arange(300))


def needs_tensor_cores(name, options):
    return name == "_bucket_minima" and options["HALF"]
