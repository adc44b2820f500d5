"""Apriori proper: join, prune, count and repeat. The counting is the caller's."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from gpudm.association._limits import ITEMSET_BYTES, Allowance
from gpudm.association._prefix_tree import ItemsetTree
from gpudm.association._ranking import RankedItems
from gpudm.backend import HOST, Array
from gpudm.backend.memory import budget

Counter: TypeAlias = Callable[[Array], Array]
"""The counts of (c, k) candidate ranks. It may answer 0 for any that it knows to be infrequent."""

_MOST_CANDIDATES = 1 << 20


class _Level(NamedTuple):
    """The frequent itemsets of one length, in order."""

    ranks: Array  # (c, k)
    subsets: Array  # (c, k): where each stands in the level before, without its j-th item
    counts: Array


def _candidates(level: _Level, n_ranks: int) -> Iterator[tuple[Array, Array]]:
    """Ranks and subsets of the joins whose subsets are all frequent, in batches of bounded size."""
    size, k = level.ranks.shape
    stems, last = level.subsets[:, -1], level.ranks[:, -1]
    keys = stems.astype(np.int64) * n_ranks + last
    partners = stems.searchsorted(stems, side="right") - np.arange(size) - 1
    ends = partners.cumsum()
    batch = max(1, min(_MOST_CANDIDATES, budget(HOST) // (256 * (k + 4))))
    for start in range(0, ends[-1], batch):
        joins = np.arange(start, min(start + batch, ends[-1]))
        first = ends.searchsorted(joins, side="right")
        second = joins - ends[first] + partners[first] + first + 1
        subsets = np.empty((len(joins), k + 1), np.int32)
        subsets[:, k - 1], subsets[:, k] = second, first
        for dropped in range(k - 1):
            wanted = (
                level.subsets[subsets[:, k], dropped].astype(np.int64) * n_ranks + last[subsets[:, k - 1]]
            )
            subsets[:, dropped] = found = np.minimum(keys.searchsorted(wanted), size - 1)
            subsets = subsets[keys[found] == wanted]
        yield np.column_stack([level.ranks[subsets[:, k]], last[subsets[:, k - 1]]]), subsets


def grow(
    ranked: RankedItems,
    count: Counter,
    min_count: int,
    max_len: int | None,
    closed: bool = False,
    after_level: Callable[[Array], None] = lambda _: None,
) -> ItemsetTree:
    allowance, n_ranks = Allowance("itemsets", ITEMSET_BYTES), len(ranked.codes)
    singles = np.flatnonzero(ranked.counts >= min_count).astype(np.int32)[:, None]
    level = _Level(singles, np.zeros_like(singles), ranked.counts[singles[:, 0]])
    parents, items, counts = (
        [np.zeros(1, np.int32)],
        [np.zeros(1, np.int32)],
        [np.array([len(ranked.baskets)])],
    )
    supersets, start = [np.zeros(1, np.int64)], 0
    allowance.spend(len(singles), len(singles))
    while len(level.counts):
        parents.append(level.subsets[:, -1] + np.int32(start))
        start += len(counts[-1])
        items.append(level.ranks[:, -1].copy())
        counts.append(level.counts)
        supersets.append(np.zeros(len(level.counts), np.int64))
        is_last = level.ranks.shape[1] == max_len
        if is_last and not closed:
            break
        after_level(level.ranks)
        kept = []
        for ranks, subsets in _candidates(level, n_ranks):
            found = count(ranks)
            frequent = found >= min_count
            part = _Level(ranks[frequent], subsets[frequent], found[frequent])
            for column in part.subsets.T if closed else ():
                np.maximum.at(supersets[-1], column, part.counts)
            if not is_last:
                # The ranks and subsets of a level, twice while its parts are joined.
                allowance.spend(len(part.counts), 4 * part.ranks.size)
                kept.append(part)
        if not kept:
            break
        level = _Level(*map(np.concat, zip(*kept, strict=True)))
    length = np.arange(len(counts), dtype=np.int32).repeat([len(each) for each in counts])
    arrays = np.concat(parents), np.concat(items), np.concat(counts), length
    return ItemsetTree(ranked.alphabet, ranked.spelling, *arrays, np.concat(supersets) if closed else None)
