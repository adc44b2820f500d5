"""A card that is not there: PyTorch and CuPy on cuda:0, played by the CPU.

The stand-ins hold beliefs about the two libraries. Check a failure against the library's source.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import torch

from gpudm.backend import devices, memory, replay
from gpudm.kernels import dispatch
from gpudm.kernels._triton import self_check
from tests.support.stand_ins import cupy_on_numpy, torch_on_card
from tests.support.stand_ins.torch_on_card import CardTensor, as_one_launch, retyped, tensors_in, unwatched


def _forget_the_cards():
    for remembered in (devices.count_gpus, devices.fault_of, dispatch.triton_obstacle, memory.capacity):
        remembered.cache_clear()
    replay._last.by_device.clear()
    dispatch._faults.clear()


@contextmanager
def _interpreted_launches():
    from gpudm.kernels._triton import launcher
    from tests.support.triton_interpreter import interpreting

    def launch(kernel, grid, *arguments, **options):
        assert all(type(one) is CardTensor for one in tensors_in(arguments)), "A pointer is the host's."
        assert not any(isinstance(one, np.ndarray | cupy_on_numpy.ndarray) for one in arguments)
        assert max(grid[1:], default=0) < 1 << 16, "A card's grid is not that wide."
        # A card receives Python's floats as float32.
        given = [float(np.float32(one)) if isinstance(one, float) else one for one in arguments]
        with unwatched():
            as_one_launch(lambda: interpret(kernel, grid, *retyped(given, torch.Tensor), **options))

    with interpreting():
        interpret = launcher.launch
        with mock.patch.object(launcher, "launch", launch):
            yield


def _each(value, kind, change):
    if type(value) is tuple:
        return tuple(_each(part, kind, change) for part in value)
    return change(value) if isinstance(value, kind) else value


@contextmanager
def _numba_behind_the_boundary():
    load = dispatch._load

    def load_numba_for_triton(kernel, body, function):
        def call(*arguments):
            assert all(type(one) is CardTensor for one in tensors_in(arguments)), "A tensor is the host's."
            on_host = _each(arguments, CardTensor, torch_on_card.host_view)
            work = load(kernel, "cpu", function)
            return as_one_launch(lambda: _each(work(*on_host), np.ndarray, torch_on_card.card_view))

        return call if body == "gpu" else load(kernel, body, function)

    with (
        mock.patch.object(dispatch, "_load", load_numba_for_triton),
        mock.patch.object(self_check, "find_fault", return_value=""),
    ):
        yield


@contextmanager
def standing_in(tuned_bodies="triton"):
    """Inside, this machine has one card, which both libraries see.

    The Triton bodies run in the interpreter. For tables too large for that, `tuned_bodies="numba"` lets the
    Numba bodies do their arithmetic, on the tensors that the Triton bodies would have been handed.
    """
    with ExitStack() as stack:
        stack.enter_context(torch_on_card.installed())
        stack.enter_context(cupy_on_numpy.installed())
        stack.enter_context(mock.patch.object(devices, "driver_version", lambda: "stand-in"))
        stack.enter_context(
            _numba_behind_the_boundary() if tuned_bodies == "numba" else _interpreted_launches()
        )
        _forget_the_cards()
        stack.callback(_forget_the_cards)
        yield
