"""What an iteration would copy between host and card. A read also makes the host wait for the card."""

from collections import Counter

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.overrides import TorchFunctionMode

from gpudm.classify import SVC, LogisticRegression
from gpudm.classify.kernel_svm import _dual
from gpudm.classify.linear._objective import Objective
from gpudm.cluster import OPTICS, GaussianMixture, KMeans
from gpudm.outlier import Autoencoder
from tests.support.engines import INTERPRETER, Engine

pytestmark = pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")
triton_launch = pytest.importorskip("gpudm.kernels._triton.launcher")

TABLE = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
CLASSES = TABLE[:, 0] + TABLE[:, 1] ** 3 > 0
PORTABLE = Engine(INTERPRETER.place, "portable")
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

    def count(model, *more, engine=INTERPRETER, rows=TABLE):
        table = engine.put(rows)
        mode.counts = Counter()
        with engine.running(), mode:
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
    short, at_first = transfers_of(LogisticRegression(max_iter=1), CLASSES), len(passes)
    longer = transfers_of(LogisticRegression(max_iter=2), CLASSES)
    added = len(passes) - 2 * at_first
    assert 0 < added <= 3
    assert (longer - short).tolist() == [added, added]


def test_a_round_of_the_svm_reads_only_its_report(transfers_of, monkeypatch):
    rounds, solve = [], _dual.solve_working_set
    monkeypatch.setattr(_dual, "working_set_size", lambda *_: 32)
    monkeypatch.setattr(_dual, "solve_working_set", lambda *given: rounds.append(0) or solve(*given))
    short, at_first = transfers_of(SVC(tol=1.0), CLASSES), len(rounds)
    longer = transfers_of(SVC(tol=0.1), CLASSES)
    added = len(rounds) - 2 * at_first
    assert added > 0
    assert (longer - short).tolist() == [added, 0]


def test_the_steps_of_a_small_svm_copy_nothing(transfers_of):
    models = SVC(tol=1.0), SVC(tol=1e-3)
    short, longer = (transfers_of(model, CLASSES, engine=PORTABLE) for model in models)
    assert models[0].n_iter_ < models[1].n_iter_
    assert_array_equal(longer, short)


def test_the_steps_and_epochs_of_an_autoencoder_copy_nothing(transfers_of):
    model = Autoencoder(hidden_neuron_list=[2], random_state=0)
    short, longer = (
        transfers_of(model.set_params(epoch_num=epochs, batch_size=size))
        for epochs, size in ((1, 60), (2, 30))
    )
    assert_array_equal(longer, short)


def test_the_rows_of_a_small_ordering_copy_nothing(transfers_of):
    short, longer = (transfers_of(OPTICS(), engine=PORTABLE, rows=rows) for rows in (TABLE[:30], TABLE))
    assert_array_equal(longer, short)
