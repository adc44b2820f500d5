"""The neural detectors beside PyOD's, and beside the same network and steps in plain PyTorch.

Each time covers fitting and scoring. DevNet is scored on a quarter of the rows that it has not seen.
"""

import contextlib
import io
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import torch
from benchmarks.cpu_data import DATA, available, optional
from benchmarks.harness import Case, Contest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from torch import Tensor, nn

from gpudm.outlier.neural.autoencoder import VAE, SparseAutoencoder
from gpudm.outlier.neural.conv_autoencoder import ConvAutoencoder
from gpudm.outlier.neural.devnet import DevNet
from gpudm.outlier.neural.oc_nn import OCNN


def labelled(name: str) -> tuple[np.ndarray, np.ndarray]:
    """'images N' are N noisy digits enlarged to 32 x 32, every twentieth with its pixels shuffled."""
    if name.startswith("images"):
        rng = np.random.default_rng(0)
        rows = np.kron(load_digits().images, np.ones((4, 4))).reshape(-1, 1024)
        rows = np.resize(rows, (int(name.split()[1]), 1024))
        rows, truth = rows + rng.normal(size=rows.shape), np.arange(len(rows)) % 20 == 0
        rows[truth] = rng.permuted(rows[truth], axis=1)
    else:
        (path,) = Path(DATA, "outliers").glob(f"{name}.*")
        arrays = scipy.io.loadmat(path) if path.suffix == ".mat" else np.load(path)
        rows, truth = arrays["X"], arrays["y"].ravel()
    return scale(rows.astype(np.float64)).astype(np.float32), truth.astype(int)


def stack(layers: list[nn.Module], dropout: Callable[[], nn.Module]) -> nn.Sequential:
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU(), dropout())][:-2])


def dense(*widths: int, dropout: float = 0.2) -> nn.Sequential:
    return stack([nn.Linear(*pair) for pair in pairwise(widths)], partial(nn.Dropout, dropout))


def descend(
    net: nn.Module, loss: Callable[[Tensor], Tensor], batches: Any, lr: float, decay: float = 0
) -> None:
    optimizer = torch.optim.Adam(net.parameters(), lr, weight_decay=decay, fused=True)
    for batch in batches:
        optimizer.zero_grad()
        loss(batch).backward()
        optimizer.step()
    net.eval().requires_grad_(False)


def pytorch_autoencoder(model: Any, table: np.ndarray) -> np.ndarray:
    """With the schedule of the fitted `model`, and its lower weights for far rows."""
    rows, (n, d) = torch.from_numpy(table), table.shape
    squares = rows.square().sum(1)
    weights = (squares.mean() * (1 if isinstance(model, VAE) else 3) / squares).clamp(max=1) ** 4
    weights /= weights.mean()
    if isinstance(model, ConvAutoencoder):
        shape = model.input_shape or [d]
        down, up, drop = (
            getattr(nn, f"{kind}{len(shape)}d") for kind in ("Conv", "ConvTranspose", "Dropout")
        )
        extra = [(side + 1) % 2 for side in (shape[0], (shape[0] + 1) // 2)]  # an even side has one more cell
        layers = [down(1, 16, 3, 2, 1), down(16, 32, 3, 2, 1)]
        layers += [up(32, 16, 3, 2, 1, extra[1]), up(16, 1, 3, 2, 1, extra[0])]
        net, rows = stack(layers, partial(drop, 0.2)), rows.view(n, 1, *shape)
        if len(shape) == 2:
            net = net.to(memory_format=torch.channels_last)
    else:
        net = dense(d, 64, 32, 64, d)
        if isinstance(model, VAE):
            net = nn.Sequential(dense(d, 64, 32, 4), dense(2, 32, 64, d))

    def errors(given: Tensor) -> Tensor:
        penalty = 0
        if isinstance(model, VAE):
            code, log_variance = net[0](given).chunk(2, 1)
            if net.training:
                penalty = (code.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
                code = code + (log_variance / 2).exp() * torch.randn_like(code)
            outputs = net[1](code)
        else:
            code = encoder(given)
            outputs = decoder(code)
            if net.training and isinstance(model, SparseAutoencoder):
                penalty = model.sparsity_weight * code.sum(1)
        return (outputs - given).square().flatten(1).sum(1) + penalty

    encoder, decoder = net[:6], net[6:]
    batches = (one for _ in range(model.epoch_num_) for one in torch.randperm(n).split(model.batch_size_))
    descend(net, lambda batch: (errors(rows[batch]) * weights[batch]).mean(), batches, model.lr)
    return torch.cat([errors(tile) for tile in rows.split(1024)]).numpy()


def pytorch_oc_nn(table: np.ndarray) -> np.ndarray:
    rows, (n, d) = 4 / (4 + torch.from_numpy(table).square()), table.shape
    net = nn.Sequential(nn.Linear(d, 32, False), nn.Sigmoid(), nn.Linear(32, 1, False), nn.Flatten(0))

    def loss(batch: Tensor) -> Tensor:
        return -net(rows[batch]).topk(math.ceil(0.1 * len(batch)), largest=False).values.mean()

    descend(net, loss, torch.randint(n, (1000, 256)), 1e-2, 1.0)
    return -net(rows).numpy()


def pytorch_devnet(table: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    rows, net, rng = (
        torch.from_numpy(table),
        dense(table.shape[1], 20, 1, dropout=0),
        np.random.default_rng(0),
    )
    batches = np.hstack([rng.choice(np.flatnonzero(labels == label), (1000, 256)) for label in (0, 1)])

    def loss(batch: Tensor) -> Tensor:
        ordinary, anomalous = net(rows[batch]).chunk(2)
        return (ordinary.abs() + (5 - anomalous).relu()).mean() / 2

    descend(net, loss, torch.from_numpy(batches), 5e-3, 0.01)
    return net(torch.from_numpy(new))[:, 0].numpy()


def contest(ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], truth: np.ndarray) -> Contest:
    def seeded(peer: Callable[[], Any], threads: int) -> Any:
        torch.manual_seed(0)
        torch.set_num_threads(threads)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                return peer()
        finally:
            torch.set_num_threads(usual)

    usual = torch.get_num_threads()
    return Contest(
        ours,
        {name: partial(seeded, peer, usual) for name, peer in peers.items()}
        | {"PyTorch, 1 thread": partial(seeded, peers["PyTorch"], 1)},  # quicker for small steps
        lambda mine, theirs: roc_auc_score(truth, mine) >= roc_auc_score(truth, theirs) - 0.01,
    )


def unlabelled_contest(make: Callable[..., Any], name: str, pyod: dict[str, int] | None) -> Contest:
    rows, truth = labelled(name)
    model = make(random_state=0).fit(rows)
    peers = {
        "PyTorch": partial(pytorch_oc_nn, rows) if make is OCNN else partial(pytorch_autoencoder, model, rows)
    }
    if pyod is not None and (module := optional("pyod.models.vae")):
        peers["PyOD"] = lambda: module.VAE(verbose=0, **pyod).fit(rows).decision_scores_
    return contest(lambda: model.fit(rows).decision_scores_, peers, truth)


def devnet_contest(name: str, pyod: dict[str, int]) -> Contest:
    rows, labels = labelled(name)
    rows, new, labels, truth = train_test_split(rows, labels, stratify=labels, random_state=0)
    peers = {"PyTorch": partial(pytorch_devnet, rows, labels, new)}
    if module := optional("pyod.models.devnet"):
        peers["PyOD"] = lambda: module.DevNet(**pyod).fit(rows, labels).decision_function(new)
    return contest(lambda: DevNet(random_state=0).fit(rows, labels).decision_function(new), peers, truth)


def cases() -> Iterator[Case]:
    for name, passes in [("images 1500", 3), ("images 6000", 2), ("images 6000", 8)]:
        make = partial(ConvAutoencoder, [32, 32], epoch_num=passes)
        yield Case(
            f"Conv autoencoder 32x32, {name}, {passes} passes",
            partial(unlabelled_contest, make, name, None),
            2,
        )
    if not available("shuttle"):
        return
    # On the large tables PyOD gets a shorter schedule than its default, which would take minutes.
    for label, make, name, pyod in [
        ("Sparse autoencoder", SparseAutoencoder, "cardio", None),
        ("Sparse autoencoder", SparseAutoencoder, "shuttle", None),
        ("VAE", VAE, "cardio", {}),
        ("VAE", VAE, "mnist", {"batch_size": 64}),
        ("VAE", VAE, "shuttle", {"batch_size": 256, "epoch_num": 10}),
        ("Conv autoencoder 1-D", partial(ConvAutoencoder, epoch_num=10), "mnist", None),
        ("Conv autoencoder 10x10", partial(ConvAutoencoder, [10, 10], epoch_num=10), "mnist", None),
        ("OC-NN", OCNN, "mnist", None),
        ("OC-NN", OCNN, "cover", None),
    ]:
        yield Case(f"{label}, {name}", partial(unlabelled_contest, make, name, pyod), 2)
    for name, pyod in [("cardio", {}), ("campaign", {"epochs": 15})]:
        yield Case(f"DevNet, {name}", partial(devnet_contest, name, pyod), 2)
