"""exp and log of the vectors in `simd`, float32 or float64, within a few units in the last place."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from gpudm.kernels._numba.jit import inline
from gpudm.kernels._numba.simd import Vec, call_llvm, intrinsic, suffix, where_less

# ln 2 in two parts. The first is short, so its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058277e-4
# Terms of each series after which the rest is below rounding, by the float's bits.
_EXP_TERMS = {32: 8, 64: 13}
_LOG_TERMS = {32: 5, 64: 10}


class _Emitter:
    """LLVM instructions on one vector type, taking Python numbers as constants."""

    def __init__(self, builder: Any, vector: Any, bits: int) -> None:
        self.builder, self.floats, self.bits = builder, vector, bits
        self.integers = ir.VectorType(ir.IntType(bits), vector.count)
        self.format = np.finfo(f"float{bits}")

    def real(self, value: Any) -> Any:
        return value if isinstance(value, ir.Value) else self.floats([float(value)] * self.floats.count)

    def whole(self, value: int) -> Any:
        return self.integers([int(value)] * self.floats.count)

    def fma(self, *operands: Any) -> Any:
        name = f"llvm.fmuladd.{suffix(self.floats)}"
        return call_llvm(self.builder, name, self.floats, [self.real(operand) for operand in operands])

    def choose(self, x: Any, relation: str, limit: float, then: Any, otherwise: Any) -> Any:
        holds = self.builder.fcmp_ordered(relation, x, self.real(limit))
        return self.builder.select(holds, self.real(then), self.real(otherwise))

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        value: Any = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            value = self.fma(value, x, coefficient)
        return value


def _function_of(vector: Any, emit: Callable[[_Emitter, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(_Emitter(builder, values[0].type, vector.dtype.bitwidth), values[0])

    return vector(vector), generate


def _emit_exp(ops: _Emitter, x: Any) -> Any:
    builder, fraction_bits, top = ops.builder, ops.format.nmant, ops.format.maxexp
    lowest, highest = (3 - top) * math.log(2), (top + 0.4) * math.log(2)
    held = ops.choose(x, "<", lowest, lowest, ops.choose(x, ">", highest, highest, x))
    # Adding this rounds x / ln 2 to a whole n, and leaves the exponent field of 2**(n - 1) in the low bits.
    rounder = 1.5 * 2.0**fraction_bits + top - 2
    shifted = ops.fma(held, 1 / math.log(2), rounder)
    n = builder.fsub(shifted, ops.real(rounder))
    rest = ops.fma(n, -_LN2_LOW, ops.fma(n, -_LN2_HIGH, held))
    doubled = ops.polynomial(rest, [2 / math.factorial(term) for term in range(_EXP_TERMS[ops.bits])])
    power = builder.shl(builder.bitcast(shifted, ops.integers), ops.whole(fraction_bits))
    return ops.choose(x, "<", lowest, 0, builder.fmul(doubled, builder.bitcast(power, ops.floats)))


def _emit_log(ops: _Emitter, x: Any) -> Any:
    builder, fraction_bits, tiny = ops.builder, ops.format.nmant, float(ops.format.tiny)
    normal = builder.fmul(x, ops.choose(x, "<", tiny, 2.0**fraction_bits, 1))
    # x = 2**n * m, with m between the roots of 1/2 and 2.
    pattern = builder.bitcast(normal, ops.integers)
    root_half = builder.bitcast(ops.real(math.sqrt(0.5)), ops.integers)
    exponent = builder.ashr(builder.sub(pattern, root_half), ops.whole(fraction_bits))
    m = builder.bitcast(builder.sub(pattern, builder.shl(exponent, ops.whole(fraction_bits))), ops.floats)
    n = builder.fsub(builder.sitofp(exponent, ops.floats), ops.choose(x, "<", tiny, fraction_bits, 0))
    # log m = 2 atanh((m - 1) / (m + 1))
    ratio = builder.fdiv(builder.fsub(m, ops.real(1)), builder.fadd(m, ops.real(1)))
    terms = [2 / (2 * term + 1) for term in range(_LOG_TERMS[ops.bits])]
    series = ops.polynomial(builder.fmul(ratio, ratio), terms)
    value = ops.fma(n, _LN2_HIGH, ops.fma(ratio, series, builder.fmul(n, ops.real(_LN2_LOW))))
    value = ops.choose(x, "<", math.inf, value, x)
    return ops.choose(x, ">", 0, value, ops.choose(x, "==", 0, -math.inf, math.nan))


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """Results under twice the least normal number are 0, since subnormal arithmetic is slow."""
    return _function_of(x, _emit_exp)


@intrinsic
def log(_: Any, x: Any) -> Any:
    return _function_of(x, _emit_log)


@inline
def log1p(x: Vec) -> Vec:
    """log(1 + x), keeping the digits of a small x."""
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + where_less(lost, 1, lost, 0)  # `lost` is NaN at -1 and infinity
