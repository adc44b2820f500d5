"""Each column's least and greatest value. A GPU's library is quick at that, so there is no Triton body."""

from gpudm.backend import Array
from gpudm.kernels.dispatch import choose_body, run


def _body(table: Array) -> str:
    return "cpu" if choose_body(table) == "cpu" else "portable"


def column_range(table: Array) -> tuple[Array, Array]:
    """In the table's dtype; NaN for a column that holds one."""
    low, high = run(__name__, _body(table), "column_range", table)
    return low, high


def stored_range(table: Array) -> tuple[Array, Array, Array]:
    """Of a finite float64 CSR array's stored values, with their count; infinite for a column without any."""
    low, high, counts = run(__name__, _body(table), "stored_range", table)
    return low, high, counts
