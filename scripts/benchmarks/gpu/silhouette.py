"""The exact silhouette."""

from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.gpu_data import generate
from benchmarks.harness import Case, Contest

from gpudm.cluster import KMeans
from gpudm.metrics import silhouette_samples

CLUSTERS = 16


def plain_pytorch(table: torch.Tensor, labels: torch.Tensor, rows: slice = slice(None)) -> torch.Tensor:
    members = torch.nn.functional.one_hot(labels).to(table.dtype)
    sizes, own = members.sum(0), labels[rows, None]
    sums = torch.cat(
        [torch.cdist(part, table) @ members for part in table[rows].split((1 << 30) // len(table))]
    )
    within = (sums.gather(1, own) / (sizes[own] - 1))[:, 0]
    between = (sums / sizes).scatter(1, own, torch.inf).amin(1)
    return (between - within) / torch.maximum(within, between)


def contest(kind: str, n: int, d: int, dtype: torch.dtype) -> Contest:
    table = generate(kind, n, d).to(dtype)
    labels = KMeans(CLUSTERS, random_state=0, max_iter=10, tol=0).fit(table).labels_.long()

    def verify(ours: torch.Tensor) -> bool:
        rows = slice(None, None, n // 256)
        return float((ours[rows] - plain_pytorch(table.double(), labels, rows)).abs().max()) < 2e-5

    peers = {"PyTorch": partial(plain_pytorch, table, labels)}
    return Contest(
        lambda: silhouette_samples(table, labels),
        peers,
        lambda a, b: float((a - b).abs().max()) < 1e-3,
        verify,
    )


def cases() -> Iterator[Case]:
    peers = {"PyTorch": 5.0}
    for dtype, suffix in ((torch.float32, ""), (torch.float64, ", float64 as from a CSV")):
        set_up = partial(contest, "blobs", 1_000_000, 32, dtype)
        yield Case(f"silhouette, 1M x 32 blobs{suffix}", set_up, target_seconds=1, peer_targets=peers)
    yield Case(
        "silhouette, 200,000 x 128 blobs",
        partial(contest, "blobs", 200_000, 128, torch.float32),
        peer_targets=peers,
    )
    yield Case(
        "silhouette, 300,000 x 10 blobs, float64",
        partial(contest, "blobs", 300_000, 10, torch.float64),
        peer_targets=peers,
    )
