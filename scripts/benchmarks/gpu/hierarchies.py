"""The search behind single and Ward's linkage."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from benchmarks.gpu_data import generate
from benchmarks.harness import Case, Contest

from gpudm.kernels.nearest_partner import PartnerIndex

GROUPS = 1000


def plain_partners(table: torch.Tensor, groups: torch.Tensor) -> np.ndarray:
    norms, step, partners = (table * table).sum(1), (1 << 29) // len(table), []
    for part, own in zip(table.split(step), groups.split(step), strict=True):
        scores = torch.addmm(norms, part, table.T, alpha=-2)
        partners.append(scores.masked_fill_(own[:, None] == groups, torch.inf).argmin(1))
    return torch.cat(partners).cpu().numpy()


def contest(n: int, d: int) -> Contest:
    table, rows, sample = generate("blobs", n, d), np.arange(n), slice(None, None, n // 256)
    groups = torch.arange(n, device=table.device) % GROUPS

    def distances(partners: np.ndarray) -> torch.Tensor:
        return (table.double() - table[torch.from_numpy(partners).to(table.device)]).norm(dim=1)

    expected = [
        int((table[row].double() - table).norm(dim=1).masked_fill_(groups == groups[row], torch.inf).argmin())
        for row in rows[sample]
    ]
    return Contest(
        lambda: PartnerIndex(table).search(rows, rows % GROUPS)[1],
        {"PyTorch": partial(plain_partners, table, groups)},
        lambda ours, theirs: bool((distances(ours) <= distances(theirs) * (1 + 1e-12)).all()),
        lambda ours: ours[sample].tolist() == expected,
    )


def cases() -> Iterator[Case]:
    for d in (2, 64):
        name = f"Nearest row of another group, 200,000 x {d} blobs"
        yield Case(name, partial(contest, 200_000, d), peer_targets={"PyTorch": 5.0})
