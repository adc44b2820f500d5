"""Explicit vectors for Numba, sized for the processor that compiles them.

A vector spans several registers, so four vector accumulators hide the latency of a fused
multiply-add and still fit the register file of AVX-512, AVX2 and NEON. Offsets are flat element
counts into row-major arrays, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic as _numba_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
VECTOR_BYTES = 128 if "+avx512f" in _FEATURES else 64 if {"+avx", "+neon"} & set(_FEATURES) else 32

Vec = Any
"""A vector value inside compiled code."""

intrinsic: Callable[[Callable[..., Any]], Any] = _numba_intrinsic
I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"vector({dtype} x {self.lanes})")


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(VectorType)(_VectorModel)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, count)(None))


def suffix(vector: Any) -> str:
    """How LLVM spells a vector type in an intrinsic's name."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _as_vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Spread the scalars among `values` over the lanes of the vector among them."""
    vector = _vector_among(kinds)
    return [
        value
        if isinstance(kind, VectorType)
        else broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _vector_among(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = None) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_as_vectors(context, builder, signature.args, values))

    return (result or _vector_among(kinds))(*kinds), generate


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *v: call_llvm(builder, f"llvm.{name}.{suffix(v[0].type)}", v[0].type, list(v))


def _define_operator(symbols: tuple[Any, ...], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*_as_vectors(context, builder, signature.args, values))

    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda left, right: _vector_among((left, right)))
        for pair in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
            lower_builtin(symbol, *pair)(generate)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """Lanes in a vector of the array's dtype; a constant."""
    return types.intp(array), lambda context, *_: context.get_constant(
        types.intp, VectorType(array.dtype).lanes
    )


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.bitcast(address(context, builder, array, *values), pointer), align=1)

    return VectorType(array.dtype)(array, types.intp), generate


@intrinsic
def load_splat(_: Any, array: Any, offset: Any) -> Any:
    """One element of the array in every lane."""
    vector = VectorType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(builder, builder.load(address(context, builder, array, *values)), vector.lanes)

    return vector(array, types.intp), generate


@intrinsic
def splat(_: Any, like: Any, scalar: Any) -> Any:
    """A scalar in every lane of a vector with the dtype of `like`, an array or a vector."""
    vector = VectorType(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(builder, context.cast(builder, values[1], scalar, vector.dtype), vector.lanes)

    return vector(like, scalar), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = address(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(target, values[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, VectorType(array.dtype)), generate


def emit_prefetch(builder: Any, pointer: Any) -> None:
    byte_pointer = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [byte_pointer, I32(0), I32(3), I32(1)])


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start bringing an element's cache line in. Any offset is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_prefetch(builder, address(context, builder, array, *values))

    return types.void(array, types.intp), generate


@intrinsic
def differing(_: Any, first: Any, second: Any, offset: Any) -> Any:
    """An integer whose bit i says whether two int32 arrays differ at offset + i, for i under 64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = ir.VectorType(I32, 64).as_pointer()
        sides = (
            builder.load(builder.bitcast(address(context, builder, kind, array, values[2]), pointer), align=1)
            for kind, array in zip((first, second), values[:2], strict=True)
        )
        return builder.bitcast(builder.icmp_signed("!=", *sides), ir.IntType(64))

    return types.int64(first, second, types.intp), generate


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z."""
    return _lanewise(_llvm("fmuladd"), x, y, z)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _lanewise(_llvm("sqrt"), x)


@intrinsic
def absolute(_: Any, x: Any) -> Any:
    return _lanewise(_llvm("fabs"), x)


@intrinsic
def power(_: Any, x: Any, exponent: Any) -> Any:
    return _lanewise(_llvm("pow"), x, exponent)


@intrinsic
def where_less(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    return _lanewise(lambda b, x, y, t, o: b.select(b.fcmp_ordered("<", x, y), t, o), x, y, then, otherwise)


@intrinsic
def minimum(_: Any, x: Any, y: Any) -> Any:
    return _lanewise(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y), x, y)


@intrinsic
def maximum(_: Any, x: Any, y: Any) -> Any:
    return _lanewise(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y), x, y)


@intrinsic
def at_most(_: Any, x: Any, y: Any) -> Any:
    """An integer whose bit i says whether x <= y in lane i."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", x, y), ir.IntType(x.type.count))
        return builder.zext(bits, ir.IntType(64))

    return _lanewise(emit, x, y, result=types.int64)


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes, by halves."""

    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) >= 1:
            low, high = (ir.VectorType(I32, half)(list(range(at, at + half))) for at in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, part) for part in (low, high)))
        return builder.extract_element(vector, I32(0))

    return _lanewise(emit, x, result=x.dtype)
