"""Exact distance matrices, and PAM."""

from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.gpu_data import generate
from benchmarks.harness import Case, Contest

from gpudm.cluster.medoids.pam import PAM
from gpudm.proximity import euclidean


def exact_matrix(table: torch.Tensor) -> torch.Tensor:
    return torch.cdist(table.double(), table.double(), compute_mode="donot_use_mm_for_euclid_dist")


def plain_pam(table: torch.Tensor, k: int) -> float:
    distances = torch.cdist(table.double(), table.double())
    medoids = [int(distances.sum(0).argmin())]
    while len(medoids) < k:
        medoids.append(int(distances.minimum(distances[:, medoids].amin(1, keepdim=True)).sum(0).argmin()))
    while True:
        two, slots = distances[:, medoids].topk(2, largest=False)
        near, cost = distances.minimum(two[:, :1]), float(two[:, 0].sum())
        members = torch.nn.functional.one_hot(slots[:, 0], k).double()
        costs = near.sum(0) + members.T @ (distances.minimum(two[:, 1:]) - near)
        if costs.min() > cost * (1 - 1e-9):
            return cost
        slot, row = divmod(int(costs.argmin()), len(table))
        medoids[slot] = row


def matrix(n: int, d: int) -> Contest:
    table = generate("blobs", n, d)
    return Contest(partial(euclidean, table), {"PyTorch": partial(exact_matrix, table)}, torch.allclose)


def pam(n: int, d: int, k: int) -> Contest:
    table = generate("blobs", n, d)
    peers = {"PyTorch": partial(plain_pam, table, k)}
    return Contest(lambda: PAM(k).fit(table).inertia_, peers, lambda a, b: abs(a - b) < 1e-6 * b)


def cases() -> Iterator[Case]:
    yield Case("distance matrix, 10,000 x 32", partial(matrix, 10_000, 32), 2)
    yield Case("PAM, 30,000 x 32, k=20", partial(pam, 30_000, 32, 20), 2)
