"""Split itemsets into antecedents and consequents. A side is a mask over its itemset's positions."""

from typing import Any

import numpy as np

from gpudm.association.rules import FILTERS
from gpudm.backend import Array
from gpudm.kernels._numba.jit import inline, kernel

(
    _CONSEQUENT_ONLY,
    _MAX_CONSEQUENT,
    _MIN_CONFIDENCE,
    _MIN_LIFT,
    _MIN_ANTECEDENT,
    _MAX_ANTECEDENT,
    _ANTECEDENT_ONLY,
    _ANTECEDENT_HAS,
    _CONSEQUENT_HAS,
    _REDUNDANT,
    _KEPT,
) = range(len(FILTERS) + 1)
# Rows of `work`: the itemset's ranks, the mask of each of SIDES, and a stack with a column for each
# item of the consequent: the next position to try, the antecedent up to there, and the consequent so far.
_RANKS, _MASKS, _POSITION, _STEM, _RIGHT, _RIGHT_MASK = range(6)


@inline
def child(node: int, rank: int, item: Array, first: Array) -> Any:
    """It exists, since every subset of a frequent itemset is in the tree."""
    low = np.int64(first[np.uint64(node)])
    if node == 0:
        return low + rank - item[1]
    size = first[np.uint64(node + 1)] - low
    while size > 1:
        half = size >> 1
        low += half * (item[np.uint64(low + half)] <= rank)
        size -= half
    return low


@inline
def find(node: int, mask: int, start: int, stop: int, work: Array, item: Array, first: Array) -> Any:
    for position in range(start, stop):
        if mask >> position & 1:
            node = child(node, work[_RANKS, np.uint64(position)], item, first)
    return node


@inline
def _is_redundant(
    left: int, right: int, k: int, both: int, antecedent: int, work: Array, arrays: Any
) -> bool:
    """Whether a part of the antecedent gives the consequent with no less confidence."""
    _, item, count, _, first = arrays
    untried, part = left, left
    while True:
        if untried:  # most are explained by leaving out one item, so those parts go first
            shorter = left ^ (untried & -untried)
            untried &= untried - 1
        else:
            shorter = part = (part - 1) & left
        if not shorter:
            return False
        together = count[find(0, shorter | right, 0, k, work, item, first)]
        if together * antecedent >= both * count[find(0, shorter, 0, k, work, item, first)]:
            return True


@inline
def _splits(k: int, free: int, most: int) -> Any:
    """Rules of k items whose consequent takes up to `most` of the `free` ones."""
    total, ways = 0, 1
    for size in range(1, min(free, most, k - 1) + 1):
        ways = ways * (free - size + 1) // size
        total += ways
    return total


@kernel
def split(
    start: int, stop: int, arrays: Any, roles: Array, limits: Any, work: Array, removed: Array, page: Array
) -> tuple[int, int]:
    """Write the rules of whole itemsets to `page`. Returns the node that it reached and the rules written.

    Moving an item to the consequent never raises the confidence, so a consequent that fails is not grown.
    """
    parent, item, count, length, first = arrays
    (numerator, denominator), min_lift, (min_left, max_left, max_right), prunes = limits
    written = 0
    for node in range(start, stop):
        k, both, ancestor, free = np.int64(length[node]), count[node], node, 0
        if k < 2:
            continue
        for side in range(4):
            work[_MASKS, side] = 0
        for position in range(k - 1, -1, -1):
            work[_RANKS, position] = item[ancestor]
            free += roles[item[ancestor]] & 1
            for side in range(4):
                work[_MASKS, side] |= (roles[item[ancestor]] >> side & 1) << position
            ancestor = parent[ancestor]
        for which in range(_KEPT):
            removed[1, which] = 0
        found, confident, depth, whole = written, 0, 0, (1 << k) - 1
        work[_POSITION, 0] = work[_STEM, 0] = work[_RIGHT, 0] = work[_RIGHT_MASK, 0] = 0
        while depth >= 0:
            position, stem = work[_POSITION, depth], work[_STEM, depth]
            if position == k:
                depth -= 1
                continue
            rank = work[_RANKS, position]
            work[_POSITION, depth] += 1
            if position + 1 < k:
                work[_STEM, depth] = child(stem, rank, item, first)
            if not work[_MASKS, 0] >> position & 1:
                continue
            antecedent = find(stem, whole, position + 1, k, work, item, first)
            if both * denominator < numerator * count[antecedent]:
                continue
            confident += 1
            consequent = child(work[_RIGHT, depth], rank, item, first)
            right = work[_RIGHT_MASK, depth] | 1 << position
            left, verdict = whole ^ right, _KEPT
            if min_lift and both * count[0] / (count[antecedent] * count[consequent]) < min_lift:
                verdict = _MIN_LIFT
            elif k - depth - 1 < min_left:
                verdict = _MIN_ANTECEDENT
            elif k - depth - 1 > max_left:
                verdict = _MAX_ANTECEDENT
            elif left & ~work[_MASKS, 1]:
                verdict = _ANTECEDENT_ONLY
            elif not left & work[_MASKS, 2]:
                verdict = _ANTECEDENT_HAS
            elif not right & work[_MASKS, 3]:
                verdict = _CONSEQUENT_HAS
            elif prunes and _is_redundant(left, right, k, both, count[antecedent], work, arrays):
                verdict = _REDUNDANT
            if verdict != _KEPT:
                removed[1, verdict] += 1
            elif found == page.shape[1]:
                return node, written
            else:
                page[0, found], page[1, found], page[2, found] = node, antecedent, consequent
                found += 1
            if depth + 1 < min(max_right, k - 1):
                depth += 1
                work[_POSITION, depth], work[_STEM, depth] = position + 1, stem
                work[_RIGHT, depth], work[_RIGHT_MASK, depth] = consequent, right
        allowed, short = _splits(k, free, k), _splits(k, free, max_right)
        removed[1, _CONSEQUENT_ONLY], removed[1, _MAX_CONSEQUENT] = whole - 1 - allowed, allowed - short
        removed[1, _MIN_CONFIDENCE] = short - confident
        for which in range(_KEPT):
            removed[0, which] += removed[1, which]
        written = found
    return stop, written
