"""Gaussian mixtures: one E-step with its statistics, and whole fits from a given start."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.gpu_data import generate
from benchmarks.harness import Case, Contest

from gpudm.cluster import GaussianMixture
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.e_step import EStep, Gaussians

ITERATIONS = 20


def spherical_step(
    table: torch.Tensor, weights: torch.Tensor, means: torch.Tensor, variances: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """The summed log density, then the sums of 1, of rows and of squared norms, in the table's dtype."""
    d, slopes = table.shape[1], means / variances[:, None]
    constants = weights.log() - d / 2 * (2 * math.pi * variances).log() - (means * slopes).sum(1) / 2
    parts = []
    for part in table.split(1 << 17):
        norms = part.square().sum(1)
        joints = torch.addmm(constants, part, slopes.T).addr_(norms, -0.5 / variances)
        densities = joints.logsumexp(1, keepdim=True)
        shares = joints.sub_(densities).exp_()
        parts.append((densities.sum(), shares.sum(0), shares.T @ part, norms @ shares))
    return tuple(map(sum, zip(*parts, strict=True)))


def e_step(kind: str, n: int, d: int, k: int) -> Contest:
    """From scratch each time, with nothing kept from an earlier pass."""
    table = generate(kind, n, d)
    model = GaussianMixture(k, covariance_type="spherical", means_init=table[:k], max_iter=2, tol=0).fit(
        table
    )
    mixture = model.weights_, model.means_, model.covariances_
    gaussians = Gaussians(*mixture[:2], model.precisions_cholesky_[:, None], 1.0)
    bounds = ColumnBounds.of(table)

    def agree(ours: tuple, theirs: tuple[torch.Tensor, ...], tolerance: float = 1e-4) -> bool:
        counts = theirs[1].double()
        return abs(ours[0] / theirs[0] - 1) < tolerance and ours[1].counts.allclose(
            counts, 10 * tolerance, 1e-3
        )

    return Contest(
        lambda: EStep(gaussians, bounds, table.dtype).statistics(table, {}),
        {"PyTorch": partial(spherical_step, table, *(part.float() for part in mixture))},
        agree,
        lambda ours: agree(ours, spherical_step(table.double(), *mixture), 1e-6),
    )


def plain_full_fit(table: torch.Tensor, means: torch.Tensor) -> float:
    k, d = means.shape
    identity = torch.eye(d, device=table.device).expand(k, d, d)
    weights, covariances = table.new_full((k,), 1 / k), identity
    for _ in range(ITERATIONS):
        whiteners = torch.linalg.solve_triangular(torch.linalg.cholesky(covariances), identity, upper=False)
        constants = weights.log() + whiteners.diagonal(0, 1, 2).log().sum(1) - d / 2 * math.log(2 * math.pi)
        squares = [((table - means[c]) @ whiteners[c].T).square().sum(1) for c in range(k)]
        joints = constants[:, None] - torch.stack(squares) / 2
        shares = joints.softmax(0)
        counts = shares.sum(1)
        weights, means = counts / len(table), shares @ table / counts[:, None]
        differences = (table - mean for mean in means)
        scatters = [(rows.T * share) @ rows for rows, share in zip(differences, shares, strict=True)]
        covariances = torch.stack(scatters) / counts[:, None, None] + 1e-6 * identity
    return float(joints.logsumexp(0).mean())


def full_fit(kind: str, n: int, d: int, k: int) -> Contest:
    table = generate(kind, n, d)
    start = {
        "weights_init": [1 / k] * k,
        "means_init": table[:k],
        "precisions_init": torch.eye(d).expand(k, d, d),
    }
    return Contest(
        lambda: GaussianMixture(k, max_iter=ITERATIONS, tol=0, **start).fit(table).lower_bound_,
        {"PyTorch": partial(plain_full_fit, table, table[:k])},
        lambda ours, theirs: abs(theirs / ours - 1) < 1e-4,
        per=ITERATIONS,
    )


def cases() -> Iterator[Case]:
    peer_targets = {"PyTorch": 5.0}
    for kind in ("noise", "blobs"):
        name = f"GMM E-step, 1M x 128 {kind}, 1,024 spherical"
        yield Case(name, partial(e_step, kind, 1_000_000, 128, 1024), None, 15e-3, peer_targets)
    name = "GMM iteration, 1M x 32 blobs, 32 full"
    yield Case(name, partial(full_fit, "blobs", 1_000_000, 32, 32), peer_targets=peer_targets)
