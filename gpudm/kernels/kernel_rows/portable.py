"""Kernel rows on the Array API, computed in float64. No cache is kept."""

import math

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import as_float64, gather
from gpudm.backend.threads import spans
from gpudm.kernels import rounding
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.kernel_rows import TOLERANCE, KernelFunction
from gpudm.kernels.pairwise import direct_distances


def _squares(sources: Array, targets: Array, tolerance: float) -> Array:
    """(q, m) squared distances: by one product where its bound allows, else by direct differences."""
    xp = namespace(sources)
    origin = xp.mean(sources, axis=0)
    left, right = sources - origin, targets - origin
    left_norms, right_norms = xp.vecdot(left, left), xp.vecdot(right, right)
    largest = float(xp.maximum(xp.max(left_norms), xp.max(right_norms)))
    if 4 * largest * rounding.dot_error(sources.shape[1], rounding.FLOAT64) > tolerance:
        return direct_distances(sources, targets, 2) ** 2
    squares = (-2 * left) @ right.T
    squares += left_norms[:, None]
    squares += right_norms[None, :]
    return squares


def _values(function: KernelFunction, sources: Array, targets: Array) -> Array:
    xp = namespace(sources)
    sources, targets = as_float64(sources), as_float64(targets)
    if function.name == "rbf":
        powers = _squares(sources, targets, TOLERANCE[8] / function.gamma)
        powers *= -function.gamma
        return xp.exp(powers)
    base = function.gamma * sources @ targets.T + function.coef0
    return math.prod([base] * function.degree, start=xp.ones_like(base))  # far quicker than a power


def rows(
    target_table: Array,
    source_table: Array,
    function: KernelFunction,
    memo: Memo,
    targets: Array,
    sources: Array,
    counts: Array,
) -> Array:
    xp = namespace(targets)
    blocks = [
        _values(function, gather(source_table, sources[p, :]), gather(target_table, targets[p, :]))
        for p in range(targets.shape[0])
    ]
    return xp.astype(xp.stack(blocks), target_table.dtype, copy=False)


def sums(
    target_table: Array,
    source_table: Array,
    function: KernelFunction,
    memo: Memo,
    targets: Array,
    sources: Array,
    counts: Array,
    weights: Array,
    lookup: tuple[Array, ...] | None,
) -> Array:
    xp = namespace(targets)

    def sums_of(p: int) -> Array:
        count = max(int(counts[p]), 1)
        chosen, factors = gather(source_table, sources[p, :count]), as_float64(weights[p, :count])
        row_bytes = 8 * (count + chosen.shape[1])
        tiles = spans(targets.shape[1], tile_rows(placement_of(targets), row_bytes, at_least=256))
        return xp.concat(
            [factors @ _values(function, chosen, gather(target_table, targets[p, a:b])) for a, b in tiles]
        )

    return xp.stack([sums_of(p) for p in range(targets.shape[0])])
