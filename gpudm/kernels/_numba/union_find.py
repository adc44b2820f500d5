"""Disjoint sets in Numba, as an array of parents. A set's root is its lowest member.

Threads may unite sets in one array at once. The sets that result do not depend on their order.
"""

from typing import Any

from numba import types

from gpudm.backend import Array
from gpudm.kernels._numba import simd
from gpudm.kernels._numba.jit import inline


@simd.intrinsic
def _adopt(_: Any, parent: Any, root: Any, new_root: Any) -> Any:
    """Hang `root` under `new_root`, unless another thread has just given it a parent."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = simd.address(context, builder, parent, *values[:2])
        old, new = (context.cast(builder, value, types.intp, parent.dtype) for value in values[1:])
        return builder.extract_value(builder.cmpxchg(pointer, old, new, "monotonic"), 1)

    return types.boolean(parent, types.intp, types.intp), generate


@inline
def find(parent: Array, member: int) -> int:
    """The root of the member's set. Halves the path to it."""
    above = parent[member]
    while above != member:
        further = parent[above]
        if further != above:
            parent[member] = further
        member, above = further, parent[further]
    return member


@inline
def unite(parent: Array, first: int, second: int) -> bool:
    """Whether the two were in different sets."""
    while True:
        first, second = find(parent, first), find(parent, second)
        if first == second:
            return False
        if _adopt(parent, max(first, second), min(first, second)):
            return True
