"""Sequential minimal optimisation of an SVM's dual on a working set, for a batch of P problems.

A problem minimises ½ βᵀKβ - yᵀβ within bounds, keeping the sum of β. Its *residuals* are y - Kβ. Its
*gap* is the highest residual of a β that can rise, less the lowest of one that can fall; at the
optimum it is 0 or less. Each step moves one pair, picked by the second-order rule of Fan, Chen and
Lin (JMLR 2005).
"""

from importlib import import_module

from gpudm.backend import Array
from gpudm.kernels.dispatch import run

# Working sets are a multiple of this long. Padding has both bounds at 0.
ALIGNMENT = 32
# The least curvature of a pair. Equal rows have none, and step straight to a bound.
FLAT = 1e-30
# By body, the pair steps for each row of a working set that cost about as much as an interior-point solve.
PATIENCE = {"portable": 3, "small": 200, "cpu": 200, "gpu": 100}
# By body, the widest problem that is quicker solved whole. The portable body's steps are dear.
WIDEST_WHOLE = {"portable": 2560, "small": 2560, "cpu": 2048, "gpu": 2048}


def solve_working_set(
    body: str, block: Array, state: Array, tolerance: float, reduction: float, limit: int
) -> tuple[Array, Array]:
    """Step, `limit` times at most, in the problems whose gap is `tolerance` or more.

    They stop below `reduction` times that gap, or below `tolerance` if `reduction` is 0.
    `block` is the (P, q, q) kernel and `state` the float64 (4, P, q) β, residuals, lower and upper
    bounds. Returns the (2, P, q) new β and residuals, and a float64 (2, P) report: each problem's first
    gap, then its steps. The block of a problem that takes no step may hold anything.
    """
    arguments = block, state, tolerance, reduction, limit
    if body == "small":  # the CPU body's loop is quick to compile, and `block` may be a `LazyBlock`
        moved, report = import_module(f"{__name__}.cpu").solve_working_set(*arguments)
    else:
        moved, report = run(__name__, body, "solve_working_set", *arguments)
    return moved, report
