"""How well a clustering agrees with known classes. Noise counts as one more group."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from gpudm.backend import Array, placement_of, to_host
from gpudm.core import register_metric
from gpudm.core.labels import encode
from gpudm.core.parameters import check_value

Average = Literal["arithmetic", "geometric"]


class Contingency(NamedTuple):
    """The table's non-empty cells and its margins, as int64 host arrays."""

    counts: Array
    classes: Array
    clusters: Array
    class_sizes: Array
    cluster_sizes: Array


def contingency(truth: Any, labels: Any) -> Contingency:
    classes = encode(truth, "truth")
    clusters = encode(labels, "labels", classes.codes.shape[0])
    place, width = placement_of(clusters.codes), len(clusters.names)
    with place.activate():
        cells = encode(place.put(classes.codes) * width + clusters.codes, "cells")
    return Contingency(cells.sizes, *np.divmod(to_host(cells.names), width), classes.sizes, clusters.sizes)


def _entropy(sizes: Array) -> float:
    shares = sizes / sizes.sum()
    return float(-np.sum(shares * np.log(shares)))


def _pairs(sizes: Array) -> int:
    """In Python integers, since products of pair counts pass 2**63."""
    return int(np.sum(sizes * (sizes - 1) // 2))


@register_metric("cluster", inputs=("truth", "labels"))
def nmi(truth: Any, labels: Any, *, average_method: Average = "arithmetic") -> float:
    """Mutual information over the mean of both entropies: 1 if both labellings are constant, 0 if one is."""
    check_value("average_method", average_method, Average)
    table = contingency(truth, labels)
    if len(table.counts) == len(table.class_sizes) == len(table.cluster_sizes):
        return 1.0
    n = table.counts.sum()
    expected = table.class_sizes[table.classes] * (table.cluster_sizes[table.clusters] / n)
    information = float(np.sum(table.counts / n * np.log(table.counts / expected)))
    first, second = _entropy(table.class_sizes), _entropy(table.cluster_sizes)
    if min(first, second, information) <= 0:
        return 0.0
    return information / (
        (first + second) / 2 if average_method == "arithmetic" else math.sqrt(first * second)
    )


@register_metric("cluster", inputs=("truth", "labels"))
def ari(truth: Any, labels: Any) -> float:
    """Adjusted Rand index: 1 for the same partition, near 0 for chance."""
    table = contingency(truth, labels)
    both, same_class, same_cluster = map(_pairs, (table.counts, table.class_sizes, table.cluster_sizes))
    if both == same_class == same_cluster:
        return 1.0
    everyone, chance = math.comb(int(table.counts.sum()), 2), same_class * same_cluster
    return 2 * (both * everyone - chance) / ((same_class + same_cluster) * everyone - 2 * chance)


@register_metric("cluster", inputs=("truth", "labels"))
def purity(truth: Any, labels: Any) -> float:
    """The share of rows that belong to their cluster's largest class."""
    table = contingency(truth, labels)
    largest = np.zeros_like(table.cluster_sizes)
    np.maximum.at(largest, table.clusters, table.counts)
    return float(largest.sum() / table.counts.sum())
