"""C4.5's pruning, by estimated errors and with subtree raising."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from gpudm.backend import Array
from gpudm.classify.trees._arrays import BLEND, LEAF, MULTIWAY, THRESHOLD, Trees, single_tree
from gpudm.classify.trees._pruning import cheapest_subtree

if TYPE_CHECKING:
    from gpudm.classify.trees._loops.ranks import Ranked

# Quinlan's allowances, in cases, in favour of the simpler tree.
_COLLAPSE_SLACK, _PRUNE_SLACK = 1e-3, 0.1


def error_estimate(confidence: float) -> Callable[[float, float], float]:
    """From a leaf's cases and errors, the upper confidence limit of its errors, as C4.5 approximates it."""
    z = -NormalDist().inv_cdf(confidence)

    def estimate(cases: float, errors: float) -> float:
        if errors < 1:
            flawless = cases * (1 - math.pow(confidence, 1 / cases))
            return flawless + errors * (max(estimate(cases, 1), 1) - flawless) if errors > 0 else flawless
        if errors + 0.5 >= cases:
            return max(cases, errors)
        rate = (errors + 0.5) / cases
        margin = z * math.sqrt(rate * (1 - rate) / cases + (z / (2 * cases)) ** 2)
        return cases * (rate + z * z / (2 * cases) + margin) / (1 + z * z / cases)

    return estimate


@dataclass(eq=False)
class _Node:
    """Raising a subtree changes its rows and may add branches, so C4.5 prunes linked nodes."""

    column: int = 0
    cut: int | None = None  # the highest rank on the left; None for a branch for each rank
    children: dict[int, "_Node"] = field(default_factory=dict)
    by_class: Array = None
    errors: float = 0.0


class _ErrorPruner:
    def __init__(self, table: "Ranked", labels: Array, n_classes: int, confidence: float | None) -> None:
        self._table, self._labels, self._n_classes = table, labels, n_classes
        self._prunes, self._estimate = confidence is not None, error_estimate(confidence or 0.5)

    def prune(self, root: _Node, rows: Array, weights: Array) -> None:
        """Bottom up. A stack of our own, since a tree may be deeper than Python's."""
        stack = [(root, rows, weights, False)]
        while stack:
            node, rows, weights, is_pruned_below = stack.pop()
            if not is_pruned_below:
                node.by_class = np.bincount(self._labels[rows], weights, self._n_classes)
                node.errors = self._as_leaf(node.by_class)
                if node.children:
                    stack.append((node, rows, weights, True))
                    old, node.children = node.children, {}
                    for key, *part in self._parts(node, rows, weights):
                        node.children[key] = old.get(key) or _Node()
                        stack.append((node.children[key], part[0], part[1], False))
            elif self._prunes:
                kept = sum(child.errors for child in node.children.values())
                largest = max(reversed(node.children.values()), key=lambda child: child.by_class.sum())
                limit = max(kept + _PRUNE_SLACK, node.errors - _PRUNE_SLACK)
                raised = self._errors(largest, rows, weights, limit) if largest.children else node.errors
                if node.errors <= min(kept, raised) + _PRUNE_SLACK:
                    node.children = {}
                elif raised <= kept + _PRUNE_SLACK:
                    node.column, node.cut, node.children = largest.column, largest.cut, largest.children
                    stack.append((node, rows, weights, False))
                else:
                    node.errors = kept

    def _as_leaf(self, by_class: Array) -> float:
        weights = by_class.tolist()
        return self._estimate(cases := sum(weights), cases - max(weights))

    def _errors(self, top: _Node, rows: Array, weights: Array, limit: float) -> float:
        """Of a subtree, were these its rows; any number over `limit` if they are more."""
        total, stack = 0.0, [(top, rows, weights)]
        while stack and total <= limit:
            node, rows, weights = stack.pop()
            if node.children:
                parts = self._parts(node, rows, weights)
                stack += [(node.children.get(key) or _Node(), some, theirs) for key, some, theirs in parts]
            else:
                total += self._as_leaf(np.bincount(self._labels[rows], weights))
        return total

    def _parts(self, node: _Node, rows: Array, weights: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each branch that has known rows, with its rows and their weights."""
        table, absent = self._table, rows[:0]
        ranks = table.ranks[node.column].take(rows)
        if table.n_missing[node.column]:
            is_known = ranks < table.starts[node.column + 1] - table.starts[node.column]
            absent, shared = rows[~is_known], weights[~is_known] / weights[is_known].sum()
            rows, weights, ranks = rows[is_known], weights[is_known], ranks[is_known]
        keys = ranks if node.cut is None else (ranks > node.cut).view(np.uint8)
        order, start = keys.argsort(kind="stable"), 0
        rows, weights = rows.take(order), weights.take(order)
        for key, count in enumerate(np.bincount(keys).tolist()):
            if count:
                some, theirs, start = (
                    rows[start : start + count],
                    weights[start : start + count],
                    start + count,
                )
                if len(absent):
                    some, theirs = (
                        np.concatenate([some, absent]),
                        np.concatenate([theirs, shared * theirs.sum()]),
                    )
                yield key, some, theirs


def _linked(trees: Trees, values: list[Array]) -> _Node:
    nodes = [_Node() for _ in range(trees.n_nodes)]
    for at in np.flatnonzero(trees.kind != LEAF).tolist():
        node, operand, first, count = nodes[at], trees.operand[at], trees.child[at], trees.branches[at]
        node.column, keys = int(trees.column[at]), [0, 1]
        if trees.kind[at] == THRESHOLD:
            node.cut = int(values[node.column].searchsorted(operand, "right")) - 1
        else:
            keys = values[node.column].searchsorted(trees.words[int(operand) :][:count]).tolist()
        node.children = dict(zip(keys, nodes[first : first + count], strict=True))
    return nodes[0]


def _flat(root: _Node, values: list[Array], like: Trees) -> Trees:
    nodes, tests = [root], []
    words: list[float] = []
    for node in nodes:  # grows as it is read
        if node.cut is None:
            test = MULTIWAY, len(words)
            words += [values[node.column][rank] for rank in node.children]
        else:
            test = THRESHOLD, values[node.column][node.cut]
        tests.append(
            (test[0] if node.children else LEAF, node.column, test[1], len(nodes), len(node.children))
        )
        nodes += node.children.values()
    by_class = np.array([node.by_class for node in nodes])
    weight, (owners, outputs) = by_class.sum(axis=1), np.nonzero(by_class)
    return single_tree(
        like.n_levels,
        like.n_outputs,
        **dict(
            zip(("kind", "column", "operand", "child", "branches"), zip(*tests, strict=True), strict=True)
        ),
        missing=np.full(len(nodes), BLEND),
        weight=weight,
        value_start=np.searchsorted(owners, np.arange(len(nodes) + 1)),
        value_output=outputs,
        value=by_class[owners, outputs] / weight[owners],
        words=words,
    )


def pruned_by_error(
    trees: Trees, table: "Ranked", labels: Array, weights: Array, confidence: float | None
) -> Trees:
    """C4.5's finished tree. Each threshold drops to the highest training value on its left."""
    training_errors = trees.weight * (1 - np.maximum.reduceat(trees.value, trees.value_start[:-1]))
    trees = cheapest_subtree(trees, training_errors, _COLLAPSE_SLACK)
    values = np.split(table.values, table.starts[1:-1])
    root = _linked(trees, values)
    _ErrorPruner(table, labels, trees.n_outputs, confidence).prune(root, np.arange(len(labels)), weights)
    return _flat(root, values, trees)
