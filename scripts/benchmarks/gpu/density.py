"""Counts at several radii, and DBSCAN."""

from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.gpu_data import generate
from benchmarks.harness import Case, Contest

from gpudm.cluster.density.dbscan import DBSCAN
from gpudm.kernels.radius_search import RadiusIndex

MIN_SAMPLES = 10


def plain_counts(table: torch.Tensor, radii: list[float]) -> torch.Tensor:
    norms, counts = (table * table).sum(1), []
    for part in table.split((1 << 29) // len(table)):
        squares = torch.addmm(norms, part, table.T, alpha=-2).add_((part * part).sum(1, keepdim=True))
        counts.append(torch.stack([(squares <= radius**2).sum(1) for radius in radii], 1))
    return torch.cat(counts)


def contest(n: int, d: int, cluster: bool) -> Contest:
    table, sample = generate("blobs", n, d), slice(None, None, n // 256)
    distances = torch.cat([(row.double() - table).norm(dim=1)[None] for row in table[sample]])
    ranks = [MIN_SAMPLES] if cluster else [MIN_SAMPLES, 50, 200]
    radii = [1.001 * float(distances.kthvalue(rank).values.quantile(0.8)) for rank in ranks]
    expected = torch.stack([(distances <= radius).sum(1) for radius in radii], 1)

    def cores() -> torch.Tensor:
        found = DBSCAN(radii[0], min_samples=MIN_SAMPLES).fit(table).core_sample_indices_
        return torch.bincount(found, minlength=n)[:, None] > 0

    def agree(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
        return float((ours == theirs).double().mean()) > 0.95

    if cluster:  # the peer stops at the core rows
        peers = {"PyTorch": lambda: plain_counts(table, radii) >= MIN_SAMPLES}
        return Contest(cores, peers, agree, lambda ours: torch.equal(ours[sample], expected >= MIN_SAMPLES))
    peers = {"PyTorch": partial(plain_counts, table, radii)}
    return Contest(
        lambda: RadiusIndex(table).counts(table, radii),
        peers,
        agree,
        lambda ours: torch.equal(ours[sample], expected),
    )


def cases() -> Iterator[Case]:
    goal = {"PyTorch": 5.0}
    yield Case(
        "Counts at 3 radii, 200,000 x 64 blobs", partial(contest, 200_000, 64, False), peer_targets=goal
    )
    for d in (2, 64):
        yield Case(f"DBSCAN, 200,000 x {d} blobs", partial(contest, 200_000, d, True), peer_targets=goal)
