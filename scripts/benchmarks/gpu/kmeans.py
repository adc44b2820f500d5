"""k-means from a given start. The time is a whole fit's, set-up included, over its iterations."""

from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.gpu_data import exact_distances, generate
from benchmarks.harness import Case, Contest

from gpudm.cluster import KMeans

ITERATIONS = 50


def plain_pytorch(table: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    for _ in range(ITERATIONS):
        norms = (centres * centres).sum(1)
        labels = torch.cat(
            [torch.addmm(norms, part, centres.T, alpha=-2).argmin(1) for part in table.split(1 << 17)]
        )
        counts = labels.bincount(minlength=len(centres))[:, None]
        centres = torch.where(
            counts > 0, torch.zeros_like(centres).index_add_(0, labels, table) / counts, centres
        )
    return centres


def flashlib(table: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    from flashlib import flash_kmeans

    return flash_kmeans(
        table, len(centres), max_iters=ITERATIONS, tol=0.0, init_centroids=centres[None].clone()
    )[1]


def contest(kind: str, n: int, d: int, k: int) -> Contest:
    table = generate(kind, n, d)
    start = table[:k].clone()

    def nearest(centres: torch.Tensor) -> list[torch.return_types.min]:
        return [exact_distances(part, centres.reshape(k, d)).min(1) for part in table.split(1 << 17)]

    def agree(ours: KMeans, centres: torch.Tensor) -> bool:
        return (
            abs(sum(float(part.values.square().sum()) for part in nearest(centres)) / ours.inertia_ - 1)
            < 1e-4
        )

    def verify(ours: KMeans) -> bool:
        labels = torch.cat([part.indices for part in nearest(ours.cluster_centers_)])
        return ours.n_iter_ == ITERATIONS and bool((labels == ours.labels_).all())

    peers = {"PyTorch": partial(plain_pytorch, table, start), "flashlib": partial(flashlib, table, start)}
    return Contest(
        lambda: KMeans(k, init=start, max_iter=ITERATIONS, tol=0).fit(table), peers, agree, verify, ITERATIONS
    )


def cases() -> Iterator[Case]:
    peer_targets = {"PyTorch": 5.0, "flashlib": 2.0}
    for kind in ("noise", "blobs"):
        name = f"k-means iteration, 1M x 128 {kind}, k=1024"
        yield Case(
            name,
            partial(contest, kind, 1_000_000, 128, 1024),
            target_seconds=0.8e-3,
            peer_targets=peer_targets,
        )
    name = "k-means iteration, 4M x 20 noise, k=50"
    yield Case(name, partial(contest, "noise", 4_000_000, 20, 50), peer_targets=peer_targets)
