"""Itemsets and rules straight from their definitions."""

from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np


def subsets(items, most=None):
    sizes = range(1, (len(items) if most is None else most) + 1)
    return [frozenset(part) for size in sizes for part in combinations(items, size)]


def itemsets(baskets, min_count, kind="frequent", max_len=None):
    counts = Counter(part for basket in baskets for part in subsets(set(basket)))
    frequent = {items: count for items, count in counts.items() if count >= min_count}
    names = set().union(*frequent)

    def is_listed(items, count):
        larger = [frequent.get(items | {name}, 0) for name in names - items]
        return {"frequent": True, "closed": count not in larger, "maximal": not any(larger)}[kind]

    return {s: count for s, count in frequent.items() if is_listed(s, count) and len(s) <= (max_len or 99)}


def confidences(frequent):
    """Of every rule."""
    return {
        (left, items - left): Fraction(count, frequent[left])
        for items, count in frequent.items()
        for left in subsets(items, len(items) - 1)
    }


def random_baskets(seed, sparse=False):
    """Uneven items, some of which go together. A sparse set has many rare ones beside them."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(400, 600) if sparse else rng.integers(1, 90))
    held = rng.random((n, 7)) < rng.random(7) * (0.3 if sparse else 1)
    held[:, 1] |= held[:, 0]
    held[:, 2] = held[:, 3] if seed % 2 else held[:, 2]
    baskets = [[f"i{item}" for item in np.flatnonzero(row)] for row in held]
    for basket in baskets if sparse else ():
        group = rng.integers(250)
        basket += [f"rare item {group}", f"rare item {group + rng.integers(3)}"]
    return baskets


def as_counts(frame):
    return dict(zip(map(frozenset, frame["items"]), frame["count"], strict=True))


def as_pairs(frame):
    return list(zip(map(frozenset, frame["antecedent"]), map(frozenset, frame["consequent"]), strict=True))


def contents(baskets):
    spans = zip(baskets.offsets[:-1], baskets.offsets[1:], strict=True)
    found = [sorted(baskets.names[code] for code in baskets.codes[start:stop]) for start, stop in spans]
    assert list(baskets.counts) == [sum(name in basket for basket in found) for name in baskets.names]
    return found
