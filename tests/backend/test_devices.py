import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from gpudm.backend import HOST, Placement, devices, placement_of, read_later, to_host
from gpudm.backend.devices import fault_of
from gpudm.cluster import KMeans
from gpudm.errors import InputError
from gpudm.kernels import dispatch
from tests.support.tables import make_table


@pytest.fixture
def cards(monkeypatch):
    counts = {"torch": 0, "cupy": 0}
    monkeypatch.setattr(
        devices, "count_gpus", lambda name: (counts[name], "" if counts[name] else f"no {name}")
    )
    monkeypatch.setattr(devices, "fault_of", lambda _: "")
    return counts


def test_auto_prefers_pytorch_then_cupy_then_says_why_not(cards):
    assert devices.choose_placement() == (HOST, "no torch; no cupy")
    cards["cupy"] = 2
    assert devices.choose_placement() == (Placement("cupy", "cuda:0"), "")
    cards["torch"] = 2
    assert devices.choose_placement("cuda:1") == (Placement("torch", "cuda:1"), "")
    assert devices.choose_placement("cpu") == (HOST, "")
    with pytest.raises(InputError, match="sees 2 CUDA device"):
        devices.choose_placement("cuda:2")


def test_a_card_that_is_counted_but_cannot_compute_is_passed_over(monkeypatch):
    def start(place):
        raise RuntimeError("The driver is too old.\nUpdate it.")

    monkeypatch.setattr(Placement, "activate", start)
    for module in (devices, dispatch):
        monkeypatch.setattr(module, "count_gpus", lambda _: (1, ""))
        monkeypatch.setattr(module, "fault_of", fault_of.__wrapped__)
    place, why = devices.choose_placement()
    assert place == HOST
    assert why.startswith("PyTorch cannot compute on cuda:0 (The driver is too old.); CuPy cannot")
    assert "driver is too old" in dispatch.triton_obstacle.__wrapped__("cuda:0")
    with pytest.raises(InputError, match="needs a GPU, but PyTorch cannot compute"):
        devices.choose_placement("cuda")


@pytest.mark.stand_ins
def test_a_device_that_computes_has_no_fault(engine):
    assert fault_of(engine.place) == ""


@pytest.mark.parametrize(
    ("device", "backend", "message"),
    [
        ("cuda", "auto", "needs a GPU, but no torch"),
        ("auto", "cupy", "needs a GPU, but no cupy"),
        ("cuda", "numpy", "cannot use device"),
        ("cpu", "cupy", "cannot use device"),
        ("gpu", "auto", "Use auto, cpu, cuda"),
        ("auto", "pytorch", "Did you mean 'torch'"),
    ],
)
def test_impossible_requests_are_refused(cards, device, backend, message):
    with pytest.raises(InputError, match=message):
        devices.choose_placement(device, backend)


@pytest.mark.stand_ins
def test_arrays_make_the_round_trip(engine):
    backwards = np.arange(6.0)[::-1]
    backwards.flags.writeable = False
    placed = engine.put(backwards)
    assert placement_of(placed) == engine.place
    assert_array_equal(read_later(placed)(), backwards)


@pytest.mark.stand_ins
def test_a_device_parameter_moves_the_work_but_not_the_answer(engine):
    if engine.place.backend == "strict":
        pytest.skip("its devices are not real ones")
    table = make_table("plain32", 300, 7)
    sent = KMeans(3, random_state=0, device=engine.place.device).fit(table)
    assert placement_of(sent.labels_) == HOST
    assert_array_equal(sent.labels_, to_host(KMeans(3, random_state=0).fit(engine.put(table)).labels_))


def test_large_pytorch_tensors_reach_the_numba_kernels():
    table = make_table("plain32", 4000, 7)
    model = KMeans(3, random_state=0).fit(torch.tensor(table, requires_grad=True))
    assert isinstance(model.cluster_centers_, torch.Tensor)
    assert_array_equal(model.cluster_centers_.numpy(), KMeans(3, random_state=0).fit(table).cluster_centers_)
