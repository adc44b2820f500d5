"""Kernel rows in Numba. RBF values always come from direct differences."""

import numpy as np

from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels import simd, simd_math
from gpudm.kernels.dispatch import Memo
from gpudm.kernels.jit import inline, kernel
from gpudm.kernels.kernel_rows import KernelFunction
from gpudm.kernels.panels import (
    QUAD,
    lane_count,
    pack,
    packing,
    panel_length,
    quad_differences,
    quad_products,
    read_only,
    vectors,
)
from gpudm.kernels.simd import Vec, lanes, load, load_splat, store

# Sources that are summed in the tables' dtype before the sum moves to float64.
_RUN = 64
_TASK_STEPS = 1 << 19
_RBF = -1  # in place of a degree
# Smaller values count for nothing, and times a weight they would be subnormal, which is slow.
_LEAST_EXPONENT = -50.0


@kernel
def _interleave(table: Array, sources: Array, quads: Array) -> None:
    d = table.shape[1]
    for quad in range(len(quads)):
        for member in range(QUAD):
            row = sources[min(quad * QUAD + member, len(sources) - 1)]
            for feature in range(d):
                quads[quad, feature, member] = table[row, feature]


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
    quads: Array,
    first: int,
    slots: Array,
    function: tuple[float, int, float],
    zeros: Array,
    out: Array,
    at: int,
    stride: int,
) -> None:
    """Store the panel's values against sources from `first` on, each at `at + slot * stride`."""
    d, last = quads.shape[1], len(slots) - 1
    for source in range(0, len(slots), QUAD):
        quad = (first + source) // QUAD
        if function[1] == _RBF:
            raw = quad_differences(panel, 0, quads, quad, d, None)
        else:
            raw = quad_products(panel, quads[quad], zeros, 0, d)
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
    frame: Array,
    panel: Array,
    quads: Array,
    function: tuple[float, int, float],
    slots: Array,
    out: Array,
) -> None:
    zeros = np.zeros(QUAD, panel.dtype)
    for at in range(first, last, lanes(panel)):
        pack(table, targets, at, frame, panel)
        _fill(panel, quads, 0, slots, function, zeros, out, at, out.shape[1])


@kernel
def _sum_rows(
    table: Array,
    targets: Array,
    first: int,
    last: int,
    frame: Array,
    panel: Array,
    quads: Array,
    function: tuple[float, int, float],
    weights: Array,
    cache: Array,
    slots: Array,
    missing_slots: Array,
    out: Array,
) -> None:
    """With a cache, `quads` holds the missing sources alone. A panel's slots lie side by side in it."""
    width, cached = lanes(panel), len(cache) > 0
    zeros, part = np.zeros(QUAD, panel.dtype), np.empty(width, panel.dtype)
    values = cache if cached else np.empty((_RUN, width), panel.dtype)
    in_order = np.arange(_RUN)
    for at in range(first, last, width):
        base = at * len(cache)
        if len(quads):
            pack(table, targets, at, frame, panel)
        for start in range(0, len(missing_slots) if cached else 0, _RUN):
            _fill(
                panel, quads, start, missing_slots[start : start + _RUN], function, zeros, values, base, width
            )
        for start in range(0, len(weights), _RUN):
            count = min(_RUN, len(weights) - start)
            if not cached:
                _fill(panel, quads, start, in_order[:count], function, zeros, values, 0, width)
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

    def __init__(self, tables: tuple[Array, Array], function: KernelFunction, targets: Array) -> None:
        self._table, self._sources = map(read_only, tables)
        self._lanes = lane_count(self._table.dtype)
        self._targets = np.pad(targets, ((0, 0), (0, -targets.shape[1] % self._lanes)), mode="edge")
        self._frame = packing(self._table, dtype=self._table.dtype)
        degree = _RBF if function.name == "rbf" else int(function.degree)
        self._function = float(function.gamma), degree, float(function.coef0)
        self.width = self._targets.shape[1]

    def tasks(self, problem: int, sources: Array, reads: int = 0) -> list[tuple[int, int, int, Array]]:
        d = self._table.shape[1]
        quads = np.empty((-(-len(sources) // QUAD), d, QUAD), self._table.dtype)
        _interleave(self._sources, np.ascontiguousarray(sources), quads)
        panels = max(1, _TASK_STEPS // (len(quads) * (d + 16) + d + 2 * reads))
        return [(problem, first, last, quads) for first, last in spans(self.width, panels * self._lanes)]

    def inputs(self, problem: int, first: int, last: int, quads: Array) -> tuple[object, ...]:
        panel = vectors(panel_length(self._table.shape[1]), self._table.dtype)
        return self._table, self._targets[problem], first, last, self._frame, panel, quads, self._function


def rows(
    target_table: Array,
    source_table: Array,
    function: KernelFunction,
    memo: Memo,
    targets: Array,
    sources: Array,
    counts: Array,
) -> Array:
    call = _Call((target_table, source_table), function, targets)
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
    call = _Call((target_table, source_table), function, targets)
    out = np.zeros((len(targets), call.width))
    no_cache = np.empty((len(targets), 0, 0), target_table.dtype)
    cache, slots, n_missing, missing, missing_slots = lookup or (no_cache, sources, counts, sources, sources)

    def add(task: tuple[int, int, int, Array]) -> None:
        p = task[0]
        books = cache[p], slots[p], missing_slots[p, : n_missing[p]]
        _sum_rows(*call.inputs(*task), weights[p, : counts[p]], *books, out[p])

    problems = np.flatnonzero(counts).tolist()
    parallel_map(add, [t for p in problems for t in call.tasks(p, missing[p, : n_missing[p]], counts[p])])
    return out[:, : targets.shape[1]]
