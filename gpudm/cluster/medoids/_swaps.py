"""The swap step that the medoid methods share: nearest medoids, and the cost of each exchange."""

import math
from typing import NamedTuple

import numpy as np

from gpudm.backend import Array, to_host
from gpudm.backend.ops import gather, scatter
from gpudm.backend.progress import Progress, tracked
from gpudm.kernels.medoid_sums import Terms, nearest_two, swap_sums
from gpudm.proximity import Space

# Costs this close, relatively, are a tie: rounding must not decide, or backends would differ.
TIE = 1e-12
# Sums are kept up by adding and subtracting. Once one has been this much larger, too few digits are left.
_SHRINKAGE = 64


class NearestTwo(NamedTuple):
    """For each of some rows, on the host: its nearest medoid's slot, that distance, and the next one."""

    labels: Array
    near: Array
    far: Array


def as_terms(rows: Array, new: NearestTwo, old: NearestTwo | None = None) -> tuple[Terms, Array]:
    """The terms that take rows from their old standing to the new, and the slot behind each group."""
    labels, limits = np.empty((len(rows), 2), np.int64), np.zeros((len(rows), 4))
    labels[:, 0], labels[:, 1], limits[:, 0], limits[:, 1] = (
        new.labels,
        (old or new).labels,
        new.near,
        new.far,
    )
    if old is not None:
        limits[:, 2], limits[:, 3] = old.near, old.far
    used = np.bincount(labels.ravel()) > 0
    slots = used.nonzero()[0]
    return Terms(
        rows, labels if len(slots) == len(used) else (used.cumsum() - 1)[labels], limits, len(slots)
    ), slots


def capped_sums(space: Space, rows: Array, caps: Array, was: Array | float = 0.0, to: Array = None) -> Array:
    """For each candidate in `to`, or all: the sum over `rows` of min(distance, cap), less that at `was`."""
    limits = np.empty((len(rows), 4))
    limits.T[:2], limits.T[2:] = caps, was
    return to_host(swap_sums(space, Terms(rows, np.zeros((len(rows), 2), np.int64), limits, 0), to)[0, :])


def cheapest(costs: Array) -> Array:
    """The positions of the least cost and of its ties."""
    return (costs <= costs.min() + TIE * abs(costs.min())).nonzero()[0]


class Assignment:
    """Medoids in fixed slots, and every row's standing with them."""

    def __init__(self, space: Space, medoids: Array) -> None:
        self.space, self.medoids = space, np.array(medoids, np.int64)
        self.standing = NearestTwo(*nearest_two(space, self.medoids))
        self.cost = float(self.standing.near.sum())

    def swap(self, slot: int, row: int) -> tuple[Array, NearestTwo, NearestTwo]:
        """Make `row` the medoid of `slot`. Returns the rows touched, as they stand and as they stood."""
        distances = to_host(self.space.tile(np.array([self.medoids[slot], row])))
        rows = (np.minimum(*distances) <= self.standing.far).nonzero()[0]
        self.medoids[slot] = row
        old = NearestTwo(*(part[rows] for part in self.standing))
        new = NearestTwo(*nearest_two(self.space, self.medoids, rows))
        for part, values in zip(self.standing, new, strict=True):
            part[rows] = values
        self.cost = float(self.standing.near.sum())
        return rows, new, old


def random_start(space: Space, k: int, generator: np.random.Generator) -> Assignment:
    """Random rows that differ from each other, as far as the table has such."""
    start = Assignment(space, generator.choice(space.n, k, replace=False))
    for slot in np.flatnonzero(start.standing.labels[start.medoids] != np.arange(k)):
        if start.cost > 0:
            start.swap(int(slot), generator.choice(np.flatnonzero(start.standing.near)))
    return start


def build(space: Space, k: int) -> Array:
    """PAM's greedy start, in order of choice. Only rows that a new medoid wins are read again."""
    everyone, near, medoids = np.arange(space.n), np.full(space.n, math.inf), np.empty(k, np.int64)
    costs = capped_sums(space, everyone, near)
    peak = costs.max()
    for slot in tracked(range(k), "medoid"):
        costs[medoids[:slot]] = math.inf
        medoids[slot] = cheapest(costs)[-1]  # the last of equals, as in the authors' program
        if slot == k - 1:
            break
        distances = to_host(space.tile(medoids[slot : slot + 1]))[0]
        won = (distances < near).nonzero()[0]
        was, near[won] = near[won], distances[won]
        if slot == 0 or peak > _SHRINKAGE * near.sum():
            costs, peak = capped_sums(space, everyone, near), near.sum()
        elif len(won):
            costs += capped_sums(space, won, near[won], was)
    return medoids


class SwapCosts:
    """The cost after every possible swap. A swap changes the share of the rows that it touches, no other."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment, self._space, self._k = assignment, assignment.space, len(assignment.medoids)
        self._start_afresh()

    def _start_afresh(self) -> None:
        xp, device = self._space.place.xp, self._space.points.device
        self._sums = xp.zeros((self._k + 1, self._space.n), dtype=xp.float64, device=device)
        self._peaks = self._sizes()
        self._add(np.arange(self._space.n), self._assignment.standing)

    def _sizes(self) -> Array:
        """A bound on the sums that make up each slot's costs."""
        labels, _, far = self._assignment.standing
        return np.bincount(labels, far, self._k) + self._assignment.cost

    def _add(self, rows: Array, new: NearestTwo, old: NearestTwo | None = None) -> None:
        terms, slots = as_terms(rows, new, old)
        sums = swap_sums(self._space, terms)
        if len(slots) == self._k:
            self._sums += sums
            return
        places = self._space.place.put(np.append(slots, self._k))
        self._sums = scatter(self._sums, places, gather(self._sums, places) + sums)

    def best(self) -> tuple[float, int, int]:
        """The least cost, with its slot and row. Ties go to the earlier row, then the earlier medoid."""
        xp, medoids = self._space.place.xp, self._assignment.medoids
        costs = to_host(xp.min(self._sums[:-1, :], axis=0) + self._sums[-1, :])
        costs[medoids] = math.inf
        row = int(cheapest(costs)[0])
        column = to_host(self._sums[:, row])
        slots = cheapest(column[:-1] + column[-1])
        return float(costs[row]), int(slots[medoids[slots].argmin()]), row

    def swap(self, slot: int, row: int) -> None:
        change = self._assignment.swap(slot, row)
        sizes = self._sizes()
        self._peaks = np.maximum(self._peaks, sizes)
        if (self._peaks > _SHRINKAGE * sizes).any():
            self._start_afresh()
        else:
            self._add(*change)


def swap_until_settled(assignment: Assignment) -> int:
    """Make the best swap until none lowers the cost. Returns how many were made."""
    if len(assignment.medoids) == assignment.space.n:
        return 0
    costs, swaps, before = SwapCosts(assignment), 0, math.inf
    with Progress(2 * len(assignment.medoids), may_end_early=True) as progress:  # it seldom takes more
        while assignment.cost < before:
            before, (cost, slot, row) = assignment.cost, costs.best()
            if cost < before * (1 - TIE):
                costs.swap(slot, row)
                swaps += 1
                progress.advance()
    return swaps
