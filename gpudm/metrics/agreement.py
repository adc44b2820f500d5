"""How well a clustering agrees with known classes. Noise counts as one more group."""

import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Gt

from gpudm.backend import Array, placement_of, to_host
from gpudm.backend.memory import map_tiles
from gpudm.core import register_metric
from gpudm.core.labels import encode
from gpudm.core.parameters import check_value

Average = Literal["arithmetic", "geometric"]
Base = Annotated[float, Gt(1)]


class Contingency(NamedTuple):
    """The table's non-empty cells and its margins, as int64 host arrays."""

    counts: Array
    classes: Array
    clusters: Array
    class_sizes: Array
    cluster_sizes: Array


class PairCounts(NamedTuple):
    """Unordered pairs of rows, in Python integers, since their products pass 2**63."""

    tp: int  # share cluster and class
    fp: int  # share the cluster only
    fn: int  # share the class only
    tn: int


def contingency(truth: Any, labels: Any) -> Contingency:
    classes = encode(truth, "truth")
    clusters = encode(labels, "labels", classes.codes.shape[0])
    place, width = placement_of(clusters.codes), len(clusters.names)
    with place.activate():
        pairs = map_tiles(
            lambda rows, columns: rows * width + columns, place.put(classes.codes), clusters.codes
        )
        cells = encode(pairs, "cells")
    return Contingency(cells.sizes, *np.divmod(to_host(cells.names), width), classes.sizes, clusters.sizes)


def _entropy(sizes: Array) -> float:
    shares = sizes / sizes.sum()
    return float(-np.sum(shares * np.log(shares)))


def _pairs(sizes: Array) -> int:
    return int(np.sum(sizes * (sizes - 1) // 2))


def _information(table: Contingency) -> float:
    if min(len(table.class_sizes), len(table.cluster_sizes)) == 1:
        return 0.0
    n = table.counts.sum()
    expected = table.class_sizes[table.classes] * (table.cluster_sizes[table.clusters] / n)
    return max(0.0, float(np.sum(table.counts / n * np.log(table.counts / expected))))


@register_metric("cluster", inputs=("truth", "labels"))
def nmi(truth: Any, labels: Any, *, average_method: Average = "arithmetic") -> float:
    """Mutual information over the mean of both entropies: 1 if both labellings are constant, 0 if one is."""
    check_value("average_method", average_method, Average)
    table = contingency(truth, labels)
    if len(table.counts) == len(table.class_sizes) == len(table.cluster_sizes):
        return 1.0
    information = _information(table)
    first, second = _entropy(table.class_sizes), _entropy(table.cluster_sizes)
    if min(first, second, information) <= 0:
        return 0.0
    return information / (
        (first + second) / 2 if average_method == "arithmetic" else math.sqrt(first * second)
    )


@register_metric("cluster", inputs=("truth", "labels"))
def ari(truth: Any, labels: Any) -> float:
    """Adjusted Rand index: 1 for the same partition, near 0 for chance."""
    tp, fp, fn, tn = pair_counts(truth, labels)
    if fp == fn == 0:
        return 1.0
    return 2 * (tp * tn - fp * fn) / ((tp + fn) * (fn + tn) + (tp + fp) * (fp + tn))


@register_metric("cluster", inputs=("truth", "labels"))
def purity(truth: Any, labels: Any) -> float:
    """The share of rows that belong to their cluster's largest class."""
    table = contingency(truth, labels)
    largest = np.zeros_like(table.cluster_sizes)
    np.maximum.at(largest, table.clusters, table.counts)
    return float(largest.sum() / table.counts.sum())


@register_metric("cluster", inputs=("truth", "labels"))
def mutual_information(truth: Any, labels: Any) -> float:
    """What the clusters tell about the classes, in nats. It grows with the number of clusters."""
    return _information(contingency(truth, labels))


@register_metric("cluster", inputs=("truth", "labels"), higher_is_better=False)
def conditional_entropy(truth: Any, labels: Any, *, base: Base = math.e) -> float:
    """The entropy of the classes within the clusters: 0 if every cluster holds one class. Lower is better."""
    check_value("base", base, Base)
    table = contingency(truth, labels)
    surprises = np.log(table.cluster_sizes[table.clusters] / table.counts)
    return float(np.sum(table.counts * surprises) / table.counts.sum()) / math.log(base)


@register_metric("cluster", inputs=("truth", "labels"), by_default=False)
def pair_counts(truth: Any, labels: Any) -> PairCounts:
    """Pairs of rows that share cluster and class (tp), the cluster (fp), the class (fn), or neither (tn)."""
    table = contingency(truth, labels)
    both, same_class, same_cluster = map(_pairs, (table.counts, table.class_sizes, table.cluster_sizes))
    neither = math.comb(int(table.counts.sum()), 2) - same_class - same_cluster + both
    return PairCounts(both, same_cluster - both, same_class - both, neither)


@register_metric("cluster", inputs=("truth", "labels"))
def pair_jaccard(truth: Any, labels: Any) -> float:
    """Of the pairs that share a cluster or a class, the share that share both. 1 if there are none."""
    tp, fp, fn, _ = pair_counts(truth, labels)
    return tp / (tp + fp + fn) if fp or fn else 1.0


@register_metric("cluster", inputs=("truth", "labels"))
def rand(truth: Any, labels: Any) -> float:
    """The share of pairs that clusters and classes treat alike. Chance scores well above 0: see `ari`."""
    tp, fp, fn, tn = pair_counts(truth, labels)
    return (tp + tn) / (tp + fp + fn + tn) if fp or fn else 1.0


@register_metric("cluster", inputs=("truth", "labels"))
def fowlkes_mallows(truth: Any, labels: Any) -> float:
    """The geometric mean of precision and recall over pairs. 0 if no pair shares cluster and class."""
    tp, fp, fn, _ = pair_counts(truth, labels)
    return math.sqrt(tp / (tp + fp) * (tp / (tp + fn))) if tp else 0.0
