"""COF, ABOD and the kNN classifier, each with its search."""

from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.gpu.neighbors import flashlib, plain_pytorch
from benchmarks.gpu_data import generate
from benchmarks.harness import Case, Contest

from gpudm.classify.knn import KNeighborsClassifier
from gpudm.outlier.neighbors.abod import ABOD
from gpudm.outlier.neighbors.cof import COF


def mostly_equal(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    return float(torch.isclose(ours.double(), theirs.double(), rtol=1e-3, atol=0).double().mean()) > 0.98


def plain_cof(table: torch.Tensor, k: int) -> torch.Tensor:
    lists = plain_pytorch(table, table, k + 1)[1]
    members = table[lists] - table[:, None]
    gaps, rows = torch.cdist(members, members), torch.arange(len(table), device=table.device)
    reach, chains = gaps[:, 0].clone(), torch.zeros_like(table[:, 0])
    joined = torch.zeros_like(reach, dtype=torch.bool)
    joined[:, 0] = True
    for step in range(k):
        edge, pick = reach.masked_fill(joined, torch.inf).min(1)
        chains += (k - step) * edge
        joined[rows, pick] = True
        reach = torch.minimum(reach, gaps[rows, pick])
    return chains / chains[lists[:, 1:]].mean(1)


def plain_abod(table: torch.Tensor, k: int) -> torch.Tensor:
    vectors = table[plain_pytorch(table, table, k + 1)[1][:, 1:]] - table[:, None]
    squares = vectors.square().sum(2)
    left, right = torch.triu_indices(k, k, 1, device=table.device)
    squares = squares[:, left] * squares[:, right]
    values, weights = (vectors @ vectors.mT)[:, left, right] / squares, squares.rsqrt()
    weights /= weights.sum(1, keepdim=True)
    return -(weights * (values - (weights * values).sum(1, keepdim=True)).square()).sum(1)


def detector_contest(detector: type, plain: object, n: int, d: int, k: int) -> Contest:
    table = generate("blobs", n, d)
    peers = {"PyTorch": partial(plain, table, k)}
    return Contest(lambda: detector(k).fit(table).decision_scores_, peers, mostly_equal)


def classifier_contest(m: int, n: int, d: int, k: int) -> Contest:
    train, test = generate("blobs", n, d), generate("blobs", m, d, seed=1)
    classes = train[:, :10].argmax(1)

    def vote(search: object) -> torch.Tensor:
        return torch.nn.functional.one_hot(classes[search(test, train, k)[1]]).sum(1).argmax(1)

    peers = {"PyTorch": partial(vote, plain_pytorch), "flashlib": partial(vote, flashlib)}
    return Contest(lambda: KNeighborsClassifier(k).fit(train, classes).predict(test), peers, mostly_equal)


def cases() -> Iterator[Case]:
    for detector, plain in ((COF, plain_cof), (ABOD, plain_abod)):
        set_up = partial(detector_contest, detector, plain, 200_000, 32, 20)
        yield Case(f"{detector.__name__}, 200,000 x 32 blobs, k=20", set_up, peer_targets={"PyTorch": 5.0})
    yield Case(
        "kNN classifier, 100,000 x 400,000 blobs, d=64, k=5",
        partial(classifier_contest, 100_000, 400_000, 64, 5),
        peer_targets={"PyTorch": 5.0, "flashlib": 2.0},
    )
