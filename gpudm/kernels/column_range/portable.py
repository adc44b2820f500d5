"""Column ranges without a compiler."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.ops import column_range

__all__ = ["column_range", "stored_range"]


def stored_range(table: Array) -> tuple[Array, Array, Array]:
    d = table.shape[1]
    low, high = np.full(d, np.inf), np.full(d, -np.inf)
    np.minimum.at(low, table.indices, table.data)
    np.maximum.at(high, table.indices, table.data)
    return low, high, np.bincount(table.indices, minlength=d)
