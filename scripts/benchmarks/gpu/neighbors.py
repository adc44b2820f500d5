"""Exact neighbour search, with the preparation of the references counted, and LOF."""

from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.gpu_data import exact_distances, generate
from benchmarks.harness import Case, Contest

from gpudm.kernels.k_nearest import NearestIndex
from gpudm.outlier import LOF

Lists = tuple[torch.Tensor, torch.Tensor]


def plain_pytorch(queries: torch.Tensor, references: torch.Tensor, k: int) -> Lists:
    norms = (references * references).sum(1)
    parts = queries.split((1 << 30) // len(references))
    found = [torch.addmm(norms, part, references.T, alpha=-2).topk(k, largest=False) for part in parts]
    squares = torch.cat([part.values for part in found]) + (queries * queries).sum(1, keepdim=True)
    return squares.clamp(min=0).sqrt(), torch.cat([part.indices for part in found])


def flashlib(queries: torch.Tensor, references: torch.Tensor, k: int) -> Lists:
    from flashlib import flash_knn

    squares, indices = flash_knn(queries, references, k)
    return squares.sqrt(), indices.long()


def search_contest(kind: str, m: int, n: int, d: int, k: int) -> Contest:
    queries, references = generate(kind, m, d, seed=1), generate(kind, n, d)

    def verify(ours: Lists) -> bool:
        expected = exact_distances(queries[:: m // 512], references).topk(k, largest=False)
        return torch.equal(ours[1][:: m // 512], expected.indices)

    def agree(ours: Lists, theirs: Lists) -> bool:
        return float((ours[1].sort().values == theirs[1].sort().values).all(1).double().mean()) > 0.999

    peers = {
        "PyTorch": partial(plain_pytorch, queries, references, k),
        "flashlib": partial(flashlib, queries, references, k),
    }
    return Contest(lambda: NearestIndex(references).search(queries, k), peers, agree, verify)


def lof_contest(kind: str, n: int, d: int, k: int) -> Contest:
    table = generate(kind, n, d)

    def scores(search: object) -> torch.Tensor:
        distances, indices = (part[:, 1:] for part in search(table, table, k + 1))
        density = 1 / torch.maximum(distances, distances[:, -1][indices]).mean(1)
        return density[indices].mean(1) / density

    def verify(ours: LOF) -> bool:
        expected = exact_distances(table[:: n // 256], table).topk(k + 1, largest=False)
        return torch.equal(ours.graph_.indices[:: n // 256], expected.indices[:, 1:])

    def agree(ours: LOF, theirs: torch.Tensor) -> bool:
        return float(((ours.decision_scores_ - theirs).abs() < 1e-4).double().mean()) > 0.999

    peers = {"PyTorch": partial(scores, plain_pytorch), "flashlib": partial(scores, flashlib)}
    return Contest(lambda: LOF(k).fit(table), peers, agree, verify)


def cases() -> Iterator[Case]:
    peers = {"PyTorch": 5.0, "flashlib": 2.0}
    for kind in ("noise", "blobs"):
        set_up = partial(search_contest, kind, 8192, 65536, 256, 16)
        yield Case(
            f"kNN, 8,192 x 65,536 {kind}, d=256, k=16", set_up, target_seconds=1.3e-3, peer_targets=peers
        )
    yield Case(
        "kNN, 20,000 x 200,000 blobs, d=768, k=50",
        partial(search_contest, "blobs", 20_000, 200_000, 768, 50),
        peer_targets=peers,
    )
    yield Case(
        "LOF, 1M x 64 blobs, k=20",
        partial(lof_contest, "blobs", 1_000_000, 64, 20),
        target_seconds=1,
        peer_targets=peers,
    )
    yield Case(
        "LOF, 300,000 x 3 noise, k=20", partial(lof_contest, "noise", 300_000, 3, 20), peer_targets=peers
    )
