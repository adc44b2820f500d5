"""Find equal rows, so that each distinct one is worked on once.

There is no Triton body: on a GPU the portable one is a hash and a sort, a small share of any search.
"""

from typing import NamedTuple

from gpudm.backend import Array, namespace
from gpudm.backend.ops import arange, bincount, gather
from gpudm.kernels.dispatch import choose_body, run


class Distinct(NamedTuple):
    """Distinct rows are numbered in order of first appearance."""

    first_rows: Array  # (u,) where each first appears
    of_row: Array  # (n,) which one each row is
    multiplicity: Array  # (u,) how often each appears


def distinct_rows(table: Array) -> Distinct:
    """Zero and negative zero are equal."""
    xp = namespace(table)
    body = "cpu" if choose_body(table) == "cpu" else "portable"
    first_equal = run(__name__, body, "first_equal_rows", table)
    is_first = first_equal == arange(table.shape[0], table)
    first_rows = xp.nonzero(is_first)[0]
    of_row = gather(xp.cumulative_sum(xp.astype(is_first, xp.int64)) - 1, first_equal)
    return Distinct(first_rows, of_row, bincount(of_row, first_rows.shape[0]))
