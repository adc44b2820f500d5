"""The RBF SVM: fit, at the same tolerance and dual objective, and predict."""

from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.gpu_data import generate
from benchmarks.harness import Case, Contest

from gpudm.classify.kernel_svm.svm import SVC

TOLERANCE = 1e-3


def labelled(n: int, d: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Signs follow a noisy, curved rule."""
    table = generate("noise", n, d)
    scores = table[:, 0] * table[:, 1] + 2 * table[:, 2] + 0.5 * generate("noise", n, 1, seed=1)[:, 0]
    return table, torch.where(scores > 0, 1, -1)


def rbf(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    gamma = 1 / left.shape[1]
    exponents = torch.addmm(-gamma * right.square().sum(1), left, right.T, alpha=2 * gamma)
    return exponents.sub_(gamma * left.square().sum(1, keepdim=True)).exp_()


def plain_pytorch_fit(table: torch.Tensor, signs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """LIBSVM's steps on the whole kernel matrix, waiting for the card only every 64th."""
    kernel, residuals = rbf(table, table), signs.float()
    beta, lower, upper = torch.zeros_like(residuals), residuals.clamp(max=0), residuals.clamp(min=0)
    for step in range(100 * len(table)):
        top, i = torch.where(beta < upper, residuals, -torch.inf).max(0, keepdim=True)
        excess = torch.where(beta > lower, top - residuals, 0).clamp_(min=0)
        if step % 64 == 0 and float(excess.max()) < TOLERANCE:
            break
        row = kernel[i][0]
        ideal = excess / (2 - 2 * row).clamp_(min=1e-12)
        j = (ideal * excess).argmax(0, keepdim=True)
        length = ideal[j].minimum((upper - beta)[i]).minimum((beta - lower)[j])
        beta.index_add_(0, i, length).index_add_(0, j, -length)
        residuals -= length * (row - kernel[j][0])
    return table[beta != 0], beta[beta != 0]


def dual_objective(vectors: torch.Tensor, beta: torch.Tensor) -> float:
    vectors, beta = vectors.double(), beta.double()
    return float(beta.abs().sum() - beta @ rbf(vectors, vectors) @ beta / 2)


def fit(n: int, d: int) -> Contest:
    table, signs = labelled(n, d)

    def ours() -> tuple[torch.Tensor, torch.Tensor]:
        model = SVC(gamma="auto", tol=TOLERANCE).fit(table, signs)
        return model.support_vectors_, model.dual_coef_[0]

    peers = {"PyTorch": partial(plain_pytorch_fit, table, signs)}
    return Contest(ours, peers, lambda a, b: abs(dual_objective(*a) / dual_objective(*b) - 1) < 1e-4)


def predict(n: int, d: int) -> Contest:
    model, new = SVC(gamma="auto").fit(*labelled(50_000, d)), generate("noise", n, d, seed=2)
    vectors, beta = model.support_vectors_, model.dual_coef_[0].float()

    def plain_pytorch() -> torch.Tensor:
        return torch.cat([rbf(part, vectors) @ beta for part in new.split(16384)]) + model.intercept_

    ours, peers = partial(model.decision_function, new), {"PyTorch": plain_pytorch}
    return Contest(ours, peers, lambda a, b: float((a - b).abs().max()) < 1e-3)


def cases() -> Iterator[Case]:
    peers = {"PyTorch": 5.0}
    yield Case("svm fit, 16,000 x 128", partial(fit, 16_000, 128), peer_targets=peers)
    yield Case("svm predict, 500,000 x 128", partial(predict, 500_000, 128), peer_targets=peers)
