"""A branchless select, for Numba loops whose condition is as good as random."""

from typing import Any

from numba import types

from gpudm.kernels._numba.simd import intrinsic


@intrinsic
def pick(_: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """One of two integers, as int64. Left to itself, LLVM turns such a choice back into a jump."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate
