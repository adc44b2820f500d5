"""A small, hard input for each kernel that has a Triton body, in a function of the kernel's name.

A probe yields results that all bodies must agree on. Its sizes fill no tile evenly, and its widths and
dtypes reach both the tensor cores and the direct differences.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpudm.backend import Array
from gpudm.kernels import bitset_counts as _bitsets
from gpudm.kernels import dense_steps as _network
from gpudm.kernels import distance_sums as _sums
from gpudm.kernels import distance_tiles as _tiles
from gpudm.kernels import e_step as _mixture
from gpudm.kernels import grouped_sums as _groups
from gpudm.kernels import layout_steps as _layout
from gpudm.kernels import linear_loss as _linear
from gpudm.kernels import medoid_sums as _medoids
from gpudm.kernels import nearest_centre as _centres
from gpudm.kernels import neighbor_pairs as _pairs
from gpudm.kernels import precision
from gpudm.kernels import seed_distances as _seeding
from gpudm.kernels.column_bounds import ColumnBounds
from gpudm.kernels.dispatch import choose_body, run
from gpudm.kernels.k_nearest import NearestIndex
from gpudm.kernels.kernel_rows import TOLERANCE, KernelFunction, KernelRows
from gpudm.kernels.nearest_partner import PartnerIndex
from gpudm.kernels.radius_search import RadiusIndex
from gpudm.kernels.working_set import solve_working_set

Put: TypeAlias = Callable[[Array], Array]

_N = 139
_ROWS = np.arange(_N)
_WEIGHTS = 1.0 + _ROWS % 3
_FLOAT64 = 1e-9
_BOUNDED = 2 * precision.TOLERANCE["auto"]  # each body may use up the bound


class Result(NamedTuple):
    name: str
    values: Array
    tolerance: float = 0.0  # relative to a value plus the median value


def _table(d: int, dtype: Any = np.float32) -> Array:
    """Far from the origin, with duplicates, and with a clump whose rows float16 cannot tell apart."""
    table = np.random.default_rng(d).normal(size=(_N, d))
    table[40:60] = table[40] + 1e-3 * table[40:60]
    table[-5:] = table[:5]
    return (table + 100).astype(dtype)


def _tables() -> list[Array]:
    return [_table(37), _table(3, np.float64)]


def bitset_counts(put: Put) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    bits = rng.integers(-(2**63), 2**63, (7, 9 * _bitsets.WORD_MULTIPLE))
    itemsets = rng.integers(7, size=(19, 3), dtype=np.int32)
    yield Result("counts", _bitsets.bitset_counts(put(bits), put(itemsets)))


def dense_steps(put: Put) -> Iterator[Result]:
    rng, inputs = np.random.default_rng(0), _table(9) - np.float32(100)
    for objective, labels in (
        (_network.Objective((9, 35, 9), "mse"), None),
        (_network.Objective((9, 5, 3), "softmax", penalty=0.1), put(_ROWS % 3)),
    ):
        state = np.zeros((3, objective.layers[-1].stop), np.float32)
        state[0] = rng.normal(size=state.shape[1]) / 4
        placed, batches = put(state), put(rng.integers(_N, size=(5, 7)))  # enough steps for a graph
        examples = _network.Examples(put(inputs), labels)
        losses = _network.dense_steps(placed, objective, examples, _network.Noise(), batches, 1e-3, 0)
        yield Result("losses", losses, 1e-4)
        yield Result("gradients", placed[1, :], 1e-3)


def distance_sums(put: Put) -> Iterator[Result]:
    for table in _tables():
        for _, sums in _sums.distance_sums(put(table), put(_WEIGHTS), np.array([40, 20, 1, _N - 61]), 2):
            yield Result("sums", sums, _BOUNDED)


def distance_tiles(put: Put) -> Iterator[Result]:
    table = put(_table(3, np.float64))
    body = choose_body(table)
    yield Result("distances", _tiles.distance_tile(table[30:50, :], table, _tiles.Form(1), body), _FLOAT64)
    yield Result("distances", _tiles.condensed_distances(table[:67, :], _tiles.Form(2), body), _FLOAT64)


def e_step(put: Put) -> Iterator[Result]:
    for table, k, is_full in ((_table(19), 17, False), (_table(3), 3, True), (_table(3, float), 3, False)):
        d = table.shape[1]
        whiteners = np.tile(np.eye(d) + np.tri(d) / 4, (k, 1, 1)) if is_full else np.full((k, d), 0.5)
        parts = np.full(k, 1 / k), table[5 : 5 + k].astype(float), whiteners
        gaussians, block = _mixture.Gaussians(put(parts[0]), put(parts[1]), put(parts[2]), 2.0), put(table)
        step = _mixture.EStep(gaussians, ColumnBounds.of(table), block.dtype)
        yield Result("densities", step.scores(block, {})[0], _BOUNDED)
        for moments in step.statistics(block, {})[1]:
            yield Result("moments", moments, 1e-3)


def grouped_sums(put: Put) -> Iterator[Result]:
    labels, previous = (put((_ROWS // run_length % 5).astype(np.int32)) for run_length in (1, 2))
    for table, weights, before in zip(_tables(), (None, put(_WEIGHTS)), (None, previous), strict=True):
        bounds = ColumnBounds.of(table).for_sums()
        sums = _groups.grouped_sums(put(table), labels, 6, bounds, weights=weights, previous=before)
        yield Result("sums", sums + 1, _FLOAT64)


def k_nearest(put: Put) -> Iterator[Result]:
    for table, p in zip(map(put, _tables()), (2, 1), strict=True):
        distances, indices = NearestIndex(table, p).search(table[35:56, :], 5, put(_ROWS[35:56]))
        yield Result("neighbours", indices)
        yield Result("distances", distances, _FLOAT64)


def kernel_rows(put: Put) -> Iterator[Result]:
    targets, sources = put(_ROWS[None, :]), put(_ROWS[None, 30:62])
    for table in _tables():
        kernel = KernelRows(KernelFunction("rbf", 0.5 / table.shape[1]), put(table), put(table))
        yield Result("values", kernel.rows(targets, sources), 4 * TOLERANCE[4])
        yield Result("sums", kernel.sums(targets, sources, put(_WEIGHTS[None, :32])), 4 * TOLERANCE[4])


def layout_steps(put: Put) -> Iterator[Result]:
    rng, points = np.random.default_rng(0), np.ascontiguousarray(_table(3).T)
    draws = (put(rng.integers(_N, size=shape, dtype=np.int32)) for shape in ((2, _N), _N, (2, 5)))
    partners, anchors, offsets = draws
    moved = _layout.layout_steps(
        put(points), put(points), partners, anchors, offsets, 0.5, _layout.Curve(1.5, 29 / 32)
    )
    yield Result("positions", moved, 1e-5)


def linear_loss(put: Put) -> Iterator[Result]:
    for table, k in zip(_tables(), (1, 3), strict=True):
        d, block = table.shape[1], put(table)
        planes = _linear.Planes(np.full(d, 100.0), np.random.default_rng(0).normal(size=(k, d + 1)) / 3)
        given = block, planes, put(_ROWS % max(k, 2)), put(_WEIGHTS), _linear.LOGISTIC
        yield Result("scores", _linear.linear_scores(block, planes), _BOUNDED)
        yield Result("gradients", _linear.linear_loss(*given), _BOUNDED)
        yield Result("float32 gradients", _linear.linear_loss(*given[:-1], _linear.Loss(is_rough=True)), 1e-4)
        yield Result("curvatures", _linear.linear_hessian(*given, np.ones(d), True), _BOUNDED)


def medoid_sums(put: Put) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    limits = np.sort(rng.random((37, 2, 2)), axis=2).reshape(37, 4)
    matrix, terms = (
        put(rng.random((37, _N))),
        _medoids.Terms(_ROWS[:37], rng.integers(4, size=(37, 2)), limits, 4),
    )
    yield Result(
        "sums", run(_medoids.__name__, choose_body(matrix), "sums_of_matrix", matrix, terms), _FLOAT64
    )


def nearest_centre(put: Put) -> Iterator[Result]:
    for table in _tables():
        block, centres = put(table), put(table[[0, 1, 2, 41, 42, 43, 44, -5, 70]].astype(float))
        labels = _centres.nearest_centre(block, centres, ColumnBounds.of(table))
        yield Result("labels", labels)
        yield Result("distances", _centres.squares_to_own_centre(block, centres, labels), _FLOAT64)


def nearest_partner(put: Put) -> Iterator[Result]:
    for table in _tables():
        cores = (_ROWS % 3 == 0) * 0.5 * table.shape[1]
        distances, partners = PartnerIndex(put(table)).search(_ROWS[35:56], _ROWS // 2, cores=cores)
        yield Result("partners", partners)
        yield Result("distances", distances, _FLOAT64)


def neighbor_pairs(put: Put) -> Iterator[Result]:
    table = _table(37)
    lists = np.argsort(np.linalg.norm(table[38:47, None] - table, axis=2), stable=True)[:, 1:6].copy()
    given = put(table[38:47]), put(table), put(lists)
    yield Result("chains", _pairs.chaining_distances(*given), _FLOAT64)
    yield Result("variances", _pairs.angle_variances(*given, put(_WEIGHTS), True), 1e-6)


def radius_search(put: Put) -> Iterator[Result]:
    for table in _tables():
        index, radius = RadiusIndex(put(table)), 1.4e-3 * math.sqrt(table.shape[1])  # it cuts the clump
        yield Result("counts", index.counts(index.references[35:56, :], [radius]))
        yield Result("components", index.components(radius, put(_ROWS % 7 > 0)))


def seed_distances(put: Put) -> Iterator[Result]:
    closest = np.pad(20 * _WEIGHTS, (0, _seeding.CHUNK - _N))
    for table in _tables():
        for part in _seeding.seed_distances(put(table), put(table[39:42].astype(float)), put(closest), None):
            yield Result("distances", part, _FLOAT64)


def working_set(put: Put) -> Iterator[Result]:
    points, signs = _table(3, np.float64)[:32], np.tile([1.0, -1.0], 16)
    kernel = np.exp(-np.sum((points[:, None] - points) ** 2, axis=2))
    # No two residuals tie, so every body picks the same pairs.
    state = np.stack([0 * signs, signs + _ROWS[:32] / 64, np.minimum(signs, 0), np.maximum(signs, 0)])
    for block in (put(kernel[None].astype(dtype)) for dtype in (np.float32, np.float64)):
        moved, _ = solve_working_set(choose_body(block), block, put(state[:, None]), 1e-3, 0.0, 6)
        yield Result("steps", moved + 3, _BOUNDED)
