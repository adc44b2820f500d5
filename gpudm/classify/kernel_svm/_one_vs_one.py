"""One against one. Each *pair* is the SVM of a class against a later one, positive for the first."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from gpudm.backend import Array, namespace, placement_of
from gpudm.backend.memory import tile_rows
from gpudm.backend.ops import arange, as_float64, gather
from gpudm.backend.threads import spans
from gpudm.classify._probability import log_softmax
from gpudm.classify.kernel_svm._dual import DualBatch, working_set_size
from gpudm.core.rows import join
from gpudm.kernels.kernel_rows import KernelRows
from gpudm.kernels.working_set import ALIGNMENT

_LARGEST_BATCH = 1 << 15  # a GPU's grid is no deeper
_MOST_DECISIONS = 1 << 23


class OvOSolution(NamedTuple):
    """Host arrays, over points that are sorted by class."""

    coefficients: Array  # (classes - 1, points): each point's β against every other class, in order
    intercepts: Array  # (pairs,)
    steps: Array  # (pairs,)
    gaps: Array  # (pairs,)


class OvOSolver:
    """Solves every pair of classes, in batches of like size, for any costs. Points are sorted by class."""

    def __init__(self, kernel: KernelRows, sizes: Array, cache_bytes: int) -> None:
        self._kernel, self._sizes, self._cache_bytes = kernel, sizes, cache_bytes
        self._place = placement_of(kernel.tables[0])
        self._first, self._second = np.triu_indices(len(sizes), 1)
        self._widths = -(-(sizes[self._first] + sizes[self._second]) // ALIGNMENT) * ALIGNMENT
        self._widths = np.maximum(self._widths, ALIGNMENT)
        self._batches: dict[int, DualBatch] = {}

    def solve(self, costs: Array, tolerance: float, max_steps: int) -> OvOSolution:
        count = len(self._first)
        coefficients = np.zeros((len(self._sizes) - 1, len(costs)))
        result = OvOSolution(coefficients, np.zeros(count), np.zeros(count, np.int64), np.zeros(count))
        order, costs = np.argsort(-self._widths, kind="stable"), self._place.put(costs)
        start = 0
        while start < count:
            width = int(self._widths[order[start]])
            size = working_set_size(self._kernel.body, width)
            at_once = min(tile_rows(self._place, 2 * size**2 + 64 * width, at_least=8), _LARGEST_BATCH)
            pairs = order[start : start + at_once]
            members, signs = self._members(pairs, width)
            if start not in self._batches:
                share = int(self._cache_bytes * self._widths[pairs].sum() / self._widths.sum())
                self._batches[start] = DualBatch(self._kernel, self._place.put(members), share)
            found = self._batches[start].solve(self._place.put(signs), costs, tolerance, max_steps)
            opponents = np.where(signs > 0, self._second[pairs, None] - 1, self._first[pairs, None])
            coefficients[opponents[signs != 0], members[signs != 0]] = found.coefficients[signs != 0]
            for whole, part in zip(result[1:], found[1:], strict=True):
                whole[pairs] = part
            start += len(pairs)
        return result

    def _members(self, pairs: Array, width: int) -> tuple[Array, Array]:
        starts, column = np.cumsum(self._sizes) - self._sizes, np.arange(width)
        first, second = self._first[pairs, None], self._second[pairs, None]
        in_second = column - self._sizes[first]
        signs = np.where(in_second < 0, 1.0, np.where(in_second < self._sizes[second], -1.0, 0.0))
        return np.where(in_second < 0, starts[first] + column, starts[second] + in_second) * (
            signs != 0
        ), signs


def by_class(coefficients: Array, sizes: Array) -> list[tuple[slice, Array]]:
    """Each class's support vectors and their coefficients. A class with none borrows one, at no weight."""
    return [
        (slice(a, b), coefficients[:, a:b]) if a < b else (slice(0, 1), 0 * coefficients[:, :1])
        for a, b in pairwise([0, *np.cumsum(sizes).tolist()])
    ]


def join_pairs(halves: list[Array]) -> Array:
    """A row for each pair, from each class's own (classes - 1) rows."""
    place, others = placement_of(halves[0]), len(halves) - 1
    first, second = np.triu_indices(len(halves), 1)
    both = place.put(np.stack([first * others + second - 1, second * others + first]))
    return place.xp.sum(gather(as_float64(place.xp.concat(halves)), both), axis=0)


def pair_decisions(
    kernel: KernelRows, coefficients: Array, sizes: Array, finish: Callable[[Array], Array]
) -> Array:
    """`finish` of the (rows, pairs) decision values, less intercepts, for the kernel's targets.

    Its sources are support vectors sorted by class. Each kernel value serves all the pairs of its class.
    """
    (queries, points), classes = kernel.tables, len(sizes)
    place, xp = placement_of(queries), namespace(queries)
    targets, sources = (arange(table.shape[0], table)[None, :] for table in (queries, points))
    if classes == 2:
        return finish(kernel.sums(targets, sources, coefficients).T)
    parts = by_class(xp.astype(coefficients, points.dtype), sizes)

    def tile_values(tile: Array) -> Array:
        halves = [factors @ kernel.rows(tile, sources[:, span])[0, ...] for span, factors in parts]
        return finish(join_pairs(halves).T)

    # Long tiles repay a call for each class, until the pairs' values would crowd the memory.
    at_least = max(1, min(1024, _MOST_DECISIONS // classes**2))
    rows = tile_rows(place, 8 * (int(sizes.max()) + classes**2), at_least)
    return join([tile_values(targets[:, a:b]) for a, b in spans(queries.shape[0], rows)])


def _margins(values: Array, classes: int) -> tuple[Array, Array]:
    """Each class's (rows, classes, classes - 1) margins over the others, and whether it beats each."""
    place, pair = placement_of(values), np.zeros((classes, classes), np.int64)
    pair[np.triu_indices(classes, 1)] = np.arange(values.shape[1])
    own, other = (index.reshape(classes, -1) for index in np.nonzero(~np.eye(classes, dtype=bool)))
    seen = place.xp.take(values, place.put((pair + pair.T)[own, other].ravel()), axis=1)
    seen, is_first = place.xp.reshape(seen, (-1, classes, classes - 1)), place.put(own < other)
    return place.xp.where(is_first, seen, -seen), (seen >= 0) == is_first


def vote_scores(values: Array, classes: int) -> Array:
    """Votes, plus under a third for the total margin, which breaks ties. Two classes need no vote."""
    xp = namespace(values)
    if classes == 2:
        return xp.concat([values, -values], axis=1)
    margins, wins = _margins(values, classes)
    total = xp.sum(margins, axis=2)
    return xp.sum(xp.astype(wins, xp.float64), axis=2) + total / (3 * (xp.abs(total) + 1))


def worst_margins(values: Array, classes: int, weighed: Array) -> Array:
    """Each class's least margin over the others that the host mask `weighed` marks."""
    place = placement_of(values)
    counts = weighed[np.nonzero(~np.eye(classes, dtype=bool))[1]].reshape(classes, -1)
    return place.xp.min(place.xp.where(place.put(counts), _margins(values, classes)[0], np.inf), axis=2)


def logits(values: Array, classes: int, inverse_temperatures: Array) -> Array:
    """Worst margins times each class's `inverse_temperatures`, which is 0 for a class that cannot occur.

    Should the vote's winner have lost a pair, it is lifted to the top.
    """
    place, xp, weighed = placement_of(values), namespace(values), inverse_temperatures > 0
    scaled = worst_margins(values, classes, weighed) * place.put(inverse_temperatures)
    scaled = xp.where(place.put(weighed), scaled, -xp.inf)
    won = xp.argmax(vote_scores(values, classes), axis=1)[:, None] == arange(classes, values)
    rival = xp.max(xp.where(won, -xp.inf, scaled), axis=1, keepdims=True)
    return xp.where(won, xp.maximum(scaled, rival + 1e-9 * (1 + xp.abs(rival))), scaled)


def fit_inverse_temperatures(held_out: Array, codes: Array, weights: Array) -> Array:
    """Each class's factor on host `worst_margins`, such that their softmax has the least log loss.

    Labels are softened by one count for each class, so that separable classes give finite factors,
    and a standard normal prior holds the factors' logarithms together.
    """
    present, codes = np.unique(codes, return_inverse=True)
    inverse_temperatures, margins = np.zeros(held_out.shape[1]), held_out[:, present]
    n, classes = margins.shape
    shares = weights[:, None] / weights.mean()
    aims = (n * np.eye(classes)[codes] + 1) / (n + classes) * shares

    def loss(powers: Array) -> tuple[float, Array]:
        scaled, apart = np.exp(powers) * margins, powers - powers.mean()
        logarithms = log_softmax(scaled)
        gradients = np.sum((shares * np.exp(logarithms) - aims) * scaled, axis=0)
        return apart @ apart / 2 - np.sum(aims * logarithms), apart + gradients

    best = minimize(loss, np.zeros(classes), jac=True, bounds=[(-7, 14)] * classes, tol=1e-12)
    inverse_temperatures[present] = np.exp(best.x)
    return inverse_temperatures
