"""A fitted SVM's coefficients, and the coordinates in which its kernel is computed."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.memory import map_rows, map_tiles
from gpudm.backend.ops import as_float64
from gpudm.classify.kernel_svm._one_vs_one import OvOSolution, by_class, join_pairs, pair_decisions
from gpudm.core import Rows, saved
from gpudm.errors import InputError
from gpudm.kernels import rounding
from gpudm.kernels.kernel_rows import KernelFunction, KernelRows, prefers_float32

# How far rounding may move a decision value, whose margin is 1.
ROUNDING_ALLOWED = 1e-3
# Values are held within these, by their dtype's bits, so that squares stay finite.
_LARGEST = {32: 1e15, 64: 1e100}
# Rounding to float32 moves an RBF value by up to 2 * 2**-24 times its rows' distance from the origin,
# in units of 1 / sqrt(gamma). This distance keeps that under 5e-6.
_FLOAT32_REACH = 40.0


@saved("svm_space")
class KernelSpace(NamedTuple):
    """Rows are transformed to (row - origin) * scale, which changes no decision value.

    The RBF kernel takes a power of two that brings gamma near 1. Float64 rows that may be rounded are
    centred first; other rows only lose their constant columns, which is exact. The linear kernel is
    centred. A polynomial kernel depends on the origin, and is left alone.
    """

    function: tuple[Any, ...]  # a `KernelFunction`, as plain values
    origin: Array
    scale: float
    single: bool  # whether the costs and the range allow float32

    @classmethod
    def of(cls, function: KernelFunction, rows: Rows, costs: Array) -> "KernelSpace":
        bounds = rows.bounds
        if function.name == "linear":
            return cls(tuple(KernelFunction("linear")), bounds.origin, 1.0, False)
        if function.name == "poly":
            return cls(tuple(function), np.zeros_like(bounds.origin), 1.0, False)
        scale = math.ldexp(1.0, math.frexp(function.gamma)[1] // 2)
        # Kernel values err independently, each times a coefficient that is at most its cost.
        precise = rounding.FLOAT32 * math.sqrt(np.sum(costs * costs)) < ROUNDING_ALLOWED
        in_range = 1e-37 < scale < 1e37 and bounds.spread * scale < 1e-8 * _LARGEST[32]
        is_centred = (
            rows.whole().dtype == rows.place.xp.float64 and bounds.spread * scale < 4 * _FLOAT32_REACH
        )
        origin = bounds.origin if is_centred else bounds.constants
        return cls(
            tuple(KernelFunction("rbf", function.gamma / scale**2)), origin, scale, precise and in_range
        )

    def allows_float32(self, targets: Array, sources: Array) -> bool:
        """Targets need not be within reach: far from every source, their values vanish."""
        xp = namespace(sources)
        if not (self.single and prefers_float32(targets, sources)):
            return False
        if targets.dtype == sources.dtype == xp.float32:
            return True

        def furthest(tile: Array) -> Array:
            transformed = self.transform(tile)
            return xp.max(xp.vecdot(transformed, transformed), keepdims=True)

        return bool(self.function[1] * float(xp.max(map_tiles(furthest, sources))) <= _FLOAT32_REACH**2)

    def transform(self, table: Array, in_float32: bool = False) -> Array:
        place = placement_of(table)
        xp, origin, largest = place.xp, place.put(self.origin), _LARGEST[32 if in_float32 else 64]

        def convert(tile: Array) -> Array:
            with np.errstate(over="ignore"):
                moved = xp.clip((as_float64(tile) - origin) * self.scale, -largest, largest)
            return xp.astype(moved, xp.float32) if in_float32 else moved

        return map_rows(convert, table, 8 * table.shape[1])

    def kernel(self, targets: Array, sources: Array) -> KernelRows:
        return KernelRows(KernelFunction(*self.function), targets, sources)

    def largest_value(self, transformed: Array, limit: float) -> float:
        """A bound on kernel values among these rows. One past `limit` is refused."""
        name, gamma, degree, coef0 = self.function
        if name == "rbf":
            return 1.0
        xp = namespace(transformed)
        base = gamma * float(xp.max(xp.vecdot(transformed, transformed))) + abs(coef0)
        if base > limit ** (1 / max(degree, 1)):
            raise InputError(
                f"The {name} kernel's values would pass {limit:g}. Standardize the columns, or lower the "
                "degree or gamma."
            )
        return float(base**degree)


@saved("svm_machine")
class DecisionFunction(NamedTuple):
    """Host arrays, over support vectors that are sorted by class."""

    space: KernelSpace
    coefficients: Array  # as in `OvOSolution`
    intercepts: Array
    sizes: Array  # support vectors of each class

    @classmethod
    def of(cls, space: KernelSpace, solution: OvOSolution, codes: Array) -> tuple[Array, "DecisionFunction"]:
        """Which points are support vectors (one at least, so that no table is empty), and their machine."""
        used = solution.coefficients.any(axis=0)
        support = np.flatnonzero(used) if used.any() else np.zeros(1, np.int64)
        sizes = np.bincount(codes[support], minlength=len(solution.coefficients) + 1)
        return support, cls(space, solution.coefficients.take(support, axis=1), solution.intercepts, sizes)

    def normals(self, support_vectors: Array) -> Array:
        """The (pairs, d) weights of a linear kernel."""
        place = placement_of(support_vectors)
        transformed, weights = self.space.transform(support_vectors), place.put(self.coefficients)
        halves = [factors @ transformed[span, :] for span, factors in by_class(weights, self.sizes)]
        return join_pairs(halves)

    def apply(self, support_vectors: Array, table: Array, finish: Callable[[Array, int], Array]) -> Array:
        """`finish(decision values, classes)`, for the rows of `table`."""
        place, space = placement_of(table), self.space
        single = space.allows_float32(table, support_vectors)
        queries, intercepts = space.transform(table, single), place.put(self.intercepts)
        space.largest_value(queries, 1e150)

        def finished(sums: Array) -> Array:
            return finish(sums + intercepts, len(self.sizes))

        if space.function[0] == "linear":
            normals = self.normals(support_vectors).T
            return map_tiles(
                lambda tile: finished(tile @ normals), queries, bytes_per_row=8 * len(self.sizes) ** 2
            )
        kernel = space.kernel(queries, space.transform(support_vectors, single))
        return pair_decisions(kernel, place.put(self.coefficients), self.sizes, finished)
