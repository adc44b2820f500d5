"""What an iteration would copy between host and card. A read also makes the host wait for the card."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from gpudm.classify import LogisticRegression
from gpudm.classify.linear_objective import Objective
from gpudm.cluster import GaussianMixture, KMeans
from tests.support.engines import INTERPRETER

pytestmark = pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")
triton_launch = pytest.importorskip("gpudm.kernels.triton_launch")

TABLE = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
READS = {"cpu", "item", "tolist", "__bool__", "__int__", "__index__", "__float__"}
READS |= {"nonzero", "bincount", "unique"}  # the host must learn their result's size
UPLOADS = {"asarray", "as_tensor", "tensor"}


class Transfers(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        is_masked = name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        self.counts["reads"] += name in READS or is_masked
        self.counts["uploads"] += name in UPLOADS and not isinstance(args[0], torch.Tensor)
        return function(*args, **(kwargs or {}))


@pytest.fixture
def transfers_of(monkeypatch):
    """Counts the transfers of a fit on the Triton bodies, apart from the interpreter's own."""
    mode, launch, from_numpy = Transfers(), triton_launch.launch, torch.from_numpy

    def uncounted(*arguments, **options):
        before = mode.counts.copy()
        launch(*arguments, **options)
        mode.counts = before

    def counted(array):
        mode.counts["uploads"] += 1
        return from_numpy(array)

    def count(model, *more):
        table = INTERPRETER.put(TABLE)
        mode.counts = Counter()
        with INTERPRETER.running(), mode:
            model.fit(table, *more)
        return np.array([mode.counts["reads"], mode.counts["uploads"]])

    monkeypatch.setattr(triton_launch, "launch", uncounted)
    monkeypatch.setattr(torch, "from_numpy", counted)
    return count


@pytest.mark.parametrize(
    ("model", "reads_and_uploads"),
    [
        (KMeans(3, init=TABLE[:3], tol=0), [1, 0]),
        (GaussianMixture(2, means_init=TABLE[:2], tol=0), [2, 1]),
    ],
    ids=["kmeans", "gmm"],
)
def test_one_more_iteration(transfers_of, model, reads_and_uploads):
    short, longer = (transfers_of(model.set_params(max_iter=count)) for count in (1, 2))
    assert model.n_iter_ == 2
    assert (longer - short).tolist() == reads_and_uploads


def test_logistic_regression_reads_and_uploads_once_for_each_pass(transfers_of, monkeypatch):
    passes = []
    for name in ("at", "hessian"):
        method = getattr(Objective, name)
        monkeypatch.setattr(Objective, name, lambda *given, method=method: passes.append(0) or method(*given))
    classes = TABLE[:, 0] + TABLE[:, 1] ** 3 > 0
    short, at_first = transfers_of(LogisticRegression(max_iter=1), classes), len(passes)
    longer = transfers_of(LogisticRegression(max_iter=2), classes)
    added = len(passes) - 2 * at_first
    assert 0 < added <= 3
    assert (longer - short).tolist() == [added, added]
