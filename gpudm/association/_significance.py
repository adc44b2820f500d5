"""How easily chance would give each rule, after Webb, "Discovering Significant Patterns" (2007).

A rule's p-value is the largest of several one-sided Fisher tests: of its two sides, and of each item
against the other side, among the baskets that hold the rest of its own side. So an item that merely
rides along with a true rule makes no new finding.
"""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from gpudm.association._prefix_tree import ItemsetTree
from gpudm.association._splitting import find
from gpudm.backend import Array
from gpudm.backend.threads import parallel_map, spans
from gpudm.kernels._numba.jit import inline, kernel

_TABULATED = 1 << 14
_MOST_TERMS = 64
_TASK_RULES = 1 << 15


def log_p_values(tree: ItemsetTree, nodes: Array, max_consequent: int | None, cutoff: float) -> Array:
    """Allowing for the rules tried, and so above 0 for weak ones. Past `cutoff`, only a lower bound."""
    arrays = (tree.parent, tree.item, tree.count, tree.length, tree.first_children())
    table = gammaln(np.arange(1.0, min(tree.n_baskets + 1, _TABULATED) + 1))
    n_items, out = np.count_nonzero(tree.length == 1), np.empty(nodes.shape[1])
    allowances = np.array([_log_tries(int(n_items), k, max_consequent) for k in range(tree.length[-1] + 1)])

    def test_some(task: tuple[int, int]) -> None:
        part, work = slice(*task), np.zeros((1, 64), np.int64)
        _test(
            nodes[0, part], nodes[1, part], nodes[2, part], arrays, table, allowances, cutoff, work, out[part]
        )

    parallel_map(test_some, spans(len(out), _TASK_RULES))
    return out


def _log_tries(n_items: int, length: int, max_consequent: int | None) -> float:
    """Bonferroni's factor. Rules of 2, 3, 4... items get a half, a quarter, an eighth... of the error rate.

    It counts every rule that the frequent items could form: the frequent itemsets are chosen by the data.
    """
    if length < 2:
        return 0.0
    splits = sum(math.comb(length, size) for size in range(1, min(max_consequent or length, length - 1) + 1))
    distinct = 1 if length == 2 else splits  # a pair's two rules are one test
    return math.log(math.comb(n_items, length) * distinct << (length - 1))


@inline
def _log_factorial(count: int, table: Array) -> Any:
    if count < len(table):
        return table[np.uint64(count)]
    return (count + 0.5) * math.log(count) - count + 0.5 * math.log(2 * math.pi) + 1 / (12 * count)


@kernel
def _log_tail(both: int, one: int, other: int, total: int, table: Array, cutoff: float) -> Any:
    """The log of the chance that sets of these sizes share `both` baskets or more."""
    if both * total <= one * other:  # no more than expected
        return 0.0
    small, large = min(one, other), max(one, other)  # so that a rule ties with its reverse
    neither = total - small - large + both
    log_first = -_log_factorial(total, table)
    for margin in (small, large, total - small, total - large):
        log_first += _log_factorial(margin, table)
    for cell in (both, small - both, large - both, neither):
        log_first -= _log_factorial(cell, table)
    if log_first > cutoff:
        return log_first
    term, tail, ratio = 1.0, 1.0, 0.0
    for step in range(_MOST_TERMS):
        ratio = (small - both - step) * (large - both - step) / ((both + step + 1) * (neither + step + 1))
        term *= ratio
        tail += term
        if term < 1e-12 * tail:
            break
    # The ratios only fall, so a geometric series bounds the rest.
    return min(0.0, log_first + math.log(tail + term * ratio / (1 - ratio)))


@kernel
def _test(
    wholes: Array,
    antecedents: Array,
    consequents: Array,
    arrays: Any,
    table: Array,
    allowances: Array,
    cutoff: float,
    work: Array,
    out: Array,
) -> None:
    parent, item, count, length, first = arrays
    for at in range(len(out)):
        node, left_node = wholes[at], antecedents[at]
        k, both = np.int64(length[node]), count[node]
        n_left, n_right, limit = count[left_node], count[consequents[at]], cutoff - allowances[k]
        worst = _log_tail(both, n_left, n_right, count[0], table, limit)
        left, whole = 0, (1 << k) - 1
        for position in range(k - 1, -1, -1):
            work[0, position] = item[node]
            if left_node and item[left_node] == item[node]:
                left, left_node = left | 1 << position, parent[left_node]
            node = parent[node]
        for position in range(k):
            bit = 1 << position
            side, n_side = (left, n_left) if left & bit else (whole ^ left, n_right)
            if worst <= limit and side != bit:
                n_rest = count[find(0, side ^ bit, 0, k, work, item, first)]
                n_without = count[find(0, whole ^ bit, 0, k, work, item, first)]
                worst = max(worst, _log_tail(both, n_side, n_without, n_rest, table, limit))
        out[at] = worst + allowances[k]
