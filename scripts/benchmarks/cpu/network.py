"""The autoencoder beside PyOD's, and the MLP beside scikit-learn's. Each time covers fitting and scoring."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.neural_network
from benchmarks.cpu_data import DATA, available, optional, table
from benchmarks.harness import Case, Contest
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from gpudm.classify.mlp import MLPClassifier
from gpudm.outlier.neural.autoencoder import Autoencoder

PYODS_SCHEDULE = {"batch_size": 32, "epoch_num": 10}


def autoencoder_contest(name: str, dtype: str, schedule: dict[str, int]) -> Contest:
    rows, truth = table(name, dtype), np.load(Path(DATA, "outliers", f"{name}.npz"))["y"]
    pyod = optional("pyod.models.auto_encoder")
    return Contest(
        lambda: Autoencoder(random_state=0, **schedule).fit(rows).decision_scores_,
        {"PyOD": lambda: pyod.AutoEncoder(verbose=0, **schedule).fit(rows).decision_scores_} if pyod else {},
        lambda ours, theirs: roc_auc_score(truth, ours) >= roc_auc_score(truth, theirs) - 0.01,
    )


def mlp_contest(shape: tuple[int, int] | None, dtype: str, settings: dict[str, object]) -> Contest:
    if shape is None:
        rows, classes = load_digits(return_X_y=True)
    else:
        rows, classes = make_classification(
            *shape, n_informative=12, n_classes=10, class_sep=2, random_state=0
        )
    train, test, known, truth = train_test_split(scale(rows).astype(dtype), classes, random_state=0)

    def accuracy(estimator: type) -> float:
        with warnings.catch_warnings(action="ignore"):  # both stop at max_iter
            return estimator(random_state=0, **settings).fit(train, known).score(test, truth)

    return Contest(
        partial(accuracy, MLPClassifier),
        {"scikit-learn": partial(accuracy, sklearn.neural_network.MLPClassifier)},
        lambda ours, theirs: ours >= theirs - 0.01,
    )


def cases() -> Iterator[Case]:
    for name, dtype, label, schedule, target in [
        ("shuttle", "float64", "defaults", {}, 10),
        ("shuttle", "float32", "batch 32", PYODS_SCHEDULE, 3),
        ("campaign", "float32", "batch 1,024", {"batch_size": 1024, "epoch_num": 20}, 3),
    ]:
        if available(name):
            yield Case(
                f"Autoencoder, {name} {dtype}, {label}",
                partial(autoencoder_contest, name, dtype, schedule),
                target,
            )
    for dtype in ("float32", "float64"):
        yield Case(f"MLP, digits {dtype}, defaults", partial(mlp_contest, None, dtype, {}), 2)
    for shape, dtype, layers, passes in [
        ((50_000, 20), "float64", (100,), 10),
        ((20_000, 784), "float32", (100,), 10),
        ((20_000, 100), "float32", (512, 256), 5),
    ]:
        settings = {"hidden_layer_sizes": layers, "max_iter": passes}
        name = f"MLP, {shape[0]}x{shape[1]} {dtype}, layers {list(layers)}, {passes} passes"
        yield Case(name, partial(mlp_contest, shape, dtype, settings), 2)
