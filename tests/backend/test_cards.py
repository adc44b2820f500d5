"""What the two libraries do differently on a card."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from gpudm.backend import Placement, to_host
from gpudm.classify import SVC
from gpudm.cli import doctor
from gpudm.cluster import KMeans
from gpudm.kernels import dispatch
from gpudm.kernels._triton import self_check
from tests.support.engines import ON_CUDA
from tests.support.tables import make_table


def test_a_reversed_view_reaches_the_tuned_kernels(card):
    table = make_table("plain32", 3000, 5)
    backwards = card.xp.flip(card.put(table))
    labels = KMeans(3, random_state=0).fit(backwards).labels_
    assert_array_equal(to_host(labels), KMeans(3, random_state=0).fit(np.flip(table).copy()).labels_)
    assert_array_equal(to_host(Placement("torch", card.device).put(backwards)), np.flip(table))


def test_svm_decisions_do_not_depend_on_tf32(card):
    table, classes = make_table("plain32", 300, 16), np.arange(300) % 3
    model = SVC(tol=1e-6, decision_function_shape="ovo")
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        found = to_host(model.fit(card.put(table), classes).decision_function(card.put(table)))
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    assert_allclose(found, model.fit(table, classes).decision_function(table), atol=1e-4)


@pytest.mark.skipif(ON_CUDA, reason="a real card rounds instead")
def test_the_stand_ins_notice_a_product_that_tf32_would_round(card):
    square = card.put(np.eye(2, dtype=np.float32))
    with pytest.raises(AssertionError, match="TF32"):
        square @ square
    with card.activate():
        assert_array_equal(to_host(square @ square), np.eye(2))


@pytest.mark.parametrize(
    "switch_on",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
    ],
    ids=["older switch", "newer switch"],
)
def test_pytorchs_switches_are_off_inside_and_as_they_were_afterwards(switch_on):
    def switches():
        return [library.matmul.fp32_precision for library in (torch.backends.cuda, torch.backends.mkldnn)]

    place, ones = Placement("torch", "cpu"), torch.ones(2, 2)
    switch_on()
    try:
        before = switches()
        with torch.autocast("cpu"), place.activate():
            with place.activate():
                assert (ones @ ones).dtype == torch.float32
            assert switches() == ["ieee", "ieee"]
        assert switches() == before != ["ieee", "ieee"]
    finally:
        torch.set_float32_matmul_precision("highest")


def test_the_doctor_names_a_kernel_that_fails_its_check(card, monkeypatch):
    monkeypatch.setattr(dispatch, "_faults", {})
    monkeypatch.setattr(self_check, "find_fault", lambda name, _: "spoiled" * (name == "k_nearest"))
    assert "k_nearest failed its check on this card (spoiled)" in dict(doctor.findings())[card.backend]
