"""Splits and whole C4.5 trees, slowly and straight from their definitions."""

import itertools
import math

import numpy as np
from scipy import optimize, stats


def impurity(labels, weights, criterion):
    """Times the weight."""
    shares = np.bincount(labels, weights) / weights.sum()
    return weights.sum() * (1 - shares @ shares if criterion == "gini" else stats.entropy(shares, base=2))


def split_impurity(branches, labels, weights, criterion):
    parts = (branches == branch for branch in np.unique(branches))
    return sum(impurity(labels[part], weights[part], criterion) for part in parts)


def all_splits(values, kind):
    """Each as a branch for every row."""
    gaps = np.isnan(values)
    if kind == "threshold":
        for cut, side in itertools.product(np.unique(values[~gaps]), (False, True)):
            yield np.where(gaps, side, values > cut)
        return
    codes = np.unique(np.where(gaps, -1, values), return_inverse=True)[1]
    if kind == "multiway":
        yield codes
    else:
        for subset in range(1, 2 ** codes.max()):
            yield subset >> codes & 1


def least_impurity(table, kinds, labels, weights, criterion, min_rows=1):
    splits = (s for at, kind in enumerate(kinds) for s in all_splits(table[:, at], kind))
    allowed = (s for s in splits if len(set(s)) > 1 and np.unique(s, return_counts=True)[1].min() >= min_rows)
    return min((split_impurity(s, labels, weights, criterion) for s in allowed), default=None)


def c45_split(table, is_nominal, labels, weights, n_classes, least=2):
    """The column that C4.5 tests and the highest value on its left (None for a category); or None."""
    total, found = weights.sum(), []
    for at, values in enumerate(table.T):
        known = ~np.isnan(values)
        values, y, w = values[known], labels[known], weights[known]
        heavy = least if is_nominal[at] else max(least, min(25, 0.1 * w.sum() / n_classes))
        cuts = [None] if is_nominal[at] else np.unique(values)
        splits = [(cut, values if cut is None else values > cut) for cut in cuts]
        sizes = [np.bincount(split.astype(int), w) for _, split in splits]
        options = [
            (round(split_impurity(split, y, w, "entropy"), 9), cut, size)
            for (cut, split), size in zip(splits, sizes, strict=True)
            if np.sum(size >= heavy - 1e-6) >= 2
        ]
        if options:
            left, cut, size = min(options, key=lambda option: option[0])
            gain = (impurity(y, w, "entropy") - left - math.log2(len(options))) / total
            if is_nominal[at] or gain > 1e-9:
                found.append((gain, gain / stats.entropy([*size, weights[~known].sum()], base=2), at, cut))
    good = [each for each in found if each[0] >= np.mean([f[0] for f in found]) - 1e-3 and each[1] > 1e-8]
    return max(good, key=lambda each: round(each[1], 8))[2:] if good else None


def upper_errors(cases, errors, confidence):
    """Wilson's upper limit with a continuity correction, found as a root."""
    z = stats.norm.isf(confidence)
    return cases * optimize.brentq(
        lambda p: (cases * p - errors - 0.5) - z * math.sqrt(cases * p * (1 - p)),
        errors / cases,
        1,
        xtol=1e-14,
    )
