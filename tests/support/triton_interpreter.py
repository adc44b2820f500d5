"""Triton's interpreter, made as unforgiving as a card.

Matrix products lose digits as tensor cores do, new arrays hold rubbish, and an access outside the
launch's arrays is an error.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import pytest
import torch

interpreter = pytest.importorskip("triton.runtime.interpreter")

from gpudm.kernels._triton import launcher  # noqa: E402

_PRODUCTS_PER_STEP = 8


def _truncate(values, exponents):
    return np.ldexp(np.trunc(np.ldexp(values, -exponents)), exponents)


def tensor_core_product(left, right, accumulator):
    """The A100's arithmetic, the coarsest supported: align to the largest addend, cut, add, cut."""
    left, right, total = (array.astype(np.float64) for array in (left, right, accumulator))
    for start in range(0, left.shape[1], _PRODUCTS_PER_STEP):
        step = slice(start, start + _PRODUCTS_PER_STEP)
        if left[:, step].any():
            addends = np.concatenate([total[None], left.T[step, :, None] * right[step, None, :]])
            total = _truncate(addends, np.frexp(np.abs(addends).max(axis=0))[1] - 25).sum(axis=0)
            total = _truncate(total, np.frexp(total)[1] - 24)
    return total.astype(np.float32)


def _as_tensor_cores_read(operand, precision):
    if operand.dtype == np.float32 and "TF32" in str(precision) and "x3" not in str(precision):
        return (operand.view(np.int32) & -(1 << 13)).view(np.float32)
    return operand


def _extents(arguments):
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _extents(argument)
        elif isinstance(argument, torch.Tensor):
            storage = argument.untyped_storage()
            yield storage.data_ptr(), storage.data_ptr() + storage.nbytes()


@contextmanager
def _within_bounds():
    edges, launch = [], launcher.launch

    def noting(kernel, grid, *arguments, **options):
        edges[:] = np.sort(np.array([*_extents(arguments)], np.uint64), axis=0).T
        launch(kernel, grid, *arguments, **options)

    def checking(name, pointers_at, mask_at):
        access = getattr(interpreter.InterpreterBuilder, name)

        def checked(builder, *given):
            touched = given[pointers_at].data[given[mask_at].data.astype(bool)]
            begun, ended = (side.searchsorted(touched, side="right") for side in edges)
            assert (begun > ended).all(), "An access is out of bounds."
            return access(builder, *given)

        return mock.patch.object(interpreter.InterpreterBuilder, name, checked)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(launcher, "launch", noting))
        for access in (
            ("create_masked_load", 0, 1),
            ("create_masked_store", 0, 2),
            ("create_atomic_rmw", 1, 3),
        ):
            stack.enter_context(checking(*access))
        yield


def _spoiling(name):
    allocate = getattr(torch, name)

    def spoiled(*arguments, **options):
        array = allocate(*arguments, **options)
        return array.fill_(torch.nan if array.is_floating_point() else 77)

    return mock.patch.object(torch, name, spoiled)


@contextmanager
def interpreting():
    exact_dot = interpreter.InterpreterBuilder.create_dot

    def create_dot(builder, left, right, accumulator, precision, *rest):
        if left.data.dtype != np.float16 and (left.data.dtype != np.float32 or "IEEE" in str(precision)):
            return exact_dot(builder, left, right, accumulator, precision, *rest)
        operands = (
            _as_tensor_cores_read(np.ascontiguousarray(side.data), precision) for side in (left, right)
        )
        return interpreter.TensorHandle(
            tensor_core_product(*operands, accumulator.data), accumulator.dtype.scalar
        )

    with (
        mock.patch.object(interpreter.InterpreterBuilder, "create_dot", create_dot),
        mock.patch.object(launcher, "card", lambda _: launcher.Card(2, 227 << 10)),
        _within_bounds(),
        _spoiling("empty"),
        _spoiling("empty_like"),
        np.errstate(all="ignore"),
    ):
        yield
