"""Long sums without float64 in their loop, which a workstation's card runs at 1/64 of float32's rate."""

import triton.language as tl

from gpudm.kernels._triton.launcher import jit


@jit()
def start_sum(shape: tl.constexpr, dtype: tl.constexpr) -> tl.tuple:
    """A total, and by how much rounding has raised it."""
    return tl.zeros(shape, dtype), tl.zeros(shape, dtype)


@jit()
def add_to_sum(summed: tl.tuple, terms: tl.tensor) -> tl.tuple:
    """Kahan's summation: a sum of any length errs by about two roundings of its terms."""
    total, excess = summed
    if total.dtype == tl.float64:
        total += terms
    else:
        corrected = terms - excess
        grown = total + corrected
        total, excess = grown, (grown - total) - corrected
    return total, excess


@jit()
def finish_sum(summed: tl.tuple) -> tl.tensor:
    return summed[0].to(tl.float64) - summed[1].to(tl.float64)
