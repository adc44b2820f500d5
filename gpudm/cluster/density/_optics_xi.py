"""Clusters from a reachability plot: its valleys between steep walls (xi), or under one level."""

import math
from dataclasses import dataclass

import numpy as np

from gpudm.backend import Array
from gpudm.cluster.density._reachability import Ordering
from gpudm.core.labels import NOISE


def cut_at(ordering: Ordering, eps: float) -> Array:
    """DBSCAN's core rows at `eps` get DBSCAN's clusters. A border row met too early stays noise."""
    order = ordering.order
    unreached, is_core = ordering.reach[order] > eps, ordering.core[order] <= eps
    labels = np.empty_like(order)
    labels[order] = np.where(unreached & ~is_core, NOISE, np.cumsum(unreached & is_core) - 1)
    return labels


@dataclass(slots=True)
class _Descent:
    first: int
    last: int
    ridge: float = 0.0  # the highest reachability since it ended


def _wall_ends(steep: Array, against: Array, patience: int) -> Array:
    """For each steep place, where its wall ends: before a turn, or over `patience` gentle steps."""
    places = np.flatnonzero(steep)
    turns = np.cumsum(against)[places]
    is_last = np.append((np.diff(places) > patience + 1) | (np.diff(turns) > 0), True)[: len(places)]
    ends = np.zeros(len(steep), np.int64)
    ends[places] = places[is_last][np.cumsum(is_last) - is_last]
    return ends


def find_valleys(ordering: Ordering, xi: float, min_samples: int, least_size: int, correct: bool) -> Array:
    """(valleys, 2) first and last places in the ordering, each valley after those inside it.

    This is definition 11 of the paper as scikit-learn reads it. With `correct`, a valley sheds last
    rows that were reached from outside it (Schubert and Gertz, 2018).
    """
    heights, keep = np.append(ordering.reach[ordering.order], math.inf), 1 - xi
    with np.errstate(all="ignore"):
        ratio = heights[:-1] / heights[1:]
        falls, rises = ratio >= np.divide(1, keep), ratio <= keep
    ends = np.where(
        falls, _wall_ends(falls, ratio < 1, min_samples), _wall_ends(rises, ratio > 1, min_samples)
    )
    place_of_row = np.append(np.argsort(ordering.order), -1)
    plot, source = heights.tolist(), place_of_row[ordering.predecessor[ordering.order]].tolist()

    def between(descent: _Descent, foot: int, last: int) -> tuple[int, int] | None:
        first, left, right = descent.first, plot[descent.first], plot[last + 1]
        # The higher wall is trimmed to the level of the lower.
        if left * keep >= right:
            while first < descent.last and plot[first + 1] > right:
                first += 1
        elif right * keep >= left:
            while last > foot and plot[last - 1] > left:
                last -= 1
        while correct and last >= foot and plot[first] <= plot[last] and source[last] < first:
            last -= 1
        return (first, last) if last >= foot and last - first + 1 >= least_size else None

    valleys: list[tuple[int, int]] = []
    descents: list[_Descent] = []
    resume, walls = 0, np.flatnonzero(falls | rises)
    for start, end, is_fall in zip(walls.tolist(), ends[walls].tolist(), falls[walls].tolist(), strict=True):
        if start < resume:
            continue
        ridge, resume = max(plot[resume : start + 1]), end + 1
        descents = [one for one in descents if math.inf > ridge <= plot[one.first] * keep]
        for descent in descents:
            descent.ridge = max(descent.ridge, ridge)
        if is_fall:
            descents.append(_Descent(start, end))
        else:
            tall_enough = (one for one in reversed(descents) if not plot[resume] * keep < one.ridge)
            valleys += filter(None, (between(descent, start, end) for descent in tall_enough))
    return np.array(valleys, np.int64).reshape(-1, 2)


def label_innermost(order: Array, valleys: Array) -> Array:
    """Each valley that overlaps no earlier chosen one is a cluster."""
    by_place, count = np.full(len(order), NOISE), 0
    for first, last in valleys.tolist():
        if by_place[first : last + 1].max() == NOISE:
            by_place[first : last + 1], count = count, count + 1
    labels = np.empty_like(by_place)
    labels[order] = by_place
    return labels
