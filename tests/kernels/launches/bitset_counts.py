import torch

from gpudm.kernels.bitset_counts import bitset_counts


def launch_every_shape():
    bitset_counts(torch.zeros((4, 16), dtype=torch.int64), torch.zeros((5, 3), dtype=torch.int32))


def needs_tensor_cores(name, options):
    return False
