"""Kernel rows in Numba. A panel of targets within `product_reach` takes products, any other differences."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba import simd, simd_math
from gpudm.kernels._numba.jit import inline, kernel
from gpudm.kernels._numba.panels import (
    QUAD,
    lane_count,
    pack,
    packing,
    panel_length,
    panel_powers,
    quad_differences,
    quad_products,
    read_only,
    vectors,
)
from gpudm.kernels._numba.simd import Vec, lanes, load, load_splat, store
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.kernel_rows import KernelFunction, product_reach
from gpudm.kernels.kernel_rows.cache import SHELF

# Sources that are summed in the tables' dtype before the sum moves to float64.
_RUN = 64
_TASK_STEPS = 1 << 19
_LEAST_PRODUCT_COLUMNS = 8
_RBF = -1  # in place of a degree
# Smaller values count for nothing, and times a weight they would be subnormal, which is slow.
_LEAST_EXPONENT = -50.0


@kernel
def _interleave(table: Array, sources: Array, origin: Array, quads: Array, norms: Array) -> None:
    """quads[0] takes the sources as they are, quads[1] less the origin, and `norms` their squares."""
    for position in range(len(norms)):
        row, quad, member = sources[min(position, len(sources) - 1)], position // QUAD, position % QUAD
        square = 0.0
        for feature in range(table.shape[1]):
            centred = table[row, feature] - origin[feature]
            quads[0, quad, feature, member], quads[1, quad, feature, member] = table[row, feature], centred
            square += np.float64(centred) ** 2
        norms[position] = square


@inline
def _enter(table: Array, targets: Array, at: int, frames: Array, reach: float, panel: Array) -> bool:
    """Pack a panel: centred, for products, if all of it is within reach, and else as it is."""
    if reach > 0:
        pack(table, targets, at, frames[1], panel)
        if simd.at_most(panel_powers(panel, table.shape[1], None), reach) == (1 << lanes(panel)) - 1:
            return True
    pack(table, targets, at, frames[0], panel)
    return False


@inline
def _finish(raw: Vec, function: tuple[float, int, float]) -> Vec:
    """The kernel's value from a squared distance or a product."""
    gamma, degree, coef0 = function
    if degree == _RBF:
        return simd_math.exp(simd.maximum(raw * -gamma, _LEAST_EXPONENT))
    base, value = raw * gamma + coef0, simd.splat(raw, 1)
    for _ in range(degree):
        value = value * base
    return value


@inline
def _fill(
    panel: Array,
    near: bool,
    quads: Array,
    norms: Array,
    first: int,
    slots: Array,
    function: tuple[float, int, float],
    zeros: Array,
    out: Array,
    at: int,
    stride: int,
) -> None:
    """Store the panel's values against sources from `first` on, each at `at + slot * stride`."""
    d, last = quads.shape[2], len(slots) - 1
    own = panel_powers(panel, d if near else 0, None)
    for source in range(0, len(slots), QUAD):
        quad = (first + source) // QUAD
        if function[1] == _RBF and not near:
            raw = quad_differences(panel, 0, quads, quad, d, None)
        else:
            raw = quad_products(panel, quads[int(near), quad], zeros, 0, d)
        if near:
            raw = (
                simd.fma(raw[0], -2, own + norms[quad * QUAD]),
                simd.fma(raw[1], -2, own + norms[quad * QUAD + 1]),
                simd.fma(raw[2], -2, own + norms[quad * QUAD + 2]),
                simd.fma(raw[3], -2, own + norms[quad * QUAD + 3]),
            )
        # A last quad repeats its last source.
        store(out, at + slots[source] * stride, _finish(raw[0], function))
        store(out, at + slots[min(source + 1, last)] * stride, _finish(raw[1], function))
        store(out, at + slots[min(source + 2, last)] * stride, _finish(raw[2], function))
        store(out, at + slots[min(source + 3, last)] * stride, _finish(raw[3], function))


@kernel
def _store_rows(
    table: Array,
    targets: Array,
    first: int,
    last: int,
    frames: Array,
    reach: float,
    panel: Array,
    quads: Array,
    norms: Array,
    function: tuple[float, int, float],
    slots: Array,
    out: Array,
) -> None:
    zeros = np.zeros(QUAD, panel.dtype)
    for at in range(first, last, lanes(panel)):
        near = _enter(table, targets, at, frames, reach, panel)
        _fill(panel, near, quads, norms, 0, slots, function, zeros, out, at, out.shape[1])


@kernel
def _sum_rows(
    table: Array,
    targets: Array,
    first: int,
    last: int,
    frames: Array,
    reach: float,
    panel: Array,
    quads: Array,
    norms: Array,
    function: tuple[float, int, float],
    weights: Array,
    cache: Array,
    slots: Array,
    missing_slots: Array,
    out: Array,
) -> None:
    """With a cache, `quads` holds the missing sources alone. Slots count vectors from the panel's first."""
    width, cached = lanes(panel), len(cache) > 0
    zeros, part = np.zeros(QUAD, panel.dtype), np.empty(width, panel.dtype)
    values = cache if cached else np.empty((_RUN, width), panel.dtype)
    in_order = np.arange(_RUN)
    for at in range(first, last, width):
        base = at * SHELF if cached else 0
        near = len(norms) > 0 and _enter(table, targets, at, frames, reach, panel)
        for start in range(0, len(missing_slots) if cached else 0, _RUN):
            _fill(
                panel,
                near,
                quads,
                norms,
                start,
                missing_slots[start : start + _RUN],
                function,
                zeros,
                values,
                base,
                width,
            )
        for start in range(0, len(weights), _RUN):
            count = min(_RUN, len(weights) - start)
            if not cached:
                _fill(panel, near, quads, norms, start, in_order[:count], function, zeros, values, 0, width)
            summed = simd.splat(panel, 0)
            for source in range(count):
                slot = slots[start + source] if cached else source
                summed = simd.fma(
                    load(values, base + slot * width), load_splat(weights, start + source), summed
                )
            store(part, 0, summed)
            for lane in range(width):
                out[at + lane] += part[lane]


class _Call:
    """What both entry points take, and the tasks that share them out."""

    def __init__(
        self, tables: tuple[Array, Array], function: KernelFunction, memo: Memo, targets: Array
    ) -> None:
        self._table, self._sources = map(read_only, tables)
        self._lanes = lane_count(self._table.dtype)
        self._targets = np.pad(targets, ((0, 0), (0, -targets.shape[1] % self._lanes)), mode="edge")
        if "centre" not in memo:
            memo["centre"] = self._sources.mean(axis=0, dtype=np.float64)
        dtype, d = self._table.dtype, self._table.shape[1]
        self._frames = np.stack(
            [packing(self._table, origin, dtype=dtype) for origin in (0.0, memo["centre"])]
        )
        # A product and the target's norm are each a sum of d terms.
        error = 1.5 * (d + 8) * float(np.finfo(dtype).eps) / 2
        by_products = function.name == "rbf" and d >= _LEAST_PRODUCT_COLUMNS
        self._reach = product_reach(error, dtype.itemsize) / function.gamma if by_products else 0.0
        degree = _RBF if function.name == "rbf" else int(function.degree)
        self._function = float(function.gamma), degree, float(function.coef0)
        self.width = self._targets.shape[1]

    def tasks(self, problem: int, sources: Array, reads: int = 0) -> list[tuple[int, int, int, Array]]:
        d = self._table.shape[1]
        count = -(-len(sources) // QUAD)
        packed = np.empty((2, count, d, QUAD), self._table.dtype), np.empty(count * QUAD, self._table.dtype)
        _interleave(self._sources, np.ascontiguousarray(sources), self._frames[1], *packed)
        panels = max(1, _TASK_STEPS // (count * (d + 16) + d + 2 * reads))
        return [(problem, first, last, packed) for first, last in spans(self.width, panels * self._lanes)]

    def inputs(self, problem: int, first: int, last: int, packed: tuple[Array, Array]) -> tuple[object, ...]:
        panel = vectors(panel_length(self._table.shape[1]), self._table.dtype)
        return (
            self._table,
            self._targets[problem],
            first,
            last,
            self._frames,
            self._reach,
            panel,
            *packed,
            self._function,
        )


def rows(
    target_table: Array,
    source_table: Array,
    function: KernelFunction,
    memo: Memo,
    targets: Array,
    sources: Array,
    counts: Array,
) -> Array:
    call = _Call((target_table, source_table), function, memo, targets)
    out = np.empty((*sources.shape, call.width), target_table.dtype)

    def fill(task: tuple[int, int, int, Array]) -> None:
        _store_rows(*call.inputs(*task), np.arange(counts[task[0]]), out[task[0]])

    problems = np.flatnonzero(counts).tolist()
    parallel_map(fill, [t for p in problems for t in call.tasks(p, sources[p, : counts[p]])])
    return out[:, :, : targets.shape[1]]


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
    call = _Call((target_table, source_table), function, memo, targets)
    out = np.zeros((len(targets), call.width))
    no_cache = np.empty((len(targets), 0, 0), target_table.dtype)
    cache, slots, n_missing, missing, missing_slots = lookup or (no_cache, sources, counts, sources, sources)

    if lookup:  # a shelf of rows is laid out panel by panel, and unused shelves take no memory
        panels = call.width // lane_count(cache.dtype)
        slots, missing_slots = (s // SHELF * SHELF * panels + s % SHELF for s in (slots, missing_slots))

    def add(task: tuple[int, int, int, Array]) -> None:
        p = task[0]
        books = cache[p], slots[p], missing_slots[p, : n_missing[p]]
        _sum_rows(*call.inputs(*task), weights[p, : counts[p]], *books, out[p])

    problems = np.flatnonzero(counts).tolist()
    parallel_map(add, [t for p in problems for t in call.tasks(p, missing[p, : n_missing[p]], counts[p])])
    return out[:, : targets.shape[1]]
