"""Triton's interpreter, with matrix products that lose digits as tensor cores do."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

interpreter = pytest.importorskip("triton.runtime.interpreter")

from gpudm.kernels import triton_launch  # noqa: E402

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
        mock.patch.object(triton_launch, "card", lambda _: triton_launch.Card(2, 227 << 10)),
        np.errstate(all="ignore"),
    ):
        yield
