"""Rows of a kernel matrix, and their weighted sums, for a batch of P problems at once.

A problem names its *sources*, one for each row of the matrix, and its *targets*, one for each column.
Values have the tables' dtype. RBF values come from direct differences, or from products where a
rounding bound keeps them within `TOLERANCE`.
"""

import math
from typing import Any, Literal, NamedTuple

from gpudm.backend import Array, namespace
from gpudm.backend.memory import map_tiles
from gpudm.backend.ops import as_float64, gather
from gpudm.kernels.dispatch import Memo, choose_body, run
from gpudm.kernels.kernel_rows.cache import RowCache, marked_first
from gpudm.kernels.precision import current_precision

# The worst absolute error in an RBF value, by item size. The usual error is a hundredth of it.
TOLERANCE = {4: 1e-4, 8: 1e-9}
# With fewer columns than this, a row is computed as fast as it is read back.
_CACHED_COLUMNS = {"cpu": 24, "gpu": 192}


class KernelFunction(NamedTuple):
    """x·y, (gamma x·y + coef0)**degree or exp(-gamma |x - y|²)."""

    name: Literal["linear", "poly", "rbf"]
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0


def product_reach(error: float, itemsize: int) -> float:
    """How far from the centre, as gamma r², a target may lie for its RBF values to come from products.

    Their exponents err by `error` times the two squared norms. Sources much further out give values
    near 0, so whatever the source, a value errs by under error * (2r² + 2r + 1).
    """
    return (math.sqrt(max(TOLERANCE[itemsize] / (2 * error), 0.5) - 0.25) - 0.5) ** 2


def prefers_float32(target_table: Array, source_table: Array) -> bool:
    """Whether float32 tables would be quicker, and the precision that is asked for allows them."""
    return current_precision() == "auto" and choose_body(target_table, source_table) != "portable"


class KernelRows:
    """The kernel between two tables of one dtype and place, whose squares do not overflow.

    `targets` (P, m) and `sources` (P, q) are int64 positions in those tables.
    """

    def __init__(self, function: KernelFunction, target_table: Array, source_table: Array) -> None:
        self.function, self.tables = function, (target_table, source_table)
        self.body = choose_body(target_table, source_table, has_small=True)
        self._memo: Memo = {}

    @property
    def worth_caching(self) -> bool:
        columns = _CACHED_COLUMNS.get(self.body)
        return self.function.name != "linear" and columns is not None and self.tables[0].shape[1] >= columns

    def rows(self, targets: Array, sources: Array, counts: Array | None = None) -> Array:
        """(P, q, m) values. A problem's rows after its first `counts` may hold anything."""
        if counts is None:
            xp = namespace(sources)
            counts = xp.full(sources.shape[0], sources.shape[1], dtype=xp.int64, device=sources.device)
        return self._run("rows", targets, sources, counts)

    def block(self, members: Array) -> Any:
        """The (P, q, q) kernel among each problem's rows of one table, as `solve_working_set` takes it."""
        if self.body != "small" or self.function.name != "rbf":
            return self.rows(members, members)
        from gpudm.kernels.kernel_rows.small import rbf_block  # Numba is slow to import

        return rbf_block(self.tables[0], members, self.function.gamma)

    def sums(self, targets: Array, sources: Array, weights: Array, cache: RowCache | None = None) -> Array:
        """(P, m) float64 sums of the rows times their float64 `weights` (P, q). A zero weight costs nothing.

        A cache serves one `targets`, and its contents change no bit of the result.
        """
        xp = namespace(weights)
        if self.function.name == "linear":
            return self._linear_sums(targets, sources, weights)
        counts, sources, weights = marked_first(weights != 0, sources, weights)
        lookup = None if cache is None else cache.look_up(sources, counts)
        return self._run("sums", targets, sources, counts, xp.astype(weights, self.tables[0].dtype), lookup)

    def _linear_sums(self, targets: Array, sources: Array, weights: Array) -> Array:
        xp = namespace(weights)
        normals = (weights[:, None, :] @ as_float64(gather(self.tables[1], sources)))[:, 0, :]  # (P, d)
        products = map_tiles(lambda tile: as_float64(tile) @ normals.T, self.tables[0])
        return xp.take_along_axis(products.T, targets, axis=1)

    def _run(self, name: str, *arguments: object) -> Array:
        has_small = name == "sums" and self.function.name == "rbf"
        body = "portable" if self.body == "small" and not has_small else self.body
        return run(__name__, body, name, *self.tables, self.function, self._memo, *arguments)
