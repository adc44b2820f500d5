"""Logistic regression: whole default fits to the same objective."""

from collections.abc import Iterator
from functools import partial

import torch
from benchmarks.gpu_data import generate
from benchmarks.harness import Case, Contest
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from gpudm.classify.linear.logistic_regression import LogisticRegression

Fit = tuple[torch.Tensor, torch.Tensor]


def objective(table: torch.Tensor, labels: torch.Tensor, fit: Fit) -> torch.Tensor:
    """Per row, in the table's dtype."""
    coefficients, intercepts = fit[0].reshape(-1, table.shape[1]).to(table.dtype), fit[1].to(table.dtype)
    if len(coefficients) > 1:
        loss = cross_entropy(torch.addmm(intercepts, table, coefficients.T), labels)
    else:
        loss = binary_cross_entropy_with_logits(table @ coefficients[0] + intercepts, labels.to(table.dtype))
    return loss + coefficients.square().sum() / (2 * len(table))


def plain_pytorch(table: torch.Tensor, labels: torch.Tensor, k: int) -> Fit:
    count = k if k > 2 else 1
    fit = tuple(table.new_zeros(shape).requires_grad_() for shape in ((count, table.shape[1]), count))
    optimiser = torch.optim.LBFGS(
        fit, max_iter=300, tolerance_grad=1e-4, history_size=10, line_search_fn="strong_wolfe"
    )

    def closure() -> torch.Tensor:
        optimiser.zero_grad()
        value = objective(table, labels, fit)
        value.backward()
        return value

    optimiser.step(closure)
    return fit[0].detach(), fit[1].detach()


def flashlib(table: torch.Tensor, labels: torch.Tensor) -> Fit:
    from flashlib import flash_logistic_regression

    return flash_logistic_regression(table, labels, n_iter=300)


def contest(kind: str, n: int, d: int, k: int) -> Contest:
    table = generate(kind, n, d)
    table /= table.std(0)
    scores = table @ generate("noise", d, k, seed=1)
    gumbel = -(-torch.special.log_ndtr(generate("noise", n, k, seed=2))).log()
    labels = (2 * scores / scores.std(0) + gumbel).argmax(1)

    def ours() -> Fit:
        model = LogisticRegression().fit(table, labels)
        return model.coef_, model.intercept_

    def agree(mine: Fit, theirs: Fit) -> bool:
        exact = table.double()
        return abs(float(objective(exact, labels, theirs) / objective(exact, labels, mine)) - 1) < 1e-4

    peers = {"PyTorch": partial(plain_pytorch, table, labels, k)}
    if k == 2:
        peers["flashlib"] = partial(flashlib, table, labels.float())
    return Contest(ours, peers, agree)


def cases() -> Iterator[Case]:
    for kind, millions, d, k in [("noise", 1, 64, 2), ("blobs", 4, 256, 2), ("blobs", 1, 128, 10)]:
        yield Case(
            f"logistic regression, {millions}M x {d} {kind}, {k} classes",
            partial(contest, kind, millions * 1_000_000, d, k),
            peer_targets={"PyTorch": 1.5, "flashlib": 2.0},
        )
