"""The autoencoder and the MLP beside the same network, batches and steps in plain PyTorch."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import torch
from benchmarks.gpu_data import generate
from benchmarks.harness import Case, Contest
from torch import nn

from gpudm.classify.mlp import MLPClassifier
from gpudm.metrics import roc_auc
from gpudm.outlier.neural.autoencoder import Autoencoder


def plain_pytorch(
    widths: tuple[int, ...],
    dropout: float,
    loss: Callable,
    inputs: torch.Tensor,
    targets: torch.Tensor,
    size: int,
    epochs: int,
) -> nn.Module:
    """Resident data, no data loader, the fused optimiser, and nothing read back."""
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for shape in pairwise(widths):
        between = [nn.ReLU(), nn.Dropout(dropout)] if layers else []
        layers += [*between, nn.Linear(*shape, device="cuda")]
        nn.init.xavier_uniform_(layers[-1].weight)
    network = nn.Sequential(*layers)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs), device="cuda").split(size):
            optimizer.zero_grad()
            loss(network(inputs[rows]), targets[rows]).backward()
            optimizer.step()
    return network.eval().requires_grad_(False)


def autoencoder_contest(n: int, d: int, size: int, epochs: int) -> Contest:
    table, is_outlier = generate("blobs", n, d), torch.arange(n, device="cuda") % 100 == 0
    table[is_outlier] *= 1.6

    def theirs() -> torch.Tensor:
        inputs = (table - table.mean(0)) / table.std(0)
        network = plain_pytorch((d, 64, 32, 64, d), 0.2, nn.MSELoss(), inputs, inputs, size, epochs)
        return (network(inputs) - inputs).square().sum(1)

    return Contest(
        lambda: Autoencoder(batch_size=size, epoch_num=epochs, random_state=0).fit(table).decision_scores_,
        {"PyTorch": theirs},
        lambda ours, other: roc_auc(is_outlier, ours) >= roc_auc(is_outlier, other) - 0.01,
    )


def mlp_contest(n: int, d: int, hidden: tuple[int, ...], size: int, epochs: int) -> Contest:
    table = generate("noise", n + 50_000, d)
    classes = (table @ generate("noise", d, 10, seed=1)).abs().argmax(1)
    train, known, test, truth = table[:n], classes[:n], table[n:], classes[n:]

    def ours() -> torch.Tensor:
        with warnings.catch_warnings(action="ignore"):  # it stops at max_iter
            model = MLPClassifier(hidden, batch_size=size, max_iter=epochs, random_state=0)
            return model.fit(train, known).predict(test)

    def theirs() -> torch.Tensor:
        return plain_pytorch((d, *hidden, 10), 0, nn.CrossEntropyLoss(), train, known, size, epochs)(
            test
        ).argmax(1)

    def agree(mine: torch.Tensor, other: torch.Tensor) -> bool:
        return float((mine == truth).double().mean()) >= float((other == truth).double().mean()) - 0.01

    return Contest(ours, {"PyTorch": theirs}, agree)


def cases() -> Iterator[Case]:
    for name, set_up in {
        "Autoencoder, 1M x 32, batch 1,024, 2 passes": partial(autoencoder_contest, 1_000_000, 32, 1024, 2),
        "MLP, 200,000 x 64, layers [100], batch 200, 2 passes": partial(
            mlp_contest, 200_000, 64, (100,), 200, 2
        ),
        "MLP, 500,000 x 256, layers [512, 256], batch 1,024, 2 passes": partial(
            mlp_contest, 500_000, 256, (512, 256), 1024, 2
        ),
    }.items():
        yield Case(name, set_up, peer_targets={"PyTorch": 5.0})
