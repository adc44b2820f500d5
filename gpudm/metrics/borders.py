"""Distinctness: whether clusters end where the rows thin out, whatever their shape."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from gpudm.backend import Array, to_host
from gpudm.core import register_metric
from gpudm.core.inputs import as_rows
from gpudm.core.labels import NOISE, encode
from gpudm.core.rows import sample_of
from gpudm.errors import UndefinedMetricError
from gpudm.metrics.separation import silhouettes
from gpudm.neighbors import NeighborGraph

_SAMPLE_ROWS = 10_000
_SILHOUETTE_ROWS = 5000
_FEWEST_NEIGHBORS, _MOST_NEIGHBORS = 15, 30
# Methods seek the emptiest cut, so a border counts only once it has fewer links than this share of a middle.
_CHANCE = 0.8
_SILHOUETTE_WEIGHT = 0.25
_POWER_STEPS = 8
_RARE = 0.1


class MutualPairs:
    """The pairs of rows that are each among the other's nearest."""

    def __init__(self, table: Array) -> None:
        self._table, n = _dequantized(table), len(table)
        # Few neighbours see gaps that are chance, and many reach across real ones.
        k = min(max(math.isqrt(n), min(_FEWEST_NEIGHBORS, n // 4)), _MOST_NEIGHBORS, n - 1)
        nearest = to_host(NeighborGraph(self._table, k).row_neighbors().indices)
        graph = sparse.csr_array((np.ones(n * k), nearest.ravel(), np.arange(n + 1) * k), shape=(n, n))
        self._pairs, self._fewest_rows = (graph * graph.T).nonzero(), k / 2

    def clarity(self, codes: Array) -> Array:
        """For each cluster: 1 if no link leaves it, and under 0 if its border is as crowded as its middle."""
        k, (left, right) = codes.max() + 1, self._pairs
        side, own, other = _halves(self._table, codes), codes[left], codes[right]
        middle = np.bincount(own[(own == other) & (side[left] > side[right])], minlength=k)
        borders, counts = np.unique((own * k + other)[own != other], return_counts=True)
        # A cluster's busiest borders count most, so that one with many neighbours is at no disadvantage.
        border = np.sqrt(np.bincount(borders // k, counts**2.0, minlength=k))
        ratio = (border + 1) / (middle + 1)
        # Strays have few mutual neighbours, so any handful of them would look well set apart.
        return np.where(np.bincount(codes) < self._fewest_rows, -1, (_CHANCE - ratio) / (_CHANCE + ratio))

    def information(self, labels: Array) -> tuple[float, float]:
        """In nats: the entropy of the labels that clear borders bear out, and all of it. Noise has none."""
        names, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        shares = sizes / len(codes)
        parts = -shares * np.log(shares) * (names != NOISE)
        return max(float(parts @ self.clarity(codes)), 0.0), float(parts.sum())


def _dequantized(table: Array) -> Array:
    """Counts, ratings and flags are spread over their steps, since the room between 3 and 4 is no gap."""
    table, generator = table.astype(np.float64), np.random.default_rng(0)
    for column in table.T:
        values, counts = np.unique(column, return_counts=True)
        is_rare_flag = len(values) <= 2 and counts.max() > (1 - _RARE) * len(column)  # it would be all noise
        if len(values) < len(column) / 2 and not is_rare_flag:
            gaps = np.diff(values, prepend=-np.inf, append=np.inf)
            steps = np.minimum(gaps[:-1], gaps[1:])[np.searchsorted(values, column)]
            column += steps * generator.uniform(-0.5, 0.5, len(column))
    return table


def _halves(table: Array, codes: Array) -> Array:
    """Each row's side when its cluster is halved across its longest axis."""
    n, sizes = len(codes), np.bincount(codes)
    members = sparse.csc_array((np.ones(n), codes, np.arange(n + 1)))
    centred, ends = table - (members @ table / sizes[:, None])[codes], np.cumsum(sizes)
    axes = centred[np.lexsort((np.vecdot(centred, centred), codes))[ends - 1]]
    for _ in range(_POWER_STEPS):
        axes /= np.maximum(abs(axes).max(axis=1, keepdims=True), np.finfo(float).tiny)
        members.data = np.vecdot(centred, axes[codes])
        axes = members @ centred
    medians = members.data[np.lexsort((members.data, codes))[ends - sizes // 2 - 1]]
    return members.data > medians[codes]


def distinctness_of_each(X: Any, labellings: Iterable[Any]) -> list[float]:
    """The `distinctness` of each labelling of the same rows, or NaN for one with under two clusters."""
    rows = as_rows(X)
    n = rows.shape[0]
    chosen = sample_of(n, _SAMPLE_ROWS)
    with rows.place.activate():
        table = to_host(rows.take(rows.place.put(chosen)))
    sampled = []
    for labels in labellings:
        names, codes, _ = encode(labels, "labels", n)
        numbers = np.array([NOISE if name == NOISE else at for at, name in enumerate(names.tolist())])
        sampled.append(numbers[to_host(codes)[chosen]])
    few = np.random.default_rng(0).permutation(len(table))[:_SILHOUETTE_ROWS]
    widths = silhouettes(table[few], [labels[few] for labels in sampled])
    if np.isnan(widths).all():
        return widths
    links, values = MutualPairs(table), []
    for labels, width in zip(sampled, widths, strict=True):
        clear, entropy = links.information(labels)
        # A few strays set against all other rows have a high silhouette, and tell next to nothing.
        worth = min(1.0, entropy / math.log(2)) * float(np.mean(labels != NOISE))
        values.append(clear + _SILHOUETTE_WEIGHT * worth * width)
    return values


@register_metric(
    "cluster", inputs=("features", "labels"), by_default=False, streams=True, together=distinctness_of_each
)
def distinctness(X: Any, labels: Any) -> float:
    """How much the labels tell, counting only clusters that end where the rows thin out. Higher is better.

    It compares clusterings of any shape and number. Rows are linked to their mutual nearest neighbours, and
    the links that cross a cluster's border are set against those that a cut through its middle would cross.
    Each cluster adds its part of the labels' entropy if its border is the emptier, and subtracts it if not.
    So k equal, separate groups score about log(k), and both merging and cutting them cost. A quarter of
    the silhouette is added, which decides where there are no gaps. It takes 10,000 random rows at most.
    """
    if math.isnan(value := distinctness_of_each(X, [labels])[0]):
        raise UndefinedMetricError("The labels form fewer than 2 clusters, noise aside.")
    return value
