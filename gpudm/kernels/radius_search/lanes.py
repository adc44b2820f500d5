"""Masks over a panel's lanes, applied to arrays of another width than the panel's."""

from typing import Any

from llvmlite import ir
from numba import types

from gpudm.kernels._numba import simd


def _run_of(context: Any, builder: Any, kind: Any, array: Any, offset: Any, panel: Any) -> Any:
    """A pointer to as many elements as the panel has lanes."""
    run = ir.VectorType(context.get_value_type(kind.dtype), simd.VectorType(panel.dtype).lanes)
    return builder.bitcast(simd.address(context, builder, kind, array, offset), run.as_pointer())


@simd.intrinsic
def add_where(_: Any, sums: Any, offset: Any, mask: Any, value: Any, panel: Any) -> Any:
    """Add `value` to sums[offset + lane] for the lanes whose bit is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _run_of(context, builder, sums, values[0], values[1], panel)
        held = builder.load(pointer, align=1)
        count = held.type.count
        chosen = builder.bitcast(
            builder.trunc(values[2], ir.IntType(count)), ir.VectorType(ir.IntType(1), count)
        )
        added = builder.fadd(held, simd.broadcast(builder, values[3], count))
        builder.store(builder.select(chosen, added, held), pointer, align=1)

    return types.void(sums, types.intp, types.int64, types.float64, panel), generate


@simd.intrinsic
def holding(_: Any, integers: Any, value: Any, panel: Any) -> Any:
    """The mask of the lanes where an int64 array holds `value`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = builder.load(_run_of(context, builder, integers, values[0], values[1].type(0), panel), align=1)
        equal = builder.icmp_signed("==", held, simd.broadcast(builder, values[1], held.type.count))
        return builder.zext(builder.bitcast(equal, ir.IntType(held.type.count)), ir.IntType(64))

    return types.int64(integers, types.int64, panel), generate
